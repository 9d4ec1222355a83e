"""The CRLR paper's baseline: select columns by their balanced effects, then fit logistic regression."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from stablelearn._balancing.effects import EFFECTS_WIDTH, Effects, estimate_effects
from stablelearn._balancing.weights import check_stopping, warn_unless_converged
from stablelearn._core.arrays import reciprocal
from stablelearn._core.parameters import check_number
from stablelearn._core.types import Table, Vector
from stablelearn._estimators.linear import LinearClassifier, Penalty
from stablelearn._learners.standardized import StandardizedModel, row_shares
from stablelearn._tables.class_weights import ClassWeight


class TwoStepClassifier(LinearClassifier):
    """Logistic regression on the columns that still move the label once their confounders are balanced.

    Each column in turn is a treatment, and its control rows are weighted to match its treated rows on all
    other columns (Equation 1 of the CRLR paper). The difference in the label that remains is its effect.

    Parameters
    ----------
    significance : float, default=0.05
        Keep the columns whose effect has at most this p-value. The strongest column is always kept.
    max_features : int, optional
        Keep at most this many source columns, the strongest first.
    l2_penalty, l1_penalty : float or "auto", default="auto"
        The elastic net of the second step, added to the mean loss, as in `CRLRClassifier`.
    class_weight : mapping or "balanced", optional
        Multiplies the weight of each class's rows.
    max_iter : int, default=1000
        The most iterations of each step.
    tol : float, default=1e-3
        The squared error allowed in an effect, relative to its sampling variance.

    Attributes
    ----------
    effects_ : DataFrame
        For each source column: `effect`, the largest change that it makes in a class's probability; its `z`
        score; its `p_value`, corrected for its treatments and the classes; and whether it was `selected`.
        A column that was left out or screened has no figures.
    n_screened_ : int
        The number of treatments that were not tested because there were more than 1,024. Those tested are the
        most correlated with the label.
    coef_, intercept_, importances_, classes_
        As in `CRLRClassifier`. A column that was not selected has zeros.
    n_iter_ : int
        The number of iterations of the first step.

    Examples
    --------
    >>> from stablelearn import TwoStepClassifier, datasets
    >>> X, y, _ = datasets.make_lucas(5000, random_state=0)
    >>> bool(TwoStepClassifier().fit(X, y).effects_.loc["Smoking", "selected"])
    True
    """

    def __init__(
        self,
        *,
        significance: float = 0.05,
        max_features: int | None = None,
        l2_penalty: Penalty = "auto",
        l1_penalty: Penalty = "auto",
        class_weight: ClassWeight = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
    ) -> None:
        self.significance = significance
        self.max_features = max_features
        self.l2_penalty = l2_penalty
        self.l1_penalty = l1_penalty
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Table, y: Vector, sample_weight: Vector = None, groups: Vector = None) -> Self:
        """Estimate the effects, select columns and fit the coefficients.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            In memory, on Dask or on a device.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A weight of 2 counts as the row twice.
        groups : array-like of shape (n_rows,) or column name, optional
            Rows with the same value, such as one person's, count as less evidence in the tests.
        """
        check_number("significance", self.significance, 0, 1)
        if self.max_features is not None:
            check_number("max_features", self.max_features, 1, whole=True)
        l1, l2 = self._elastic_net()
        check_stopping(self.max_iter, self.tol)

        training = self._weighted_set(X, y, sample_weight, groups)
        model, rows = StandardizedModel.of(training), training.rows
        parts, treated = self._treated_rows(
            model, rows, keep_rare=True, tol=self.tol, width=EFFECTS_WIDTH * rows.is_sparse
        )
        design, treatments = model.design, treated.treatments
        effects = estimate_effects(treated, self.max_iter, self.tol)
        self.effects_ = self._select(effects, treatments.source, training.design_effect())

        selected = self.effects_["selected"].to_numpy()[design.source]
        model = replace(model, design=replace(design, inverse_scale=design.inverse_scale * selected))
        regression = model.problem(rows, parts, treated.n_rows, l1, l2)
        weights = parts.map(row_shares, treated.total_weight)
        coef, fitted = regression.solve(weights, None, self.max_iter, self.tol)
        self._record(model, coef)
        self.n_iter_, self.n_screened_ = effects.n_iter, treatments.n_screened
        warn_unless_converged(effects.converged and fitted, self.max_iter)
        return self

    def _select(self, effects: Effects, source: np.ndarray, design_effect: float) -> pd.DataFrame:
        scores = abs(effects.effect) * reciprocal(effects.error * design_effect**0.5)
        tests = pd.DataFrame({"effect": abs(effects.effect).max(axis=0), "z": scores.max(axis=0)})
        by_column = tests.groupby(source)
        table = tests.loc[by_column["z"].idxmax()].set_axis(by_column.size().index)
        table["p_value"] = np.minimum(
            2 * ndtr(-table["z"]) * by_column.size() * self.target_.loss.n_outputs, 1
        )
        rank = table.sort_values(["p_value", "z"], ascending=[True, False]).index[: self.max_features]
        kept = rank[
            (table.loc[rank, "p_value"] <= self.significance).to_numpy() | (np.arange(len(rank)) == 0)
        ]
        table = table.reindex(range(self.n_features_in_))
        table["selected"] = table.index.isin(kept)
        return table.set_axis(self.schema_.index)
