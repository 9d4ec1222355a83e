"""The default model: find each column's role, and hedge against the suspect ones."""

from collections.abc import Callable, Hashable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stablelearn._batches.adapted import blind_to, corrected
from stablelearn._batches.fitted import Fitted, Hedging
from stablelearn._batches.redraw import averaging
from stablelearn._batches.reference import Reference
from stablelearn._core.arrays import reciprocal
from stablelearn._core.parameters import check_number, draw_seed
from stablelearn._core.types import Array, ColumnNames, Estimator, Seed, Table, Vector
from stablelearn._estimators.base import TableClassifier
from stablelearn._hedge.fit import fit_stable
from stablelearn._learners import Learner
from stablelearn._learners.contributions import Mixture, Predict, reweighted, times_odds
from stablelearn._tables.class_weights import ClassWeight, class_factors
from stablelearn._tables.names import find_columns

_NO_COLUMNS = np.zeros(0, dtype=int)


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
    class_weight : mapping or "balanced", optional
        Multiplies each class's predicted odds, as weighting its rows would. The roles do not depend on it,
        and it can be changed after `fit`.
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
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.robustness = robustness
        self.stable = stable
        self.unstable = unstable
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: Vector,
        sample_weight: Vector = None,
        environment: Vector = None,
        groups: Vector = None,
    ) -> Self:
        """Fit to a raw table `X` and its labels `y`.

        `environment` gives each row's site or period, or names the column of `X` that does, which is then not
        used to predict. Links with the label that differ between environments, or vanish within them, are
        distrusted too.

        Rows with the same value in `groups`, such as one person's, are never split between fitting and
        validation, and count as less evidence. It and `sample_weight` may name a column too.
        """
        self._checked_robustness()
        training = self._training_set(X, y, sample_weight, environment, groups)
        class_factors(self.class_weight, self.classes_, np.ones(len(self.classes_)))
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
        learner, optional = self._without(manipulated)
        return self._map_rows(X, learner.predict, optional)

    def predict(self, X: Table, manipulated: ColumnNames = None) -> np.ndarray:
        """Each row's most probable class. `manipulated` is as for `predict_proba`."""
        learner, optional = self._without(manipulated)
        return self._map_rows(X, lambda encoded: self.target_.decode(learner.predict(encoded)), optional)

    def explain(self, X: Table, label: Hashable = None, manipulated: ColumnNames = None) -> pd.DataFrame:
        """How far each column moved each row's log odds of `label` from those of a typical row.

        `label` is by default the second of two classes, or each row's prediction among more. A row adds up
        to those log odds with `attrs["constant"]`, which is a dict by class where rows differ in their class.
        `attrs["roles"]` has each column's role. `manipulated` is as for `predict_proba`.
        """
        learner, optional = self._without(manipulated)
        contributions = self._explained(learner, X, label, optional)
        contributions.attrs["roles"] = self.roles_["role"].to_dict()
        return contributions

    def _without(self, manipulated: ColumnNames) -> tuple[Learner, bool | Array]:
        """The model as it predicts once some columns are manipulated, and the columns that it can spare."""
        check_is_fitted(self)
        if manipulated is None:
            return self._learner(), False
        ignored = self.reference_.spoiled_by(find_columns(self.schema_.names, manipulated))
        learner = reweighted(self._calibrated(ignored), self._class_factors())
        return learner, np.isin(np.arange(self.n_features_in_), ignored)

    def _learner(self) -> Learner:
        return reweighted(self._calibrated(), self._class_factors())

    def _calibrated(self, ignored: Array = _NO_COLUMNS) -> Learner:
        robustness = self._checked_robustness()
        if (adapted := self.adaptation_) is None:
            return self._mixture(ignored, robustness)
        holds = adapted.requested in (None, robustness)
        if holds and adapted.robustness is not None:
            robustness = adapted.robustness
        if holds and adapted.correction and not ignored.size:
            learner = corrected(self._mixture(ignored, robustness), adapted.correction)
        else:
            # The correction was fitted for another robustness, or for fewer ignored columns.
            learner = self._mixture(np.union1d(ignored, adapted.ignored), robustness)
            if adapted.rate is not None:
                learner = reweighted(learner, adapted.rate * reciprocal(self.reference_.base_rate))
        unread = np.union1d(ignored, np.flatnonzero(~self.hedge_.is_trusted & (self.robustness == 1)))
        return corrected(learner, adapted.update and blind_to(adapted.update, unread))

    def _mixture(self, ignored: Array, robustness: float) -> Learner:
        hedge, reference = self.hedge_, self.reference_

        def build(wrap: Callable[[Learner], Learner]) -> Predict:
            return averaging(hedge.wrapped(wrap), reference, ignored, robustness)

        return Mixture(build, self.target_.loss, ignored, averaging(hedge, reference, ignored, robustness))

    def _predict_path(self, X: Table, levels: Sequence[float]) -> np.ndarray:
        """Unadapted probabilities at several levels of robustness, of shape (n_rows, n_levels, n_classes)."""
        path = self._map_rows(X, lambda encoded: np.stack(self.hedge_.predict_path(encoded, levels), axis=1))
        return path if (factors := self._class_factors()) is None else times_odds(path, factors)

    def _expanded_width(self) -> int:
        # A correction's steps are light but many, so it pays to run them on longer blocks.
        is_corrected = self.adaptation_ is not None and self.adaptation_.correction is not None
        return max(len(self.classes_), len(self.reference_.moments.mean) // (3 if is_corrected else 1))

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
