"""CRLR's objective with squared loss."""

from typing import Self

import numpy as np

from stablelearn._core.types import Array, Matrix, Table, Vector
from stablelearn._estimators.crlr import BalancedModel
from stablelearn._estimators.linear import Penalty
from stablelearn._estimators.regressor import TableRegressor
from stablelearn._learners.standardized import StandardizedModel


class BalancedRegressor(BalancedModel, TableRegressor):
    """Linear regression, fitted together with row weights that make the columns independent.

    It minimises `CRLRClassifier`'s objective with half the squared error as the loss. The weights sum to 1.
    DWR (Kuang et al. 2020) has the same form, but its weights remove the columns' covariances, where these
    balance each column's thirds and levels, and so remove some dependence that is not linear too.

    Parameters
    ----------
    balance_penalty, weight_penalty : float or "auto", default="auto"
        As for `CRLRClassifier`, against the loss of a standardised label.
    l2_penalty, l1_penalty : float or "auto", default="auto"
        The factors on the sums of `coef_ ** 2` and of `abs(coef_)`, against the loss in the label's units.
        "auto" applies to standardised numbers, in any units.
    max_iter : int, default=1000
        The most steps of the weights in all, and of the coefficients in each round.
    tol : float, default=1e-3
        The root mean square error allowed in the weights, relative to their mean.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,)
        In the user's units. On numbers without gaps there is one for each input column, and
        ``X @ coef_ + intercept_`` is the prediction. `coef_names_` names them in every case.
    intercept_ : float
    importances_ : Series
        The standard deviation of each source column's contribution to the prediction.
    sample_weight_, balance_, objective_, penalties_, n_iter_
        As for `CRLRClassifier`. Each quarter of the labels takes the place of a class.

    Examples
    --------
    >>> from stablelearn import BalancedRegressor, datasets
    >>> X, y, _ = datasets.make_signal_selection(2000, random_state=0)
    >>> model = BalancedRegressor().fit(X, y)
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
        max_iter: int = 1000,
        tol: float = 1e-3,
    ) -> None:
        self.balance_penalty = balance_penalty
        self.weight_penalty = weight_penalty
        self.l2_penalty = l2_penalty
        self.l1_penalty = l1_penalty
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Table, y: Vector, sample_weight: Vector = None, groups: Vector = None) -> Self:
        """Fit the weights and the coefficients. The arguments are as for `CRLRClassifier.fit`."""
        given = self._checked_penalties()
        training = self._training_set(X, y, sample_weight, groups=groups)
        self._fit_balanced(training, given._replace(l1=given.l1 and given.l1 / self.target_.scale))
        self._record_fit(training)
        return self

    def _record(self, model: StandardizedModel, solution: np.ndarray) -> None:
        coef, intercept = model.in_user_units(solution)
        self.design_, self.coef_ = model.design, self.target_.scale * coef[0]
        self.intercept_ = float(self.target_.labels_of(intercept)[0])

    def _predictions(self, encoded: Matrix) -> Array:
        return (self._margins(encoded) - self.target_.center) / self.target_.scale

    def _contributions(self, encoded: Matrix, direction: Array) -> Array:
        return super()._contributions(encoded, direction / self.target_.scale)
