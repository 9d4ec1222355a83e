"""Find the rows that are copies of other rows."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stablelearn._core.arrays import effective_size, to_dense
from stablelearn._core.blocks import Block, row_slices
from stablelearn._core.rearrange import take_columns
from stablelearn._core.types import Array, Matrix

# A pattern of cells is suspect if it repeats this many times more than independent columns would make it.
EXCESS_OVER_CHANCE = 2
# Picking patterns by that rule doubles their excess by itself, so it must be twice that of their neighbours.
EXCESS_OVER_NEIGHBOURS = 2 * EXCESS_OVER_CHANCE
# Copies disagree in their label under these shares as often as any two rows do, and as neighbours do.
SHARE_OF_ANY_ROWS, SHARE_OF_NEIGHBOURS = 0.1, 0.5
# Among neighbours, a merger that would leave fewer rows than these allow has found common patterns.
MOST_COPIES, LEAST_DISTINCT_ROWS = 20, 100
# The counts of this many patterns have a common divisor by chance once in a million tables.
TELLING_PATTERNS = 20
COMMON_CELL = 0.05
# Whole rows are compared, but whether chance explains them is judged on at most this much of the table.
_SCREENING_COLUMNS, _JUDGED_COLUMNS, _JUDGED_CELLS = 16, 256, 2**23


def row_hashes(X: Matrix) -> Array:
    """A 64-bit number for each row of a numeric matrix, which only equal rows share."""
    if sparse.issparse(X):
        X = X.tocsr()
        running = np.cumsum(np.r_[np.uint64(0), _cell_hashes(X.data, _salts(X.shape[1])[X.indices])])
        return np.diff(running[X.indptr])
    salts = _salts(X.shape[1])
    sums = [_cell_hashes(X[rows], salts).sum(axis=1) for rows in row_slices(X, growth=1 / 16)]
    return np.concatenate([np.zeros(0, np.uint64), *sums])


def _salts(n_columns: int) -> Array:
    return pd.util.hash_array(np.arange(1, n_columns + 1)) | np.uint64(1)


def _cell_hashes(cells: Array, salts: Array) -> Array:
    """Each cell's share of its row's hash. `salts` tells the columns apart, and a zero adds nothing."""
    # Adding zero leaves one kind of zero, and infinity stands for every kind of NaN.
    bits = np.fmin(cells + 0.0, np.inf, dtype=float).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= salts
    bits ^= bits >> np.uint64(32)
    return bits


def copy_groups(X: Matrix, y: Array, used: Array) -> Array | None:
    """A code for each encoded row, which it shares with its copies; None if no row is a copy.

    Copies come from duplicated records and from oversampling, and are equal in `y` and in the `used` columns.
    In a table of a few discrete columns, independent rows are equal too, and each is evidence. So equal rows
    are copies only where their numbers, or their labels, are too regular for that.
    """
    if not used.any():
        return None
    X = X if used.all() else take_columns(X, np.flatnonzero(used))
    # Most tables have no two rows alike even in a few columns, which is quicker to see.
    if not sparse.issparse(X) and pd.Index(row_hashes(X[:, :_SCREENING_COLUMNS])).is_unique:
        return None
    pattern, y = pd.factorize(row_hashes(X))[0], pd.factorize(y)[0]
    groups = _multiples(pattern, y)
    first = np.unique(groups, return_index=True)[1]
    groups = _excess_repeats(X, first, pd.factorize(pattern[first])[0], y[first])[groups]
    return groups if groups.max() + 1 < len(y) else None


def _pairs(first: Array, second: Array) -> Array:
    """A code for each distinct pair of codes, in order of appearance."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _multiples(pattern: Array, y: Array) -> Array:
    """Groups of k equal rows, where every row of the table, or of a class, occurs a multiple of k times."""
    labelled = _pairs(pattern, y)
    counts, label = np.bincount(labelled), y[np.unique(labelled, return_index=True)[1]]
    divisors = np.zeros(y.max() + 1, dtype=int)
    np.gcd.at(divisors, label, counts)
    divisors[np.bincount(label) < TELLING_PATTERNS] = (
        np.gcd.reduce(counts) if len(counts) >= TELLING_PATTERNS else 1
    )
    if (divisors == 1).all():
        return np.arange(len(y))
    return _pairs(labelled, pd.Series(labelled).groupby(labelled).cumcount().to_numpy() // divisors[y])


def _excess_repeats(X: Matrix, rows: Array, pattern: Array, y: Array) -> Array:
    """Groups of those `rows` that repeat far more than independent columns would make them.

    Dependent columns repeat too, but such rows disagree in their label about as often as rows that differ in
    one cell, or as often as any two rows if there are no such neighbours. Copies do not.
    """
    counts, alone = np.bincount(pattern), np.arange(len(y))
    if counts.max() == 1:
        return alone
    cells = _fullest_columns(X, rows[np.unique(pattern, return_index=True)[1]])
    shares = np.column_stack([_cell_shares(column, counts) for column in cells.T])
    expected = len(y) * shares.prod(axis=1)
    is_excess = counts - 1 > EXCESS_OVER_CHANCE * expected
    suspect = is_excess[pattern]
    if not suspect.any():
        return alone
    labelled = _pairs(pattern, y)
    n_equal, n_agreeing = counts[pattern], np.bincount(labelled)[labelled]
    disagreement = np.mean((n_equal - n_agreeing)[suspect] / (n_equal - 1)[suspect])
    groups = pd.factorize(np.where(suspect, labelled, -1 - alone))[0]

    near = _Neighbours.of(cells, shares, pattern, y, is_excess)
    if near.share_of_rows <= 0.5:
        class_shares = np.bincount(y) / len(y)
        are_copies = disagreement <= SHARE_OF_ANY_ROWS * (1 - class_shares @ class_shares)
    else:
        leaves_rows = effective_size(np.bincount(groups)) >= max(len(y) / MOST_COPIES, LEAST_DISTINCT_ROWS)
        # Where columns depend on each other, the neighbours of a common pattern are common too.
        excess = (counts - 1)[is_excess].sum() / expected[is_excess].sum()
        stands_out = excess > EXCESS_OVER_NEIGHBOURS * near.excess
        are_copies = leaves_rows and stands_out and disagreement < SHARE_OF_NEIGHBOURS * near.disagreement
    return groups if are_copies else alone


class _Neighbours(NamedTuple):
    """The rows that differ from some chosen patterns in one cell.

    `share_of_rows` of the chosen rows have any. They are `excess` times as many as independent columns would
    give, and `disagreement` is how often their label differs from the chosen row's.
    """

    share_of_rows: float
    excess: float
    disagreement: float

    @classmethod
    def of(cls, cells: Array, shares: Array, pattern: Array, y: Array, chosen: Array) -> Self:
        """`cells` and their `shares` have the shape (n_patterns, n_columns); `pattern` and `y` go by row."""
        counts, expected, labelled = np.bincount(pattern), len(y) * shares.prod(axis=1), _pairs(pattern, y)
        salts, hashes, has_any = _salts(cells.shape[1]), row_hashes(cells), np.zeros(len(y), dtype=bool)
        by_column, support, n_found, n_expected = [], [], 0.0, 0.0
        # Without its id, any row is like many others, so a cell that few rows have is not varied.
        for j in np.flatnonzero((shares[chosen] >= COMMON_CELL).any(axis=0)):
            rest = pd.factorize(hashes - _cell_hashes(cells[:, j], salts[j]))[0]
            varied = chosen & (shares[:, j] >= COMMON_CELL)
            n_near = (np.bincount(rest, counts)[rest] - counts) * varied
            n_found, n_expected = (
                n_found + n_near.sum(),
                n_expected + expected * (1 / shares[:, j] - 1) @ varied,
            )
            if (rows := n_near[pattern] > 0).any():
                alike = _pairs(rest[pattern], y)
                n_agreeing = np.bincount(alike)[alike] - np.bincount(labelled)[labelled]
                by_column.append(1 - np.mean(n_agreeing[rows] / n_near[pattern[rows]]))
                support.append(rows.sum())
                has_any |= rows
        if not support:
            return cls(0, 0, 0)
        # The median column, since the few that decide the label make any neighbours disagree.
        typical = np.quantile(by_column, 0.5, weights=support, method="inverted_cdf")
        return cls(has_any[chosen[pattern]].mean(), n_found / n_expected, float(typical))


def _fullest_columns(X: Matrix, rows: Array) -> Array:
    columns = np.arange(X.shape[1])
    if sparse.issparse(X):
        columns = np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")
    width = int(np.clip(_JUDGED_CELLS // len(rows), _SCREENING_COLUMNS, _JUDGED_COLUMNS))
    return np.asfortranarray(to_dense(take_columns(X, columns[:width])[rows]))


def _cell_shares(column: Array, counts: Array) -> Array:
    """The share of all rows that have each pattern's value in one column."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    return (np.bincount(codes, counts) / counts.sum())[codes]


def merge_copies(block: Block, groups: Array) -> tuple[Block, Array]:
    """The first row of each group, with the weight of all of them; and those rows' positions."""
    first = np.unique(groups, return_index=True)[1]
    return block.take(first)._replace(weight=np.bincount(groups, block.weight)), first
