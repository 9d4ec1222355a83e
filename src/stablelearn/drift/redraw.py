"""Predict without some columns, and without refitting: average over values that they might have had."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from stablelearn.drift.reference import Reference
from stablelearn.rearrange import overwrite
from stablelearn.tables.design import VALUE

DRAWS = 12
RIDGE = 1e-3


@dataclass(frozen=True)
class _Step:
    """One column's features, `own`, as a linear function of the features `known`, with a residual spread."""

    position: int
    own: np.ndarray
    known: np.ndarray
    coef: np.ndarray
    spread: np.ndarray


class Redraw:
    """Draws of the input columns `columns`, one after another, given the rest as training had them.

    Every row uses the same quantiles, so its prediction depends on no other row. A column that the reference
    does not cover becomes a gap, or zero in a sparse matrix.
    """

    def __init__(self, reference: Reference, columns: np.ndarray, draws: int = DRAWS) -> None:
        self.reference = reference
        moments, owner = reference.moments, reference.moments.scores.owner
        self.uncovered = np.setdiff1d(columns, reference.columns)
        wanted = np.flatnonzero(np.isin(reference.columns, columns))
        wanted = wanted[np.argsort(-reference.nodes.relevance[wanted], kind="stable")]
        known, self.steps = np.flatnonzero(~np.isin(owner, wanted)), []
        C = moments.covariance
        for position in wanted:
            own = np.flatnonzero(owner == position)
            cross = C[np.ix_(known, own)]
            # More columns than rows would make the fit exact and worthless.
            ridge = RIDGE + len(known) / moments.n * np.diag(C)[known] / 4
            coef = np.linalg.solve(C[np.ix_(known, known)] + np.diag(ridge), cross)
            spread = np.sqrt(np.maximum(np.diag(C)[own] - (coef * cross).sum(axis=0), 0))
            self.steps.append(_Step(int(position), own, known, coef, spread))
            known = np.r_[known, own[moments.scores.is_drawn[own]]]
        quantiles = (np.arange(draws) + 0.5) / draws
        rng = np.random.default_rng(0)
        self.quantiles = np.array([rng.permutation(quantiles) for _ in wanted]).reshape(-1, draws).T

    def versions(self, encoded: Any) -> Iterator[Any]:
        """Copies of encoded rows, each with the columns drawn anew."""
        moments = self.reference.moments
        Z = moments.scores.transform(encoded) - moments.mean[: len(moments.scores.owner)]
        columns = np.r_[self.reference.columns[[step.position for step in self.steps]], self.uncovered]
        values = np.full((len(Z), len(columns)), 0 if sparse.issparse(encoded) else np.nan, encoded.dtype)
        for quantiles in self.quantiles:
            for index, (step, quantile) in enumerate(zip(self.steps, quantiles, strict=True)):
                values[:, index] = self._draw(step, quantile, Z)
            yield overwrite(encoded, columns, values)

    def _draw(self, step: _Step, quantile: float, Z: np.ndarray) -> np.ndarray:
        """One column's values at a quantile of their distribution. Its features in `Z` are set to match."""
        moments = self.reference.moments
        design, mean = moments.scores.design, moments.mean[step.own]
        expected = Z[:, step.known] @ step.coef + mean
        is_drawn = moments.scores.is_drawn[step.own]
        own, first = step.own[is_drawn], step.own[0]
        if step.position in moments.scores.curves:
            knots, scores = moments.scores.curves[step.position]
            score = expected[:, 0] + step.spread[0] * ndtri(quantile)
            Z[:, first] = score - mean[0]
            if design.inverse_scale[first] == 0:
                return np.full(len(Z), knots[0])
            return np.interp(score / design.inverse_scale[first] + design.center[first], scores, knots)
        if design.level[first] == VALUE:
            low, high = self.reference.ends[step.position]
            scale = design.inverse_scale[first]
            value = expected[:, 0] / (scale or 1) + design.center[first]
            drawn = np.where(value > high - quantile * (high - low), high, low)
            Z[:, first] = (drawn - design.center[first]) * scale - mean[0]
            return drawn
        chances = np.maximum(expected[:, is_drawn] + design.center[own], 1e-9).cumsum(axis=1)
        choice = (chances < quantile * chances[:, -1:]).sum(axis=1)
        Z[:, own] = np.eye(len(own))[choice] - design.center[own] - mean[is_drawn]
        return design.level[own][choice].astype(float)


@dataclass(frozen=True)
class Averaged:
    """A learner whose probabilities are averaged over the draws."""

    learner: Any
    redraw: Redraw

    def probabilities(self, encoded: Any) -> np.ndarray:
        return np.mean([self.learner.probabilities(X) for X in self.redraw.versions(encoded)], axis=0)
