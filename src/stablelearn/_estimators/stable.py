"""The default model: find each column's role, and hedge against the suspect ones."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from stablelearn._core.arrays import reciprocal
from stablelearn._core.types import Array, ColumnNames, Estimator, Seed, Table
from stablelearn._estimators.classifier import TableClassifier
from stablelearn._estimators.hedged import HedgedModel
from stablelearn._hedge.fit import StableFit
from stablelearn._learners import Learner
from stablelearn._learners.contributions import reweighted
from stablelearn._tables.class_weights import ClassWeight, class_factors
from stablelearn._tables.training import TrainingSet


class StableClassifier(HedgedModel, TableClassifier):
    """A classifier that finds the label's causes, and hedges against the columns that only follow from it.

    To hedge is to rely less on a column whose link with the label may break. The model fits learners that
    rely on such columns more and less, and mixes their probabilities.

    Parameters
    ----------
    estimator : classifier, optional
        The learner. It gets a frame of standardised numbers and one-hot categories, by name and with no gaps,
        and `save` cannot store it. The default blends logistic regression with LightGBM, and is calibrated on
        held-out rows.
    robustness : float, default=0.5
        From 0, the ordinary model, to 1, the trusted columns only. At 0.5 it hedges as far as the roles
        warrant, and as costs little today. It can be changed after `fit`, with `set_params`.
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
        How far shuffling each column moves the average probability, at the current `robustness`. It is 0 past
        the 40 most relevant columns.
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

    def _fit_stable(self, training: TrainingSet) -> StableFit:
        class_factors(self.class_weight, self.classes_, np.ones(len(self.classes_)))
        return super()._fit_stable(training)

    def predict_proba(self, X: Table, manipulated: ColumnNames = None) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`.

        `manipulated` is as for `predict`.
        """
        learner, optional = self._without(manipulated)
        return self._map_rows(X, learner.predict, optional)

    def explain(self, X: Table, label: Hashable = None, manipulated: ColumnNames = None) -> pd.DataFrame:
        """How far each column moved each row's log odds of `label` from those of a typical row.

        `label` is by default the second of two classes, or each row's prediction among more. A row adds up
        to those log odds with `attrs["constant"]`, which is a dict by class where rows differ in their class.
        `attrs["roles"]` has each column's role. `manipulated` is as for `predict`.
        """
        learner, optional = self._without(manipulated)
        contributions = self._explained_class(learner, X, label, optional)
        contributions.attrs["roles"] = self.roles_["role"].to_dict()
        return contributions

    def _at_rate(self, learner: Learner, rate: Array) -> Learner:
        return reweighted(learner, rate * reciprocal(self.reference_.base_rate))
