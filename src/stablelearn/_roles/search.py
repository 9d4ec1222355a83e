"""How probable each column's place in the causal graph is.

Each relevant column gets a window: itself, the label, and the nodes that best predict either. Within a window
the sum over all causal orders is exact, so there is no local optimum, and a link that could point either way
comes out near one half.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from stablelearn._core.progress import track
from stablelearn._roles.nodes import Nodes

WINDOW, MAX_WINDOWS, DRAWS = 13, 32, 256
MAX_PREDICTORS, MAX_BLANKET = 8, 40
# How much a node's own predictors count towards joining a window, at one step and at two from its centre.
PULL = (0.1, 0.01)
FORBIDDEN = 1e6


@dataclass(frozen=True)
class Posterior:
    """`edge[a, b]` and `path[a, b]` are the chances that node a causes b, directly and at all.

    `weighed` marks the nodes that were in some window, and `blanket` those that help predict the label.
    """

    edge: np.ndarray
    path: np.ndarray
    weighed: np.ndarray
    blanket: np.ndarray


def search(
    nodes: Nodes, columns: np.ndarray, earliness: np.ndarray, root: int | None, rng: np.random.Generator
) -> Posterior:
    """Weigh the graphs on `columns` and the label.

    `earliness[a]` is the prior log odds that node a comes before the label. Nothing causes the node `root`.
    """
    # Imported here so that the models that need no role search never wait for numba.
    from stablelearn._roles import graphs

    order = np.r_[nodes.label, columns]
    C, starts = nodes.among(order)
    n = nodes.evidence
    penalty = np.log(max(n, 2)) / 2
    uniforms = rng.random((DRAWS, WINDOW)) * (1 - 1e-9)

    @cache
    def gains(node: int) -> np.ndarray:
        return graphs.predictors(C, starts, node, n, penalty, MAX_PREDICTORS if node else MAX_BLANKET)

    def window(centre: int) -> tuple[int, ...]:
        if len(order) <= WINDOW:
            return tuple(range(len(order)))
        chosen, near = [0, centre], gains(0) + gains(centre)
        pull = near.copy()
        while len(chosen) < WINDOW:
            pull[chosen] = -np.inf
            if pull.max() <= 0:
                break
            chosen.append(node := int(pull.argmax()))
            pull += gains(node) * PULL[int(near[node] == 0)]
        return tuple(sorted(chosen))

    @cache
    def weigh(members: tuple[int, ...]) -> np.ndarray:
        own = order[list(members)]
        edge_cost = np.full((len(own), len(own)), np.log(len(order)) / 2) + FORBIDDEN * (own == root)
        part, part_starts = nodes.among(own)
        log_determinants = graphs.subset_log_determinants(part, part_starts)
        score, parents = graphs.best_parents(log_determinants, part_starts, n, penalty, edge_cost)
        for position in np.flatnonzero(earliness[own]):
            score[0] += earliness[own[position]] * (np.arange(score.shape[1]) >> position & 1)
        return graphs.edges_and_paths(graphs.draw_graphs(score, parents, uniforms))

    size = nodes.label + 1
    total, votes = np.zeros((2, size, size)), np.zeros((size, size))
    strength = gains(0) + n / 20 * (nodes.shared * nodes.linked)[nodes.label, order]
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
    blanket = np.isin(np.arange(size), order[gains(0) > 0])
    return Posterior(edge, path, votes[-1] > 0, blanket)
