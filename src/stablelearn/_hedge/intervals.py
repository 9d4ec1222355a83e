"""Prediction intervals for a quantity, from its errors on held-out rows.

Errors are divided by their usual size at each level of the prediction, so that the intervals of a skewed
label widen as it grows: normalised split conformal prediction (Lei et al. 2018).
"""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Self

import numpy as np

from stablelearn._core.blocks import Block
from stablelearn._core.types import Array
from stablelearn._hedge.mixture import Hedge
from stablelearn._learners.contributions import Predictor
from stablelearn._tables.quantiles import anonymous_order_statistics

# The levels of robustness at which errors are kept. Between them they are interpolated.
LEVELS = np.linspace(0, 1, 5)
# The usual size of an error is known to about 7% from this many rows.
ROWS_PER_KNOT, MAX_KNOTS = 120, 12
PROBABILITIES = np.r_[0.001, 0.0025, np.linspace(0.005, 0.995, 199), 0.9975, 0.999]


@dataclass(frozen=True)
class Errors:
    """A model's errors in a standardised label, of which `mean_square` is the overall size.

    Their mean absolute value is `spreads` at the predictions `knots`. Divided by that, they have these
    `quantiles` at these `probabilities`.
    """

    mean_square: float
    knots: Array
    spreads: Array
    probabilities: Array
    quantiles: Array

    @classmethod
    def of(cls, predictions: Array, y: Array, weight: Array) -> Self:
        errors, order = y - predictions, np.argsort(predictions, kind="stable")
        parts = np.array_split(order, np.clip(len(y) // ROWS_PER_KNOT, 1, MAX_KNOTS))
        # Rows with the same prediction may span several parts, which then count as one.
        centres = np.array([np.average(predictions[at], weights=weight[at]) for at in parts]).round(9)
        sizes = [np.average(np.abs(errors[at]), weights=weight[at]) for at in parts]
        knots, position = np.unique(centres, return_inverse=True)
        spreads = np.bincount(position, sizes) / np.bincount(position) + 1e-12
        scaled = errors / np.interp(predictions, knots, spreads)
        order = np.argsort(scaled)
        ranks = np.searchsorted(weight[order].cumsum() / weight.sum(), PROBABILITIES).clip(max=len(y) - 1)
        quantiles = np.sort(anonymous_order_statistics(scaled[order], ranks))
        return cls(float(np.average(errors**2, weights=weight)), knots, spreads, PROBABILITIES, quantiles)

    def ends(self, predictions: Array, coverage: float) -> Array:
        """The errors between which that share lies, of shape (n_rows, 2)."""
        tails = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], self.probabilities, self.quantiles)
        return np.interp(predictions, self.knots, self.spreads)[:, None] * tails


def held_out_errors(hedge: Hedge, held: Block) -> tuple[Errors, ...]:
    """The errors at each of the LEVELS. `held` is that of a `StableFit`."""
    ordinary, hedged, trusted = (Predictor(itemgetter(k), hedge.ordinary.contributions) for k in range(3))
    replayed = replace(hedge, ordinary=ordinary, hedged=hedged, trusted=hedge.trusted and trusted)
    path = replayed.predict_path(held.X, LEVELS.tolist())
    return tuple(Errors.of(predictions[:, 0], held.y, held.weight) for predictions in path)


def level_shares(robustness: float) -> Array:
    """The weight of each of the LEVELS in a linear interpolation."""
    return (1 - np.abs(LEVELS - robustness) / LEVELS[1]).clip(0)
