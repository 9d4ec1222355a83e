"""An adapted model as a learner: its predictions, and each column's contribution to them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stablelearn._batches.correction import Correction
from stablelearn._batches.evidence import MIN_RECORDING_ROWS
from stablelearn._batches.findings import Repair
from stablelearn._batches.reference import Reference
from stablelearn._core.arrays import beside, sum_columns, to_dense, to_host
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.output import listing
from stablelearn._core.types import Array, Matrix
from stablelearn._learners import Learner
from stablelearn._tables.schema import Schema

# Keeps a filled column's slope finite where its score is near zero.
_LEAST_SQUARE = 0.05
# Nine in ten training rows have a normal score under this. A median is taken from the second number of rows.
USUAL_SCORE, STALE_ROWS = 1.64, 1000


def typical_row(reference: Reference, width: int) -> Array:
    """An encoded row with each summarised number at its median, and gaps in the other columns."""
    row = np.full(width, np.nan)
    for position, (knots, scores) in reference.scores.curves.items():
        row[reference.columns[position]] = np.interp(0, scores, knots)
    return row


def warn_of_stale_repairs(
    encoded: Matrix, repairs: Sequence[Repair], reference: Reference, schema: Schema
) -> None:
    """Warn where a repair would take rows that look like training's to where few training rows were."""
    if encoded.shape[0] < MIN_RECORDING_ROWS:
        return
    curves = {reference.columns[j]: curve for j, curve in reference.scores.curves.items()}
    for repair in repairs:
        if repair.column in curves and repair.source == repair.column and not repair.codes:
            values = np.ravel(to_dense(encoded[:STALE_ROWS, [repair.column]]))
            median = np.median(values[~np.isnan(values)]) if not np.isnan(values).all() else np.nan
            raw, undone = np.abs(np.interp([median, repair.undo(np.array(median))], *curves[repair.column]))
            if raw < USUAL_SCORE < undone:
                name = listing([schema.names[repair.column]])
                message = (
                    f"{name} looks as in training, but an earlier batch's repair is made. Call adapt again."
                )
                warnings.warn(message, StableLearnWarning, stacklevel=5)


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
