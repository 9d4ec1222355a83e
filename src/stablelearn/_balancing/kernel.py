"""The balancing term's two products for sparse 0/1 rows, which are given by a CSR matrix's index arrays.

Both visit only the pairs of a row's own marks. SciPy's `Z @ matrix` would fill in every column of every row.
Indices are unsigned, which spares numba's test for a negative one.
"""

import numpy as np

from stablelearn._core.compiling import compiled


@compiled(nogil=True)
def add_pairs(starts: np.ndarray, marks: np.ndarray, weights: np.ndarray, products: np.ndarray) -> None:
    """Add Z.T @ diag(weights) @ Z to `products`."""
    for row in range(len(weights)):
        first, last, weight = np.uint64(starts[row]), np.uint64(starts[row + 1]), weights[row]
        for a in range(first, last):
            for b in range(first, last):
                products[np.uint32(marks[a]), np.uint32(marks[b])] += weight


@compiled(nogil=True)
def sum_pairs(starts: np.ndarray, marks: np.ndarray, matrix: np.ndarray, values: np.ndarray) -> None:
    """Fill in `values` with z @ matrix @ z for each row z, where the matrix is symmetric."""
    for row in range(len(values)):
        first, own, shared = np.uint64(starts[row]), 0.0, 0.0
        for a in range(first, np.uint64(starts[row + 1])):
            j = np.uint32(marks[a])
            own += matrix[j, j]
            for b in range(first, a):
                shared += matrix[j, np.uint32(marks[b])]
        values[row] = own + 2 * shared
