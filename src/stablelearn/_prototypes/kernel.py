"""The online update of LVQ1, RLVQ and Causal-RLVQ. Only training imports this module, and with it numba.

For a row x, its nearest prototype w, and phi = +1 if their classes agree and -1 if not:

    w   += phi * prototype_rate * relevances * (x - w)
    d_j  = (x_j - w_j)^2
    relevances_j += relevance_rate * (-phi d_j + alpha * min_k [(x_j - x_k)^2 - phi d_k])

Relevances are then clipped at zero and scaled to sum to one. The partner k is any column of another group.
A gap (NaN) adds no distance, is no partner, and leaves its own prototype value and relevance as they were.
"""

import numpy as np

from stablelearn._core.compiling import compiled

# Up to this width, trying every pair in vector registers beats the linear sweep and its branches.
MOST_PAIRED_COLUMNS = 160
# Shuffled rows miss the cache. Fetched this many at a time, their waits overlap.
_ROWS_AHEAD = 16

# These flags let sums vectorise. The others would assume that there are no gaps.
_compiled = compiled(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@_compiled
def minima_by_pairs(x: np.ndarray, cost: np.ndarray, group: np.ndarray, out: np.ndarray) -> None:
    """Set out[j] to the least (x[j] - x[k])^2 + cost[k] over k of another group, or to inf if there is none.

    The length is a multiple of four, padded with gaps, which lose every comparison.
    """
    out[:] = np.inf
    for first in range(0, len(x), 4):
        for j in range(len(x)):
            least = out[j]
            for k in range(4):
                value = (x[j] - x[first + k]) ** 2 + cost[first + k]
                least = value if (group[j] != group[first + k]) & (value < least) else least
            out[j] = least


@_compiled
def _envelope(
    x: np.ndarray,
    cost: np.ndarray,
    group: np.ndarray,
    span: tuple[int, int],
    skip: int,
    owner: np.ndarray,
    edge: np.ndarray,
) -> int:
    """Find the lower envelope of the parabolas in `span` outside group `skip`, and return its size.

    Parabola owner[s] is the lowest from edge[s] to edge[s + 1].
    """
    size = 0
    for k in range(span[0], span[1]):
        if group[k] == skip:
            continue
        crossing = -np.inf
        while size:
            last = owner[size - 1]
            # At equal x, a lower parabola gives -inf and replaces the last; inf or NaN is dropped.
            crossing = (x[k] + x[last] + (cost[k] - cost[last]) / abs(x[k] - x[last])) / 2
            if not crossing <= edge[size - 1]:
                break
            size, crossing = size - 1, -np.inf
        if crossing < np.inf:
            owner[size], edge[size] = k, crossing
            size += 1
    edge[size] = np.inf
    return size


@_compiled
def minima_by_sweep(x: np.ndarray, cost: np.ndarray, group: np.ndarray, out: np.ndarray) -> None:
    """Do as `minima_by_pairs` in linear time, for a sorted x without gaps.

    Where the lowest parabola is of j's own group, the answer lies between the envelope's nearest parabolas
    of other groups on either side, so only that pocket needs a second envelope. No parabola lies inside
    more than two pockets.
    """
    n = len(x)
    owner, pocket_owner = np.empty(n, np.uint32), np.empty(n, np.uint32)
    edge, pocket_edge = np.empty(n + 1), np.empty(n + 1)
    size = _envelope(x, cost, group, (0, n), -1, owner, edge)
    at, after, pocket_at, pocket_size = 0, 0, 0, 0
    for j in range(n):
        while edge[at + 1] < x[j]:
            at += 1
        k = owner[at]
        if group[k] == group[j]:
            if at >= after:
                before, after = at, at
                while before >= 0 and group[owner[before]] == group[j]:
                    before -= 1
                while after < size and group[owner[after]] == group[j]:
                    after += 1
                span = (owner[before] if before >= 0 else 0, owner[after] + 1 if after < size else n)
                pocket_at, pocket_size = (
                    0,
                    _envelope(x, cost, group, span, group[j], pocket_owner, pocket_edge),
                )
            if pocket_size == 0:
                out[j] = np.inf
                continue
            while pocket_edge[pocket_at + 1] < x[j]:
                pocket_at += 1
            k = pocket_owner[pocket_at]
        out[j] = (x[j] - x[k]) ** 2 + cost[k]


@_compiled
def present(
    X: np.ndarray,
    order: np.ndarray,
    y: np.ndarray,
    visits: np.ndarray,
    group: np.ndarray,
    prototypes: np.ndarray,
    labels: np.ndarray,
    relevances: np.ndarray,
    prototype_rate: float,
    relevance_rate: float,
    alpha: float,
) -> None:
    """Update `prototypes` and `relevances` in place, with the rows `visits` in turn.

    `order` is `np.argsort(X, axis=1)`, which puts gaps last. It may be empty, at the price of quadratic time.
    """
    p = X.shape[1]
    # Padded with gaps, the loops over columns have no scalar remainder.
    width = -(-p // 8) * 8
    w, weight, groups = np.zeros((len(prototypes), width)), np.zeros(width), np.zeros(width, np.int64)
    for j in range(p):  # Slice assignments here would double the time to compile.
        weight[j], groups[j] = relevances[j], group[j]
        for m in range(len(w)):
            w[m, j] = prototypes[m, j]
    rows, row_labels = np.full((_ROWS_AHEAD, width), np.nan), np.empty(_ROWS_AHEAD, np.int64)
    step, minima, x_sorted, cost = np.zeros(width), np.empty(width), np.empty(p), np.empty(p)
    for t, i in enumerate(visits):
        if t % _ROWS_AHEAD == 0:
            for slot, ahead in enumerate(visits[t : t + _ROWS_AHEAD]):
                row_labels[slot] = y[ahead]
                for j in range(p):
                    rows[slot, j] = X[ahead, j]
        x = rows[t % _ROWS_AHEAD]

        winner, least = 0, np.inf
        for m in range(len(w)):
            distance = 0.0
            for j in range(width):
                offset = x[j] - w[m, j]
                distance += 0.0 if np.isnan(offset) else weight[j] * offset * offset
            if distance < least:
                winner, least = m, distance
        phi = 1.0 if labels[winner] == row_labels[t % _ROWS_AHEAD] else -1.0

        n_known, share = 0, 0.0
        for j in range(width):
            known = not np.isnan(x[j])
            offset = x[j] - w[winner, j] if known else 0.0
            move = phi * prototype_rate * weight[j] * offset
            w[winner, j] += move
            step[j] = -phi * (offset - move) ** 2
            n_known += known
            share += weight[j] if known else 0.0
        if relevance_rate == 0:
            continue

        if alpha != 0 and len(order) == 0:
            minima_by_pairs(x, step, groups, minima)
            for j in range(width):
                step[j] += alpha * minima[j] if minima[j] < np.inf else 0.0
        elif alpha != 0:
            for s in range(n_known):
                k = order[i, s]
                x_sorted[s], cost[s], groups[s] = x[k], step[k], group[k]
            minima_by_sweep(x_sorted[:n_known], cost, groups, minima)
            for s in range(n_known):
                step[order[i, s]] += alpha * minima[s] if minima[s] < np.inf else 0.0

        total = 0.0
        for j in range(width):
            step[j] = 0.0 if np.isnan(x[j]) else max(weight[j] + relevance_rate * step[j], 0.0)
            total += step[j]
        if total > 0:  # A step that would clip every relevance is skipped.
            scale = share / total
            for j in range(width):
                weight[j] = weight[j] if np.isnan(x[j]) else step[j] * scale

    for j in range(p):
        relevances[j] = weight[j]
        for m in range(len(w)):
            prototypes[m, j] = w[m, j]
