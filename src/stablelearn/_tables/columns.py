"""Decide what one column of a frame is, and turn its cells into numbers."""

import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.types import Cell
from stablelearn._tables import times
from stablelearn._tables.cells import BLANKS, GAPS, Reading, fold, read_numbers
from stablelearn._tables.levels import (
    INITIALS,
    TRUTH,
    LevelMatcher,
    group_levels,
    is_boolean,
    truth_values,
    value_key,
    word_key,
)
from stablelearn._tables.notation import DATE_ORDER, DECIMAL, PROVEN, RIVAL_TRUTHS

NUMBER, FLAG, DATE, TIME, BOOLEAN, CATEGORY = "number", "flag", "date", "time", "boolean", "category"
ID, CONSTANT, ALL_GAPS, FREE_TEXT, NESTED = "id", "constant", "all gaps", "free text", "nested values"
RARE_LEVELS = "rare levels"
LEFT_OUT = frozenset({ID, CONSTANT, ALL_GAPS, FREE_TEXT, NESTED, RARE_LEVELS})

_SETTLE_NUMBER = "may have a decimal mark or a thousands separator. Say which with --decimal point or comma"
_SETTLE_DATE = "may be day-first or month-first. Say which with --date-order, or write dates as 2024-01-31"
_CORRECT = "Correct the cell or leave it empty"
_DECLARE = (
    f"{_CORRECT}; or declare the column a category (--category), or a number whose text counts as gaps "
    "(--number). In Python, use stablelearn.declare"
)

MIN_ID_ROWS = 20
FEW_LEVELS = 20
# Independent draws would repeat a value this often on average; none at all then has a chance of 1 in 20,000.
TELLING_REPEATS = 10
_PROBE_CELLS = 500
_ID_NAME = re.compile(r"(?:^|[\W_])id$|^index$|^level_0$")
# What pandas, Dask and R's readr call the row labels that were saved with a table.
_ROW_LABELS = re.compile(r"unnamed: 0(?:\.\d+)*|__index_level_0__|__null_dask_index__|\.\.\.1")
_CODE = re.compile(r"[a-z]{1,2}-?\d[\d.]*")
_AMOUNT = re.compile(r"-?\d[\d., ]*+((?:[^\W\d]|°)[^\s\d]{0,8}\d?)")
_BAND = re.compile(r"[<>]=? ?\d+|\d+ ?(?:\+|-\s?\d+|more|plus|or more)")


@dataclass(frozen=True)
class Column:
    """How to read a column.

    Attributes
    ----------
    kind : str
    levels : tuple of str
        The spellings of a category's or a boolean's levels, in the order of their codes.
    notation : str or None
        The decimal mark, order of dates or form of durations that the training cells proved.
    zone : str
        The time zone on whose clocks a date is read, or "local clock" for the time that each cell shows.
    unit : str
        What the training cells had after each number, such as "kg". New cells may have it or not.
    text_is_gap : bool
        Whether the user declared the column a number, so that its text is no error.
    """

    kind: str
    levels: tuple[str, ...] = ()
    notation: str | None = None
    zone: str = times.UTC
    unit: str = ""
    text_is_gap: bool = False

    @cached_property
    def _matcher(self) -> LevelMatcher:
        return LevelMatcher(self.levels)

    @property
    def holds_durations(self) -> bool:
        return self.notation in (times.HOURS_FIRST, times.MINUTES_FIRST)

    def encode(self, series: pd.Series) -> np.ndarray:
        """The cells as floats. A cell that is not of this column's kind is an error."""
        kind = series.dtype.kind
        if self.kind in (NUMBER, FLAG) and kind in "biuf":
            return series.to_numpy(dtype=float, na_value=np.nan)
        if self.kind == DATE and kind == "M":
            return times.days_since_1970(series, self.zone)
        if self.kind in (NUMBER, FLAG, TIME) and kind == "m":
            return (series / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)
        rows, distinct = factorize(series)
        return np.append(self._values(series, rows, distinct), np.nan)[rows]

    def filled_and_unknown(self, series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Whether each cell holds something, and whether that is something that counts as a gap."""
        if not self.levels and series.dtype.kind != "O":
            return series.notna().to_numpy(), np.zeros(len(series), dtype=bool)
        rows, distinct = factorize(series)
        gaps = GAPS if self.levels else GAPS | BLANKS
        filled = np.array([*(fold(cell) not in gaps for cell in distinct), False])
        unknown = np.zeros_like(filled)
        if self.levels or self.text_is_gap:
            unknown[:-1] = filled[:-1] & np.isnan(self._values(series, rows, distinct))
        return filled[rows], unknown[rows]

    def _values(self, series: pd.Series, rows: np.ndarray, distinct: list[Cell]) -> np.ndarray:
        if self.kind == BOOLEAN:
            return truth_values(distinct, self.levels, _proven(series) == RIVAL_TRUTHS)
        if self.kind != CATEGORY:
            return self._checked(self._read(series, distinct), series, rows, distinct, _CORRECT)
        try:
            return np.array([self._matcher.code(cell) for cell in distinct], dtype=float)
        except ValueError as error:
            raise ValueError(f"Column {series.name!r} holds codes, and its {error}.") from None

    def _read(self, series: pd.Series, distinct: list[Cell]) -> Reading:
        # What the whole file shows comes before what the training table showed.
        if self.kind == DATE:
            usual = series.attrs.get(DATE_ORDER) or self.notation
            return times.read_dates(distinct, usual, _proven(series), self.zone)
        if self.kind == TIME or self.holds_durations:
            return times.read_times(distinct, self.notation)
        if self.unit:
            distinct = [
                fold(cell).removesuffix(self.unit) if isinstance(cell, str) else cell for cell in distinct
            ]
        usual = series.attrs.get(DECIMAL) or self.notation
        return read_numbers(distinct, usual if DECIMAL in series.attrs else usual or ".", _proven(series))

    def _checked(
        self, reading: Reading, series: pd.Series, rows: np.ndarray, distinct: list[Cell], advice: str
    ) -> np.ndarray:
        def describe(at: int) -> str:
            what = "is numeric"
            if self.kind in (DATE, TIME) or self.holds_durations:
                what = "holds durations" if self.holds_durations else f"holds {self.kind}s"
            where = place(series.index, int(np.argmax(rows == at)))
            return f"Column {series.name!r} {what}, but {where} holds {str(distinct[at])[:80]!r}"

        if reading.doubt is not None:
            remedy = _SETTLE_DATE if self.kind == DATE else _SETTLE_NUMBER
            raise ValueError(f"{describe(reading.doubt)}, which {remedy}.")
        values = reading.values
        unread = list(_unread(values, distinct))
        values[unread] = np.nan
        if self.kind == FLAG:
            has_rivals = _proven(series) == RIVAL_TRUTHS
            values[unread] = truth_values([distinct[at] for at in unread], (), has_rivals)
        if (wrong := [at for at in unread if np.isnan(values[at])]) and not self.text_is_gap:
            raise ValueError(f"{describe(wrong[0])}. {advice}.")
        return values


def _proven(series: pd.Series) -> str | None:
    return series.attrs.get(PROVEN, {}).get(series.name)


def _unread(values: np.ndarray, distinct: list[Cell]) -> dict[int, str]:
    """By position, the text of each cell that gave no finite value and is no gap either."""
    texts = {at: fold(distinct[at]) for at in np.flatnonzero(~np.isfinite(values)).tolist()}
    return {at: text for at, text in texts.items() if text not in GAPS and text not in BLANKS}


def factorize(series: pd.Series) -> tuple[np.ndarray, list[Cell]]:
    """Each row's position among the distinct cells, -1 for a gap, and those cells."""
    try:
        rows, distinct = pd.factorize(series if len(series) > 100 else series.to_numpy(dtype=object))
    except (TypeError, NotImplementedError):  # lists and dicts cannot be hashed
        rows, distinct = pd.factorize(series.map(str, na_action="ignore").to_numpy(dtype=object))
    return rows, distinct.tolist()


def cell_counts(rows: np.ndarray, distinct: list[Cell]) -> np.ndarray:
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
    for at, name in enumerate(names):
        if isinstance(name, str) and _ROW_LABELS.fullmatch(name.lower()) and not (X[:, at] % 1).any():
            kinds[at] = ID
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


def infer_column(series: pd.Series, declared: str | None = None) -> Column:
    """What a column of anything but plain numbers is, or of anything that is `declared` to be of a kind."""
    if declared == ID:
        return Column(ID)
    if series.dtype.kind == "M" and declared != CATEGORY:
        return _refine(column := _dates(series.dropna()[:1].tolist()), column.encode(series), series.name)
    if series.dtype.kind == "m" and declared != CATEGORY:
        return _refine(column := Column(NUMBER, notation=times.HOURS_FIRST), column.encode(series), None)
    rows, distinct = factorize(series)
    if isinstance(series.iloc[int(np.argmax(rows >= 0))], list | dict | set | np.ndarray):
        return Column(NESTED)
    if declared == NUMBER:
        return _declared_number(series, distinct)
    is_category = declared == CATEGORY or isinstance(series.dtype, pd.CategoricalDtype)
    if not is_category and not _is_truth_in_words(distinct) and (found := _measured(series, rows, distinct)):
        return found

    levels = group_levels(distinct, cell_counts(rows, distinct))
    spellings = [str(level.cell).strip() for level in levels]
    n_filled = sum(level.n_rows for level in levels)
    if not levels:
        return Column(ALL_GAPS)
    if len(levels) == 1 and not _is_tick_box(len(series) - n_filled, len(series)):
        return Column(CONSTANT)
    if len(levels) <= 2 and is_boolean(words := {_truth_key(text): text for text in spellings}):
        by_truth = {TRUTH[key]: text for key, text in words.items()}
        return Column(BOOLEAN, (by_truth.get(0, "no"), by_truth.get(1, "yes")))
    if n_filled >= MIN_ID_ROWS and len(levels) > 0.9 * n_filled:
        return Column(FREE_TEXT if sum(" " in text for text in spellings) > len(levels) / 2 else ID)
    return Column(CATEGORY, tuple(spellings))


def _truth_key(text: str) -> str:
    return word_key(text).removesuffix(".0")


def _is_truth_in_words(distinct: list[Cell]) -> bool:
    is_truth = all(value_key(cell) in TRUTH or fold(cell) in GAPS for cell in distinct)
    return is_truth and any(word_key(cell) in (*INITIALS, *INITIALS.values()) for cell in distinct)


def _dates(moments: list[Cell]) -> Column:
    return Column(DATE, zone=times.zone_of(moments))


def _declared_number(series: pd.Series, distinct: list[Cell]) -> Column:
    if all(fold(cell) in GAPS for cell in distinct):
        return Column(ALL_GAPS)
    column = Column(NUMBER, unit=_unit(distinct[:_PROBE_CELLS]), text_is_gap=True)
    reading = column._read(series, distinct)
    if np.isnan(reading.values).all():
        reading = times.read_times(distinct)
        reading = reading._replace(notation=reading.notation or times.HOURS_FIRST)
    if not np.isfinite(reading.values).any():
        raise ValueError(f"Column {series.name!r} is declared a number, but it holds none.")
    column = replace(column, notation=reading.notation)
    unknown = column.filled_and_unknown(series)[1]
    if unknown.any():
        example = str(series.iloc[int(np.argmax(unknown))])[:80]
        message = f"Column {series.name!r} is declared a number, so text such as {example!r} is a gap."
        warnings.warn(message, StableLearnWarning, stacklevel=2)
    is_constant = infer_numbers(column.encode(series)[:, None], [None]) == [CONSTANT]
    return Column(CONSTANT) if is_constant else column


def _measured(series: pd.Series, rows: np.ndarray, distinct: list[Cell]) -> Column | None:
    """A column of numbers, dates or times, or None if the cells are levels. Slips among them are an error."""
    probe = distinct[:: len(distinct) // _PROBE_CELLS + 1]
    for column in _candidates(probe):
        if not distinct or np.isnan(column._read(series, probe).values).mean() >= 0.9:
            continue
        reading = column._read(series, distinct)
        texts, counts = _unread(reading.values, distinct), cell_counts(rows, distinct)
        if not texts or _are_slips(
            list(texts.values()), counts[list(texts)], counts[np.isfinite(reading.values)]
        ):
            column = replace(column, notation=reading.notation)
            if column.holds_durations:
                column = replace(column, kind=NUMBER)
            values = np.append(column._checked(reading, series, rows, distinct, _DECLARE), np.nan)[rows]
            return _refine(column, values, series.name)
    return None


def _candidates(probe: list[Cell]) -> Iterator[Column]:
    yield Column(NUMBER)
    yield _dates(probe)
    yield Column(TIME)
    # A few amounts, such as 36 months and 60 months, do as well as levels.
    if len(probe) > FEW_LEVELS and (unit := _unit(probe)):
        yield Column(NUMBER, unit=unit)


def _unit(cells: list[Cell]) -> str:
    """What follows the number in most cells, unless they are ranks such as 4th."""
    units = Counter(found[1] for cell in cells if (found := _AMOUNT.fullmatch(fold(cell))))
    return next((unit for unit, count in units.items() if count > len(cells) / 2 and unit != "th"), "")


def _refine(column: Column, values: np.ndarray, name: Hashable) -> Column:
    kind = infer_numbers(values[:, None], [name])[0]
    if (column.kind != NUMBER or column.holds_durations) and kind in (NUMBER, FLAG, ID):
        return column
    return Column(kind) if kind in LEFT_OUT else replace(column, kind=kind)


def _are_slips(texts: list[str], text_counts: np.ndarray, value_counts: np.ndarray) -> bool:
    """Whether the text among numbers is a mistake ("about 300") rather than levels ("V57", "50plus")."""
    share = text_counts.sum() / (text_counts.sum() + value_counts.sum())
    if share >= 0.5 or all(_CODE.fullmatch(text) for text in texts):
        return False
    if len(value_counts) > min(FEW_LEVELS, value_counts.sum() / 2):
        return len(texts) <= 5 or share <= 0.1
    return share <= 0.05 and text_counts.max() <= 2 and not all(_BAND.fullmatch(text) for text in texts)
