"""How much of each column's links with some witnesses is left in a batch."""

from dataclasses import dataclass

import numpy as np

from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import PRIORS, log_student
from stablelearn._core.arrays import reciprocal
from stablelearn._core.types import Array

# A slope's error is nearer to Gaussian than a mean's move is.
FREEDOM = 8
# A link that changed keeps a share of its strength in this range.
CHANGED = np.linspace(-1.3, 0.6, 20)
# Links are followed along this many directions of a label that has many classes.
LABEL_DIRECTIONS = 6
# Even with no change, a link that is not linear strays by this share of itself.
LEAST_DRIFT = 0.06


@dataclass(frozen=True)
class Slope:
    """Each column's link as a `share` of training's, with its `error`, and the `drift` of an intact link."""

    share: Array
    error: Array
    drift: Array

    def at(self, share: float) -> Array:
        return log_student(self.share - share, self.error, FREEDOM)

    @property
    def intact(self) -> Array:
        # A link that grew is no sign of a break.
        return log_student(np.minimum(self.share - 1, 0), np.hypot(self.error, self.drift), FREEDOM)

    @property
    def changed(self) -> Array:
        densities = log_student(self.share[:, None] - CHANGED, np.hypot(self.error, 0.05)[:, None], FREEDOM)
        return np.log(np.exp(densities).mean(axis=1))

    @property
    def loss(self) -> Array:
        """What is lost, in standard errors."""
        return (1 - self.share).clip(0) / self.error


class Slopes:
    """Slopes among the features `at`. `move` is a column's usual shift in this population, in deviations.

    `slack` is a share of its strength by which any link may have changed for a known reason.
    """

    def __init__(self, pair: Comparison, at: Array, move: float, slack: float) -> None:
        self.pair, self.move, self.owner, self.n_columns = pair, move, pair.owner[at], pair.X.shape[1]
        self.drift = np.hypot(LEAST_DRIFT + slack, PRIORS.relative_drift * move)
        self.before, after = pair.before[np.ix_(at, at)], pair.after(at)
        spread = np.sqrt(np.diag(after).clip(0))
        spread *= spread > 1e-3
        self.after = after * np.outer(reciprocal(spread), reciprocal(spread))
        # Choosing rows from a narrow range of a column weakens its correlations in proportion.
        self.narrowed = np.minimum(spread, 1)
        directions = np.linalg.eigh(pair.to_label[at].T @ pair.to_label[at])[1]
        self.to_label = pair.to_label[at] @ directions[:, -LABEL_DIRECTIONS:]

    def measure(self, witnesses: Array) -> tuple[Slope, Slope]:
        """Each column's slope on the other witnesses' prediction of it, and on their prediction of the label.

        The second is taken after removing what the witnesses say of the column directly.
        """
        at = np.flatnonzero(witnesses[self.owner])
        before, after, to_label = self.before[np.ix_(at, at)], self.after[np.ix_(at, at)], self.to_label[at]
        precision = np.linalg.inv(before + self.pair.ridge(len(at)) * np.eye(len(at)))
        cross, new_cross = self.before[at], self.after[at]  # (n_witnesses, n_features)
        # No column may witness for itself. Its block of the precision matrix takes it out of a regression.
        own = self.owner[at, None] == self.owner
        removal = precision @ np.linalg.inv(precision * own[:, at])
        coef = precision @ cross
        coef -= removal @ (coef * own)
        label_coef = precision @ to_label
        label_coef = label_coef.T[:, :, None] - removal @ (label_coef.T[:, :, None] * own)
        explained = np.einsum("lwf,wk->flk", label_coef, to_label)
        unexplained = 1.02 * np.eye(to_label.shape[1]) - explained
        # The label's coefficient in each feature's regression on the witnesses and the label.
        direct = np.linalg.solve(unexplained, (self.to_label - coef.T @ to_label)[..., None])[..., 0]
        through = np.einsum("lwf,fl->wf", label_coef, direct)
        others, kept = coef - through, self.narrowed[at, None] * self.narrowed
        # Part of each prediction was fitted to the noise in training, and no batch repeats that part.
        overfit = len(at) / self.pair.n_training * kept.mean(axis=0)
        whole = self._slope(
            seen=_dot(coef, new_cross),
            expected=_dot(coef, kept * cross) - overfit * (1 - _dot(coef, cross)),
            variance=_dot(coef, after @ coef),
        )
        left = np.einsum("fl,flk,fk->f", direct, unexplained, direct)
        residual = 1 - 2 * _dot(others, new_cross) + _dot(others, after @ others)
        label = self._slope(
            seen=_dot(through, new_cross - after @ others),
            expected=_dot(through, kept * (before @ through)) - overfit * left,
            variance=_dot(through, after @ through) * residual.clip(0.02),
        )
        return whole, label

    def _slope(self, seen: Array, expected: Array, variance: Array) -> Slope:
        seen, expected, variance = map(self._total, (seen, expected, variance))
        is_tied = (expected > 1e-6) & (variance > 1e-9)
        expected = np.where(is_tied, expected, 1)
        error = np.where(is_tied, np.sqrt(variance.clip(0)) / expected, 1e6)
        drift = np.hypot(self.drift, PRIORS.absolute_drift * self.move * error)
        return Slope(np.where(is_tied, seen / expected, 1), error * np.sqrt(self.pair.noise), drift)

    def independence(self, witnesses: Array) -> Array:
        """The evidence that each column is tied to no witness at all, rather than tied in new ways."""
        at = np.flatnonzero(witnesses[self.owner] & (self.narrowed > 0))
        is_other = self.owner[at, None] != self.owner
        cross = self.after[at] * is_other
        coef = np.linalg.solve(self.after[np.ix_(at, at)] + 0.05 * np.eye(len(at)), cross)
        chi_square, freedom = self._total(_dot(cross, coef)) * self.pair.n_rows, self._total(is_other.sum(0))
        wider = 1.5 + self.pair.n_rows * (0.1 * self.move) ** 2
        return (freedom * np.log(wider) - chi_square * (1 - 1 / wider)) / 2

    def parted(self) -> tuple[Array, Array]:
        """The masks of the two groups of columns that have most lost touch with each other.

        If groups with loadings a and b part, the correlations change by -(ab' + ba'). Its first and last
        eigenvectors are a + b and a - b.
        """
        change = self.after - self.before * np.outer(self.narrowed, self.narrowed)
        vectors = np.linalg.eigh(change * (self.owner[:, None] != self.owner))[1]
        first, second = (self._total((vectors[:, 0] + sign * vectors[:, -1]) ** 2) for sign in (1, -1))
        return first > np.maximum(second, 0.1 * first.max()), second > np.maximum(first, 0.1 * second.max())

    def ties(self) -> tuple[Array, Array, Array]:
        """Each pair of columns' squared correlation in training, and how much is surely kept and lost."""
        own, is_other = np.eye(self.n_columns)[self.owner], self.owner[:, None] != self.owner
        expected = self.before * np.outer(self.narrowed, self.narrowed)
        products = 1, expected**2, expected * self.after
        pairs, before, both = (own.T @ (values * is_other) @ own for values in products)
        before = (before - pairs / self.pair.n_training).clip(0)
        error = np.sqrt(before * self.pair.noise)
        return before, (both - error).clip(0, before), (before - both - error).clip(0, before)

    def predictable(self, columns: Array) -> float:
        """The share of the label's variance that some columns explained in training."""
        at = np.flatnonzero(columns[self.owner])
        ridged = self.before[np.ix_(at, at)] + self.pair.ridge(len(at)) * np.eye(len(at))
        explained = np.sum(self.to_label[at] * np.linalg.solve(ridged, self.to_label[at]))
        return float(explained - len(at) * self.to_label.shape[1] / self.pair.n_training)

    def _total(self, values: Array) -> Array:
        return np.bincount(self.owner, values, self.n_columns)


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("wf,wf->f", first, second)
