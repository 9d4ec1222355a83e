"""What a cell's text means: a gap, a truth value, a number, a date or a level."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

GAPS = frozenset({"", "na", "n/a", "n.a.", "?", "nan", "null", "#n/a", "<na>", "nat", "\\n"})
# These can be real levels ("None" is a common answer), but never numbers or dates.
BLANKS = frozenset({"none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."})
TRUTH = {"false": 0, "no": 0, "n": 0, "f": 0, "0": 0, "true": 1, "yes": 1, "y": 1, "t": 1, "1": 1}
DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

_VOTING_COLUMNS = 200
_NUMBER_TYPES = (int, float, np.integer, np.floating, Decimal)
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:[ ,t]+(?P<time>\d\d?:\d\d.*))?"
_ISO_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[ t]\d.*)?|\d{8}t\d.*")
_LOCAL_DATE = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{{4}}|\d\d){_TIME}")
_NAMED_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:\d\d?[a-z.]{{0,2}}[ -]{_MONTH}|{_MONTH} \d\d?[a-z]{{0,2}})"
    rf"[, -]+(?:\d\d){{1,2}}{_TIME}"
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    point, group = re.escape(decimal), f"[{thousands} '\N{RIGHT SINGLE QUOTATION MARK}]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d+"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[+-])?(?:[$€£¥₹] ?(?P<late_sign>-)?)?"
        rf"(?=[\d{point}]?\d|\d)(?P<whole>{whole})?(?:{point}(?P<part>\d*))?(?P<power>e[+-]?\d{{1,3}})?"
        rf"(?: ?(?P<unit>[%$€£¥₹]))?(?(open)\))"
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


def fold(text: object) -> str:
    """Text without its accidents of spelling: case, stray spaces and Unicode form."""
    text = str(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.casefold().split())


def level_key(cell: object) -> str:
    """What all spellings of one level share. A level may be written 7, 07, 7.0 or 7,0; 'yes' or 'yes.'."""
    text = fold(cell)
    if _PLAIN_NUMBER.fullmatch(text):
        whole, _, part = text.replace(",", ".").partition(".")
        sign = "-" if whole[0] == "-" else ""
        return f"{sign}{whole.lstrip('+-').lstrip('0') or 0}.{part}".rstrip("0").rstrip(".")
    return text[:-1] if text[-1:] == "." and text[-2:-1].isalpha() and text not in GAPS else text


def read_numbers(cells: Sequence[Any], usual: str | None = ".") -> Reading:
    """Read cells with the decimal mark that suits most of them, or with the `usual` one where both do."""
    given = np.fromiter(cells, dtype=object)
    is_number = np.array([isinstance(cell, _NUMBER_TYPES) for cell in cells], dtype=bool)
    values = np.empty((len(cells), 2))
    values[is_number] = given[is_number, None]
    values[~is_number] = _both_ways(list(map(str, given[~is_number])))
    by_point, by_comma = values.T
    reading = _choose({".": by_point, ",": by_comma}, usual)
    if reading.doubt is None:
        return reading
    # Whoever writes 567 without decimals would not write the decimals of 1,230 with a final zero.
    mark, grouped = (
        (".", by_point) if np.nansum(abs(by_point)) > np.nansum(abs(by_comma)) else (",", by_comma)
    )
    bare = by_point == by_comma
    return Reading(grouped, mark) if bare.any() and (grouped[~bare] % 10 == 0).any() else reading


def decimal_mark(columns: Iterable[Iterable[Any]], usual: str | None) -> tuple[str | None, set[int]]:
    """The mark that most columns prove; or else the `usual` one, and the columns that it leaves in doubt."""
    votes: Counter[str] = Counter()
    doubtful = set()
    for j, column in enumerate(columns):
        if j >= _VOTING_COLUMNS and (votes or usual):
            break
        if marked := {cell for cell in column if isinstance(cell, str) and ("," in cell or "." in cell)}:
            reading = read_numbers(list(marked), usual)
            votes.update([reading.notation] if reading.notation else [])
            if reading.doubt is not None:
                doubtful.add(j)
    return (max(".,", key=votes.__getitem__), set()) if votes else (usual, doubtful)


def _both_ways(texts: list[str]) -> np.ndarray:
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
    bracket, sign, late_sign, whole, part, power, unit = found.groups("")
    value = float(f"0{whole if whole.isdigit() else _NOT_DIGITS.sub('', whole)}.{part}{power}")
    if unit == "%":
        value = float(Decimal(repr(value)) / 100)
    return -value if bracket or "-" in (sign, late_sign) else value


def read_dates(cells: Sequence[Any], usual: str | None = None) -> Reading:
    """Read cells as days since 1970, in the order of day and month that suits most of them."""
    texts = [fold(cell) for cell in cells]
    day_first = _days([text if _ISO_DATE.fullmatch(text) else None for text in texts], "ISO8601")
    unread = np.flatnonzero(np.isnan(day_first))
    worded = [at for at in unread if _NAMED_DATE.fullmatch(texts[at]) or _ISO_DATE.fullmatch(texts[at])]
    if worded:
        day_first[worded] = _days([texts[at] for at in worded], "mixed")
    month_first = day_first.copy()
    local = {at: found for at in unread if (found := _LOCAL_DATE.fullmatch(texts[at]))}
    if local:
        at = list(local)
        day_first[at] = _days([_to_iso(found, 1, 3) for found in local.values()], "ISO8601")
        # Nobody writes the month first with dots.
        swapped = [None if found[2] == "." else _to_iso(found, 3, 1) for found in local.values()]
        month_first[at] = _days(swapped, "ISO8601")
    return _choose({DAY_FIRST: day_first, MONTH_FIRST: month_first}, usual)


def is_local_date(cell: object) -> bool:
    """Whether a cell is written like 01/02/2024, where the order of day and month is a convention."""
    return _LOCAL_DATE.fullmatch(fold(cell)) is not None


def _to_iso(found: re.Match[str], day: int, month: int) -> str | None:
    year, time = found[4], found["time"] or "00:00"
    if len(year) == 2:
        if len(found[1] + found[3]) < 4 and found[2] == ".":
            return None  # 1.2.10 is a version
        year = ("20" if year < "69" else "19") + year
    hour, _, rest = time.partition(":")
    if rest.endswith(("am", "pm")):
        hour, rest = str(int(hour) % 12 + 12 * rest.endswith("pm")), rest[:-2].strip()
    return f"{year}-{found[month]:0>2}-{found[day]:0>2} {hour:0>2}:{rest}"


def _days(texts: Sequence[str | None], layout: str) -> np.ndarray:
    if not any(texts):
        return np.full(len(texts), np.nan)
    upper = np.array([text and text.upper() for text in texts], dtype=object)
    return days_since_1970(pd.to_datetime(upper, format=layout, errors="coerce", utc=True))


def days_since_1970(moments: Any) -> np.ndarray:
    """Datetimes as days in UTC; one without a time zone is taken as it stands."""
    stamps = np.asarray(moments.to_numpy(dtype="datetime64[us]"))
    return (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _choose(readings: dict[str, np.ndarray], usual: str | None) -> Reading:
    (first, one), (second, other) = readings.items()
    if lead := int(np.isnan(other).sum() - np.isnan(one).sum()):
        return Reading(one, first) if lead > 0 else Reading(other, second)
    if usual is not None:
        return Reading(readings[usual])
    differing = np.flatnonzero((one != other) & ~np.isnan(one))
    return Reading(one, doubt=int(differing[0]) if differing.size else None)
