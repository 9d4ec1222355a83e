"""Every model's scores with no shift and under a set of shifts, and how sure they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stablelearn._audit.scoring import Bootstrap, interval
from stablelearn._core.types import Array

SUMMARIES = ("unshifted", "mean", "worst")
BASE_RATE = "base rate"
# A change of under this share of the base rate's score is not worth acting on, however certain it is. For
# two even classes it is 0.005 in Brier score.
WORTHWHILE = 0.02


@dataclass(frozen=True)
class Trial:
    """All models on one test table: which rows, their weights, and losses of shape (n_models, 2, n_rows).

    The two losses are the target's proper score and its error.
    """

    rows: Array
    weights: Array
    losses: Array

    def of(self, at: Array) -> "Trial":
        """The part that concerns the models at some positions."""
        return Trial(self.rows, self.weights, self.losses[at])

    @property
    def means(self) -> Array:
        """Of shape (n_models, 2)."""
        return self.losses @ self.weights / self.weights.sum()

    @property
    def score(self) -> Array:
        return self.means[:, 0]


@dataclass(frozen=True)
class Evidence:
    """`scores` has a row for each model, and rests on `n_groups` independent groups of rows.

    `resampled` has, for each figure, a row for each resample and a column for each model.
    """

    scores: pd.DataFrame
    resampled: dict[str, pd.DataFrame]
    n_groups: int

    @classmethod
    def gather(
        cls, models: pd.Index, trials: Sequence[Trial], possible: Array, groups: Array, seed: int
    ) -> Self:
        """From the unshifted trial and then the shifted ones. The last model is the base rate.

        `possible`, of shape (n_worlds, n_shifted), says which shifts can happen in each of some equally
        likely worlds. `groups` has a code for every row of the sample.
        """
        # The unshifted rows come first, so that their interval is the same beside any shifts.
        rows = pd.Index(np.concatenate([trial.rows for trial in trials])).unique()
        bootstrap = Bootstrap.of(groups[rows], seed)

        def resample(trial: Trial) -> Array:
            is_all = np.array_equal(trial.rows, rows)
            own = bootstrap if is_all else bootstrap.take(rows.get_indexer(trial.rows))
            return own.means(trial.losses[:, 0], trial.weights)

        by_trial = np.array([trial.means for trial in trials])
        means = _summaries(by_trial, possible)
        by_resample = np.array([resample(trial) for trial in trials])
        resampled = _summaries(by_resample, possible)
        scores: dict[str, Array] = {}
        for name in SUMMARIES:
            low, high = interval(resampled[name])
            scores |= {name: means[name][:, 0], f"{name}_low": low, f"{name}_high": high}
        scores |= {f"{name}_error": means[name][:, 1] for name in ("unshifted", "worst")}
        best = by_trial[:, :, 0].argmin(axis=1)[:, None, None]
        regrets = (
            values - np.take_along_axis(values, best, 2) for values in (by_trial[:, None, :, 0], by_resample)
        )
        (scores["regret"],), resampled["regret"] = (
            _summaries(values, possible)["worst"] for values in regrets
        )
        in_world = np.c_[np.ones(len(possible), dtype=bool), possible][:, :, None]
        worst_trial = np.where(in_world, by_trial[:, :, 0], -np.inf).argmax(axis=1)
        scores["base_rate_at_worst"] = by_trial[worst_trial, -1, 0].mean(axis=0)
        frames = {name: pd.DataFrame(values, columns=models) for name, values in resampled.items()}
        return cls(pd.DataFrame(scores, index=models), frames, len(np.unique(groups[rows])))

    def most_excess(self, figure: str, model: str, other: str) -> float:
        """The upper end of the interval of one model's figure less the other's."""
        return interval((self.resampled[figure][model] - self.resampled[figure][other]).to_numpy())[1]

    def is_surely_lower(self, figure: str, model: str, other: str) -> bool:
        return bool(self.most_excess(figure, model, other) < 0)


def _summaries(scores: Array, possible: Array) -> dict[str, Array]:
    """From scores by trial. `worst` is the mean over worlds of each one's worst, which may be no shift."""
    unshifted, shifted = scores[0], scores[1:]
    if not possible.any():
        return dict.fromkeys(SUMMARIES, unshifted)
    worlds, counts = np.unique(possible, axis=0, return_counts=True)
    worst = [scores[np.r_[True, world]].max(axis=0) for world in worlds]
    return {
        "unshifted": unshifted,
        "mean": np.average(shifted, axis=0, weights=possible.mean(axis=0)),
        "worst": np.average(worst, axis=0, weights=counts),
    }


def worthwhile(scores: pd.DataFrame) -> float:
    """The least change in score that is worth acting on."""
    return WORTHWHILE * float(scores.loc[BASE_RATE, "unshifted"])
