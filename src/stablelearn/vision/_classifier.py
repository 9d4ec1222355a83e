"""Visual words and a classifier of tables, as one model."""

from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import check_consistent_length
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stablelearn._core.types import Estimator, Table, Vector
from stablelearn._tables.target import encode_classes
from stablelearn.vision._images import ImageEstimator, as_images
from stablelearn.vision._words import VisualWords

MAIN_DIRECTIONS = 3


def word_features(counts: np.ndarray) -> pd.DataFrame:
    """The square roots of word counts, whose variance no longer grows with their mean."""
    return pd.DataFrame(np.sqrt(counts, dtype=float)).add_prefix("word_")


def _typical_features(features: np.ndarray) -> np.ndarray:
    """The mean image, moved one standard deviation either way along each main principal direction."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(features, rowvar=False)))
    moves = (directions * np.sqrt(np.abs(variances))).T[-MAIN_DIRECTIONS:]
    return features.mean(axis=0) + np.vstack([moves, -moves])


def _classifier_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        classifier = getattr(self, "classifier_", self.classifier)
        return classifier is None or hasattr(classifier, method)

    return check


class ImageClassifier(ClassifierMixin, ImageEstimator):
    """Classify images by the square roots of their counts of visual words.

    Parameters
    ----------
    classifier : estimator, optional
        Any classifier of tables. The default is `StableClassifier`.
    words : VisualWords, optional
        The default is ``VisualWords()``.

    Attributes
    ----------
    classifier_ : estimator
        The fitted classifier, whose columns are ``word_0``, ``word_1`` and so on.
    words_ : VisualWords
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(self, classifier: Estimator = None, words: VisualWords | None = None) -> None:
        self.classifier = classifier
        self.words = words

    def fit(self, X: Table, y: Vector, sample_weight: Vector = None, environment: Vector = None) -> Self:
        """Learn the words, and then the classifier.

        Parameters
        ----------
        X : sequence of paths or arrays
            The images.
        y : array-like of shape (n_images,)
        sample_weight : array-like of shape (n_images,), optional
        environment : array-like of shape (n_images,), optional
            Each image's context, such as grass or snow, for a `StableClassifier`.
        """
        images = as_images(X)
        # Refuse bad labels before the long work.
        check_consistent_length(images, encode_classes(y)[1], sample_weight, environment)
        if self.classifier is None:
            from stablelearn._estimators.stable import StableClassifier

            classifier = StableClassifier()
        else:
            classifier = clone(self.classifier)
        words = VisualWords() if self.words is None else clone(self.words)
        features = word_features(np.asarray(words.fit_transform(images)))
        extras = {"sample_weight": sample_weight, "environment": environment}
        classifier.fit(features, y, **{name: value for name, value in extras.items() if value is not None})
        return self._record(words, features, classifier)

    def _record(self, words: VisualWords, features: pd.DataFrame, classifier: Estimator) -> Self:
        self.words_, self.classifier_, self.classes_ = words, classifier, classifier.classes_
        self.typical_, self.spread_ = _typical_features(features.to_numpy()), features.std().to_numpy()
        return self

    def predict(self, X: Table, **options: Any) -> np.ndarray:
        """Each image's most probable class. `options` go to the classifier."""
        features = self._features(X)
        return self.classifier_.predict(features, **options)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Table, **options: Any) -> np.ndarray:
        """Each image's probability of each class. `options` go to the classifier."""
        features = self._features(X)
        return self.classifier_.predict_proba(features, **options)

    @available_if(_classifier_has("check"))
    def check(self, X: Table) -> pd.DataFrame:
        """Which words have broken in new, unlabelled images. See the classifier's `check`."""
        features = self._features(X)
        return self.classifier_.check(features)

    @available_if(_classifier_has("adapt"))
    def adapt(self, X: Table) -> Self:
        """Adjust to new, unlabelled images. See the classifier's `adapt`."""
        features = self._features(X)
        self.classifier_.adapt(features)
        return self

    @property
    def importances_(self) -> pd.Series:
        return self.classifier_.importances_

    def top_words(self, label: Hashable, n_words: int = 5) -> np.ndarray:
        """The numbers of the words that do most to raise the odds of a class, strongest first.

        A word's effect is the rise in log-odds, in typical images, as it goes from one standard deviation
        below its level there to one above. That means the same for every kind of classifier.
        """
        check_is_fitted(self)
        classes = self.classes_.tolist()
        if label not in classes:
            raise ValueError(f"There is no class {label!r}. The classes are {classes}.")

        def log_odds(features: np.ndarray) -> np.ndarray:
            chances = self.classifier_.predict_proba(word_features(np.maximum(features, 0) ** 2))
            return logit(np.clip(chances[:, classes.index(label)], 1e-15, 1 - 1e-15))

        steps = np.diag(self.spread_)
        effects = np.mean([log_odds(base + steps) - log_odds(base - steps) for base in self.typical_], axis=0)
        top = np.argsort(-effects, kind="stable")[:n_words]
        return top[effects[top] > 0]

    def _features(self, X: Table) -> pd.DataFrame:
        check_is_fitted(self)
        return word_features(np.asarray(self.words_.transform(X)))
