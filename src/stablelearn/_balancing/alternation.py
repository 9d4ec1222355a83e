"""Algorithm 1 of CRLR: improve the weights and the coefficients in turn, and choose the "auto" penalties."""

from typing import NamedTuple

import numpy as np

from stablelearn._balancing.objective import TreatedRows
from stablelearn._balancing.solver import Penalties, WeightSolver
from stablelearn._learners.linear import ElasticNet

FLATNESS = 0.15
# The loss term drops just the rows that contradict a bias, so by default the balance outweighs it this far.
DOMINANCE = 1e4
# Against a numeric weight penalty it goes only this far, so that raising the penalty flattens the weights.
FIXED_DOMINANCE = 10.0
FLAT = 1e9


class Solution(NamedTuple):
    coef: np.ndarray
    objective: float
    converged: bool


def choose_penalties(
    rows: TreatedRows,
    balance: float | None = None,
    weight: float | None = None,
    total: float | None = None,
    keep_class_shares: bool = True,
    flatness: float = FLATNESS,
) -> Penalties:
    """Fill in the penalties that are None, to trade B / B_unweighted against flatness * n * sum(W**2).

    Flat weights then score 1 + flatness, so the effective share stays above flatness / (1 + flatness).
    """
    # Chance alone leaves about 1 / n for each pair. Far less than that is no scale to measure against.
    scale = max(rows.imbalance_before, 0.01 * rows.paired.sum() / rows.n_rows)
    if balance is None:
        dominance = DOMINANCE if weight is None else min(FIXED_DOMINANCE, weight / rows.n_rows / flatness)
        balance = dominance / scale if scale else 0.0
    if weight is None:
        # The 1 holds the loss term in check when the balance penalty is small.
        weight = rows.n_rows * (max(1, flatness * balance * scale) if balance * scale else FLAT)
    return Penalties(
        float(balance), float(weight), np.inf if total is None else float(total), keep_class_shares
    )


def alternate(solver: WeightSolver, regression: ElasticNet, max_iter: int, tol: float) -> Solution:
    """Minimise Equation 4, weights first, until a round moves the weights by less than `tol`."""
    balanced, coef, settled = solver.solve(None, max_iter, tol), None, False
    while True:
        weights, fitted_on = solver.weights().keep(), solver.current
        coef, fitted = regression.solve(weights, coef, max_iter, tol)
        losses = regression.losses(coef).keep()
        if not fitted or solver.n_iter >= max_iter:
            break
        balanced = solver.solve(losses, max_iter, tol)
        if settled := solver.distance(fitted_on) <= tol:
            break
    # The last change was within the tolerance, and leaving it out saves fitting the coefficients again.
    solver.current = fitted_on
    (loss,) = losses.sum(_weighted_sum, weights)
    objective = float(loss) + solver.penalty() + regression.penalty(coef)
    return Solution(coef, objective, settled and balanced and fitted)


def _weighted_sum(values: np.ndarray, weights: np.ndarray) -> tuple:
    return (weights @ values,)
