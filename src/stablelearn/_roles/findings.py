"""Put the graph search, the direct tests, the environments and the user's knowledge together."""

from dataclasses import dataclass

import numpy as np

from stablelearn._core.types import ColumnNames
from stablelearn._roles import claims
from stablelearn._roles.environments import ENVIRONMENT_ROWS, Environments, environment_codes
from stablelearn._roles.nodes import Nodes
from stablelearn._roles.scores import Moments, sum_moments
from stablelearn._roles.search import FORBIDDEN, Posterior, search
from stablelearn._tables.names import find_columns
from stablelearn._tables.training import TrainingSet

# A hint settles its own column's role. In orienting the others, clear evidence outweighs it.
HINT_LOG_ODDS = 6
# A column that the others explain this well cannot be told from a close measurement of a cause.
STAND_IN = 0.9
# Below this squared correlation, a link's direction rests on details that the scores get only roughly right.
WEAK_LINK = 0.012
# With fewer rows, a sum that only stands in for its terms cannot be told from one that mediates them.
MEDIATOR_ROWS = 500


@dataclass(frozen=True)
class Findings:
    """What is known of each searched column, `moments.scores.columns`; arrays follow that order.

    `cause` and `effect` are probabilities, as are `direct` (a direct effect), `echo` (the direct test
    passed), `varies` (between environments) and `path[a, b]` (column a affects b). `dense` runs from 0, where
    a sparse graph fits, to 1, where none does. `explained` is the share of a column's variance that the other
    predictors explain. `summary` marks sums of the columns `summed`; `tilted` says that rows may have been
    selected on their features, though the sum that suggests it could also be a mediator.
    """

    moments: Moments
    nodes: Nodes
    blanket: np.ndarray
    weighed: np.ndarray
    cause: np.ndarray
    effect: np.ndarray
    direct: np.ndarray
    echo: np.ndarray
    path: np.ndarray
    explained: np.ndarray
    dense: float
    summary: np.ndarray
    summed: np.ndarray
    tilted: bool
    varies: np.ndarray
    vanishes: np.ndarray
    stable: np.ndarray
    unstable: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        return self.moments.scores.columns

    @property
    def known_unstable(self) -> np.ndarray:
        """Each column's chance of breaking, by the user's word or by the environments, not by inference."""
        return np.maximum(self.varies, self.unstable | self.vanishes)

    @property
    def relevance(self) -> np.ndarray:
        return self.nodes.relevance

    @property
    def linked(self) -> np.ndarray:
        return self.nodes.linked[-1, :-1]


def investigate(training: TrainingSet, stable: ColumnNames, unstable: ColumnNames, seed: int) -> Findings:
    schema, target, rows, _ = training
    environment = training.sample_environment(ENVIRONMENT_ROWS)
    held, loose = find_columns(schema.names, stable), find_columns(schema.names, unstable)
    for j in np.intersect1d(held, loose):
        raise ValueError(f"Column {schema.names[j]!r} is named as both stable and unstable.")
    moments = sum_moments(rows, schema, target, np.union1d(held, loose))
    m = len(moments.scores.columns)
    is_stable, is_unstable = np.isin(moments.scores.columns, held), np.isin(moments.scores.columns, loose)

    plain = Nodes.of(moments.covariance, moments.owner, moments.n)
    if environment is None:
        nodes, root = plain, None
        varies, vanishes = np.zeros(m), np.zeros(m, dtype=bool)
    else:
        codes = environment_codes(environment)
        seen = Environments.of(moments, rows.sample(ENVIRONMENT_ROWS), codes)
        nodes, root, varies, vanishes = seen.nodes, m, seen.varies, seen.vanishes

    twin = nodes.twin[:m]
    earliness = np.zeros(nodes.label + 1)
    earliness[twin] -= HINT_LOG_ODDS * np.maximum(is_unstable, varies)
    earliness[twin[is_stable]] = HINT_LOG_ODDS
    earliness[m : nodes.label] = FORBIDDEN / 1000

    ranked = nodes.ranked[nodes.ranked < m]
    predictors = claims.Predictors.of(nodes, ranked[nodes.linked[-1, ranked]])
    # Selection can hide a term's link with the label, but not its link with the sum.
    near = ranked[nodes.linked[np.r_[-1, predictors.columns[:1]]].any(axis=0)[ranked]]
    selection = claims.find_selection(claims.Predictors.of(nodes, near))
    selection = selection._replace(summaries=np.setdiff1d(selection.summaries, twin[is_stable]))
    # Beside their own sum, its terms would look like effects.
    searched = nodes.ranked[~np.isin(nodes.ranked, selection.summaries)]
    if root is not None and root not in searched:
        searched = np.append(searched[searched != nodes.twin[root]], root)
    posterior = search(nodes, searched, earliness, root, np.random.default_rng(seed))

    tilted = selection.suspected and not selection.summaries.size and nodes.dense < 0.5
    cause, effect, echo, explained = _chances(nodes, posterior, predictors, selection, tilted)[:, twin]
    effect = np.where(is_stable, 0, np.maximum.reduce([effect, varies, is_unstable]))
    return Findings(
        moments=moments,
        nodes=plain,
        blanket=posterior.blanket[twin],
        weighed=posterior.weighed[twin],
        cause=np.where(is_stable, 1, np.minimum(cause, 1 - effect)),
        effect=effect,
        direct=posterior.edge[-1, twin],
        echo=echo,
        path=posterior.path[np.ix_(twin, twin)],
        explained=explained,
        dense=nodes.dense,
        summary=np.isin(twin, selection.summaries),
        summed=selection.terms,
        tilted=tilted,
        varies=varies * ~is_stable,
        vanishes=vanishes & ~is_stable,
        stable=is_stable,
        unstable=is_unstable,
    )


def _chances(
    nodes: Nodes,
    posterior: Posterior,
    predictors: claims.Predictors,
    selection: claims.Selection,
    tilted: bool,
) -> np.ndarray:
    """Each node's `cause`, `effect`, `echo` and `explained`: from the graphs and the direct tests."""
    at, descendant = predictors.columns, posterior.path[-1].copy()
    echo, explained, beyond = np.zeros((3, len(descendant)))
    echo[at], explained[at] = claims.echo_chances(predictors), predictors.explained()
    upstream = (descendant[at] < 0.5) & ~np.isin(at, selection.summaries)
    fails, beyond[at] = claims.against_upstream(predictors, upstream)
    descendant[at[fails]] *= 0.2
    descendant[selection.terms] *= 0.2

    # The graphs decide where a sparse one fits, and the direct test where none does.
    effect = (1 - nodes.dense) * np.maximum(descendant, np.minimum(echo, 2 * descendant))
    effect += nodes.dense * np.maximum(echo, 0.25 * descendant)
    parent = posterior.edge[:, -1] + posterior.path[-1] - descendant
    cause = np.minimum(parent * (1 - 0.4 * nodes.dense), 1 - effect)
    effect = np.minimum(effect, 0.6 + 0.4 * beyond / WEAK_LINK)
    cause = np.where(explained > STAND_IN, np.minimum(cause, 0.7), cause)
    if tilted and nodes.n < MEDIATOR_ROWS:
        cause[at[0]] /= 2
    enough = nodes.n >= claims.MIN_ROWS
    return np.array([cause * enough, effect * enough, echo, explained])
