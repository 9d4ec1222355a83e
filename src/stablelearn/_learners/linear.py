"""A weighted linear model of any `Loss` with an elastic-net penalty, as sums over blocks of rows.

    minimise  sum_i w_i loss_i(coef) + sum_cj (l2_j coef_cj**2 + l1_j |coef_cj|)

`coef` has the shape (n_outputs, n_features). An intercept is a column of ones with no penalty. Proximal
Newton steps need few passes over the rows; where the Hessian would cost more than the
passes that it saves, L-BFGS-B takes over. Both give exact zeros.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds

from stablelearn._core.arrays import beside, namespace
from stablelearn._core.blocks import Block, Parts
from stablelearn._core.losses import Loss
from stablelearn._core.progress import track
from stablelearn._core.threads import minimize_lbfgs
from stablelearn._core.types import Array, Matrix

ALWAYS_NEWTON, MAX_NEWTON = 128, 1100
MAX_SIGN_CHANGES = 200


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
        """L-BFGS-B on each coefficient's positive and negative part, which makes the L1 term linear."""
        # Scaling by the Hessian's diagonal, as it is at a typical row, saves a third of the passes.
        (squares,) = self.features.sum(_square_sums, weights)
        scale = 1 / np.sqrt(self.loss.typical_curvature * squares + 2 * self.l2 + 1e-12)
        steps = iter(track(range(max_iter), "Fitting coefficients", None))

        def objective(halves: np.ndarray) -> tuple[float, np.ndarray]:
            positive, negative = halves.reshape(2, *coef.shape) * scale
            point = positive - negative
            loss, gradient = self.features.sum(loss_sums, weights, self.loss, point, False)
            gradient = gradient + 2 * self.l2 * point
            value = loss + (self.l2 * point**2 + self.l1 * (positive + negative)).sum()
            return value, (np.stack([self.l1 + gradient, self.l1 - gradient]) * scale).ravel()

        result = minimize_lbfgs(
            objective,
            (np.maximum([coef, -coef], 0) / scale).ravel(),
            jac=True,
            bounds=Bounds(0, np.inf),
            callback=lambda _: next(steps, None),
            options={"maxiter": max_iter, "ftol": precision / 20, "gtol": precision},
        )
        positive, negative = result.x.reshape(2, *coef.shape) * scale
        return Coefficients(positive - negative, result.status != 1)


def with_intercept(Z: Matrix) -> Matrix:
    """`Z` with a last column of ones."""
    ones = beside(np.ones((Z.shape[0], 1)), Z)
    if sparse.issparse(Z):
        return sparse.hstack([Z, sparse.csr_array(ones)], "csr")
    return namespace(Z).concat([Z, ones], axis=1)


def _square_sums(block: Block, weights: Array) -> tuple:
    return (weights @ (block.X * block.X),)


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
