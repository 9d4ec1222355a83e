"""Take, stack and overwrite parts of any table: a pandas or polars frame, an array or a sparse matrix.

Each function returns the kind of table that it was given, and leaves its input as it was.
"""

from collections.abc import Iterable, Sequence

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe
from scipy import sparse

from stablelearn._core.arrays import beside, namespace, on_device
from stablelearn._core.types import Array, Cell, Table


def take_rows(X: Table, rows: slice | np.ndarray) -> Table:
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    if on_device(X):
        return X[rows, ...] if isinstance(rows, slice) else namespace(X).take(X, beside(rows, X), axis=0)
    return X[rows] if hasattr(X, "shape") else np.asarray(X)[rows]


def take_columns(X: Table, positions: Sequence[int] | Array) -> Table:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, positions]
    if on_device(X):
        return namespace(X).take(X, beside(positions, X), axis=1)
    # `take` keeps an array's rows contiguous, and indexing its columns.
    return (
        X.take(positions, axis=1) if isinstance(X, np.ndarray) and X.flags.c_contiguous else X[:, positions]
    )


def stack(tables: Iterable[Table]) -> Table:
    """One table's rows below another's."""
    tables = list(tables)
    if isinstance(tables[0], pd.DataFrame):
        return pd.concat(tables, ignore_index=True)
    if sparse.issparse(tables[0]):
        return sparse.vstack(tables, format="csr")
    if is_into_dataframe(tables[0]):
        return nw.concat([nw.from_native(table, eager_only=True) for table in tables]).to_native()
    return namespace(tables[0]).concat(tables, axis=0)


def borrow(
    X: Table, positions: Sequence[int] | Array, donors: np.ndarray, rows: np.ndarray | None = None
) -> Table:
    """Give row i the values of row `donors[i]` in some columns. With `rows`, row i is `rows[i]` of `X`."""
    borrowed = take_rows(take_columns(X, positions), donors)
    return overwrite(X if rows is None else take_rows(X, rows), positions, borrowed)


def fill(X: Table, position: int, value: Cell) -> Table:
    """Give every row one value in a column. None is a gap."""
    n_rows = X.shape[0]
    if isinstance(X, pd.DataFrame):
        old = X.iloc[:, position]
        if value is None:
            new = old.astype(float if pd.api.types.is_bool_dtype(old) else old.dtype).mask(
                np.ones(n_rows, bool)
            )
        else:
            known = isinstance(old.dtype, pd.CategoricalDtype) and value in old.cat.categories
            new = pd.Series(value, old.index, old.dtype if known else None, old.name)
        return overwrite(X, [position], new.to_frame())
    if is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        name = frame.columns[position]
        dtype = frame.schema[name] if value is None or isinstance(value, str) else None
        return frame.with_columns(nw.lit(value, dtype).alias(name)).to_native()
    return overwrite(X, [position], np.full((n_rows, 1), np.nan if value is None else value))


def overwrite(X: Table, positions: Sequence[int] | Array, new: Table) -> Table:
    """Replace some columns with those of `new`: a table of the same kind, or an array if `X` is a matrix."""
    if is_into_dataframe(X) and not isinstance(X, pd.DataFrame):
        columns = nw.from_native(new, eager_only=True).iter_columns()
        return nw.from_native(X, eager_only=True).with_columns(*columns).to_native()
    if isinstance(X, np.ndarray):
        numeric = X.dtype.kind in "biuf" and new.dtype.kind in "biuf"
        result = X.astype(np.result_type(X, new) if numeric or X.dtype == new.dtype else object)
        result[:, positions] = new
        return result
    if sparse.issparse(X):
        kept = np.delete(np.arange(X.shape[1]), positions)
        return sparse.hstack([X[:, kept], type(X)(new)], format="csr")[:, np.argsort(np.r_[kept, positions])]
    result = X.copy(deep=False)
    for position, (_, column) in zip(positions, new.items(), strict=True):
        result.isetitem(position, column.set_axis(X.index))
    return result
