"""Fit the stable model: find the roles, then the learners."""

from functools import partial
from typing import NamedTuple

import pandas as pd

from stablelearn._core.types import ColumnNames, Estimator
from stablelearn._hedge.mixture import Hedge, fit_hedge
from stablelearn._learners import Fitter
from stablelearn._learners.blend import fit_blend
from stablelearn._learners.custom import fit_own, require_weight_support
from stablelearn._roles.environments import environment_codes
from stablelearn._roles.findings import Findings, investigate
from stablelearn._roles.table import role_table
from stablelearn._tables.names import find_columns
from stablelearn._tables.training import TrainingSet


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
    schema, target, rows, _ = training = training.distinct()
    found = investigate(training, stable, unstable, seed)
    size = training.learning_size
    sample, at = target.learnable_rows(rows.sample(size))
    sites = training.sample_environment(size)
    codes = None if sites is None else environment_codes(sites)[at]
    fit: Fitter = (
        partial(fit_blend, schema, target, seed)
        if estimator is None
        else partial(fit_own, estimator, schema, seed)
    )
    hedge = fit_hedge(fit, sample, schema, target, found, find_columns(schema.names, unstable), codes, seed)
    return StableFit(found, role_table(found, schema), hedge)
