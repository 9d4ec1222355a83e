"""What a cell's text means: a gap or a number. Dates are in `times`, and levels in `levels`."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

GAPS = frozenset({"", "na", "n/a", "n.a.", "?", "nan", "null", "#n/a", "<na>", "nat", "\\n"})
# These can be real levels ("None" is a common answer), but never numbers or dates.
BLANKS = frozenset({"none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."})

_NUMBER_TYPES = (int, float, np.integer, np.floating, Decimal)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    point, group = re.escape(decimal), f"[{thousands} '\N{RIGHT SINGLE QUOTATION MARK}]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d+"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[+-])?(?:[$€£¥₹] ?(?P<late_sign>-)?)?"
        rf"(?=[\d{point}]?\d|\d)(?P<whole>{whole})?(?:{point}(?P<part>\d*))?(?P<power>e[+-]?\d{{1,3}})?"
        rf"(?P<last_sign>-)?(?: ?(?P<unit>[%$€£¥₹]))?(?(open)\))"
    )


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NOT_DIGITS = re.compile(r"\D")
_TO_ONES = bytes.maketrans(b"023456789", b"1" * 9)
_ALL_BUT_DIGITS = bytes(sorted(set(range(256)) - set(b"0123456789\n")))
_SIMPLE_SHAPE = re.compile(r"[-+1.,'()%$€£\s]*")


class Reading(NamedTuple):
    """Cells as numbers, NaN where they are none.

    `notation` is the one that the cells themselves prove, if any. `doubt` is the position of a cell
    that reads in two ways when nothing settles which.
    """

    values: np.ndarray
    notation: str | None = None
    doubt: int | None = None


def tidy(text: object) -> str:
    """Text without stray spaces, in one Unicode form."""
    text = str(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.replace("\0", "").split())


def fold(text: object) -> str:
    """`tidy` text, in one letter case."""
    return tidy(text).casefold()


def read_numbers(cells: Sequence[object], usual: str | None = ".", proven: str | None = None) -> Reading:
    """Read cells as numbers. See `choose` for which decimal mark is taken."""
    given = np.fromiter(cells, dtype=object)
    is_number = np.array([isinstance(cell, _NUMBER_TYPES) for cell in cells], dtype=bool)
    values = np.empty((len(cells), 2))
    values[is_number] = given[is_number, None]
    values[~is_number] = both_ways(list(map(str, given[~is_number])))
    return choose({".": values[:, 0], ",": values[:, 1]}, usual, proven)


def both_ways(texts: list[str]) -> np.ndarray:
    """Each text's value with a decimal point and with a decimal comma, of shape (n, 2)."""
    values = np.empty((len(texts), 2))
    slow = np.ones(len(texts), dtype=bool)
    joined = "\n".join(texts).encode(errors="replace")
    if len(texts) > 50 and joined.count(b"\n") == len(texts) - 1:
        # Texts that differ only in their digits, such as 1.234,50 and 9.876,25, are parsed once: each is its
        # digits over the same signed power of ten. Up to 15 digits that quotient is exact.
        rows, shapes = pd.factorize(np.array(joined.translate(_TO_ONES).split(b"\n"), dtype=object))
        runs = b"0" + joined.translate(None, _ALL_BUT_DIGITS).replace(b"\n", b"\n0")
        digits = np.array(list(map(float, runs.split(b"\n"))))
        n_digits = np.array([min(shape.count(b"1"), 16) for shape in shapes])
        is_simple = np.array([_SIMPLE_SHAPE.fullmatch(shape.decode()) is not None for shape in shapes])
        is_simple &= (n_digits > 0) & (n_digits < 16)
        divisors = np.full((len(shapes), 2, 2), np.nan)
        for at in np.flatnonzero(is_simple):
            divisors[at] = _divisors(shapes[at].decode())
        starts_with_zero = digits < 10.0 ** (n_digits[rows] - 1)
        values = digits[:, None] / divisors[rows, starts_with_zero.astype(int)]
        slow = ~is_simple[rows]
    for at in np.flatnonzero(slow):
        text = fold(texts[at])
        values[at] = _number(text, "."), _number(text, ",")
    return values


def _divisors(shape: str) -> np.ndarray:
    """By first digit (not zero, zero) and decimal mark: what the digits of a text of this shape are over."""
    examples = [shape, shape.replace("1", "0", 1) if shape.count("1") > 1 else shape]
    ratios = [
        [int(_NOT_DIGITS.sub("", text)) / _number(fold(text), mark) for mark in ".,"] for text in examples
    ]
    return np.sign(ratios) * 10 ** np.round(np.log10(np.abs(ratios)))


def _number(text: str, decimal: str) -> float:
    found = _NUMBER[decimal].fullmatch(text)
    if found is None:
        return np.nan
    bracket, sign, late_sign, whole, part, power, last_sign, unit = found.groups("")
    value = float(f"0{whole if whole.isdigit() else _NOT_DIGITS.sub('', whole)}.{part}{power}")
    if unit == "%":
        value = float(Decimal(repr(value)) / 100)
    return -value if bracket or "-" in (sign, late_sign, last_sign) else value


def choose(readings: dict[str, np.ndarray], usual: str | None, proven: str | None) -> Reading:
    """Of two notations: the one `proven` by the whole column, or that reads more cells, or the `usual`."""
    if proven is not None and proven in readings:
        return Reading(readings[proven], proven)
    (first, one), (second, other) = readings.items()
    if lead := int(np.isnan(other).sum() - np.isnan(one).sum()):
        return Reading(one, first) if lead > 0 else Reading(other, second)
    if usual is not None:
        return Reading(readings[usual])
    differing = np.flatnonzero((one != other) & ~np.isnan(one))
    return Reading(one, doubt=int(differing[0]) if differing.size else None)
