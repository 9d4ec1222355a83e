"""The statistics that tell a batch from the training rows."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from stablelearn._batches.reference import Reference, Spread

# The chance that one kind of test fires for nothing in a batch.
FALSE_ALARM = 2e-3
# Keeps a direction that others nearly determine from turning a slight change into a large one.
RIDGE = 0.02


class Pair:
    """The nodes' directions in training and in a batch: covariances, and the batch's shift in mean."""

    def __init__(self, reference: Reference, encoded: Any) -> None:
        self.nodes = reference.nodes
        old, new = reference.spread, Spread.of(encoded, reference.moments.scores, self.nodes)
        ridge = RIDGE * np.eye(len(old.mean))
        self.before, self.after = old.covariance + ridge, new.covariance + ridge
        self.shift, self.noise = new.mean - old.mean, 1 / old.n + 1 / new.n

    def conditional_change(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's Gaussian divergence from training given the others, and chance's limit."""
        at, widths = self.nodes.directions(columns), np.diff(self.nodes.starts)[columns]
        after, shift = self.after[np.ix_(at, at)], self.shift[at]
        precision, new_precision = np.linalg.inv(self.before[np.ix_(at, at)]), np.linalg.inv(after)
        owner = np.repeat(np.arange(len(columns)), widths)
        own = owner[:, None] == owner
        # Whitened block by block, training's residuals have unit variance, and only diagonals are left.
        root = np.linalg.cholesky(precision * own)
        residual = np.linalg.solve(root, precision)
        squares = ((residual @ after) * residual).sum(axis=1) + (residual @ shift) ** 2
        logs = 2 * np.log(np.diag(np.linalg.cholesky(new_precision * own)) / np.diag(root))
        chance = self.noise * chdtri(widths * (len(at) + 1), FALSE_ALARM / len(columns)) / 2
        # Indicators have heavier tails than the Gaussian, and a small batch overfits its own covariance.
        return np.bincount(owner, squares - 1 + logs) / 2, chance * (1.5 + 2 * self.noise * len(at))

    def link(self, column: int, witnesses: np.ndarray) -> tuple[float, float]:
        """A column's slope on the witnesses' prediction of the label, over training's, and its error."""
        witnesses = witnesses[(witnesses != column) & self.nodes.linked[-1, witnesses]]
        if not witnesses.size:
            return np.nan, np.inf
        nodes, size = self.nodes, len(self.before)
        at, own = nodes.directions(witnesses), nodes.aligned(np.array([column]))[:size, 0]
        to_label = nodes.correlation[:size, size:]
        predicted = np.zeros(size)
        predicted[at] = np.linalg.solve(self.before[np.ix_(at, at)], to_label[at] @ (own @ to_label))
        variances = [predicted @ C @ predicted + 1e-12 for C in (self.before, self.after)]
        before, after = (
            own @ self.before @ predicted / variances[0],
            own @ self.after @ predicted / variances[1],
        )
        error = np.sqrt(self.noise * max(own @ self.after @ own, 1) / min(variances))
        # Weak witnesses were partly fitted to the noise in training, and no batch repeats that part.
        overfit = len(at) / nodes.n * np.sum((own @ to_label) ** 2) / variances[0]
        return (after / before, error / abs(before) + overfit) if before else (np.nan, np.inf)

    def have_moved(self, z: float) -> np.ndarray:
        """Whether each column's own mean or spread has changed."""
        margin, firsts = z * np.sqrt(self.noise), self.nodes.starts[:-2]
        shifted = np.maximum.reduceat(np.abs(self.shift), firsts) > 0.1 + margin
        stretch = np.abs(np.sqrt(np.diag(self.after)) - np.sqrt(np.diag(self.before)))[firsts]
        return shifted | (stretch > 0.2 + 2 * margin)

    def have_come_loose(self) -> np.ndarray:
        """Whether each column has surely lost half of its covariance with the others."""
        owner = np.repeat(np.arange(self.nodes.label), np.diff(self.nodes.starts)[:-1])
        ties = self.before * self.nodes.linked[np.ix_(owner, owner)]
        before, after = (np.bincount(owner, (ties * C).sum(axis=1)) for C in (self.before, self.after))
        return after + 2 * np.sqrt(self.noise * before) < 0.5 * before

    def predictable(self, columns: np.ndarray) -> float:
        """The share of the label's variance that some columns explained in training."""
        at = self.nodes.directions(columns)
        to_label = self.nodes.correlation[at, len(self.before) :]
        return (
            np.sum(to_label * np.linalg.solve(self.before[np.ix_(at, at)], to_label)) - len(at) / self.nodes.n
        )

    def _facing_label(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both covariances of one score for each column, signed so that all rise with the label."""
        size = len(self.before)
        aligned = self.nodes.aligned(columns)[:size]
        links = aligned.T @ self.nodes.correlation[:size, size:]
        aligned *= np.sign(links @ np.linalg.svd(links, full_matrices=False)[2][0])
        return aligned.T @ self.before @ aligned, aligned.T @ self.after @ aligned

    def coheres(self, *groups: np.ndarray) -> bool:
        """Whether the columns within each group still agree about as they did."""
        pairs = (np.triu(self._facing_label(group), 1) for group in groups)
        return all(np.vdot(before, after) > 0.6 * np.vdot(before, before) for before, after in pairs)

    def split(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The two groups that most lost touch with each other; the share of it left, and its error.

        If groups a and b part, the change in covariance is -(ab' + ba'), whose top eigenvector is a - b.
        """
        before, after = self._facing_label(columns)
        side = np.linalg.eigh((after - before) * (1 - np.eye(len(columns))))[1][:, -1]
        side[np.abs(side) < 0.2 * np.where(side > 0, side.max(), -side.min())] = 0
        a, b = np.maximum(side, 0), np.maximum(-side, 0)
        # Besides the error of one covariance, choosing groups for their change finds some in each column.
        first, second = a @ after @ a, b @ after @ b
        error = np.sqrt(self.noise) * (3 * np.sqrt(first * second) + np.sqrt(len(a) * (first + second) / 2))
        touch = max(a @ before @ b, 1e-12)
        return columns[side > 0], columns[side < 0], max(a @ after @ b / touch, -1), error / touch
