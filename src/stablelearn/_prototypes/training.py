"""Presenting rows to the kernel: which rows, in what order, and at what rates."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from stablelearn._core.blocks import Block
from stablelearn._prototypes.codebook import Codebook, DiagonalCodebook, MatrixCodebook

if TYPE_CHECKING:
    from stablelearn._prototypes.kernel import DiagonalMetric, MatrixMetric

Rate = float | Literal["auto"]

# A class mean is nearly in place at the start. Cluster centres ignore the other classes, and must go further.
CLUSTER_TRAVEL = 25
# A run's steps of a matrix metric add up to this. A start that is already the best linear rule needs little.
MATRIX_TRAVEL, REFINING_TRAVEL = 10.0, 0.1
# One step changes a row's projected offset by about this share of its length, at most.
MOST_MATRIX_STEP = 0.05
# This many rows give a typical distance closely enough to set a rate.
TYPICAL_ROWS = 256
_GOLDEN = (5**0.5 - 1) / 2


class Pace(NamedTuple):
    """The share of a whole automatic run that one visit makes. In a warm-up, the metric's is 0."""

    prototypes: float
    metric: float


class Batch(NamedTuple):
    """Points as the kernel reads them. `order` sorts each row, or is None where that is not needed."""

    points: np.ndarray
    order: np.ndarray | None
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
    """The update's settings. `variance` is the axes' mean variance, and `groups` their source columns.

    `only_refines` says that a matrix metric starts near its optimum.
    """

    alpha: float
    prototype_rate: Rate
    relevance_rate: Rate
    groups: np.ndarray
    variance: float
    dtype: type
    shuffler: np.random.Generator | None
    only_refines: bool

    def prepare(self, block: Block, codebook: Codebook) -> Batch:
        from stablelearn._prototypes.kernel import MOST_PAIRED_BYTES

        points = np.require(block.X, self.dtype, ("C", "W"))
        has_partners = isinstance(codebook, DiagonalCodebook) and self.alpha and self.relevance_rate
        sorts = has_partners and points.shape[1] * points.itemsize > MOST_PAIRED_BYTES
        order = np.argsort(points, axis=1).astype(np.uint32) if sorts else None
        return Batch(points, order, block.y.astype(np.int64), np.cumsum(block.weight))

    def step(self, codebook: Codebook, batch: Batch, visits: np.ndarray, pace: Pace) -> Codebook:
        """The codebook after these visits."""
        if not (len(self.groups) and len(visits)):
            return codebook
        if self.shuffler is not None:
            visits = self.shuffler.permutation(visits)
        if isinstance(codebook, DiagonalCodebook):
            return self._causal_rlvq(codebook, batch, visits, pace)
        assert isinstance(codebook, MatrixCodebook)
        return self._gmlvq(codebook, batch, visits, pace)

    def _causal_rlvq(
        self, codebook: DiagonalCodebook, batch: Batch, visits: np.ndarray, pace: Pace
    ) -> Codebook:
        from stablelearn._prototypes.kernel import DiagonalMetric

        relevances, n_axes = codebook.relevances, len(self.groups)
        # The more axes, the more the partner term reflects a column's shape and not its dependence.
        automatic = 3 * pace.metric / (self.variance * n_axes * (10 + self.alpha * n_axes))
        if relevance_rate := _chosen(self.relevance_rate, automatic) if pace.metric else 0.0:
            relevances = relevances / relevances.sum()
        automatic = _prototype_step(codebook, pace) * relevances.sum() / (relevances @ relevances)
        rates = _chosen(self.prototype_rate, automatic), relevance_rate
        metric = DiagonalMetric.of(relevances, self.alpha, self.groups, self.dtype)
        prototypes = _presented(codebook, batch, visits, metric, rates, generalized=False)
        return replace(codebook, prototypes=prototypes, relevances=metric.relevances[:n_axes])

    def _gmlvq(self, codebook: MatrixCodebook, batch: Batch, visits: np.ndarray, pace: Pace) -> Codebook:
        from stablelearn._prototypes.kernel import MatrixMetric

        omega, noise, n_axes = codebook.omega, self.alpha * codebook.effect_variance, len(self.groups)
        # The cost is a ratio of distances, so its gradients go as one over a typical distance.
        typical = codebook.distances(batch.points[visits[:TYPICAL_ROWS]]).mean() + noise @ codebook.diagonal
        travel = REFINING_TRAVEL if self.only_refines else MATRIX_TRAVEL
        step = min(pace.prototypes * travel, MOST_MATRIX_STEP / n_axes)
        rates = (
            _chosen(self.prototype_rate, _prototype_step(codebook, pace) * typical),
            _chosen(self.relevance_rate, step * typical / self.variance) if pace.metric else 0.0,
        )
        metric = MatrixMetric.of(omega, noise, len(codebook.labels))
        prototypes = _presented(codebook, batch, visits, metric, rates, generalized=True)
        return replace(codebook, prototypes=prototypes, omega=metric.omega[:, :n_axes].copy())


def _chosen(rate: Rate, automatic: float) -> float:
    return float(automatic if rate == "auto" else rate)


def _prototype_step(codebook: Codebook, pace: Pace) -> float:
    """The share of its offset from a row by which a prototype moves, at the automatic rate."""
    travel = len(codebook.labels) * (CLUSTER_TRAVEL if codebook.has_clusters else 1)
    return min(pace.prototypes * travel, 0.1)


def _presented(
    codebook: Codebook,
    batch: Batch,
    visits: np.ndarray,
    metric: "DiagonalMetric | MatrixMetric",
    rates: tuple[float, float],
    generalized: bool,
) -> np.ndarray:
    """The prototypes after these visits. The metric changes in place."""
    from stablelearn._prototypes.kernel import Rates, present

    rows, labels = (batch.points, batch.y, visits, batch.order), codebook.labels.astype(np.int64)
    prototypes = present(*rows, codebook.prototypes, labels, metric, generalized, Rates(*rates))
    if not (np.abs(prototypes).max() < 1e100 and np.isfinite(metric[0]).all()):
        raise ValueError(
            "The prototypes ran away. Lower prototype_rate and relevance_rate, or set them to 'auto'."
        )
    return prototypes
