"""Fit the stable model: find the roles, then the learners."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from stablelearn._core.blocks import Block
from stablelearn._core.types import Array, ColumnNames, Estimator
from stablelearn._hedge.breaks import breaking_probabilities, resample
from stablelearn._hedge.mixture import Hedge, mix
from stablelearn._learners import Fitter, Learner
from stablelearn._learners.blend import fit_blend
from stablelearn._learners.constant import BaseRate
from stablelearn._learners.custom import fit_own, require_weight_support
from stablelearn._learners.importance import MAX_COLUMNS, permutation_importance
from stablelearn._roles.environments import environment_codes, independence_weights
from stablelearn._roles.findings import Findings, investigate
from stablelearn._roles.table import role_table
from stablelearn._tables.names import find_columns
from stablelearn._tables.splits import Fold, held_rows, make_folds
from stablelearn._tables.target import Target
from stablelearn._tables.training import TrainingSet

SUSPECT, DROPPED, ALONE, TOGETHER = 0.15, 0.5, 0.08, 0.3


class StableFit(NamedTuple):
    findings: Findings
    roles: pd.DataFrame
    hedge: Hedge


def fit_stable(
    training: TrainingSet, estimator: Estimator | None, stable: ColumnNames, unstable: ColumnNames, seed: int
) -> StableFit:
    """The arguments are those of `StableClassifier`."""
    if estimator is not None:
        require_weight_support(estimator, training.rows.sample(training.learning_size).weight)
    schema, target, rows, *_ = training = training.distinct()
    found = investigate(training, stable, unstable, seed)
    roles = role_table(found, schema)
    size = training.learning_size
    sample, at = target.learnable_rows(rows.sample(size))
    sites = training.sample_environment(size)
    codes = None if sites is None else environment_codes(sites)[at]
    fit: Fitter = (
        partial(fit_blend, schema, target, seed)
        if estimator is None
        else partial(fit_own, estimator, schema, seed)
    )
    breaking = np.zeros(len(schema.used))
    breaking[found.columns] = breaking_probabilities(found)
    breaking[find_columns(schema.names, unstable)] = 1
    rng, groups = np.random.default_rng(seed), training.sample_groups(size)
    folds = make_folds(target.strata(sample.y), rng, None if groups is None else groups[at])
    hedge = _fit_hedge(fit, sample, folds, target, schema.used, found, breaking, codes, rng)
    return StableFit(found, roles, hedge)


def _fit_hedge(
    fit: Fitter,
    sample: Block,
    folds: list[Fold],
    target: Target,
    used: Array,
    found: Findings,
    breaking: Array,
    environment: Array | None,
    rng: np.random.Generator,
) -> Hedge:
    base_rate = target.base_rate(sample.y, sample.weight)
    # In order of relevance, so that nothing depends on the table's order.
    ranked = found.columns[np.argsort(-found.variates.relevance, kind="stable")]
    is_kept = used & ~np.isin(np.arange(len(used)), found.columns[found.dismissed])
    is_trusted, suspects = is_kept & (breaking < DROPPED), ranked[(is_kept & (breaking > SUSPECT))[ranked]]

    def learn(reads: Array, shares: Array, weight: Array) -> tuple[Learner, Array, Array]:
        if not reads.any():
            return BaseRate(base_rate), np.tile(base_rate, (len(held_rows(folds)), 1)), np.zeros(len(used))
        partly = suspects[(reads * shares)[suspects] > 0]
        rows = Block(resample(sample.X, partly, shares[partly], rng), sample.y, weight)
        learner, held = fit(rows, np.flatnonzero(reads), folds)
        return (
            learner,
            held,
            permutation_importance(learner.predict, sample.X, ranked[reads[ranked]][:MAX_COLUMNS]),
        )

    weight, mixture_weight = sample.weight, TOGETHER
    ordinary = hedged = learn(used, 0 * breaking, weight)
    if suspects.size or found.dismissed.any():
        hedged = learn(is_kept, ALONE * breaking, weight)
    trusted = hedged
    if environment is not None and found.vanishes.any():
        weight = weight * independence_weights(sample, environment)
    if (breaking[is_kept] > SUSPECT).any():
        trusted = learn(is_trusted, breaking, weight)
    if environment is not None:
        at = held_rows(folds)[: min(len(hedged[1]), len(trusted[1]))]
        held = Block(None, sample.y[at], weight[at])
        seen = _best_in_worst_environment(
            hedged[1][: len(at)], trusted[1][: len(at)], base_rate, held, environment[at]
        )
        # A link that the known environments can undo, a new one can reverse.
        odds = seen / (1 - seen) * (3 if found.vanishes.any() else 1)
        mixture_weight = max(mixture_weight, odds / (1 + odds))
    return Hedge(
        ordinary[0],
        None if hedged is ordinary else hedged[0],
        None if trusted is hedged else trusted[0],
        breaking,
        is_trusted,
        base_rate,
        float(mixture_weight),
        np.array([ordinary[2], hedged[2], trusted[2]]),
    )


def _best_in_worst_environment(
    ordinary: np.ndarray, trusted: np.ndarray, class_shares: np.ndarray, held: Block, environment: np.ndarray
) -> float:
    """The share whose Brier score on held-out rows is closest to the best in every environment."""
    truth = np.eye(len(class_shares))[held.y]
    sizes = np.maximum(np.bincount(environment, held.weight), 1e-12)
    shares = np.linspace(0.05, 0.95, 19)
    errors = [((mix(ordinary, trusted, class_shares, share) - truth) ** 2).sum(axis=1) for share in shares]
    scores = np.array([np.bincount(environment, held.weight * error) / sizes for error in errors])
    judged = np.bincount(environment) >= min(30, np.bincount(environment).max())
    # As regret, so that an environment which is merely noisy does not decide.
    return shares[(scores - scores.min(axis=0))[:, judged].max(axis=1).argmin()]
