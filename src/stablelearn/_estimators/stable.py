"""The default model: find each column's role, and hedge against the suspect ones."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stablelearn._batches.correction import reweighted
from stablelearn._batches.fitted import Fitted, Hedging
from stablelearn._batches.redraw import averaging
from stablelearn._batches.reference import Reference
from stablelearn._core.parameters import check_number, draw_seed
from stablelearn._core.types import Array, ColumnNames, Estimator, Matrix, Seed, Table, Vector
from stablelearn._estimators.base import TableClassifier
from stablelearn._hedge.fit import fit_stable
from stablelearn._tables.names import find_columns, split_environment


class StableClassifier(TableClassifier):
    """A classifier that finds the label's causes, and hedges against the columns that only follow from it.

    It fits one learner on all columns and one on the columns that it trusts, and mixes their probabilities.

    Parameters
    ----------
    estimator : classifier, optional
        The learner. It gets standardised numbers and one-hot categories, with no gaps. The default blends
        logistic regression with LightGBM, and is calibrated on held-out rows.
    robustness : float, default=0.5
        From 0, the ordinary model, to 1, the trusted columns only. At 0.5 the trusted learner gets the share
        that the roles' confidence and the suspects' price warrant. It can be changed after `fit`.
    stable, unstable : list of column names, optional
        Columns known to be causes, and columns known to follow from the label or to be open to manipulation.
        They override the search and orient the other columns.
    random_state : int, default=0
        Seeds the validation folds, the trees and the graphs that are drawn.

    Attributes
    ----------
    roles_ : DataFrame
        Each column's `role`, `confidence` and `reason`; see `discover_roles`.
    trusted_ : list
        The columns that the model still reads at `robustness=1`.
    importances_ : Series
        How far shuffling each column moves the average probability, at the current `robustness`.
    adaptation_ : Adaptation or None
        What the last `adapt` did; its `summary` says it in words.
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from stablelearn import StableClassifier, datasets
    >>> X, y, _ = datasets.make_lucas(5000, random_state=0)
    >>> model = StableClassifier().fit(X, y)
    >>> model.roles_.loc["Coughing", "role"]
    'effect'
    """

    _has_roles, _last_fitted = True, "reference_"

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        robustness: float = 0.5,
        stable: ColumnNames = None,
        unstable: ColumnNames = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.robustness = robustness
        self.stable = stable
        self.unstable = unstable
        self.random_state = random_state

    def fit(self, X: Table, y: Vector, sample_weight: Vector = None, environment: Vector = None) -> Self:
        """Fit to a raw table `X` and its labels `y`.

        `environment` gives each row's site or period, or names the column of `X` that does, which is then not
        used to predict. Links with the label that differ between environments, or vanish within them, are
        distrusted too.
        """
        self._checked_robustness()
        X, environment = split_environment(X, environment)
        training = self._training_set(X, y, sample_weight, environment)
        found, self.roles_, self.hedge_ = fit_stable(
            training, self.estimator, self.stable, self.unstable, draw_seed(self.random_state)
        )
        self.reference_ = Reference.with_roles(training, found, self.hedge_.breaking[found.columns])
        return self

    def _checked_robustness(self) -> float:
        return float(check_number("robustness", self.robustness, 0, 1))

    @property
    def trusted_(self) -> list[Hashable]:
        check_is_fitted(self)
        return self.roles_.index[self.schema_.used & self.hedge_.is_trusted].tolist()

    @property
    def importances_(self) -> pd.Series:
        check_is_fitted(self)
        importances = self.hedge_.importances_at(self._checked_robustness())
        return pd.Series(importances, self.roles_.index, name="importance")

    def predict_proba(self, X: Table, manipulated: ColumnNames = None) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`.

        `manipulated` names columns that were set from outside in these rows. They, and the effects that
        follow from them, are averaged out. A sure cause is kept: it still acts on the label.
        """
        return self._map_probabilities(X, manipulated, lambda chances: chances)

    def predict(self, X: Table, manipulated: ColumnNames = None) -> np.ndarray:
        """Each row's most probable class. `manipulated` is as for `predict_proba`."""
        return self._map_probabilities(X, manipulated, lambda chances: self.target_.decode(chances))

    def _map_probabilities(
        self, X: Table, manipulated: ColumnNames, finish: Callable[[Array], Array]
    ) -> Array:
        check_is_fitted(self)
        robustness, ignored = self._checked_robustness(), np.zeros(0, dtype=int)
        if manipulated is not None:
            ignored = self.reference_.spoiled_by(find_columns(self.schema_.names, manipulated))
        predict = self._predictor(ignored, robustness)
        optional = np.isin(np.arange(self.n_features_in_), ignored) if ignored.size else False
        return self._map_rows(X, lambda encoded: finish(predict(encoded)), optional)

    def _predictor(self, ignored: Array, robustness: float) -> Callable[[Matrix], Array]:
        if (adapted := self.adaptation_) is None:
            return averaging(self.hedge_, self.reference_, ignored, robustness)
        holds, correction = adapted.requested in (None, robustness), adapted.correction
        if holds and adapted.robustness is not None:
            robustness = adapted.robustness
        if holds and correction and not ignored.size:
            return partial(correction.predict, partial(self.hedge_.predict, robustness=robustness))
        # The correction was fitted for another robustness, or for fewer ignored columns.
        predict = averaging(self.hedge_, self.reference_, np.union1d(ignored, adapted.ignored), robustness)
        if (rate := adapted.rate) is None:
            return predict
        return lambda encoded: reweighted(predict(encoded), self.reference_.base_rate, rate)

    def _probabilities(self, encoded: Matrix) -> np.ndarray:
        return self.hedge_.predict(encoded, self._checked_robustness())

    def _predict_path(self, X: Table, levels: Sequence[float]) -> np.ndarray:
        """Unadapted probabilities at several levels of robustness, of shape (n_rows, n_levels, n_classes)."""
        return self._map_rows(X, lambda encoded: np.stack(self.hedge_.predict_path(encoded, levels), axis=1))

    def _expanded_width(self) -> int:
        return max(len(self.classes_), len(self.reference_.moments.mean))

    def _as_fitted(self) -> Fitted:
        positions, names = np.arange(self.n_features_in_), self.schema_.names
        hedging = Hedging(
            robustness=self._checked_robustness(),
            importances=self.hedge_.importances_at(0),
            untrusted=~self.hedge_.is_trusted,
            stable=np.isin(positions, find_columns(names, self.stable)),
            unstable=np.isin(positions, find_columns(names, self.unstable)),
        )
        return Fitted(self.schema_, self.target_, self.reference_, self.hedge_.predict, hedging)
