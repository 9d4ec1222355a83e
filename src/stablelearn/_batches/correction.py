"""Predict in one pass without some columns: fill them in, and correct the margins that result."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stablelearn._batches.redraw import CHANCE_CHI_SQUARE, QUICK_FEATURES, Redraw
from stablelearn._batches.reference import Reference
from stablelearn._core.arrays import to_dense
from stablelearn._core.blocks import sample_positions
from stablelearn._core.losses import Loss
from stablelearn._core.rearrange import overwrite, stack
from stablelearn._core.types import Array, Matrix
from stablelearn._roles.scores import Scores
from stablelearn._tables.design import VALUE

# Named limits on time: the columns that stand in for the others, and the rows and draws that teach them to.
MAX_WITNESSES, TEACHING_ROWS, TEACHING_DRAWS = 14, 600, 8
# An estimated rate is trusted as far as this error in it, for each unit of error in the margins.
RATE_ERROR = 0.1
# A doubtful column is averaged out of a third of the prediction above the first probability, and of two
# thirds above the second.
DOUBT_LEVELS = 1 / 6, 1 / 2

Predict = Callable[[Matrix], Array]


def prior_correction(loss: Loss, old_rate: Array, new_rate: Array) -> Array:
    """Bayes' rule for a new class mix, as a change in margins (Saerens, Latinne and Decaestecker 2002)."""
    return loss.margins_of(new_rate[None])[0] - loss.margins_of(old_rate[None])[0]


def intercept_for(loss: Loss, margins: Array, rate: Array, expected: Array) -> Array:
    """What to add to some margins for their mean prediction to be near `rate`, by Gauss-Newton steps.

    Confident predictions hardly move with the intercept, so they hold it near the `expected` one.
    """
    intercept, pull = expected.copy(), RATE_ERROR**2 * np.eye(len(rate))
    for _ in range(10):
        predictions = loss.predictions_of(margins + intercept)
        mean = predictions.mean(axis=0)
        slope = loss.mean_slope(predictions)
        step = np.linalg.solve(slope @ slope + pull, slope @ (rate - mean) + pull @ (expected - intercept))
        intercept += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 0.01:
            break
    return intercept


@dataclass(frozen=True)
class Correction:
    """Margins are `slope * (the model's, with the filled columns) + Z @ coef + R @ new_coef + intercept`.

    Z is `scores.transform(encoded)`. The input column `filled[i]` gets the score `Z @ fill_coef[:, i]`, and
    the value at that score on `fill_curves[i]`. R is `Z @ residual_coef + residual_base`: the parts of the
    columns `relearned` that the other columns do not explain, or 0 where such a column has a gap.
    `loss` turns margins into predictions, and has the noise that is thought to be left in them.
    """

    loss: Loss
    scores: Scores
    filled: Array
    fill_coef: Array
    fill_curves: tuple[Array, ...]
    slope: Array
    coef: Array
    relearned: Array
    residual_coef: Array
    residual_base: Array
    new_coef: Array
    intercept: Array

    def features(self, encoded: Matrix) -> Array:
        if not len(self.coef):
            return np.zeros((encoded.shape[0], 0))
        # Widened here, or each product with the coefficients would do it again.
        return self.scores.transform(encoded).astype(float)

    def fill(self, encoded: Matrix, Z: Array) -> Matrix:
        if not self.filled.size:
            return encoded
        scores = (Z @ self.fill_coef).T
        values = [np.interp(z, at, knots) for z, (knots, at) in zip(scores, self.fill_curves, strict=True)]
        return overwrite(encoded, self.filled, np.array(values, dtype=encoded.dtype).T)

    def margins(self, predict: Predict, encoded: Matrix, Z: Array) -> Array:
        margins = self.loss.margins_of(predict(self.fill(encoded, Z))) * self.slope
        margins = margins + Z @ self.coef + self.intercept
        if self.relearned.size:
            is_present = ~np.isnan(to_dense(encoded[:, self.relearned]))
            margins += (Z @ self.residual_coef + self.residual_base) * is_present @ self.new_coef
        return margins

    def plus(self, margins: Array, Z: Array, column: int) -> "Correction":
        """With some rows' `margins` added, as far as they are linear in one input column."""
        is_own = self.scores.columns[self.scores.owner] == column
        fit, coef = np.linalg.lstsq(np.c_[np.ones(len(Z)), Z[:, is_own]], margins, 1e-4)[0], self.coef.copy()
        coef[is_own] += fit[1:]
        return replace(self, coef=coef, intercept=self.intercept + fit[0])

    def predict(self, predict: Predict, encoded: Matrix) -> Array:
        return self.loss.predictions_of(self.margins(predict, encoded, self.features(encoded)))


class Regressions:
    """Every feature's regression in training on the label and some witnesses, which stand in for `dropped`.

    Arrays are by summarised column. `doubts` has the probability that each other column has broken too.
    `at` lists the features of the witnesses and of the `relearned` columns, and `is_witness` tells them
    apart. `coef` has a row for each feature of a witness, then for each class.
    """

    def __init__(
        self, reference: Reference, dropped: Array, relearned: Array, usable: Array, doubts: Array
    ) -> None:
        moments, scores = reference.moments, reference.scores
        C, owner, size = moments.covariance, scores.owner, len(scores.owner)
        self.reference, self.dropped, self.relearned = reference, dropped, relearned
        self.unread = [dropped | (doubts > level) for level in DOUBT_LEVELS] + [dropped]
        widest = self.unread[0]
        own, variances = np.flatnonzero(widest[owner] & scores.is_drawn), np.diag(C).clip(1e-9)
        shared = (C[:size, own] ** 2 / np.outer(variances[:size], variances[own])).max(axis=1, initial=0)
        ties = np.zeros(len(dropped))
        np.maximum.at(ties, owner, shared * scores.is_drawn)
        ties = (ties + reference.relevance) * (usable & ~dropped) * widest.any()
        witnesses = np.argsort(-ties, kind="stable")[:MAX_WITNESSES]
        witnesses = witnesses[ties[witnesses] > CHANCE_CHI_SQUARE / moments.n]
        self.read = np.union1d(witnesses, np.flatnonzero(relearned))
        self.at = np.flatnonzero(np.isin(scores.design.source, self.read))
        self.is_witness = np.isin(owner[self.at], witnesses)
        self.given = np.r_[self.at[self.is_witness], size : len(C)]
        shrinkage = np.where(self.given < size, 0.003 + len(self.given) / moments.n / 4, 1e-3)
        ridge = np.diag(variances[self.given] * shrinkage)
        self.precision = np.linalg.inv(C[np.ix_(self.given, self.given)] + ridge)
        self.coef = self.precision @ C[self.given, :size]

    def filling(self, filled: Array, loss: Loss, n_predicted: int) -> Correction:
        """The correction that gives the `filled` columns values which favour no class, and does no more."""
        reference, design, positions = self.reference, self.reference.scores.design, np.flatnonzero(filled)
        fill_coef, curves = np.zeros((len(self.at), len(positions))), []
        for i, j in enumerate(positions.tolist()):
            own = np.flatnonzero(design.source == j)[0]
            if j in reference.scores.curves:
                fill_coef[self.is_witness, i] = self.coef[: self.is_witness.sum(), own]
                curves.append(np.array(reference.curve(j)))
            else:
                # Trees know no value between two levels, so a flag or a category gets its commonest.
                is_high = design.level[own] == VALUE and design.center[own] > reference.ends[j].mean()
                curves.append(np.array([[reference.ends[j, int(is_high)]], [0]]))
        part = design.take(self.at)
        scores = Scores(
            reference.columns[self.read],
            {
                i: curve
                for i, j in enumerate(self.read)
                if (curve := reference.scores.curves.get(j)) is not None
            },
            replace(part, source=np.searchsorted(self.read, part.source)),
            np.zeros(0, dtype=int),
        )
        return Correction(
            loss=loss,
            scores=scores,
            filled=reference.columns[positions],
            fill_coef=fill_coef,
            fill_curves=tuple(curves),
            slope=np.ones(n_predicted),
            coef=np.zeros((len(self.at), n_predicted)),
            relearned=np.zeros(0, dtype=int),
            residual_coef=np.zeros((len(self.at), 0)),
            residual_base=np.zeros(0),
            new_coef=np.zeros((0, n_predicted)),
            intercept=np.zeros(n_predicted),
        )

    def calibrated(self, start: Correction, predict: Predict, encoded: Matrix, Z: Array) -> Correction:
        """`start`, fitted to the predictions that averaging over draws of the dropped columns gives."""
        rows = sample_positions(len(Z), TEACHING_ROWS)
        encoded, Z = encoded[rows], Z[rows]
        sets, counts = np.unique(self.unread, axis=0, return_counts=True)
        parts = [self._averaged(predict, encoded, unread) for unread in sets]
        averaged = np.average(parts, axis=0, weights=counts)
        margins = start.margins(predict, encoded, Z)
        missed, fits = start.loss.margins_of(averaged) - margins, []
        for k, weight in enumerate((start.loss.variances(averaged) + 0.01).T):
            D = np.c_[margins[:, k], np.ones(len(rows)), Z * self.is_witness]
            ridge = np.diag(np.r_[0.1, 1e-6, np.full(Z.shape[1], 0.1)])
            fits.append(np.linalg.solve((D.T * weight) @ D + ridge, (D.T * weight) @ missed[:, k]))
        fit = np.array(fits).T
        return replace(start, slope=1 + fit[0], intercept=fit[1], coef=fit[2:])

    def _averaged(self, predict: Predict, encoded: Matrix, unread: Array) -> Array:
        if not unread.any():
            return predict(encoded)
        redraw = Redraw(self.reference, self.reference.columns[unread], TEACHING_DRAWS, QUICK_FEATURES)
        versions = stack(redraw.versions(encoded))
        return predict(versions).reshape(TEACHING_DRAWS, encoded.shape[0], -1).mean(axis=0)
