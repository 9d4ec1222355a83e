"""What every classifier adds to a model of tables: classes, their probabilities and their weights."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length

from stablelearn._batches.adaptation import Adaptation
from stablelearn._batches.expected import Truth, widening
from stablelearn._batches.explanation import Explanation
from stablelearn._core.arrays import is_dask, to_host
from stablelearn._core.output import listing
from stablelearn._core.types import Array, Table, Vector
from stablelearn._estimators.base import TableModel
from stablelearn._learners import Learner
from stablelearn._tables.class_weights import class_factors
from stablelearn._tables.inputs import check_weights
from stablelearn._tables.target import Classes, as_labels

# A class weight of zero counts as this share of the largest, so that it can be taken out again.
LEAST_FACTOR = 1e-9


class TableClassifier(ClassifierMixin, TableModel):
    """A classifier of raw tables."""

    target_: Classes

    @property
    def classes_(self) -> np.ndarray:
        return self.target_.labels

    def _class_factors(self) -> Array | None:
        """How far `class_weight` multiplies each class's odds."""
        class_weight, rate = getattr(self, "class_weight", None), self.reference_.base_rate
        if class_weight is None:
            return None
        shares = rate if len(rate) == len(self.classes_) else np.ones(len(self.classes_))
        factors = class_factors(class_weight, self.classes_, shares)
        return np.maximum(factors, LEAST_FACTOR * factors.max())

    def predict_proba(self, X: Table) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._map_rows(X, self._learner().predict)

    def explain(self, X: Table, label: Hashable = None) -> pd.DataFrame:
        """How far each column moved each row's prediction from that of a typical row.

        Parameters
        ----------
        X : table in memory
        label : optional
            The class to explain. By default it is the second of two, or each row's prediction among more.

        Returns
        -------
        contributions : DataFrame of shape (n_rows, n_columns)
            A row adds up, with `attrs["constant"]`, to the log odds of that class against the others, as
            `predict_proba` gives them now. Where rows differ in their class, `attrs["constant"]` is a dict by
            class. For a `StableClassifier`, `attrs["roles"]` has each column's role.
        """
        return self._explained_class(self._learner(), X, label)

    def _explained_class(
        self, learner: Learner, X: Table, label: Hashable, absent_ok: bool | Array = False
    ) -> pd.DataFrame:
        classes = self.classes_.tolist()
        if label is not None and label not in classes:
            raise ValueError(f"label is {label!r}, but the classes are {listing(classes)}.")
        choice = classes.index(label) if label is not None else 1 if len(classes) == 2 else None
        frame, explainer = self._explained(learner, X, choice, absent_ok)
        constants = {classes[k]: value for k, value in sorted(explainer.constants.items())}
        frame.attrs["constant"] = constants if choice is None else explainer.constant(choice)
        return frame

    def _truth(self, found: Explanation, adapted: Adaptation) -> Truth:
        (chances, estimate), loss = self._best_predictions(found, adapted), self.target_.loss
        if not estimate.update and (factor := widening(found)) > 1:
            chances = loss.predictions_of(loss.margins_of(chances) / factor)
        return Truth(chances, lambda predictions: self.target_.expected_scores(predictions, chances))

    def score(self, X: Table, y: Vector, sample_weight: Vector = None) -> float:
        """The weighted share of rows whose class `predict` gets right."""
        predicted = self.predict(X)
        if is_dask(X):
            from stablelearn._tables.partitioned import computed_vectors

            predicted, y, sample_weight = computed_vectors(predicted, y, sample_weight)
        labels, predicted = as_labels(y), to_host(predicted)
        check_consistent_length(labels, predicted)
        if (
            is_numeric_dtype(labels) != is_numeric_dtype(predicted)
            and not np.isin(labels, self.classes_).any()
        ):
            raise ValueError(f"y holds none of the classes {self.classes_.tolist()}.")
        return float(np.average(labels == predicted, weights=check_weights(sample_weight, len(labels))))
