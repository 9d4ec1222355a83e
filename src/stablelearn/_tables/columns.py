"""Decide what one column of a frame is, and turn its cells into numbers."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stablelearn._tables import cells
from stablelearn._tables.cells import BLANKS, GAPS, TRUTH, fold, level_key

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
_CODE = re.compile(r"[a-z]{1,2}-?\d[\d.]*")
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
            values = self._checked(self._read(series, distinct), series, rows, distinct)
        return np.append(values, np.nan)[rows]

    def _read(self, series: pd.Series, distinct: list[Any]) -> cells.Reading:
        # What the whole file shows comes before what the training table showed.
        if self.kind == DATE:
            return cells.read_dates(distinct, series.attrs.get(DATE_ORDER) or self.notation)
        usual = series.attrs.get(DECIMAL) or self.notation
        return cells.read_numbers(distinct, usual if DECIMAL in series.attrs else usual or ".")

    def _checked(
        self, reading: cells.Reading, series: pd.Series, rows: np.ndarray, distinct: list[Any]
    ) -> np.ndarray:
        def describe(at: int) -> str:
            what = "holds dates" if self.kind == DATE else "is numeric"
            where = place(series.index, int(np.argmax(rows == at)))
            return f"Column {series.name!r} {what}, but {where} holds {str(distinct[at])[:80]!r}"

        if reading.doubt is not None:
            remedy = _SETTLE_DATE if self.kind == DATE else _SETTLE_NUMBER
            raise ValueError(f"{describe(reading.doubt)}, which {remedy}.")
        for at, text in _unread(reading.values, distinct).items():
            if self.kind != FLAG or text not in TRUTH:
                raise ValueError(f"{describe(at)}. Correct the cell or leave it empty.")
            reading.values[at] = TRUTH[text]
        return reading.values


def _unread(values: np.ndarray, distinct: list[Any]) -> dict[int, str]:
    """By position, the text of each cell that gave no finite value and is no gap either."""
    texts = {at: fold(distinct[at]) for at in np.flatnonzero(~np.isfinite(values)).tolist()}
    return {at: text for at, text in texts.items() if text not in GAPS and text not in BLANKS}


def factorize(series: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct cells, -1 for a gap, and those cells."""
    try:
        rows, distinct = pd.factorize(series.array if len(series) > 100 else series.to_numpy(dtype=object))
    except (TypeError, NotImplementedError):  # lists and dicts cannot be hashed
        rows, distinct = pd.factorize(series.map(str, na_action="ignore").to_numpy(dtype=object))
    return rows, distinct.tolist()


def commonest_spellings(rows: np.ndarray, distinct: list[Any], keys: list[str]) -> dict[str, tuple[Any, int]]:
    """For each key that is no gap, its commonest cell and its number of rows. See `factorize`."""
    counts = _counts(rows, distinct)
    found: dict[str, tuple[Any, int]] = {}
    for at in np.argsort(-counts, kind="stable").tolist():
        if keys[at] not in GAPS:
            cell, total = found.get(keys[at], (distinct[at], 0))
            found[keys[at]] = cell, total + int(counts[at])
    return found


def _counts(rows: np.ndarray, distinct: list[Any]) -> np.ndarray:
    return np.bincount(rows + 1, minlength=len(distinct) + 1)[1:]


def place(index: pd.Index, row: int) -> str:
    """How the user finds a row: by the index, which is a file's line number when we read the file."""
    return f"{index.name if isinstance(index.name, str) else 'row'} {index[row]}"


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
            if _is_running_number(X[:, j], names[int(j)]):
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
        column = Column(DATE if series.dtype.kind == "M" else NUMBER)
        return _refine(column, column.encode(series), series.name)
    rows, distinct = factorize(series)
    if isinstance(series.iloc[int(np.argmax(rows >= 0))], list | dict | set | np.ndarray):
        return Column(NESTED)
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    is_truth = all(level_key(cell) in TRUTH or fold(cell) in GAPS for cell in distinct)
    in_words = is_truth and any(fold(cell).isalpha() for cell in distinct if fold(cell) not in GAPS)
    if not declared and not in_words and (measured := _as_measurement(series, rows, distinct)):
        return measured

    found = commonest_spellings(rows, distinct, [level_key(cell) for cell in distinct])
    spelling = {key: str(cell).strip() for key, (cell, _) in found.items()}
    totals = {key: total for key, (_, total) in found.items()}
    n_filled = sum(totals.values())
    words = {TRUTH[key]: spelling[key] for key in reversed(totals) if is_truth}
    if not totals:
        return Column(ALL_GAPS)
    if len(words or totals) == 1 and not _is_tick_box(len(series) - n_filled, len(series)):
        return Column(CONSTANT)
    if is_truth:
        return Column(BOOLEAN, (words.get(0, "no"), words.get(1, "yes")))
    if n_filled >= MIN_ID_ROWS and len(totals) > 0.9 * n_filled:
        return Column(FREE_TEXT if sum(" " in key for key in totals) > len(totals) / 2 else ID)
    return Column(CATEGORY, tuple(spelling[key] for key in sorted(totals, key=lambda k: (-totals[k], k))))


def _as_measurement(series: pd.Series, rows: np.ndarray, distinct: list[Any]) -> Column | None:
    """A column of numbers or dates, or None if the cells are levels. Slips among numbers are an error."""
    probe = distinct[:: len(distinct) // _PROBE_CELLS + 1]
    for column in (Column(NUMBER), Column(DATE)):
        if not distinct or np.isnan(column._read(series, probe).values).mean() >= 0.9:
            continue
        reading = column._read(series, distinct)
        texts, counts = _unread(reading.values, distinct), _counts(rows, distinct)
        if not texts or _are_slips(
            list(texts.values()), counts[list(texts)], counts[np.isfinite(reading.values)]
        ):
            values = np.append(column._checked(reading, series, rows, distinct), np.nan)[rows]
            return _refine(Column(column.kind, notation=reading.notation), values, series.name)
    return None


def _refine(column: Column, values: np.ndarray, name: Hashable) -> Column:
    kind = infer_numbers(values[:, None], [name])[0]
    if column.kind == DATE and kind in (NUMBER, FLAG, ID):
        return column
    return Column(kind, notation=column.notation)


def _are_slips(texts: list[str], text_counts: np.ndarray, value_counts: np.ndarray) -> bool:
    """Whether the text among numbers is a mistake ("about 300") rather than levels ("V57", "50plus")."""
    share = text_counts.sum() / (text_counts.sum() + value_counts.sum())
    if share >= 0.5 or all(_CODE.fullmatch(text) for text in texts):
        return False
    if len(value_counts) > min(FEW_LEVELS, value_counts.sum() / 2):
        return len(texts) <= 5 or share <= 0.1
    return share <= 0.05 and text_counts.max() <= 2 and not all(_BAND.fullmatch(text) for text in texts)
