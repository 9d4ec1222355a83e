"""Which columns can lose their link with the label, and rows in which they have."""

import numpy as np

from stablelearn._core.arrays import to_dense
from stablelearn._core.rearrange import overwrite
from stablelearn._core.types import Array, Matrix
from stablelearn._roles.findings import MIN_ROWS, Findings


def breaking_probabilities(found: Findings) -> Array:
    """Each searched column's probability of being one whose link with the label can break."""
    inferred = (found.effect + found.places.stand_in) * (found.moments.n >= MIN_ROWS)
    return np.maximum.reduce([inferred, found.varies, found.vanishes, found.unstable]) * ~found.stable


def resample(X: Matrix, columns: Array, shares: Array, rng: np.random.Generator) -> Matrix:
    """`X` with each of `columns`, in its share of the rows, taken from another row."""
    if not columns.size:
        return X
    values = to_dense(X[:, columns])
    for position, share in enumerate(shares):
        rows = np.flatnonzero(rng.random(len(values)) < share)
        values[rows, position] = values[rng.integers(len(values), size=len(rows)), position]
    return overwrite(X, columns, values)
