"""The online update of every prototype model. Only training imports this module, and with it numba.

For each row, a metric measures the distances, a rule says how its cost changes with each of them, and the
metric then moves the prototypes and itself down that cost. A rule sees only distances, and a metric only the
rule's derivatives, so any rule works with any metric. The loop over the rows is the metric's own: a call
for each row would take longer to count references to its arrays than to update them.

All of the update's compiled code is in this file, since numba's cache notices no change to another.
"""

from math import isnan, isqrt, sqrt
from typing import NamedTuple, Self

import numpy as np

from stablelearn._core.compiling import compiled
from stablelearn._core.types import DType

# Up to this length of a row, trying every pair in vector registers beats sorting it.
MOST_PAIRED_BYTES = 1536
# Runs of sorted axes are a multiple of this long, which fills those registers.
_RUN_AXES = 64
# Shuffled rows miss the cache. Fetched this many at a time, their waits overlap.
_TILE_ROWS = 32

# These flags let sums vectorise. The others would assume that there are no gaps.
_compiled = compiled(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


class Axes(NamedTuple):
    """One row's values, and the cost and group of each as a partner. They are `padded` with gaps."""

    x: np.ndarray
    cost: np.ndarray
    group: np.ndarray


class Ends(NamedTuple):
    """Room for the ends of the runs of `minima_by_runs`, which are `length` axes apart.

    `best` locates an end's best partner, whose group is `barred`, and `second` the best of the other groups.
    """

    length: int
    x: np.ndarray
    barred: np.ndarray
    least: np.ndarray
    best: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, width: int, dtype: DType) -> Self:
        length = _RUN_AXES * (isqrt(width) // _RUN_AXES + 1)
        x, least = padded(np.zeros((2, width // length + 2), dtype))
        barred, best, second = np.zeros((3, len(x)), np.int32)
        return cls(length, x, barred, least, best, second)


@_compiled
def minima_by_pairs(
    x: np.ndarray,
    group: np.ndarray,
    partners: Axes,
    span: tuple[int, int],
    out: np.ndarray,
    which: np.ndarray | None,
) -> None:
    """Set out[j] to the least (x[j] - partners.x[k])^2 + cost[k] over k of another group, or to inf.

    The k cover at least `span`, eight at a time, and a gap loses every comparison. `which` gets the first of
    the eight among which each least was found.
    """
    partner_x, cost, partner_group = partners
    for j in range(len(x)):
        out[j] = np.inf
    for first in range(span[0] & ~7, span[1], 8):
        for j in range(len(x)):
            least = out[j]
            for step in range(8):
                k = np.uint32(first + step)
                offset = x[j] - partner_x[k]
                value = offset * offset + cost[k]
                value = value if value < least else least
                least = value if group[j] != partner_group[k] else least
            if which is not None:
                which[j] = np.int32(first) if least < out[j] else which[j]
            out[j] = least


@_compiled
def minima_by_runs(axes: Axes, count: int, ends: Ends, out: np.ndarray) -> None:
    """Do as `minima_by_pairs` for the first `count` axes, which are sorted. The rest are gaps.

    The best partner outside a given group never moves left as x grows. So a run of axes needs only the
    partners between those of its two ends, and runs of about sqrt(count) axes give count^1.5 pairs in all.
    """
    (x, cost, group), (length, end_x, barred, least, best, second) = axes, ends
    for end in range(len(end_x)):
        end_x[end], barred[end], best[end] = x[end * length if end * length < count else count - 1], -1, 0
    minima_by_pairs(end_x, barred, axes, (0, count), least, best)
    for end in range(len(end_x)):
        lowest, second[end] = np.inf, best[end]
        for k in range(best[end], best[end] + 8):
            value = (end_x[end] - x[k]) * (end_x[end] - x[k]) + cost[k]
            if value < lowest:
                lowest, barred[end] = value, group[k]
    minima_by_pairs(end_x, barred, axes, (0, count), least, second)
    for start in range((count + length - 1) // length):
        run = slice(start * length, (start + 1) * length)
        own, low, high = group[run], count, 0
        for end in (start, start + 1):
            # An axis of the best partner's own group needs the best of the other groups.
            n_barred = 0
            for j in range(len(own)):
                n_barred += own[j] == barred[end]
            for k in (best[end], second[end] if n_barred else best[end]):
                low, high = (k if k < low else low), (k if k > high else high)
        minima_by_pairs(x[run], own, axes, (low, high + 8), out[run], None)


class Rates(NamedTuple):
    prototypes: float
    metric: float


class Visits(NamedTuple):
    """The rows `X[at]` and their classes `y[at]`, and room for a tile of each, where rows are `padded`."""

    X: np.ndarray
    y: np.ndarray
    at: np.ndarray
    rows: np.ndarray
    classes: np.ndarray


@_compiled
def _fetch(visits: Visits, first: int) -> None:
    """Fill the tile with the visits from `first` on."""
    X, y, at, rows, classes = visits
    for slot in range(_TILE_ROWS if first + _TILE_ROWS < len(at) else len(at) - first):
        i = at[first + slot]
        classes[slot] = y[i]
        for j in range(X.shape[1]):
            rows[slot, j] = X[i, j]


class Prototypes(NamedTuple):
    """The `padded` prototypes and their classes, room for a row's distances to them, and which rule holds."""

    points: np.ndarray
    labels: np.ndarray
    distances: np.ndarray
    generalized: bool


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
    square = (right + wrong) * (right + wrong)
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
    Partners are compared in the rows' own `dtype`, since twice as many float32 fit in a register.
    """

    relevances: np.ndarray
    alpha: float
    groups: np.ndarray
    step: np.ndarray
    axes: Axes
    ends: Ends
    minima: np.ndarray

    @classmethod
    def of(cls, relevances: np.ndarray, alpha: float, groups: np.ndarray, dtype: DType) -> Self:
        relevances, groups = padded(relevances), padded(groups.astype(np.int32))
        step, (x, cost, minima) = np.zeros(len(groups)), np.full((3, len(groups)), np.nan, dtype)
        axes, ends = Axes(x, cost, groups.copy()), Ends.of(len(x), dtype)
        return cls(relevances, float(alpha), groups, step, axes, ends, minima)

    @staticmethod
    @_compiled
    def learn(
        metric: "DiagonalMetric", visits: Visits, order: np.ndarray | None, model: Prototypes, rates: Rates
    ) -> None:
        weight, alpha, groups, step, axes, ends, minima = metric
        x, cost, axis_groups = axes
        (X, _, at, rows, y), (w, labels, distances, generalized), width = visits, model, len(weight)
        for t in range(len(at)):
            i = t % _TILE_ROWS
            if i == 0:
                _fetch(visits, t)
            for m in range(len(w)):
                distance = 0.0
                for j in range(width):
                    offset = rows[i, j] - w[m, j]
                    distance += 0.0 if isnan(offset) else weight[j] * offset * offset
                distances[m] = distance
            winners = glvq(distances, labels, y[i], 0.0) if generalized else lvq1(distances, labels, y[i])

            n_known, share = 0, 0.0
            for j in range(width):
                step[j] = 0.0
                n_known += not isnan(rows[i, j])
                share += 0.0 if isnan(rows[i, j]) else weight[j]
            for side in range(2):
                winner, phi = winners.which[side], winners.slope[side]
                for j in range(width if phi else 0):
                    offset = 0.0 if isnan(rows[i, j]) else rows[i, j] - w[winner, j]
                    move = phi * rates.prototypes * weight[j] * offset
                    w[winner, j] += move
                    step[j] -= phi * (offset - move) * (offset - move)
            if rates.metric == 0:
                continue

            # numba compiles only the branch that the type of `order` selects.
            if order is not None:
                for s in range(X.shape[1]):
                    k = order[at[t], s]
                    x[s], cost[s], axis_groups[s] = rows[i, k], step[k], groups[k]
                minima_by_runs(axes, n_known, ends, minima)
                for s in range(n_known):
                    step[order[at[t], s]] += alpha * minima[s] if minima[s] < np.inf else 0.0
            elif alpha != 0:
                for j in range(width):
                    x[j], cost[j] = rows[i, j], step[j]
                minima_by_pairs(x, groups, axes, (0, X.shape[1]), minima, None)
                for j in range(width):
                    step[j] += alpha * minima[j] if minima[j] < np.inf else 0.0

            total = 0.0
            for j in range(width):
                moved = weight[j] + rates.metric * step[j]
                step[j] = 0.0 if isnan(rows[i, j]) | (moved < 0) else moved
                total += step[j]
            if total > 0:  # A step that would clip every relevance is skipped.
                scale = share / total
                for j in range(width):
                    weight[j] = weight[j] if isnan(rows[i, j]) else step[j] * scale


class MatrixMetric(NamedTuple):
    """The distance |omega (x - w)|^2 of GMLVQ (Schneider, Biehl and Hammer, 2009), by gradient descent.

    `omega` has the shape (rank, width), and after each step its squares sum to one. Noise of the variance
    `noise[j]` on each axis j would add sum_j noise[j] |omega[:, j]|^2 to every distance, on average, and
    the rule is told so. A gap counts as zero. `offsets` keeps x - w, and `images` omega (x - w).
    """

    omega: np.ndarray
    noise: np.ndarray
    offsets: np.ndarray
    images: np.ndarray

    @classmethod
    def of(cls, omega: np.ndarray, noise: np.ndarray, n_prototypes: int) -> Self:
        omega, noise = padded(omega), padded(noise)
        return cls(omega, noise, np.zeros((n_prototypes, len(noise))), np.zeros((n_prototypes, len(omega))))

    @staticmethod
    @_compiled
    def learn(
        metric: "MatrixMetric", visits: Visits, order: np.ndarray | None, model: Prototypes, rates: Rates
    ) -> None:
        omega, noise, offsets, images = metric
        (_, _, at, rows, y), (w, labels, distances, generalized), (rank, width) = visits, model, omega.shape
        for t in range(len(at)):
            i = t % _TILE_ROWS
            if i == 0:
                _fetch(visits, t)
            for m in range(len(w)):
                for j in range(width):
                    offsets[m, j] = (0.0 if isnan(rows[i, j]) else rows[i, j]) - w[m, j]
                distances[m] = 0.0
                for r in range(rank):
                    image = 0.0
                    for j in range(width):
                        image += omega[r, j] * offsets[m, j]
                    images[m, r] = image
                    distances[m] += image * image
            added = 0.0
            for r in range(rank):
                for j in range(width):
                    added += noise[j] * omega[r, j] * omega[r, j]
            winners = glvq(distances, labels, y[i], added) if generalized else lvq1(distances, labels, y[i])

            (first, second), total = winners.which, 0.0
            for r in range(rank):
                by_first = 2 * winners.slope[0] * images[first, r]
                by_second = 2 * winners.slope[1] * images[second, r]
                for j in range(width):
                    w[first, j] += rates.prototypes * by_first * omega[r, j]
                for j in range(width):
                    w[second, j] += rates.prototypes * by_second * omega[r, j]
                for j in range(width):
                    by_noise = 2 * winners.noise_slope * noise[j] * omega[r, j]
                    gradient = by_first * offsets[first, j] + by_second * offsets[second, j] + by_noise
                    omega[r, j] -= rates.metric * gradient
                    total += omega[r, j] * omega[r, j]
            scale = 1 / sqrt(total)
            for r in range(rank):
                for j in range(width):
                    omega[r, j] *= scale


def padded(values: np.ndarray) -> np.ndarray:
    """A copy whose last axis is filled up with zeros, so that loops over it have no scalar remainder."""
    wider = np.zeros((*values.shape[:-1], -(-values.shape[-1] // 16) * 16), values.dtype)
    wider[..., : values.shape[-1]] = values
    return wider


def present(
    X: np.ndarray,
    y: np.ndarray,
    visits: np.ndarray,
    order: np.ndarray | None,
    prototypes: np.ndarray,
    labels: np.ndarray,
    metric: DiagonalMetric | MatrixMetric,
    generalized: bool,
    rates: Rates,
) -> np.ndarray:
    """The prototypes after the rows `visits` in turn. The metric changes in place.

    The rule is `glvq` if `generalized`, and otherwise `lvq1`. `order` is `np.argsort(X, axis=1)`, which puts
    gaps last. It may be None, at the price of quadratic time in the search for partners.
    """
    # Arrays are made here, since compiling NumPy's constructors takes longer than most fits.
    model = Prototypes(padded(prototypes), labels, np.empty(len(labels)), generalized)
    rows = np.full((_TILE_ROWS, model.points.shape[1]), np.nan, X.dtype)
    metric.learn(metric, Visits(X, y, visits, rows, np.empty(_TILE_ROWS, y.dtype)), order, model, rates)
    return model.points[:, : X.shape[1]].copy()
