"""Tests of single columns, which still work on tables where no sparse graph fits.

If only the label ties a column to another, their correlation is the product of their two correlations with
the label (Wright's rule of paths). The *ratio* of the one to the other is 1 for an effect, 0 for a cause that
is independent of the rest, and above 1 for columns with a common source.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

from stablelearn._core.types import Array
from stablelearn._roles.variates import Variates

# Two unrelated columns of a real table correlate by about this much, however many rows it has.
STRAY_CORRELATION = 0.015
RATIOS = np.arange(-10, 41) / 10
# Priors on the ratio. An effect's is a little over 1, because a label is not linear in its causes.
_OF_EFFECT = log_softmax(-0.5 * ((RATIOS - 1.05) / 0.15) ** 2)
_OF_OTHER = log_softmax(np.logaddexp(-0.5 * (RATIOS / 0.2) ** 2, np.log(0.2)))
_RIDGE = 0.01


@dataclass(frozen=True)
class Predictors:
    """Some columns, each as the one score that best predicts the label.

    `correlation` is among them, and `links`, of shape (n_predictors, n_label_variates), is with the label.
    A correlation's variance is 1 / `n`.
    """

    correlation: Array
    links: Array
    n: float

    @classmethod
    def of(cls, variates: Variates, columns: Array) -> "Predictors":
        aligned = variates.aligned(columns)
        projected = aligned.T @ variates.correlation
        n = 1 / (1 / variates.n + STRAY_CORRELATION**2)
        return cls(projected @ aligned, projected[:, variates.starts[-2] :], n)

    @property
    def precision(self) -> Array:
        return np.linalg.inv(self.correlation + _RIDGE * np.eye(len(self.links)))

    @property
    def witnesses(self) -> Array:
        """The weight of column k as a witness to column j. Near copies of one column count as one."""
        return (1 - np.eye(len(self.links))) / (self.correlation**2).sum(axis=1)

    def bayes_factors(self) -> tuple[Array, Array]:
        """Each column's log Bayes factor for a ratio of 1 with the others: against any ratio, and against 0.

        The rule is symmetric in a pair, so the columns that add most are judged first, and one that passes is
        no witness to the rest.
        """
        misses = self.correlation[..., None] - (self.links @ self.links.T)[..., None] * RATIOS
        # Cauchy errors, since any one pair may have a link of its own.
        fit = -np.log1p(self.n * misses**2)
        precision, witnesses = self.precision, self.witnesses
        against_any, against_zero = np.zeros((2, len(fit)))
        for j in np.argsort(-((precision @ self.links) ** 2).sum(axis=1) / np.diag(precision)):
            likelihood = witnesses[j] @ fit[j]
            as_effect, as_other = logsumexp(likelihood + np.array([_OF_EFFECT, _OF_OTHER]), axis=1)
            against_any[j], against_zero[j] = as_effect - as_other, as_effect - likelihood[RATIOS == 0].item()
            witnesses[:, j] *= expit(-min(against_any[j], against_zero[j]))
        return against_any, against_zero

    def against_the_rest(self) -> tuple[Array, Array, Array]:
        """Compare each column with the label's prediction from all the others.

        Returns the z-score by which its ratio exceeds 1; the share of its variance that the others explain
        apart from that prediction; and, from 0 to 1, how far it looks like a copy of that prediction.
        """
        precision, size = self.precision, np.linalg.norm(self.links, axis=1) + 1e-9
        pivot, coef, direction = np.diag(precision), precision @ self.links, self.links / size[:, None]
        own = (coef * direction).sum(axis=1)
        # Leaving one column out of a regression is a rank-one update.
        explained = (1 + _RIDGE - 1 / pivot).clip(0)
        observed = size - own / pivot
        predicted = (((direction @ self.links.T @ coef) * direction).sum(axis=1) - own**2 / pivot).clip(1e-9)
        excess = (observed - size * predicted) * np.sqrt(self.n / predicted)
        apart = (explained - len(size) / self.n - observed**2 / predicted).clip(0)

        alone = (self.correlation - np.diag(np.diag(self.correlation))) ** 2
        parallel = observed**2 / ((explained + 5 / self.n) * (predicted + 5 / self.n))
        # The terms of a sum add up, whereas the effects of a common cause explain it several times over.
        adds_up = (explained - alone.max(axis=1, initial=0)).clip(0)
        adds_up *= np.minimum(explained / (alone.sum(axis=1) + 1e-9), 1)
        return excess, apart, parallel**2 * adds_up * expit(6 * (observed / (size * predicted) - 1.3))

    def ties_with(self, weights: Array) -> Array:
        """Each column's largest partial correlation with another, times that one's weight.

        It is taken given the label and all the rest.
        """
        within = self.correlation - self.links @ self.links.T
        precision = np.linalg.inv(within + _RIDGE * np.eye(len(within)))
        partial = np.abs(precision) / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
        return ((partial - np.eye(len(within))) * weights).max(axis=1, initial=0)

    def ties_within_labels(self) -> Array:
        """Each column's mean log chi-square with the others, among rows with the same label."""
        within = self.correlation - self.links @ self.links.T
        squares = within**2 / np.outer(np.diag(within), np.diag(within))
        ties, witnesses = np.log(np.maximum(self.n * squares, 1)), self.witnesses
        return (ties * witnesses).sum(axis=1) / (witnesses.sum(axis=1) + 1)
