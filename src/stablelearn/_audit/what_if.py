"""What-if evidence: score fitted models on the held-out rows, under each shift of each influential column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stablelearn._audit.sample import Sample
from stablelearn._audit.scoring import WORTHWHILE, Evidence, Trial, row_losses
from stablelearn._audit.stress import BIAS_RATES, CUT, MISSING, TOGETHER, Link, Shift, shifts_of
from stablelearn._core.progress import track
from stablelearn._core.rearrange import borrow, take_rows
from stablelearn._tables.names import column_names
from stablelearn.shifts import cut_loose, go_missing


def stress(
    models: dict[Any, Any],
    X: Any,
    sample: Sample,
    positions: Sequence[int],
    causes: set,
    rng: np.random.Generator,
) -> "Outcome":
    """Shift each column at `positions` in the held-out rows of `X`, and score the models."""
    fitted, schema, rows = list(models.values()), sample.schema, np.flatnonzero(sample.held)
    X, labels = take_rows(X, rows), sample.labels[rows]
    unshifted = Trial(rows, np.ones(len(rows)), row_losses(fitted, X, labels))
    links, trials, own = {}, [], column_names(X)
    for j in track(positions, "Shifting columns", len(positions)):
        name = schema.names[j]
        link = links[name] = Link.learn(sample.column(j), schema.n_levels[j] > 0, sample.codes, sample.held)
        shifts = list(shifts_of(name, link, name in causes, rng))
        donors = np.array([shift.donors for shift in shifts if shift.donors is not None])
        rewritten = iter(_rewritten_losses(fitted, X, labels, j, link.values, donors, unshifted.losses))
        for shift in shifts:
            if shift.weights is not None:
                trial = replace(unshifted, weights=shift.weights)
            elif shift.kind == MISSING:
                trial = replace(unshifted, losses=_losses_with_gaps(fitted, go_missing(X, [own[j]]), labels))
            else:
                trial = replace(unshifted, losses=next(rewritten))
            trials.append((shift, trial))
    others = [own[j] for j in positions if schema.names[j] not in causes]
    if 1 < len(others) < len(links):
        losses = row_losses(fitted, cut_loose(X, others, random_state=rng), labels)
        trials.append(
            (Shift(TOGETHER, f"{len(others)} columns", "", True), replace(unshifted, losses=losses))
        )
    return Outcome(pd.Index(list(models), name="model"), unshifted, trials, links)


def _rewritten_losses(
    models: list,
    X: Any,
    labels: np.ndarray,
    position: int,
    values: np.ndarray,
    donors: np.ndarray,
    unshifted: np.ndarray,
) -> np.ndarray:
    """The losses under each row of `donors`. A row meets each new value once, however many shifts give it."""
    n_rows, changed = len(values), values[donors] != values
    losses = np.repeat(unshifted[:, :, None], len(donors), axis=2)
    if changed.any():
        meetings = (values[donors] * n_rows + np.arange(n_rows))[changed]
        distinct, first, inverse = np.unique(meetings, return_index=True, return_inverse=True)
        rows = distinct % n_rows
        table = borrow(X, [position], donors[changed][first], rows)
        losses[:, :, changed] = row_losses(models, table, labels[rows])[:, :, inverse]
    return np.moveaxis(losses, 2, 0)


def _losses_with_gaps(models: list, X: Any, labels: np.ndarray) -> np.ndarray:
    """Many estimators refuse gaps. That is a finding about them, and no reason to stop."""
    try:
        return row_losses(models, X, labels)
    except ValueError:
        if len(models) == 1:
            return np.full((1, 2, len(labels)), np.nan)
        return np.concatenate([_losses_with_gaps([model], X, labels) for model in models])


@dataclass(frozen=True)
class Outcome:
    """Every model's losses with no shift, and under each shift."""

    models: pd.Index
    unshifted: Trial
    trials: list[tuple[Shift, Trial]]
    links: dict[Any, Link]

    def of(self, models: pd.Index) -> "Outcome":
        """The part that concerns some of the models."""
        at = self.models.get_indexer(models)
        trials = [(shift, replace(trial, losses=trial.losses[at])) for shift, trial in self.trials]
        return Outcome(models, replace(self.unshifted, losses=self.unshifted.losses[at]), trials, self.links)

    def evidence(self, seed: int) -> Evidence:
        counted = [trial for shift, trial in self.trials if shift.counted]
        return Evidence.gather(self.models, self.unshifted, counted, seed)

    def table(self) -> pd.DataFrame:
        keys = [(shift.kind, shift.column, shift.setting, shift.counted) for shift, _ in self.trials]
        index = pd.MultiIndex.from_tuples(keys, names=["kind", "column", "setting", "counted"])
        return pd.DataFrame([trial.brier for _, trial in self.trials], index, self.models, float)

    def fragility(self, model: str) -> tuple[pd.DataFrame, list]:
        """What each cut costs, in order of harm to `model`; and the columns that clearly harm it."""
        at = self.models.get_loc(model)
        cuts = [(shift, trial) for shift, trial in self.trials if shift.kind == CUT]
        cuts.sort(key=lambda cut: (cut[0].counted, cut[1].brier[at]), reverse=True)
        fragile = []
        for shift, trial in cuts:
            rise = trial.losses[at, 0] - self.unshifted.losses[at, 0]
            if shift.counted and rise.mean() >= max(WORTHWHILE, 2 * rise.std() / len(rise) ** 0.5):
                fragile.append(shift.column)
        index = pd.Index([shift.column for shift, _ in cuts], name="column", tupleize_cols=False)
        rises = [trial.brier - self.unshifted.brier for _, trial in cuts]
        return pd.DataFrame(rises, index, self.models, float), fragile

    def bias_curve(self, column: Any) -> pd.DataFrame:
        link = self.links[column]
        scores = [replace(self.unshifted, weights=link.weights(rate)).brier for rate in BIAS_RATES]
        return pd.DataFrame(scores, pd.Index(BIAS_RATES, name="rate"), self.models)
