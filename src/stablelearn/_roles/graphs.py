"""Numba kernels that weigh causal graphs against one covariance matrix.

Node a is the block of features `starts[a]:starts[a + 1]`. Giving it the parents S scores

    -n/2 (logdet C[S + a] - logdet C[S]) - penalty * width(a) * width(S),

the degenerate Gaussian score of a category's indicators. Graphs that no data can tell apart score the same.
Sets of nodes are bit masks. Plain loops stand in for NumPy's helpers, some of which take seconds to compile.
"""

import numpy as np

from stablelearn._core.compiling import compiled


@compiled(fastmath=True)
def _eliminate(C: np.ndarray, first: int, last: int, rest: int, size: int) -> float:
    """Regress features first:last out of C[rest:size, rest:size], in place; return their log-determinant."""
    determinant = 1.0
    for k in range(first, last):
        pivot = C[k, k]
        determinant *= pivot
        for i in range(rest, size):
            if i != k:
                factor = C[i, k] / pivot
                for j in range(rest, size):
                    C[i, j] -= factor * C[k, j]
    return np.log(determinant)


@compiled()
def _log_determinant(C: np.ndarray, features: np.ndarray) -> float:
    size = len(features)
    block = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            block[i, j] = C[features[i], features[j]]
    return _eliminate(block, 0, size, 0, size)


@compiled()
def predictors(
    C: np.ndarray, starts: np.ndarray, node: int, n: float, penalty: float, limit: int
) -> np.ndarray:
    """Forward selection of the nodes that predict `node`: each one's gain in score as it joined, or 0."""
    C = C.copy()
    gains = np.zeros(len(starts) - 1)
    width = starts[node + 1] - starts[node]
    pair = np.empty(len(C), np.int64)
    for k in range(width):
        pair[k] = starts[node] + k
    for _ in range(limit):
        alone = _log_determinant(C, pair[:width])
        best, best_gain = -1, 0.0
        for other in range(len(gains)):
            if other == node or gains[other] > 0:
                continue
            both = width + starts[other + 1] - starts[other]
            for k in range(width, both):
                pair[k] = starts[other] + k - width
            shared = alone + _log_determinant(C, pair[width:both]) - _log_determinant(C, pair[:both])
            gain = n / 2 * shared - penalty * width * (both - width)
            if gain > best_gain:
                best, best_gain = other, gain
        if best < 0:
            break
        gains[best] = best_gain
        _eliminate(C, starts[best], starts[best + 1], 0, len(C))
    return gains


@compiled(fastmath=True)
def subset_log_determinants(C: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The log-determinant of every set of nodes.

    The walk is depth first, and a set only grows by later nodes, so most steps update a tiny trailing block.
    """
    m, size = len(starts) - 1, len(C)
    result = np.zeros(1 << m)
    residual = np.empty((m + 1, size, size))
    for i in range(size):
        for j in range(size):
            residual[0, i, j] = C[i, j]
    path = np.zeros(m, np.int64)
    depth, node, mask = 0, 0, 0
    while depth > 0 or node < m:
        if node == m:
            depth -= 1
            node = path[depth]
            mask ^= 1 << node
        else:
            first = starts[node]
            for i in range(first, size):
                for j in range(first, size):
                    residual[depth + 1, i, j] = residual[depth, i, j]
            step = _eliminate(residual[depth + 1], first, starts[node + 1], first, size)
            result[mask | 1 << node] = result[mask] + step
            mask |= 1 << node
            path[depth] = node
            depth += 1
        node += 1
    return result


@compiled()
def best_parents(
    log_determinants: np.ndarray, starts: np.ndarray, n: float, penalty: float, edge_cost: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each node and each set that may precede it: the best score, and the parents that give it.

    `edge_cost[a, b]` is the prior's price of the edge a -> b.
    """
    m, sets = len(starts) - 1, len(log_determinants)
    score, parents = np.empty((m, sets)), np.empty((m, sets), np.int32)
    price = np.zeros(sets)
    for node in range(m):
        own, chosen = score[node], parents[node]
        width = starts[node + 1] - starts[node]
        for other in range(m):
            edge = penalty * width * (starts[other + 1] - starts[other]) + edge_cost[other, node]
            for mask in range(1 << other):
                price[mask | 1 << other] = price[mask] + edge
        for mask in range(sets):
            own[mask] = -n / 2 * (log_determinants[mask | 1 << node] - log_determinants[mask]) - price[mask]
            chosen[mask] = mask
        for other in range(m):
            if other == node:
                continue
            bit = 1 << other
            for base in range(0, sets, 2 * bit):
                for mask in range(base, base + bit):
                    better = own[mask] > own[mask + bit]
                    chosen[mask + bit] = chosen[mask] if better else chosen[mask + bit]
                    own[mask + bit] = max(own[mask], own[mask + bit])
    return score, parents


@compiled()
def _last_node_odds(total: np.ndarray, score: np.ndarray, mask: int, odds: np.ndarray) -> float:
    """Fill in the relative odds that each node comes last in `mask`; return the log of their scale."""
    top = -np.inf
    for node in range(len(odds)):
        rest = mask ^ 1 << node
        odds[node] = total[rest] + score[node, rest] if rest < mask else -np.inf
        top = max(top, odds[node])
    for node in range(len(odds)):
        odds[node] = np.exp(odds[node] - top) if odds[node] > top - 20 else 0.0
    return top


@compiled()
def draw_graphs(score: np.ndarray, parents: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Draw orders of the nodes exactly in proportion to exp(score); return each draw's parent masks."""
    m, sets = score.shape
    total, odds = np.zeros(sets), np.empty(m)
    for mask in range(1, sets):
        total[mask] = _last_node_odds(total, score, mask, odds) + np.log(odds.sum())
    graphs = np.zeros((len(uniforms), m), np.int32)
    for draw in range(len(uniforms)):
        mask = sets - 1
        for step in range(m):
            _last_node_odds(total, score, mask, odds)
            left, node = uniforms[draw, step] * odds.sum(), 0
            while left >= odds[node]:
                left -= odds[node]
                node += 1
            mask ^= 1 << node
            graphs[draw, node] = parents[node, mask]
    return graphs


@compiled()
def edges_and_paths(graphs: np.ndarray) -> np.ndarray:
    """The share of graphs with an edge from node a to node b, and the share with a path."""
    m = graphs.shape[1]
    shares = np.zeros((2, m, m))
    for parents in graphs:
        ancestors = parents.copy()
        for via in range(m):
            for node in range(m):
                if ancestors[node] >> via & 1:
                    ancestors[node] |= ancestors[via]
        for a in range(m):
            for b in range(m):
                shares[0, a, b] += (parents[b] >> a & 1) / len(graphs)
                shares[1, a, b] += (ancestors[b] >> a & 1) / len(graphs)
    return shares
