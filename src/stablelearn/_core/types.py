"""Names for the kinds of value that pass through the library."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np

# A NumPy array; or, where a module says that it follows the array API, one of CuPy or PyTorch.
Array: TypeAlias = np.ndarray
DType: TypeAlias = type | np.dtype
# One column or several: by name in a frame, and by position in a matrix.
ColumnNames: TypeAlias = Hashable | Iterable[Hashable] | None
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None

# The rest are unions over libraries that publish no common type, so a type checker cannot look inside them.

# Encoded rows of shape (n_rows, n_columns): an `Array` of floats with NaN for a gap, or a CSR matrix.
Matrix: TypeAlias = Any
# A user's rows: a pandas, polars or Dask frame, a 2-D array of any library, a sparse matrix or nested lists.
Table: TypeAlias = Any
# A user's value for each row: a series, a 1-D array of any library, or a list.
Vector: TypeAlias = Any
# One value of a user's table: text, a number, a date or anything else.
Cell: TypeAlias = Any
# Anything that follows scikit-learn's conventions.
Estimator: TypeAlias = Any
# Which kind of label a table has. None leaves it to the labels.
Task: TypeAlias = Literal["classification", "regression"] | None
