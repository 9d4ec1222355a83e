"""Check a user's table, wherever it is kept, and encode it as `Rows`."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import narwhals.dependencies as frames
import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length

from stablelearn._core.arrays import beside, cast, dense, is_dask, namespace, on_device, to_host
from stablelearn._core.blocks import Block, Rows, overview_size, sample_positions
from stablelearn._core.exceptions import LeakageWarning
from stablelearn._core.rearrange import take_rows
from stablelearn._tables.columns import FEW_LEVELS
from stablelearn._tables.schema import Schema
from stablelearn._tables.targets import check_weights, encode_labels

# Leakage is looked for in this many rows, and takes the second number to tell from chance.
LEAKAGE_ROWS, TELLING_ROWS = 2_000, 20


def as_table(X: Any, keep_device: bool = False) -> Any:
    """A frame as it is; anything else as a 2-D array or CSR matrix."""
    if is_dask(X):
        raise ValueError(
            "This needs a table in memory. Call .compute() on the Dask input, or on a sample of it."
        )
    if frames.is_polars_lazyframe(X):
        raise ValueError("This needs a table in memory. Call .collect() on the LazyFrame.")
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise ValueError("X is a mapping, not a table. For one row, pass pandas.DataFrame([row]).")
    if frames.is_into_dataframe(X) or (keep_device and on_device(X) and X.ndim == 2 and 0 not in X.shape):
        return X
    X = check_array(to_host(X), accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if sparse.issparse(X) and not X.has_canonical_format:
        # A cell stored twice would be compared with a threshold twice.
        X = X.copy()
        X.sum_duplicates()
    return X


def encode(X: Any, schema: Schema, absent_ok: bool | np.ndarray = False) -> Any:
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


def training_rows(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    classes: np.ndarray | None = None,
    schema: Schema | None = None,
    keep_device: bool = False,
) -> tuple[Schema, np.ndarray, Rows]:
    """Check a training table, and return its schema, its classes and its encoded rows.

    `classes` and `schema` are found from the table unless they are given. A device array is copied to the
    host unless `keep_device`.
    """
    is_new = schema is None
    rows: Rows
    if is_dask(X) and y is not None:
        from stablelearn._tables.partitioned import partitioned_rows

        schema, classes, rows = partitioned_rows(X, y, sample_weight, classes, schema)
    else:
        classes, codes = encode_labels(y, classes)
        schema, rows = _local_rows(as_table(X, keep_device), codes, sample_weight, schema)
    if is_new:
        _warn_of_leakage(rows.sample(LEAKAGE_ROWS), schema)
    return schema, classes, rows


def unlabelled_rows(X: Any, sample_weight: Any = None) -> tuple[Schema, Rows]:
    """As `training_rows`, with every row in class 0. A device array stays where it is."""
    if is_dask(X):
        from stablelearn._tables.partitioned import partitioned_rows

        schema, _, rows = partitioned_rows(X, None, sample_weight, np.zeros(1, dtype=int), None)
        return schema, rows
    X = as_table(X, keep_device=True)
    return _local_rows(X, np.zeros(X.shape[0], dtype=int), sample_weight, None)


def sample_vector(values: Any, n_rows: int, size: int, name: str) -> np.ndarray:
    """The entries of a vector, in memory or on Dask, that belong to the rows of `Rows.sample(size)`."""
    if is_dask(values):
        from stablelearn._tables.partitioned import sample_partitioned

        return sample_partitioned(values, n_rows, size, name)
    values = np.asarray(to_host(values))
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}, but there are {n_rows} rows.")
    return values[sample_positions(n_rows, size)]


def _local_rows(X: Any, codes: np.ndarray, sample_weight: Any, schema: Schema | None) -> tuple[Schema, Rows]:
    check_consistent_length(X, codes)
    weight = check_weights(sample_weight, len(codes))
    if schema is None:
        size = overview_size(X.shape[1])
        if sparse.issparse(X) or len(codes) <= size:
            overview = X
        else:
            overview = take_rows(X, sample_positions(len(codes), size))
        schema = Schema.infer(to_host(overview))
    return schema, Rows(Block(encode(X, schema), beside(codes, X), beside(weight, X)))


def _warn_of_leakage(sample: Block, schema: Schema) -> None:
    found = dict.fromkeys(_determining(sample, schema), "determines")
    for j, verb in (found | dict.fromkeys(_equal_to_label(sample, schema), "equals")).items():
        message = f"Column {schema.names[j]!r} {verb} the label, which looks like leakage. Drop it."
        warnings.warn(message, LeakageWarning, stacklevel=5)


def _equal_to_label(sample: Block, schema: Schema) -> list[int]:
    """The columns that take one value in each class."""
    _, first, inverse = np.unique(sample.y, return_index=True, return_inverse=True)
    if len(first) < 2 or len(inverse) - len(first) < TELLING_ROWS:
        return []
    typical = sample.X[first]
    # A column that tells the classes apart is zero for one of them at most.
    suspects = np.flatnonzero(np.ravel((typical != 0).sum(axis=0) >= len(first) - 1) & schema.used)
    X = dense(sample.X[:, suspects])
    differs = (np.diff(np.sort(X[first], axis=0), axis=0) != 0).all(axis=0)
    return list(suspects[(X[first][inverse] == X).all(axis=0) & differs].tolist())


def _determining(sample: Block, schema: Schema) -> Iterator[int]:
    """The short categories, such as an order's final status, whose every level has one class."""
    counts = np.bincount(sample.y)
    if len(sample.y) - counts.max() >= TELLING_ROWS:
        for j in np.flatnonzero((schema.n_levels > 0) & (schema.n_levels <= FEW_LEVELS)).tolist():
            codes = np.nan_to_num(sample.X[:, j], nan=-1)
            if len(np.unique(codes * len(counts) + sample.y)) == len(np.unique(codes)):
                yield j
