"""A batch's means and correlations, beside those of the training rows."""

import numpy as np
from scipy.special import chdtri

from stablelearn._batches.evidence import FALSE_ALARM, LEAST_ERROR, MIN_COUNT
from stablelearn._batches.reference import Reference
from stablelearn._core.types import Array

# Keeps a feature that others nearly determine from turning a slight change into a large one.
RIDGE = 0.02
# A column whose share of gaps changed by this much is left out, or its links would seem to change.
MORE_GAPS = 0.2
# A named limit on time, which grows with the cube of the columns whose relations are tested.
MAX_WATCHED = 48


class Comparison:
    """The features that both tables have enough of, each standardised as in training.

    `X` has the shape (n_rows, n_summarised_columns), and `compared` marks those to take features from.
    Feature a belongs to the column `owner[a]`; `linear` is False for squares. `Z` holds the batch's features
    and `shift` their means. `before` is their correlation in training, and `to_label`, of shape
    (n_features, n_classes - 1), their correlation with the whitened label. `noise` is the variance that
    chance gives to a change in a mean or a correlation.
    """

    def __init__(self, reference: Reference, X: Array, compared: Array) -> None:
        moments, scores = reference.moments, reference.scores
        self.reference, self.X, self.n_rows, self.n_training = reference, X, len(X), moments.n
        self.noise = 1 / len(X) + 1 / moments.n + LEAST_ERROR**2
        self.gaps = np.isnan(X).mean(axis=0)
        compared = compared & (np.abs(self.gaps - reference.gaps) < MORE_GAPS) & (self.gaps < 1)
        at = np.flatnonzero(
            (reference.variety * min(len(X), moments.n) >= MIN_COUNT) & compared[scores.owner]
        )
        self.features, self.owner, self.linear = at, scores.owner[at], scores.is_drawn[at]
        scale, size = np.sqrt(np.diag(moments.covariance)[at]), len(scores.owner)
        self.before = moments.covariance[np.ix_(at, at)] / np.outer(scale, scale)
        variances, directions = np.linalg.eigh(moments.covariance[size:, size:])
        kept = variances > 1e-5
        # A change t in the whitened label is the change `unwhiten @ t` in the classes' shares.
        self.unwhiten = directions[:, kept] * np.sqrt(variances[kept])
        self.to_label = moments.covariance[at, size:] @ (self.unwhiten / variances[kept]) / scale[:, None]
        self.Z = scores.transform(X)[:, at]
        self.Z -= moments.mean[at].astype(np.float32)
        self.Z /= scale.astype(np.float32)
        self.shift = self.Z.mean(axis=0, dtype=float)

    @property
    def least_move(self) -> float:
        """A shift that is plain to see: a tenth of a deviation, and three errors more."""
        return float(0.1 + 3 * np.sqrt(self.noise))

    def after(self, at: Array) -> Array:
        """Some features' covariance in the batch."""
        Z = self.Z[:, at]
        return (Z.T @ Z).astype(float) / self.n_rows - np.outer(self.shift[at], self.shift[at])

    def watched(self, usable: Array) -> Array:
        """The `usable` columns to test relations on: those most tied to the label, or to one that is."""
        at = self.of_columns(usable)
        relevance = self.reference.relevance.clip(1e-9, 1)[self.owner[at]]
        ties = self.by_column((self.before[at][:, at] ** 2 * relevance).max(axis=1, initial=0), at)
        return np.isin(np.arange(len(ties)), np.argsort(-ties, kind="stable")[:MAX_WATCHED]) & (ties > 0)

    def of_columns(self, columns: Array) -> Array:
        """The linear features of the columns that a mask marks."""
        return np.flatnonzero(columns[self.owner] & self.linear)

    def by_column(self, values: Array, at: Array) -> Array:
        """Each column's largest value among the features `at`, or 0."""
        largest = np.zeros(self.X.shape[1])
        np.maximum.at(largest, self.owner[at], values)
        return largest

    def ridge(self, n_features: int) -> float:
        return RIDGE + n_features / self.n_training / 4

    def ridged(self, at: Array) -> Array:
        """Some features' correlation in training, shrunk by as much as their number calls for."""
        return self.before[np.ix_(at, at)] + self.ridge(len(at)) * np.eye(len(at))

    def has_moved(self) -> Array:
        """Whether each column's mean score, or its square's, differs by more than chance and than a tenth."""
        at = np.arange(len(self.owner))
        # Rare levels and squares have heavy tails, so the batch's own variance counts where it is larger.
        variance = self.noise * np.maximum(self.Z.var(axis=0), 1)
        limit = 0.1 + np.sqrt(variance * chdtri(1, FALSE_ALARM / max(len(at), 1)))
        return self.by_column(np.abs(self.shift) / limit, at) > 1

    def divergences(self) -> Array:
        """The Gaussian divergence from training of what the other watched columns leave of each column.

        What chance gives is taken off.
        """
        given = self.of_columns(self.watched(np.ones(self.X.shape[1], dtype=bool)))
        at, precision = np.flatnonzero(self.linear), np.linalg.inv(self.ridged(given))
        cross, own = self.before[given][:, at], self.owner[given, None] == self.owner[at]
        # A column's block of the precision matrix takes it out of its own regression.
        coef = precision @ cross
        coef -= precision @ np.linalg.solve(
            precision * (self.owner[given, None] == self.owner[given]), coef * own
        )
        left, ridge = self.Z[:, at] - self.Z[:, given] @ coef.astype(np.float32), self.ridge(len(given))
        usual = 1 + ridge - (coef * (2 * cross - self.before[np.ix_(given, given)] @ coef)).sum(axis=0)
        mean, ratio = left.mean(axis=0), (left.var(axis=0) + ridge) / usual
        excess = ratio - 1 - np.log(ratio) + mean**2 / usual - 2 * self.noise
        return np.bincount(self.owner[at], excess, self.X.shape[1]).clip(0) / 2
