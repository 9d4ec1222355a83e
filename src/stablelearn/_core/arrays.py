"""The few operations that differ between NumPy, sparse and array API arrays (CuPy, PyTorch)."""

import sys
from collections.abc import Iterable
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from stablelearn._core.types import Array, DType, Matrix, Table

_DLPACK_CPU = 1
_FEW_CLASSES = 4


def is_dask(X: object) -> bool:
    """Whether `X` is a Dask collection. Dask is never imported to find out."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def on_device(X: object) -> bool:
    """Whether `X` is an array API array of a library other than NumPy or Dask."""
    if isinstance(X, np.ndarray | np.generic) or not hasattr(type(X), "__dlpack__"):
        return False
    from array_api_compat import is_array_api_obj

    return is_array_api_obj(X)


def namespace(X: Matrix) -> ModuleType:
    """The array API functions for `X`."""
    if not on_device(X):
        return np
    from array_api_compat import array_namespace

    return array_namespace(X)


def detached(X: Table) -> Table:
    """A device array without its gradient, and in a type that NumPy has; anything else as it is."""
    if not on_device(X):
        return X
    X, xp = X.detach() if hasattr(X, "detach") else X, namespace(X)
    is_short = xp.isdtype(X.dtype, "real floating") and X.dtype not in (xp.float32, xp.float64)
    return cast(X, np.float32) if is_short else X


def to_host(X: Table) -> Table:
    """A device array copied to NumPy; anything else as it is."""
    if not on_device(X):
        return X
    if X.__dlpack_device__()[0] == _DLPACK_CPU:
        return np.from_dlpack(detached(X))  # NumPy 2.0 lacks the keyword below
    return np.from_dlpack(detached(X), device="cpu")


def beside(values: ArrayLike, X: Matrix, dtype: DType | None = None) -> Array:
    """Host `values` on the device of `X`."""
    values = np.asarray(values, dtype=dtype)
    return namespace(X).asarray(values, device=X.device) if on_device(X) else values


def cast(X: Matrix, dtype: DType) -> Matrix:
    """`X` in a NumPy `dtype`, copied only if it has another."""
    if not on_device(X):
        return X.astype(dtype, copy=False)
    xp = namespace(X)
    return xp.astype(X, getattr(xp, np.dtype(dtype).name), copy=False)


def to_dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def scale_sparse_columns(X: Matrix, factors: np.ndarray, dtype: DType) -> Matrix:
    """Each column of a CSR matrix times its factor."""
    scaled = (X.data * factors[X.indices]).astype(dtype, copy=False)
    return sparse.csr_array((scaled, X.indices, X.indptr), X.shape)


def class_indicators(codes: Array, n_classes: int, dtype: DType = float) -> Array:
    """The 0/1 matrix of shape (n_classes, n_rows) that marks each row's class."""
    return cast(beside(np.arange(n_classes), codes)[:, None] == codes, dtype)


def sum_by_class(values: Array, codes: Array, n_classes: int) -> Array:
    return sums_by_class([values], codes, n_classes)[0]


def sums_by_class(vectors: Iterable[Array], codes: Array, n_classes: int) -> tuple[Array, ...]:
    """`sum_by_class` of each vector. With few classes, products with their indicators beat counting."""
    if n_classes > _FEW_CLASSES and not on_device(codes):
        return tuple(np.bincount(codes, values, n_classes) for values in vectors)
    indicators = class_indicators(codes, n_classes)
    return tuple(indicators @ values for values in vectors)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values where they are positive, and 0 elsewhere."""
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 0)


def effective_size(weights: np.ndarray) -> float:
    """The number of equally weighted rows that would be as informative: (sum w)**2 / sum(w**2)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def sum_columns(values: Matrix, owners: Array, n_owners: int, factors: Array | None = None) -> Array:
    """A dense matrix whose column j sums the columns of `values` that j owns, each times its factor."""
    factors = np.ones(len(owners)) if factors is None else factors
    shape = len(owners), n_owners
    return to_dense(values @ sparse.csr_array((factors, owners, np.arange(len(owners) + 1)), shape))
