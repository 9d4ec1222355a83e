"""What-if evidence: score fitted models on the held-out rows, under shifts of the influential columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stablelearn._audit.candidates import adapts
from stablelearn._audit.evidence import WORTHWHILE, Evidence, Trial
from stablelearn._audit.panel import Panel
from stablelearn._audit.sample import Sample
from stablelearn._audit.scoring import Bootstrap, calibration_error, interval, reliability, row_aucs
from stablelearn._audit.stress import (
    BIAS_RATES,
    CUT,
    Link,
    Shift,
    cut,
    further_shifts,
    joint_shifts,
)
from stablelearn._core.progress import track
from stablelearn._core.rearrange import borrow
from stablelearn._core.types import Array, Table
from stablelearn._tables.names import column_names
from stablelearn.shifts import go_missing

# Every influential column is cut loose. At most this many, those whose cut hurts most, get the other shifts.
MAX_FULLY_SHIFTED = 8
# Assignments of roles to the columns that the worst case is averaged over. This many resolve 1%.
N_WORLDS = 100
LIKELY = 0.5


@dataclass(frozen=True)
class HeldRows:
    """The sample's held-out rows `X`, in the form that the panel reads."""

    panel: Panel
    X: Table
    sample: Sample

    @cached_property
    def predictions(self) -> list[Array]:
        return list(self.panel.predict(self.X, self.weight))

    @cached_property
    def unshifted(self) -> Trial:
        return Trial(
            np.flatnonzero(self.sample.held), self.weight, self.panel.losses(self.predictions, self.y)
        )

    @property
    def y(self) -> Array:
        return self.sample.y[self.sample.held]

    @property
    def weight(self) -> Array:
        return self.sample.weight[self.sample.held]

    @cached_property
    def reliabilities(self) -> dict[Hashable, pd.DataFrame]:
        truth = self.sample.target.expand(self.y)
        pairs = zip(self.panel.names, self.predictions, strict=True)
        return {name: reliability(predictions, truth, self.weight) for name, predictions in pairs}

    def with_figures(self, evidence: Evidence, seed: int) -> Evidence:
        """Some models' evidence, and their AUC and calibration error with no shift."""
        models, truth, bins = evidence.scores.index, self.sample.target.expand(self.y), self.reliabilities
        at = self.panel.names.get_indexer(models)
        aucs = np.array([row_aucs(self.predictions[i], truth, self.weight) for i in at])
        resampled = Bootstrap.of(self.sample.groups[self.sample.held], seed).means(aucs, self.weight)
        low, high = interval(resampled).clip(0, 1)
        scores = evidence.scores.assign(
            auc=np.average(aucs, axis=1, weights=self.weight),
            auc_low=low,
            auc_high=high,
            calibration_error=[calibration_error(bins[name]) for name in models],
        )
        return replace(
            evidence,
            scores=scores,
            resampled=evidence.resampled | {"auc": pd.DataFrame(resampled, columns=models)},
        )

    def under(self, shift: Shift, positions: list[int]) -> Trial:
        if shift.factors is not None:
            return self.reweighted(shift.factors)
        if shift.donors is not None:
            return self.rewritten(borrow(self.X, positions, shift.donors))
        gappy = go_missing(self.X, [column_names(self.X)[j] for j in positions])
        return replace(self.unshifted, losses=self._losses_with_gaps(self.panel, gappy))

    def rewritten(self, X: Table) -> Trial:
        return replace(self.unshifted, losses=self.panel.losses(self.panel.predict(X, self.weight), self.y))

    def reweighted(self, factors: Array) -> Trial:
        """The same rows get the same predictions, except from a model that adapts to their mix."""
        weights, losses, adapting = self.weight * factors, self.unshifted.losses, self.panel.where(adapts)
        if adapting.models:
            losses = losses.copy()
            at = self.panel.names.get_indexer(adapting.names)
            losses[at] = adapting.losses(adapting.predict(self.X, weights), self.y)
        return Trial(self.unshifted.rows, weights, losses)

    def _losses_with_gaps(self, panel: Panel, X: Table) -> Array:
        """Many estimators refuse gaps. That is a finding about them, and no reason to stop."""
        try:
            return panel.losses(panel.predict(X, self.weight), self.y)
        except ValueError:
            if len(panel.models) == 1:
                return np.array([np.full_like(self.unshifted.losses[-1], np.nan), self.unshifted.losses[-1]])
            alone = (replace(panel, models={name: model}) for name, model in panel.models.items())
            return np.array(
                [*(self._losses_with_gaps(one, X)[0] for one in alone), self.unshifted.losses[-1]]
            )


def stress(
    held: HeldRows, positions: Sequence[int], roles: pd.DataFrame, rng: np.random.Generator
) -> "Outcome":
    """Shift the columns at `positions`, whose rows in `roles` say how plausible each shift is."""
    names, unshifted = held.sample.schema.names, held.unshifted.score
    by_column = {}
    for j in track(positions, "Cutting columns loose", len(positions)):
        shift = cut(names[j], roles.iloc[j], held.weight, rng)
        by_column[j] = [(shift, held.under(shift, [j]))]
    harm = {j: (by_column[j][0][1].score - unshifted).max() for j in positions}
    # Reversing a link costs about twice what cutting it does.
    harmful = [j for j in sorted(harm, key=lambda j: -harm[j]) if 2 * harm[j] >= WORTHWHILE * unshifted[-1]]
    links = {j: Link.learn(held.sample, j) for j in harmful[:MAX_FULLY_SHIFTED]}
    for j in track(links, "Shifting columns", len(links)):
        shifts = further_shifts(names[j], roles.iloc[j], links[j], rng)
        by_column[j] += [(shift, held.under(shift, [j])) for shift in shifts]
    trials = [pair for pairs in by_column.values() for pair in pairs]

    suspects = [j for j in positions if roles["breaking"].iloc[j] >= LIKELY]
    if 1 < len(suspects) < len(positions):
        shifts = joint_shifts(roles.iloc[suspects], Link.learn(held.sample, suspects[0]), rng)
        trials += [(shift, held.under(shift, suspects)) for shift in shifts]
    return Outcome(held, trials, {names[j]: link for j, link in links.items()})


@dataclass(frozen=True)
class Outcome:
    """Every model's losses under each shift, and the links of the columns that got every kind."""

    held: HeldRows
    trials: list[tuple[Shift, Trial]]
    links: dict[Hashable, Link]

    def evidence(self, models: pd.Index, seed: int) -> Evidence:
        counted = [(shift, trial) for shift, trial in self.trials if shift.plausibility > 0]
        # One draw settles a column's role in a world, and with it all of that column's shifts. The draws are
        # a Latin hypercube, so each shift is possible in just the share of worlds that its plausibility says.
        rng, grid = np.random.default_rng(seed), (np.arange(N_WORLDS) + 0.5) / N_WORLDS
        draws = {shift.column: rng.permutation(grid) for shift, _ in counted}
        possible = np.array([draws[shift.column] < shift.plausibility for shift, _ in counted], dtype=bool)
        at = self.held.panel.names.get_indexer(models)
        trials = [self.held.unshifted.of(at), *(trial.of(at) for _, trial in counted)]
        return Evidence.gather(
            models, trials, possible.reshape(-1, N_WORLDS).T, self.held.sample.groups, seed
        )

    def table(self) -> pd.DataFrame:
        scores = [trial.score for _, trial in self.trials]
        return pd.DataFrame(scores, self.plausibility().index, self.held.panel.names, float)

    def plausibility(self) -> pd.Series:
        keys = [(shift.kind, shift.column, shift.setting, shift.plausibility > 0) for shift, _ in self.trials]
        index = pd.MultiIndex.from_tuples(keys, names=["kind", "column", "setting", "counted"])
        return pd.Series([shift.plausibility for shift, _ in self.trials], index, float, "plausibility")

    def fragility(self, model: str, seed: int) -> tuple[pd.DataFrame, list[Hashable]]:
        """What each cut costs, in order of expected harm to `model`; and the likely cuts that clearly do."""
        names, unshifted = self.held.panel.names, self.held.unshifted
        at, bootstrap = names.get_loc(model), Bootstrap.of(self.held.sample.groups[unshifted.rows], seed)
        cuts = [
            (shift, trial, trial.score - unshifted.score) for shift, trial in self.trials if shift.kind == CUT
        ]
        cuts.sort(key=lambda cut: -cut[0].plausibility * cut[2][at])
        fragile = []
        for shift, trial, rise in cuts:
            resampled = bootstrap.means((trial.losses - unshifted.losses)[[at], 0], unshifted.weights)
            is_clear = rise[at] >= WORTHWHILE * unshifted.score[-1] and interval(resampled)[0] > 0
            if shift.plausibility >= LIKELY and is_clear:
                fragile.append(shift.column)
        index = pd.Index([shift.column for shift, *_ in cuts], name="column", tupleize_cols=False)
        return pd.DataFrame([rise for *_, rise in cuts], index, names, float), fragile

    def bias_curve(self, column: Hashable) -> pd.DataFrame:
        scores = [self.held.reweighted(self.links[column].factors(rate)).score for rate in BIAS_RATES]
        return pd.DataFrame(scores, pd.Index(BIAS_RATES, name="rate"), self.held.panel.names)
