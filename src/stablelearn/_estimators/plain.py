"""The ordinary models that ours are measured against. They read raw tables as ours do."""

from typing import ClassVar, Self

import lightgbm
import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge

from stablelearn._core.arrays import sum_columns
from stablelearn._core.parameters import draw_seed
from stablelearn._core.threads import fork_safe_openmp, one_blas_thread
from stablelearn._core.types import Array, Estimator, Matrix, Seed, Table, Vector
from stablelearn._estimators.base import TableModel
from stablelearn._estimators.classifier import TableClassifier
from stablelearn._estimators.regressor import TableRegressor
from stablelearn._learners.long_categories import indicator_counts, telling_categories
from stablelearn._learners.trees import Trees, shared_settings
from stablelearn._tables.design import Design
from stablelearn._tables.splits import hold_out

MAX_TREES, PATIENCE, VALIDATION_SHARE = 400, 15, 0.15
# With fewer rows than this to validate on, the stopping point is noise, so the tree count is fixed.
MIN_VALIDATION_ROWS, FIXED_TREES = 30, 30


class PlainLinear(TableModel):
    """A linear model of scikit-learn's, on standardised numbers and one-hot categories."""

    _last_fitted = "coef_"
    _solver: ClassVar[Estimator]

    def fit(self, X: Table, y: Vector, sample_weight: Vector = None) -> Self:
        """Fit to a raw table `X` and its labels `y`."""
        rows = (training := self._training_set(X, y, sample_weight)).rows.whole
        is_long = telling_categories(rows, self.schema_.n_levels, self.target_)
        self.design_ = design = Design.of(rows, self.schema_, indicator_counts(is_long, self.target_))
        Z = design.sparse_transform(rows.X) if is_long.any() else design.transform(rows.X, np.float64)
        with one_blas_thread():
            fitted = clone(self._solver).fit(Z, rows.y, sample_weight=rows.weight)
        self.coef_ = np.atleast_2d(fitted.coef_)
        self.intercept_ = fitted.intercept_ + is_long.any() * (self.coef_ @ design.indicator_means)
        self._record_fit(training)
        return self

    def _predictions(self, encoded: Matrix) -> np.ndarray:
        return self.target_.loss.inverse_link((self.design_.margins(encoded, self.coef_) + self.intercept_).T)

    def _contributions(self, encoded: Matrix, direction: Array) -> Array:
        return self.design_.contributions(encoded, self.coef_, direction[:, -len(self.coef_) :])


class PlainTrees(TableModel):
    """LightGBM with its own handling of categories and gaps, stopped early on 15% of the rows.

    Parameters
    ----------
    random_state : int, optional
        Seed for the choice of those rows.
    """

    _last_fitted = "booster_"

    def __init__(self, *, random_state: Seed = 0) -> None:
        self.random_state = random_state

    @fork_safe_openmp()
    def fit(self, X: Table, y: Vector, sample_weight: Vector = None) -> Self:
        """Fit to a raw table `X` and its labels `y`."""
        rows = (training := self._training_set(X, y, sample_weight)).distinct().rows.whole
        settings = shared_settings(self.target_.loss) | {"num_leaves": 15}
        settings["min_data_in_leaf"] = int(np.clip(len(rows.y) // 10, 1, 20))
        used = np.flatnonzero(self.schema_.used)
        categories = np.flatnonzero(self.schema_.n_levels[used] > 2).tolist()

        def dataset(at: np.ndarray, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
            part = rows.take(np.flatnonzero(at))
            return lightgbm.Dataset(
                self._used_columns(part.X), part.y, reference, part.weight, categorical_feature=categories
            )

        rng = np.random.default_rng(draw_seed(self.random_state))
        held = hold_out(self.target_.strata(rows.y), VALIDATION_SHARE, rng)
        if held.sum() < MIN_VALIDATION_ROWS:
            booster = lightgbm.train(settings, dataset(np.ones_like(held)), FIXED_TREES)
        else:
            fitting = dataset(~held)
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            booster = lightgbm.train(
                settings, fitting, MAX_TREES, valid_sets=[dataset(held, fitting)], callbacks=[stop]
            )
        self.booster_ = Trees.from_text(booster.model_to_string())
        self._record_fit(training)
        return self

    def _used_columns(self, encoded: Matrix) -> Matrix:
        used = self.schema_.used
        if not used.any():
            return np.zeros((encoded.shape[0], 1))
        return encoded if used.all() else encoded[:, used]

    def _predictions(self, encoded: Matrix) -> np.ndarray:
        return self.target_.loss.inverse_link(self.booster_.margins(self._used_columns(encoded)).T)

    def _contributions(self, encoded: Matrix, direction: Array) -> Array:
        trees, used = self.booster_, np.flatnonzero(self.schema_.used)
        values = trees.contributions(self._used_columns(encoded), direction[:, -trees.n_outputs :])
        return sum_columns(values[:, : len(used)], used, encoded.shape[1])


class PlainLogistic(PlainLinear, TableClassifier):
    """scikit-learn's default logistic regression."""

    _solver = LogisticRegression(max_iter=1000)


class PlainBoosting(PlainTrees, TableClassifier):
    """Boosted trees for classes."""


class PlainRidge(PlainLinear, TableRegressor):
    """scikit-learn's default ridge regression."""

    _solver = Ridge()


class PlainBoostedRegressor(PlainTrees, TableRegressor):
    """Boosted trees for a quantity."""
