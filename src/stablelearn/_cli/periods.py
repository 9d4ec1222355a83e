"""Split a file's rows by the column that `--by` names."""

import calendar
import re

import numpy as np
import pandas as pd

from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._cli.options import Every
from stablelearn._core import limits
from stablelearn._core.types import Array
from stablelearn._files.labels import count_cells, relabel, spell_sites
from stablelearn._tables.cells import fold, read_numbers
from stablelearn._tables.columns import CONSTANT, DATE, Column, infer_column

NO_PERIOD = "(empty)"
_FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MONTHS = {
    fold(name): k for names in (calendar.month_name, calendar.month_abbr) for k, name in enumerate(names)
}


def split_rows(cells: pd.Series, every: Every = None) -> dict[str, Array]:
    """The positions of each period's rows, by its name and in order. Rows with a gap come last."""
    codes, names = _by_date(cells, every) or _by_value(cells)
    limits.PERIODS.check(len(names), f"Column {cells.name!r}")
    positions = pd.Series(codes).groupby(codes).indices
    named = [*enumerate(names), (-1, NO_PERIOD)]
    return {name: np.asarray(positions[code]) for code, name in named if code in positions}


def _by_date(cells: pd.Series, every: Every) -> tuple[Array, list[str]] | None:
    """Dates fall into the shortest periods that typically have enough rows to be judged."""
    column = infer_column(cells)
    if column.kind != DATE and not (every and column.kind == CONSTANT):
        if every:
            raise ValueError(f"--every needs dates, but column {cells.name!r} does not hold them.")
        return None
    days = np.floor((column if column.kind == DATE else Column(DATE)).encode(cells) + 1e-9)
    rows, distinct = pd.factorize(days, sort=True)
    dates = pd.DatetimeIndex(distinct.astype("datetime64[D]").astype("datetime64[s]"))
    for unit in [every] if every else _FREQUENCIES:
        of_date, periods = pd.factorize(dates.to_period(_FREQUENCIES[unit]))
        codes = np.r_[of_date, -1][rows]
        is_enough = np.median(np.bincount(codes[codes >= 0])) >= MIN_ROWS
        if is_enough and len(periods) <= limits.PERIODS.most:
            break
    # A week is named by its Monday.
    return codes, [str(period).partition("/")[0] for period in periods]


def _by_value(cells: pd.Series) -> tuple[Array, list[str]]:
    """Numbers, months and names that start with a year are sorted. Others keep the file's order."""
    codes, found = pd.factorize(relabel(cells, spell_sites(count_cells(cells))))
    names = list(map(str, found))
    keys: list = read_numbers(names).values.tolist()
    if all(fold(name) in _MONTHS for name in names):
        keys = [_MONTHS[fold(name)] for name in names]
    elif np.isnan(keys).any():
        if not all(re.match(r"\d{4}\D", name) for name in names):
            return codes, names
        keys = [list(map(int, re.findall(r"\d+", name))) for name in names]
    order = sorted(range(len(names)), key=keys.__getitem__)
    return np.r_[np.argsort(order), -1].astype(int)[codes], [names[k] for k in order]
