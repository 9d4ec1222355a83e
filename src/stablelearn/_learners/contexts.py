"""A linear model of an embedding that gets no credit for guessing the class from the context.

Given the contexts, each row's margins are offset in training by log P(class | context), and not afterwards.
The model then learns only what the context does not already say. This is logit adjustment (Menon et al.
2021), by context. Unlike reweighting, it lets the common pairs of class and context count in full. A penalty
undoes part of that correction, so it is averaged with a second model, in which the pairs are weighted alike.

Without them, clusters of rows stand in for contexts. A cluster may as well be a class, which an offset would
erase, so there each pair of class and cluster is only weighted alike.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax, softmax

from stablelearn._core.arrays import effective_size, reciprocal
from stablelearn._core.blocks import sample_positions
from stablelearn._core.losses import LogLoss
from stablelearn._core.progress import track
from stablelearn._core.threads import fork_safe_openmp, minimize_lbfgs
from stablelearn._core.types import Array
from stablelearn._tables.splits import Fold, held_rows

# Ridge penalties on the mean loss, for columns whose mean variance is 1: from nearly the classes' means to
# nearly the widest margin.
PENALTIES = 2.0, 0.5, 0.1, 0.02, 0.003
# Few rows lie in the rare pairs, so their held-out loss is noisy. The fits are averaged by their held-out
# likelihood raised to this power, which does better than the likeliest alone.
TEMPERING = 0.1
# A pair of class and context that was never seen counts as this many rows (Jeffreys' prior).
UNSEEN = 0.5
# Nobody knows how many contexts there are, so the weights are averaged over these numbers of clusters.
CLUSTERS = 2, 4, 8, 16, 32
# A row that is alone in its cluster may be mislabelled, so a pair counts as this many rows larger than it is.
FEW_ROWS = 10
# Named limits on time: the rows that give the principal axes, and the axes that are clustered.
AXIS_ROWS, CLUSTERED_AXES = 10_000, 64
MAX_STEPS = 100

Penalties: TypeAlias = tuple[float, ...]


class LinearScores(NamedTuple):
    """Each class's score before the softmax is `X @ coef.T + intercept`."""

    coef: Array
    intercept: Array

    def predict(self, X: Array) -> Array:
        return softmax(X @ self.coef.T + self.intercept, axis=1)


def fit_across_contexts(
    X: Array, y: Array, weight: Array, contexts: Array | None, folds: list[Fold], strength: float, seed: int
) -> LinearScores:
    """Fit the rows `X`, of shape (n_rows, n_columns), with the penalty and the scale that `folds` favour.

    `y` and `contexts` are codes from 0, and every class has a row of positive `weight`. `strength` runs from
    0, logistic regression, to 1, where every class is as likely as any other in every context.
    """
    weight = weight / weight.mean()
    centre, axes = principal_axes(X)
    Z = np.c_[(X - centre) @ axes, np.ones(len(X), X.dtype)]
    if contexts is None:
        judged = weight * _cluster_weights(Z[:, :-1], y, weight, seed) ** strength if strength else weight
        problem = _Problem(Z, y, judged, np.zeros((y.max() + 1, len(y)), Z.dtype))
        solution, margins = _averaged(problem, PENALTIES, folds, judged)
    else:
        counts = pair_counts(y, contexts, weight)
        judged = weight * (counts[y, contexts] * np.count_nonzero(counts, axis=1)[y]) ** -strength
        log_shares, is_compared = _log_shares(counts)
        offsets = (strength * log_shares).astype(Z.dtype)
        solution, margins = _averaged(_Problem(Z, y, weight, offsets[:, contexts]), PENALTIES, folds, judged)
        if strength:
            # No weight can make up for a pair without rows, so it keeps its offset.
            reweighted = _Problem(Z, y, judged, (offsets * (is_compared & (counts == 0)))[:, contexts])
            second, its_margins = _averaged(reweighted, PENALTIES[:1], folds, judged)
            solution, margins = solution + strength * second, margins + strength * its_margins
    held = held_rows(folds)
    solution = solution * _temperature(margins, y[held], judged[held])[0]
    coef = solution[:, :-1] @ axes.T
    return LinearScores(coef, solution[:, -1] - coef @ centre)


def _log_shares(counts: Array) -> tuple[Array, Array]:
    """log P(class | context), and whether the context bears on the class; both (n_classes, n_contexts).

    Classes that no chain of shared contexts links are told apart by their contexts alone. An offset would
    leave nothing to learn that from, so between them the classes' overall shares stand.
    """
    is_seen = sparse.csr_array(counts > 0)
    _, component = connected_components(sparse.block_array([[None, is_seen], [is_seen.T, None]]))
    is_compared = component[: len(counts), None] == component[len(counts) :]
    within, overall = counts.clip(UNSEEN) * is_compared, counts.sum(axis=1).clip(UNSEEN) / counts.sum()
    shares = np.where(is_compared, within / within.sum(axis=0) * (overall @ is_compared), overall[:, None])
    return np.log(shares), is_compared


def _averaged(
    problem: "_Problem", penalties: Penalties, folds: list[Fold], judged: Array
) -> tuple[Array, Array]:
    """The mean of the calibrated solutions at some penalties, and its margins (n_classes, n_held_rows).

    `judged` weighs the held-out rows.
    """
    held, steps = held_rows(folds), track(folds, "Validating", len(folds))
    by_fold = [problem.take(fold.training).path(penalties) @ problem.Z[fold.held].T for fold in steps]
    margins = np.concatenate(by_fold, axis=2)
    scales, losses = np.transpose([_temperature(each, problem.y[held], judged[held]) for each in margins])
    shares = scales * softmax(-TEMPERING * effective_size(judged[held]) * losses)
    return np.tensordot(shares, problem.path(penalties), 1), np.tensordot(shares, margins, 1)


def pair_counts(y: Array, contexts: Array, weight: Array) -> Array:
    """The weight in each pair, of shape (n_classes, n_contexts)."""
    shape = y.max() + 1, contexts.max() + 1
    return np.bincount(np.ravel_multi_index((y, contexts), shape), weight, np.prod(shape)).reshape(shape)


def principal_axes(X: Array) -> tuple[Array, Array]:
    """The mean row, and the axes as columns, the main one first, scaled to give X a mean variance of 1.

    A ridge penalty is the same along these axes, and the solver needs far fewer steps.
    """
    sample = X[sample_positions(len(X), max(AXIS_ROWS, 2 * X.shape[1]))].astype(float)
    sample -= (centre := sample.mean(axis=0))
    if len(sample) < sample.shape[1]:
        axes = np.linalg.qr(sample.T @ np.linalg.eigh(sample @ sample.T)[1][:, ::-1])[0]
    else:
        axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    return centre.astype(X.dtype), (axes / (sample.std() or 1)).astype(X.dtype)


@fork_safe_openmp()
def _cluster_weights(Z: Array, y: Array, weight: Array, seed: int) -> Array:
    """Weights that make the classes alike, and within a class the clusters that it occurs in."""
    from sklearn.cluster import KMeans

    points, total = np.ascontiguousarray(Z[:, :CLUSTERED_AXES]), np.zeros(len(y))
    sample = np.unique(points[sample_positions(len(y), AXIS_ROWS)], axis=0)
    for size in [size for size in CLUSTERS if 4 * size < len(sample)] or [1]:
        clusters = KMeans(size, n_init=1, max_iter=20, random_state=seed).fit(sample).predict(points)
        own = 1 / (pair_counts(y, clusters, weight)[y, clusters] + FEW_ROWS)
        total += own / np.bincount(y, own * weight)[y]
    return total


@dataclass(frozen=True)
class _Problem:
    """Multinomial ridge regression on `Z`, whose last column is 1. `offsets` is (n_classes, n_rows)."""

    Z: Array
    y: Array
    weight: Array
    offsets: Array

    def take(self, rows: Array) -> Self:
        return type(self)(self.Z[rows], self.y[rows], self.weight[rows], self.offsets[:, rows])

    def path(self, penalties: Penalties) -> Array:
        """The solution at each penalty, of shape (n_penalties, n_classes, n_columns)."""
        solutions = [np.zeros((len(self.offsets), self.Z.shape[1]))]
        squares = np.einsum("ij,ij->j", self.Z, self.Z) / len(self.Z)
        for penalty in penalties:
            solutions.append(self.solve(penalty, solutions[-1], squares))
        return np.array(solutions[1:], self.Z.dtype)

    def solve(self, penalty: float, start: Array, squares: Array) -> Array:
        Z, loss, shares = self.Z, LogLoss(len(start)), self.weight / self.weight.sum()
        ridge = np.r_[np.full(Z.shape[1] - 1, penalty), 0]
        # The Hessian's diagonal, as it is at a typical row.
        scale = np.sqrt(reciprocal(loss.typical_curvature * squares + ridge))

        def objective(point: Array) -> tuple[float, Array]:
            coef = point.reshape(start.shape) * scale
            losses, gradient, _ = loss.derivatives(coef.astype(Z.dtype) @ Z.T + self.offsets, self.y)
            slope = (gradient * shares).astype(Z.dtype) @ Z + ridge * coef
            return shares @ losses + (ridge * coef**2).sum() / 2, (slope * scale).ravel()

        options = {"maxiter": MAX_STEPS, "ftol": 1e-5}
        found = minimize_lbfgs(objective, (start / scale).ravel(), jac=True, options=options)
        return found.x.reshape(start.shape) * scale


def _temperature(margins: Array, y: Array, weight: Array) -> tuple[float, float]:
    """The factor that calibrates held-out margins (n_classes, n_rows), and the log loss that it leaves.

    One row's worth of every label is spread over the classes, so that no errors do not mean certainty.
    """
    spread, doubt = float(np.std(margins - margins.mean(axis=0))) or 1, 1 / (len(y) + 1)

    def loss(log_scale: float) -> float:
        logs = log_softmax(margins * (np.exp(log_scale) / spread), axis=0)
        return -np.average((1 - doubt) * logs[y, np.arange(len(y))] + doubt * logs.mean(axis=0), None, weight)

    best = minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 0.02})
    return np.exp(best.x) / spread, best.fun
