"""Score one model's predictions of labelled rows, with intervals, and find the threshold that costs least."""

from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from stablelearn._audit.scoring import INTERVAL, Bootstrap, calibration_error, reliability, row_aucs
from stablelearn._core.types import Array
from stablelearn._tables.quantity import Quantity
from stablelearn._tables.target import Classes, Target, decide

# More groups than this are merged at random into this many, which leaves the variance of a mean as it is.
MAX_UNITS = 2000
_Z = ndtri(INTERVAL[1])


class Labelled(NamedTuple):
    """Rows to score: their encoded labels, their weights, and the codes of their groups."""

    y: Array
    weight: Array
    groups: Array

    def take(self, rows: Array) -> "Labelled":
        return Labelled(*(values[rows] for values in self))


class _Resampler:
    """Weighted sums over the rows as they are, and then under each resample. The same rows give the same."""

    def __init__(self, rows: Labelled) -> None:
        codes, distinct = pd.factorize(rows.groups)
        self.size = min(len(distinct), MAX_UNITS)
        self._units = np.random.default_rng(0).permutation(len(distinct))[codes] % self.size
        self._weight = rows.weight / rows.weight.sum()
        draws = Bootstrap.of(np.arange(self.size), 0).draws
        # One group shows nothing of how groups vary.
        self._draws = np.c_[np.ones(self.size), draws if self.size > 1 else draws * np.nan].T
        self._draws /= self._draws @ np.bincount(self._units, self._weight)[:, None]

    def means(self, values: Array) -> Array:
        """Of shape (1 + n_resamples,)."""
        return self._draws @ np.bincount(self._units, self._weight * values)

    def shares(self, codes: Array, n_codes: int, counted: Array | bool = True) -> Array:
        """The share of rows that are `counted` and have each code, of shape (1 + n_resamples, n_codes)."""
        cells = np.bincount(self._units * n_codes + codes, self._weight * counted, self.size * n_codes)
        return self._draws @ cells.reshape(self.size, n_codes)


@dataclass(frozen=True)
class Evaluation:
    """`resampled` has a column for each score. Its first row is the score, and the others are resamples."""

    resampled: pd.DataFrame
    calibration: pd.DataFrame
    rate: Array

    @classmethod
    def of(cls, target: Target, predictions: Array, rows: Labelled, threshold: float | None = None) -> Self:
        if isinstance(target, Quantity):
            return cls._of_quantity(target, predictions, rows)
        return cls._of_classes(cast(Classes, target), predictions, rows, threshold)

    @classmethod
    def _of_quantity(cls, target: Quantity, predictions: Array, rows: Labelled) -> Self:
        """In the label's units."""
        (y, weight, _), resampler = rows, _Resampler(rows)
        rate, errors = target.base_rate(y, weight), target.scale * (predictions[:, 0] - y)
        deviations, squared = target.scale * (y - rate), resampler.means(errors**2)
        variance = resampler.means(deviations**2) - resampler.means(deviations) ** 2
        scores = {
            "rmse": np.sqrt(squared),
            "mae": resampler.means(np.abs(errors)),
            "r2": 1 - squared / (variance if np.ptp(y) else np.nan),
            "bias": resampler.means(errors),
        }
        bins = reliability(predictions, target.expand(y), weight)
        for name in ("predicted", "observed"):
            bins[name] = target.labels_of(bins[name].to_numpy())
        return cls(pd.DataFrame(scores), bins, rate)

    @classmethod
    def _of_classes(
        cls, target: Classes, predictions: Array, rows: Labelled, threshold: float | None
    ) -> Self:
        (y, weight, _), resampler, truth = rows, _Resampler(rows), target.expand(rows.y, np.float32)
        decided = decide(predictions, threshold)
        bins, error = _calibration(predictions, truth, weight, resampler)
        scores = {
            "auc": resampler.means(row_aucs(predictions, truth, weight)).clip(0, 1),
            "brier": resampler.means(target.row_scores(predictions, y)["brier"]),
            "accuracy": resampler.means(decided == y),
            **_precision_and_recall(decided, y, len(target.labels), resampler),
            "calibration_error": error,
        }
        return cls(pd.DataFrame(scores), bins, target.base_rate(y, weight))

    @property
    def scores(self) -> dict[str, float]:
        return {str(name): float(score) for name, score in self.resampled.iloc[0].items()}

    @property
    def intervals(self) -> dict[str, list[float]]:
        return _intervals(self.resampled)

    def change_from(self, other: Self) -> tuple[dict[str, float], dict[str, list[float]]]:
        """The difference from the scores of other predictions of the same rows, and its paired intervals."""
        change = (self.resampled - other.resampled).drop(columns="calibration_error", errors="ignore")
        return {str(name): float(value) for name, value in change.iloc[0].items()}, _intervals(change)


def _intervals(resampled: pd.DataFrame) -> dict[str, list[float]]:
    ends = np.quantile(resampled.to_numpy()[1:], INTERVAL, axis=0)
    return dict(zip(resampled.columns, ends.T.tolist(), strict=True))


def _precision_and_recall(
    decided: Array, y: Array, n_classes: int, resampler: _Resampler
) -> dict[str, Array]:
    """Of the second of two classes; or their means over the classes that occur, where 0 / 0 counts as 0."""
    right = resampler.shares(y, n_classes, decided == y)
    totals = {"precision": resampler.shares(decided, n_classes), "recall": resampler.shares(y, n_classes)}
    with np.errstate(invalid="ignore"):
        ratios = {name: right / total for name, total in totals.items()}
    if n_classes == 2:
        return {name: ratio[:, 1] for name, ratio in ratios.items()}
    occurs = totals["precision"][0] + totals["recall"][0] > 0
    return {name: np.where(totals[name] == 0, 0, ratios[name])[:, occurs].mean(axis=1) for name in ratios}


def _calibration(
    predictions: Array, truth: Array, weight: Array, resampler: _Resampler
) -> tuple[pd.DataFrame, Array]:
    """The reliability table with Wilson's intervals; and its error, followed by values as it might have been.

    Resampling would add its own noise to every gap, so the error is instead varied by its standard error.
    """
    bins, brier = reliability(predictions, truth, weight), ((predictions - truth) ** 2).sum(axis=1)
    means = resampler.means(brier)
    spread = means[1:].std()
    # As many independent rows as would give a mean this precise.
    variance = np.average((brier - means[0]) ** 2, weights=weight)
    n_rows = np.clip(variance / spread**2, 1, len(weight)) if spread > 1e-12 else len(weight) + spread
    observed, pull = bins["observed"], _Z**2 / (n_rows * bins["share"])
    reach = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4)
    bins["low"], bins["high"] = ((observed + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    error = np.sqrt(bins["share"] @ (observed * (1 - observed)) / n_rows)
    steps = np.r_[0, ndtri((np.arange(len(means) - 1) + 0.5) / (len(means) - 1)) * error]
    return bins, (calibration_error(bins) + steps).clip(0, 1)


def cheapest_threshold(chances: Array, rows: Labelled, cost_ratio: float) -> dict[str, float]:
    """The threshold on the second class's `chances` that costs least, where a miss costs `cost_ratio`.

    A false alarm costs 1, and costs are by row. Right probabilities would make `calibrated_threshold` best.
    """
    values, ranks = np.unique(chances, return_inverse=True)
    shares = rows.weight / rows.weight.sum()
    negatives, positives = (np.r_[0, np.bincount(ranks, shares * (rows.y == k)).cumsum()] for k in (0, 1))
    # Entry k is for a threshold that flags the values from the k-th up.
    costs = cost_ratio * positives + negatives[-1] - negatives
    thresholds, calibrated = np.r_[0, (values[:-1] + values[1:]) / 2, 1], 1 / (1 + cost_ratio)
    ties = np.flatnonzero(costs <= costs.min() + 1e-12)
    best = ties[np.abs(thresholds[ties] - calibrated).argmin()]
    bounds = np.r_[-1e-9, values, 1]
    threshold = _shortest(bounds[best], bounds[best + 1], thresholds[best])
    at_best, at_calibrated, at_half = costs[values.searchsorted([threshold, calibrated, 0.5])].tolist()
    return {
        "cost_ratio": cost_ratio,
        "best_threshold": threshold,
        "cost_at_best": at_best,
        "calibrated_threshold": calibrated,
        "cost_at_calibrated": at_calibrated,
        "cost_at_half": at_half,
    }


def _shortest(low: float, high: float, middle: float) -> float:
    """`middle` in the fewest digits that keep it above `low` and at most `high`, for a user to type."""
    rounded = (round(float(middle), digits) for digits in range(2, 17))
    return next((value for value in rounded if low < value <= high), float(high))
