"""How probable each column's place in the causal graph is.

Each relevant column gets a window: itself, the label, and the variables that best predict either. Within a
window the sum over all causal orders is exact, so there is no local optimum, and a link that could point
either way comes out near one half.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from stablelearn._core.progress import track
from stablelearn._roles import graphs
from stablelearn._roles.variates import Variates

WINDOW, MAX_WINDOWS, DRAWS = 13, 32, 256
MAX_PREDICTORS, MAX_BLANKET = 8, 40
# How much a variable's own predictors count towards joining a window, at one step and at two from its centre.
PULL = (0.1, 0.01)
FORBIDDEN = 1e6
# The prior's price, in nats, of a parameter, of an edge, and of an edge into the label. BIC's higher price
# drops the weak edges that make a collider, and with them the directions.
PARAMETER_COST, EDGE_COST, CAUSE_COST = 1.2, 2.0, 1.0


@dataclass(frozen=True)
class Posterior:
    """`edge[a, b]` and `path[a, b]` are the chances that variable a causes b, directly and at all.

    `weighed` marks the variables that were in some window.
    """

    edge: np.ndarray
    path: np.ndarray
    weighed: np.ndarray


def select_predictors(variates: Variates, candidates: np.ndarray, penalty: float) -> np.ndarray:
    """Forward selection of the label's predictors, at a `penalty` in nats for each parameter."""
    C, starts = variates.among(np.r_[variates.label, candidates])
    return candidates[graphs.predictors(C, starts, 0, variates.evidence, penalty, MAX_BLANKET)[1:] > 0]


def search(
    variates: Variates, columns: np.ndarray, earliness: np.ndarray, root: int | None, rng: np.random.Generator
) -> Posterior:
    """Weigh the graphs on `columns` and the label.

    `earliness[a]` is the prior log odds that variable a comes before the label. Nothing causes `root`.
    """
    order = np.r_[variates.label, columns]
    if root is not None:
        # The root takes the place of a column that copies it, and comes before the label.
        order = np.where(order == variates.twin[root], root, order)
        earliness = np.where(np.arange(len(earliness)) == root, FORBIDDEN / 1000, earliness)
    C, starts = variates.among(order)
    n = variates.evidence
    uniforms = rng.random((DRAWS, WINDOW)) * (1 - 1e-9)

    @cache
    def gains(variable: int) -> np.ndarray:
        return graphs.predictors(
            C, starts, variable, n, PARAMETER_COST, MAX_PREDICTORS if variable else MAX_BLANKET
        )

    def window(centre: int) -> tuple[int, ...]:
        if len(order) <= WINDOW:
            return tuple(range(len(order)))
        chosen, near = [0, centre], gains(0) + gains(centre)
        pull = near.copy()
        while len(chosen) < WINDOW:
            pull[chosen] = -np.inf
            if pull.max() <= 0:
                break
            chosen.append(variable := int(pull.argmax()))
            pull += gains(variable) * PULL[int(near[variable] == 0)]
        return tuple(sorted(chosen))

    @cache
    def weigh(members: tuple[int, ...]) -> np.ndarray:
        own = order[list(members)]
        edge_cost = np.tile(np.where(own == variates.label, CAUSE_COST, EDGE_COST), (len(own), 1))
        edge_cost += FORBIDDEN * (own == root)
        part, part_starts = variates.among(own)
        log_determinants = graphs.subset_log_determinants(part, part_starts)
        score = graphs.best_scores(log_determinants, part_starts, n, PARAMETER_COST, edge_cost)
        with_prior = score.copy()
        with_prior[:, 0] += graphs.members(len(own)) @ earliness[own]
        return graphs.edges_and_paths(graphs.best_parents(score, graphs.draw_orders(with_prior, uniforms)))

    size = variates.label + 1
    total, votes = np.zeros((2, size, size)), np.zeros((size, size))
    strength = gains(0) + n / 20 * (variates.shared * variates.linked)[variates.label, order]
    centres = np.argsort(-strength, kind="stable")[: min(MAX_WINDOWS, np.count_nonzero(strength))].tolist()
    for centre in track(centres, "Weighing causal graphs", len(centres)):
        members = window(centre)
        # A column's own window holds its neighbours, so it counts for more; the others temper it.
        is_centre = np.array(members) == centre
        vote = 1 + len(centres) / 2 * (is_centre | is_centre[:, None])
        pairs = np.ix_(order[list(members)], order[list(members)])
        total[:, pairs[0], pairs[1]] += vote * weigh(members)
        votes[pairs] += vote
    edge, path = total / np.maximum(votes, 1)
    return Posterior(edge, path, votes[-1] > 0)
