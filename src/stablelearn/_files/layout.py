"""Find the table in a sheet as people lay it out: titles above it, blank rows within, totals below."""

import re
import warnings
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple, TypeAlias

import numpy as np

from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._files.request import Request
from stablelearn._tables.cells import BLANKS, GAPS, fold, read_numbers
from stablelearn._tables.times import read_dates

Row: TypeAlias = Sequence[str]

TOP_ROWS = 100
# The rows at a table's foot by which its last few are judged.
FOOT_ROWS, _MAX_FOOTER_ROWS = 100, 5
BATCH_CELLS, CELL_CHARACTERS = 2**20, 6
FILLER = "- \t\x1a\N{NO-BREAK SPACE}"
BYTE_ORDER_MARK = "\ufeff"
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|totaal|totale):?")
_JUDGED_COLUMNS = 200
# Fewer values than this show neither a range nor an order.
_TELLING_VALUES = 5


def batch_rows(n_columns: int) -> int:
    """How many rows to read at a time."""
    return max(BATCH_CELLS // n_columns, 256)


class Header(NamedTuple):
    """The first row of data, the header's cells (none if there is no header), and each column's name."""

    first_row: int
    cells: Row
    names: list[str]

    def is_named(self, position: int) -> bool:
        return not self.cells or bool(self.cells[position].strip())

    @property
    def row_labels(self) -> range:
        """The unnamed columns on the left. Numbers in them are an index that was saved with the table."""
        return range(next(j for j in range(len(self.names)) if self.is_named(j)))


def find_header(rows: Sequence[Row], request: Request) -> Header:
    """The header among a sheet's first rows. Unless the user says, one that looks like data is an error."""
    at = _first_full_row(rows)
    # A copy of a row that holds numbers is more likely data than a repeated header.
    has_numbers = _are_measured(rows[at][:_JUDGED_COLUMNS]).any()
    body = [row for row in rows[at + 1 :] if not is_blank(row) and (has_numbers or row != rows[at])]
    if request.header is False:
        width = max(len(rows[at]), median_high(map(len, body or [rows[at]])))
        # A first row that has many gaps is no title.
        at = next((k for k in range(at) if len(rows[k]) == width and any(rows[k][1:])), at)
        numbered = [f"column {j + 1}" for j in range(width)]
        return Header(at, (), list(request.names) if len(request.names) == width else numbered)
    cells = ["", *rows[at]] if _has_row_labels(rows[at], body) else rows[at]
    if cells[0] == "#" and all(len(row) == len(cells) - 1 for row in body):
        cells = cells[1:]  # as numpy.savetxt writes a header
    if request.header is None and _looks_like_data(cells, body):
        raise ValueError(
            f"it seems to have no header, because its first row ({', '.join(cells)[:80]}) looks like data. "
            "Say which with --no-header or --header"
        )
    return Header(
        at + 1, cells, [" ".join(cell.split()) or f"column {j + 1}" for j, cell in enumerate(cells)]
    )


def _first_full_row(rows: Sequence[Row]) -> int:
    filled = [{j for j, cell in enumerate(row) if cell.strip()} for row in rows[:TOP_ROWS]]
    if not any(filled):
        raise ValueError("it is empty")
    width = median_high([len(columns) for columns in filled if len(columns) > 1] or [1])
    # The first column may go unnamed: that is how pandas and R write their row labels.
    wide = [at for at, columns in enumerate(filled) if len(columns | {0}) > width / 2 and columns]
    wide = [at for at in wide if width == 1 or filled[at] != {0}]
    uses = Counter(j for at in wide for j in filled[at])
    needed = {j for j, count in uses.items() if j and count > len(wide) / 2}
    for at in wide:
        is_complete = filled[at] >= needed
        if is_complete or (
            {j + 1 for j in filled[at]} >= needed and _has_row_labels(rows[at], rows[at + 1 :])
        ):
            # A complete row of numbers is data, below a header that leaves some column unnamed.
            return at if not _are_measured(rows[at][:_JUDGED_COLUMNS]).any() else wide[0]
    return wide[0]


def _has_row_labels(header: Row, body: Sequence[Row]) -> bool:
    """Whether each row starts with a label of its own that the header leaves out, as R's write.table does."""
    body = [row for row in body if not is_blank(row) and row != header]
    longer = [row for row in body if len(row) == len(header) + 1]
    if len(header) < 2 or len(longer) <= 0.9 * len(body) or not any(row[-1].strip() for row in longer):
        return False
    labels = [row[0] for row in longer]
    # Fractions are measurements, under a header that lacks its last name.
    return len(set(labels)) == len(labels) and 2 * (read_numbers(labels).values % 1 > 0).sum() <= len(labels)


def _measurements(cells: Row) -> np.ndarray:
    numbers = read_numbers(cells).values
    return np.where(np.isnan(numbers), read_dates(cells).values, numbers)


def _are_measured(cells: Row) -> np.ndarray:
    return ~np.isnan(_measurements(cells))


def _looks_like_data(header: Row, body: Sequence[Row]) -> bool:
    """Whether the supposed header has likely numbers over the numbers, and known levels over the levels."""
    names = header[:_JUDGED_COLUMNS]
    n_recurring, n_strangers, numbers, is_likely = 0, 0, [], []
    for j, (name, value) in enumerate(zip(names, _measurements(names), strict=True)):
        cells = [text for row in body if j < len(row) and (text := fold(row[j])) not in GAPS]
        if not cells or fold(name) in GAPS:
            continue
        if np.isnan(values := _measurements(cells)).mean() < 0.5:
            if np.isnan(value):
                return False
            low, high = np.nanmin(values), np.nanmax(values)
            numbers.append(value)
            is_likely.append(len(cells) < _TELLING_VALUES or 2 * low - high <= value <= 2 * high - low)
        elif fold(name) in cells:
            n_recurring += 1
        else:
            n_strangers += 2 * len(set(cells)) <= len(cells)
    if n_recurring > n_strangers:
        return True
    # Numbers can be names too: positions, years or wavelengths, which come in even steps or in a long order.
    steps = np.diff(numbers)
    is_even = len(steps) > 0 and steps[0] > 0 and np.allclose(steps, steps[0] if len(steps) > 1 else 1)
    is_ordered = len(steps) >= _TELLING_VALUES and abs(np.sign(steps).sum()) == len(steps)
    return 2 * sum(is_likely) > len(is_likely) and not is_even and not is_ordered


def is_blank(row: Row) -> bool:
    return not any(cell.strip(FILLER) for cell in row)


def repeats_header(row: Row, header: Header) -> bool:
    """Whether a row is the header again, as files that were joined end to end have it."""
    words = [
        fold(cell.lstrip(BYTE_ORDER_MARK).strip('"')) for cell in row if cell.strip(FILLER + BYTE_ORDER_MARK)
    ]
    # Under the names 0 and 1, a row of 0 and 1 is data.
    names = [fold(cell) for cell in header.cells if cell.strip(FILLER)]
    return words == names and not _are_measured(names[-_JUDGED_COLUMNS:]).all()


def _footer_length(foot: Sequence[Row]) -> int:
    """How many of a table's last rows are totals or notes."""
    n_rows = len(foot)
    while n_rows > max(1, len(foot) - _MAX_FOOTER_ROWS) and _is_footer(foot[n_rows - 1], foot[: n_rows - 1]):
        n_rows -= 1
    return len(foot) - n_rows


def footer_label(row: Row) -> int | None:
    """The position of the cell that makes a row look like a total or a note, if there is one."""
    filled = [j for j, cell in enumerate(row) if cell.strip()]
    text = fold(row[0])
    is_prose = text.count(" ") > 2 or text.startswith(("#", "*", "`")) or ": " in text
    if is_prose and len(row) > 2 and filled == [0]:
        return 0
    return next((j for j in filled if _TOTAL.fullmatch(fold(row[j]))), None)


def _is_footer(row: Row, above: Sequence[Row]) -> bool:
    if (label := footer_label(row)) is None:
        return False
    text = fold(row[label])
    if any(fold(other[label]) == text for other in above):
        return False
    return not _TOTAL.fullmatch(text) or _sums_up(row, above, label)


def _sums_up(row: Row, above: Sequence[Row], label: int) -> bool:
    """Whether a row that is called Total is no valid row, such as that of a company of that name."""
    is_sum, is_gap, is_known = [], [], []
    for j, cell in enumerate(row[:_JUDGED_COLUMNS]):
        cells = [text for other in above if (text := fold(other[j])) not in GAPS]
        if not cells:
            continue
        *values, own = read_numbers([*cells, cell]).values
        if j == label:
            if _are_measured(cells).all():
                return True
        elif np.isnan(values).mean() > 0.5:
            if len(cells) > 0.9 * len(above):
                is_gap.append(fold(cell) in GAPS | BLANKS)
                is_known.append(fold(cell) in cells)
        elif np.nanmin(values) >= 0 < np.nanmax(values) and not np.isnan(own):
            # Of a long table only the foot is at hand. Rounded rows add up to a little more or less.
            ratio = own / np.nansum(values)
            is_sum.append(ratio > 0.99 and (ratio < 1.01 or len(above) >= FOOT_ROWS - _MAX_FOOTER_ROWS))
    if is_known and all(is_known):
        return False
    return 2 * sum(is_sum) > len(is_sum) or (bool(is_gap) and all(is_gap))


class Skipped:
    """The rows of a file that are no data, for one warning of each kind."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._blanks, self._headers = array("q"), array("q")
        self._footers: list[str] = []

    def take(self, row: Row, number: int, header: Header) -> bool:
        """Count the row, if it is blank or the header again, and say whether it was."""
        kind = self._blanks if is_blank(row) else self._headers if repeats_header(row, header) else None
        if kind is not None:
            kind.append(number)
        return kind is not None

    def take_footer(self, foot: Sequence[Row], numbers: Sequence[int]) -> int:
        """Count the totals and notes among the last rows, and return how many they are."""
        length = _footer_length(foot)
        for at in range(len(foot) - length, len(foot)):
            text = " ".join(" ".join(foot[at]).split())
            self._footers.append(f"{self._unit} {numbers[at]}, which is a total or a note: {text[:80]!r}")
        return length

    def warn(self, last_number: int) -> None:
        """Blank rows below the last row of data are no part of the table, and go unmentioned."""
        counted, inner = [], self._blanks[: bisect(self._blanks, last_number)]
        for kind, numbers in (("blank", inner), ("repeated header", self._headers)):
            if numbers:
                rows = "row, at" if len(numbers) == 1 else "rows, the first at"
                counted.append(f"{len(numbers):,} {kind} {rows} {self._unit} {numbers[0]}")
        for what in [*counted, *self._footers]:
            warnings.warn(f"Skipped {what}.", StableLearnWarning, stacklevel=2)
