"""Causally Regularized Logistic Regression (Shen, Cui, Kuang, Li and Chen, 2018)."""

import warnings
from typing import NamedTuple, Self

from stablelearn._balancing.alternation import alternate, choose_penalties
from stablelearn._balancing.report import Balance
from stablelearn._balancing.solver import WeightSolver
from stablelearn._balancing.weights import check_stopping, warn_unless_converged
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.parameters import check_number_or_auto
from stablelearn._core.types import Table, Vector
from stablelearn._estimators.linear import LinearClassifier, LinearModel, Penalty
from stablelearn._learners.standardized import StandardizedModel
from stablelearn._tables.class_weights import ClassWeight
from stablelearn._tables.training import TrainingSet


class GivenPenalties(NamedTuple):
    """On imbalance, the weights, the coefficients and the weights' sum. None is "auto"."""

    balance: float | None
    weight: float | None
    l1: float | None
    l2: float | None
    total: float | None = None


class BalancedModel(LinearModel):
    """A linear model that is fitted by Algorithm 1 of the paper, with any loss."""

    balance_penalty: Penalty
    weight_penalty: Penalty
    max_iter: int
    tol: float

    def _checked_penalties(self) -> GivenPenalties:
        """The penalties that every such model has, checked along with its stopping rule."""
        check_stopping(self.max_iter, self.tol)
        balance = check_number_or_auto("balance_penalty", self.balance_penalty)
        weight = check_number_or_auto("weight_penalty", self.weight_penalty, positive=True)
        return GivenPenalties(balance, weight, *self._elastic_net())

    def _fit_balanced(
        self, training: TrainingSet, given: GivenPenalties, intercept: bool = True, keep_shares: bool = True
    ) -> None:
        model, rows = StandardizedModel.of(training, intercept), training.rows
        parts, treated = self._treated_rows(model, rows, keep_rare=given.balance is not None, tol=self.tol)
        penalties = choose_penalties(treated, given.balance, given.weight, given.total, keep_shares)
        solver = WeightSolver(treated, penalties)
        regression = model.problem(rows, parts, treated.n_rows, given.l1, given.l2)
        solution = alternate(solver, regression, self.max_iter, self.tol)

        self._record(model, solution.coef)
        self.sample_weight_ = rows.join(solver.weights())
        self.balance_ = Balance.of(solver, self.schema_.index, self.target_.stratum_names, solution.converged)
        self.objective_, self.n_iter_ = solution.objective, solver.n_iter
        self.penalties_ = {"balance_penalty": penalties.balance, "weight_penalty": penalties.weight}
        warn_unless_converged(solution.converged, self.max_iter)
        if complaint := self.balance_.complaint("weight_penalty"):
            warnings.warn(complaint, StableLearnWarning, stacklevel=3)


class CRLRClassifier(BalancedModel, LinearClassifier):
    """Logistic regression, fitted together with row weights that make the columns independent.

    It minimises Equation 4 of the paper over weights W >= 0 and coefficients b::

        sum_i W_i loss_i(b) + λ1 B(W) + λ2 |W|² + λ3 |b|² + λ4 |b|₁ + λ5 (sum(W) - 1)²

    B takes each column in turn as a treatment, and adds up the squared differences between the other columns'
    means in its treated and control rows. It splits numbers at quantiles, and categories by level.

    Parameters
    ----------
    balance_penalty : float or "auto", default="auto"
        λ1. "auto" divides B by its unweighted value, lets it outweigh the loss, and skips rare treatments.
    weight_penalty : float or "auto", default="auto"
        λ2, above 0. "auto" follows λ1 and the number of rows, and keeps a healthy effective sample.
    l2_penalty : float or "auto", default="auto"
        λ3. A number applies to `coef_` as it is. "auto" applies to standardised numbers, in any units.
    l1_penalty : float or "auto", default="auto"
        λ4, in the same way. It sets coefficients to exactly zero.
    sum_penalty : float or "auto", default="auto"
        λ5, above 0. "auto" holds the sum at exactly 1, as `keep_class_shares` does.
    keep_class_shares : bool, default=True
        Hold each class's total weight at its share of the rows. False is Equation 4 as printed, whose loss
        term can erase the rarer class.
    fit_intercept : bool, default=True
        Whether to add an unpenalised intercept. The paper has none.
    class_weight : mapping or "balanced", optional
        Multiplies the weight of each class's rows.
    max_iter : int, default=1000
        The most steps of the weights in all, and of the coefficients in each round.
    tol : float, default=1e-3
        The root mean square error allowed in the weights, relative to their mean.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_coefficients) or (n_classes, n_coefficients)
        In the user's units. On numbers without gaps there is one for each input column, and
        ``X @ coef_.T + intercept_`` is the decision function. `coef_names_` names them in every case.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    importances_ : Series
        The standard deviation of each source column's contribution to the log-odds.
    sample_weight_ : array of shape (n_rows,)
        W, which sums to 1 by default. It stays on the cluster or device that the rows came from.
    balance_ : Balance
        Each column's dependence before and after weighting, the effective sample, and convergence.
    objective_ : float
        Equation 4 at the solution.
    penalties_ : dict
        The values of `balance_penalty` and `weight_penalty` that were used.
    n_iter_ : int
        The number of steps that the weights took.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from stablelearn import CRLRClassifier, datasets
    >>> X, y, _ = datasets.make_feature_selection(2000, random_state=0)
    >>> model = CRLRClassifier().fit(X, y)
    >>> model.balance_.imbalance_after < model.balance_.imbalance_before
    True
    """

    def __init__(
        self,
        *,
        balance_penalty: Penalty = "auto",
        weight_penalty: Penalty = "auto",
        l2_penalty: Penalty = "auto",
        l1_penalty: Penalty = "auto",
        sum_penalty: Penalty = "auto",
        keep_class_shares: bool = True,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
    ) -> None:
        self.balance_penalty = balance_penalty
        self.weight_penalty = weight_penalty
        self.l2_penalty = l2_penalty
        self.l1_penalty = l1_penalty
        self.sum_penalty = sum_penalty
        self.keep_class_shares = keep_class_shares
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Table, y: Vector, sample_weight: Vector = None, groups: Vector = None) -> Self:
        """Fit the weights and the coefficients.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            In memory, on Dask or on a device.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A weight of 2 counts as the row twice.
        groups : array-like of shape (n_rows,) or column name, optional
            Rows with the same value, such as one person's, count as less evidence in `check`.
        """
        total = check_number_or_auto("sum_penalty", self.sum_penalty, positive=True)
        given = self._checked_penalties()._replace(total=total)
        training = self._weighted_set(X, y, sample_weight, groups)
        self._fit_balanced(training, given, self.fit_intercept, self.keep_class_shares)
        return self
