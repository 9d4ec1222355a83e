"""Fit the stable model: find the roles, then the learners."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from stablelearn._core.blocks import Block
from stablelearn._core.progress import track
from stablelearn._core.types import Array, ColumnNames, Estimator, Matrix
from stablelearn._hedge.breaks import Breaks, resample
from stablelearn._hedge.mixture import Hedge, mix
from stablelearn._hedge.weight import minimax_weight, prior_weight
from stablelearn._learners import Fitter, Learner
from stablelearn._learners.blend import fit_blend
from stablelearn._learners.constant import BaseRate
from stablelearn._learners.custom import fit_own, require_weight_support
from stablelearn._learners.importance import MAX_COLUMNS, permutation_importance
from stablelearn._roles.environments import environment_codes, independence_weights
from stablelearn._roles.findings import Findings, investigate
from stablelearn._roles.table import role_table
from stablelearn._tables.learning import LearningSample
from stablelearn._tables.names import find_columns
from stablelearn._tables.splits import Fold, held_rows, make_folds
from stablelearn._tables.target import Target
from stablelearn._tables.training import TrainingSet


class StableFit(NamedTuple):
    """`held` has labels and weights, and in place of `X` the three learners' predictions of those rows.

    They were made without those rows, and have the shape (3, n_rows, n_predicted).
    """

    findings: Findings
    roles: pd.DataFrame
    hedge: Hedge
    held: Block


class _Fitted(NamedTuple):
    """A learner, each column's importance to it, and held-out rows' predictions and marks of resampling."""

    learner: Learner
    held: Array
    importances: Array
    is_resampled: Array


def fit_stable(
    training: TrainingSet, estimator: Estimator | None, stable: ColumnNames, unstable: ColumnNames, seed: int
) -> StableFit:
    """The arguments are those of `StableClassifier`."""
    if estimator is not None:
        require_weight_support(estimator, training.rows.sample(training.learning_size).weight)
    schema, target, *_ = training = training.distinct()
    found = investigate(training, stable, unstable, seed)
    size = training.learning_size
    # A user's estimator may be neither safe in threads nor installed on the workers.
    learning = LearningSample.of(training, one_by_one=estimator is not None)
    sample, at = learning.labels, learning.at
    sites = training.sample_environment(size)
    codes = None if sites is None else environment_codes(sites)[at]
    fit: Fitter = (
        partial(fit_blend, schema, target, seed)
        if estimator is None
        else partial(fit_own, estimator, target.loss, schema, seed)
    )
    breaks = Breaks.of(found, schema.used, find_columns(schema.names, unstable), target.loss)
    rng = np.random.default_rng(seed)
    folds = make_folds(target.strata(sample.y), rng, learning.groups)
    hedge, held = _fit_hedge(fit, learning, folds, target, schema.used, found, breaks, codes, rng)
    return StableFit(found, role_table(found, schema), hedge, held)


def _learn(
    fit: Fitter,
    folds: list[Fold],
    base_rate: Array,
    ranked: Array,
    shares: Array,
    y: Array,
    weight: Array,
    rng: np.random.Generator,
    X: Matrix,
) -> _Fitted:
    """The learner that sees each column of `X` resampled in its share of the rows."""
    at = held_rows(folds)
    if (shares == 1).all():
        held = np.tile(base_rate, (len(at), 1))
        return _Fitted(BaseRate(base_rate), held, np.zeros(len(shares)), np.zeros(len(at), dtype=bool))
    read = ranked[shares[ranked] < 1]
    partly = read[shares[read] > 0]
    resampled, is_resampled = resample(X, partly, shares[partly], rng)
    learner, held = fit(Block(resampled, y, weight), np.flatnonzero(shares < 1), folds)
    importances = permutation_importance(learner.predict, X, read[:MAX_COLUMNS])
    return _Fitted(learner, held, importances, is_resampled[at])


def _fit_hedge(
    fit: Fitter,
    learning: LearningSample,
    folds: list[Fold],
    target: Target,
    used: Array,
    found: Findings,
    breaks: Breaks,
    environment: Array | None,
    rng: np.random.Generator,
) -> tuple[Hedge, Block]:
    sample = learning.labels
    base_rate, at = target.base_rate(sample.y, sample.weight), held_rows(folds)
    # In order of relevance, so that nothing depends on the table's order.
    ranked = found.columns[np.argsort(-found.variates.relevance, kind="stable")]

    weight = sample.weight
    if environment is not None and found.vanishes.any():
        weight = weight * independence_weights(sample._replace(y=target.strata(sample.y)), environment)
    has_hedged = bool(breaks.hedged_shares[used].any())
    wanted = [(1.0 - used, sample.weight)] + [(breaks.hedged_shares, sample.weight)] * has_hedged
    if (breaks.trusted_shares > breaks.hedged_shares).any():
        wanted.append((breaks.trusted_shares, weight))
    streams = rng.spawn(len(wanted)) if learning.is_parallel else [rng] * len(wanted)
    jobs = [
        partial(_learn, fit, folds, base_rate, ranked, shares, sample.y, weights, stream)
        for (shares, weights), stream in zip(wanted, streams, strict=True)
    ]
    learners: list[_Fitted] = list(track(learning.run(jobs), "Fitting learners", len(jobs)))
    ordinary, hedged, trusted = learners[0], learners[has_hedged], learners[-1]

    at = at[: min(len(ordinary.held), len(trusted.held))]
    predictions = np.array([each.held[: len(at)] for each in (ordinary, hedged, trusted)])
    # The hedged learner's error on a resampled row is not that on new rows. The ordinary one's is nearer.
    predictions[1] = np.where(hedged.is_resampled[: len(at), None], predictions[0], predictions[1])
    held = Block(predictions, sample.y[at], sample.weight[at])
    likelihoods = tuple(target.loss.with_noise(target.squared_error(each, held)) for each in predictions[::2])
    mixed = partial(mix, predictions[0], predictions[2], base_rate, losses=likelihoods)
    relevance = np.bincount(found.columns, found.variates.relevance, len(used))
    mixture_weight = prior_weight(breaks, relevance, mixed, sample.weight[at], found.dense)
    if environment is not None:

        def losses(weight: float) -> Array:
            return ((mixed(weight) - target.expand(sample.y[at])) ** 2).sum(axis=1)

        mixture_weight = max(mixture_weight, minimax_weight(losses, weight[at], environment[at]))
    hedge = Hedge(
        ordinary=ordinary.learner,
        hedged=None if hedged is ordinary else hedged.learner,
        trusted=None if trusted is hedged else trusted.learner,
        breaking=breaks.probability,
        is_trusted=breaks.trusted_shares < 1,
        base_rate=base_rate,
        mixture_weight=float(mixture_weight),
        importances=np.array([each.importances for each in (ordinary, hedged, trusted)]),
        losses=likelihoods,
    )
    return hedge, held
