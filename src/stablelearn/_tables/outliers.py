"""Wild values: numbers so far from the training rows that they are taken for gaps, such as 99999999."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import beside, namespace, to_host
from stablelearn._core.blocks import row_slices
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.output import listing
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.schema import Schema

# Real shifts take a column a few of its training ranges away, and no-data codes and slips much further.
WILD_RANGES = 10
# In training, only this share of the rows, and of the distinct values, can be wild. More are a real group.
MOST_WILD = 0.01
# This many ranges away, one or two values are no-data codes however many rows have them.
CODE_RANGES = 1_000
# Dates count as spanning this many days at least, so that the next decades are never wild.
LEAST_DATE_RANGE = 5 * 365
_SCREENING_ROWS = 1_000

_collected: ContextVar[Counter[Hashable] | None] = ContextVar("collected", default=None)


def plausible_bounds(X: Matrix, is_date: Array) -> Array:
    """Each column's lowest and highest plausible value, of shape (2, n_columns), from training rows."""
    if sparse.issparse(X):
        # A rare column's few values say little of its range, so each takes the range of all.
        ends = np.array([[X.data.min(initial=0)], [X.data.max(initial=0)]])
        return np.repeat(plausible_bounds(ends, np.zeros(1, dtype=bool)), X.shape[1], axis=1)
    least_range = np.where(is_date, LEAST_DATE_RANGE, 0.0)
    low, high = np.fmin.reduce(X).astype(float), np.fmax.reduce(X).astype(float)
    # A column whose whole range is near that of its middle values has no wild one, and need not be sorted.
    some = np.sort(X[:: len(X) // _SCREENING_ROWS + 1], axis=0)
    ranks = (np.maximum((~np.isnan(some)).sum(axis=0) - 1, 0) * np.array([[0.25], [0.75]])).astype(int)
    middle_range = np.diff(np.take_along_axis(some, ranks, axis=0), axis=0)[0]
    # A code in over a quarter of the rows is a middle value itself.
    is_tied = (np.take_along_axis(some, ranks, axis=0) == [low, high]).any(axis=0) & (
        high - low > CODE_RANGES
    )
    for j in np.flatnonzero((high - low > WILD_RANGES * np.maximum(middle_range, least_range)) | is_tied):
        values, counts = np.unique(X[~np.isnan(X[:, j]), j].astype(float), return_counts=True)
        low[j] = -highest_tame(-values[::-1], counts[::-1], least_range[j])
        high[j] = highest_tame(values, counts, least_range[j])
    width = np.maximum(high - low, least_range)
    width = np.where(width > 0, width, np.maximum(abs(high), 1))
    # Rounded outwards, because exact bounds would give away the least and the greatest row.
    step = 10 ** np.floor(np.log10(width))
    margin = WILD_RANGES * np.ceil(width / step)
    bounds = np.array([np.floor(low / step) - margin, np.ceil(high / step) + margin]) * step
    return np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds)


def highest_tame(values: Array, counts: Array, least_range: float, wild_ranges: float = WILD_RANGES) -> float:
    """The last of some sorted, distinct values before a long jump to a few stragglers or codes."""
    n_above, rows_above = np.arange(len(values))[:0:-1], counts.sum() - counts.cumsum()[:-1]
    are_few = n_above <= max(2, MOST_WILD * len(values))
    ranges = np.where(rows_above <= max(1, MOST_WILD * counts.sum()), wild_ranges, CODE_RANGES)
    # The range starts above any stragglers at the other end, if enough values are left to have one.
    start = min(np.searchsorted(counts.cumsum(), max(1, MOST_WILD * counts.sum()), "right"), len(values) // 4)
    span = np.maximum(values[:-1] - values[start], least_range)
    jumps = np.flatnonzero(are_few & (span > 0) & (np.diff(values) > ranges * span))
    return values[jumps[0] if jumps.size else -1]


def without_wild_values(X: Matrix, bounds: Array) -> tuple[Matrix, Array | None]:
    """Encoded rows with a gap for each value out of `bounds`, and each column's count of them, if any.

    A sparse matrix cannot hold a gap, and gets a zero. `X` is left as it is.
    """
    if sparse.issparse(X):
        wild = (X.data < bounds[0, X.indices]) | (X.data > bounds[1, X.indices])
        if not wild.any():
            return X, None
        tame = type(X)((np.where(wild, 0, X.data), X.indices, X.indptr), X.shape)
        return tame, np.bincount(X.indices[wild], minlength=X.shape[1])
    xp, (low, high) = namespace(X), (beside(bound, X) for bound in bounds)
    safe_low, safe_high = bounds[0].max(), bounds[1].min()

    def has_wild(block: Array) -> bool:
        if float(xp.min(block)) >= safe_low and float(xp.max(block)) <= safe_high:
            return False
        return bool(xp.any(block < low) or xp.any(block > high))

    if not any(has_wild(X[rows, ...]) for rows in row_slices(X, growth=0.25)):
        return X, None
    wild = (low > X) | (high < X)
    return xp.where(wild, np.nan, X), to_host(xp.count_nonzero(wild, axis=0))


def tame(X: Matrix, schema: Schema) -> Matrix:
    """Encoded rows without their wild values, of which the user is told."""
    if schema.bounds is None:
        return X
    X, counts = without_wild_values(X, schema.bounds)
    if counts is not None:
        by_name = Counter({schema.names[j]: int(counts[j]) for j in np.flatnonzero(counts)})
        if (collected := _collected.get()) is None:
            warnings.warn(describe_wild_values(by_name, X.shape[0]), StableLearnWarning, stacklevel=4)
        else:
            collected.update(by_name)
    return X


@contextmanager
def collecting_wild_values() -> Iterator[Counter[Hashable]]:
    """Within the block, `tame` adds to these counts by column, and does not warn."""
    counts: Counter[Hashable] = Counter()
    token = _collected.set(counts)
    try:
        yield counts
    finally:
        _collected.reset(token)


def describe_wild_values(counts: Counter[Hashable], n_rows: int) -> str:
    places = listing(
        (f"{name!r} ({count:,} of {n_rows:,} rows)" for name, count in counts.most_common()), quoted=False
    )
    return f"Values far outside the training range count as gaps, in {places}."
