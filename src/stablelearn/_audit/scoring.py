"""Losses row by row, and their unshifted, mean and worst values with bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stablelearn._audit.candidates import predict_all

RESAMPLES, INTERVAL = 300, (0.025, 0.975)
SUMMARIES = ("unshifted", "mean", "worst")
# A smaller change in Brier score is not worth a change of model, however certain it is.
WORTHWHILE = 0.005


def row_losses(models: Sequence[Any], X: Any, labels: np.ndarray) -> np.ndarray:
    """Each row's Brier score and 0/1 error, with shape (n_models, 2, n_rows).

    The Brier score is half the squared distance from the probabilities to the true class, so that it runs
    from 0 to 1 with any number of classes. A class that a model never saw has probability 0.
    """
    losses = np.empty((len(models), 2, len(labels)), dtype=np.float32)
    for i, chances in enumerate(predict_all(models, X)):
        position = pd.Index(models[i].classes_).get_indexer(labels)
        true_chance = np.where(position >= 0, chances[np.arange(len(labels)), position], 0)
        losses[i] = ((chances**2).sum(axis=1) - 2 * true_chance + 1) / 2, chances.argmax(axis=1) != position
    return losses


@dataclass(frozen=True)
class Trial:
    """All models on one test table: which rows, their weights, and losses of shape (n_models, 2, n_rows)."""

    rows: np.ndarray
    weights: np.ndarray
    losses: np.ndarray

    @property
    def brier(self) -> np.ndarray:
        return self.losses[:, 0] @ self.weights / self.weights.sum()

    @property
    def error(self) -> np.ndarray:
        return self.losses[:, 1] @ self.weights / self.weights.sum()


@dataclass(frozen=True)
class Evidence:
    """Scores over one set of shifts. `resampled_worst` has a row per resample and a column per model."""

    scores: pd.DataFrame
    resampled_worst: pd.DataFrame

    @classmethod
    def gather(cls, models: pd.Index, unshifted: Trial, shifted: Sequence[Trial], seed: int) -> "Evidence":
        """Every model and shift sees the same resamples of the rows, so that differences are paired."""
        trials = [unshifted, *shifted]
        # The unshifted rows come first, so that their interval is the same beside any shifts.
        rows = pd.Index(np.concatenate([trial.rows for trial in trials])).unique()
        draws = np.random.default_rng(seed).standard_exponential((len(rows), RESAMPLES), dtype=np.float32)

        def resample(trial: Trial) -> np.ndarray:
            own = (draws if np.array_equal(trial.rows, rows) else draws[rows.get_indexer(trial.rows)]).T
            weights = trial.weights.astype(np.float32)
            return own @ (trial.losses[:, 0] * weights).T / (own @ weights)[:, None]

        brier = _summaries(np.array([trial.brier for trial in trials]))
        resampled = _summaries(np.array([resample(trial) for trial in trials], dtype=float))
        scores: dict[str, np.ndarray] = {}
        for name in SUMMARIES:
            low, high = np.quantile(resampled[name], INTERVAL, axis=0)
            scores |= {name: brier[name], f"{name}_low": low, f"{name}_high": high}
        error = _summaries(np.array([trial.error for trial in trials]))
        scores |= {"unshifted_error": error["unshifted"], "worst_error": error["worst"]}
        return cls(pd.DataFrame(scores, index=models), pd.DataFrame(resampled["worst"], columns=models))

    def surely_safer(self, model: str, other: str) -> bool:
        """Whether the whole interval of the difference in worst scores favours `model`."""
        return (self.resampled_worst[other] - self.resampled_worst[model]).quantile(INTERVAL[0]) > 0


def _summaries(scores: np.ndarray) -> dict[str, np.ndarray]:
    """From scores by trial, the unshifted one first. That one can be the worst, too."""
    shifted = scores[1:] if len(scores) > 1 else scores
    return {"unshifted": scores[0], "mean": shifted.mean(axis=0), "worst": scores.max(axis=0)}
