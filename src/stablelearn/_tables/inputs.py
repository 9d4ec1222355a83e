"""Check a user's table and weights, in memory or on a device."""

from collections.abc import Mapping

import narwhals.dependencies as frames
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse
from sklearn.utils import check_array

from stablelearn._core.arrays import beside, cast, detached, is_dask, namespace, on_device, to_host
from stablelearn._core.types import Array, Matrix, Table, Vector
from stablelearn._tables.schema import Schema


def as_table(X: Table, keep_device: bool = False) -> Table:
    """A frame as it is; a dict, or a list of them, as a frame; anything else as a 2-D array or CSR matrix."""
    if is_dask(X):
        raise ValueError(
            "This needs a table in memory. Call .compute() on the Dask input, or on a sample of it."
        )
    if frames.is_polars_lazyframe(X):
        raise ValueError("This needs a table in memory. Call .collect() on the LazyFrame.")
    if isinstance(X, Mapping) and not sparse.issparse(X):
        are_columns = len(X) and all(is_list_like(cells) for cells in X.values())
        return pd.DataFrame(dict(X) if are_columns else [dict(X)])
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame(list(X))
    X = detached(X)
    if frames.is_into_dataframe(X) or (keep_device and on_device(X) and X.ndim == 2 and 0 not in X.shape):
        return X
    X = check_array(to_host(X), accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if sparse.issparse(X) and not X.has_canonical_format:
        # A cell stored twice would be compared with a threshold twice.
        X = X.copy()
        X.sum_duplicates()
    return X


def encode(X: Table, schema: Schema, absent_ok: bool | Array = False) -> Matrix:
    """`schema.encode` of what `as_table` returned. A device array holds numbers, and stays where it is."""
    if not on_device(X):
        return schema.encode(X, absent_ok=absent_ok)
    xp = namespace(X)
    if not xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"X must hold real numbers, not {X.dtype}.")
    X = (
        X
        if X.dtype == xp.float64
        else cast(X, np.float32 if X.dtype in (xp.float32, xp.bool) else np.float64)
    )
    if schema.details or xp.any(xp.isinf(X)):
        return beside(schema.encode(to_host(X)), X)
    return X


def as_weights(sample_weight: Vector) -> Array:
    """Finite, non-negative floats."""
    return check_array(
        to_host(sample_weight),
        ensure_2d=False,
        dtype=float,
        ensure_non_negative=True,
        input_name="sample_weight",
    )


def check_weights(sample_weight: Vector, n_rows: int) -> Array:
    """One weight for each row, not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = as_weights(sample_weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but there are {n_rows} rows.")
    refuse_no_weight(weight.sum())
    return weight


def refuse_no_weight(total: float) -> None:
    if total == 0:
        raise ValueError("sample_weight is zero for every row.")
