"""Order statistics that are safe to store: none copies a value that only one or two rows have."""

import numpy as np

from stablelearn._core.types import Array

# What fewer distinct rows share could identify one of them, so a model does not keep it.
MIN_SHARED_ROWS = 3
# Irrational shares, so that a mixture of rounded values is not itself one of them.
_SHARES = np.sqrt([3, 2, 1]) / np.sqrt([3, 2, 1]).sum()


def anonymous_order_statistics(ranked: Array, positions: Array) -> Array:
    """`ranked[positions]`, for sorted values without gaps.

    A value that too few rows share gives way to a mixture of itself and its two neighbours towards the
    median. Negating the values negates the result.
    """
    positions, last = np.asarray(positions) % len(ranked), len(ranked) - 1
    values = ranked[positions].astype(float)
    inward = np.where(2 * positions <= last, 1, -1)
    neighbours = ranked[np.clip(positions + inward * np.arange(MIN_SHARED_ROWS)[:, None], 0, last)]
    n_equal = ranked.searchsorted(values, "right") - ranked.searchsorted(values, "left")
    return np.where(n_equal >= MIN_SHARED_ROWS, values, values + _SHARES @ (neighbours - values))
