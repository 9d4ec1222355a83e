"""Probabilities from distances.

With e_c the distance to class c less the distance to the nearest class, the chance of c is proportional to
exp(offsets[c] - slope e_c). Where the nearest class must stay the likeliest, the offsets are zero, and the
slope depends on which class is nearest instead. Arrays have one row per class and one column per point.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

# Prior precisions, with slopes measured against the typical excess distance.
OFFSET_PRECISION, SLOPE_PRECISION, SLOPE_SPREAD_PRECISION = 0.02, 0.02, 2.0
# In a stream, prototypes move, so what was learned this many rows ago counts for 1/e.
MEMORY_ROWS = 20_000
# Newton's last step is still taken, and about squares the error that this tolerance allows.
MAX_STEPS, TOLERANCE = 50, 1e-6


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
        n_classes, n_slopes = len(self.offsets), len(self.slopes)
        excess, slope_of = _excess(distances), self._slope_of(distances)
        # Each row's weight, in the column of its slope.
        by_slope = weight[:, None] * (slope_of[..., None] == np.arange(n_slopes))
        unplaced = np.where(np.isinf(distances[:, 0]), -np.inf, 0)
        own_excess = excess.take(y * len(y) + np.arange(len(y)))
        observed = np.concatenate([np.bincount(y, weight, n_classes), -own_excess @ by_slope])
        start = np.concatenate([self.offsets, self.slopes])
        free = slice(n_classes if n_slopes > 1 else 0, None)

        def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray]:
            logits = excess * -theta[n_classes:][slope_of]
            logits += (theta[:n_classes] + unplaced)[:, None]
            logits -= (top := logits.max(axis=0))
            chances = np.exp(logits, out=logits)
            chances /= (total := chances.sum(axis=0))
            penalty = (theta - start) @ self.precision @ (theta - start) / 2
            return weight @ (np.log(total) + top) - theta @ observed + penalty, chances

        theta, (loss, chances) = start, evaluate(start)
        for _ in range(MAX_STEPS):
            centred = excess - (mean_excess := np.einsum("ci,ci->i", chances, excess))
            expected, spread = np.concatenate([chances @ weight, -mean_excess @ by_slope]), chances * centred
            gradient = expected - observed + self.precision @ (theta - start)
            variances = np.einsum("ci,ci->i", spread, centred) @ by_slope
            hessian = self.precision + np.diag(np.concatenate([expected[:n_classes], variances]))
            hessian[:n_classes, :n_classes] -= (chances * weight) @ chances.T
            hessian[:n_classes, n_classes:] -= (mixed := spread @ by_slope)
            hessian[n_classes:, :n_classes] -= mixed.T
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
        return distances.argmin(axis=0) if len(self.slopes) > 1 else np.array(0)


def _prior_precision(n_classes: int, n_slopes: int, typical_excess: float) -> np.ndarray:
    mean = np.full((n_slopes, n_slopes), 1 / n_slopes)
    slopes = SLOPE_PRECISION * mean / n_slopes + SLOPE_SPREAD_PRECISION * (np.eye(n_slopes) - mean)
    precision = OFFSET_PRECISION * np.eye(n_classes + n_slopes)
    precision[n_classes:, n_classes:] = slopes * typical_excess**2
    return precision


def _excess(distances: np.ndarray) -> np.ndarray:
    """Each distance less the least; 0 for a class that has no prototype yet."""
    excess = distances - distances.min(axis=0)
    excess[np.isinf(distances[:, 0])] = 0
    return excess
