"""An elastic net that is solved on standardised features, and reported in the user's units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stablelearn._core import limits
from stablelearn._core.arrays import beside, to_dense
from stablelearn._core.blocks import Block, Parts, Rows
from stablelearn._core.losses import Loss
from stablelearn._core.types import Array
from stablelearn._learners.linear import ElasticNet, suits_newton, with_intercept
from stablelearn._learners.long_categories import indicator_counts, telling_categories
from stablelearn._tables.design import MAX_INDICATORS, VALUE, Design
from stablelearn._tables.training import TrainingSet

SHARED_INDICATORS = 1024
# Features in memory are stored up to this size. Past it, and on Dask, each pass makes them again.
STORED_CELLS = 2**24
# With more features than this the "auto" L2 penalty grows, so that the prior variance of a margin does not.
FREE_FEATURES = 20
# A rough fit on this many rows halves the passes over a much larger table.
START_ROWS = 15_000


@dataclass(frozen=True)
class StandardizedModel:
    """How a linear model reads a training set. It holds no rows.

    `is_long`, of shape (n_features,), marks the indicators of long categories. Other categories have at most
    `usual_indicators` each.
    """

    design: Design
    loss: Loss
    intercept: bool
    is_long: Array
    usual_indicators: int
    newton: bool

    @classmethod
    def of(cls, training: TrainingSet, intercept: bool = True) -> Self:
        schema, target, rows, *_ = training
        overview = rows.overview()
        usual = max(MAX_INDICATORS, SHARED_INDICATORS // max(int((schema.n_levels > 2).sum()), 1))
        # Sparse indicators are not centred, which only an intercept can make up for.
        is_long = telling_categories(overview, schema.n_levels, target) & intercept
        design = Design.of(overview, schema, indicator_counts(is_long, target, usual))
        n_outputs, n_features = target.loss.n_outputs, len(design.source)
        limits.COEFFICIENTS.check(n_outputs * n_features, "The model")
        newton = suits_newton(
            n_outputs * (n_features + 1), rows.n_rows, rows.is_sparse or bool(is_long.any())
        )
        return cls(design, target.loss, intercept, is_long[design.source], usual, newton)

    @property
    def common_features(self) -> Design:
        """The design without the rarer levels of long categories."""
        return self.design.take(self.design.level < self.usual_indicators)

    @property
    def _has_sparse_indicators(self) -> bool:
        return bool(self.is_long.any()) and not self.newton

    def block_width(self, rows: Rows) -> int:
        """The most columns that the solver makes of a row."""
        n_features, n_outputs = len(self.design.source), self.loss.n_outputs
        if self.newton:
            return n_features * n_outputs
        return max(1 if rows.is_sparse or self._has_sparse_indicators else n_features, 4 * n_outputs)

    def problem(
        self, rows: Rows, parts: Parts, n_rows: float, l1: float | None, l2: float | None
    ) -> ElasticNet:
        """The problem on the blocks `parts`. A penalty applies in the user's units, and None is "auto"."""
        features, scale = parts.map(self._features), self.design.inverse_scale
        is_small = rows.is_sparse or self._has_sparse_indicators or rows.n_rows * len(scale) <= STORED_CELLS
        if rows.is_local and is_small:
            features = features.keep()
        # A row has one level of a long category, so those add to the variance only once, and few are zero.
        growth = max(1, np.count_nonzero(scale * ~self.is_long) / FREE_FEATURES)
        l1s = ~self.is_long / (2 * n_rows) if l1 is None else l1 * scale
        l2s = np.where(self.is_long, 1, growth) / (2 * n_rows) if l2 is None else l2 * scale**2
        if self.intercept:
            l1s, l2s = np.r_[l1s, 0], np.r_[l2s, 0]
        start = None
        if self.newton and rows.n_rows >= 4 * START_ROWS and (sample := rows.sample(START_ROWS)).weight.any():
            few = Rows(sample)
            few_parts = few.parts(self.block_width(few))
            rough = self.problem(few, few_parts, START_ROWS, l1, l2)
            start = rough.solve(few_parts.map(row_shares, sample.weight.sum()), None, 50, tol=0.1).coef
        return ElasticNet(features, self.loss, l1s, l2s, self.newton, start)

    def in_user_units(self, solution: Array) -> tuple[Array, Array]:
        """The coefficients and the intercept that apply to the columns as they are."""
        design = self.design
        coef = solution[:, : len(design.source)] * design.inverse_scale
        if not self.intercept:
            return coef, np.zeros(len(coef))
        is_centred = (design.level == VALUE) | (not self._has_sparse_indicators)
        intercept = solution[:, -1] - coef @ (design.center * is_centred)
        return coef, intercept - (intercept.mean() if len(coef) > 1 else 0)

    def _features(self, block: Block) -> Block:
        design = self.design
        Z = (
            design.sparse_transform(block.X)
            if self._has_sparse_indicators
            else design.transform(block.X, np.float64)
        )
        Z = to_dense(Z) if self.newton else Z
        if self.intercept:
            Z = with_intercept(Z)
        elif design.center.any():
            Z = Z + beside(design.center * design.inverse_scale, Z)
        return block._replace(X=Z)


def row_shares(block: Block, total_weight: float) -> Array:
    return block.weight / total_weight
