"""Logistic regression on named evidence, with products of two pieces added by forward selection."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from stablelearn._roles.evidence import OF_TABLE
from stablelearn._roles.fitted_step import SPAN, TIMES

# The inverse strength of a light ridge on the standardised terms.
C = 0.3
# A regression gets a product for each so many of its rarer answers. More hardly help on held-out worlds.
CASES_PER_PRODUCT, MOST_PRODUCTS = 100, 40


def products_for(answers: pd.Series) -> int:
    return min(min(answers.sum(), (~answers).sum()) // CASES_PER_PRODUCT, MOST_PRODUCTS)


def coefficient_table(fitted: dict[str, pd.Series], evidence: pd.DataFrame) -> pd.DataFrame:
    """The regressions side by side, with the span of each piece of `evidence`, as the product reads them."""
    weights, span = pd.DataFrame(fitted).fillna(0), evidence.agg(["min", "mean", "max"]).set_axis(SPAN).T
    span.loc["intercept"] = 1, 0, 1
    order = sorted(weights.index, key=lambda term: (TIMES in term, term != "intercept", OF_TABLE in term))
    return span.join(weights, how="right").loc[order].rename_axis("term").round(3)


def regress(
    evidence: pd.DataFrame, answers: pd.Series, weight: np.ndarray, n_products: int, with_squares: bool = True
) -> pd.Series:
    """The intercept and each term's coefficient, in the evidence's own units.

    Each product that is added is the one with the largest score statistic (Rao 1948).
    """
    first, second = np.triu_indices(evidence.shape[1], int(not with_squares))
    names = np.r_[evidence.columns, evidence.columns[first] + TIMES + evidence.columns[second]]
    values = evidence.to_numpy(np.float32)
    terms = np.c_[values, values[:, first] * values[:, second]]
    centre, spread = terms.mean(axis=0, dtype=float), terms.std(axis=0, dtype=float).clip(1e-3)
    terms = ((terms - centre) / spread).astype(np.float32)
    y, weight, chosen = answers.to_numpy(), weight / weight.mean(), list(range(evidence.shape[1]))
    model = _fit(terms[:, chosen], y, weight)
    for _ in range(n_products):
        chances = model.predict_proba(terms[:, chosen])[:, 1]
        chosen.append(int(_score_statistics(terms, chosen, y, chances, weight).argmax()))
        model = _fit(terms[:, chosen], y, weight)
    coef = model.coef_[0] / spread[chosen]
    return pd.Series([model.intercept_[0] - coef @ centre[chosen], *coef], ["intercept", *names[chosen]])


def _fit(X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> LogisticRegression:
    # One row of each answer at the centre keeps the fit finite when a toy run sees only one.
    rows = np.vstack([X, np.zeros((2, X.shape[1]))])
    return LogisticRegression(C=C, solver="newton-cholesky").fit(rows, np.r_[y, 0, 1], np.r_[weight, 1, 1])


def _score_statistics(
    terms: np.ndarray, chosen: list[int], y: np.ndarray, chances: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """For each term, about twice what adding it would gain in log likelihood."""
    curvature, residuals = np.float32([weight * chances * (1 - chances), weight * (y - chances)])
    present = np.c_[np.ones_like(curvature), terms[:, chosen]]
    weighted = present.T * curvature
    cross, information = weighted @ terms, weighted @ present + np.eye(present.shape[1]) / C
    explained = (cross * np.linalg.solve(information, cross)).sum(axis=0)
    variances = np.einsum("i,ij,ij->j", curvature, terms, terms) - explained + 1 / C
    return np.where(np.isin(np.arange(len(variances)), chosen), -1, (residuals @ terms) ** 2 / variances)
