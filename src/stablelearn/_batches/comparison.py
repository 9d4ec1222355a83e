"""A batch's means and correlations, beside those of the training rows."""

from functools import cached_property

import numpy as np
from scipy.special import chdtri

from stablelearn._batches.evidence import FALSE_ALARM, LEAST_ERROR
from stablelearn._batches.reference import Reference
from stablelearn._core.arrays import reciprocal
from stablelearn._core.types import Array
from stablelearn._tables.design import GAP, VALUE

# Keeps a feature that others nearly determine from turning a slight change into a large one.
RIDGE = 0.02
# A level or a flag with fewer expected rows than this is too far from Gaussian to be compared.
MIN_COUNT = 10
# A column whose share of gaps changed by this much is left out, or its links would seem to change.
MORE_GAPS = 0.2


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
        at = np.flatnonzero(_is_frequent(reference, min(len(X), moments.n)) & compared[scores.owner])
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

    @cached_property
    def after(self) -> Array:
        """The features' covariance in the batch."""
        return (self.Z.T @ self.Z).astype(float) / self.n_rows - np.outer(self.shift, self.shift)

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
        """Each column's Gaussian divergence from training given the others, less what chance gives."""
        at = np.flatnonzero(self.linear)
        owner, shift = self.owner[at], self.shift[at]
        after = self.after[np.ix_(at, at)] + self.ridge(len(at)) * np.eye(len(at))
        precision, own = np.linalg.inv(self.ridged(at)), owner[:, None] == owner
        # Whitened column by column, training's residuals have unit variance, and only diagonals are left.
        root = np.linalg.cholesky(precision * own)
        residual = np.linalg.solve(root, precision)
        squares = ((residual @ after) * residual).sum(axis=1) + (residual @ shift) ** 2
        logs = 2 * np.log(np.diag(np.linalg.cholesky(np.linalg.inv(after) * own)) / np.diag(root))
        excess = squares - 1 + logs - self.noise * (len(at) + 1)
        return np.bincount(owner, excess, self.X.shape[1]).clip(0) / 2


def _is_frequent(reference: Reference, n_rows: float) -> Array:
    """Whether each feature departs from its commonest value in enough of `n_rows` rows."""
    scores = reference.scores
    design, owner = scores.design, scores.owner
    level = np.r_[design.level, np.full(len(scores.bent), VALUE)]
    variance = np.diag(reference.moments.covariance)[: len(owner)]
    varying = 1 - reference.gaps
    for a in np.flatnonzero(design.level == VALUE):
        j = owner[a]
        if j not in scores.curves:
            varying[j] *= reciprocal(design.inverse_scale[a] * np.ptp(reference.ends[j])) ** 2
        elif j in reference.marginals:
            varying[j] *= 1 - reference.marginals[j].shares[:1].sum()
    share = np.where(level >= 0, variance, varying[owner])
    # A category's commonest level is implied by the others.
    return (level != GAP) & (level != 0) & (variance > 1e-9) & (share * n_rows >= MIN_COUNT)
