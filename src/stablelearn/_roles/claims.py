"""Direct tests of single columns, which still work on tables where no sparse graph fits.

An effect makes a claim that can be tested: its correlation with any other predictor is the product of the two
correlations with the label. The *ratio* of the one to the other is 1 for an effect, 0 for an independent
cause, and above 1 for predictors with a common source.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

from stablelearn._roles.nodes import Nodes

# With fewer rows than this the data is not asked for any direction.
MIN_ROWS = 100
MAX_COLUMNS, MAX_ECHOES = 48, 8
RATIOS = np.arange(-10, 41) / 10
# Two unrelated columns of a real table correlate by about this much.
STRAY_CORRELATION = 0.015
# Priors on the ratio. An effect's is a little over 1, because a label is not linear in its causes.
_OF_EFFECT = log_softmax(-0.5 * ((RATIOS - 1.05) / 0.15) ** 2)
_OF_OTHER = log_softmax(np.logaddexp(-0.5 * (RATIOS / 0.2) ** 2, np.log(0.2)))
_LOG_ODDS_OF_CAUSE = 4


@dataclass(frozen=True)
class Predictors:
    """Some `columns`, each as one score: their correlations `R`, and their `links` to the label."""

    columns: np.ndarray
    R: np.ndarray
    links: np.ndarray
    n: float

    @classmethod
    def of(cls, nodes: Nodes, columns: np.ndarray) -> "Predictors":
        columns = columns[:MAX_COLUMNS]
        aligned = nodes.aligned(columns)
        projected = aligned.T @ nodes.correlation
        return cls(columns, projected @ aligned, projected[:, nodes.starts[-2] :], nodes.n)

    def explained(self) -> np.ndarray:
        """The share of each column's variance that the others explain."""
        return 1 - 1 / np.diag(np.linalg.inv(self.R))

    def unique(self, among: np.ndarray) -> np.ndarray:
        """What each of the positions `among` adds to the others' prediction of the label."""
        precision = np.linalg.inv(self.R[np.ix_(among, among)] + 0.02 * np.eye(len(among)))
        return ((precision @ self.links[among]) ** 2).sum(axis=1) / np.diag(precision)


def echo_chances(predictors: Predictors) -> np.ndarray:
    """Each column's chance of being tied to the other predictors through the label alone.

    The claim is symmetric in a pair, so columns are blamed one at a time, the strongest first.
    """
    R, links = predictors.R, predictors.links
    misses = R[..., None] - (links @ links.T)[..., None] * RATIOS
    # Cauchy errors, since any one pair may have a link of its own.
    fit = -np.log1p(misses**2 / (1 / predictors.n + STRAY_CORRELATION**2))
    chance, free = np.zeros(len(R)), np.arange(len(R))
    while len(free) >= max(3, len(R) - MAX_ECHOES):
        pairs = np.ix_(free, free)
        # Near copies of one predictor count as one witness.
        witnesses = (1 - np.eye(len(free))) / (R[pairs] ** 2).sum(axis=1)
        likelihood = np.einsum("jk,jkr->jr", witnesses, fit[pairs])
        as_effect = logsumexp(likelihood + _OF_EFFECT, axis=1)
        against_any = as_effect - logsumexp(likelihood + _OF_OTHER, axis=1)
        against_cause = as_effect - likelihood[:, RATIOS == 0].ravel() - _LOG_ODDS_OF_CAUSE
        best = np.argmax(np.where(against_any > 0, predictors.unique(free), -1))
        log_odds = min(2 * against_any[best], against_cause[best])
        if log_odds <= 0:
            break
        chance[free[best]] = 2 * expit(log_odds) - 1
        free = np.delete(free, best)
    return chance


def against_upstream(predictors: Predictors, upstream: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test each other column against the `upstream` ones, taken as one score.

    Returns whether its ratio is surely far below 1, and what it shares with the label beyond them.
    """
    R, links = predictors.R, predictors.links
    coef = np.linalg.solve(R[np.ix_(upstream, upstream)], links[upstream])
    through = R[:, upstream] @ coef
    implied = ((links @ (coef.T @ links[upstream])) * links).sum(axis=1).clip(0)
    fails = (through * links).sum(axis=1) + 2 * np.sqrt(implied / predictors.n) < 0.3 * implied
    explained = (R[upstream] * np.linalg.solve(R[np.ix_(upstream, upstream)], R[upstream])).sum(axis=0)
    return fails & ~upstream, ((links - through) ** 2).sum(axis=1) / np.maximum(1 - explained, 1e-3)


class Selection(NamedTuple):
    """The marks of selection on the features: `summaries` are columns that sum up the columns `terms`.

    `suspected` says that the strongest column is such a sum, even if it may be a mediator.
    """

    summaries: np.ndarray
    terms: np.ndarray
    suspected: bool


def find_selection(predictors: Predictors) -> Selection:
    """Test the strongest column, with any that are much like it, against the others; then the next."""
    R, links, none = predictors.R, predictors.links, predictors.columns[:0]
    relevance = (links**2).sum(axis=1)
    alike = (R[:1] ** 2 > 0.3).any(axis=0) & (relevance > 0.6 * relevance[:1].sum())
    others = np.flatnonzero(~alike)
    if len(others) < 2 or predictors.n < MIN_ROWS:
        return Selection(none, none, False)
    predictable = np.linalg.eigvalsh(
        links[others].T @ np.linalg.solve(R[np.ix_(others, others)], links[others])
    )[-1]
    all_terms, is_sum, adds_little = others[:0], True, True
    for j in np.flatnonzero(alike):
        coef = np.linalg.solve(R[np.ix_(others, others)], R[j, others])
        explained, unique = coef @ R[j, others], predictors.unique(np.r_[j, others])
        is_term = coef * R[j, others] > 0.05 * explained
        alone, all_terms = R[j, others[is_term]] ** 2, np.union1d(all_terms, others[is_term])
        is_sum &= (
            # The terms of a sum add up; the effects of a common cause explain it several times over.
            explained > max(0.3, 0.8 * alone.sum(), alone.max(initial=0) / 0.7)
            # An effect of the label has a ratio of 1.
            and explained > 1.4 * coef @ links[others] @ links[j]
            # The sum is the label's own signal, whereas an effect's other parents say nothing of the label.
            and np.sum((coef @ links[others]) ** 2) > 0.85 * explained * predictable
        )
        # A mediator is a sum too, but it leaves its terms nothing to add.
        beside = unique[1:][is_term].sum() - 2 * is_term.sum() / predictors.n
        adds_little &= unique[0] < min(0.4 * relevance[j], 4 * beside)
    if not (is_sum and adds_little):
        return Selection(none, none, bool(is_sum))
    more = find_selection(
        Predictors(predictors.columns[others], R[np.ix_(others, others)], links[others], predictors.n)
    )
    summaries = np.r_[predictors.columns[alike], more.summaries]
    return Selection(
        summaries, np.setdiff1d(np.r_[predictors.columns[all_terms], more.terms], summaries), True
    )
