"""Find a column by whose agreement with the label the rows of a batch, or of training, were selected.

Such selection changes that column's link, and with it the links of all the columns that go with it. But given
the column and the label, the others are as they were: a sparse joint shift (Chen, Zaharia and Zou 2022). They
then show the label's new regression on the column, and Bayes' rule corrects the predictions by that alone.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import FALSE_ALARM, PRIORS
from stablelearn._core.losses import Loss
from stablelearn._core.types import Array
from stablelearn._roles.evidence import Evidence

# Named limits on time: the features that explanations are compared on, and the columns tried in full.
MAX_FEATURES, MAX_TRIED = 64, 4
# The prior deviation of a change in the whitened label's mean, or in its slope on a column.
CHANGE_SIZE = 0.6
# A column leaves at least this share of the label's variance, and of each class's share of the rows.
LEAST_SHARE = 0.1
# In nats: the misfit that chance gives to one mean or correlation. The ridge holds it under a half.
CHANCE_MISFIT = 0.35


class Selection(NamedTuple):
    """The summarised column, the `share` of its link that is left, and what to add to each row's margins.

    `evidence` is what speaks for and against this explanation.
    """

    position: int
    share: float
    margins: Array
    evidence: Evidence


class _Fit(NamedTuple):
    """The whitened label's regression on the features `own`, and its `mean` in the batch.

    `misfit` is the batch's with the `new` slopes, and `as_moved` with the `old`: if only the column moved.
    """

    own: Array
    old: Array
    new: Array
    mean: Array
    misfit: float
    as_moved: float


class _Moments:
    """Both tables' moments on the features `at`, and how badly each explanation fits the batch's, in nats."""

    def __init__(self, pair: Comparison, at: Array) -> None:
        ridge = pair.ridge(len(at)) * np.eye(len(at))
        self.before, self.after = pair.ridged(at), pair.after(at) + ridge
        self.shift, self.links, self.owner = pair.shift[at], pair.to_label[at], pair.owner[at]
        self.noise, self.label = pair.noise, np.eye(self.links.shape[1])

    def chi_squares(self) -> Array:
        """By column, the score test of a change in the label's slopes on it. It takes one regression."""
        coef, is_own = np.linalg.solve(self.before, self.links), self.owner[:, None] == self.owner
        precision = np.linalg.inv(self.label - self.links.T @ coef)
        scores = coef @ precision
        old, alone = np.split(
            np.linalg.solve(self.before * is_own, np.c_[self.before @ scores, self.links]), 2, axis=1
        )
        change = np.linalg.solve(self.after * is_own, self.after @ scores) - old
        spread, chi_squares = (self.after * is_own) @ change, np.zeros(self.owner.max() + 1)
        for j in np.unique(self.owner):
            own = self.owner == j
            information = precision - np.linalg.inv(self.label - self.links[own].T @ alone[own])
            chi_squares[j] = np.trace(self._shrunk(information, change[own].T @ spread[own]))
        return chi_squares / self.noise

    def _shrunk(self, information: Array, score: Array) -> Array:
        return np.linalg.solve(information + self.noise / CHANGE_SIZE**2 * self.label, score)

    def selected_by(self, position: int) -> _Fit:
        own, rest = np.flatnonzero(self.owner == position), np.flatnonzero(self.owner != position)
        before, after, links, shift = self.before, self.after, self.links, self.shift
        given = np.block([[before[np.ix_(own, own)], links[own]], [links[own].T, self.label]])
        cross = np.c_[before[np.ix_(rest, own)], links[rest]]
        coef = np.linalg.solve(given, cross.T).T
        residual = before[np.ix_(rest, rest)] - coef @ cross.T
        by_own, by_label = np.split(coef, [len(own)], axis=1)
        spread, old = after[np.ix_(own, own)], np.linalg.solve(before[np.ix_(own, own)], links[own]).T
        # Generalised least squares, of what the old slopes miss on the others' slopes on the label.
        weighted, expected = np.linalg.solve(residual, by_label).T, by_own + by_label @ old
        slopes = np.linalg.solve(spread, after[np.ix_(own, rest)]).T
        step = self._shrunk(
            weighted @ by_label, weighted @ np.c_[shift[rest] - expected @ shift[own], slopes - expected]
        )
        mean, new = old @ shift[own] + step[:, 0], old + step[:, 1:]

        def misfit(label_slopes: Array) -> float:
            values, axes = np.linalg.eigh(self.label - label_slopes @ spread @ label_slopes.T)
            loadings = np.r_[np.eye(len(own)), by_own + by_label @ label_slopes]
            implied, left = loadings @ spread @ loadings.T, by_label @ axes * values.clip(LEAST_SHARE) ** 0.5
            implied[len(own) :, len(own) :] += residual + left @ left.T
            missed = np.r_[np.zeros(len(own)), shift[rest] - by_own @ shift[own] - by_label @ mean]
            return self._misfit(implied, missed, np.r_[own, rest])

        return _Fit(own, old, new, mean, misfit(new), misfit(old))

    def without(self, columns: Array) -> float:
        """The misfit if the columns of a mask have new links of any kind, and the rest are as they were."""
        kept = np.flatnonzero(~columns[self.owner])
        misfit = self._misfit(self.before[np.ix_(kept, kept)], self.shift[kept], kept)
        return misfit + by_chance(len(self.owner)) - by_chance(len(kept))

    def _misfit(self, implied: Array, missed: Array, at: Array) -> float:
        """A Gaussian divergence of correlations, since the variance of a rare level or a spike is erratic."""
        ratio = np.linalg.solve(_correlation(implied), _correlation(self.after[np.ix_(at, at)]))
        total = np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(at)
        return float(total + missed @ np.linalg.solve(implied, missed)) / 2 / self.noise


def by_chance(n_features: int) -> float:
    return CHANCE_MISFIT * n_features * (n_features + 1) / 2


def _correlation(covariance: Array) -> Array:
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def find_selection(
    pair: Comparison, watched: Array, allowed: Array, broken: Array, loss: Loss
) -> Selection | None:
    """Selection by an `allowed` column, if that explains the `watched` ones better than its rival does.

    The rival is that the links of `broken` changed. If there are none, it is that the population moved.
    """
    reference, at = pair.reference, pair.of_columns(watched)
    at = np.sort(at[np.argsort(-reference.relevance[pair.owner[at]], kind="stable")][:MAX_FEATURES])
    if len(columns := np.unique(pair.owner[at])) < 3 or not pair.to_label.size:
        return None
    moments = _Moments(pair, at)
    freedom = np.bincount(moments.owner)[columns] * len(moments.label)
    surplus = (moments.chi_squares()[columns] - chdtri(freedom, FALSE_ALARM / len(columns))) / 2
    surplus += np.log(PRIORS.selection)
    tried = [k for k in np.argsort(-surplus)[:MAX_TRIED] if surplus[k] > 0 and allowed[columns[k]]]
    if not tried:
        return None
    fits = {k: moments.selected_by(columns[k]) for k in tried}
    best = min(fits, key=lambda k: fits[k].misfit + freedom[k] - surplus[k])
    fit = fits[best]
    # What no explanation fits could as well have bent these slopes, so a share of it counts against them.
    doubt = PRIORS.unexplained_share * max(fit.misfit - by_chance(len(at)), 0)
    if broken.any():
        # Then some link has changed, and the question is only which.
        rival = moments.without(broken) - doubt / 2
    else:
        moved = moments.selected_by(moments.owner[np.abs(moments.shift).argmax()])
        rival = min(each.as_moved for each in (moved, *fits.values())) - doubt
    # A suspect can change in any way, so the case must not rest on one.
    suspects = columns[reference.roles.is_suspect[columns] & (columns != columns[best])]
    for j in suspects[np.argsort(-reference.relevance[suspects])[:MAX_TRIED]]:
        prior = np.log(PRIORS.suspect_link * reference.roles.breaking[j])
        rival = min(rival, moments.without(np.arange(len(broken)) == j) - prior)
    if (odds := rival - fit.misfit + np.log(PRIORS.selection / len(columns))) < 0:
        return None
    evidence = {
        "selection_odds": np.log1p(odds),
        "selection_test": np.log1p(surplus[best]),
        "selection_misfit": np.log1p(fit.misfit / by_chance(len(at))),
        "selection_rate_change": np.abs(fit.mean).max(),
    }
    Z, spread = pair.Z[:, at[fit.own]], moments.before[np.ix_(fit.own, fit.own)]
    new, old = (
        reference.base_rate + whitened @ pair.unwhiten.T
        for whitened in ((Z - moments.shift[fit.own]) @ fit.new.T + fit.mean, Z @ fit.old.T)
    )
    least = -np.inf if loss.is_unbounded else LEAST_SHARE * reference.base_rate
    change = loss.margins_of(np.maximum(new, least)) - loss.margins_of(np.maximum(old, least))
    explained = fit.old @ spread @ fit.old.T
    noise = reference.unexplained(watched) / max(1 - np.trace(explained), LEAST_SHARE)
    gain = loss.with_noise(min(noise, 1)).with_evidence(np.zeros((1, 1)))[1]
    share = np.sum(fit.new @ spread * fit.old) / (np.trace(explained) + pair.noise)
    return Selection(int(columns[best]), float(share), gain * change, evidence)
