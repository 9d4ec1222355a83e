"""The role table: findings in the user's columns and in plain words."""

import numpy as np
import pandas as pd

from stablelearn._core.parameters import draw_seed
from stablelearn._core.types import Array, ColumnNames, Seed, Table, Task, Vector
from stablelearn._roles.findings import MIN_ROWS, Findings, investigate
from stablelearn._roles.scores import MAX_SEARCHED
from stablelearn._tables.names import split_environment
from stablelearn._tables.quantity import quantity_if_any
from stablelearn._tables.schema import Schema
from stablelearn._tables.training import training_set

ROLES = ("cause", "effect", "proxy", "irrelevant")
# The probability at which a role is named. To call a column an effect is to advise against using it, so that
# takes more.
SURE_CAUSE, SURE_EFFECT = 0.625, 0.7
# Hidden factors can mimic an effect in more ways than any simulator has, so a dense table needs this.
DENSE_SURE_EFFECT = 0.95
# No finding about a table is surer than the assumptions behind it.
MOST_SURE = 0.99


def discover_roles(
    X: Table,
    y: Vector,
    *,
    sample_weight: Vector = None,
    environment: Vector = None,
    stable: ColumnNames = None,
    unstable: ColumnNames = None,
    task: Task = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Find which columns cause the label, which follow from it, and how sure that is.

    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        A raw table, in memory or on Dask.
    y : array-like of shape (n_rows,)
        Its labels: classes, or a quantity.
    sample_weight : array-like of shape (n_rows,), optional
        The rows' weights. Only their ratios count.
    environment : array-like of shape (n_rows,) or column name, optional
        Each row's site or period. It helps to orient the links, and shows which of them vary.
        A column named here gets no role.
    stable, unstable : list of column names, optional
        Columns known to be causes, and columns known to follow from the label or to be open to manipulation.
        They override the search and orient the other columns.
    task : {"classification", "regression"}, optional
        By default, numbers with over 20 distinct values are a quantity, unless they run in turn from 0 or 1
        in like shares of the rows.
    random_state : int, default=0
        Seeds the graphs that are drawn; confidences vary by about 0.03 with it.

    Returns
    -------
    roles : DataFrame
        One row for each column of `X`: its `role` ("cause", "effect", "proxy", "undecided" or "irrelevant"),
        the `confidence` in it from 0 to 1, and the `reason`. For "undecided", the confidence is that of the
        best guess. Then come the probabilities `cause`, `effect`, `proxy` and `irrelevant`, which add up to
        1, and `varies`: whether its link with the label differs between environments.

    Examples
    --------
    >>> from stablelearn import datasets, discover_roles
    >>> X, y, _ = datasets.make_lucas(5000, random_state=0)
    >>> roles = discover_roles(X, y)
    >>> sorted(roles.index[roles["role"] == "cause"])
    ['Genetics', 'Smoking']
    """
    X, environment = split_environment(X, environment)
    target = quantity_if_any(y, sample_weight, task)
    training = training_set(X, y, sample_weight, environment, target=target).distinct()
    return role_table(investigate(training, stable, unstable, draw_seed(random_state)), training.schema)


def role_table(found: Findings, schema: Schema) -> pd.DataFrame:
    searched, is_named = _probabilities(found), found.stable | found.unstable
    # An unsearched column is at most like the weakest of those that were searched.
    weakest = np.argsort(found.variates.relevance, kind="stable")[: len(searched) // 4 + 1]
    probabilities = np.where(schema.used[:, None], searched[weakest].mean(axis=0), np.eye(len(ROLES))[-1])
    probabilities[found.columns] = searched

    unsearched = "undecided", f"It was not tested: {MAX_SEARCHED} other columns are more tied to the label."
    verdicts = [
        unsearched if used else ("irrelevant", f"Left out: {kind}.")
        for used, kind in zip(schema.used, schema.kinds, strict=True)
    ]
    for position, j in enumerate(found.columns):
        role, reason = _verdict(found, position, *searched[position])
        verdicts[j] = role, reason + ("" if is_named[position] else _across_environments(found, position))
    table = pd.DataFrame(verdicts, schema.index, ["role", "reason"])
    # A role that is named is always the most probable one.
    table.insert(1, "confidence", probabilities.max(axis=1))
    table[list(ROLES)] = probabilities
    table["varies"] = np.isin(np.arange(len(table)), found.columns[(found.varies > 0.5) | found.vanishes])
    return table


def _probabilities(found: Findings) -> Array:
    """Of shape (n_searched, n_roles), in thousandths that add up to 1."""
    neither = found.places.stand_in + found.places.other
    # A column that helps to predict the label is tied to it, even if it shows no link on its own.
    is_tied = found.variates.linked[-1, :-1] | found.contributes
    unlinked = MOST_SURE * found.moments.n / (found.moments.n + MIN_ROWS) * ~is_tied
    inferred = np.c_[found.cause, found.effect, neither * (1 - unlinked), neither * unlinked]
    tempered = inferred + (1 - MOST_SURE) * (1 - len(ROLES) * inferred) / (len(ROLES) - 1)
    probabilities = np.where((found.stable | found.unstable)[:, None], inferred, tempered)
    return np.diff((1000 * probabilities.cumsum(axis=1)).round(), axis=1, prepend=0) / 1000


def _verdict(
    found: Findings, j: int, cause: float, effect: float, proxy: float, irrelevant: float
) -> tuple[str, str]:
    places, sure_effect = found.places, DENSE_SURE_EFFECT if found.dense > 0.5 else SURE_EFFECT
    if found.stable[j]:
        return "cause", "You named it as stable."
    if found.leaks[j]:
        return "effect", "It gives the label away, so it was probably recorded after it."
    if found.unstable[j]:
        return "effect", "You named it as unstable."
    if found.moments.n < MIN_ROWS:
        return "undecided", "There are too few rows to tell."
    if cause >= SURE_CAUSE:
        return "cause", "It seems to come before the label, and no other such column accounts for its link."
    if effect >= sure_effect and places.indirect_effect[j] < effect / 2:
        return "effect", "It seems to follow from the label, or from how the rows were selected."
    if effect >= sure_effect:
        return "effect", "It seems to follow from another effect of the label."
    if found.dismissed[j] and irrelevant > max(proxy, effect):
        return "irrelevant", "No link with the label was found, alone or with other columns."
    if found.dismissed[j] and proxy > effect:
        return "proxy", "It is tied to the label, but adds nothing to the other columns."
    if places.stand_in[j] > 0.5:
        return (
            "undecided",
            "It copies what other columns say of the label, as selection or a second gauge can.",
        )
    chances = f"cause {cause:.0%}, effect {effect:.0%}"
    if found.contributes[j]:
        return "undecided", f"It helps to predict the label, but its place is unclear ({chances})."
    if found.variates.linked[-1, j]:
        return (
            "undecided",
            f"It is tied to the label, and may or may not add to the other columns ({chances}).",
        )
    return "undecided", f"No clear link with the label was found, but a weak one is possible ({chances})."


def _across_environments(found: Findings, j: int) -> str:
    if found.vanishes[j]:
        return " Its link with the label is mostly between environments, and not within them."
    return " Its link with the label differs between environments." if found.varies[j] > 0.5 else ""
