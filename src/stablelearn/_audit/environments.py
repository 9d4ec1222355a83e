"""Real evidence: refit every model without an environment, and score it there."""

from typing import Any

import numpy as np
import pandas as pd

from stablelearn._audit.candidates import fit_all
from stablelearn._audit.sample import MAX_HELD_ROWS, Sample
from stablelearn._audit.scoring import Trial, row_losses
from stablelearn._core.output import listing
from stablelearn._core.progress import track
from stablelearn._core.rearrange import take_rows
from stablelearn.shifts import HoldOutEnvironments

MAX_FOLDS, MIN_ENVIRONMENT_ROWS = 6, 30


def environment_folds(sample: Sample) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows of each fold that leaves something to learn from."""
    splitter = HoldOutEnvironments(sample.environment, max_splits=MAX_FOLDS, min_rows=MIN_ENVIRONMENT_ROWS)
    folds = [
        (train, test)
        for train, test in splitter.split(sample.codes)
        if len(train) >= MIN_ENVIRONMENT_ROWS and np.ptp(sample.codes[train]) > 0
    ]
    if not folds:
        raise ValueError(
            f"No environment can be held out: the rest has under {MIN_ENVIRONMENT_ROWS} rows, or one class."
        )
    return folds


def environment_trials(
    estimators: dict[str, Any], X: Any, sample: Sample, folds: list, rng: np.random.Generator
) -> dict[str, Trial]:
    """One trial per fold, under the names of the environments that it holds out."""
    assert sample.environment is not None
    labels, trials = sample.labels, {}
    for train, test in track(folds, "Holding out environments", len(folds)):
        scored = np.sort(rng.permutation(test)[:MAX_HELD_ROWS])
        models = fit_all(estimators, *sample.training(X, train))
        losses = row_losses(models, take_rows(X, scored), labels[scored])
        name = listing(pd.unique(sample.environment[test]), 3, quoted=False)
        trials[name] = Trial(scored, np.ones(len(scored)), losses)
    return trials
