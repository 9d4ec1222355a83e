"""Real evidence: refit every model without an environment, and score it there."""

import numpy as np
import pandas as pd

from stablelearn._audit.candidates import Candidates
from stablelearn._audit.evidence import Evidence, Trial
from stablelearn._audit.panel import Panel
from stablelearn._audit.sample import MAX_HELD_ROWS, Sample
from stablelearn._core.output import listing
from stablelearn._core.progress import track
from stablelearn._core.rearrange import take_rows
from stablelearn._core.types import Table
from stablelearn._tables.splits import Fold
from stablelearn.shifts import HoldOutEnvironments

MAX_FOLDS, MIN_ENVIRONMENT_ROWS = 6, 30


def environment_folds(sample: Sample) -> list[Fold]:
    """The folds that leave something to learn from, and to score."""
    splitter = HoldOutEnvironments(sample.environment, max_splits=MAX_FOLDS, min_rows=MIN_ENVIRONMENT_ROWS)
    folds = [_with_whole_groups(Fold(*rows), sample) for rows in splitter.split(sample.y)]
    folds = [
        fold
        for fold in folds
        if len(fold.training) >= MIN_ENVIRONMENT_ROWS
        and np.ptp(sample.y[fold.training]) > 0
        and len(fold.held)
    ]
    if not folds:
        raise ValueError(
            f"No environment can be held out: the rest has under {MIN_ENVIRONMENT_ROWS} rows, or one class."
        )
    return folds


def _with_whole_groups(fold: Fold, sample: Sample) -> Fold:
    """A group with rows on both sides keeps those on the side that it has in the sample's own split."""
    divided = np.isin(sample.groups, np.intersect1d(*(sample.groups[rows] for rows in fold)))
    return Fold(
        fold.training[~(divided & sample.held)[fold.training]],
        fold.held[~(divided & ~sample.held)[fold.held]],
    )


def environment_trials(
    candidates: Candidates, X: Table, sample: Sample, folds: list[Fold], rng: np.random.Generator
) -> dict[str, Trial]:
    """One trial per fold, under the names of the environments that it holds out."""
    if sample.environment is None:
        return {}
    trials = {}
    for fold in track(folds, "Holding out environments", len(folds)):
        panel = Panel.fit(candidates, X, sample, fold.training)
        scored = np.sort(rng.permutation(fold.held)[:MAX_HELD_ROWS])
        weights = sample.weight[scored]
        losses = panel.losses(panel.predict(take_rows(X, scored), weights), sample.y[scored])
        name = listing(pd.unique(sample.environment[fold.held]), 3, quoted=False)
        trials[name] = Trial(scored, weights, losses)
    return trials


def real_evidence(
    models: pd.Index, unshifted: Trial, trials: dict[str, Trial], sample: Sample, seed: int
) -> Evidence:
    """These shifts happened, so all of them are possible."""
    possible = np.ones((1, len(trials)), dtype=bool)
    return Evidence.gather(models, [unshifted, *trials.values()], possible, sample.groups, seed)


def environment_table(models: pd.Index, trials: dict[str, Trial]) -> pd.DataFrame:
    return pd.DataFrame(
        [trial.score for trial in trials.values()], pd.Index(trials, name="environment"), models
    )
