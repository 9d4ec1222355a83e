"""Learn a prototype model from rows: at once, or a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import effective_size, reciprocal
from stablelearn._core.blocks import Block, Rows, row_slices, split
from stablelearn._core.progress import track
from stablelearn._core.types import Matrix
from stablelearn._prototypes.calibration import Calibration
from stablelearn._prototypes.codebook import Codebook, DiagonalCodebook, MatrixCodebook
from stablelearn._prototypes.matrix_start import Rank, plain_matrix, rank_of, start_matrix
from stablelearn._prototypes.scaling import ClassSums, class_sums, project, project_and_sum, standardized
from stablelearn._prototypes.start import follow_means, place_prototypes, start_relevances
from stablelearn._prototypes.training import Batch, Pace, Rate, Trainer
from stablelearn._tables.design import GAP, MAX_INDICATORS, Design
from stablelearn._tables.schema import Schema

AUTO_EPOCHS, LEAST_AUTO_VISITS, MOST_AUTO_VISITS = 20, 500, 2_500
# With a large matrix metric, an automatic epoch is cut to this many products: some 0.1 s.
MOST_AUTO_PRODUCTS = 2**28
SAMPLE_ROWS, LEAST_SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 2_000, 2**24
# A table of up to this many cells is projected and sorted once, and a larger one in every epoch.
KEPT_CELLS = 2**27
# A row costs as much as a dense one, so sparse input keeps only its most predictive columns.
MOST_SPARSE_AXES = 2_000
# Categories with many levels share this many indicators.
WIDE_CATEGORY_AXES = 600
# In a stream, the pace falls as 1 / (rows seen + this), like that of a running mean.
STREAM_HEAD_START = 1_000
# A stream's metric moves this many times more slowly than its prototypes.
STREAM_METRIC_DELAY = 5
# Where class means place the prototypes, a stream's steps need be no finer than those of an automatic fit.
STREAM_VISITS = AUTO_EPOCHS * MOST_AUTO_VISITS / STREAM_METRIC_DELAY
# A stream is scaled by its first batch. Later values are clipped here, or a wild one would drag the model.
STREAM_DEVIATIONS = 5.0
# With fewer rows than this, fitted relevances flatter their own rows, and are calibrated on held-out folds.
LEAST_ROWS_PER_AXIS, FOLDS = 20, 5


@dataclass(frozen=True)
class Settings:
    """The estimator's checked parameters, by class code. `class_weight` is None for balanced classes."""

    alpha: float
    metric: Literal["diagonal", "matrix"]
    rank: Rank
    counts: np.ndarray
    class_weight: np.ndarray | None
    prototype_rate: Rate
    relevance_rate: Rate
    epochs: int | Literal["auto"]
    warmup_epochs: int | Literal["auto"]
    standardize: bool
    shuffle: bool
    seed: int

    @property
    def fits_start(self) -> bool:
        return (self.standardize or self.metric == "matrix") and self.relevance_rate == "auto"

    @property
    def rests_on_means(self) -> bool:
        """Whether a class's only prototype follows its mean, and online steps only refine the model."""
        return self.fits_start and self.metric == "diagonal" and self.prototype_rate == self.epochs == "auto"

    def presented(self, block: Block, totals: np.ndarray) -> Block:
        """Rows that have their class weights already, with the weights by which training draws them.

        GLVQ's cost gives up on a rare class, so a fitted matrix sees every class equally often.
        """
        if not (self.metric == "matrix" and self.fits_start):
            return block
        return block._replace(weight=block.weight * _balancing(totals * self.factors(totals))[block.y])

    def factors(self, totals: np.ndarray) -> np.ndarray:
        return _balancing(totals) if self.class_weight is None else self.class_weight


@dataclass(frozen=True)
class PrototypeModel:
    """Everything learned so far. `variance` is the axes' mean variance, and `totals` each class's weight."""

    design: Design
    codebook: Codebook
    calibration: Calibration | None
    variance: float
    totals: np.ndarray
    n_screened_out: int
    n_epochs: int = 0
    n_visits: int = 0

    def probabilities(self, X: Matrix) -> np.ndarray:
        """Each encoded row's probability of each class."""
        assert self.calibration is not None
        parts = (project(self.design, X[run]) for run in row_slices(X, len(self.design.source)))
        distances = [self.codebook.class_distances(points, len(self.totals)) for points in parts]
        return self.calibration.probabilities(np.hstack(distances)).T

    def coordinates(self, X: Matrix) -> np.ndarray:
        """Each encoded row along the metric's principal directions, of shape (n_rows, rank)."""
        parts = (project(self.design, X[run]) for run in row_slices(X, len(self.design.source)))
        return np.vstack([self.codebook.coordinates(points) for points in parts])


def begin(
    rows: Rows, schema: Schema, settings: Settings, given: Block | None
) -> tuple[PrototypeModel, Block]:
    """An untrained model, and a sample of the rows as points. `given` holds encoded prototypes, if any."""
    n_classes = len(settings.counts)
    layout = _sample(rows, min(len(schema.names), MOST_SPARSE_AXES))
    n_wide = int(np.count_nonzero(schema.used & (schema.n_levels > MAX_INDICATORS)))
    indicators = max(MAX_INDICATORS, WIDE_CATEGORY_AXES // max(n_wide, 1))
    design = Design.of(layout, schema, indicators)
    # Unscaled, a rare gap's indicator would have almost no variance, and so would take all the relevance.
    design = design.take((design.inverse_scale > 0) & ((design.level != GAP) | settings.standardize))
    sums = ClassSums(*rows.sum(class_sums, design, n_classes))
    totals, factors = sums.totals, settings.factors(sums.totals)
    if not totals @ factors > 0:
        raise ValueError("class_weight is zero for every class that has rows.")
    sums = sums.weighted(factors)
    axes = np.flatnonzero(sums.variance > 1e-10)
    n_screened_out = max(len(axes) - MOST_SPARSE_AXES, 0) if sparse.issparse(layout.X) else 0
    if n_screened_out:
        axes = np.sort(axes[np.argsort((sums.separation[:, axes] ** 2).sum(axis=0))[n_screened_out:]])
    design, sums = design.take(axes), sums.take(axes)

    sample = _weighted(_sample(rows, len(axes)) if len(axes) > len(schema.names) else layout, factors)
    if settings.standardize:
        class_means, variance = sums.class_means - sums.mean, 1.0
        turned = standardized(design, sums, sample)
        design, class_means = turned, class_means * turned.inverse_scale / design.inverse_scale
    else:
        class_means = sums.class_means / design.inverse_scale + design.center
        variance = float((sums.variance / design.inverse_scale**2).sum() / max(len(axes), 1))
        # A matrix metric reads a gap as zero, so there zero must be the mean.
        center = (sums.mean / design.inverse_scale + design.center) * (settings.metric == "matrix")
        design, class_means = (
            replace(design, center=center, inverse_scale=np.ones(len(axes))),
            class_means - center,
        )
    sample = sample._replace(X=project(design, sample.X))

    prototypes, labels = np.empty((0, len(axes))), np.empty(0, np.int64)
    if given is not None:
        prototypes, labels = project(design, given.X), given.y
        prototypes = np.where(np.isnan(prototypes), class_means[labels], prototypes)
    codebook: Codebook = DiagonalCodebook(prototypes, labels, np.ones(len(axes)) / np.sqrt(len(axes)))
    codebook = place_prototypes(
        codebook, sample, class_means, settings.counts * (sums.totals > 0), settings.seed
    )
    if settings.metric == "matrix":
        n_prototypes = max(len(codebook.labels), settings.counts.sum())
        rank = rank_of(settings.rank, n_prototypes, len(axes))
        codebook = plain_matrix(codebook, sample, design.source, rank, settings.seed)
    if settings.fits_start and len(axes):
        separation = sums.separation * np.sign(design.inverse_scale)
        codebook = _started(codebook, sample, separation, design.source, settings.alpha)
    return PrototypeModel(design, codebook, None, variance, totals, n_screened_out), sample


def train(model: PrototypeModel, rows: Rows, sample: Block, settings: Settings) -> PrototypeModel:
    """Run all epochs on a model from `begin`, and calibrate it."""
    codebook, kept = model.codebook, None
    is_discriminant = not codebook.has_clusters and codebook.rank >= len(codebook.labels) - 1
    trainer = _trainer(model, settings, only_refines=settings.fits_start and is_discriminant)
    if settings.epochs == "auto":
        epochs, n_visits = (
            AUTO_EPOCHS,
            round(np.clip(sample.weight.sum(), LEAST_AUTO_VISITS, MOST_AUTO_VISITS)),
        )
        if isinstance(codebook, MatrixCodebook):
            # Updating omega costs about as much as measuring the distance to eight more prototypes.
            products = (len(codebook.labels) + 8) * max(codebook.omega.size, 1)
            n_visits = min(n_visits, MOST_AUTO_PRODUCTS // products + 1)
        if settings.shuffle:
            # With equal rows side by side, a weight draws the same visits as so many repeats.
            sample = sample.take(np.argsort(_row_keys(sample.X), kind="stable"))
        presented = settings.presented(sample, model.totals)
        kept, total = [trainer.prepare(presented, codebook)], presented.weight.sum()
    else:
        epochs, n_visits = settings.epochs, rows.n_rows
        total = model.totals @ settings.factors(model.totals)
        if n_visits * len(model.design.source) <= KEPT_CELLS:
            kept = list(_batches(model, rows, trainer, settings))
    warmup = epochs // 5 if settings.warmup_epochs == "auto" else settings.warmup_epochs
    for epoch in track(range(epochs), "Moving prototypes", epochs):
        # The prototypes' pace falls to nothing, which quiets the noise of single rows.
        pace = (2 * (epochs - epoch) - 1) / epochs**2 / n_visits
        relevance_pace = 1 / (epochs - warmup) / n_visits if epoch >= warmup else 0
        for batch in kept or _batches(model, rows, trainer, settings):
            visits = batch.visits(round(n_visits * batch.cumulative_weight[-1] / total), epoch)
            codebook = trainer.step(codebook, batch, visits, Pace(pace, relevance_pace))
    model = replace(model, codebook=codebook, n_epochs=epochs, n_visits=epochs * n_visits)
    return _calibrated(model, sample, settings)


def extend(model: PrototypeModel, rows: Rows, settings: Settings) -> PrototypeModel:
    """Learn from `rows`, block by block. The model's totals must not include them yet."""
    if settings.standardize:
        model = replace(model, design=model.design.clipped(STREAM_DEVIATIONS))
    trainer = _trainer(model, settings, only_refines=False)
    warming_up = settings.warmup_epochs != "auto" and model.n_epochs < settings.warmup_epochs
    for block in _blocks(rows, model.design):
        added = np.bincount(block.y, block.weight, len(model.totals))
        model = replace(model, totals=model.totals + added)
        block = _weighted(block, settings.factors(model.totals))
        if not (n_rows := len(block.y)):
            continue
        (block, sums), codebook = (
            project_and_sum(block, model.design, len(added), trainer.dtype),
            model.codebook,
        )
        if settings.prototype_rate == "auto":
            codebook = follow_means(codebook, sums, added, model.totals - added)
        counts = settings.counts * (sums.totals > 0)
        codebook = place_prototypes(codebook, block, sums.class_means, counts, settings.seed)
        travel, n_visits = np.log1p(n_rows / (model.n_visits + STREAM_HEAD_START)), n_rows
        if settings.rests_on_means and not codebook.has_clusters:
            n_visits = min(n_rows, max(round(travel * STREAM_VISITS), LEAST_AUTO_VISITS))
        pace = Pace(travel / n_visits, 0 if warming_up else travel / n_visits / STREAM_METRIC_DELAY)
        batch = trainer.prepare(settings.presented(block, model.totals), codebook)
        codebook = trainer.step(codebook, batch, batch.visits(n_visits, model.n_epochs), pace)
        model = _calibrated(
            replace(model, codebook=codebook, n_visits=model.n_visits + n_rows), block, settings
        )
    return replace(model, n_epochs=model.n_epochs + 1)


def _started(
    codebook: Codebook, sample: Block, separation: np.ndarray, source: np.ndarray, alpha: float
) -> Codebook:
    """The codebook with a metric that is fitted to `sample` in closed form."""
    if isinstance(codebook, DiagonalCodebook):
        return start_relevances(codebook, sample, separation, source, alpha)
    assert isinstance(codebook, MatrixCodebook)
    return start_matrix(codebook, sample, alpha)


def _balancing(totals: np.ndarray) -> np.ndarray:
    return totals.sum() / np.count_nonzero(totals) * reciprocal(totals)


def _sample(rows: Rows, n_axes: int) -> Block:
    return rows.sample(int(np.clip(SAMPLE_CELLS // max(n_axes, 1), LEAST_SAMPLE_ROWS, SAMPLE_ROWS)))


def _weighted(block: Block, factors: np.ndarray) -> Block:
    """The rows that have weight, their weights summing to the number of rows that they are worth."""
    weight = block.weight * factors[block.y]
    if weight.any():
        weight *= max(block.weight.sum(), effective_size(block.weight)) / weight.sum()
    block = block._replace(weight=weight)
    return block if weight.all() else block.take(weight > 0)


def _blocks(rows: Rows, design: Design) -> Iterator[Block]:
    return (part for block in rows.blocks() for part in split(block, len(design.source)))


def _batches(model: PrototypeModel, rows: Rows, trainer: Trainer, settings: Settings) -> Iterator[Batch]:
    factors = settings.factors(model.totals)
    for block in _blocks(rows, model.design):
        if len(block.y):
            block = Block(project(model.design, block.X), block.y, block.weight * factors[block.y])
            yield trainer.prepare(settings.presented(block, model.totals), model.codebook)


def _trainer(model: PrototypeModel, settings: Settings, only_refines: bool) -> Trainer:
    return Trainer(
        settings.alpha,
        settings.prototype_rate,
        settings.relevance_rate,
        model.design.source.astype(np.int64),
        model.variance,
        np.float32 if settings.standardize else np.float64,
        np.random.default_rng([settings.seed, model.n_epochs]) if settings.shuffle else None,
        only_refines,
    )


def _distances(codebook: Codebook, points: np.ndarray, n_classes: int) -> np.ndarray:
    return np.hstack([codebook.class_distances(points[run], n_classes) for run in row_slices(points)])


def _row_keys(points: np.ndarray) -> np.ndarray:
    """A number that equal rows share, whatever the order and coding of the columns."""
    return np.nansum(points**2, axis=1).round(8)


def _calibrated(model: PrototypeModel, sample: Block, settings: Settings) -> PrototypeModel:
    """Calibrate on distances as they would be for new rows, or a wide table would be overconfident."""
    n_classes, (n_rows, n_axes) = len(model.totals), sample.X.shape
    distances = _distances(model.codebook, sample.X, n_classes)
    if (
        settings.fits_start
        and model.calibration is None
        and sample.weight.sum() < LEAST_ROWS_PER_AXIS * n_axes
    ):
        folds = np.unique(_row_keys(sample.X), return_inverse=True)[1] % FOLDS
        for fold in np.unique(folds) if folds.any() else ():
            rest = sample.take(folds != fold)
            separation = ClassSums.of(*rest, n_classes).separation
            codebook = _started(model.codebook, rest, separation, model.design.source, settings.alpha)
            distances[:, folds == fold] = _distances(codebook, sample.X[folds == fold], n_classes)
    # Each row drew its own prototype nearer, by as much as it would have drawn a mean.
    seen = np.maximum(model.totals, np.bincount(sample.y, minlength=n_classes))
    pull = np.bincount(model.codebook.labels, minlength=n_classes) / np.maximum(seen, 1)
    distances[sample.y, np.arange(n_rows)] /= (1 - np.minimum(pull, 0.5)[sample.y]) ** 2
    known = model.calibration or Calibration.prior(distances, sample.weight, not settings.standardize)
    return replace(model, calibration=known.aged(n_rows).updated(distances, sample.y, sample.weight))
