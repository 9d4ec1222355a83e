"""The role table: findings in the user's columns and in plain words."""

import pandas as pd

from stablelearn._core.output import listing
from stablelearn._core.parameters import draw_seed
from stablelearn._core.types import ColumnNames, Seed, Table, Vector
from stablelearn._roles.claims import MIN_ROWS
from stablelearn._roles.findings import Findings, investigate
from stablelearn._roles.scores import MAX_SEARCHED
from stablelearn._tables.names import split_environment
from stablelearn._tables.schema import Schema
from stablelearn._tables.training import training_set

SURE = 0.75
# With this many rows, a link of a size that matters is as likely missed as found.
_HALF_POWER_ROWS = 100


def discover_roles(
    X: Table,
    y: Vector,
    *,
    sample_weight: Vector = None,
    environment: Vector = None,
    stable: ColumnNames = None,
    unstable: ColumnNames = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Find which columns cause the label, which follow from it, and how sure that is.

    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        A raw table, in memory or on Dask.
    y : array-like of shape (n_rows,)
        Its labels.
    sample_weight : array-like of shape (n_rows,), optional
        The rows' weights. Only their ratios count.
    environment : array-like of shape (n_rows,) or column name, optional
        Each row's site or period. A link with the label that differs between them is not a cause's.
        A column named here gets no role.
    stable, unstable : list of column names, optional
        Columns known to be causes, and columns known to follow from the label or to be open to manipulation.
        They override the search and orient the other columns.
    random_state : int, default=0
        Seeds the graphs that are drawn; confidences vary by about 0.03 with it.

    Returns
    -------
    roles : DataFrame
        One row for each column of `X`: its `role` ("cause", "effect", "proxy", "undecided" or "irrelevant"),
        the `confidence` in it from 0 to 1, and the `reason`. For "undecided", the confidence is that of the
        best guess.

    Examples
    --------
    >>> from stablelearn import datasets, discover_roles
    >>> X, y, _ = datasets.make_lucas(5000, random_state=0)
    >>> roles = discover_roles(X, y)
    >>> sorted(roles.index[roles["role"] == "cause"])
    ['Genetics', 'Smoking']
    """
    X, environment = split_environment(X, environment)
    training = training_set(X, y, sample_weight, environment).distinct()
    return role_table(investigate(training, stable, unstable, draw_seed(random_state)), training.schema)


def role_table(findings: Findings, schema: Schema) -> pd.DataFrame:
    if findings.linked.all() or findings.moments.n < 2 * _HALF_POWER_ROWS:
        unsearched = "undecided", 0.5, f"Not among the {MAX_SEARCHED} columns most tied to the label."
    else:
        unsearched = _irrelevant(findings)
    rows = [
        unsearched if used else ("irrelevant", 1.0, f"Left out: {kind}.")
        for used, kind in zip(schema.used, schema.kinds, strict=True)
    ]
    summed = listing(schema.names[j] for j in findings.columns[findings.summed])
    for position, j in enumerate(findings.columns):
        rows[j] = _verdict(findings, position, summed)
    return pd.DataFrame(rows, schema.index, ["role", "confidence", "reason"]).round(3)


def _irrelevant(findings: Findings) -> tuple[str, float, str]:
    n = findings.moments.n
    return "irrelevant", min(n / (n + _HALF_POWER_ROWS), 0.99), "No link with the label was found."


def _verdict(found: Findings, j: int, summed: str) -> tuple[str, float, str]:
    cause, effect = found.cause[j], found.effect[j]
    if found.stable[j]:
        return "cause", 1.0, "You named it as stable."
    if found.unstable[j]:
        return "effect", 1.0, "You named it as unstable."
    if found.vanishes[j]:
        return "proxy", 0.9, "It tells environments apart, but says little about the label within one."
    if found.summary[j]:
        return "proxy", 0.8, f"It mostly sums up {summed}, and adds little to them."
    if found.moments.n < MIN_ROWS:
        return "undecided", 0.5, "There are too few rows to tell."
    if effect >= SURE:
        return "effect", min(effect, 0.99), _why_effect(found, j)
    if not (found.linked[j] or found.blanket[j] or cause >= 0.5):
        if found.moments.n < 2 * _HALF_POWER_ROWS:
            return "undecided", 0.5, "No link with the label was found, but there are few rows."
        return _irrelevant(found)
    if not found.weighed[j]:
        return "undecided", 0.5, "It is tied to the label, but too many stronger columns are to place it."
    if cause >= SURE:
        return "cause", min(cause, 0.99), "The graphs that fit best have it acting directly on the label."
    if (neither := (1 - cause - effect) * (1 - 0.2 * found.dense)) >= SURE:
        return "proxy", min(neither, 0.99), "It is tied to the label only through other columns."
    chances = f"cause {cause:.0%}, effect {effect:.0%}"
    if found.dense > 0.5:
        reason = f"The columns are too entangled to give it a direction ({chances})."
    else:
        reason = f"The data fits more than one place for it ({chances})."
    return "undecided", min(max(cause, effect, neither), SURE), reason


def _why_effect(found: Findings, j: int) -> str:
    if found.varies[j] >= SURE:
        return "Its link with the label differs between environments."
    if found.echo[j] >= SURE:
        return "Only the label ties it to the other predictors, as with an effect or a selection artefact."
    if found.direct[j] >= 0.5:
        return "The graphs that fit best have it following from the label, or from how rows were selected."
    return "It follows from another effect of the label."
