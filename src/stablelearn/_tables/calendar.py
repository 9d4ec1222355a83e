"""The cycles of dates and times. A date is encoded as days since 1970, and a time as a fraction of a day."""

import calendar
from typing import NamedTuple

import numpy as np

from stablelearn._core.arrays import beside, to_host
from stablelearn._core.types import Array

NO_CYCLE, HOUR, WEEKDAY, MONTH = range(4)
# Fewer phases than this come from a time zone or a few snapshots, and not from a cycle.
MIN_PHASES = 3


class Cycle(NamedTuple):
    """A cycle's length in days, and the names of its phases."""

    name: str
    days: float
    phases: tuple[str, ...]


CYCLES = {
    HOUR: Cycle("hour", 1, tuple(map(str, range(24)))),
    WEEKDAY: Cycle("weekday", 7, tuple(calendar.day_name)),
    MONTH: Cycle("month", 365, tuple(calendar.month_name[1:])),
}


def phase(days: Array, cycle: int) -> Array:
    """Each date's hour, weekday or month, counted from 0. A gap stays a gap."""
    # Whole seconds, because 17:00 as a fraction of a day can fall a rounding error short of it.
    hours = np.floor(np.round(days * 86_400.0) / 3_600)
    if cycle == HOUR:
        return hours % 24
    whole_days = np.floor(hours / 24)
    if cycle == WEEKDAY:
        return (whole_days + 3) % 7  # 1970 began on a Thursday
    months = np.nan_to_num(whole_days).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    return np.where(np.isnan(days), np.nan, months % 12)


def with_phases(cells: Array, cycles: Array) -> Array:
    """`cells`, with each column that has a cycle in `cycles` replaced by its phase."""
    if not cycles.any():
        return cells
    result = np.array(to_host(cells), dtype=float)
    for j in np.flatnonzero(cycles):
        result[:, j] = phase(result[:, j], cycles[j])
    return beside(result, cells)


def covered_cycles(days: Array, is_time_of_day: bool) -> tuple[int, ...]:
    """The cycles that some dates, without gaps, span from the first phase to the last."""

    def is_covered(code: int, cycle: Cycle) -> bool:
        spans = code == HOUR if is_time_of_day else np.ptp(days) >= cycle.days * (1 - 1 / len(cycle.phases))
        return bool(spans) and len(np.unique(phase(days, code))) >= MIN_PHASES

    return tuple(code for code, cycle in CYCLES.items() if is_covered(code, cycle))
