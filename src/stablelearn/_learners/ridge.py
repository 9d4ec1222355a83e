"""The blend's linear part: a ridge penalty, chosen by cross-validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from stablelearn._core.blocks import Block, Parts, split
from stablelearn._core.losses import Loss
from stablelearn._core.progress import track
from stablelearn._core.types import Array, Matrix
from stablelearn._learners.canonical import SCALING_ROWS
from stablelearn._learners.linear import ALWAYS_NEWTON, ElasticNet, with_intercept
from stablelearn._tables.design import VALUE, Design
from stablelearn._tables.splits import Fold, held_rows

# Precisions of the prior on a standardised coefficient. The levels of a long category have few rows each, so
# there the choice matters more, and the steps are finer.
RIDGES, FINE_RIDGES = (300.0, 30.0, 3.0, 0.3), (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)


@dataclass(frozen=True)
class RidgePath:
    """A linear model of `sample` through `design`, with sparse indicators if it has `long_categories`.

    Coefficients have the shape (n_outputs, n_features + 1), and the last is the intercept.
    """

    sample: Block
    design: Design
    loss: Loss
    long_categories: bool

    def validate(self, folds: list[Fold]) -> tuple[float, list[Array]]:
        """The ridge that does best on held-out rows, and each fold's coefficients at it."""
        training = [self._parts(self.sample.take(fold.training)) for fold in folds]
        held = [self._features(self.sample.take(fold.held)).X for fold in folds]
        truth = self.sample.take(held_rows(folds))
        least, coefs = np.inf, [np.zeros((self.loss.n_outputs, len(self._penalty)))] * len(folds)
        ridges = FINE_RIDGES if self.long_categories else RIDGES
        for ridge in track(ridges, "Fitting the linear part", len(ridges)):
            coefs = [self._solve(parts, ridge, coef) for parts, coef in zip(training, coefs, strict=True)]
            margins = np.vstack([Z @ coef.T for Z, coef in zip(held, coefs, strict=True)])
            value = self.loss.mean(margins.T, truth.y, truth.weight)
            if value > least * (1 - 1e-3):
                break
            least, best_ridge, best = value, ridge, coefs
        return best_ridge, list(map(self._centred, best))

    def refit(self, ridge: float, start: Array) -> Array:
        """The coefficients on all rows."""
        return self._centred(self._solve(self._parts(self.sample), ridge, start))

    def _centred(self, coef: Array) -> Array:
        if not self.long_categories:
            return coef
        return np.c_[coef[:, :-1], coef[:, -1] + coef[:, :-1] @ self.design.indicator_means]

    @property
    def _is_sparse(self) -> bool:
        return self.long_categories or sparse.issparse(self.sample.X)

    @property
    def _uses_newton(self) -> bool:
        return not self._is_sparse and self.loss.n_outputs * len(self._penalty) <= ALWAYS_NEWTON

    @cached_property
    def _penalty(self) -> Array:
        return np.r_[_penalty_scales(self.sample.X, self.design), 0] / (2 * len(self.sample.y))

    def _features(self, block: Block) -> Block:
        Z = (
            self.design.sparse_transform(block.X)
            if self.long_categories
            else self.design.transform(block.X, float)
        )
        return block._replace(X=with_intercept(Z))

    def _parts(self, rows: Block) -> Parts:
        n_outputs, n_features = self.loss.n_outputs, len(self._penalty)
        width = 4 * n_outputs if self._is_sparse else n_features * (n_outputs if self._uses_newton else 1)
        return Parts.of([[self._features(block) for block in split(rows, width)]])

    def _solve(self, parts: Parts, ridge: float, start: Array) -> Array:
        l2, n_rows = ridge * self._penalty, len(self.sample.y)
        problem = ElasticNet(parts, self.loss, np.zeros_like(l2), l2, self._uses_newton)
        return problem.solve(parts.map(lambda block: block.weight / n_rows), start, 100, 0.05).coef


def _penalty_scales(X: Matrix, design: Design) -> np.ndarray:
    """Standardising inflates a rare flag or word, so it is penalised as an even flag would be."""
    if sparse.issparse(X):
        rarer = np.bincount(X.indices, minlength=X.shape[1]).clip(1, X.shape[0] / 2) / X.shape[0]
    else:
        head = X[:SCALING_ROWS]
        low, high = (head == np.fmin.reduce(head)).sum(axis=0), (head == np.fmax.reduce(head)).sum(axis=0)
        is_flag = low + high == (~np.isnan(head)).sum(axis=0)
        rarer = np.where(is_flag, np.minimum(low, high).clip(1) / (low + high).clip(2), 0.5)
    return np.where(design.level == VALUE, 1 / (4 * rarer * (1 - rarer))[design.source], 1)
