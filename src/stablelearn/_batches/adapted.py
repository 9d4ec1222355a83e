"""An adapted model as a learner: its predictions, and each column's contribution to them."""

from dataclasses import dataclass, replace

import numpy as np

from stablelearn._batches.correction import Correction
from stablelearn._batches.reference import Reference
from stablelearn._core.arrays import beside, sum_columns, to_dense, to_host
from stablelearn._core.types import Array, Matrix
from stablelearn._learners import Learner

# Keeps a filled column's slope finite where its score is near zero.
_LEAST_SQUARE = 0.05


def typical_row(reference: Reference, width: int) -> Array:
    """An encoded row with each summarised number at its median, and gaps in the other columns."""
    row = np.full(width, np.nan)
    for position, (knots, scores) in reference.scores.curves.items():
        row[reference.columns[position]] = np.interp(0, scores, knots)
    return row


def blind_to(update: Correction, columns: Array) -> Correction:
    """What new labels taught, without the effects of some input columns."""
    is_read = ~np.isin(update.scores.columns[update.scores.owner], columns)
    return replace(update, coef=update.coef * is_read[:, None])


def corrected(learner: Learner, correction: Correction | None) -> Learner:
    return learner if correction is None else _Corrected(learner, correction)


@dataclass(frozen=True)
class _Corrected:
    learner: Learner
    correction: Correction

    def predict(self, encoded: Matrix) -> Array:
        return beside(self.correction.predict(self.learner.predict, to_host(encoded)), encoded)

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        step, Z = self.correction, self.correction.features(encoded)
        inner = step.loss.centred(direction * step.slope)
        values = self.learner.contributions(step.fill(encoded, Z), inner)
        if not Z.size:
            values[:, step.filled] = 0
            return values
        # What a filled column does is owed to the columns that it was filled from.
        scores = Z @ step.fill_coef
        slopes = values[:, step.filled] * scores / (scores**2 + _LEAST_SQUARE) @ step.fill_coef.T
        values[:, step.filled] = 0

        is_gap, of_residuals = np.isnan(to_dense(encoded[:, step.relearned])), direction @ step.new_coef.T
        slopes += direction @ step.coef.T + (of_residuals * ~is_gap) @ step.residual_coef.T
        width, owners = encoded.shape[1], step.scores.columns[step.scores.owner]
        values -= sum_columns(of_residuals * is_gap, step.relearned, width, step.residual_base)
        return values + sum_columns(Z * slopes, owners, width)
