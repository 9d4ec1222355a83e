"""How a column of numbers is written: its spread, the step between its values, and its common values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stablelearn._core.types import Array
from stablelearn._tables.quantiles import MIN_SHARED_ROWS

# A value is common if it fills this share of the rows, and so many rows that it identifies nobody.
COMMON_SHARE, COMMON_ROWS, MAX_COMMON = 0.02, 5, 12
# A step is read from this many distinct values, and from no fewer than the second number.
STEP_VALUES, MIN_STEP_VALUES = 200, 4


@dataclass(frozen=True)
class Marginal:
    """`spread` is the usual distance from the median among the `n_spread` values that differ from it.

    Every value is a multiple of `step` from the next, as 0.1 for one decimal place; 0 means none is known.
    `values` are the common ones, the commonest first, with their `shares` of the cells that are not gaps.
    Unless `is_known`, they were not recorded, and the spread is a standard deviation.
    """

    spread: float
    n_spread: int
    step: float
    values: Array
    shares: Array
    is_known: bool = True

    @classmethod
    def of(cls, ranked: Array) -> Self:
        """From a column's sorted values, without its gaps."""
        if not ranked.size:
            return cls(0.0, 0, 0.0, np.zeros(0), np.zeros(0))
        starts = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1]])
        counts = np.diff(starts, append=len(ranked))
        common = np.flatnonzero(counts >= max(COMMON_ROWS, COMMON_SHARE * len(ranked)))
        common = common[np.argsort(-counts[common], kind="stable")[:MAX_COMMON]]
        return cls(
            *_spread(ranked), _step(ranked[starts]), ranked[starts[common]], counts[common] / len(ranked)
        )


def sorted_values(column: Array) -> Array:
    ranked = np.sort(column).astype(float, copy=False)
    return ranked[: ranked.searchsorted(np.nan)]


def _spread(ranked: Array) -> tuple[float, int]:
    # Leaving out the median's own rows keeps a column that is mostly zeros from having no spread.
    distances = np.abs(ranked - ranked[len(ranked) // 2])
    if len(distances := distances[distances > 0]) < MIN_SHARED_ROWS:
        return 0.0, 0
    cap = np.partition(distances, at := int(0.9 * (len(distances) - 1)))[at]
    return float(np.minimum(distances, cap).mean()), len(distances)


def _step(distinct: Array) -> float:
    if len(distinct) < MIN_STEP_VALUES:
        return 0.0
    first = max(len(distinct) - STEP_VALUES, 0) // 2
    gaps = np.diff(distinct[first : first + STEP_VALUES])
    # Not the very least, which one odd value would set.
    step = np.sort(gaps)[len(gaps) // 10]
    multiples = gaps / step
    return float(f"{step:.6g}") if np.mean(np.abs(multiples - multiples.round()) < 0.01) > 0.8 else 0.0
