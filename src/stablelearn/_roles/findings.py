"""Put the search, the fitted step, the tests of contribution and the user's knowledge together."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from stablelearn._core.types import Array, ColumnNames
from stablelearn._roles.contributions import (
    Residuals,
    TreeTest,
    is_testable,
    judge_contributions,
    testing_rows,
)
from stablelearn._roles.environments import ENVIRONMENT_ROWS, Environments, environment_codes
from stablelearn._roles.evidence import (
    MAX_PREDICTORS,
    ByClass,
    copies_of_prediction,
    gather_evidence,
    of_recording,
    tested_columns,
)
from stablelearn._roles.fitted_step import Places, shipped_coefficients, weigh_evidence
from stablelearn._roles.product_rule import Predictors
from stablelearn._roles.purer_class import PurerClass
from stablelearn._roles.scores import Moments, sum_moments
from stablelearn._roles.search import search
from stablelearn._roles.variates import NEAR_VARIABLES, Variates
from stablelearn._tables.leakage import find_leaks
from stablelearn._tables.names import find_columns
from stablelearn._tables.training import TrainingSet

# A hint settles its own column's role. In orienting the others, clear evidence outweighs it.
HINT_LOG_ODDS = 6
# No column is dismissed while its chance of being a direct cause or effect is above this.
DOUBT = 0.25
# With fewer rows the data is not asked for any role.
MIN_ROWS = 100
# With fewer rows than this, a cause worth a hundredth of the label's variance is missed over a third of the
# time, so no column is dismissed.
DISMISSAL_ROWS = 500
# From this probability, a stand-in casts doubt on the columns that have its sources.
LIKELY_STAND_IN = 0.3
# Curved links leave a partial correlation of about this where a graph implies none.
STRAY_TIE = 0.1


class Examination(NamedTuple):
    """What the rows show of the searched columns, before it is weighed. `variates` ignores environments."""

    variates: Variates
    evidence: pd.DataFrame
    path: Array
    trees: TreeTest
    residuals: Residuals
    varies: Array
    vanishes: Array


@dataclass(frozen=True)
class Findings:
    """What is known of each searched column; arrays follow the order of `columns`.

    `path[a, b]` is the probability that column a affects b. `varies` runs from 0, where a column's link with
    the label is the same in all environments, to 1. `vanishes` marks links that exist only between
    environments. `contributes` marks the columns that surely add to the others' prediction of the label, and
    `dismissed` those that add nothing; a column may be neither. `unstable` includes the `leaks`, which
    give the label away. `dense` is the probability that hidden factors tie the table's columns together.
    """

    moments: Moments
    variates: Variates
    places: Places
    path: Array
    contributes: Array
    dismissed: Array
    varies: Array
    vanishes: Array
    stable: Array
    unstable: Array
    leaks: Array
    dense: float

    @property
    def columns(self) -> Array:
        return self.moments.scores.columns

    @property
    def cause(self) -> Array:
        return self.places.cause

    @property
    def effect(self) -> Array:
        return self.places.selection_effect + self.places.direct_effect + self.places.indirect_effect


def examine(
    training: TrainingSet, moments: Moments, hints: Array, seed: int, is_read: Array | None = None
) -> Examination:
    """`hints` is 1 for a searched column that is named as stable, -1 for an unstable one, and else 0.

    `is_read` marks the searched columns that the trees may use, by default all.
    """
    n_columns, rng, scores = len(hints), np.random.default_rng(seed), moments.scores
    plain = variates = Variates.of(moments.covariance, moments.owner, moments.n)
    varies, vanishes = np.zeros(n_columns), np.zeros(n_columns, dtype=bool)
    if (environment := training.sample_environment(ENVIRONMENT_ROWS)) is not None:
        sample = training.rows.sample(ENVIRONMENT_ROWS)
        variates, varies, vanishes = Environments.of(
            moments, training.target, sample, environment_codes(environment)
        )
    twin = variates.twin[:n_columns]
    earliness = HINT_LOG_ODDS * np.bincount(twin, hints, variates.label + 1)
    graphed = variates.ranked[~np.isin(variates.ranked, copies_of_prediction(variates, n_columns))]
    posterior = search(variates, graphed, earliness, None if environment is None else n_columns, rng)

    rows, groups = testing_rows(training)
    is_read = np.ones(n_columns, dtype=bool) if is_read is None else is_read
    trees = TreeTest.fit(training, rows, groups, scores.columns, is_read, rng)
    Z = scores.transform(rows.X) @ plain.basis[: len(scores.owner), : plain.starts[-2]].astype(np.float32)
    residuals, purer, in_purer = Residuals.of(trees, Z, plain), PurerClass(), None
    if training.target.n_predicted == 2 and plain.widths[-1] == 1:
        purer = PurerClass.of(plain, tested_columns(plain, n_columns)[1], rows._replace(X=Z))
    if purer.variates is not None:
        earliness = np.r_[earliness[:n_columns], 0]
        in_purer = search(purer.variates, plain.ranked[:NEAR_VARIABLES], earliness, None, rng)
    evidence = gather_evidence(
        variates, posterior, trees, residuals.interaction, ByClass(purer.chi_square, in_purer)
    ).assign(**of_recording(moments))
    return Examination(
        plain, evidence, posterior.path[np.ix_(twin, twin)], trees, residuals, varies, vanishes
    )


def _given_stand_ins(places: Places, variates: Variates) -> Places:
    """A stand-in copies the sum of the causes, so given the label and the rest it has no tie with an effect.

    A column that has one is a term of that sum. This tells causes that move together from effects.
    """
    tested = variates.ranked[variates.linked[-1, variates.ranked]][:MAX_PREDICTORS]
    stand_in = places.stand_in[tested] > 0.5
    ties = np.bincount(tested, Predictors.of(variates, tested).ties_with(stand_in), len(places.cause))
    return places.with_effects_as_causes(
        np.exp(-(ties[variates.twin[:-1]] ** 2) / (STRAY_TIE**2 + 1 / variates.n) / 2)
    )


def _with_siblings(places: Places, path: Array) -> Places:
    """A column that follows from the same columns as a likely stand-in is likely to be one too.

    The sensor that is closest to the label would otherwise pass for its cause, and hide the real ones.
    """
    likely = np.flatnonzero(places.stand_in > LIKELY_STAND_IN)
    # Whether one stand-in follows from another shows nothing.
    sources = np.delete(path, likely, axis=0) > 0.5
    n_sources = sources[:, likely].sum(axis=0)
    shared = (sources.T * 1.0) @ sources[:, likely] / n_sources.clip(1) * (n_sources > 1)
    shared[likely, np.arange(len(likely))] = 0
    kept = (1 - (shared > 0.5) * places.stand_in[likely]).prod(axis=1)
    stand_in = places.stand_in + (1 - kept) * (places.cause + places.other)
    return places._replace(cause=kept * places.cause, stand_in=stand_in, other=kept * places.other)


def investigate(training: TrainingSet, stable: ColumnNames, unstable: ColumnNames, seed: int) -> Findings:
    schema, target, rows, *_ = training
    named_stable, named_unstable = find_columns(schema.names, stable), find_columns(schema.names, unstable)
    for j in np.intersect1d(named_stable, named_unstable):
        raise ValueError(f"Column {schema.names[j]!r} is named as both stable and unstable.")
    moments = sum_moments(rows, schema, target, np.union1d(named_stable, named_unstable))
    moments = replace(moments, n=moments.n / training.design_effect())
    is_stable, is_unstable = (
        np.isin(moments.scores.columns, named) for named in (named_stable, named_unstable)
    )
    # Beside a leak no other column would seem to matter, so they are examined without it.
    leaks = np.isin(moments.scores.columns, [*find_leaks(rows, target, schema)]) & ~is_stable
    leaks &= not leaks.all()
    seen = examine(training, moments.without(leaks), is_stable * 1 - is_unstable, seed, ~leaks)
    is_unstable = is_unstable | leaks

    inferred, dense = weigh_evidence(seen.evidence, shipped_coefficients(target.task))
    if len(seen.variates.ranked) < 2:
        # A direction shows only in how a column goes with others, and every simulated world had some.
        either = (1 - inferred.other) / 2
        inferred = Places(*np.zeros(np.shape(inferred)))._replace(
            cause=either, direct_effect=either, other=inferred.other
        )
    # Classes hide most of the causes' sum, so the ties given a stand-in can be tested only for a quantity.
    if target.task == "classification":
        inferred = _with_siblings(inferred, seen.path)
    elif (inferred.stand_in > 0.5).any():
        inferred = _given_stand_ins(inferred, seen.variates)
    known = Places(*np.zeros(np.shape(inferred)))._replace(cause=is_stable, direct_effect=is_unstable)
    places = Places(*np.where(is_stable | is_unstable, known, inferred))
    is_minor = (places.next_to_label < DOUBT) & (places.stand_in + places.other > 0.5)
    is_seen = is_testable(schema.n_levels[moments.scores.columns], len(seen.trees.sample.y))
    candidates = is_minor & is_seen & (moments.n >= DISMISSAL_ROWS)
    contributes, dismissed = judge_contributions(
        candidates, places.next_to_label, seen.variates, seen.trees, seen.residuals
    )
    return Findings(
        moments=moments,
        variates=Variates.of(moments.covariance, moments.owner, moments.n) if leaks.any() else seen.variates,
        places=places,
        path=seen.path,
        contributes=contributes,
        dismissed=dismissed,
        varies=seen.varies,
        vanishes=seen.vanishes,
        stable=is_stable,
        unstable=is_unstable,
        leaks=leaks,
        dense=dense,
    )
