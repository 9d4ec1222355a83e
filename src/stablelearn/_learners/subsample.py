"""Subsamples that say nearly as much as all the rows.

A row is drawn with a chance that follows the size of its gradient, and weighted by one over that chance, as
in minimal variance sampling (Ibragimov and Gusev 2019). So a rare class keeps most of its rows.
"""

import numpy as np

from stablelearn._core.losses import Loss
from stablelearn._core.types import Array

# A row that is already fitted well counts as having this share of the mean squared gradient. That bounds its
# weight, should it be drawn.
LEAST_SHARE = 0.1


def gradient_sizes(loss: Loss, margins: Array, y: Array) -> Array:
    """Each row's squared gradient, at `margins` of shape (n_rows, n_outputs)."""
    gradient = loss.derivatives(np.ascontiguousarray(margins.T, np.float32), y).gradient
    return np.einsum("ij,ij->j", gradient, gradient).astype(np.float32, copy=False)


def draw_rows(squares: Array, weight: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The positions of about `size` rows, by the squares of what each tells; and weights with a mean of 1."""
    chance = np.sqrt(squares + (LEAST_SHARE * squares.mean() + 1e-12)) * weight
    chance *= size / chance.sum()
    at = np.flatnonzero(rng.random(len(chance), np.float32) < chance)
    drawn = weight[at] / np.minimum(chance[at], 1)
    return at, drawn / drawn.mean()
