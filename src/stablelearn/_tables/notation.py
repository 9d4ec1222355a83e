"""Settle a table's decimal mark and order of dates from all its rows, which may come in batches."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stablelearn._tables.cells import BLANKS, GAPS, both_ways, fold
from stablelearn._tables.levels import TRUTH, has_rival_truths, word_key
from stablelearn._tables.times import DAY_FIRST, MONTH_FIRST

# Keys of a frame's `attrs`: the table's decimal mark (None if a file leaves it open) and order of dates, and
# by name the notation that a column proves for itself.
DECIMAL, DATE_ORDER, PROVEN = "decimal", "date_order", "proven_notation"
# The notation of a column in which N and F, or Y and T, both occur.
RIVAL_TRUTHS = "rival truths"

Texts: TypeAlias = pa.Array | pa.ChunkedArray
# How many of a column's cells show each thing. The evidence of batches adds up.
Evidence: TypeAlias = Counter[str]
NUMBERS, BARE_NUMBERS, _DATES, _OTHER = "numbers", "bare numbers", "dates", "other"

_PROBE_CELLS = 50
# Longer cells with letters in them are neither numbers nor gaps.
_MAY_BE_NUMBER = r"^[^a-zA-Z]*(?:[eE][-+]?\d+)?$|^.{0,5}$"
_LOCAL_DATE = r"^\s*(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)(?:$|[ ,Tt])"
_TO_ONES = bytes.maketrans(b"23456789", b"1" * 8)


def evidence_of(texts: Texts) -> Evidence:
    """What a column's cells show of its notation. A column of words costs only a glance."""
    ends = pa.chunked_array([*_chunks(texts[:_PROBE_CELLS]), *_chunks(texts[-_PROBE_CELLS:])], texts.type)
    probe = _filled(pc.unique(ends)) or _filled(pc.unique(texts)[:_PROBE_CELLS])
    evidence: Evidence = Counter()
    if any(word_key(cell) in TRUTH for cell in probe):
        words = pc.unique(texts)
        short = words.filter(pc.less(pc.binary_length(words), 10))
        evidence.update(key for key in map(word_key, short.to_pylist()) if key in TRUTH)
    if not any(re.match(_LOCAL_DATE, cell) for cell in probe) and np.isnan(both_ways(probe)).all():
        evidence[_OTHER] = len(texts) - texts.null_count if probe else 0
        return evidence
    cells, counts = pc.value_counts(texts.drop_null()).flatten()
    counts = counts.to_numpy()
    may_be_number = pc.match_substring_regex(cells, _MAY_BE_NUMBER).to_numpy(zero_copy_only=False)
    evidence[_OTHER] = int(counts[~may_be_number].sum())
    if may_be_number.any():
        evidence.update(_of_numbers(cells.filter(may_be_number), counts[may_be_number]))
    if evidence[_OTHER]:
        evidence.update(_of_dates(cells, counts))
    return evidence


def _chunks(texts: Texts) -> list[pa.Array]:
    return texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]


def _filled(cells: pa.Array) -> list[str]:
    return [
        text for text in map(fold, cells.drop_null().to_pylist()) if text not in GAPS and text not in BLANKS
    ]


def translated(texts: pa.Array, table: bytes) -> pa.Array:
    """`bytes.translate` of every cell, in one sweep over the bytes of them all."""
    validity, offsets, data = texts.buffers()
    data = pa.py_buffer(data.to_pybytes().translate(table))
    return pa.Array.from_buffers(texts.type, len(texts), [validity, offsets, data], offset=texts.offset)


def _of_numbers(cells: pa.Array, counts: np.ndarray) -> dict[str, int]:
    # Only zeros and marks tell a notation, so cells that differ in their other digits are read once.
    shapes = translated(cells, _TO_ONES).dictionary_encode()
    counts = np.bincount(shapes.indices.to_numpy(), counts)
    texts = [fold(text) for text in shapes.dictionary.to_pylist()]
    by_point, by_comma = np.abs(both_ways(texts).T)
    point, comma = ~np.isnan(by_point), ~np.isnan(by_comma)
    masks = {
        ".": point & ~comma,
        ",": comma & ~point,
        NUMBERS: point | comma,
        BARE_NUMBERS: by_point == by_comma,
        "round by .": (by_point > by_comma) & (by_point % 10 == 0),
        "round by ,": (by_comma > by_point) & (by_comma % 10 == 0),
        _OTHER: ~point & ~comma & [text not in GAPS and text not in BLANKS for text in texts],
    }
    return {key: int(counts[mask].sum()) for key, mask in masks.items()}


def _of_dates(cells: pa.Array, counts: np.ndarray) -> dict[str, int]:
    found = pc.extract_regex(cells, _LOCAL_DATE)
    counts = counts[found.is_valid().to_numpy(zero_copy_only=False)]
    first, mark, second, year = found.drop_null().flatten()
    first, second = (part.cast(pa.int8()).to_numpy() for part in (first, second))
    has_dots = pc.equal(mark, ".").to_numpy(zero_copy_only=False)
    # With dots and a short year it may be a version, such as 1.2.10.
    is_date = (np.minimum(first, second) > 0) & (np.maximum(first, second) <= 31)
    is_date &= ~has_dots | (pc.binary_length(year).to_numpy() == 4)
    by_day, by_month = is_date & (second <= 12), is_date & (first <= 12) & ~has_dots
    masks = {DAY_FIRST: by_day & ~by_month, MONTH_FIRST: by_month & ~by_day, _DATES: by_day | by_month}
    return {key: int(counts[mask].sum()) for key, mask in masks.items()}


class Survey:
    """The evidence of each column, by name."""

    def __init__(self) -> None:
        self._columns: dict[Hashable, Evidence] = defaultdict(Counter)

    def add(self, evidence: Mapping[Hashable, Evidence]) -> None:
        for name, found in evidence.items():
            self._columns[name].update(found)

    def settle(self, decimal: str | None, date_order: str | None, usual: str | None = ".") -> dict:
        """The `attrs` of the table's frames.

        A column follows its own cells; else what the user said; else most columns; else the `usual` mark.
        """
        proven = {name: found for name, evidence in self._columns.items() if (found := _proof(evidence))}
        votes = Counter(proven.values())
        decimal = decimal or _winner(votes, ".", ",") or usual
        if decimal is None:
            for name, evidence in self._columns.items():
                # Whoever writes 567 without decimals would not write the decimals of 1.230 with a final zero.
                if evidence[BARE_NUMBERS] and (found := _winner(evidence, "round by .", "round by ,")):
                    proven.setdefault(name, found[-1])
        date_order = date_order or _winner(votes, DAY_FIRST, MONTH_FIRST)
        return {DECIMAL: decimal, DATE_ORDER: date_order, PROVEN: proven}


def _winner(counts: Mapping[str, int], one: str, other: str) -> str | None:
    return None if counts[one] == counts[other] else max(one, other, key=counts.__getitem__)


def _proof(evidence: Evidence) -> str | None:
    """The notation that reads most of a column's cells. A few numbers or dates among words prove nothing."""
    if has_rival_truths(evidence):
        return RIVAL_TRUTHS
    for kind, notations in ((NUMBERS, (".", ",")), (_DATES, (DAY_FIRST, MONTH_FIRST))):
        best = max(notations, key=evidence.__getitem__)
        if evidence[best] and 2 * evidence[kind] > evidence[NUMBERS] + evidence[_OTHER]:
            return best
    return None


def frame_evidence(frame: pd.DataFrame, positions: Iterable[int]) -> dict[Hashable, Evidence]:
    """The evidence in the text cells of some columns of a frame."""
    evidence = {}
    for j in positions:
        series = frame.iloc[:, j]
        if isinstance(series.dtype, pd.StringDtype):
            evidence[series.name] = evidence_of(pa.array(series))
        elif series.dtype == object:
            texts = [cell.encode(errors="replace") for cell in series.tolist() if isinstance(cell, str)]
            evidence[series.name] = evidence_of(pa.array(texts, pa.large_string()))
    return evidence


def with_notation(frame: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """Let the columns at these positions settle the notation for each other, unless a file already has."""
    if len(positions) < 2 or PROVEN in frame.attrs:
        return frame
    survey = Survey()
    survey.add(frame_evidence(frame, positions))
    frame = frame.copy(deep=False)
    frame.attrs = frame.attrs | without_open_mark(survey.settle(None, None, usual=None))
    return frame


def without_open_mark(attrs: dict) -> dict:
    """Outside text files, a mark that nothing settles is the training table's, or a point."""
    return {key: value for key, value in attrs.items() if value is not None}
