"""Scale a stream's batch and sum it by class, in one pass."""

from math import isnan

import numpy as np

from stablelearn._core.compiling import compiled


@compiled(nogil=True)
def scale_and_sum(
    cells: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    scaling: np.ndarray,
    points: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill in `points`, and add them to their classes' `sums` of weights, values and squares, gaps aside.

    The rows of `scaling` are a design's `low`, `high`, `center` and `inverse_scale`.
    """
    for i in range(len(cells)):
        label, own = y[i], weight[i]
        for j in range(cells.shape[1]):
            value, low, high = cells[i, j], scaling[0, j], scaling[1, j]
            points[i, j] = (
                (low if value < low else high if value > high else value) - scaling[2, j]
            ) * scaling[3, j]
        for j in range(cells.shape[1]):
            is_known = not isnan(points[i, j])
            value = points[i, j] if is_known else 0.0
            sums[label, 0, j] += own * is_known
            sums[label, 1, j] += own * value
            sums[label, 2, j] += own * value * value
