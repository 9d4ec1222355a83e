"""Predict without some columns, and without refitting: average over values that they might have had."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from stablelearn._batches.evidence import MIN_COUNT
from stablelearn._batches.reference import Reference
from stablelearn._core.rearrange import overwrite
from stablelearn._core.types import Array, Matrix
from stablelearn._hedge.mixture import Hedge
from stablelearn._learners import Learner
from stablelearn._tables.design import VALUE

DRAWS = 12
RIDGE = 1e-3
# Where time matters more than the last digit, a column is drawn given this many features: its closest.
QUICK_FEATURES = 96
# About the 1% point of a chi-square with one degree of freedom.
CHANCE_CHI_SQUARE = 6
# When less than this share of the untrusted columns' importance is left, the trusted learner is the better.
NEGLIGIBLE = 0.15


@dataclass(frozen=True)
class _Step:
    """One column's drawn features, `own`, as `coef` times all features, with a residual spread."""

    position: int
    own: Array
    coef: Array
    spread: Array


class Redraw:
    """Draws of the input columns `columns`, one after another, given the rest as training had them.

    Every row uses the same quantiles, so its prediction depends on no other row. A column that the reference
    does not cover becomes a gap, or zero in a sparse matrix. `most` limits the features that each is given.
    """

    def __init__(
        self, reference: Reference, columns: Array, draws: int = DRAWS, most: int | None = None
    ) -> None:
        self.reference = reference
        moments, owner = reference.moments, reference.moments.scores.owner
        self.uncovered = np.setdiff1d(columns, reference.columns)
        wanted = np.flatnonzero(np.isin(reference.columns, columns))
        wanted = wanted[np.argsort(-reference.relevance[wanted], kind="stable")]
        known, self.steps = np.flatnonzero(~np.isin(owner, wanted)), []
        C = moments.covariance
        for position in wanted:
            own = np.flatnonzero((owner == position) & moments.scores.is_drawn)
            ties = (C[np.ix_(known, own)] ** 2).sum(axis=1) / (np.diag(C)[known] + RIDGE)
            order = np.argsort(-ties, kind="stable")
            # An uncertain slope would be multiplied by any rare level that has become common.
            is_real = ties[order] * moments.n > CHANCE_CHI_SQUARE * np.diag(C)[own].sum()
            is_real &= reference.variety[known[order]] * moments.n >= MIN_COUNT
            given = known if most is None else known[np.sort(order[is_real][:most])]
            # More columns than rows would make the fit exact and worthless.
            ridge = RIDGE + len(given) / moments.n * np.diag(C)[given] / 4
            coef = np.zeros((len(owner), len(own)))
            coef[given] = np.linalg.solve(C[np.ix_(given, given)] + np.diag(ridge), C[np.ix_(given, own)])
            spread = np.sqrt(np.maximum(np.diag(C)[own] - (coef * C[: len(owner), own]).sum(axis=0), 0))
            self.steps.append(_Step(int(position), own, coef, spread))
            known = np.r_[known, own]
        quantiles = (np.arange(draws) + 0.5) / draws
        rng = np.random.default_rng(0)
        self.quantiles = np.array([rng.permutation(quantiles) for _ in wanted]).reshape(-1, draws).T

    def versions(self, encoded: Matrix) -> Iterator[Matrix]:
        """Copies of encoded rows, each with the columns drawn anew."""
        moments = self.reference.moments
        Z = moments.scores.transform(encoded) - moments.mean[: len(moments.scores.owner)]
        drawn = np.array([feature for step in self.steps for feature in step.own], dtype=int)
        # What the other columns say is the same in every draw.
        Z[:, drawn] = 0
        given = [Z @ step.coef + moments.mean[step.own] for step in self.steps]
        columns = np.r_[self.reference.columns[[step.position for step in self.steps]], self.uncovered]
        values = np.full((len(Z), len(columns)), 0 if sparse.issparse(encoded) else np.nan, encoded.dtype)
        features = np.empty((len(Z), len(drawn)), order="F")
        for quantiles in self.quantiles:
            done = 0
            for index, (step, quantile) in enumerate(zip(self.steps, quantiles, strict=True)):
                expected = given[index] + features[:, :done] @ step.coef[drawn[:done]]
                values[:, index], own = self._draw(step, quantile, expected)
                features[:, done : done + len(step.own)] = own - moments.mean[step.own]
                done += len(step.own)
            yield overwrite(encoded, columns, values)

    def _draw(self, step: _Step, quantile: float, expected: Array) -> tuple[Array, Array]:
        """One column's values at a quantile of their distribution, and the features of those values."""
        scores = self.reference.moments.scores
        center, level = scores.design.center[step.own], scores.design.level[step.own]
        scale = scores.design.inverse_scale[step.own[0]]
        if step.position in scores.curves:
            knots, normal = scores.curves[step.position]
            score = expected + step.spread * ndtri(quantile)
            return np.interp(score[:, 0] / scale + center, normal, knots) if scale else knots[0], score
        if level[0] == VALUE:
            low, high = self.reference.ends[step.position]
            value = np.where(expected / (scale or 1) + center > high - quantile * (high - low), high, low)
            return value[:, 0], (value - center) * scale
        chances = np.maximum(expected + center, 1e-9).cumsum(axis=1)
        choice = (chances < quantile * chances[:, -1:]).sum(axis=1)
        return level[choice], np.eye(len(level))[choice] - center


@dataclass(frozen=True)
class Averaged:
    """A learner whose probabilities are averaged over the draws."""

    learner: Learner
    redraw: Redraw

    def predict(self, encoded: Matrix) -> Array:
        return np.mean([self.learner.predict(X) for X in self.redraw.versions(encoded)], axis=0)

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        parts = [self.learner.contributions(X, direction) for X in self.redraw.versions(encoded)]
        return np.mean(parts, axis=0)


def averaging(
    hedge: Hedge, reference: Reference, ignored: Array, robustness: float
) -> Callable[[Matrix], Array]:
    """The hedge's prediction for encoded rows, as a function that never reads the `ignored` columns."""
    if not ignored.size:
        return partial(hedge.predict, robustness=robustness)
    untrusted = hedge.importances[0] * ~hedge.is_trusted
    if np.delete(untrusted, ignored).sum() < NEGLIGIBLE * untrusted.sum():
        robustness = 1
    if robustness == 1 and not hedge.is_trusted[ignored].any():
        return partial(hedge.predict, robustness=1)
    redraw = Redraw(reference, ignored)
    blind = hedge.wrapped(lambda learner: Averaged(learner, redraw))
    if not hedge.is_trusted[ignored].any():
        blind = replace(blind, trusted=hedge.trusted)
    return partial(blind.predict, robustness=robustness)
