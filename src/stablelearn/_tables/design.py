"""The design matrix: encoded columns as the standardised numbers and indicators that a learner needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import beside, cast, namespace, reciprocal, scale_sparse_columns, to_dense
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.rearrange import stack, take_columns, take_rows
from stablelearn._core.types import Array, DType, Matrix

MAX_INDICATORS = 32
VALUE, GAP = -1, -2
# A spread this far below the mean is the rounding error of a constant.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Design:
    """Standardised numbers, one indicator per common level, and an indicator of gaps where training had any.

    Every field has the shape (n_features,). Feature j reads the encoded column `source[j]`: its value if
    `level[j]` is VALUE, whether it is a gap if that is GAP, and otherwise whether it has that code. The
    result is clipped to run from `low[j]` to `high[j]`, less `center[j]`, times `inverse_scale[j]`.
    """

    source: Array
    level: Array
    center: Array
    inverse_scale: Array
    low: Array
    high: Array

    @classmethod
    def unbounded(cls, source: Array, level: Array, center: Array, inverse_scale: Array) -> Self:
        high = np.full(len(source), np.inf)
        return cls(source, level, center, inverse_scale, -high, high)

    @classmethod
    def fit(
        cls, sample: Block, n_levels: Array, used: Array | bool = True, max_indicators: int = MAX_INDICATORS
    ) -> Self:
        """The design of some encoded rows. `n_levels` and `used` are by column, as in a `Schema`.

        A number or a two-level column gives one VALUE feature; an unused column gives one that is all zero.
        """
        X, total = sample.X, sample.weight.sum()
        n_columns, used = X.shape[1], np.broadcast_to(used, len(n_levels))
        if sparse.issparse(X):
            X, share = X.astype(float, copy=False), sample.weight / total
            squares = X.power(2).T @ share
            variance = squares - (X.T @ share) ** 2
            inverse = reciprocal(np.sqrt(variance * (variance > _ROUNDING * squares))) * used
            # Centring would fill the matrix, so sparse columns are only scaled.
            return cls.unbounded(
                np.arange(n_columns), np.full(n_columns, VALUE), np.zeros(n_columns), inverse
            )

        sums, _, missing = Rows(sample).sum(_deviations, np.zeros(n_columns), used)
        per_present = reciprocal(np.where(missing < total * (1 - _ROUNDING), total - missing, 0))
        mean = sums * per_present
        errors, squares, _ = Rows(sample).sum(_deviations, mean, used)
        spread = np.sqrt(np.maximum(squares * per_present - (errors * per_present) ** 2, 0))
        inverse = reciprocal(spread * (spread > _ROUNDING * abs(mean)))

        features: list[tuple[int, int, float, float]] = []
        for j, count in enumerate(n_levels):
            if count > 2 and used[j]:
                codes = np.nan_to_num(X[:, j], nan=count).astype(int)
                shares = np.bincount(codes, sample.weight, count)[: min(count, max_indicators)] / total
                features += [(j, code, share, 1.0) for code, share in enumerate(shares)]
            else:
                features.append((j, VALUE, mean[j], inverse[j]))
            if missing[j] > 0:
                features.append((j, GAP, missing[j] / total, 1.0))
        return cls.unbounded(*map(np.array, zip(*features, strict=True)))

    def take(self, features: Array) -> Self:
        """Some of the features, by position or by mask."""
        fields = self.source, self.level, self.center, self.inverse_scale, self.low, self.high
        return type(self)(*(field[features] for field in fields))

    def clipped(self, deviations: float) -> Self:
        """The design whose features go no further than this from zero."""
        distance = deviations / abs(self.inverse_scale)
        low, high = (
            np.maximum(self.low, self.center - distance),
            np.minimum(self.high, self.center + distance),
        )
        return replace(self, low=low, high=high)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the features are the first encoded columns, one for one, only centred and scaled."""
        in_order = np.array_equal(self.source, np.arange(len(self.source)))
        return in_order and not self._marks.size and not self._is_bounded

    @cached_property
    def _marks(self) -> Array:
        return np.flatnonzero(self.level != VALUE)

    @cached_property
    def _is_bounded(self) -> bool:
        return bool(np.isfinite([self.low, self.high]).any())

    def transform(self, X: Matrix, dtype: DType = np.float32, keep_gaps: bool = False) -> Matrix:
        """The features of encoded rows, of shape (n_rows, n_features); sparse if they can be.

        A gap becomes a number's training mean, and no level of a category. With `keep_gaps` it stays NaN.
        """
        if not self._marks.size:
            cells = X if self.is_plain and X.shape[1] == len(self.source) else take_columns(X, self.source)
            if sparse.issparse(X) and not self.center.any() and not self._is_bounded:
                return scale_sparse_columns(cells, self.inverse_scale, dtype)
            return self._numbers(to_dense(cells), slice(None), dtype, keep_gaps)
        X, numbers = to_dense(X), np.flatnonzero(self.level == VALUE)
        # Built as rows and then transposed, so that each reordering moves whole runs of memory.
        pieces = [
            self._numbers(take_columns(X, self.source[numbers]), numbers, dtype, keep_gaps).T,
            self._indicators(X, dtype, keep_gaps),
        ]
        return take_rows(stack(pieces), np.argsort(np.r_[numbers, self._marks])).T

    def _numbers(self, values: Array, features: Array | slice, dtype: DType, keep_gaps: bool) -> Array:
        Z = self._clip(values, features) - beside(self.center[features], values)
        Z *= beside(self.inverse_scale[features], values)
        Z = cast(Z, dtype)
        if not keep_gaps:
            Z[namespace(Z).isnan(Z)] = 0
        return Z

    def _indicators(self, X: Array, dtype: DType, keep_gaps: bool) -> Array:
        """The features that are not values, of shape (n_indicators, n_rows)."""
        xp, features, level = namespace(X), self._marks, self.level[self._marks]
        sources, position = np.unique(self.source[features], return_inverse=True)
        cells = take_rows(X.T, sources)
        is_coded = np.bincount(position, level != GAP) > 0
        codes = xp.where(xp.isnan(cells), GAP, xp.where(beside(is_coded, X)[:, None], cells, VALUE))
        codes = take_rows(cast(codes, np.int32), position)
        Z = cast(self._clip(cast(codes == beside(level, X, np.int32)[:, None], dtype).T, features).T, dtype)
        if keep_gaps:
            Z[(codes == GAP) & beside(level != GAP, X)[:, None]] = np.nan
        Z -= beside(self.center[features], X, dtype)[:, None]
        Z *= beside(self.inverse_scale[features], X, dtype)[:, None]
        return Z

    def _clip(self, values: Array, features: Array | slice) -> Array:
        if not self._is_bounded:
            return values
        low, high = beside(self.low[features], values), beside(self.high[features], values)
        return namespace(values).clip(cast(values, np.float64), low, high)


def _deviations(block: Block, center: Array, used: Array) -> tuple:
    """Each used column's weighted sums of deviations and of their squares, and its weight of gaps."""
    deviation = block.X - center
    deviation[:, np.logical_not(used)] = 0
    missing = np.zeros(len(center))
    if (gaps := np.isnan(deviation)).any():
        deviation[gaps], missing = 0, block.weight @ gaps
    return block.weight @ deviation, block.weight @ np.square(deviation, out=deviation), missing
