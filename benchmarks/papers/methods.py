"""The methods under comparison, and the one rule by which all are tuned."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

import stablelearn
from stablelearn._estimators.classifier import TableClassifier
from stablelearn._estimators.plain import PlainBoosting
from stablelearn._tables.design import Design


class Table(NamedTuple):
    X: Any
    y: np.ndarray

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.X.iloc[rows] if hasattr(self.X, "iloc") else self.X[rows], self.y[rows])


class Encoded(TableClassifier):
    """A scikit-learn classifier on the same standardised, one-hot columns that our linear models see."""

    _last_fitted = "estimator_"

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Encoded":
        rows = self._training_set(X, y).rows.whole
        self.design_ = Design.of(rows, self.schema_)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.estimator_ = clone(self.estimator).fit(self.design_.transform(rows.X), rows.y, **weights)
        return self

    def _predictions(self, encoded: Any) -> np.ndarray:
        return self.estimator_.predict_proba(self.design_.transform(encoded))


def logistic(C: float, **settings: Any) -> Encoded:
    # scikit-learn 1.10 replaces C with its reciprocal.
    strength = {"alpha": 1 / C} if "alpha" in LogisticRegression().get_params() else {"C": C}
    return Encoded(LogisticRegression(**strength, **settings))


def _svm(C: float, seed: int) -> Encoded:
    return Encoded(CalibratedClassifierCV(LinearSVC(C=C, tol=0.01, random_state=seed), cv=3, ensemble=False))


def _mlp(alpha: float, seed: int) -> Encoded:
    settings = {"learning_rate_init": 0.003, "max_iter": 40, "random_state": seed}
    return Encoded(MLPClassifier((64, 32, 16), alpha=alpha, **settings))


# Each method's candidates, given a seed. Boosted trees and Stable tune themselves inside their training rows.
METHODS: dict[str, Callable[[int], list]] = {
    "LR": lambda seed: [logistic(C, max_iter=300) for C in (0.003, 0.05, 1)],
    "LR+L1": lambda seed: [
        logistic(C, l1_ratio=1, solver="saga", tol=0.02, max_iter=30, random_state=seed)
        for C in (0.05, 0.2, 1)
    ],
    "SVM": lambda seed: [_svm(C, seed) for C in (0.0003, 0.005, 0.1)],
    "MLP": lambda seed: [_mlp(alpha, seed) for alpha in (0.1, 1, 5)],
    "Two-Step": lambda seed: [
        stablelearn.TwoStepClassifier(significance=level) for level in (0.01, 0.1, 0.7)
    ],
    "Boosted": lambda seed: [PlainBoosting(random_state=seed)],
    "CRLR": lambda seed: [stablelearn.CRLRClassifier(**settings) for settings in _PENALTIES],
    "Causal-RLVQ": lambda seed: [
        stablelearn.CRLVQClassifier(prototypes_per_class=count, random_state=seed) for count in (1, 2, 3)
    ],
    "Stable": lambda seed: [stablelearn.StableClassifier(random_state=seed)],
}
PAPER_BASELINES = ["LR", "LR+L1", "SVM", "MLP", "Two-Step"]
_PENALTIES = [{}, {"l1_penalty": 0, "l2_penalty": 0.003}, {"l1_penalty": 0, "l2_penalty": 0.0003}]


def brier(model: Any, table: Table) -> float:
    """The mean squared error of the probabilities, halved so that two classes give the usual score."""
    truth = table.y[:, None] == model.classes_
    return float(((model.predict_proba(table.X) - truth) ** 2).sum(axis=1).mean() / 2)


def tuned(method: str, train: Table, validation: Table, seed: int, **evidence: Any) -> Any:
    """Fit each of a method's candidates, and return the one with the least Brier score on `validation`."""
    with warnings.catch_warnings(action="ignore"):
        models = [model.fit(*train, **evidence) for model in METHODS[method](seed)]
    return min(models, key=lambda model: brier(model, validation))


def stratified_parts(y: np.ndarray, shares: list[float], seed: int) -> list[np.ndarray]:
    """Row positions, cut into parts that hold these shares of each class."""
    rng, cuts = np.random.default_rng(seed), np.cumsum(shares)[:-1]
    by_class = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]
    pieces = [np.split(rows, np.round(cuts * len(rows)).astype(int)) for rows in by_class]
    return [rng.permutation(np.concatenate(part)) for part in zip(*pieces, strict=True)]
