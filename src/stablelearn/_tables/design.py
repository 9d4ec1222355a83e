"""The design matrix: encoded columns as the standardised numbers and indicators that a learner needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import (
    beside,
    cast,
    namespace,
    reciprocal,
    scale_sparse_columns,
    sum_columns,
    to_dense,
)
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.rearrange import stack, take_columns, take_rows
from stablelearn._core.types import Array, DType, Matrix
from stablelearn._tables.calendar import CYCLES, NO_CYCLE, with_phases
from stablelearn._tables.schema import Schema

MAX_INDICATORS = 32
# Up to this many indicators, making them all is quicker than looking each row's up.
FEW_INDICATORS = 128
VALUE, GAP = -1, -2
# A spread this far below the mean is the rounding error of a constant.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Design:
    """Standardised numbers, one indicator per common level, and an indicator of gaps where training had any.

    Every field has the shape (n_features,). Feature j reads the encoded column `source[j]`, or the phase of
    that date in `cycle[j]`. It takes the value if `level[j]` is VALUE, whether it is a gap if that is GAP,
    and otherwise whether it has that code. The result is clipped to run from `low[j]` to `high[j]`, less
    `center[j]`, times `inverse_scale[j]`.
    """

    source: Array
    level: Array
    cycle: Array
    center: Array
    inverse_scale: Array
    low: Array
    high: Array

    @classmethod
    def unbounded(cls, source: Array, level: Array, center: Array, inverse_scale: Array) -> Self:
        high = np.full(len(source), np.inf)
        return cls(source, level, np.zeros_like(source), center, inverse_scale, -high, high)

    @classmethod
    def of(cls, sample: Block, schema: Schema, max_indicators: Array | int = MAX_INDICATORS) -> Self:
        """The design of a table's rows, where a date also gives an indicator for each phase of its cycles."""
        design = cls.fit(sample, schema.n_levels, schema.used, max_indicators).within_dates(schema)
        source, cycle = cycle_inputs(schema, np.arange(len(schema.names)))
        if not source.size:
            return design
        phases = sample._replace(X=with_phases(take_columns(sample.X, source), cycle))
        more = cls.fit(phases, np.array([len(CYCLES[code].phases) for code in cycle]))
        more = more.take((more.level != GAP) & (more.center > 0))
        more = replace(more, source=source[more.source], cycle=cycle[more.source])
        both = cls(*map(np.concatenate, zip(design._fields, more._fields, strict=True)))
        return both.take(np.argsort(both.source, kind="stable"))

    @classmethod
    def fit(
        cls,
        sample: Block,
        n_levels: Array,
        used: Array | bool = True,
        max_indicators: Array | int = MAX_INDICATORS,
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
        for j, (count, most) in enumerate(np.broadcast(n_levels, max_indicators)):
            if count > 2 and used[j]:
                codes = np.nan_to_num(X[:, j], nan=count).astype(int)
                shares = np.bincount(codes, sample.weight, count)[: min(count, most)] / total
                features += [(j, code, share, 1.0) for code, share in enumerate(shares)]
            else:
                features.append((j, VALUE, mean[j], inverse[j]))
            if missing[j] > 0:
                features.append((j, GAP, missing[j] / total, 1.0))
        return cls.unbounded(*map(np.array, zip(*features, strict=True)))

    def take(self, features: Array) -> Self:
        """Some of the features, by position or by mask."""
        return type(self)(*(field[features] for field in self._fields))

    @property
    def _fields(self) -> tuple[Array, ...]:
        return self.source, self.level, self.cycle, self.center, self.inverse_scale, self.low, self.high

    def within_dates(self, schema: Schema) -> Self:
        """The design in which a date is clipped to the dates of training, so that no trend goes on."""
        low, high = self.low.copy(), self.high.copy()
        for j, dates in schema.dates.items():
            trend = (self.source == j) & (self.level == VALUE) & (self.cycle == NO_CYCLE)
            low[trend], high[trend] = dates.first, dates.last
        return replace(self, low=low, high=high)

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
        return in_order and not (self._marks.size or self._is_bounded or self.cycle.any())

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
        if self.cycle.any():
            return self._of_phases[2].transform(self._phases(X), dtype, keep_gaps)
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

    def sparse_transform(self, X: Array) -> sparse.csr_array:
        """`transform` plus `indicator_means`, which leaves most indicators zero, in a sparse matrix."""
        if self.cycle.any():
            return self._of_phases[2].sparse_transform(self._phases(X))
        numbers, (sources, starts, sizes, features) = np.flatnonzero(self.level == VALUE), self._lookup
        cells = take_columns(X, sources)
        # After a column's levels come a place for any other value, and one for a gap.
        marked = features[
            starts + np.where(np.isnan(cells), sizes + 1, np.fmin(cells, sizes) * (sizes > 0)).astype(int)
        ]
        values = self._numbers(take_columns(X, self.source[numbers]), numbers, float, False)
        data = np.hstack([values, self.inverse_scale[marked] * (marked >= 0)])
        indices = np.hstack([np.broadcast_to(numbers, values.shape), marked.clip(0)])
        indptr = np.arange(len(X) + 1) * data.shape[1]
        Z = sparse.csr_array((data.ravel(), indices.ravel(), indptr), (len(X), len(self.source)))
        Z.eliminate_zeros()
        return Z

    @property
    def indicator_means(self) -> Array:
        return self.center * self.inverse_scale * (self.level != VALUE)

    def margins(self, X: Matrix, coef: Array) -> Array:
        """`transform(X) @ coef.T`, in a time that does not grow with the number of levels."""
        if self.is_mostly_indicators and isinstance(X, np.ndarray):
            return self.sparse_transform(X) @ coef.T - coef @ self.indicator_means
        return self.transform(X, np.float64) @ beside(coef.T, X)

    def contributions(self, X: Matrix, coef: Array, direction: Array) -> Array:
        """Each encoded column's part of `(margins(X, coef) * direction).sum(axis=1)`, of the shape of `X`."""
        width, values = X.shape[1], np.zeros(X.shape)
        if self.is_mostly_indicators and isinstance(X, np.ndarray):
            Z = self.sparse_transform(X)
            values -= direction @ sum_columns(coef, self.source, width, self.indicator_means)
        else:
            Z = self.transform(X, np.float64)
        for own, weights in zip(coef, direction.T, strict=True):
            values += weights[:, None] * sum_columns(Z, self.source, width, own)
        return values

    def feature_names(self, schema: Schema) -> list[str]:
        """What each feature is: `age`, `age is missing`, `shop=north`, `day weekday=Monday` and so on."""
        names = []
        for j, level, cycle in zip(*(field.tolist() for field in self._fields[:3]), strict=True):
            name, levels = str(schema.names[j]), schema.levels(j)
            if cycle != NO_CYCLE:
                name += f" {CYCLES[cycle].name}={CYCLES[cycle].phases[level]}"
            elif level == GAP:
                name += " is missing"
            elif level != VALUE or len(levels) == 2:
                name += f"={levels[1 if level == VALUE else level]}"
            names.append(name)
        return names

    @cached_property
    def is_mostly_indicators(self) -> bool:
        return len(self._marks) > max(FEW_INDICATORS, len(self.source) / 2)

    @cached_property
    def _lookup(self) -> tuple[Array, Array, Array, Array]:
        """The columns with indicators; where each starts in the last array; its levels; their features."""
        level = self.level[self._marks]
        sources, position = np.unique(self.source[self._marks], return_inverse=True)
        sizes = np.zeros(len(sources), dtype=int)
        np.maximum.at(sizes, position, level + 1)
        starts, features = np.cumsum(sizes + 2) - sizes - 2, np.full((sizes + 2).sum(), -1)
        features[starts[position] + np.where(level == GAP, sizes[position] + 1, level)] = self._marks
        return sources, starts, sizes, features

    @cached_property
    def _of_phases(self) -> tuple[Array, Array, Self]:
        """The distinct pairs of a column and a cycle, and this design as one that reads those pairs."""
        (source, cycle), position = np.unique([self.source, self.cycle], axis=1, return_inverse=True)
        return source, cycle, replace(self, source=position.ravel(), cycle=np.zeros_like(self.cycle))

    def _phases(self, X: Matrix) -> Array:
        source, cycle, _ = self._of_phases
        return with_phases(to_dense(take_columns(X, source)), cycle)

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
        Z = cast(codes == beside(level, X, np.int32)[:, None], dtype)
        Z = cast(self._clip(Z.T, features).T, dtype)
        if keep_gaps:
            Z[(codes == GAP) & beside(level != GAP, X)[:, None]] = np.nan
        Z -= beside(self.center[features], X, dtype)[:, None]
        Z *= beside(self.inverse_scale[features], X, dtype)[:, None]
        return Z

    def _clip(self, values: Array, features: Array | slice) -> Array:
        if not (self._is_bounded and np.isfinite([self.low[features], self.high[features]]).any()):
            return values
        low, high = beside(self.low[features], values), beside(self.high[features], values)
        return namespace(values).clip(cast(values, np.float64), low, high)


def cycle_inputs(schema: Schema, columns: Array) -> tuple[Array, Array]:
    """Each pair of a date among `columns` and a cycle that training covered, as two arrays."""
    pairs = [(j, cycle) for j, dates in schema.dates.items() if j in columns for cycle in dates.cycles]
    source, cycle = np.array(pairs, dtype=int).reshape(-1, 2).T
    return source, cycle


def _deviations(block: Block, center: Array, used: Array) -> tuple:
    """Each used column's weighted sums of deviations and of their squares, and its weight of gaps."""
    deviation = block.X - center
    deviation[:, np.logical_not(used)] = 0
    missing = np.zeros(len(center))
    if (gaps := np.isnan(deviation)).any():
        deviation[gaps], missing = 0, block.weight @ gaps
    return block.weight @ deviation, block.weight @ np.square(deviation, out=deviation), missing
