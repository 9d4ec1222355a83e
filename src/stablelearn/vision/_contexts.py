"""The classifier of image features."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from stablelearn._core import limits
from stablelearn._core.parameters import check_number, draw_seed
from stablelearn._core.types import Array, Seed, Table, Vector
from stablelearn._learners.contexts import LinearScores, fit_across_contexts
from stablelearn._tables.inputs import check_weights
from stablelearn._tables.splits import make_folds
from stablelearn._tables.target import as_vector, encode_classes


def codes_of(values: Vector) -> Array:
    """Codes from 0, in which a gap is one more value."""
    return pd.factorize(as_vector(values), use_na_sentinel=False)[0]


class ContextClassifier(ClassifierMixin, BaseEstimator):
    """A linear classifier of an embedding that does not rely on which contexts each class was seen in.

    An embedding is a wide table of numbers in one unit, such as a network's features of images or texts. Its
    columns have no meaning one by one, so there is none to distrust, as `StableClassifier` would. This model
    instead predicts as if every class were equally likely in every context, and so overall. Its ridge
    penalty and its calibration come from cross-validation.

    Parameters
    ----------
    robustness : float, default=1
        From 0, logistic regression, which takes the training rows' mix of classes and contexts to hold, to 1.
    random_state : int, default=0
        Seeds the validation folds and the clusters.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)
        The probabilities are the softmax of ``X @ coef_.T + intercept_``.
    importances_ : Series
        The standard deviation of each column's contribution to the training log odds.
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(self, *, robustness: float = 1.0, random_state: Seed = 0) -> None:
        self.robustness = robustness
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: Vector,
        sample_weight: Vector = None,
        environment: Vector = None,
        groups: Vector = None,
    ) -> Self:
        """Fit to numbers without gaps.

        `environment` gives each row's context, such as grass or snow. Without it, clusters of rows stand in
        for contexts, which gains less. Rows with the same value in `groups` are validated together.
        """
        strength = check_number("robustness", self.robustness, 0, 1)
        X = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
        target, y = encode_classes(y)
        check_consistent_length(X, y, environment, groups)
        limits.COEFFICIENTS.check(len(target.labels) * X.shape[1], "The model")
        weight = check_weights(sample_weight, len(y))
        if unweighted := target.labels[np.bincount(y, weight) == 0].tolist():
            raise ValueError(f"The class {unweighted[0]!r} has no weight. Remove its rows.")
        at = slice(None) if weight.all() else weight > 0
        contexts, groups = (None if v is None else codes_of(as_vector(v)[at]) for v in (environment, groups))
        X, y, weight, seed = X[at], y[at], weight[at], draw_seed(self.random_state)
        folds = make_folds(y, np.random.default_rng(seed), groups)
        scores = fit_across_contexts(X, y, weight, contexts, folds, strength, seed)
        self.coef_, self.intercept_, self.classes_ = scores.coef, scores.intercept, target.labels
        spreads = X.std(axis=0) * self.coef_.std(axis=0)
        self.importances_ = pd.Series(spreads, getattr(self, "feature_names_in_", None), name="importance")
        return self

    def predict_proba(self, X: Table) -> Array:
        """Each row's probability of each class, in the order of `classes_`."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return LinearScores(self.coef_, self.intercept_).predict(X)

    def predict(self, X: Table) -> Array:
        """Each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
