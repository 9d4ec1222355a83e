"""Exact Shapley values of trees (Lundberg et al. 2020), for a tile of rows at a time.

Say that a share z_j of the training rows passed column j's splits on the way to a leaf, and that o_j is 1 if
this row passes them too. The leaf gives column j its value times

    (o_j - z_j) * integral from 0 to 1 of the product over k != j of (z_k (1 - t) + o_k t) dt.

The integrand is a polynomial, so a few points of Gauss-Legendre quadrature give it exactly, and nothing
branches on the data.
"""

from functools import cache

import numpy as np

from stablelearn._core.compiling import compiled
from stablelearn._core.types import Array

_TILE_ROWS = 256


@cache
def quadrature(most_columns: int) -> Array:
    """Points and weights on (0, 1), of shape (2, n, n). Row q has the rule of q + 1 points."""
    size = (most_columns + 1) // 2
    rules = np.zeros((2, size, size))
    for q in range(size):
        points, weights = np.polynomial.legendre.leggauss(q + 1)
        rules[:, q, : q + 1] = (points + 1) / 2, weights / 2
    return rules


@compiled(nogil=True)
def _mark_left(cells: Array, split: Array, threshold: float, level_bits: Array, goes_left: Array) -> None:
    first_word, n_words, gaps_go_left = split[4], split[5], split[3] == split[1]
    if n_words == 0:
        for i in range(len(cells)):
            goes_left[i] = gaps_go_left if np.isnan(cells[i]) else cells[i] <= threshold
        return
    for i in range(len(cells)):
        code = int(cells[i]) if 0 <= cells[i] < 32 * n_words else -1
        goes_left[i] = code >= 0 and (level_bits[first_word + (code >> 5)] >> (code & 31)) & 1 == 1


@compiled(nogil=True)
def _credit_leaf(
    worth: Array, columns: Array, shares: Array, passes: Array, rules: Array, product: Array, totals: Array
) -> None:
    """Add one leaf's Shapley values to `totals`. It is `worth` something else in each row."""
    n_points = (len(columns) + 1) // 2
    for q in range(n_points):
        t, weight = rules[0, n_points - 1, q], rules[1, n_points - 1, q]
        for i in range(len(worth)):
            product[i] = weight * worth[i]
        for k in range(len(columns)):
            absent = shares[k] * (1 - t)
            for i in range(len(worth)):
                product[i] *= absent + t * passes[k, i]
        for k in range(len(columns)):
            failed, total = -1 / (1 - t), totals[columns[k]]
            more = (1 - shares[k]) / (shares[k] * (1 - t) + t) - failed
            for i in range(len(worth)):
                total[i] += product[i] * (failed + more * passes[k, i])


@compiled(nogil=True)
def shapley_values(
    X: Array,
    splits: Array,
    thresholds: Array,
    level_bits: Array,
    first_splits: Array,
    leaves: Array,
    left_shares: Array,
    rules: Array,
    direction: Array,
) -> Array:
    """Each column's part in the trees' outputs, weighted by `direction`. `Trees` has the layout.

    `X` and the result have the shape (n_columns, n_rows), and `direction` (n_outputs, n_rows).
    """
    values, most = np.zeros(X.shape), np.diff(first_splits).max()
    goes_left, passes = np.empty((most, _TILE_ROWS)), np.empty((most, _TILE_ROWS))
    columns, shares = np.empty(most, np.int64), np.empty(most)
    worth, product = np.empty(_TILE_ROWS), np.empty(_TILE_ROWS)
    # By child. A leaf's number is negative, so the leaves fill this from its end.
    parents = np.empty(2 * most + 1, np.int64)
    for start in range(0, X.shape[1], _TILE_ROWS):
        n_rows = min(_TILE_ROWS, X.shape[1] - start)
        totals = np.zeros((len(X), n_rows))
        for tree in range(len(first_splits) - 1):
            first, n_splits = first_splits[tree], first_splits[tree + 1] - first_splits[tree]
            scales = direction[tree % len(direction)][start : start + n_rows]
            parents[:] = -1
            for node in range(n_splits):
                split = splits[first + node]
                parents[split[1]] = parents[split[2]] = node
                cells = X[split[0]][start : start + n_rows]
                _mark_left(cells, split, thresholds[first + node], level_bits, goes_left[node])
            for leaf in range(n_splits + 1):
                child, depth = -1 - leaf, 0
                while parents[child] >= 0:
                    node = parents[child]
                    column, is_left = splits[first + node, 0], splits[first + node, 1] == child
                    k = 0
                    while k < depth and columns[k] != column:
                        k += 1
                    if k == depth:
                        columns[k], shares[k] = column, 1.0
                        passes[k, :] = 1.0
                        depth += 1
                    offset, sign = (0.0, 1.0) if is_left else (1.0, -1.0)
                    shares[k] *= offset + sign * left_shares[first + node]
                    for i in range(n_rows):
                        passes[k, i] *= offset + sign * goes_left[node, i]
                    child = node
                value = leaves[first + tree + leaf]
                for i in range(n_rows):
                    worth[i] = value * scales[i]
                _credit_leaf(worth[:n_rows], columns[:depth], shares, passes, rules, product, totals)
        for j in range(len(X)):
            for i in range(n_rows):
                values[j, start + i] = totals[j, i]
    return values
