"""Score predictions against labels, with weights and intervals. Nothing here knows of an audit.

`predictions` and `truth` have the shape (n_rows, n_predicted), and `truth` is a target's `expand(y)`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stablelearn._core.types import Array, Seed

RESAMPLES, INTERVAL = 300, (0.025, 0.975)
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Bootstrap:
    """The Bayesian bootstrap (Rubin 1981): each resample gives every group of rows a random weight.

    All figures from one `Bootstrap` share its resamples, so their differences are paired.
    """

    draws: Array  # (n_rows, RESAMPLES)

    @classmethod
    def of(cls, groups: Array, seed: Seed) -> Self:
        """For rows with these group codes. A group's draws depend only on its order of appearance."""
        codes, distinct = pd.factorize(groups)
        draws = np.random.default_rng(seed).standard_exponential((len(distinct), RESAMPLES), dtype=np.float32)
        return cls(draws[codes])

    def take(self, rows: Array) -> Self:
        return type(self)(self.draws[rows])

    def means(self, values: Array, weight: Array) -> Array:
        """Each resample's weighted mean of `values` (n_series, n_rows), of shape (RESAMPLES, n_series)."""
        weight = (weight / weight.mean()).astype(np.float32)
        return ((values * weight).astype(np.float32) @ self.draws / (weight @ self.draws)).T.astype(float)


def interval(resampled: Array) -> Array:
    """The two ends of the 95% interval, from resamples along the first axis."""
    return np.quantile(resampled, INTERVAL, axis=0)


def row_aucs(predictions: Array, truth: Array, weight: Array) -> Array:
    """A value for each row, whose weighted mean is the AUC and whose resampled means vary as the AUC does.

    The values come from each row's placement among the rows of the other class (DeLong et al. 1988). With
    several classes the AUC is the mean of each one's against the rest. It is NaN for rows of one class.
    """
    shares, by_class = weight / weight.sum(), []
    for scores, is_member in _judged_outputs(predictions, truth > 0):
        if not (shares[is_member].any() and shares[~is_member].any()):
            continue
        ranks = np.unique(scores, return_inverse=True)[1]
        members, others = (np.bincount(ranks, shares * side) for side in (is_member, ~is_member))
        outranks = (others.cumsum() - others / 2) / others.sum()
        is_outranked = 1 - (members.cumsum() - members / 2) / members.sum()
        auc = members @ outranks / members.sum()
        influence = (outranks - auc)[ranks] / members.sum(), (is_outranked - auc)[ranks] / others.sum()
        by_class.append(auc + np.where(is_member, *influence))
    return np.mean(by_class, axis=0) if by_class else np.full(len(weight), np.nan)


def _judged_outputs(predictions: Array, truth: Array) -> list[tuple[Array, Array]]:
    """The columns of both, in pairs. The first of two classes says nothing that the second does not."""
    pairs = list(zip(predictions.T, truth.T, strict=True))
    return pairs[1:] if len(pairs) == 2 else pairs


def reliability(predictions: Array, truth: Array, weight: Array) -> pd.DataFrame:
    """The mean `predicted` and `observed` value, and the `share` of the weight, in ten equal bins of rows.

    Two classes are judged by the second one's probability, and more by the likeliest one's. Equal
    predictions share a bin, so there may be fewer bins.
    """
    rows = np.arange(len(weight))
    judged = np.ones_like(rows) if predictions.shape[1] == 2 else predictions.argmax(axis=1)
    predicted, observed, shares = predictions[rows, judged], truth[rows, judged], weight / weight.sum()
    ranks = np.unique(predicted, return_inverse=True)[1]
    of_rank = np.bincount(ranks, shares)
    bins = (CALIBRATION_BINS * (of_rank.cumsum() - of_rank / 2)).astype(int)[ranks]
    sums = pd.DataFrame({"predicted": predicted * shares, "observed": observed * shares, "share": shares})
    sums = sums[shares > 0].groupby(bins[shares > 0]).sum().reset_index(drop=True).rename_axis("bin")
    return sums.div(sums["share"], axis=0).assign(share=sums["share"])


def calibration_error(bins: pd.DataFrame) -> float:
    """The expected calibration error of a `reliability` table: the mean gap from predicted to observed."""
    return float(bins["share"] @ (bins["predicted"] - bins["observed"]).abs())
