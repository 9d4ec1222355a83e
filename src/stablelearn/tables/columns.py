"""Decide what one column of a frame is, and turn its cells into numbers."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stablelearn.tables import cells
from stablelearn.tables.cells import BLANKS, GAPS, TRUTH, fold, level_key

NUMBER, FLAG, DATE, BOOLEAN, CATEGORY = "number", "flag", "date", "boolean", "category"
ID, CONSTANT, ALL_GAPS, FREE_TEXT, NESTED = "id", "constant", "all gaps", "free text", "nested values"
LEFT_OUT = frozenset({ID, CONSTANT, ALL_GAPS, FREE_TEXT, NESTED})

# Keys of a frame's `attrs`, where a file's reader records its notation; None if the file leaves it open.
DECIMAL, DATE_ORDER = "decimal", "date_order"
_SETTLE_NUMBER = "may have a decimal mark or a thousands separator. Say which with --decimal point or comma"
_SETTLE_DATE = "may be day-first or month-first. Say which with --date-order, or write dates as 2024-01-31"

MIN_ID_ROWS = 20
FEW_LEVELS = 20
# Independent draws would repeat a value this often on average; none at all then has a chance of 1 in 20,000.
TELLING_REPEATS = 10
_PROBE_CELLS = 500
_ID_NAME = re.compile(r"(?:^|[\W_])id$")
_CODE = re.compile(r"[a-z]{1,2}-?\d[\d.]*|\d+[a-z]")
_BAND = re.compile(r"[<>]=? ?\d+|\d+ ?(?:\+|-\s?\d+|more|plus|or more)")


@dataclass(frozen=True)
class Column:
    """A column's kind, the spellings of its levels, and the notation that its training cells proved."""

    kind: str
    levels: tuple[str, ...] = ()
    notation: str | None = None

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level_key(level): code for code, level in enumerate(self.levels)}

    def encode(self, series: pd.Series) -> np.ndarray:
        """The cells as floats. A cell that is not of this column's kind is an error."""
        kind = series.dtype.kind
        if self.kind in (NUMBER, FLAG) and kind in "biuf":
            return series.to_numpy(dtype=float, na_value=np.nan)
        if self.kind == DATE and kind == "M":
            return cells.days_since_1970(series)
        if self.kind == NUMBER and kind == "m":
            return np.asarray(series / pd.Timedelta(days=1), dtype=float)
        rows, distinct = factorize(series)
        if self.kind in (BOOLEAN, CATEGORY):
            codes = TRUTH if self.kind == BOOLEAN else self._codes
            values = np.array([codes.get(level_key(cell), np.nan) for cell in distinct], dtype=float)
        else:
            values = self._measurements(series, rows, distinct).values
        return np.append(values, np.nan)[rows]

    def _measurements(self, series: pd.Series, rows: np.ndarray, distinct: list[Any]) -> cells.Reading:
        # What the whole file shows comes before what the training table showed.
        if self.kind == DATE:
            reading = cells.read_dates(distinct, series.attrs.get(DATE_ORDER) or self.notation)
        else:
            usual = series.attrs.get(DECIMAL) or self.notation
            reading = cells.read_numbers(distinct, usual if DECIMAL in series.attrs else usual or ".")
        if reading.doubt is not None:
            problem = _describe(series, rows, distinct, reading.doubt, self.kind)
            raise ValueError(f"{problem}, which {_SETTLE_DATE if self.kind == DATE else _SETTLE_NUMBER}.")
        for at in np.flatnonzero(~np.isfinite(reading.values)):
            text = fold(distinct[at])
            if self.kind == FLAG and text in TRUTH:
                reading.values[at] = TRUTH[text]
            elif text not in GAPS and text not in BLANKS:
                problem = _describe(series, rows, distinct, at, self.kind)
                raise ValueError(f"{problem}. Correct the cell or leave it empty.")
        return reading


def factorize(series: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct cells, -1 for a gap, and those cells."""
    try:
        rows, distinct = pd.factorize(series.array if len(series) > 100 else series.to_numpy(dtype=object))
    except (TypeError, NotImplementedError):  # lists and dicts cannot be hashed
        rows, distinct = pd.factorize(series.map(str, na_action="ignore").to_numpy(dtype=object))
    return rows, distinct.tolist()


def place(index: pd.Index, row: int) -> str:
    """How the user finds a row: by the index, which is a file's line number when we read the file."""
    return f"{index.name if isinstance(index.name, str) else 'row'} {index[row]}"


def _describe(series: pd.Series, rows: np.ndarray, distinct: list[Any], at: int, kind: str) -> str:
    what = "holds dates" if kind == DATE else "is numeric"
    where = place(series.index, int(np.argmax(rows == at)))
    return f"Column {series.name!r} {what}, but {where} holds {str(distinct[at])[:80]!r}"


def infer_numbers(X: np.ndarray, names: Sequence[Hashable]) -> list[str]:
    """The kind of each column of a float matrix."""
    low, high = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
    kinds = np.where((low == 0) & (high == 1), FLAG, NUMBER).astype(object)
    kinds[np.isnan(low)] = ALL_GAPS
    for j in np.flatnonzero(low == high):
        kinds[j] = NUMBER if _is_tick_box(int(np.isnan(X[:, j]).sum()), len(X)) else CONSTANT
    if len(X) >= MIN_ID_ROWS:
        head = X[:MIN_ID_ROWS]
        for j in np.flatnonzero((high >= low + 0.9 * len(X) - 1) & (head == np.floor(head)).all(axis=0)):
            if _is_running_number(X[:, j], names[j]):
                kinds[j] = ID
    return list(kinds)


def _is_tick_box(n_gaps: int, n_rows: int) -> bool:
    """One value against gaps still says something, unless the gaps are only a few slips."""
    return n_gaps > max(2, 0.05 * n_rows)


def _is_running_number(values: np.ndarray, name: Hashable) -> bool:
    if (values != np.floor(values)).any():
        return False
    distinct = np.unique(values)
    if _ID_NAME.search(fold(name)):
        return len(distinct) >= 0.95 * len(values)
    if len(distinct) < len(values):
        return False
    # The birthday problem, at the density of the middle half of the values.
    middle = distinct[3 * len(values) // 4] - distinct[len(values) // 4]
    is_full_run = distinct[-1] - distinct[0] == len(values) - 1
    return bool(is_full_run or len(values) ** 2 / (4 * middle) > TELLING_REPEATS)


def infer_column(series: pd.Series) -> Column:
    """What a column of anything but plain numbers is."""
    if series.dtype.kind in "mM":
        return _infer_measurement(Column(DATE if series.dtype.kind == "M" else NUMBER), series)
    rows, distinct = factorize(series)
    if isinstance(series.iloc[int(np.argmax(rows >= 0))], list | dict | set | np.ndarray):
        return Column(NESTED)
    counts = np.bincount(rows + 1, minlength=len(distinct) + 1)[1:]
    keys = [level_key(cell) for cell in distinct]
    totals: dict[str, int] = {}
    spelling: dict[str, str] = {}
    for at in np.argsort(-counts, kind="stable").tolist():
        if (key := keys[at]) not in GAPS:
            totals[key] = totals.get(key, 0) + int(counts[at])
            spelling.setdefault(key, str(distinct[at]).strip())
    n_filled = sum(totals.values())
    if not totals:
        return Column(ALL_GAPS)
    if len(totals) == 1 and not _is_tick_box(len(series) - n_filled, len(series)):
        return Column(CONSTANT)

    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if totals.keys() <= TRUTH.keys() and (declared or not totals.keys() <= {"0", "1"}):
        words = {TRUTH[key]: spelling[key] for key in reversed(totals)}
        if len(words) == 2 or len(totals) == 1:
            return Column(BOOLEAN, (words.get(0, "no"), words.get(1, "yes")))
    if not declared:
        filled = [at for at, key in enumerate(keys) if key not in GAPS and key not in BLANKS]
        if kind := _measured_kind([distinct[at] for at in filled], counts[filled]):
            notation = Column(kind)._measurements(series, rows, distinct).notation
            return _infer_measurement(Column(kind, notation=notation), series)
    if n_filled >= MIN_ID_ROWS and len(totals) > 0.9 * n_filled:
        return Column(FREE_TEXT if sum(" " in key for key in totals) > len(totals) / 2 else ID)
    return Column(CATEGORY, tuple(spelling[key] for key in sorted(totals, key=lambda k: (-totals[k], k))))


def _infer_measurement(column: Column, series: pd.Series) -> Column:
    kind = infer_numbers(column.encode(series)[:, None], [series.name])[0]
    if column.kind == DATE and kind in (NUMBER, FLAG, ID):
        return column
    return Column(kind, notation=column.notation)


def _measured_kind(distinct: list[Any], counts: np.ndarray) -> str | None:
    """NUMBER or DATE if the cells are such, perhaps with a few slips; None if they are levels."""
    probe = distinct[:: len(distinct) // _PROBE_CELLS + 1]
    for kind, read in ((NUMBER, cells.read_numbers), (DATE, cells.read_dates)):
        if distinct and np.isnan(read(probe).values).mean() < 0.9:
            unread = np.isnan(read(distinct).values)
            if not unread.any() or _are_slips(distinct, counts, unread):
                return kind
    return None


def _are_slips(distinct: list[Any], counts: np.ndarray, unread: np.ndarray) -> bool:
    """Whether the text among numbers is a mistake ("about 300") rather than levels ("V57", "50plus")."""
    texts = [fold(distinct[at]) for at in np.flatnonzero(unread)]
    share, n_values = counts[unread].sum() / counts.sum(), np.count_nonzero(~unread)
    if share >= 0.5 or all(_CODE.fullmatch(text) for text in texts):
        return False
    if n_values > min(FEW_LEVELS, counts[~unread].sum() / 2):
        return len(texts) <= 5 or share <= 0.1
    return share <= 0.05 and counts[unread].max() <= 2 and not all(_BAND.fullmatch(text) for text in texts)
