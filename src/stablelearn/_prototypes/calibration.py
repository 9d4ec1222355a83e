"""Probabilities from distances.

With e_c the distance to class c less the distance to the nearest class, the chance of c is proportional to
exp(offsets[c] - slope e_c). Where the nearest class must stay the likeliest, the offsets are zero, and the
slope depends on which class is nearest instead. Arrays have one row per class and one column per point.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

# Prior precisions, with slopes measured against the typical excess distance.
OFFSET_PRECISION, SLOPE_PRECISION, SLOPE_SPREAD_PRECISION = 0.02, 0.02, 2.0
# In a stream, prototypes move, so what was learned this many rows ago counts for 1/e.
MEMORY_ROWS = 20_000
MAX_STEPS, TOLERANCE = 50, 1e-12


@dataclass(frozen=True)
class Calibration:
    """Offsets, and one slope or one per class. `precision`, over both, sums up the rows seen so far."""

    offsets: np.ndarray
    slopes: np.ndarray
    precision: np.ndarray
    typical_excess: float

    @classmethod
    def prior(cls, distances: np.ndarray, weight: np.ndarray, keep_nearest: bool) -> "Calibration":
        n_classes = len(distances)
        n_slopes = n_classes if keep_nearest else 1
        typical = float(np.average(_excess(distances).sum(axis=0), weights=weight)) / (n_classes - 1) or 1.0
        precision = _prior_precision(n_classes, n_slopes, typical)
        return cls(np.zeros(n_classes), np.zeros(n_slopes), precision, typical)

    def probabilities(self, distances: np.ndarray) -> np.ndarray:
        slopes = self.slopes[self._slope_of(distances)]
        return softmax(self.offsets[:, None] - slopes * (distances - distances.min(axis=0)), axis=0)

    def updated(self, distances: np.ndarray, y: np.ndarray, weight: np.ndarray) -> "Calibration":
        """The most probable parameters after some more rows, by Newton's method."""
        n_classes, rows = len(self.offsets), np.arange(len(y))
        excess, slope_of = _excess(distances), self._slope_of(distances)
        by_slope = sparse.csr_array((weight, (slope_of, rows)), shape=(len(self.slopes), len(y)))
        unplaced = np.where(np.isinf(distances[:, 0]), -np.inf, 0)
        observed = np.bincount(y, weight, n_classes)
        start = np.concatenate([self.offsets, self.slopes])
        free = slice(n_classes if len(self.slopes) > 1 else 0, None)

        def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray]:
            logits = (theta[:n_classes] + unplaced)[:, None] - theta[n_classes:][slope_of] * excess
            logits -= logits.max(axis=0)
            chances = np.exp(logits)
            total = chances.sum(axis=0)
            penalty = (theta - start) @ self.precision @ (theta - start) / 2
            return weight @ (np.log(total) - logits[y, rows]) + penalty, chances / total

        theta, (loss, chances) = start, evaluate(start)
        for _ in range(MAX_STEPS):
            centred = excess - (chances * excess).sum(axis=0)
            gradient = np.concatenate([chances @ weight - observed, by_slope @ centred[y, rows]])
            gradient += self.precision @ (theta - start)
            offsets = np.diag(chances @ weight) - (chances * weight) @ chances.T
            mixed = -(by_slope @ (chances * centred).T)
            slopes = np.diag(by_slope @ (chances * centred**2).sum(axis=0))
            hessian = self.precision + np.block([[offsets, mixed.T], [mixed, slopes]])
            step = np.zeros_like(theta)
            step[free] = np.linalg.solve(hessian[free, free], -gradient[free])
            if -gradient @ step < TOLERANCE * (1 + loss):
                theta = theta + step
                break
            while (trial := evaluate(theta + step))[0] > loss:
                step /= 2
            theta, (loss, chances) = theta + step, trial
        # A slope stays positive, so that a nearer class is never the less probable for it.
        slopes = np.maximum(theta[n_classes:], 1e-3 / self.typical_excess)
        return Calibration(theta[:n_classes], slopes, hessian, self.typical_excess)

    def aged(self, n_rows: int) -> "Calibration":
        kept = np.exp(-n_rows / MEMORY_ROWS)
        prior = _prior_precision(len(self.offsets), len(self.slopes), self.typical_excess)
        return replace(self, precision=kept * self.precision + (1 - kept) * prior)

    def _slope_of(self, distances: np.ndarray) -> np.ndarray:
        return distances.argmin(axis=0) if len(self.slopes) > 1 else np.zeros(distances.shape[1], int)


def _prior_precision(n_classes: int, n_slopes: int, typical_excess: float) -> np.ndarray:
    mean = np.full((n_slopes, n_slopes), 1 / n_slopes)
    slopes = SLOPE_PRECISION * mean / n_slopes + SLOPE_SPREAD_PRECISION * (np.eye(n_slopes) - mean)
    return linalg.block_diag(OFFSET_PRECISION * np.eye(n_classes), slopes * typical_excess**2)


def _excess(distances: np.ndarray) -> np.ndarray:
    """Each distance less the least; 0 for a class that has no prototype yet."""
    return np.nan_to_num(distances - distances.min(axis=0), posinf=0, copy=False)
