"""Parse the columns of a text file that hold plain numbers or booleans. All else is left to the schema."""

import re
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from stablelearn._tables.notation import BARE_NUMBERS, NUMBERS, Evidence, Texts, evidence_of, translated

# A column's possible forms, besides the two decimal marks. The first that all its cells allow is taken.
INTEGER, TRUTH = "integer", "truth"
# Whole numbers that are not all free of leading zeros are codes, such as 007, and stay text.
WHOLE, UNPADDED = "whole", "unpadded"
FORMS = (INTEGER, TRUTH, ".", ",", WHOLE, UNPADDED)
# The common spellings of a gap. The schema knows them all; these keep a column on the fast path.
_GAP_CELLS = pa.array([None, "", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A"])
_TRUTHS = ["True", "False", "TRUE", "FALSE", "true", "false"]
_HEAD_CELLS = 30
_NUMBERS = re.compile(r"(?:[-+]?[\d.,]+(?:[eE][-+]?\d+)?\n)*")
_INTEGERS = re.compile(r"(?:-?\d+\n)*")
# A mark that cannot be a thousands separator.
_DECIMALS = re.compile(r"[.,](?!\d{3}\n)\d|\b0[.,]|\d{4}[.,]")
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
_EXACT_INTEGERS = 2**53


class Parsed(NamedTuple):
    """Cells as text; the forms that they allow; their values in the first of those; and their evidence."""

    texts: Texts
    forms: frozenset[str]
    values: Texts | None
    evidence: Evidence


def parse(texts: Texts) -> Parsed:
    """Read a column's cells as plain values, if they are."""
    if (parsed := _parse(texts)) is None:
        texts = without_gaps(texts)
        parsed = _parse(texts)
    return parsed or Parsed(texts, frozenset(), None, evidence_of(texts))


def without_gaps(texts: Texts) -> Texts:
    """The cells without the spaces that follow a separator, and with null for the common gaps."""
    if pc.any(pc.starts_with(texts, " ")).as_py():
        texts = pc.ascii_ltrim(texts, " ")
    return pa.chunked_array([_nulled(chunk) for chunk in texts.chunks], texts.type)


def _nulled(texts: pa.Array) -> pa.Array:
    is_filled = pc.invert(pc.is_in(texts, _GAP_CELLS))
    if texts.offset:
        return pc.if_else(is_filled, texts, pa.scalar(None, texts.type))
    # The same bytes under another mask.
    return pa.Array.from_buffers(texts.type, len(texts), [is_filled.buffers()[1], *texts.buffers()[1:]])


def _parse(texts: Texts) -> Parsed | None:
    head = [cell for cell in texts[:_HEAD_CELLS].to_pylist() if cell is not None]
    joined = "\n".join([*head, ""])
    n_filled = len(texts) - texts.null_count
    if head and head[0] in _TRUTHS and not texts.null_count:
        is_truth = pc.all(pc.is_in(texts, pa.array(_TRUTHS))).as_py()
        return Parsed(texts, frozenset([TRUTH]), texts.cast(pa.bool_()), Counter()) if is_truth else None
    if not _NUMBERS.fullmatch(joined):
        return None
    if _INTEGERS.fullmatch(joined) and (values := _cast(texts, pa.int64())) is not None:
        evidence = Counter({NUMBERS: n_filled, BARE_NUMBERS: n_filled})
        return Parsed(texts, _integer_forms(texts, values), values, evidence)
    for mark in ".,":
        if ("," if mark == "." else ".") in joined:
            continue
        values = _cast(texts if mark == "." else _with_marks_swapped(texts), pa.float64())
        if values is not None and not _has_long_digits(texts, values):
            is_proof = _DECIMALS.search(joined) is not None
            evidence = Counter({NUMBERS: n_filled, mark: n_filled}) if is_proof else evidence_of(texts)
            return Parsed(texts, frozenset([mark]), values, evidence)
    return None


def _with_marks_swapped(texts: Texts) -> Texts:
    return pa.chunked_array([translated(chunk, _SWAP_MARKS) for chunk in texts.chunks], texts.type)


def _cast(texts: Texts, kind: pa.DataType) -> Texts | None:
    try:
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return None


def _integer_forms(texts: Texts, values: Texts) -> frozenset[str]:
    is_padded = pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1))
    forms = {WHOLE}
    if pc.any(is_padded).as_py():
        # pyarrow takes 0x1F for a number.
        if pc.any(pc.starts_with(texts, "0x", ignore_case=True)).as_py():
            return frozenset()
    else:
        forms |= {UNPADDED} if texts.null_count else {UNPADDED, INTEGER}
    # A float would round a long id.
    return frozenset(forms if _is_long(values) else forms | {".", ","})


def settled(forms: frozenset[str], mark: str | None) -> frozenset[str]:
    """Of the forms that all a column's cells allow, those to read it in, given its decimal mark."""
    if WHOLE in forms:
        return forms - {WHOLE, UNPADDED} if UNPADDED in forms else frozenset()
    return forms & {TRUTH, mark}


def _is_long(values: Texts) -> bool:
    return any(abs(end or 0) >= _EXACT_INTEGERS for end in pc.min_max(values).as_py().values())


def _has_long_digits(texts: Texts, values: Texts) -> bool:
    return _is_long(values) and pc.any(pc.match_substring_regex(texts, r"^-?\d{16,}$")).as_py()
