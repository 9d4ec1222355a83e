"""The online update of every prototype model. Only training imports this module, and with it numba.

For each row, a metric measures the distances, a rule says how its cost changes with each of them, and the
metric then moves the prototypes and itself down that cost. A rule sees only distances, and a metric only the
rule's derivatives, so any rule works with any metric.

All compiled code is in this file, since numba's cache notices no change to another.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numba import types
from numba.extending import overload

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


class Rates(NamedTuple):
    prototypes: float
    metric: float


class Winners(NamedTuple):
    """The derivatives of a row's cost: by the distance to each of the prototypes `which`, and by the noise.

    A derivative of zero marks a place that the rule does not use.
    """

    which: tuple[int, int]
    slope: tuple[float, float]
    noise_slope: float


@_compiled
def lvq1(distances: np.ndarray, labels: np.ndarray, label: int) -> Winners:
    """Kohonen's rule: the cost is the nearest prototype's distance, negated if its class is wrong."""
    winner, least = 0, np.inf
    for m in range(len(distances)):
        if distances[m] < least:
            winner, least = m, distances[m]
    return Winners((winner, 0), (1.0 if labels[winner] == label else -1.0, 0.0), 0.0)


@_compiled
def glvq(distances: np.ndarray, labels: np.ndarray, label: int, noise: float) -> Winners:
    """Sato and Yamada's (1995) rule: the cost is (right - wrong) / (right + wrong).

    These are the least distances to the row's own class and to any other, each lengthened by `noise`.
    """
    own, other, right, wrong = 0, 0, np.inf, np.inf
    for m in range(len(distances)):
        distance = distances[m] + noise
        if labels[m] == label and distance < right:
            own, right = m, distance
        elif labels[m] != label and distance < wrong:
            other, wrong = m, distance
    square = (right + wrong) ** 2
    if not 0 < square < np.inf:
        return Winners((0, 0), (0.0, 0.0), 0.0)
    return Winners((own, other), (2 * wrong / square, -2 * right / square), 2 * (wrong - right) / square)


class DiagonalMetric(NamedTuple):
    """The distance sum_j relevances_j (x_j - w_j)^2, with the update of Causal-RLVQ.

    For a winner w, whose slope phi under `lvq1` is 1 or -1:

        w   += phi * prototype_rate * relevances * (x - w)
        d_j  = (x_j - w_j)^2
        relevances_j += relevance_rate * (-phi d_j + alpha * min_k [(x_j - x_k)^2 - phi d_k])

    Relevances are then clipped at zero and scaled to sum to one. The partner k is any column of another
    group. A gap (NaN) adds no distance, is no partner, and leaves its prototype value and relevance alone.
    `order` is `np.argsort(X, axis=1)`, which puts gaps last. It may be empty, at the price of quadratic time.
    """

    relevances: np.ndarray
    alpha: float
    groups: np.ndarray
    order: np.ndarray
    scratch: np.ndarray
    sorted_groups: np.ndarray

    @classmethod
    def of(cls, relevances: np.ndarray, alpha: float, groups: np.ndarray, order: np.ndarray) -> Self:
        relevances, groups = padded(relevances), padded(groups)
        return cls(relevances, float(alpha), groups, order, np.zeros((4, len(groups))), groups.copy())

    def measure(self, x: np.ndarray, w: np.ndarray, distances: np.ndarray) -> float:
        for m in range(len(w)):
            distance = 0.0
            for j in range(len(x)):
                offset = x[j] - w[m, j]
                distance += 0.0 if np.isnan(offset) else self.relevances[j] * offset * offset
            distances[m] = distance
        return 0.0

    def update(self, i: int, x: np.ndarray, w: np.ndarray, winners: Winners, rates: Rates) -> None:
        weight, step, minima, width = self.relevances, self.scratch[0], self.scratch[1], len(x)
        n_known, share = 0, 0.0
        for j in range(width):
            step[j] = 0.0
            n_known += not np.isnan(x[j])
            share += 0.0 if np.isnan(x[j]) else weight[j]
        for side in range(2):
            winner, phi = winners.which[side], winners.slope[side]
            for j in range(width if phi else 0):
                offset = 0.0 if np.isnan(x[j]) else x[j] - w[winner, j]
                move = phi * rates.prototypes * weight[j] * offset
                w[winner, j] += move
                step[j] -= phi * (offset - move) ** 2
        if rates.metric == 0:
            return

        if self.alpha != 0 and len(self.order) == 0:
            minima_by_pairs(x, step, self.groups, minima)
            for j in range(width):
                step[j] += self.alpha * minima[j] if minima[j] < np.inf else 0.0
        elif self.alpha != 0:
            x_sorted, cost = self.scratch[2], self.scratch[3]
            for s in range(n_known):
                k = self.order[i, s]
                x_sorted[s], cost[s], self.sorted_groups[s] = x[k], step[k], self.groups[k]
            minima_by_sweep(x_sorted[:n_known], cost, self.sorted_groups, minima)
            for s in range(n_known):
                step[self.order[i, s]] += self.alpha * minima[s] if minima[s] < np.inf else 0.0

        total = 0.0
        for j in range(width):
            step[j] = 0.0 if np.isnan(x[j]) else max(weight[j] + rates.metric * step[j], 0.0)
            total += step[j]
        if total > 0:  # A step that would clip every relevance is skipped.
            scale = share / total
            for j in range(width):
                weight[j] = weight[j] if np.isnan(x[j]) else step[j] * scale


class MatrixMetric(NamedTuple):
    """The distance |omega (x - w)|^2 of GMLVQ (Schneider, Biehl and Hammer, 2009), by gradient descent.

    `omega` has the shape (rank, width), and after each step its squares sum to one. Noise of the variance
    `noise[j]` on each axis j would add sum_j noise[j] |omega[:, j]|^2 to every distance, on average, and
    `measure` returns that. A gap counts as zero. `offsets` keeps x - w, and `images` omega (x - w).
    """

    omega: np.ndarray
    noise: np.ndarray
    offsets: np.ndarray
    images: np.ndarray

    @classmethod
    def of(cls, omega: np.ndarray, noise: np.ndarray, n_prototypes: int) -> Self:
        omega, noise = padded(omega), padded(noise)
        return cls(omega, noise, np.zeros((n_prototypes, len(noise))), np.zeros((n_prototypes, len(omega))))

    def measure(self, x: np.ndarray, w: np.ndarray, distances: np.ndarray) -> float:
        omega, offsets = self.omega, self.offsets
        for m in range(len(w)):
            for j in range(len(x)):
                offsets[m, j] = (0.0 if np.isnan(x[j]) else x[j]) - w[m, j]
            distances[m] = 0.0
            for r in range(len(omega)):
                image = 0.0
                for j in range(len(x)):
                    image += omega[r, j] * offsets[m, j]
                self.images[m, r] = image
                distances[m] += image * image
        added = 0.0
        for r in range(len(omega)):
            for j in range(len(x)):
                added += self.noise[j] * omega[r, j] * omega[r, j]
        return added

    def update(self, i: int, x: np.ndarray, w: np.ndarray, winners: Winners, rates: Rates) -> None:
        omega, offsets, (first, second) = self.omega, self.offsets, winners.which
        total = 0.0
        for r in range(len(omega)):
            by_first = 2 * winners.slope[0] * self.images[first, r]
            by_second = 2 * winners.slope[1] * self.images[second, r]
            for j in range(len(x)):
                w[first, j] += rates.prototypes * by_first * omega[r, j]
            for j in range(len(x)):
                w[second, j] += rates.prototypes * by_second * omega[r, j]
            for j in range(len(x)):
                by_noise = 2 * winners.noise_slope * self.noise[j] * omega[r, j]
                gradient = by_first * offsets[first, j] + by_second * offsets[second, j] + by_noise
                omega[r, j] -= rates.metric * gradient
                total += omega[r, j] * omega[r, j]
        scale = 1 / np.sqrt(total)
        for r in range(len(omega)):
            for j in range(len(x)):
                omega[r, j] *= scale


def _method(name: str) -> Callable:
    """A function by which compiled code calls this method of a metric, chosen when it is compiled."""

    def call(*arguments: object) -> object:
        return getattr(arguments[0], name)(*arguments[1:])

    # The method takes its options from the kernel that calls it.
    @overload(call, strict=False)
    def _choose(metric: types.NamedTuple, *_: types.Type) -> Callable:
        return getattr(metric.instance_class, name)

    return call


_measure, _update = _method("measure"), _method("update")


def padded(values: np.ndarray) -> np.ndarray:
    """A copy whose last axis is filled up with zeros, so that loops over it have no scalar remainder."""
    wider = np.zeros((*values.shape[:-1], -(-values.shape[-1] // 8) * 8), values.dtype)
    wider[..., : values.shape[-1]] = values
    return wider


@_compiled
def present(
    X: np.ndarray,
    y: np.ndarray,
    visits: np.ndarray,
    prototypes: np.ndarray,
    labels: np.ndarray,
    metric: DiagonalMetric | MatrixMetric,
    generalized: bool,
    rates: Rates,
) -> None:
    """Update the `padded` prototypes and the metric in place, with the rows `visits` in turn.

    The rule is `glvq` if `generalized`, and otherwise `lvq1`.
    """
    rows, row_labels = np.full((_ROWS_AHEAD, prototypes.shape[1]), np.nan), np.empty(_ROWS_AHEAD, np.int64)
    distances = np.empty(len(prototypes))
    for t, i in enumerate(visits):
        if t % _ROWS_AHEAD == 0:
            for slot, ahead in enumerate(visits[t : t + _ROWS_AHEAD]):
                row_labels[slot] = y[ahead]
                for j in range(X.shape[1]):
                    rows[slot, j] = X[ahead, j]
        x, label = rows[t % _ROWS_AHEAD], row_labels[t % _ROWS_AHEAD]
        noise = _measure(metric, x, prototypes, distances)
        winners = glvq(distances, labels, label, noise) if generalized else lvq1(distances, labels, label)
        _update(metric, i, x, prototypes, winners, rates)
