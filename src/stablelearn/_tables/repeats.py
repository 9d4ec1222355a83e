"""Find the rows that are copies of other rows."""

import numpy as np
import pandas as pd
from scipy import sparse

from stablelearn._core.arrays import to_dense
from stablelearn._core.blocks import Block, row_slices
from stablelearn._core.rearrange import take_columns
from stablelearn._core.types import Array, Matrix

# A pattern of cells is suspect if it repeats this many times more than independent columns would make it.
EXCESS_OVER_CHANCE = 2
# Copies may differ in their label this share as often as random rows do, which allows for a few corrections.
MOST_DISAGREEMENT = 0.1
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
    In a table of a few discrete columns, independent rows are equal too, and each is evidence. They are told
    apart in three ways: copies are far more common than independent columns would make them; they agree in
    their label; and they are not surrounded by rows that differ from them in just one cell.
    """
    if not used.any():
        return None
    X = X if used.all() else take_columns(X, np.flatnonzero(used))
    # Most tables have no two rows alike even in a few columns, which is quicker to see.
    if not sparse.issparse(X) and pd.Index(row_hashes(X[:, :_SCREENING_COLUMNS])).is_unique:
        return None
    pattern = pd.factorize(row_hashes(X))[0]
    first, counts = np.unique(pattern, return_index=True)[1], np.bincount(pattern)
    if counts.max() == 1:
        return None
    cells = _fullest_columns(X, first)
    shares = np.column_stack([_cell_shares(column, counts) for column in cells.T])
    expected = len(y) * shares.prod(axis=1)
    suspect = counts - 1 > EXCESS_OVER_CHANCE * expected
    labelled = pd.factorize(pattern * len(y) + pd.factorize(y)[0])[0]
    if (
        not suspect.any()
        or not _labels_agree(pattern, labelled, y, suspect)
        or _have_neighbours(cells, shares, suspect).mean() > 0.5
    ):
        return None
    return pd.factorize(np.where(suspect[pattern], labelled, -1 - np.arange(len(y))))[0]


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


def _labels_agree(pattern: Array, labelled: Array, y: Array, suspect: Array) -> bool:
    """Whether suspect rows differ from another row of their pattern far less often than from any row."""
    rows = suspect[pattern]
    alike = (np.bincount(labelled)[labelled] - 1)[rows] / (np.bincount(pattern)[pattern] - 1)[rows]
    at_random = np.unique(y, return_counts=True)[1] / len(y)
    return bool(1 - alike.mean() <= MOST_DISAGREEMENT * (1 - at_random @ at_random))


def _have_neighbours(cells: Array, shares: Array, suspect: Array) -> Array:
    """Whether each suspect pattern turns into another of the table when one common cell of it changes."""
    salts, hashes, found = _salts(cells.shape[1]), row_hashes(cells), np.zeros(len(cells), dtype=bool)
    # Without its id, any row is like many others, so a cell that few rows have is not changed.
    for j in np.flatnonzero((shares[suspect] >= COMMON_CELL).any(axis=0)):
        rest = pd.Index(hashes - _cell_hashes(cells[:, j], salts[j]))
        found |= rest.duplicated(keep=False) & (shares[:, j] >= COMMON_CELL)
    return found[suspect]


def merge_copies(block: Block, groups: Array) -> tuple[Block, Array]:
    """The first row of each group, with the weight of all of them; and those rows' positions."""
    first = np.unique(groups, return_index=True)[1]
    return block.take(first)._replace(weight=np.bincount(groups, block.weight)), first
