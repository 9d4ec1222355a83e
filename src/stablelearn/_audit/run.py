"""Run an audit: split the rows, fit the models, shift the held-out rows, and judge."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from stablelearn._audit.candidates import (
    at_robustness,
    default_estimators,
    encoded_once,
    fit_all,
    is_ordinary,
    named_estimators,
)
from stablelearn._audit.environments import environment_folds, environment_trials
from stablelearn._audit.influence import influential_columns
from stablelearn._audit.notes import data_warnings
from stablelearn._audit.result import Audit
from stablelearn._audit.sample import Sample
from stablelearn._audit.scoring import SUMMARIES, Evidence
from stablelearn._audit.verdict import choose, judge
from stablelearn._audit.what_if import stress
from stablelearn._core.exceptions import LeakageWarning, StableLearnWarning
from stablelearn._core.output import listing
from stablelearn._core.progress import watching
from stablelearn._core.rearrange import take_columns, take_rows
from stablelearn._core.types import ColumnNames, Seed, Table, Vector
from stablelearn._estimators.crlr import CRLRClassifier
from stablelearn._estimators.crlvq import CRLVQClassifier, relevance_path
from stablelearn._estimators.stable import StableClassifier
from stablelearn._roles import discover_roles

PROBE_ROWS, RELEVANCE_ROWS, MAX_STRESSED = 300, 5_000, 24
ROBUSTNESS = pd.Index([0, 0.25, 0.5, 0.75, 1], name="robustness")


def audit(
    X: Table,
    y: Vector,
    *,
    environment: Vector = None,
    estimators: Any = None,
    stable: ColumnNames = None,
    unstable: ColumnNames = None,
    max_rows: int = 50_000,
    random_state: Seed = 0,
) -> Audit:
    """Show, from training data alone, what a shift would cost each model, and which model to use.

    The models are fitted on 70% of the rows, and scored on the rest (5,000 at most): as they are, and with
    each influential column shifted in turn. No model is scored on a row that it has seen.

    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        A raw table.
    y : array-like of shape (n_rows,)
        Its labels.
    environment : array-like of shape (n_rows,) or column name, optional
        Each row's site or period. Each is held out in turn, and this real evidence then decides the verdict.
        A column named here is not used as a feature.
    estimators : dict of str to classifier, or list of classifiers, optional
        Your own models, in place of logistic regression, boosted trees, CRLR, Causal-RLVQ and
        `StableClassifier`. They get `X` as it is, need ``predict_proba``, and are cloned before fitting.
    stable, unstable : list of column names, optional
        What you know of the columns, as for `discover_roles`.
    max_rows : int, default=50000
        A larger table is sampled down to this size, and the result says so.
    random_state : int, default=0
        Seed.

    Returns
    -------
    Audit

    Examples
    --------
    >>> from stablelearn import audit, datasets
    >>> X, y, _ = datasets.make_lucas(3000, random_state=0)
    >>> audit(X, y).fragile[0]
    'Coughing'
    """
    rng = np.random.default_rng(random_state)
    seed = int(rng.integers(2**31))
    knowledge: dict[str, Any] = {"stable": stable, "unstable": unstable, "random_state": seed}
    candidates = default_estimators(**knowledge) if estimators is None else named_estimators(estimators)
    names = pd.Index(list(candidates), name="model")
    ordinary = [name for name in names if is_ordinary(candidates[name])]
    sample = Sample.draw(X, y, environment, max_rows, rng)
    folds = [] if environment is None else environment_folds(sample)
    table = sample.typed() if estimators is None else sample.X
    seen, used = rng.permutation(np.flatnonzero(~sample.held)), np.flatnonzero(sample.schema.used).tolist()

    with _noting_warnings() as caught:
        training_X, training_y, sites = sample.training(table, seen)
        models = fit_all(candidates, training_X, training_y, sites)
        if estimators is None:
            roles = _first(models, StableClassifier).roles_
        else:
            roles = discover_roles(training_X, training_y, environment=sites, **knowledge)
        places = environment_trials(candidates, table, sample, folds, rng) if folds else {}
    notes = [*dict.fromkeys(str(warning.message) for warning in caught), *data_warnings(sample)]

    models, readable = encoded_once(models, table) if estimators is None else (models, table)
    influential = influential_columns(models, take_rows(readable, seen[:PROBE_ROWS]), used, rng)
    if len(influential) > MAX_STRESSED:
        notes.append(f"Many columns move the predictions. Only the {MAX_STRESSED} strongest were shifted.")
        influential = influential[:MAX_STRESSED]
    hedged, balanced = _first(models, StableClassifier), _first(models, CRLRClassifier)
    contestants = dict(zip(names, models, strict=True))
    contestants |= {level: at_robustness(hedged, level) for level in ROBUSTNESS if hedged}
    causes = set(roles.index[roles["role"] == "cause"])
    if len(influential) == 1 and roles["role"].iloc[influential[0]] == "undecided":
        causes.add(roles.index[influential[0]])
        notes.append(
            f"Only {listing(roles.index[influential])} moves the predictions, so it is taken for a cause."
        )
    everything = stress(contestants, readable, sample, influential, causes, rng)

    outcome = everything.of(names)
    what_if = outcome.evidence(seed)
    real = Evidence.gather(names, outcome.unshifted, list(places.values()), seed) if places else None
    fragility, fragile = outcome.fragility(choose(what_if, ordinary)[1])
    recommended, verdict = judge(what_if, real, ordinary, fragile)
    bias_column = next(iter(fragile or fragility.index), None)
    by_place = [trial.brier for trial in places.values()]
    profiled = used if len(used) <= MAX_STRESSED else influential
    has_profile = profiled and _first(models, CRLVQClassifier)
    return Audit(
        verdict=verdict,
        recommended=recommended,
        estimator=clone(candidates[recommended]),
        scores=what_if.scores,
        shifts=outcome.table(),
        environment_scores=real.scores if real else None,
        environments=pd.DataFrame(by_place, pd.Index(places, name="environment"), names) if real else None,
        fragility=fragility,
        fragile=fragile,
        roles=roles.iloc[used].rename_axis("column"),
        trade_off=everything.of(ROBUSTNESS).evidence(seed).scores[list(SUMMARIES)] if hedged else None,
        bias_curve=None if bias_column is None else outcome.bias_curve(bias_column),
        bias_column=bias_column,
        training_rate=None if bias_column is None else outcome.links[bias_column].training_rate,
        balance=balanced.balance_ if balanced else None,
        weights=balanced.sample_weight_ if balanced else None,
        relevance=_relevance(table, sample, seen, profiled, seed) if has_profile else None,
        warnings=notes,
        target=str(y.name) if getattr(y, "name", None) else None,
        n_fitted=len(seen),
        n_scored=int(sample.held.sum()),
    )


@contextmanager
def _noting_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collect warnings. Of our own, only leakage is about the data; the rest ask for other settings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", StableLearnWarning)
        warnings.simplefilter("always", LeakageWarning)
        yield caught


def _first(models: list, kind: type) -> Any:
    return next((model for model in models if isinstance(model, kind)), None)


def _relevance(table: Any, sample: Sample, seen: np.ndarray, positions: list[int], seed: int) -> pd.DataFrame:
    # The first row of each class is added, so that a rare one cannot leave a single class.
    rows = np.union1d(seen[:RELEVANCE_ROWS], seen[np.unique(sample.codes[seen], return_index=True)[1]])
    X, y, _ = sample.training(take_columns(table, positions), rows)
    with _noting_warnings(), watching(None):
        profile = relevance_path(X, y, random_state=seed)
    return profile.set_axis(sample.schema.index[positions].rename("column"))
