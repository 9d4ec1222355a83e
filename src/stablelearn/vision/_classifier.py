"""Image features and a classifier of tables, as one model."""

import warnings
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import ClassifierMixin, clone
from sklearn.preprocessing import normalize
from sklearn.utils import check_consistent_length
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.types import Array, Estimator, Table, Vector
from stablelearn._tables.inputs import check_weights
from stablelearn._tables.target import Classes, as_vector, encode_classes
from stablelearn.vision._batch import Batch, ImageAdaptation, evidence_of
from stablelearn.vision._contexts import ContextClassifier
from stablelearn.vision._images import ImageEstimator, as_images
from stablelearn.vision._pretrained import PretrainedFeatures
from stablelearn.vision._reference import ImageReference
from stablelearn.vision._words import VisualWords

MAIN_DIRECTIONS = 3

Extractor: TypeAlias = VisualWords | PretrainedFeatures


def feature_table(extractor: Extractor, extracted: Array) -> pd.DataFrame:
    """What a classifier reads.

    Counts of words become their square roots, whose variance no longer grows with their mean. A network's
    features are scaled to length 1, since only their direction tells images apart.
    """
    extracted = np.asarray(extracted)
    values = np.sqrt(extracted, dtype=float) if isinstance(extractor, VisualWords) else normalize(extracted)
    return pd.DataFrame(values, columns=extractor.get_feature_names_out(), copy=False)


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
    """Classify images by a pretrained network's features, or by their counts of visual words.

    Parameters
    ----------
    classifier : estimator, optional
        Any classifier of tables. The default is `ContextClassifier`.
    words : VisualWords, optional
        The default, unless `features` is given, is ``VisualWords()``.
    features : PretrainedFeatures, optional
        In place of `words`, and far more accurate on photographs.

    Attributes
    ----------
    classifier_ : estimator
        The fitted classifier, which reads the table that `describe` returns.
    features_ : PretrainedFeatures or VisualWords
        Visual words are also ``words_``.
    adaptation_ : ImageAdaptation or None
        What the last `adapt` did; its `summary` says it in words.
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(
        self,
        classifier: Estimator = None,
        words: VisualWords | None = None,
        *,
        features: PretrainedFeatures | None = None,
    ) -> None:
        self.classifier = classifier
        self.words = words
        self.features = features

    def fit(
        self,
        X: Table,
        y: Vector,
        sample_weight: Vector = None,
        environment: Vector = None,
        groups: Vector = None,
    ) -> Self:
        """Describe the images, and fit the classifier.

        Parameters
        ----------
        X : sequence of paths or arrays
            The images.
        y : array-like of shape (n_images,)
        sample_weight : array-like of shape (n_images,), optional
        environment : array-like of shape (n_images,), optional
            Each image's context, such as grass or snow. `check` and `adapt` follow the contexts, and the
            classifier gets them if its `fit` takes an `environment`.
        groups : array-like of shape (n_images,), optional
            Equal for images that belong together, such as the frames of one video. It goes to the classifier.
        """
        images = as_images(X)
        # Refuse bad labels before the long work.
        check_consistent_length(images, encode_classes(y)[1], sample_weight, environment, groups)
        extractor, classifier = self._unfitted_parts()
        table = feature_table(extractor, extractor.fit_transform(images))
        extras = {"sample_weight": sample_weight, "groups": groups}
        if has_fit_parameter(classifier, "environment"):
            extras["environment"] = environment
        classifier.fit(table, y, **{name: value for name, value in extras.items() if value is not None})
        return self._record(extractor, table, classifier, y, sample_weight, environment)

    def _unfitted_parts(self) -> tuple[Extractor, Estimator]:
        if self.words is not None and self.features is not None:
            raise ValueError("Give an ImageClassifier either words or features, not both.")
        extractor = self.features or self.words or VisualWords()
        return clone(extractor), ContextClassifier() if self.classifier is None else clone(self.classifier)

    def _record(
        self,
        extractor: Extractor,
        table: pd.DataFrame,
        classifier: Estimator,
        y: Vector,
        sample_weight: Vector = None,
        environment: Vector = None,
    ) -> Self:
        self.features_, self.classifier_, self.classes_ = extractor, classifier, classifier.classes_
        self.adaptation_: ImageAdaptation | None = None
        robustness = classifier.robustness if isinstance(classifier, ContextClassifier) else 0
        codes, weight = self.target_.encode(as_vector(y)), check_weights(sample_weight, len(table))
        self.reference_ = ImageReference.of(table.to_numpy(), codes, weight, environment, robustness)
        if isinstance(extractor, VisualWords):
            self.typical_, self.spread_ = _typical_features(table.to_numpy()), table.std().to_numpy()
        return self

    @property
    def target_(self) -> Classes:
        return Classes(self.classes_)

    @property
    def words_(self) -> VisualWords:
        if not isinstance(self.features_, VisualWords):
            raise AttributeError("This model reads a pretrained network's features, and has no visual words.")
        return self.features_

    @property
    def importances_(self) -> pd.Series:
        return self.classifier_.importances_

    def describe(self, X: Table) -> pd.DataFrame:
        """The images' features as the classifier reads them.

        This is the slow step. Every method but `fit` takes the result in place of the images.
        """
        check_is_fitted(self)
        if isinstance(X, pd.DataFrame) and np.array_equal(X.columns, self.features_.get_feature_names_out()):
            return X
        return feature_table(self.features_, self.features_.transform(X))

    def predict(self, X: Table, **options: Any) -> np.ndarray:
        """Each image's most probable class. `options` go to the classifier."""
        table = self.describe(X)
        if self.adaptation_ is None:
            return self.classifier_.predict(table, **options)
        return self.target_.decode(self.predict_proba(table, **options))

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Table, **options: Any) -> np.ndarray:
        """Each image's probability of each class. `options` go to the classifier."""
        table = self.describe(X)
        probabilities = self.classifier_.predict_proba(table, **options)
        if self.adaptation_ is None or (shares := self.adaptation_.shares) is None:
            return probabilities
        return evidence_of(self.reference_, table.to_numpy(), probabilities).class_probabilities(shares)

    @available_if(_classifier_has("predict_proba"))
    def check(self, X: Table) -> pd.DataFrame:
        """Say how a batch of new, unlabelled images differs from those of training.

        Returns
        -------
        report : DataFrame
            One row for the images that are unlike those of training, and one for each class and context, the
            worst first. `report.attrs["summary"]` speaks of the whole batch, `report.attrs["headings"]`
            explains the columns, and `report.attrs["unfamiliar"]` has the positions of the unfamiliar
            images, the least familiar first.
        """
        return self._batch(X).table()

    @available_if(_classifier_has("predict_proba"))
    def adapt(self, X: Table, y: Vector = None) -> Self:
        """From now on, follow the mix of classes and contexts in the batch `X`, as `adaptation_` tells.

        `y` may give some of the images' classes, with gaps for the rest. Each call starts from the fitted
        model.
        """
        self.adaptation_ = self._batch(X, y).adaptation()
        return self

    @available_if(_classifier_has("predict_proba"))
    def expected_scores(self, X: Table) -> dict[str, float]:
        """What the model, as it predicts now, is likely to score on the unlabelled images `X`.

        The keys are "brier", "accuracy" and, for two classes, "auc". A warning says when so many images are
        unfamiliar that the estimate cannot be trusted.
        """
        batch = self._batch(table := self.describe(X))
        if batch.has_unfamiliar:
            message = "The expected scores may be far off: many images are unlike those of training."
            warnings.warn(message, StableLearnWarning, stacklevel=2)
        shares, evidence = batch.adaptation().shares, batch.evidence
        chances = evidence.class_probabilities(evidence.assumed if shares is None else shares)
        return self.target_.expected_scores(self.predict_proba(table), chances)

    def _batch(self, X: Table, y: Vector = None) -> Batch:
        table = self.describe(X)
        probabilities = np.array(self.classifier_.predict_proba(table), dtype=float)
        if y is not None:
            check_consistent_length(table, labels := as_vector(y))
            is_known = pd.notna(labels)
            probabilities[is_known] = self.target_.expand(self.target_.encode(labels[is_known]))
        return Batch.of(self.reference_, self.classes_, table.to_numpy(), probabilities)

    def top_words(self, label: Hashable, n_words: int = 5) -> np.ndarray:
        """The numbers of the words that do most to raise the odds of a class, strongest first.

        A word's effect is the rise in log-odds, in typical images, as it goes from one standard deviation
        below its level there to one above. That means the same for every kind of classifier.
        """
        position = self._position(label)
        if not hasattr(self, "words_"):
            raise ValueError("This model has no visual words. draw_evidence shows where it looks.")

        def log_odds(features: np.ndarray) -> np.ndarray:
            chances = self.classifier_.predict_proba(feature_table(self.words_, np.maximum(features, 0) ** 2))
            return logit(np.clip(chances[:, position], 1e-15, 1 - 1e-15))

        steps = np.diag(self.spread_)
        effects = np.mean([log_odds(base + steps) - log_odds(base - steps) for base in self.typical_], axis=0)
        top = np.argsort(-effects, kind="stable")[:n_words]
        return top[effects[top] > 0]

    def _position(self, label: Hashable) -> int:
        check_is_fitted(self)
        if label not in (classes := self.classes_.tolist()):
            raise ValueError(f"There is no class {label!r}. The classes are {classes}.")
        return classes.index(label)
