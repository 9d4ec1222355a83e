"""A numeric label."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length

from stablelearn._core.arrays import beside, is_dask, namespace, to_host
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.losses import SquaredLoss
from stablelearn._core.types import Array, DType, Estimator, Table, Task, Vector
from stablelearn._tables.inputs import check_weights
from stablelearn._tables.outliers import highest_tame
from stablelearn._tables.target import (
    FEW_CLASSES,
    Target,
    are_numbered_classes,
    as_labels,
    is_categorical,
    looks_like_a_quantity,
)

STRATA = 4
# Squared loss lets one label outweigh all the rest, so a label is wild sooner than a column's value is.
WILD_RANGES = 2
# With fewer distinct labels than this, a long jump between two of them is no surprise.
LEAST_TO_JUDGE = 20
# A standard logistic variable has this deviation, which puts a move of the mean on the scale of log odds.
LOGISTIC_DEVIATION = np.pi / np.sqrt(3)


@dataclass(frozen=True)
class Quantity(Target):
    """Numbers, encoded in standard deviations `scale` from their mean `center`. A prediction is such a mean.

    `cuts` part the encoded labels into strata. Labels are first clipped to `bounds`, which are set only for
    the training rows, and only if those have wild labels. `name` is that of the labels' column, if any.
    """

    center: float
    scale: float
    cuts: Array
    name: str | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    mix_name, score_name = "label's mean", "relative squared error"
    task = "regression"

    @classmethod
    def of(cls, y: Vector, sample_weight: Vector = None) -> Self:
        """The quantity of a user's labels, which may be on Dask."""
        y, sample_weight = _in_memory(y, sample_weight)
        labels = _as_floats(as_labels(y))
        if not labels.size:
            raise ValueError("The target has 0 rows; it needs some.")
        weight = check_weights(sample_weight, len(labels))
        values, position, counts = np.unique(labels[weight > 0], return_inverse=True, return_counts=True)
        shares = np.bincount(position, weight[weight > 0]) / weight.sum()
        bounds = _tame_bounds(values, counts)
        values = values.clip(*bounds)
        center = float(shares @ values)
        scale = float(np.sqrt(shares @ (values - center) ** 2)) if np.ptp(values) else 1.0
        # Each cut lies between two labels, and nowhere that would give either away.
        below = np.searchsorted(shares.cumsum(), np.arange(1, STRATA) / STRATA - 1e-9)
        below = np.unique(below.clip(max=len(values) - 2))[: len(values) - 1]
        cuts = values[below] + (values[below + 1] - values[below]) / np.sqrt(5)
        return cls(center, scale, (cuts - center) / scale, bounds=bounds)

    def halved(self) -> Self:
        """The same with two strata, parted at the median."""
        return replace(self, cuts=self.cuts[len(self.cuts) // 2 :][:1])

    @property
    def loss(self) -> SquaredLoss:
        return SquaredLoss()

    @property
    def n_predicted(self) -> int:
        return 1

    @property
    def stratum_names(self) -> Array:
        ends = [f"{cut:.4g}" for cut in self.labels_of(self.cuts)]
        return np.array([*(f"up to {end}" for end in ends), f"over {ends[-1]}" if ends else "all"], object)

    def encode(self, labels: Array) -> Array:
        return (_as_floats(labels).clip(*self.bounds) - self.center) / self.scale

    def labels_of(self, y: Array) -> Array:
        return self.center + self.scale * y

    def decode(self, predictions: Array) -> Array:
        return self.labels_of(predictions[:, 0])

    def strata(self, y: Array) -> Array:
        return namespace(y).searchsorted(beside(self.cuts, y), y)

    def expand(self, y: Array, dtype: DType = float) -> Array:
        return y[:, None].astype(dtype)

    def row_scores(self, predictions: Array, y: Array) -> dict[str, Array]:
        """In deviations of the training labels."""
        errors = np.abs(predictions[:, 0] - y)
        return {"squared_error": errors**2, "error": errors}

    def possible_rate(self, rate: Array, base_rate: Array) -> tuple[Array, float]:
        return rate, LOGISTIC_DEVIATION * abs((rate - base_rate).item())

    def predictions_by(self, model: Estimator, X: Table) -> Array:
        return (np.reshape(model.predict(X), (-1, 1)) - self.center) / self.scale

    def translate(self, predictions: Array, source: Self) -> Array:
        return (source.labels_of(predictions) - self.center) / self.scale

    def to_keep(self, name: str | None) -> Self:
        return type(self)(self.center, self.scale, self.cuts, name)

    def variance_at(self, rate: Array) -> float:
        return 1.0

    def rate_data(self, rate: Array) -> dict[str, object]:
        return {"mean": self.labels_of(rate).item()}

    def describe_rates(self, rate: Array, base_rate: Array) -> tuple[str, str]:
        decimals = max(1 - int(np.floor(np.log10(self.scale))), 0)
        new, old = (f"{self.labels_of(mean).item():,.{decimals}f}" for mean in (rate, base_rate))
        return f"{new} on average", old


def suits_regression(values: Array, counts: Array) -> bool:
    """Whether sorted, distinct numbers with these counts of rows are best taken for a quantity."""
    return len(values) > FEW_CLASSES and not are_numbered_classes(values, counts)


def quantity_if_any(y: Vector, sample_weight: Vector = None, task: Task = None) -> Quantity | None:
    """The labels' quantity if the `task` is regression or, without one, if they look like it; else None."""
    if task not in (None, "classification", "regression"):
        raise ValueError(f"task must be 'classification', 'regression' or None, not {task!r}.")
    if task == "classification" or (task is None and is_categorical(y)):
        return None
    y, sample_weight = _in_memory(y, sample_weight)
    if task is None:
        counts = pd.Series(as_labels(y)).value_counts(sort=False)
        if counts.index.inferred_type not in ("integer", "floating", "mixed-integer-float"):
            return None
        found = counts.sort_index().index.to_numpy(float), counts.sort_index().to_numpy()
        if not (suits_regression(*found) or looks_like_a_quantity(*found)):
            return None
    return Quantity.of(y, sample_weight)


def scores_of(predicted: Vector, y: Vector, sample_weight: Vector = None) -> dict[str, float]:
    """The weighted "rmse", "mae" and "r2" of predictions in the label's units, which may be on Dask."""
    predicted, y, sample_weight = _in_memory(predicted, y, sample_weight)
    labels, predicted = _as_floats(as_labels(y)), to_host(predicted)
    check_consistent_length(labels, predicted)
    share = (weight := check_weights(sample_weight, len(labels))) / weight.sum()
    squared, variance = share @ (labels - predicted) ** 2, share @ (labels - share @ labels) ** 2
    return {
        "rmse": float(np.sqrt(squared)),
        "mae": float(share @ np.abs(labels - predicted)),
        "r2": float(1 - squared / variance if np.ptp(labels) else squared == 0),
    }


def _in_memory(*vectors: Vector) -> list[Vector]:
    if not any(map(is_dask, vectors)):
        return list(vectors)
    from stablelearn._tables.partitioned import computed_vectors

    return computed_vectors(*vectors)


def _as_floats(labels: Array) -> Array:
    if labels.dtype.kind in "cmM":
        kind = "Complex data" if labels.dtype.kind == "c" else "A label of dates or durations is"
        raise ValueError(f"{kind} not supported. Turn the label into plain numbers first.")
    values = np.asarray(pd.to_numeric(labels, errors="coerce"), dtype=float)
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise ValueError(
            f"The label in row {row + 1} is {str(labels[row])[:80]!r}, and a regressor needs finite numbers. "
            "Correct it or, if the labels are classes, use a classifier."
        )
    return values


def _tame_bounds(values: Array, counts: Array) -> tuple[float, float]:
    """Where the wild ones among sorted, distinct labels are clipped. The user is told of them."""
    if len(values) < LEAST_TO_JUDGE:
        return -np.inf, np.inf
    low = -highest_tame(-values[::-1], counts[::-1], 0, WILD_RANGES)
    high = highest_tame(values, counts, 0, WILD_RANGES)
    if not (is_wild := (values < low) | (values > high)).any():
        return -np.inf, np.inf
    message = (
        f"Labels far from all the others count as the nearest of those: {counts[is_wild].sum():,} of "
        f"{counts.sum():,}, such as {values[is_wild][-1]:,g} where the rest run from {low:,g} to {high:,g}."
    )
    warnings.warn(message, StableLearnWarning, stacklevel=5)
    return float(low), float(high)
