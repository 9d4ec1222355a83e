"""Turn columns of any kind into the 0/1 treatments that balancing needs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import (
    beside,
    cast,
    class_indicators,
    namespace,
    reciprocal,
    to_dense,
)
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.rearrange import take_columns
from stablelearn._core.types import DType, Matrix
from stablelearn._tables.calendar import NO_CYCLE, with_phases
from stablelearn._tables.design import GAP, VALUE, Design
from stablelearn._tables.target import Target

MAX_TREATMENTS = 1024
# Thirds undo more bias than halves, but cost four times as much where numbers are many.
MAX_THIRDS = 32
SAMPLE_CELLS, SAMPLE_ROWS = 2**19, (5_000, 50_000)
# Equation 2 gains more by taking all weight from a rare treatment's rows than by balancing them.
RARE_VARIANCE = 0.2
# Treatments this rare are stored sparse, unless the table is dense and they are few.
SPARSE_DENSITY, FEW_TREATMENTS = 0.03, 256
PROBES = 64


@dataclass(frozen=True)
class Treatments:
    """Treatment j is `low[j] <= x <= high[j]`, or a gap where `low[j]` is NaN, for x in column `source[j]`.

    Where `cycle[j]` is set, x is that date's phase. A number has one or two tails as treatments, a 0/1
    column its rarer value, and a category each level.
    `share` is each one's share of the sampled rows. `n_screened` were dropped to keep within MAX_TREATMENTS.
    """

    source: np.ndarray
    low: np.ndarray
    high: np.ndarray
    share: np.ndarray
    cycle: np.ndarray
    n_screened: int = 0

    @classmethod
    def fit(cls, rows: Rows, design: Design, target: Target, keep_rare: bool) -> Self:
        size = int(np.clip(SAMPLE_CELLS // len(design.source), *SAMPLE_ROWS))
        sample = rows.overview() if rows.is_sparse else rows.sample(size)
        varies, is_number = design.inverse_scale > 0, design.level == VALUE
        numbers = _split_numbers(sample, design.source[varies & is_number], design.center[varies & is_number])
        marks = varies & ~is_number
        codes = np.where(design.level == GAP, np.nan, design.level)[marks]
        source = np.r_[numbers.source, design.source[marks]]
        share = np.r_[numbers.share, design.center[marks]]
        treatments = cls(
            source,
            np.r_[numbers.low, codes],
            np.r_[numbers.high, codes],
            share,
            np.r_[numbers.cycle, design.cycle[marks]],
        )
        if not keep_rare:
            variance = share * (1 - share)
            treatments = treatments.subset(variance > RARE_VARIANCE * variance.max(initial=0))
        if (excess := len(treatments.source) - MAX_TREATMENTS) > 0:
            strongest = np.argsort(
                -treatments._relevance(sample._replace(y=target.strata(sample.y))), kind="stable"
            )[:MAX_TREATMENTS]
            treatments = replace(treatments.subset(strongest), n_screened=excess)
        return treatments.subset(np.argsort(treatments.source, kind="stable"))

    def transform(self, X: Matrix) -> Matrix:
        """The treatments of encoded rows: booleans, or a sparse matrix if `X` is one."""
        values = X if np.array_equal(self.source, np.arange(X.shape[1])) else take_columns(X, self.source)
        if sparse.issparse(values):
            # Where zero is treated, the control side is marked. Equation 2 is the same either way.
            low, high = self.low[values.indices], self.high[values.indices]
            marked = ((low <= values.data) & (values.data <= high)) != ((low <= 0) & (high >= 0))
            Z = sparse.csr_array((marked, values.indices.copy(), values.indptr.copy()), values.shape)
            Z.eliminate_zeros()
            return Z
        values = with_phases(values, self.cycle)
        Z = (beside(self.low, X) <= values) & (values <= beside(self.high, X))
        if (marks_gap := np.isnan(self.low)).any():
            Z = Z | (namespace(X).isnan(values) & beside(marks_gap, X))
        return Z

    def pack(self, block: Block, target: Target) -> Block:
        """A block's strata, and its treatments in the least memory. `unpack` restores those."""
        Z = self.transform(block.X)
        if isinstance(Z, np.ndarray) and len(self.source) > FEW_TREATMENTS and not self._is_full:
            Z = sparse.csr_array(Z)
        elif isinstance(Z, np.ndarray) or (sparse.issparse(Z) and self._is_full):
            Z = np.packbits(np.ascontiguousarray(to_dense(Z)), axis=1)
        return Block(Z, target.strata(block.y), block.weight)

    def block_width(self, is_sparse: bool) -> int:
        """The `width` for `Rows.parts`. Each block returns a dense square, so sparse ones are longer."""
        if not is_sparse:
            return len(self.source)
        return len(self.source) // 16 if self._is_full else 1

    @property
    def _is_full(self) -> bool:
        return self.share.sum() > SPARSE_DENSITY * len(self.share)

    def subset(self, kept: np.ndarray) -> Self:
        return type(self)(
            self.source[kept],
            self.low[kept],
            self.high[kept],
            self.share[kept],
            self.cycle[kept],
            self.n_screened,
        )

    def _relevance(self, sample: Block) -> np.ndarray:
        """Each treatment's summed squared correlation with the classes, or else with the rest."""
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
        correlation = Z.T @ ((targets - share @ targets) * share[:, None]).astype(np.float32) * inverse_scale
        if not sample.y.any():
            correlation -= probes * (inverse_scale > 0)
        return (correlation**2).sum(axis=1)


def unpack(packed: Matrix, n_treatments: int, dtype: DType) -> Matrix:
    """The 0/1 matrix that `Treatments.pack` stored. A sparse one stays boolean."""
    if isinstance(packed, np.ndarray):
        packed = np.unpackbits(packed, axis=1, count=n_treatments)
    return packed if sparse.issparse(packed) else cast(packed, dtype)


def _split_numbers(sample: Block, source: np.ndarray, mean: np.ndarray) -> Treatments:
    """Each number's lowest and highest third; or, where that would make too many treatments, its half."""
    X = take_columns(sample.X, source)
    for part in (1 / 3, 1 / 2):
        (top, below), (bottom, above) = _tails(X, sample.weight, part)
        present = 1.0 if sparse.issparse(X) else sample.weight @ ~np.isnan(X) / sample.weight.sum()
        both = (part < 1 / 2) & (below > 0) & (above > 0) & (below + above < present - 1e-9)
        if both.sum() <= MAX_THIRDS:
            break
    # One cut is the more even of the two, with its smaller side treated.
    lower_merit, upper_merit = (np.minimum(side, present - side) - 1e-6 * side for side in (below, above))
    # For a flag too rare to be in the sample, the mean shows where its other value lies.
    lower = np.where(below + above > 0, lower_merit > upper_merit + 1e-12, mean <= top)
    unbounded = np.full(len(source), np.inf)
    tails = Treatments(
        np.r_[source, source],
        np.r_[-unbounded, -bottom],
        np.r_[top, unbounded],
        np.r_[below, above],
        np.full(2 * len(source), NO_CYCLE),
    )
    return tails.subset(np.r_[both | lower, both | ~lower])


def _tails(X: Matrix, weight: np.ndarray, part: float) -> np.ndarray:
    """`_lower_tails` of `X` and of `-X`. A column that is mostly zeros is cut just beside zero."""
    if not sparse.issparse(X):
        return np.array([_lower_tails(X, weight, part), _lower_tails(-X, weight, part)])
    shares = np.array([weight @ (X < 0), weight @ (X > 0)]) / weight.sum()
    tails = np.stack([np.full_like(shares, -np.finfo(float).tiny), shares], axis=1)
    if (full := np.flatnonzero(shares.max(axis=0) >= part)).size:
        tails[:, :, full] = _tails(X[:, full].toarray(), weight, part)
    return tails


def _lower_tails(X: np.ndarray, weight: np.ndarray, part: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's cut that leaves nearest to `part` of its values at or below it, and their share."""
    values, each = np.ascontiguousarray(X.T), np.arange(X.shape[1])
    present = ~np.isnan(values)
    total = present @ weight
    if (weight == weight[0]).all():
        quantile = np.sort(values, axis=1)[each, np.ceil(present.sum(axis=1) * part).astype(int) - 1]
    else:
        order = np.argsort(values, axis=1)
        reached = np.cumsum(np.take_along_axis(present * weight, order, axis=1), axis=1)
        quantile = values[each, order[each, np.argmax(reached >= reached[:, -1:] * part, axis=1)]]
    under, up_to = (values < quantile[:, None]) @ weight, (values <= quantile[:, None]) @ weight
    strict = (up_to >= total) | ((under > 0) & (total * part - under < up_to - total * part))
    quantile = np.nan_to_num(quantile).astype(float)
    return np.where(strict, np.nextafter(quantile, -np.inf), quantile), np.where(
        strict, under, up_to
    ) / weight.sum()
