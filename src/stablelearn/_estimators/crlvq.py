"""Causal-RLVQ (Mwebaze, Biehl and Quinn, 2011), with RLVQ and LVQ1 as special cases, and matrix relevance."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from stablelearn._core.arrays import is_dask
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.parameters import check_number, check_number_or_auto, draw_seed
from stablelearn._core.types import Matrix, Table, Vector
from stablelearn._estimators.classifier import TableClassifier
from stablelearn._prototypes.contributions import prototype_contributions
from stablelearn._prototypes.learner import MOST_SPARSE_AXES, PrototypeModel, Settings, begin, extend, train
from stablelearn._tables.calendar import NO_CYCLE
from stablelearn._tables.design import VALUE
from stablelearn._tables.inputs import as_table
from stablelearn._tables.target import Classes, as_labels
from stablelearn._tables.training import training_set


class CRLVQClassifier(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableClassifier):
    """A nearest-prototype classifier whose distance favours the label's causes.

    Each row draws its nearest prototype closer if their classes agree, and pushes it away if not. The
    distance weights each column by a learned relevance. A column gains relevance by predicting the label
    and, as `alpha` grows, by having an independent partner that does too, as two causes of one label have.

    ``standardize=False, shuffle=False``, with numbers for the rates and epochs, is the paper's procedure.
    Its Equation 3 is misprinted: the update here is the one that gives its results (see the maths page).

    With ``metric="matrix"`` the distance also weights pairs of columns, so it can follow a boundary that
    runs across correlated ones. That is GMLVQ (Schneider, Biehl and Hammer, 2009), trained as if columns
    that look like the label's effects were noisy.

    Parameters
    ----------
    alpha : float, default=1.0
        The paper's alpha: how strongly to favour causes. 0 is RLVQ, or GMLVQ with a matrix.
    metric : {"diagonal", "matrix"}, default="diagonal"
        One relevance for each column, or a matrix of them.
    rank : int, "auto" or "full", default="auto"
        How many directions a matrix measures, up to 1,024. "auto" is one fewer than the prototypes, which is
        all that they can differ in, but at least 2. The diagonal metric ignores it.
    prototypes_per_class : int or mapping of class to int, default=1
        One prototype starts at its class's mean, and several at its k-means centres. A class that a mapping
        leaves out gets one.
    prototype_rate : float or "auto", default="auto"
        A prototype moves by this rate times the relevance times its offset from the row. "auto" follows
        the number of rows and epochs.
    relevance_rate : float or "auto", default="auto"
        The paper's eta. 0 is LVQ1, or GLVQ with a full matrix. With a number, all relevances start equal,
        and a matrix of lower rank at random. "auto" follows the number of rows, epochs and columns and, with
        `standardize`, starts from a metric fitted by least squares.
    epochs : int or "auto", default="auto"
        Passes over all rows; 0 keeps the starting prototypes. "auto" takes the class means from all rows,
        then runs 20 short epochs, of 500 to 2,500 rows drawn from a sample of at most 50,000.
    warmup_epochs : int or "auto", default="auto"
        How many of the epochs move prototypes only. "auto" is a fifth of them, and none in `partial_fit`.
    standardize : bool, default=True
        Scale each column and turn it to rise with the label, so that its units and coding do not matter.
        If False, `predict` is exactly the class of the nearest prototype. If True, calibration also shifts
        the boundary to allow for the classes' sizes.
    shuffle : bool, default=True
        Present the rows of each epoch in random order.
    class_weight : mapping of class to float, or "balanced", optional
        Multiplies `sample_weight`. A row of twice the weight is presented twice as often.
    initial_prototypes : tuple of (table, labels), optional
        Rows with the training table's columns, and their classes, to start from. They take the place of
        `prototypes_per_class` for the classes that they cover.
    random_state : int or numpy.random.RandomState, optional, default=0
        Seed of the shuffling, of k-means and of a random matrix.

    Attributes
    ----------
    relevances_ : ndarray of shape (n_features_in_,)
        Each column's relevance, summed over its indicators. They add up to 1. Of a matrix, the diagonal.
    importances_ : pandas.Series
        The same, by column name.
    prototypes_ : ndarray of shape (n_prototypes, n_features_in_)
        In the table's units. A category holds the code of its likeliest level, and an unused column 0.
    prototype_coordinates_ : ndarray of shape (n_prototypes, n_coordinates)
        The prototypes among the rows that `transform` gives.
    prototype_labels_ : ndarray of shape (n_prototypes,)
        Their classes.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from stablelearn.datasets import make_lucas
    >>> X, y, _ = make_lucas(5000, random_state=0)
    >>> sorted(CRLVQClassifier().fit(X, y).importances_.nlargest(2).index)
    ['Genetics', 'Smoking']
    """

    _last_fitted = "model_"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        metric: Literal["diagonal", "matrix"] = "diagonal",
        rank: int | Literal["auto", "full"] = "auto",
        prototypes_per_class: int | Mapping[Hashable, int] = 1,
        prototype_rate: float | Literal["auto"] = "auto",
        relevance_rate: float | Literal["auto"] = "auto",
        epochs: int | Literal["auto"] = "auto",
        warmup_epochs: int | Literal["auto"] = "auto",
        standardize: bool = True,
        shuffle: bool = True,
        class_weight: Mapping[Hashable, float] | Literal["balanced"] | None = None,
        initial_prototypes: tuple[Table, Vector] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.alpha = alpha
        self.metric = metric
        self.rank = rank
        self.prototypes_per_class = prototypes_per_class
        self.prototype_rate = prototype_rate
        self.relevance_rate = relevance_rate
        self.epochs = epochs
        self.warmup_epochs = warmup_epochs
        self.standardize = standardize
        self.shuffle = shuffle
        self.class_weight = class_weight
        self.initial_prototypes = initial_prototypes
        self.random_state = random_state

    def fit(self, X: Table, y: Vector, sample_weight: Vector = None, groups: Vector = None) -> Self:
        """Learn prototypes and relevances.

        Parameters
        ----------
        X : frame, array, sparse matrix or Dask collection of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        groups : array-like of shape (n_samples,) or column name, optional
            Rows with the same value, such as one person's, count as less evidence in `check`.
        """
        rows = self._training_set(X, y, sample_weight, groups=groups).rows
        settings = self._settings()
        model, sample = self._begin(rows, settings)
        self.model_ = train(model, rows, sample, settings)
        return self

    def partial_fit(self, X: Table, y: Vector, classes: Vector = None, sample_weight: Vector = None) -> Self:
        """Learn from one more batch. Each call counts as an epoch towards `warmup_epochs`.

        The first batch fixes the columns' types, levels and scales, the starting relevances and what `check`
        compares with, so it should be large and typical. A class gets its prototypes from the first batch
        that holds it. With `standardize`, values are from then on clipped at five standard deviations.

        Every row counts towards the class means and the calibration, and is presented once. But under the
        defaults, where the means place the prototypes, a late batch of over 500 rows presents only a
        sample, as `fit` does. A number for `epochs` presents them all.

        Parameters
        ----------
        X : frame, array, sparse matrix or Dask collection of shape (n_samples, n_features)
            A Dask collection is streamed, one partition at a time.
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), optional
            All classes. Needed on the first call, if that batch lacks one.
        sample_weight : array-like of shape (n_samples,), optional
        """
        if not hasattr(self, "model_"):
            target = None if classes is None else Classes.of(as_labels(list(classes)), declared=True)
            rows = self._training_set(X, y, sample_weight, target=target).rows
            model, _ = self._begin(rows, self._settings())
            model = replace(model, totals=np.zeros(len(self.classes_)))
        elif classes is not None and set(classes) != set(self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, as on the first call.")
        else:
            model = self.model_
            if not is_dask(X) and getattr(X, "shape", ())[1:] != (self.n_features_in_,):
                self._encode(as_table(X)[:1])  # Refuses another width in scikit-learn's words.
            rows = training_set(X, y, sample_weight, target=self.target_, schema=self.schema_).rows
        self.model_, self.adaptation_ = extend(model, rows, self._settings()), None
        return self

    def transform(self, X: Table) -> np.ndarray:
        """Each row's coordinates along the metric's principal directions, the most relevant first.

        Their squared Euclidean distances are the model's distances. A matrix gives `rank` of them, and the
        diagonal metric one for each number or indicator.
        """
        check_is_fitted(self)
        return self._map_rows(X, self.model_.coordinates)

    @property
    def prototype_coordinates_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.codebook.coordinates(self.model_.codebook.prototypes)

    @property
    def _n_features_out(self) -> int:
        return self.model_.codebook.rank

    @property
    def relevances_(self) -> np.ndarray:
        check_is_fitted(self)
        relevances = self.model_.codebook.diagonal
        return np.bincount(self.model_.design.source, relevances / relevances.sum(), self.n_features_in_)

    @property
    def importances_(self) -> pd.Series:
        return pd.Series(self.relevances_, self.schema_.index, name="relevance")

    @property
    def prototype_labels_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.classes_[self.model_.codebook.labels]

    @property
    def prototypes_(self) -> np.ndarray:
        check_is_fitted(self)
        design = self.model_.design
        values = self.model_.codebook.prototypes / design.inverse_scale + design.center
        table = np.zeros((len(values), self.n_features_in_))
        design, values = design.take(design.cycle == NO_CYCLE), values[:, design.cycle == NO_CYCLE]
        table[:, design.source[design.level == VALUE]] = values[:, design.level == VALUE]
        for column in np.unique(design.source[design.level >= 0]):
            axes = (design.source == column) & (design.level >= 0)
            table[:, column] = design.level[axes][values[:, axes].argmax(axis=1)]
        return table

    def relevance_matrix(self, max_features: int = 1_000) -> pd.DataFrame:
        """The matrix L for which the distance is (x - w) L (x - w), by number or indicator.

        The diagonal holds the relevances. A negative entry says that a pair's difference counts, and a
        positive one its sum. With `standardize`, the features are measured in standard deviations.

        Parameters
        ----------
        max_features : int, default=1000
            Only this many are shown, the most relevant.
        """
        check_is_fitted(self)
        check_number("max_features", max_features, 1, whole=True)
        codebook = self.model_.codebook
        axes = np.sort(np.argsort(-codebook.diagonal, kind="stable")[:max_features])
        design = self.model_.design.take(axes)
        signs, names = np.sign(design.inverse_scale), design.feature_names(self.schema_)
        matrix = codebook.relevance_matrix(axes) * np.outer(signs, signs) / codebook.diagonal.sum()
        return pd.DataFrame(matrix, names, names)

    def describe_prototypes(self) -> pd.DataFrame:
        """The prototypes as a table to read: one row each, indexed by class, with categories by name."""
        table = self.schema_.decode(self.prototypes_).set_axis(self.prototype_labels_)
        return table.iloc[:, np.unique(self.model_.design.source)]

    def _predictions(self, encoded: Matrix) -> np.ndarray:
        return self.model_.probabilities(encoded)

    def _contributions(self, encoded: Matrix, direction: np.ndarray) -> np.ndarray:
        return prototype_contributions(self.model_, encoded, direction)

    def _begin(self, rows: Rows, settings: Settings) -> tuple[PrototypeModel, Block]:
        given = None
        if self.initial_prototypes is not None:
            table, labels = self.initial_prototypes
            check_consistent_length(table, labels)
            codes = self._codes("initial_prototypes", list(labels))
            table = table if hasattr(table, "shape") else np.asarray(table)
            given = Block(self.schema_.encode(table), codes, np.ones(len(codes))).take(codes >= 0)
        model, sample = begin(rows, self.schema_, settings, given)
        if model.n_screened_out:
            warnings.warn(
                f"Prototypes are dense, so only the {MOST_SPARSE_AXES:,} sparse columns that differ most "
                f"between classes are used; {model.n_screened_out:,} are left out.",
                StableLearnWarning,
                stacklevel=3,
            )
        return model, sample

    def _settings(self) -> Settings:
        check_number("alpha", self.alpha)
        if self.metric not in ("diagonal", "matrix"):
            raise ValueError(f"metric must be 'diagonal' or 'matrix', not {self.metric!r}.")
        if not (self.rank in ("auto", "full") or (isinstance(self.rank, Integral) and int(self.rank) > 0)):
            raise ValueError(f"rank must be a whole number from 1, 'auto' or 'full', not {self.rank!r}.")
        check_number_or_auto("prototype_rate", self.prototype_rate)
        check_number_or_auto("relevance_rate", self.relevance_rate)
        check_number_or_auto("epochs", self.epochs, whole=True)
        check_number_or_auto("warmup_epochs", self.warmup_epochs, whole=True)
        class_weight = None
        if self.class_weight != "balanced":
            if not isinstance(self.class_weight, Mapping | None):
                raise ValueError(f"class_weight must be a mapping or 'balanced', not {self.class_weight!r}.")
            class_weight = self._by_class("class_weight", self.class_weight or 1)
        return Settings(
            self.alpha,
            self.metric,
            self.rank,
            self._by_class("prototypes_per_class", self.prototypes_per_class, least=1, whole=True).astype(
                int
            ),
            class_weight,
            self.prototype_rate,
            self.relevance_rate,
            self.epochs,
            self.warmup_epochs,
            self.standardize,
            self.shuffle,
            draw_seed(self.random_state),
        )

    def _by_class(self, name: str, setting: object, **bounds: Any) -> np.ndarray:
        given = setting if isinstance(setting, Mapping) else dict.fromkeys(self.classes_, setting)
        # The last place takes the values of absent classes.
        values = np.ones(len(self.classes_) + 1)
        values[self._codes(name, list(given))] = [check_number(name, v, **bounds) for v in given.values()]
        return values[:-1]

    def _codes(self, name: str, labels: list[Hashable]) -> np.ndarray:
        """Each label's class, or -1. A fold or a batch may lack a class, but naming none is a mistake."""
        classes = self.classes_.tolist()
        codes = np.array([classes.index(label) if label in classes else -1 for label in labels], dtype=int)
        if labels and (codes < 0).all():
            raise ValueError(f"{name} names the class {labels[0]!r}, but the classes are {classes}.")
        return codes


def relevance_path(
    X: Table,
    y: Vector,
    alphas: Iterable[float] = (0, 0.5, 1, 2),
    *,
    sample_weight: Vector = None,
    **settings: Any,
) -> pd.DataFrame:
    """Causal-RLVQ's relevances as `alpha` grows: Figures 3b and 5b of its paper.

    A column whose relevance rises along the path behaves like a cause, and one that falls like an effect.

    Parameters
    ----------
    X, y, sample_weight
        As for `CRLVQClassifier.fit`.
    alphas : iterable of float, default=(0, 0.5, 1, 2)
    **settings
        Other parameters of `CRLVQClassifier`.

    Returns
    -------
    pandas.DataFrame
        One row per column of `X`, and one column per alpha. `plots.relevance_profile` draws it.
    """
    models = {alpha: CRLVQClassifier(alpha=alpha, **settings).fit(X, y, sample_weight) for alpha in alphas}
    return pd.DataFrame({alpha: model.importances_ for alpha, model in models.items()}).rename_axis(
        columns="alpha"
    )
