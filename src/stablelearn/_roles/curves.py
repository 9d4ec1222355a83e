"""Move values along a piecewise linear curve, as `numpy.interp` would."""

import numpy as np

from stablelearn._core.compiling import compiled

_TILE = 512


@compiled(nogil=True, error_model="numpy")
def interpolate(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> None:
    """Replace each value with the curve's height there, which is flat past either end. A gap stays a gap.

    Adding up one ramp for each segment vectorises, where a search for each value's own segment would not.
    """
    total = np.empty(_TILE)
    for start in range(0, len(values), _TILE):
        tile = values[start : start + _TILE]
        for i in range(len(tile)):
            total[i] = heights[0]
        for k in range(len(knots) - 1):
            low, high = knots[k], knots[k + 1]
            slope = (heights[k + 1] - heights[k]) / (high - low)
            for i in range(len(tile)):
                x = tile[i]
                total[i] += slope * ((low if x < low else high if x > high else x) - low)
        for i in range(len(tile)):
            tile[i] = total[i]
