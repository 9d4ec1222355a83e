"""What the two logistic models share: columns, penalties, and coefficients in the user's units."""

from typing import Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stablelearn._balancing.objective import TreatedRows
from stablelearn._core import limits
from stablelearn._core.arrays import beside, cast, is_dask, namespace, on_device, reciprocal, to_dense
from stablelearn._core.blocks import Block, Parts, Rows
from stablelearn._core.parameters import check_number_or_auto
from stablelearn._core.types import Array, Matrix, Table
from stablelearn._estimators.base import TableClassifier
from stablelearn._learners.linear import (
    ElasticNet,
    suits_newton,
    with_intercept,
)
from stablelearn._tables.design import GAP, MAX_INDICATORS, VALUE, Design

Penalty = float | Literal["auto"]

SHARED_INDICATORS = 1024
# Features in memory are stored up to this size. Past it, and on Dask, each pass makes them again.
STORED_CELLS = 2**24
# With more columns than this the "auto" L2 penalty grows, so that the prior variance of a margin does not.
FREE_COLUMNS = 20
# A rough fit on this many rows halves the passes over a much larger table.
START_ROWS = 15_000


class LinearClassifier(TableClassifier):
    """A logistic model of a table's design columns."""

    _keeps_device, _last_fitted = True, "coef_"

    def _elastic_net(self) -> list[float | None]:
        """The checked L1 and L2 penalties; None for "auto"."""
        return [check_number_or_auto(name, getattr(self, name)) for name in ("l1_penalty", "l2_penalty")]

    def _prepare(self, rows: Rows, keep_rare: bool, tol: float) -> tuple[Parts, TreatedRows]:
        """Fit `design_`, and return the rows' blocks, and the same blocks as treatments."""
        n_categories = max(int((self.schema_.n_levels > 2).sum()), 1)
        max_indicators = max(MAX_INDICATORS, SHARED_INDICATORS // n_categories)
        self.design_ = Design.fit(rows.overview(), self.schema_.n_levels, self.schema_.used, max_indicators)
        limits.COEFFICIENTS.check(self._n_outputs * len(self.design_.source), "The model")
        return TreatedRows.build(rows, self.design_, self.target_, tol, keep_rare, self._block_width(rows))

    @property
    def _n_outputs(self) -> int:
        return self.target_.loss.n_outputs

    def _uses_newton(self, rows: Rows) -> bool:
        return suits_newton(self._n_outputs * (len(self.design_.source) + 1), rows.n_rows, rows.is_sparse)

    def _block_width(self, rows: Rows) -> int:
        """The most columns that the regression makes of a row."""
        n_columns = len(self.design_.source)
        if self._uses_newton(rows):
            return n_columns * self._n_outputs
        return max(1 if rows.is_sparse else n_columns, 4 * self._n_outputs)

    def _regression(
        self, rows: Rows, parts: Parts, n_rows: float, l1: float | None, l2: float | None, intercept: bool
    ) -> ElasticNet:
        """The problem on standardised columns. A numeric penalty applies in the user's units."""
        design, newton = self.design_, self._uses_newton(rows)
        features = parts.map(_features, design, intercept, newton)
        if rows.is_local and (rows.is_sparse or rows.n_rows * len(design.source) <= STORED_CELLS):
            features = features.keep()
        scale = design.inverse_scale
        auto_l2 = max(1, np.count_nonzero(scale) / FREE_COLUMNS) / (2 * n_rows)
        l1s = np.full(len(scale), 1 / (2 * n_rows)) if l1 is None else l1 * scale
        l2s = np.full(len(scale), auto_l2) if l2 is None else l2 * scale**2
        if intercept:
            l1s, l2s = np.r_[l1s, 0], np.r_[l2s, 0]
        start = None
        if newton and rows.n_rows >= 4 * START_ROWS and (sample := rows.sample(START_ROWS)).weight.any():
            few = Rows(sample)
            few_parts = few.parts(self._block_width(few))
            rough = self._regression(few, few_parts, START_ROWS, l1, l2, intercept)
            start = rough.solve(few_parts.map(row_shares, sample.weight.sum()), None, 50, tol=0.1).coef
        return ElasticNet(features, self.target_.loss, l1s, l2s, newton, start)

    def _record(self, coef: np.ndarray) -> None:
        """Store the regression's coefficients in the user's units."""
        design, n_columns = self.design_, len(self.design_.source)
        self.coef_ = coef[:, :n_columns] * design.inverse_scale
        self.intercept_ = np.zeros(len(coef))
        if coef.shape[1] > n_columns:
            self.intercept_ = coef[:, -1] - self.coef_ @ design.center
            self.intercept_ -= self.intercept_.mean() if len(coef) > 1 else 0

    @property
    def importances_(self) -> pd.Series:
        """The standard deviation of each source column's contribution to the training log-odds."""
        check_is_fitted(self)
        design = self.design_
        coef = self.coef_ - (self.coef_.mean(axis=0) if len(self.coef_) > 1 else 0)
        is_number = design.level == VALUE
        present = 1 - np.bincount(design.source, design.center * (design.level == GAP))[design.source]
        squares = (
            np.where(is_number, present * reciprocal(design.inverse_scale) ** 2, design.center) * coef**2
        )
        means = np.where(is_number, 0, design.center) * coef
        # A column's indicators exclude each other, so their variance is a mean square less a squared mean.
        variance = [
            np.bincount(design.source, square) - np.bincount(design.source, mean) ** 2
            for square, mean in zip(squares, means, strict=True)
        ]
        spread = np.sqrt(np.maximum(np.mean(variance, axis=0), 0))
        return pd.Series(spread, self.schema_.index, name="importance")

    @property
    def coef_names_(self) -> list[str]:
        """What each column of `coef_` multiplies: a number, `column=level` or `column is missing`."""
        check_is_fitted(self)
        names = []
        for j, level in zip(self.design_.source.tolist(), self.design_.level.tolist(), strict=True):
            name, levels = str(self.schema_.names[j]), self.schema_.levels(j)
            if level == GAP:
                name += " is missing"
            elif level != VALUE or len(levels) == 2:
                name += f"={levels[1 if level == VALUE else level]}"
            names.append(name)
        return names

    def _margins(self, encoded: Matrix) -> Array:
        design, xp = self.design_, namespace(encoded)
        if design.is_plain:
            margins = cast(encoded, np.float64) @ beside(self.coef_.T, encoded)
            if not xp.any(xp.isnan(margins)):
                return margins + beside(self.intercept_, encoded)
        coef = self.coef_ * reciprocal(design.inverse_scale)
        margins = design.transform(encoded, np.float64) @ beside(coef.T, encoded)
        return margins + beside(self.intercept_ + self.coef_ @ design.center, encoded)

    def _probabilities(self, encoded: Matrix) -> Array:
        return self.target_.loss.inverse_link(self._margins(encoded).T)

    def _decisions(self, encoded: Matrix) -> Array:
        margins = self._margins(encoded)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def _expanded_width(self) -> int:
        return max(self._n_outputs, 1 if self.design_.is_plain else len(self.design_.source))

    def decision_function(self, X: Table) -> np.ndarray:
        """The log-odds of `classes_[1]`; with more classes than two, each one's score before the softmax."""
        return self._map_rows(X, self._decisions)

    def __getstate__(self) -> dict:
        # Weights on a cluster or a device mean nothing to another process.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not (is_dask(value) or on_device(value))}


def row_shares(block: Block, total_weight: float) -> Array:
    return block.weight / total_weight


def _features(block: Block, design: Design, intercept: bool, densify: bool) -> Block:
    Z = design.transform(block.X, np.float64)
    Z = to_dense(Z) if densify else Z
    if intercept:
        Z = with_intercept(Z)
    elif design.center.any():
        Z = Z + beside(design.center * design.inverse_scale, Z)
    return block._replace(X=Z)
