"""What is predicted. A target supplies the labels' encoding, strata, loss and scores.

Code that takes a `Target` never asks which kind it is.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from sklearn.utils import column_or_1d

from stablelearn._core import limits
from stablelearn._core.arrays import beside, class_indicators, namespace, on_device, to_host
from stablelearn._core.blocks import Block
from stablelearn._core.losses import LogLoss, Loss
from stablelearn._core.output import listing, percent
from stablelearn._core.types import Array, DType, Estimator, Table, Vector

# Up to the first count, numbers are classes if they repeat. Past the second, they need to look like codes.
FEW_CLASSES, MANY_CLASSES = 20, 100
_THIN_CLASS = 3


class Target(ABC):
    """A kind of label. Below, `y` is encoded labels of shape (n_rows,).

    A prediction is the expected value of `expand(y)`, so it has the shape (n_rows, n_predicted).
    """

    # What reports call the label's distribution, and the first of the `row_scores`.
    mix_name: ClassVar[str]
    score_name: ClassVar[str]
    # The key to what was fitted for this kind of label.
    task: ClassVar[str]

    @property
    @abstractmethod
    def loss(self) -> Loss: ...

    @property
    @abstractmethod
    def stratum_names(self) -> Array: ...

    @property
    def n_strata(self) -> int:
        return len(self.stratum_names)

    @abstractmethod
    def encode(self, labels: Array) -> Array:
        """`y`, from what `as_labels` returned."""

    @abstractmethod
    def labels_of(self, y: Array) -> Array:
        """The inverse of `encode`."""

    @abstractmethod
    def decode(self, predictions: Array) -> Array:
        """The best guess at each row's label, as the user wrote it."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """Codes below `n_strata`. Splits and balancing weights keep each stratum's share of the rows."""

    @abstractmethod
    def expand(self, y: Array, dtype: DType = float) -> Array:
        """The perfect prediction of each row."""

    @abstractmethod
    def row_scores(self, predictions: Array, y: Array) -> dict[str, Array]:
        """By name, each row's part of a score whose mean is lower for a better model. The first is proper."""

    @property
    @abstractmethod
    def n_predicted(self) -> int: ...

    @abstractmethod
    def possible_rate(self, rate: Array, base_rate: Array) -> tuple[Array, float]:
        """The nearest mean of `expand(y)` that a batch could have, and how far that is from `base_rate`.

        The distance is in log odds, or their like.
        """

    @abstractmethod
    def variance_at(self, rate: Array) -> float:
        """The total variance of `expand(y)`, if that is its mean."""

    @abstractmethod
    def rate_data(self, rate: Array) -> dict[str, object]:
        """A mean of `expand(y)` in the user's terms, as plain data under one key."""

    @abstractmethod
    def describe_rates(self, rate: Array, base_rate: Array) -> tuple[str, str]:
        """A new mean of `expand(y)` and the old one, in the user's terms."""

    def base_rate(self, y: Array, weight: Array) -> Array:
        """The best constant prediction, of shape (n_predicted,)."""
        return weight @ self.expand(y) / weight.sum()

    @abstractmethod
    def predictions_by(self, model: Estimator, X: Table) -> Array:
        """What any scikit-learn model of these labels predicts for a raw table, as a prediction here."""

    @abstractmethod
    def translate(self, predictions: Array, source: Self) -> Array:
        """Predictions for a `source` that was found from some of the same labels, as predictions here."""

    @abstractmethod
    def to_keep(self, name: str | None) -> Self:
        """The target as a fitted model keeps it, with the `name` of the labels' column."""

    def squared_error(self, predictions: Array, rows: Block) -> float:
        """The weighted mean squared distance of predictions from the perfect ones."""
        return float(np.average(((predictions - self.expand(rows.y)) ** 2).sum(axis=1), weights=rows.weight))

    def learnable_rows(self, sample: Block) -> tuple[Block, Array]:
        """The rows that a learner can be fitted on, and their positions in `sample`."""
        at = np.flatnonzero(sample.weight > 0)
        return (sample if len(at) == len(sample.y) else sample.take(at)), at


@dataclass(frozen=True)
class Classes(Target):
    """Sorted `labels`, encoded by position. A prediction is each one's probability.

    `name` is that of the column that they came from, if it had one.
    """

    labels: Array
    name: str | None = None
    mix_name, score_name = "class mix", "Brier score"
    task = "classification"

    @classmethod
    def of(cls, labels: Array, counts: Array | None = None, declared: bool = False) -> Self:
        """The classes among what `as_labels` returned, where each stands for `counts` rows, or for one.

        Numbers that look like a measurement are refused, unless the user has `declared` them classes.
        """
        try:
            codes, found = pd.factorize(labels, sort=True)
        except TypeError:
            raise ValueError("Unknown label type: the labels cannot be compared with each other.") from None
        if len(found) < 2:
            raise ValueError(
                f"The target has one class only, {found.tolist()}; a classifier needs two or more."
            )
        limits.CLASSES.check(len(found), "The target")
        if not declared and looks_like_a_quantity(found, np.bincount(codes, counts)):
            raise ValueError(
                f"Unknown label type: the target is continuous, a quantity from {float(found[0]):,g} to "
                f"{float(found[-1]):,g}, and a classifier needs classes. Use StableRegressor or, if these "
                "are codes, pass them as text or as a category, or name the target in --category."
            )
        return cls(found)

    @property
    def loss(self) -> LogLoss:
        return LogLoss(1 if len(self.labels) == 2 else len(self.labels))

    @property
    def stratum_names(self) -> Array:
        return self.labels

    @property
    def n_predicted(self) -> int:
        return len(self.labels)

    def encode(self, labels: Array) -> Array:
        if labels.dtype == self.labels.dtype == bool:
            return labels.astype(np.intp)
        # Gaps turn booleans into floats or objects, which pandas would not match.
        known = self.labels.astype(int) if self.labels.dtype == bool else self.labels
        codes = pd.Index(known).get_indexer(_as_numbers(labels) if known is not self.labels else labels)
        if unknown := labels[codes < 0][:1].tolist():
            raise ValueError(f"The label {unknown[0]!r} is not one of the classes {self.labels.tolist()}.")
        return codes

    def labels_of(self, y: Array) -> Array:
        return self.labels[y.astype(int)]

    def decode(self, predictions: Array) -> Array:
        best = namespace(predictions).argmax(predictions, axis=1)
        # A device can hold the result unless it is text.
        if on_device(best) and self.labels.dtype.kind in "biuf":
            return namespace(best).take(beside(self.labels, best), best)
        return self.labels[to_host(best)]

    def strata(self, y: Array) -> Array:
        return y

    def expand(self, y: Array, dtype: DType = float) -> Array:
        return class_indicators(y, len(self.labels), dtype).T

    def row_scores(self, predictions: Array, y: Array) -> dict[str, Array]:
        """The Brier score, halved so that it runs from 0 to 1 with any number of classes; and the error."""
        of_truth = predictions[np.arange(len(y)), y]
        brier = (np.einsum("ij,ij->i", predictions, predictions) - 2 * of_truth + 1) / 2
        return {"brier": brier, "error": predictions.argmax(axis=1) != y}

    def expected_scores(self, predictions: Array, chances: Array) -> dict[str, float]:
        """The scores of `predictions` if each row's label is drawn from its `chances`, of the same shape."""
        brier = ((predictions - 2 * chances) * predictions).sum(axis=1) / 2 + 0.5
        right = chances[np.arange(len(chances)), predictions.argmax(axis=1)]
        scores = {"brier": float(brier.mean()), "accuracy": float(right.mean())}
        if len(self.labels) == 2:
            ranks = np.unique(predictions[:, 1], return_inverse=True)[1]
            first, second = (np.bincount(ranks, column) for column in chances.T)
            # A row is no pair with itself.
            own = chances[:, 0] @ chances[:, 1]
            pairs = first.sum() * second.sum() - own
            in_order = second @ (first.cumsum() - first / 2) - own / 2
            scores["auc"] = float(in_order / pairs) if pairs > 0 and len(chances) > 1 else np.nan
        return scores

    def possible_rate(self, rate: Array, base_rate: Array) -> tuple[Array, float]:
        possible, is_seen = np.maximum(rate, 0.02 * base_rate), base_rate > 0
        possible /= possible.sum()
        return possible, np.ptp(np.log(possible[is_seen] / base_rate[is_seen])) / np.sqrt(len(rate) - 1)

    def predictions_by(self, model: Estimator, X: Table) -> Array:
        return self.translate(model.predict_proba(X), type(self)(np.asarray(model.classes_)))

    def translate(self, predictions: Array, source: Self) -> Array:
        """A class that the source lacks has probability 0."""
        translated = np.zeros((len(predictions), len(self.labels)))
        translated[:, self.encode(source.labels)] = predictions
        return translated

    def to_keep(self, name: str | None) -> Self:
        return replace(self, name=name)

    def variance_at(self, rate: Array) -> float:
        return float(1 - rate @ rate)

    def rate_data(self, rate: Array) -> dict[str, object]:
        return {"class_shares": dict(zip(map(str, self.labels), rate.tolist(), strict=True))}

    def describe_rates(self, rate: Array, base_rate: Array) -> tuple[str, str]:
        labels = self.labels.tolist()
        shown = [1] if len(rate) == 2 else np.argsort(-np.abs(rate - base_rate))[:3]
        new = listing((f"{percent(rate[k])} {listing([labels[k]])}" for k in shown), quoted=False)
        return new, listing((percent(base_rate[k]) for k in shown), quoted=False)

    def base_rate(self, y: Array, weight: Array) -> Array:
        return np.bincount(y, weight, len(self.labels)) / weight.sum()

    def learnable_rows(self, sample: Block) -> tuple[Block, Array]:
        weighted, at = super().learnable_rows(sample)
        if not (lacking := np.setdiff1d(np.arange(len(self.labels)), weighted.y)).size:
            return weighted, at
        # A class without a row borrows one at almost no weight, so that it keeps its place in the output.
        at = np.r_[np.repeat(at[:1], len(lacking)), at]
        sample = sample.take(at)
        sample.y[: len(lacking)] = lacking
        sample.weight[: len(lacking)] *= 1e-3
        return sample, at


def decide(probabilities: Array, threshold: float | None) -> Array:
    """Each row's class code: the likeliest, or the second of two if its probability reaches `threshold`."""
    return probabilities.argmax(axis=1) if threshold is None else (probabilities[:, 1] >= threshold) * 1


def _as_numbers(labels: Array) -> Array:
    return np.asarray(pd.to_numeric(labels, errors="coerce"), dtype=float)


def looks_like_a_quantity(distinct: Array, counts: Array) -> bool:
    """Whether sorted, distinct labels with these counts of rows are measurements.

    Classes each have rows to learn from, and hundreds of them are numbered in turn.
    """
    if distinct.dtype.kind not in "iuf" and not all(isinstance(label, Real) for label in distinct.tolist()):
        return False
    values = distinct.astype(float)
    is_whole, is_thin = not (values % 1).any(), counts < _THIN_CLASS
    if len(values) <= FEW_CLASSES:
        are_classes = is_whole or is_thin.mean() < 0.5
    elif len(values) <= MANY_CLASSES:
        are_classes = is_whole and is_thin.mean() < 0.1
    else:
        are_classes = are_numbered_classes(values, counts)
    return not (are_classes and np.isfinite(values).all())


def are_numbered_classes(values: Array, counts: Array) -> bool:
    """Whether sorted, distinct numbers run in turn from 0 or 1, with like counts of rows."""
    is_run = not (values % 1).any() and values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    return bool(is_run and counts.min() >= _THIN_CLASS and counts.max() <= 10 * counts.min())


def is_categorical(y: Vector) -> bool:
    return isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)


def as_vector(values: Vector) -> Array:
    """One column as a NumPy vector. scikit-learn would make floats of pandas' nullable types."""
    return np.asarray(values).ravel()


def as_labels(y: Vector, first_row: int = 0) -> Array:
    """The labels as a vector with none missing. `first_row` places them in a longer one."""
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(f"y takes a label for each row: pass X[{y!r}], and drop that column from X.")
    y = column_or_1d(as_vector(y) if isinstance(y, pd.Series | ExtensionArray) else to_host(y), warn=True)
    if (missing := np.flatnonzero(_is_missing(y))).size:
        row = first_row + missing[0] + 1
        raise ValueError(f"The label is missing (NaN) in row {row}. Fill it in or remove the row.")
    return y


def known_labels(y: Vector) -> tuple[Array, Array]:
    """The labels of a vector that may have gaps, and their positions in it."""
    if isinstance(y, str):
        as_labels(y)
    # NumPy would spell a gap among text as "nan".
    cells = np.array(y, dtype=object) if isinstance(y, list | tuple) else to_host(y)
    cells = column_or_1d(as_vector(cells) if isinstance(y, pd.Series | ExtensionArray) else cells, warn=True)
    at = np.flatnonzero(~_is_missing(cells))
    return cells[at], at


def _is_missing(labels: Array) -> Array:
    if labels.dtype.kind not in "OU":
        return pd.isna(labels)
    codes, distinct = pd.factorize(labels)
    return np.array([*(isinstance(label, str) and not label.strip() for label in distinct), True])[codes]


def encode_classes(y: Vector) -> tuple[Classes, Array]:
    """The classes of a user's labels, and each row's code."""
    labels = as_labels(y)
    classes = Classes.of(labels, declared=is_categorical(y))
    return classes, classes.encode(labels)
