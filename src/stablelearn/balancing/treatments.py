"""Turn columns of any kind into the 0/1 treatments that balancing needs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from stablelearn.arrays import (
    beside,
    cast,
    class_indicators,
    dense,
    namespace,
    on_device,
    reciprocal,
    scale_rows,
    select,
)
from stablelearn.blocks import Block, Rows
from stablelearn.tables.design import GAP, VALUE, Design

MAX_TREATMENTS = 1024
SAMPLE_CELLS, SAMPLE_ROWS = 2**21, (5_000, 50_000)
# Equation 2 gains more by taking all weight from a rare treatment's rows than by balancing them.
RARE_VARIANCE = 0.2
SPARSE_DENSITY = 0.03
PROBES = 64


@dataclass(frozen=True)
class Treatments:
    """Treatment j is `low[j] <= x <= high[j]`, or a gap where `low[j]` is NaN, for x in column `source[j]`.

    A number is split at its median, and its smaller side is treated. A category has one treatment per level.
    `share` is each one's share of the sampled rows. `n_screened` were dropped to keep within MAX_TREATMENTS.
    """

    source: np.ndarray
    low: np.ndarray
    high: np.ndarray
    share: np.ndarray
    n_screened: int = 0

    @classmethod
    def fit(cls, rows: Rows, design: Design, keep_rare: bool) -> Self:
        size = int(np.clip(SAMPLE_CELLS // len(design.source), *SAMPLE_ROWS))
        sample = rows.overview() if rows.is_sparse else rows.sample(size)
        columns = np.flatnonzero(design.inverse_scale > 0)
        source, level = design.source[columns], design.level[columns]
        low = np.where(level == GAP, np.nan, level)
        high, share = low.copy(), design.center[columns]
        numbers = level == VALUE
        low[numbers], high[numbers], share[numbers] = _median_splits(sample, source[numbers], share[numbers])
        treatments = cls(source, low, high, share)
        if not keep_rare:
            variance = share * (1 - share)
            treatments = treatments._subset(variance > RARE_VARIANCE * variance.max(initial=0))
        if (excess := len(treatments.source) - MAX_TREATMENTS) > 0:
            strongest = np.sort(np.argsort(-treatments._relevance(sample), kind="stable")[:MAX_TREATMENTS])
            treatments = replace(treatments._subset(strongest), n_screened=excess)
        return treatments

    def transform(self, X: Any) -> Any:
        """The treatments of encoded rows: booleans, or a sparse matrix if `X` is one."""
        values = X if np.array_equal(self.source, np.arange(X.shape[1])) else select(X, self.source, axis=1)
        if sparse.issparse(values):
            # Where zero is treated, the control side is marked. Equation 2 is the same either way.
            low, high = self.low[values.indices], self.high[values.indices]
            marked = ((low <= values.data) & (values.data <= high)) != ((low <= 0) & (high >= 0))
            Z = sparse.csr_array((marked, values.indices.copy(), values.indptr.copy()), values.shape)
            Z.eliminate_zeros()
            return Z
        Z = (beside(self.low, X) <= values) & (values <= beside(self.high, X))
        if (marks_gap := np.isnan(self.low)).any():
            Z = Z | (namespace(X).isnan(values) & beside(marks_gap, X))
        return Z

    def pack(self, block: Block) -> Block:
        """A block's treatments in the least memory. `unpack` restores them."""
        Z = self.transform(block.X)
        if on_device(Z):
            return block._replace(X=Z)
        if not sparse.issparse(Z) or self.share.sum() > SPARSE_DENSITY * len(self.share):
            Z = np.packbits(np.ascontiguousarray(dense(Z)), axis=1)
        return Block(Z, block.y.astype(np.int16), block.weight)

    def block_width(self, is_sparse: bool) -> int:
        """The `width` for `Rows.parts`. Each block returns a square matrix, so sparse ones are made longer."""
        return len(self.source) // (16 if is_sparse else 1)

    def _subset(self, kept: np.ndarray) -> Self:
        return type(self)(self.source[kept], self.low[kept], self.high[kept], self.share[kept])

    def _relevance(self, sample: Block) -> np.ndarray:
        """Each treatment's summed squared correlation with the classes or, failing those, with the rest."""
        Z, share = cast(self.transform(sample.X), np.float32), sample.weight / sample.weight.sum()
        mean = share.astype(np.float32) @ Z
        inverse_scale = reciprocal(np.sqrt(np.maximum(mean * (1 - mean), 0)))[:, None]
        if sample.y.any():
            members = class_indicators(sample.y, sample.y.max() + 1, np.float32)
            targets = members.T * reciprocal(np.sqrt(members @ share))
        else:
            # Random mixtures of the treatments stand in for the square matrix that would not fit.
            probes = np.random.default_rng(0).standard_normal((len(mean), PROBES))
            targets = Z @ (probes * inverse_scale).astype(np.float32)
        correlation = Z.T @ scale_rows(targets - share @ targets, share).astype(np.float32) * inverse_scale
        if not sample.y.any():
            correlation -= probes * (inverse_scale > 0)
        return (correlation**2).sum(axis=1)


def unpack(packed: Any, n_treatments: int, dtype: Any) -> Any:
    """The 0/1 matrix that `Treatments.pack` stored."""
    if isinstance(packed, np.ndarray):
        packed = np.unpackbits(packed, axis=1, count=n_treatments)
    return cast(packed, dtype)


def _median_splits(sample: Block, columns: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, ...]:
    """The bounds and the share of the larger of each column's sides, above and below its weighted median."""
    X, weight = select(sample.X, columns, axis=1), sample.weight
    median = np.zeros(len(columns))
    if sparse.issparse(X):
        above, below = weight @ (X > 0), weight @ (X < 0)
        full = np.flatnonzero(np.maximum(above, below) >= weight.sum() / 2)
        median[full], above[full], below[full] = _medians(X[:, full].toarray(), weight)
    else:
        median, above, below = _medians(X, weight)
    # On a tie, as for a flag too rare for the sample, the mean shows where the other values lie.
    upward = (above > below) | ((above == below) & ((above > 0) | (mean >= median)))
    low = np.where(upward, np.nextafter(median, np.inf), -np.inf)
    high = np.where(upward, np.inf, np.nextafter(median, -np.inf))
    return low, high, np.maximum(above, below) / weight.sum()


def _medians(X: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's lower weighted median, gaps aside, and the weight above it and below it."""
    values, each = np.ascontiguousarray(X.T), np.arange(X.shape[1])
    present = ~np.isnan(values)
    if (weight == weight[0]).all():
        median = np.sort(values, axis=1)[each, (present.sum(axis=1) - 1) // 2]
    else:
        order = np.argsort(values, axis=1)
        reached = np.cumsum(np.take_along_axis(present * weight, order, axis=1), axis=1)
        median = values[each, order[each, np.argmax(reached >= reached[:, -1:] / 2, axis=1)]]
    median = np.nan_to_num(median).astype(float)
    return median, (values > median[:, None]) @ weight, (values < median[:, None]) @ weight
