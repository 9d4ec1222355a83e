"""Balancing weights alone, for any learner."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from stablelearn._balancing.alternation import FLATNESS, choose_penalties
from stablelearn._balancing.objective import TreatedRows
from stablelearn._balancing.report import Balance
from stablelearn._balancing.solver import WeightSolver
from stablelearn._core.blocks import Rows
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.parameters import check_number
from stablelearn._core.types import Table, Vector
from stablelearn._tables.design import Design
from stablelearn._tables.quantity import quantity_if_any
from stablelearn._tables.target import Target
from stablelearn._tables.training import ONE_CLASS, training_set


def balancing_weights(
    X: Table,
    y: Vector = None,
    *,
    sample_weight: Vector = None,
    flatness: float = FLATNESS,
    max_iter: int = 1000,
    tol: float = 1e-3,
    return_balance: bool = False,
) -> Vector | tuple[Vector, Balance]:
    """Row weights under which the columns of a table are closer to independent.

    They minimise CRLR's balancing term, divided by its unweighted value, plus `flatness` times the mean
    squared weight. Pass them to any learner as `sample_weight`.

    Parameters
    ----------
    X : frame, array or sparse matrix of shape (n_rows, n_columns)
        In memory, on Dask or on a device. Numbers are split at quantiles; categories are one-hot coded.
    y : array-like of shape (n_rows,), optional
        If given, every class keeps its share of the weight, as does each quarter of a quantity.
    sample_weight : array-like of shape (n_rows,), optional
        Weights that the rows already have. The result includes them.
    flatness : float, default=0.15
        Lower values give better balance and a smaller effective sample.
    max_iter : int, default=1000
        The most solver steps.
    tol : float, default=1e-3
        The root mean square error allowed in the weights.
    return_balance : bool, default=False
        Whether to return a `Balance` too.

    Returns
    -------
    weights : array of shape (n_rows,)
        Non-negative, with the sum that the rows had: a mean of 1 by default. Lazy for Dask input.
    balance : Balance
        Each column's dependence before and after, and the effective sample. Only if `return_balance`.

    Examples
    --------
    >>> from stablelearn import balancing_weights, datasets
    >>> X, y, _ = datasets.make_lucas(2000, random_state=0)
    >>> round(float(balancing_weights(X, y).mean()), 6)
    1.0
    """
    check_number("flatness", flatness, positive=True)
    check_stopping(max_iter, tol)
    given = ONE_CLASS if y is None else quantity_if_any(y, sample_weight)
    schema, target, rows, *_ = training_set(X, y, sample_weight, target=given, keep_device=True)
    design = Design.of(rows.overview(), schema)
    solver = default_solver(rows, design, target, flatness, tol)
    balance = Balance.of(solver, schema.index, target.stratum_names, solver.solve(None, max_iter, tol))
    warn_unless_converged(balance.converged, max_iter)
    if complaint := balance.complaint("flatness"):
        warnings.warn(complaint, StableLearnWarning, stacklevel=2)
    weights = rows.join(solver.weights(solver.rows.total_weight))
    return (weights, balance) if return_balance else weights


def check_stopping(max_iter: int, tol: float) -> None:
    check_number("max_iter", max_iter, 1, whole=True)
    check_number("tol", tol)


def warn_unless_converged(converged: bool, max_iter: int) -> None:
    if not converged:
        message = f"The solver had not converged at max_iter={max_iter}. Raise max_iter or tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def default_solver(rows: Rows, design: Design, target: Target, flatness: float, tol: float) -> WeightSolver:
    """A solver for balance alone, at the rows' own weights."""
    _, treated = TreatedRows.build(rows, design, target, tol)
    return WeightSolver(treated, choose_penalties(treated, flatness=flatness))
