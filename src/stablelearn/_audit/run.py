"""Run an audit: split the rows, fit the models, shift the held-out rows, and judge."""

import warnings
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.base import clone

from stablelearn._audit.candidates import STABLE, adapts, default_estimators, named_estimators, task_of
from stablelearn._audit.choice import Choice
from stablelearn._audit.environments import (
    environment_folds,
    environment_table,
    environment_trials,
    real_evidence,
)
from stablelearn._audit.evidence import BASE_RATE, SUMMARIES
from stablelearn._audit.influence import influential_columns
from stablelearn._audit.notes import data_warnings
from stablelearn._audit.panel import Panel
from stablelearn._audit.result import Audit
from stablelearn._audit.sample import Sample
from stablelearn._audit.verdict import command, judge
from stablelearn._audit.what_if import HeldRows, Outcome, stress
from stablelearn._batches.evidence import MIN_ROWS as MIN_BATCH_ROWS
from stablelearn._core.arrays import effective_size
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.progress import watching
from stablelearn._core.rearrange import take_columns, take_rows
from stablelearn._core.types import Array, ColumnNames, Estimator, Seed, Table, Task, Vector
from stablelearn._estimators.crlr import BalancedModel
from stablelearn._estimators.crlvq import CRLVQClassifier, relevance_path
from stablelearn._estimators.hedged import HedgedModel
from stablelearn._tables.names import find_columns

PROBE_ROWS, RELEVANCE_ROWS, MAX_STRESSED = 300, 5_000, 24
ROBUSTNESS = pd.Index([0, 0.25, 0.5, 0.75, 1], name="robustness")


def audit(
    X: Table,
    y: Vector,
    *,
    sample_weight: Vector = None,
    groups: Vector = None,
    environment: Vector = None,
    estimators: Mapping[str, Estimator] | Sequence[Estimator] | None = None,
    stable: ColumnNames = None,
    unstable: ColumnNames = None,
    task: Task = None,
    max_rows: int = 50_000,
    random_state: Seed = 0,
) -> Audit:
    """Show, from training data alone, what a shift would cost each model, and which model to use.

    The models are fitted on 70% of the rows, and scored on the rest (5,000 at most): as they are, and with
    each influential column shifted in turn. No model is scored on a row that it has seen, on a copy of one,
    or on another row of the same group.

    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        A raw table.
    y : array-like of shape (n_rows,)
        Its labels.
    sample_weight : array-like of shape (n_rows,) or column name, optional
        The rows' weights, such as a survey's. Every fit and every score uses them.
    groups : array-like of shape (n_rows,) or column name, optional
        Rows with one value, such as one person's, stay on one side of every split. By default the audit looks
        for such rows itself, and says what it found.
    environment : array-like of shape (n_rows,) or column name, optional
        Each row's site or period. Each is held out in turn, and this real evidence then decides the verdict.
        A column named here, or for the two above, is not used as a feature.
    estimators : dict of str to estimator, or list of estimators, optional
        Your own models, in place of logistic regression, boosted trees, CRLR, Causal-RLVQ and four uses of
        `StableClassifier`. They get `X` as it is, and are cloned before fitting. Classifiers need
        ``predict_proba``. For a quantity, the defaults are the regressors of the same kinds.
    stable, unstable : list of column names, optional
        What you know of the columns, as for `discover_roles`.
    task : {"classification", "regression"}, optional
        By default it follows `estimators`, or else the labels, as in `discover_roles`.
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
    seed, is_default = int(rng.integers(2**31)), estimators is None
    own = {} if estimators is None else named_estimators(estimators)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StableLearnWarning)
        sample = Sample.draw(
            X,
            y,
            rng,
            max_rows=max_rows,
            sample_weight=sample_weight,
            groups=groups,
            environment=environment,
            task=task_of(own, task) if own else task,
        )
        defaults = default_estimators(seed, stable, unstable, sample.target.task == "regression")
        candidates = own or defaults
        # From here on, our warnings repeat those or ask for other settings. Other libraries' are kept.
        warnings.simplefilter("ignore", StableLearnWarning)
        if is_default and effective_size(sample.weight[sample.held]) < MIN_BATCH_ROWS:
            candidates = {name: estimator for name, estimator in candidates.items() if not adapts(estimator)}
        folds = [] if environment is None else environment_folds(sample)
        table = sample.typed() if is_default else sample.X
        panel = Panel.fit(candidates, table, sample, seen := rng.permutation(np.flatnonzero(~sample.held)))
        ours = panel if is_default else Panel.fit({STABLE: defaults[STABLE]}, table, sample, seen)
        roles = _roles(ours.models[STABLE])
        places = environment_trials(candidates, table, sample, folds, rng)
        held, influential = _held_rows(panel, table, sample, is_default, rng)
        outcome = stress(held, influential[:MAX_STRESSED], roles, rng)

        names = panel.names
        has_suspects = find_columns(sample.schema.names, unstable).size > 0
        what_if = Choice(
            held.with_figures(outcome.evidence(names, seed), seed), candidates, is_expected=has_suspects
        )
        fragility, fragile = outcome.fragility(what_if.ordinary, seed)
        bias_column = _bias_column(fragility[what_if.ordinary], roles, outcome.links)
        bias_curve = None if bias_column is None else outcome.bias_curve(bias_column)[names]
        relevance = (
            _relevance(table, sample, seen, influential, seed) if panel.first(CRLVQClassifier) else None
        )

    real = None
    if places:
        unshifted = held.unshifted.of(held.panel.names.get_indexer(names))
        evidence = real_evidence(names, unshifted, places, sample, seed)
        real = Choice(held.with_figures(evidence, seed), candidates, is_expected=True)
    recommended, verdict = judge(
        sample.target.score_name, what_if, real, fragile, roles["breaking"][fragility.index]
    )
    if is_default:
        given = {"--environment": environment, "--stable": stable, "--unstable": unstable}
        given |= {"--weight": sample_weight, "--group": groups}
        options = [option for option, value in given.items() if value is not None]
        verdict += " " + command(recommended, what_if.scores, options)
    notes = [*dict.fromkeys(str(warning.message) for warning in caught), *data_warnings(sample, candidates)]
    if len(influential) > MAX_STRESSED:
        notes.append(f"Many columns move the predictions. Only the {MAX_STRESSED} strongest were shifted.")
    balanced = panel.first(BalancedModel)
    result = Audit(
        verdict=verdict,
        recommended=recommended,
        estimator=clone(candidates[recommended]),
        ordinary=what_if.ordinary,
        scores=what_if.scores,
        shifts=outcome.table()[names],
        plausibility=outcome.plausibility(),
        calibration=pd.concat({name: held.reliabilities[name] for name in names}, names=["model"]),
        environment_scores=real.scores if real else None,
        environments=environment_table(names, places) if real else None,
        fragility=fragility[names.drop(BASE_RATE)],
        fragile=fragile,
        roles=roles[sample.schema.used],
        trade_off=_trade_off(outcome, seed),
        bias_curve=bias_curve,
        bias_column=bias_column,
        training_rate=None if bias_column is None else outcome.links[bias_column].training_rate,
        balance=balanced.balance_ if balanced else None,
        weights=balanced.sample_weight_ if balanced else None,
        relevance=relevance,
        warnings=notes,
        target=str(y.name) if getattr(y, "name", None) else None,
        n_fitted=len(seen),
        n_scored=int(sample.held.sum()),
        score_name=sample.target.score_name,
    )
    # The plots label their axes by this.
    for drawn in (result.trade_off, result.bias_curve, result.fragility, result.calibration):
        if drawn is not None:
            drawn.attrs["score_name"] = result.score_name
    return result


def _held_rows(
    panel: Panel, table: Table, sample: Sample, is_default: bool, rng: np.random.Generator
) -> tuple[HeldRows, list[int]]:
    """The held-out rows before the panel, which gains the robustness curve; and the columns to shift."""
    panel = panel.with_robustness(ROBUSTNESS)
    panel, table = panel.encoded_once(table) if is_default else (panel, table)
    held = HeldRows(panel, take_rows(table, np.flatnonzero(sample.held)), sample)
    probe = take_rows(table, rng.permutation(np.flatnonzero(~sample.held))[:PROBE_ROWS])
    fixed, used = panel.where(lambda model: not adapts(model)), np.flatnonzero(sample.schema.used).tolist()
    return held, influential_columns(fixed, probe, used, held.unshifted.score[-1], rng)


def _roles(model: HedgedModel) -> pd.DataFrame:
    """The role table, with each column's probability of having a link that can break."""
    return model.roles_.assign(breaking=model.hedge_.breaking.round(2)).rename_axis("column")


def _trade_off(outcome: Outcome, seed: int) -> pd.DataFrame | None:
    if ROBUSTNESS[0] not in outcome.held.panel.models:
        return None
    scores = outcome.evidence(pd.Index([*ROBUSTNESS, BASE_RATE]), seed).scores
    return scores.drop(BASE_RATE)[list(SUMMARIES)].set_axis(ROBUSTNESS)


def _bias_column(harm: pd.Series, roles: pd.DataFrame, among: Mapping) -> Hashable | None:
    """The column whose link, should it come from how the rows were collected, is expected to cost most."""
    return max(among, key=lambda name: harm[name] * roles["effect"][name], default=None)


def _relevance(
    table: Table, sample: Sample, seen: Array, influential: list[int], seed: int
) -> pd.DataFrame | None:
    used = np.flatnonzero(sample.schema.used).tolist()
    if not (positions := used if len(used) <= MAX_STRESSED else influential[:MAX_STRESSED]):
        return None
    # The first row of each stratum is added, so that a rare one cannot leave a single class.
    firsts = np.unique(sample.target.strata(sample.y[seen]), return_index=True)[1]
    rows = np.union1d(seen[:RELEVANCE_ROWS], seen[firsts])
    X, weight = (
        take_rows(take_columns(table, positions), rows),
        sample.fit_arguments(rows).get("sample_weight"),
    )
    with watching(None):
        profile = relevance_path(X, sample.labels[rows], sample_weight=weight, random_state=seed)
    return profile.set_axis(sample.schema.index[positions].rename("column"))
