"""What the linear models share: columns, penalties, and coefficients in the user's units."""

from typing import Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stablelearn._balancing.objective import TreatedRows
from stablelearn._core.arrays import beside, cast, is_dask, namespace, on_device, reciprocal, to_host
from stablelearn._core.blocks import Parts, Rows
from stablelearn._core.parameters import check_number_or_auto
from stablelearn._core.types import Array, Matrix, Table, Vector
from stablelearn._estimators.base import TableModel
from stablelearn._estimators.classifier import TableClassifier
from stablelearn._learners.standardized import StandardizedModel
from stablelearn._tables.class_weights import ClassWeight, class_factors, class_totals
from stablelearn._tables.design import GAP, VALUE
from stablelearn._tables.training import TrainingSet

Penalty = float | Literal["auto"]


class LinearModel(TableModel):
    """A linear model of a table's design columns."""

    _keeps_device, _last_fitted = True, "coef_"
    intercept_: Array | float

    def _elastic_net(self) -> list[float | None]:
        """The checked L1 and L2 penalties; None for "auto"."""
        return [check_number_or_auto(name, getattr(self, name)) for name in ("l1_penalty", "l2_penalty")]

    def _treated_rows(
        self, model: StandardizedModel, rows: Rows, keep_rare: bool, tol: float, width: int = 1
    ) -> tuple[Parts, TreatedRows]:
        """The rows' blocks, and the same blocks as treatments."""
        return TreatedRows.build(
            rows, model.common_features, self.target_, tol, keep_rare, max(width, model.block_width(rows))
        )

    def _record(self, model: StandardizedModel, solution: np.ndarray) -> None:
        self.design_ = model.design
        self.coef_, self.intercept_ = model.in_user_units(solution)

    @property
    def importances_(self) -> pd.Series:
        """The standard deviation of each source column's contribution to the training margins."""
        check_is_fitted(self)
        design = self.design_
        coef = np.atleast_2d(self.coef_)
        coef = coef - (coef.mean(axis=0) if len(coef) > 1 else 0)
        is_number = design.level == VALUE
        present = 1 - np.bincount(design.source, design.center * (design.level == GAP))[design.source]
        squares = (
            np.where(is_number, present * reciprocal(design.inverse_scale) ** 2, design.center) * coef**2
        )
        means = np.where(is_number, 0, design.center) * coef
        # A column's indicators exclude each other, so their variance is a mean square less a squared mean.
        # A date's trend and its cycles count as independent.
        (source, _), group = np.unique([design.source, design.cycle], axis=1, return_inverse=True)
        variance = [
            np.bincount(group.ravel(), square) - np.bincount(group.ravel(), mean) ** 2
            for square, mean in zip(squares, means, strict=True)
        ]
        spread = np.sqrt(np.bincount(source, np.maximum(np.mean(variance, axis=0), 0)))
        return pd.Series(spread, self.schema_.index, name="importance")

    @property
    def coef_names_(self) -> list[str]:
        """What each column of `coef_` multiplies: `age`, `shop=north`, `day weekday=Monday` and so on."""
        check_is_fitted(self)
        return self.design_.feature_names(self.schema_)

    def _margins(self, encoded: Matrix) -> Array:
        design, xp = self.design_, namespace(encoded)
        coef, intercept = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        if design.is_plain:
            margins = cast(encoded, np.float64) @ beside(coef.T, encoded)
            if not xp.any(xp.isnan(margins)):
                return margins + beside(intercept, encoded)
        standardized = coef * reciprocal(design.inverse_scale)
        return design.margins(encoded, standardized) + beside(intercept + coef @ design.center, encoded)

    def _contributions(self, encoded: Matrix, direction: Array) -> Array:
        coef = np.atleast_2d(self.coef_) * reciprocal(self.design_.inverse_scale)
        return self.design_.contributions(encoded, coef, direction[:, -len(coef) :])

    def _expanded_width(self) -> int:
        design = self.design_
        return max(
            self.target_.n_predicted,
            1 if design.is_plain or design.is_mostly_indicators else len(design.source),
        )

    def __getstate__(self) -> dict:
        # Weights on a cluster or a device mean nothing to another process.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not (is_dask(value) or on_device(value))}


class LinearClassifier(LinearModel, TableClassifier):
    """A logistic model."""

    class_weight: ClassWeight

    def _weighted_set(self, X: Table, y: Vector, sample_weight: Vector, groups: Vector) -> TrainingSet:
        """`_training_set`, with `class_weight` in the rows' weights."""
        training = self._training_set(X, y, sample_weight, groups=groups)
        if self.class_weight is None:
            return training
        (totals,) = training.rows.sum(class_totals, len(self.classes_))
        factors = class_factors(self.class_weight, self.classes_, totals)
        return training._replace(rows=training.rows.reweighted(factors))

    def _predictions(self, encoded: Matrix) -> Array:
        return self.target_.loss.inverse_link(self._margins(encoded).T)

    def _decisions(self, encoded: Matrix) -> Array:
        if self._is_corrected:
            scores = self.target_.loss.margins_of(to_host(self._learner().predict(encoded)))
            return beside(scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores, encoded)
        margins = self._margins(encoded)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def decision_function(self, X: Table) -> np.ndarray:
        """The log-odds of `classes_[1]`; with more classes than two, each one's score before the softmax."""
        return self._map_rows(X, self._decisions)
