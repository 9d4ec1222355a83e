"""Find the rows that are copies of other rows."""

import numpy as np
import pandas as pd
from scipy import sparse

from stablelearn._core.blocks import row_slices
from stablelearn._core.types import Array, Matrix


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
