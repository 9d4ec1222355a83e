"""Each column's part in how much nearer a row is to one class's prototype than to the others'."""

import numpy as np

from stablelearn._core.arrays import sum_columns
from stablelearn._core.types import Array, Matrix
from stablelearn._prototypes.learner import PrototypeModel
from stablelearn._prototypes.scaling import project


def prototype_contributions(model: PrototypeModel, encoded: Matrix, direction: Array) -> Array:
    """As `Learner.contributions`, measured from the mean of the prototypes by their classes' weights."""
    labels = model.codebook.labels
    middle = np.average(model.codebook.prototypes, axis=0, weights=model.totals[labels] + 1e-12)
    values = _terms(model, project(model.design, encoded), direction) - _terms(model, middle[None], direction)
    return sum_columns(values, model.design.source, encoded.shape[1])


def _terms(model: PrototypeModel, points: Array, direction: Array) -> Array:
    """By axis, the weighted sum of the classes' margins, less their offsets.

    The distance (x - w) L (x - w) is x L x, which all classes share, less the sum of (2 x - w) * (L w).
    """
    assert model.calibration is not None
    codebook, origin = model.codebook, model.codebook.prototypes.mean(axis=0)
    prototypes, distances = codebook.prototypes - origin, codebook.distances(points)
    weights = np.zeros((len(direction), len(prototypes)))
    for label in np.unique(codebook.labels):
        own = np.flatnonzero(codebook.labels == label)
        weights[np.arange(len(direction)), own[distances[own].argmin(axis=0)]] = direction[:, label]
    slopes = model.calibration.slopes
    weights *= slopes[codebook.labels[distances.argmin(axis=0)]][:, None] if len(slopes) > 1 else slopes
    pulls = codebook.weighted(prototypes)
    return np.nan_to_num(
        2 * (codebook.as_read(points) - origin) * (weights @ pulls) - weights @ (prototypes * pulls)
    )
