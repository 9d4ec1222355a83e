"""The axes along which prototypes lie: a design's varying features, scaled and oriented by the classes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import reciprocal, to_dense
from stablelearn._core.blocks import Block, add_up, split
from stablelearn._core.types import DType, Matrix
from stablelearn._tables.design import Design


def project(design: Design, X: Matrix) -> np.ndarray:
    """Encoded rows as dense points, of shape (n_rows, n_axes), with gaps kept as NaN."""
    return np.ascontiguousarray(to_dense(design.transform(X, float, keep_gaps=True)))


class ClassSums(NamedTuple):
    """Weighted sums by class and axis over the cells that are not gaps, and each class's whole weight."""

    known: np.ndarray
    first: np.ndarray
    second: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, points: Matrix, y: np.ndarray, weight: np.ndarray, n_classes: int) -> "ClassSums":
        by_class = sparse.csr_array((weight, (y, np.arange(len(y)))), shape=(n_classes, len(y)))
        totals = np.bincount(y, weight, n_classes)
        known = np.repeat(totals[:, None], points.shape[1], axis=1)
        if sparse.issparse(points):
            return cls(known, (by_class @ points).toarray(), (by_class @ points.power(2)).toarray(), totals)
        if (gaps := np.isnan(points)).any():
            known, points = by_class @ ~gaps, np.where(gaps, 0, points)
        return cls(known, by_class @ points, by_class @ points**2, totals)

    def take(self, axes: np.ndarray) -> "ClassSums":
        return ClassSums(self.known[:, axes], self.first[:, axes], self.second[:, axes], self.totals)

    def weighted(self, factors: np.ndarray) -> "ClassSums":
        known, first, second = (part * factors[:, None] for part in self[:3])
        return ClassSums(known, first, second, self.totals * factors)

    @property
    def mean(self) -> np.ndarray:
        return self.first.sum(axis=0) * reciprocal(self.known.sum(axis=0))

    @property
    def variance(self) -> np.ndarray:
        return self.second.sum(axis=0) * reciprocal(self.known.sum(axis=0)) - self.mean**2

    @property
    def class_means(self) -> np.ndarray:
        """A class that has only gaps on an axis gets the overall mean there."""
        return np.where(self.known > 0, self.first * reciprocal(self.known), self.mean)

    @property
    def separation(self) -> np.ndarray:
        """Standardised class means S, scaled so that S.T @ S is the correlation due to the label."""
        offsets = (self.class_means - self.mean) * reciprocal(np.sqrt(np.maximum(self.variance, 0)))
        return offsets * self.known * reciprocal(np.sqrt(self.totals * self.totals.sum()))[:, None]


def class_sums(block: Block, design: Design, n_classes: int) -> ClassSums:
    """The sums of one block of encoded rows. Sparse rows, whose design has no centre yet, stay sparse."""
    if sparse.issparse(block.X):
        points = design.transform(block.X, float)
        return ClassSums.of(points, block.y, block.weight, n_classes)
    parts = split(block, len(design.source))
    return ClassSums(
        *add_up(ClassSums.of(project(design, X), y, weight, n_classes) for X, y, weight in parts)
    )


def project_and_sum(block: Block, design: Design, n_classes: int, dtype: DType) -> tuple[Block, ClassSums]:
    """A block of encoded rows as points, and their sums, in one pass where NumPy would take nine."""
    from stablelearn._prototypes.scaling_kernel import scale_and_sum

    zeros = np.zeros(len(design.source))
    unscaled = replace(design, center=zeros, inverse_scale=zeros + 1, low=zeros - np.inf, high=zeros + np.inf)
    is_read_whole = unscaled.is_plain and block.X.shape[1] == len(zeros)
    cells = np.ascontiguousarray(to_dense(block.X)) if is_read_whole else project(unscaled, block.X)
    scaling = np.array([design.low, design.high, design.center, design.inverse_scale])
    points, sums = np.empty(cells.shape, dtype), np.zeros((n_classes, 3, len(zeros)))
    scale_and_sum(cells, block.y, block.weight, scaling, points, sums)
    totals = np.bincount(block.y, block.weight, n_classes)
    return block._replace(X=points), ClassSums(sums[:, 0], sums[:, 1], sums[:, 2], totals)


def standardized(design: Design, sums: ClassSums, sample: Block) -> Design:
    """Give each axis mean 0 and variance 1, and turn it so that it rises with the label.

    With several classes, "rises" follows the direction that separates them most.
    """
    scale = design.inverse_scale / np.sqrt(sums.variance)
    design = replace(design, center=design.center + sums.mean / design.inverse_scale, inverse_scale=scale)
    if not len(scale):
        return design
    loading = np.linalg.svd(sums.separation, full_matrices=False).Vh[0]
    if (unturned := np.abs(loading) < 1e-9).any():
        # An axis with equal class means turns with the others, so that its coding still does not matter.
        points = np.nan_to_num(project(design, sample.X), copy=False)
        loading[unturned] = (points @ loading * sample.weight) @ points[:, unturned]
    return replace(design, inverse_scale=np.copysign(scale, loading))
