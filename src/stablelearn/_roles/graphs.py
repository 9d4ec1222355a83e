"""Weigh causal graphs against one covariance matrix.

Variable a is the block of features `starts[a]:starts[a + 1]`. Giving it the parents S scores

    -n/2 (logdet C[S + a] - logdet C[S]) - penalty * width(a) * width(S),

the degenerate Gaussian score of a category's indicators. Graphs that no data can tell apart score the same.
Sets of variables are bit masks. Each step treats all sets, or all draws, as one array, which is as fast as
compiled loops, and spares a new installation seconds of compiling.
"""

from functools import cache

import numpy as np


def _eliminate(C: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The covariances that are left given the first `count` features, and those features' log-determinant.

    `C` has the shape (size, size, ...), and holds one matrix for each index of its later axes.
    """
    determinant = np.ones(C.shape[2:])
    for _ in range(count):
        determinant *= C[0, 0]
        C = C[1:, 1:] - C[1:, :1] * (C[0, 1:] / C[0, 0])
    return C, np.log(determinant)


def predictors(
    C: np.ndarray, starts: np.ndarray, variable: int, n: float, penalty: float, limit: int
) -> np.ndarray:
    """Forward selection of the predictors of `variable`: each one's gain in score as it joined, or 0."""
    widths = np.diff(starts)
    widest, price = widths.max(), penalty * widths[variable] * widths
    is_real = np.arange(widest)[:, None] < widths
    features = (starts[:-1] + np.arange(widest)[:, None]) * is_real
    # Each variable's own covariance, padded with the identity: given those chosen, and given `variable` too.
    identity = np.eye(widest)[:, :, None]
    own = np.where(is_real[:, None] & is_real, C[features[:, None], features], identity)
    own = np.stack([own, own], axis=2)
    cholesky = np.zeros((2, (limit + 1) * widest, len(C)))
    gains, rank, joining, sides = np.zeros(len(widths)), 0, variable, slice(1, 2)
    for _ in range(limit):
        for k in range(starts[joining], starts[joining + 1]):
            rows = C[k] - (cholesky[sides, None, :rank, k] @ cholesky[sides, :rank])[:, 0]
            cholesky[sides, rank] = rows / np.sqrt(rows[:, k, None])
            explained = (cholesky[:, rank].take(features, axis=1) * is_real).swapaxes(0, 1)
            own -= explained[:, None] * explained
            rank += 1
        own[..., joining], price[joining] = identity, np.inf
        before, after = _eliminate(own, widest)[1]
        gain = n / 2 * (before - after) - price
        joining, sides = int(gain.argmax()), slice(2)
        if not gain[joining] > 0:
            break
        gains[joining] = gain[joining]
    return gains


def subset_log_determinants(C: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The log-determinant of every set of variables.

    Each variable doubles the sets, which keep only the covariances that they leave among later variables.
    """
    left, result = C[:, :, None], np.zeros(1)
    for width in np.diff(starts):
        given, step = _eliminate(left, width)
        left = np.concatenate([left[width:, width:], given], axis=2)
        result = np.concatenate([result, result + step])
    return result


@cache
def members(m: int) -> np.ndarray:
    """1.0 where a set holds a variable, and 0.0 elsewhere, of shape (2**m, m)."""
    return (np.arange(1 << m)[:, None] >> np.arange(m) & 1).astype(float)


def best_scores(
    log_determinants: np.ndarray, starts: np.ndarray, n: float, penalty: float, edge_cost: np.ndarray
) -> np.ndarray:
    """For each set and each variable outside it, the score of the variable's best parents in that set.

    `edge_cost[a, b]` is the prior's price of the edge a -> b. The result has the shape (2**m, m).
    """
    m, widths, scaled = len(starts) - 1, np.diff(starts), n / 2 * log_determinants
    score = members(m) @ -(penalty * np.outer(widths, widths) + edge_cost)
    for variable in range(m):
        without, within = scaled.reshape(-1, 2, 1 << variable).swapaxes(0, 1)
        score.reshape(-1, 2, 1 << variable, m)[:, 0, :, variable] += without - within
    for variable in range(m):
        without, within = score.reshape(-1, 2, m << variable).swapaxes(0, 1)
        np.maximum(without, within, out=within)
    return score


@cache
def _sets_by_size(m: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each size: its sets, each set less each member, and the place of that pair in a table of scores."""
    levels, sizes = [], members(m).sum(axis=1)
    for size in range(1, m + 1):
        sets = np.flatnonzero(sizes == size)
        last = np.nonzero(members(m)[sets])[1].reshape(-1, size).T.copy()
        rest = sets ^ 1 << last
        levels.append((sets, rest, rest * m + last))
    return levels


def _odds(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The odds relative to each column's largest, and its logarithm. The floor avoids slow underflows."""
    top = log_odds.max(axis=0)
    return np.exp(np.maximum(log_odds - top, -50)), top


def draw_orders(score: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Draw orders of the variables exactly in proportion to exp(score), from each set's sum over its orders.

    Returns the set that precedes each variable in each draw, of shape (n_draws, m).
    """
    m, total = score.shape[1], np.zeros(len(score))
    for sets, rest, places in _sets_by_size(m):
        odds, top = _odds(total.take(rest) + score.take(places))
        total[sets] = top + np.log(odds.sum(axis=0))
    draws, variables = np.arange(len(uniforms)), np.arange(m)[:, None]
    left, earlier = np.full(len(draws), len(score) - 1), np.empty((len(draws), m), int)
    for step in range(m):
        rest = left ^ 1 << variables
        is_left = rest < left
        odds, _ = _odds(np.where(is_left, total.take(rest) + score.take(rest * m + variables), -np.inf))
        reached = np.tri(m) @ (odds * is_left)
        last = (reached > uniforms[:, step] * reached[-1]).argmax(axis=0)
        earlier[draws, last] = left = left ^ 1 << last
    return earlier


def best_parents(score: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The parents that give each variable its score in `best_scores`, among the sets from `draw_orders`."""
    m = score.shape[1]
    parents, best = earlier, score.take(earlier * m + np.arange(m))
    for variable in range(m):
        fewer = parents & ~(1 << variable)
        parents = np.where(score.take(fewer * m + np.arange(m)) == best, fewer, parents)
    return parents


def edges_and_paths(parents: np.ndarray) -> np.ndarray:
    """The share of graphs with an edge from variable a to variable b, and the share with a path."""
    m, ancestors = parents.shape[1], parents.copy()
    for via in range(m):
        ancestors |= (ancestors >> via & 1) * ancestors[:, via, None]
    return members(m).take([parents, ancestors], axis=0).mean(axis=1).swapaxes(1, 2)
