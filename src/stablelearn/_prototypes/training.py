"""Presenting rows to the kernel: which rows, in what order, and at what rates."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from stablelearn._core.blocks import Block
from stablelearn._prototypes.codebook import Codebook

Rate = float | Literal["auto"]

# A class mean is nearly in place at the start. Cluster centres ignore the other classes, and must go further.
CLUSTER_TRAVEL = 25
_GOLDEN = (5**0.5 - 1) / 2


class Batch(NamedTuple):
    """Points as the kernel reads them. `order` sorts each row, or is empty where that is not needed."""

    points: np.ndarray
    order: np.ndarray
    y: np.ndarray
    cumulative_weight: np.ndarray

    def visits(self, n_visits: int, epoch: int) -> np.ndarray:
        """Rows at even steps of weight, in order, so that a row of twice the weight comes twice as often.

        The steps begin elsewhere in each epoch, so that light rows get their turn.
        """
        step = self.cumulative_weight[-1] / max(n_visits, 1)
        marks = (np.arange(n_visits) + (0.45 + epoch * _GOLDEN) % 1) * step
        return np.searchsorted(self.cumulative_weight, marks)


@dataclass(frozen=True)
class Trainer:
    """The update's settings. `variance` is the axes' mean variance, and `groups` their source columns."""

    alpha: float
    prototype_rate: Rate
    relevance_rate: Rate
    groups: np.ndarray
    variance: float
    dtype: type
    shuffler: np.random.Generator | None

    def prepare(self, block: Block) -> Batch:
        from stablelearn._prototypes.kernel import MOST_PAIRED_COLUMNS

        points = np.require(block.X, self.dtype, ("C", "W"))
        sweeps = points.shape[1] > MOST_PAIRED_COLUMNS and self.alpha and self.relevance_rate
        order = np.argsort(points, axis=1) if sweeps else np.empty((0, 0))
        return Batch(points, order.astype(np.uint32), block.y.astype(np.int64), np.cumsum(block.weight))

    def step(
        self, codebook: Codebook, batch: Batch, visits: np.ndarray, pace: tuple[float, float]
    ) -> Codebook:
        """The codebook after these visits.

        `pace` is the share of a whole automatic run that one visit makes, for prototypes and for relevances.
        A relevance pace of 0 is a warm-up.
        """
        from stablelearn._prototypes.kernel import present

        prototypes, relevances = np.array(codebook.prototypes, order="C"), codebook.relevances.copy()
        if not (n_axes := len(relevances)):
            return codebook
        relevance_rate = self.relevance_rate if pace[1] else 0
        if relevance_rate == "auto":
            # The more axes, the more the partner term reflects a column's shape and not its dependence.
            relevance_rate = 3 * pace[1] / (self.variance * n_axes * (10 + self.alpha * n_axes))
        if relevance_rate:
            relevances /= relevances.sum()
        prototype_rate = self.prototype_rate
        if prototype_rate == "auto":
            travel = len(prototypes) * (CLUSTER_TRAVEL if codebook.has_clusters else 1)
            prototype_rate = min(pace[0] * travel, 0.1) * relevances.sum() / (relevances @ relevances)
        if self.shuffler is not None:
            visits = self.shuffler.permutation(visits)
        rates = float(prototype_rate), float(relevance_rate), float(self.alpha)
        rows = batch.points, batch.order, batch.y, visits
        present(*rows, self.groups, prototypes, codebook.labels.astype(np.int64), relevances, *rates)
        if not (np.abs(prototypes).max() < 1e100 and np.isfinite(relevances).all()):
            raise ValueError("The prototypes ran away. Lower prototype_rate, or set it to 'auto'.")
        return replace(codebook, prototypes=prototypes, relevances=relevances)
