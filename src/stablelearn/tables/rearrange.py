"""Take, stack and overwrite parts of any table: a pandas or polars frame, an array or a sparse matrix.

Each function returns the kind of table that it was given, and leaves its input as it was.
"""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse


def column_names(X: Any) -> list:
    """A frame's column names; a matrix's positions."""
    return list(X.columns) if hasattr(X, "columns") else list(range(X.shape[1]))


def column_positions(X: Any, columns: Any) -> list[int]:
    """The positions of one named column, or of a list of them."""
    position = {name: j for j, name in enumerate(column_names(X))}
    names = [columns] if np.isscalar(columns) else list(columns)
    for name in names:
        if name not in position:
            raise ValueError(f"The table has no column {name!r}.")
    return [position[name] for name in names]


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else np.asarray(X)[rows]


def take_columns(X: Any, positions: Sequence[int]) -> Any:
    return X.iloc[:, list(positions)] if isinstance(X, pd.DataFrame) else X[:, list(positions)]


def stack(tables: Sequence[Any]) -> Any:
    """One table's rows below another's."""
    if isinstance(tables[0], pd.DataFrame):
        return pd.concat(tables, ignore_index=True)
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    if sparse.issparse(tables[0]):
        return sparse.vstack(tables, format="csr")
    return nw.concat([nw.from_native(table, eager_only=True) for table in tables]).to_native()


def borrow(X: Any, positions: Sequence[int], donors: np.ndarray, rows: np.ndarray | None = None) -> Any:
    """Give row i the values of row `donors[i]` in some columns. With `rows`, row i is `rows[i]` of `X`."""
    borrowed = take_rows(take_columns(X, positions), donors)
    return _overwrite(X if rows is None else take_rows(X, rows), positions, borrowed)


def fill(X: Any, position: int, value: Any) -> Any:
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
        return _overwrite(X, [position], new.to_frame())
    if hasattr(X, "columns"):
        frame = nw.from_native(X, eager_only=True)
        name = frame.columns[position]
        dtype = frame.schema[name] if value is None or isinstance(value, str) else None
        return frame.with_columns(nw.lit(value, dtype).alias(name)).to_native()
    return _overwrite(X, [position], np.full((n_rows, 1), np.nan if value is None else value))


def _overwrite(X: Any, positions: Sequence[int], new: Any) -> Any:
    if hasattr(X, "columns") and not isinstance(X, pd.DataFrame):
        columns = nw.from_native(new, eager_only=True).iter_columns()
        return nw.from_native(X, eager_only=True).with_columns(*columns).to_native()
    if isinstance(X, np.ndarray):
        numeric = X.dtype.kind in "biuf" and new.dtype.kind in "biuf"
        result = X.astype(np.result_type(X, new) if numeric or X.dtype == new.dtype else object)
        result[:, positions] = new
        return result
    kept = np.delete(np.arange(X.shape[1]), positions)
    order = np.argsort(np.r_[kept, positions])
    if sparse.issparse(X):
        return sparse.hstack([X[:, kept], type(X)(new)], format="csr")[:, order]
    return pd.concat([X.iloc[:, kept], new.set_axis(X.index)], axis=1).iloc[:, order]
