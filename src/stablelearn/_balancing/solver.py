"""Minimise Equation 4 over the weights, with a state whose size does not depend on the number of rows.

Write W_i = a_i u_i, where a are the rows' own weights with sum 1, and divide by twice the weight penalty:

    J(u) = strength * B + loss_scale * sum(W loss) + sum(a u**2) / 2 + (sum(W) - 1)**2 / (2 slack),  u >= 0.

At a minimum u_i = max(0, level - form(z_i) - loss_scale * loss_i), where form = strength * grad B, and the
level gives the weights their right sum, overall or in each class. So the solver searches over forms. Adding
t * (strength * grad B - form) to the form is a projected gradient step in u. Past steps show the curvature
along them, which turns it into a conjugate-gradient step (Anderson mixing, in the inner product of the rows).

Those steps need only sums of forms, and each form's total under some weights. Where the rows are fewer than
a form's entries, it is stored as its value at each row, and that total is a product with the weights.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stablelearn._balancing.objective import TreatedRows, block_products, flatten
from stablelearn._core.arrays import beside, cast, namespace, on_device, reciprocal, sums_by_class
from stablelearn._core.blocks import Block, Parts
from stablelearn._core.progress import track
from stablelearn._core.types import Array, DType

MEMORY = 8
MIN_CURVATURE = 0.3
# The error before the last of Newton's steps, which about squares it.
LEVEL_TOL, MAX_LEVEL_STEPS = 1e-3, 60


@dataclass(frozen=True)
class Penalties:
    """The paper's lambda 1, 2 and 5. With `keep_class_shares` the sum is 1 already, and `total` is unused."""

    balance: float
    weight: float
    total: float
    keep_class_shares: bool


class Weighting(NamedTuple):
    """The weights that a form gives. Row i has u_i = max(0, levels[class] - scores[i]).

    `dual @ form` is the weighted total of a form: `dual` is the moments, or W where forms are stored by row.
    """

    form: np.ndarray
    scores: Parts
    levels: np.ndarray
    moments: np.ndarray
    dual: np.ndarray
    class_totals: np.ndarray  # of W
    class_squares: np.ndarray  # of a u**2
    imbalance: float
    residual: np.ndarray
    value: float


class _Step(NamedTuple):
    """The changes that one step made."""

    form: np.ndarray
    residual: np.ndarray
    dual: np.ndarray


class WeightSolver:
    """Improves `current` under given losses. What it learns of the curvature lasts between calls."""

    def __init__(self, rows: TreatedRows, penalties: Penalties) -> None:
        self.rows, self.penalties = rows, penalties
        evenness = penalties.weight / rows.n_rows
        self._strength, self._loss_scale = penalties.balance / (2 * evenness), 1 / (2 * evenness)
        self._slack = 0.0 if penalties.keep_class_shares else evenness / penalties.total
        # Between independent treatments, B has a curvature of about 4.
        self._step_size = 1 / (5 + 4 * self._strength)
        self._steps: deque[_Step] = deque(maxlen=MEMORY)
        self._products = np.zeros((2, 0, 0))
        self._losses: Parts | None = None
        self.n_iter = 0
        shares, levels = rows.class_shares, np.full(len(rows.class_shares), 1 / (1 + self._slack))
        scores = rows.parts.map(_no_scores)
        moments = rows.moments * levels[0]
        form = np.zeros(len(moments) if rows.block_ends is None else rows.block_ends[-1])
        self.current = self._weighting(form, scores, levels, moments, shares * levels, shares * levels**2, 0)

    def weights(self, scale: float = 1.0) -> Parts:
        """Each row's W, times `scale`."""
        point = self.current
        return self.rows.parts.map(_weights, point.scores, point.levels, scale / self.rows.total_weight)

    def distance(self, earlier: Weighting) -> float:
        """The root mean square change in u since an earlier weighting."""
        point = self.current
        (squares,) = self.rows.parts.sum(_change, point.scores, point.levels, earlier.scores, earlier.levels)
        return float(np.sqrt(squares / self.rows.total_weight))

    def penalty(self) -> float:
        """The terms of Equation 4 that depend on the weights alone."""
        point, penalties = self.current, self.penalties
        value = penalties.balance * point.imbalance + point.class_squares.sum() / (2 * self._loss_scale)
        return float(value + (penalties.total * (point.moments[-1] - 1) ** 2 if self._slack else 0))

    def solve(self, losses: Parts | None, max_iter: int, tol: float) -> bool:
        """Step until u is within about `tol` of a minimum, or `n_iter` is `max_iter`. Return which."""
        if losses is not None:
            self._losses = losses
            self.current = self.evaluate(self.current.form)
        for _ in track(range(self.n_iter, max_iter), "Balancing", None):
            self.n_iter += 1
            point, change = self.current, self._next_change()
            if not change.any():
                return True
            trial = self.evaluate(point.form + change)
            step = _Step(change, trial.residual - point.residual, trial.dual - point.dual)
            # This product is the mean square change in u, or a little more.
            moved = -(step.dual @ step.form)
            is_short = abs(moved) <= tol**2 * self._step_size
            rise = trial.value - point.value
            if is_level := abs(rise) <= 200 * np.finfo(self.rows.dtype).eps * abs(point.value):
                # Rounding hides so small a change in the values more than in the mean slope along the step.
                rise = step.dual @ (trial.residual + point.residual)
            if not rise <= 0:
                # When even a short step down the gradient gains nothing, rounding is all that is left.
                if is_short and is_level and not self._steps:
                    return True
                self._steps.clear()
                self._step_size /= 4
                continue
            self.current = trial
            # A step that is lost in rounding has no direction to remember.
            if has_moved := moved > np.finfo(float).eps ** 2:
                self._remember(step)
            if not has_moved or (is_short and len(self._steps) > 1):
                return True
        return False

    def _remember(self, step: _Step) -> None:
        """Add a step and its products with the others: over the rows, and through the Hessian."""
        self._steps.append(step)
        n_older = len(self._steps) - 1
        first = self._products.shape[1] - n_older
        self._products = np.pad(self._products[:, first:, first:], ((0, 0), (0, 1), (0, 1)))
        for at, other in enumerate(self._steps):
            inner = -(other.dual @ step.form + step.dual @ other.form) / 2
            curved = (other.dual @ step.residual + step.dual @ other.residual) / 2
            self._products[:, at, -1] = self._products[:, -1, at] = inner, curved

    def _next_change(self) -> np.ndarray:
        """The least of a quadratic model along the remembered steps, and a gradient step from there."""
        residual = self.current.residual
        if not self._steps:
            return self._step_size * residual
        inner, curved = self._products
        scale = inner.diagonal() ** -0.5
        sizes, axes = np.linalg.eigh(inner * np.outer(scale, scale))
        distinct = sizes > 1e-4 * sizes[-1]
        basis = scale[:, None] * axes[:, distinct] / np.sqrt(sizes[distinct])
        curvatures, axes = np.linalg.eigh(basis.T @ curved @ basis)
        # B is not convex. Taking absolute values keeps the step downhill.
        basis, curvatures = basis @ axes, np.maximum(abs(curvatures), MIN_CURVATURE)
        slopes = np.array([-(step.dual @ residual) for step in self._steps])
        self._step_size = min(1 / curvatures.max(), 1)
        change = self._step_size * residual
        for amount, step in zip(basis @ (slopes @ basis / curvatures), self._steps, strict=True):
            change += amount * step.form
            change += amount * self._step_size * step.residual
        return change

    def evaluate(self, form: np.ndarray) -> Weighting:
        """The weights of a form, and the objective and its gradient there."""
        rows, n_classes = self.rows, len(self.rows.class_shares)
        if rows.block_ends is None:
            values = rows.values_of(form)
        else:
            values = Parts.of([np.split(form.copy(), rows.block_ends[:-1])])
        scores = values.map(_scores, self._losses, self._loss_scale).keep()
        levels = self._levels(scores)
        sums = rows.parts.sum(_weighted_sums, scores, levels, self._losses, rows.size, rows.dtype, n_classes)
        moments = flatten(sums[0], sums[1].sum(), rows.total_weight)
        totals, squares, loss = (total / rows.total_weight for total in sums[1:])
        return self._weighting(form, scores, levels, moments, totals, squares, loss)

    def _weighting(
        self,
        form: np.ndarray,
        scores: Parts,
        levels: np.ndarray,
        moments: np.ndarray,
        totals: np.ndarray,
        squares: np.ndarray,
        loss: float,
    ) -> Weighting:
        if not moments[-1] > 0:
            raise ValueError(f"sum_penalty={self.penalties.total} lets every weight fall to zero. Raise it.")
        imbalance, gradient = self.rows.imbalance(moments)
        value = self._strength * imbalance + self._loss_scale * loss + squares.sum() / 2
        # This Lagrangian equals the sum penalty at the right levels, and hardly feels an error in them.
        value -= levels @ (totals - self.rows.class_shares) + self._slack * levels[0] ** 2 / 2
        dual = moments
        if self.rows.block_ends is not None:
            gradient = self.rows.values_of(gradient).joined()
            dual = self.rows.parts.map(_weights, scores, levels, 1 / self.rows.total_weight).joined()
        gradient *= self._strength
        gradient -= form
        return Weighting(
            form, scores, levels, moments, dual, totals, squares, imbalance, gradient, float(value)
        )

    def _levels(self, scores: Parts) -> np.ndarray:
        """Solve sum(W) + slack * level = share, a convex, piecewise linear equation, by Newton."""
        rows, levels, slack = self.rows, self.current.levels, self._slack
        # A second pass is cheap for a small table, where one row crossing zero matters more.
        tolerance = LEVEL_TOL if rows.dtype == np.float32 else LEVEL_TOL**2
        for _ in range(MAX_LEVEL_STEPS):
            sums = np.array(rows.parts.sum(_level_sums, scores, levels)) / rows.total_weight
            sums = np.vstack([sums, rows.class_shares])
            total, active, score, share = (
                sums if self.penalties.keep_class_shares else sums.sum(axis=1)[:, None]
            )
            excess = total + slack * levels - share
            # No level is higher than the one that would hold if weights could be negative.
            highest = (share + score) * reciprocal(share + slack)
            newton = np.where(active + slack > 0, levels - excess * reciprocal(active + slack), np.inf)
            levels = np.minimum(newton, highest)
            if (abs(excess) <= tolerance * share).all():
                break
        return levels


def _no_scores(block: Block) -> Array:
    return namespace(block.weight).zeros_like(block.weight)


# Vectors are updated in place: Dask workers return freed memory at once, which makes each new array slow.
def _scores(values: Array, losses: Array | None, loss_scale: float) -> Array:
    if losses is not None:
        values += loss_scale * losses
    return values


def _relative(block: Block, scores: Array, levels: np.ndarray) -> Array:
    relative = namespace(scores).take(beside(levels, scores), block.y)
    relative -= scores
    relative *= _is_positive(relative)
    return relative


def _is_positive(values: Array) -> Array:
    """A factor of 0 or 1. Only NumPy multiplies by booleans."""
    return cast(values > 0, np.float64) if on_device(values) else values > 0


def _weights(block: Block, scores: Array, levels: np.ndarray, scale: float) -> Array:
    # A negative value times zero is -0.0.
    return abs(_relative(block, scores, levels)) * block.weight * scale


def _change(
    block: Block, scores: Array, levels: np.ndarray, old_scores: Array, old_levels: np.ndarray
) -> tuple:
    return (
        block.weight @ (_relative(block, scores, levels) - _relative(block, old_scores, old_levels)) ** 2,
    )


def _level_sums(block: Block, scores: Array, levels: np.ndarray) -> tuple:
    relative = _relative(block, scores, levels)
    active = block.weight * _is_positive(relative)
    relative *= active
    return sums_by_class((relative, active, block.weight * scores), block.y, len(levels))


def _weighted_sums(
    block: Block,
    scores: Array,
    levels: np.ndarray,
    losses: Array | None,
    size: int,
    dtype: DType,
    n_classes: int,
) -> tuple:
    relative = _relative(block, scores, levels)
    weights = block.weight * relative
    return (
        block_products(block, weights, size, dtype),
        *sums_by_class((weights, weights * relative), block.y, n_classes),
        0.0 if losses is None else weights @ losses,
    )
