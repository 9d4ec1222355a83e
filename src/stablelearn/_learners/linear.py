"""A weighted linear model of any `Loss` with an elastic-net penalty, as sums over blocks of rows.

    minimise  sum_i w_i loss_i(coef) + sum_cj (l2_j coef_cj**2 + l1_j |coef_cj|)

`coef` has the shape (n_outputs, n_features). An intercept is a column of ones with no penalty. Proximal
Newton steps need few passes over the rows; where the Hessian would cost more than the
passes that it saves, a quasi-Newton method takes over. Both give exact zeros.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import beside, namespace
from stablelearn._core.blocks import Block, Parts
from stablelearn._core.losses import Loss
from stablelearn._core.progress import track
from stablelearn._core.types import Array, Matrix

ALWAYS_NEWTON, MAX_NEWTON = 128, 1100
MAX_SIGN_CHANGES = 200
MEMORY, MAX_HALVINGS = 10, 30

Preconditioner = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Coefficients(NamedTuple):
    coef: np.ndarray
    converged: bool


def suits_newton(n_coefficients: int, n_rows: int, is_sparse: bool) -> bool:
    return n_coefficients <= ALWAYS_NEWTON or (
        not is_sparse and n_coefficients <= MAX_NEWTON and n_rows >= 10 * n_coefficients
    )


@dataclass(frozen=True)
class ElasticNet:
    """The problem, less its weights. `l1` and `l2` have the shape (n_features,)."""

    features: Parts
    loss: Loss
    l1: np.ndarray
    l2: np.ndarray
    newton: bool
    start: np.ndarray | None = None

    def penalty(self, coef: np.ndarray) -> float:
        return float((self.l2 * coef**2 + self.l1 * abs(coef)).sum())

    def losses(self, coef: np.ndarray) -> Parts:
        return self.features.map(_losses, self.loss, coef)

    def solve(self, weights: Parts, start: np.ndarray | None, max_iter: int, tol: float) -> Coefficients:
        """The best coefficients under each row's weight, to about `(tol / 10)**2` in the objective."""
        if start is None:
            start = np.zeros((self.loss.n_outputs, len(self.l1))) if self.start is None else self.start
        return (self._newton if self.newton else self._quasi_newton)(
            weights, start, max_iter, (tol / 10) ** 2
        )

    def _newton(self, weights: Parts, coef: np.ndarray, max_iter: int, precision: float) -> Coefficients:
        l1, l2 = np.tile(self.l1, len(coef)), np.tile(self.l2, len(coef))
        value, step, gain = np.inf, np.zeros_like(coef), 0.0
        for _ in track(range(max_iter), "Fitting coefficients", None):
            loss, gradient, hessian = self.features.sum(loss_sums, weights, self.loss, coef + step, True)
            if not loss + self.penalty(coef + step) <= value - 1e-4 * gain:
                step, gain = step / 2, gain / 2
                if gain > precision * value:
                    continue
                return Coefficients(coef, True)
            coef = coef + step
            value, point = loss + self.penalty(coef), coef.ravel()
            slope = gradient.ravel() + 2 * l2 * point
            # Without a penalty, collinear columns and the classes' common intercept leave it singular.
            hessian = hessian + np.diag(2 * l2 + 1e-10 * np.diag(hessian) + 1e-15)
            target = minimize_quadratic(hessian, slope - hessian @ point, l1, point)
            step = (target - point).reshape(coef.shape)
            gain = l1 @ (abs(point) - abs(target)) - slope @ step.ravel()
            if gain <= precision * max(value, 1e-3):
                return Coefficients(target.reshape(coef.shape), True)
        return Coefficients(coef if coef.any() else step, False)

    def _quasi_newton(
        self, weights: Parts, coef: np.ndarray, max_iter: int, precision: float
    ) -> Coefficients:
        """OWL-QN (Andrew and Gao, 2007): L-BFGS steps that stop each coefficient at zero."""
        precondition = self._preconditioner(weights)
        history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)

        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self.features.sum(loss_sums, weights, self.loss, point, False)
            return loss + self.penalty(point), gradient + 2 * self.l2 * point

        value, gradient = evaluate(coef)
        for _ in track(range(max_iter), "Fitting coefficients", None):
            # The steepest slope of the whole objective, which is 0 where the L1 term holds a zero in place.
            slope = gradient + np.where(coef, self.l1 * np.sign(coef), -gradient.clip(-self.l1, self.l1))
            is_free = (coef != 0) | (slope != 0)
            step = -_inverse_hessian_product(slope, history, precondition, is_free)
            # The quadratic model's gain understates what is left, hence the margin.
            if -np.vdot(slope, step) / 2 <= precision / 20 * max(value, 1):
                return Coefficients(coef, True)
            side = np.where(coef, np.sign(coef), -np.sign(slope)) * (self.l1 > 0)
            for _ in range(MAX_HALVINGS):
                trial = coef + step
                trial[trial * side < 0] = 0
                new_value, new_gradient = evaluate(trial)
                if new_value < value + 1e-4 * min(np.vdot(slope, trial - coef), 0):
                    break
                step /= 2
            else:
                # Where not even a short step down the slope gains anything, rounding is all that is left.
                if not history:
                    return Coefficients(coef, True)
                history.clear()
                continue
            history.append((trial - coef, new_gradient - gradient))
            coef, value, gradient = trial, new_value, new_gradient
        return Coefficients(coef, False)

    def _preconditioner(self, weights: Parts) -> Preconditioner:
        """A product with the inverse Hessian of uncorrelated features at a typical row, over the free ones.

        Sparse features are not centred, so the intercept must move with each coefficient, by its mean.
        """
        squares, with_last = self.features.sum(_square_sums, weights)
        is_intercept = with_last[-1] > 0 and self.l1[-1] == self.l2[-1] == 0
        means = np.append(with_last[:-1] / with_last[-1], 0) if is_intercept else np.zeros_like(squares)
        spread = np.maximum(squares - means * with_last, 1e-6 * squares)
        inverse = 1 / (self.loss.typical_curvature * spread + 2 * self.l2 + 1e-12)

        def precondition(slope: np.ndarray, is_free: np.ndarray) -> np.ndarray:
            step = (slope - slope[:, -1:] * means) * inverse * is_free
            step[:, -1] -= step @ means
            return step

        return precondition


def _inverse_hessian_product(
    slope: np.ndarray,
    history: Iterable[tuple[np.ndarray, np.ndarray]],
    precondition: Preconditioner,
    is_free: np.ndarray,
) -> np.ndarray:
    """L-BFGS's two loops, over the free coefficients. `history` has steps and changes of gradient."""
    pairs = [(step * is_free, change * is_free) for step, change in history]
    curved = [(step, change, product) for step, change in pairs if (product := np.vdot(step, change)) > 0]
    result, amounts = slope.copy(), []
    for step, change, product in reversed(curved):
        amounts.append(np.vdot(step, result) / product)
        result -= amounts[-1] * change
    result = precondition(result, is_free)
    if curved:
        _, change, product = curved[-1]
        result *= product / np.vdot(change, precondition(change, is_free))
    for step, change, product in curved:
        result += (amounts.pop() - np.vdot(change, result) / product) * step
    return result


def with_intercept(Z: Matrix) -> Matrix:
    """`Z` with a last column of ones."""
    ones = beside(np.ones((Z.shape[0], 1)), Z)
    if sparse.issparse(Z):
        Z = sparse.hstack([Z, sparse.csr_array(ones)], "csr")
        # A product's time is that of reading the matrix, and a block's indices fit in half the bytes.
        index_type = np.int32 if Z.nnz < 2**31 else np.int64
        return sparse.csr_array((Z.data, Z.indices.astype(index_type), Z.indptr.astype(index_type)), Z.shape)
    return namespace(Z).concat([Z, ones], axis=1)


def _square_sums(block: Block, weights: Array) -> tuple:
    last = block.X @ beside(np.eye(1, block.X.shape[1], block.X.shape[1] - 1)[0], block.X)
    return weights @ (block.X * block.X), (weights * last) @ block.X


def _losses(block: Block, loss: Loss, coef: Array) -> Array:
    return loss.derivatives(beside(coef, block.X) @ block.X.T, block.y).losses


def loss_sums(block: Block, weights: Array, loss: Loss, coef: Array, with_hessian: bool) -> tuple:
    """The weighted loss of a block, its gradient by `coef` and, if asked, its Hessian by `coef.ravel()`."""
    losses, gradient, fitted = loss.derivatives(beside(coef, block.X) @ block.X.T, block.y)
    sums = weights @ losses, (gradient * weights) @ block.X
    return (*sums, loss.hessian(block.X, fitted, weights)) if with_hessian else sums


def minimize_quadratic(hessian: np.ndarray, linear: np.ndarray, l1: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The minimiser of x @ hessian @ x / 2 + linear @ x + l1 @ |x|, by a search over signs that starts at x.

    With the signs fixed it is a linear system, so collinear columns do not slow it.
    """

    def solve(free: np.ndarray, sign: np.ndarray) -> np.ndarray:
        solution = np.zeros_like(x)
        # Not SciPy's Cholesky, whose threads would fight NumPy's.
        solution[free] = np.linalg.solve(hessian[np.ix_(free, free)], -(linear + l1 * sign)[free])
        return solution

    if not x.any():
        x = solve(np.ones(len(x), dtype=bool), x)
    settled = False
    for _ in range(MAX_SIGN_CHANGES):
        slope = hessian @ x + linear
        entering = (x == 0) & (abs(slope) > l1 * (1 + 1e-8) + 1e-14)
        if settled and not entering.any():
            break
        sign = np.where(entering, -np.sign(slope), np.sign(x))
        while True:
            target = solve(sign != 0, sign)
            crossing = (target * sign < 0) & (l1 > 0)
            if not (crossing & entering).any():
                break
            sign[crossing & entering] = 0
        if settled and not sign[entering].any():
            break
        settled = not crossing.any()
        x = target if settled else _best_on_path(hessian, linear, l1, x, target, crossing)
    return x


def _best_on_path(
    hessian: np.ndarray,
    linear: np.ndarray,
    l1: np.ndarray,
    x: np.ndarray,
    target: np.ndarray,
    crossing: np.ndarray,
) -> np.ndarray:
    """The best of some points from x to target, where a coefficient that reaches zero stays there."""
    reaches_zero = np.divide(x, x - target, out=np.full(len(x), np.inf), where=crossing)
    ranks = np.unique(np.geomspace(1, crossing.sum(), 16).round().astype(int)) - 1
    lengths = np.r_[np.sort(reaches_zero)[ranks], 1][:, None]
    points = np.where(lengths < reaches_zero, x + lengths * (target - x), 0)
    return points[np.argmin((points * (points @ hessian / 2 + linear)).sum(axis=1) + abs(points) @ l1)]
