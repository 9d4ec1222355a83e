"""The balancing term's two products for sparse 0/1 rows, which are given by a CSR matrix's index arrays.

Both visit only the pairs of a row's own marks. SciPy's `Z @ matrix` would fill in every column of every row.
"""

import numpy as np

from stablelearn._core.compiling import compiled


@compiled(nogil=True)
def add_pairs(starts: np.ndarray, marks: np.ndarray, weights: np.ndarray, products: np.ndarray) -> None:
    """Add Z.T @ diag(weights) @ Z to `products`."""
    for row in range(len(weights)):
        own = marks[starts[row] : starts[row + 1]]
        for j in own:
            for k in own:
                products[j, k] += weights[row]


@compiled(nogil=True)
def sum_pairs(starts: np.ndarray, marks: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """z @ matrix @ z for each row z."""
    values = np.empty(len(starts) - 1)
    for row in range(len(values)):
        own, total = marks[starts[row] : starts[row + 1]], 0.0
        for j in own:
            for k in own:
                total += matrix[j, k]
        values[row] = total
    return values
