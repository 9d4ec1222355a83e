"""Turn the schema's codes into the columns that a linear or distance-based learner needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import beside, cast, dense, namespace, reciprocal, scale_sparse_columns
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.rearrange import stack, take_columns, take_rows

MAX_INDICATORS = 32
VALUE, GAP = -1, -2
# A spread this far below the mean is the rounding error of a constant.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Design:
    """Standardised numbers, one indicator per common level, and an indicator of gaps where training had any.

    Design column j reads input column `source[j]`. `level[j]` is the code that it marks, or VALUE or GAP.
    A number or a two-level column gives one VALUE column; an unused column gives one that is all zero.
    """

    source: np.ndarray
    level: np.ndarray
    center: np.ndarray
    inverse_scale: np.ndarray

    @classmethod
    def fit(
        cls, sample: Block, n_levels: np.ndarray, used: Any = True, max_indicators: int = MAX_INDICATORS
    ) -> "Design":
        """The design of some encoded rows. `n_levels` and `used` are by column, as in a `Schema`."""
        X, total = sample.X, sample.weight.sum()
        n_columns, used = X.shape[1], np.broadcast_to(used, len(n_levels))
        if sparse.issparse(X):
            X, share = X.astype(float, copy=False), sample.weight / total
            squares = X.power(2).T @ share
            variance = squares - (X.T @ share) ** 2
            inverse = reciprocal(np.sqrt(variance * (variance > _ROUNDING * squares))) * used
            # Centring would fill the matrix, so sparse columns are only scaled.
            return cls(np.arange(n_columns), np.full(n_columns, VALUE), np.zeros(n_columns), inverse)

        sums, _, missing = Rows(sample).sum(_deviations, np.zeros(n_columns), used)
        per_present = reciprocal(np.where(missing < total * (1 - _ROUNDING), total - missing, 0))
        mean = sums * per_present
        errors, squares, _ = Rows(sample).sum(_deviations, mean, used)
        spread = np.sqrt(np.maximum(squares * per_present - (errors * per_present) ** 2, 0))
        inverse = reciprocal(spread * (spread > _ROUNDING * abs(mean)))

        columns: list[tuple[int, int, float, float]] = []
        for j, count in enumerate(n_levels):
            if count > 2 and used[j]:
                codes = np.nan_to_num(X[:, j], nan=count).astype(int)
                shares = np.bincount(codes, sample.weight, count)[: min(count, max_indicators)] / total
                columns += [(j, code, share, 1.0) for code, share in enumerate(shares)]
            else:
                columns.append((j, VALUE, mean[j], inverse[j]))
            if missing[j] > 0:
                columns.append((j, GAP, missing[j] / total, 1.0))
        return cls(*map(np.array, zip(*columns, strict=True)))

    @property
    def is_plain(self) -> bool:
        """Whether the design columns are the input columns, one for one."""
        return bool((self.level == VALUE).all())

    def transform(self, X: Any, dtype: Any = np.float32) -> Any:
        """The design matrix of encoded rows. A number's gap becomes its training mean."""
        if sparse.issparse(X) and self.is_plain and not self.center.any():
            return scale_sparse_columns(X, self.inverse_scale, dtype)
        X = dense(X)
        if self.is_plain:
            return self._numbers(X, slice(None), dtype)
        numbers, marks = np.flatnonzero(self.level == VALUE), np.flatnonzero(self.level != VALUE)
        # Built as rows and then transposed, so that each reordering moves whole runs of memory.
        pieces = [
            self._numbers(take_columns(X, self.source[numbers]), numbers, dtype).T,
            self._indicators(X, marks, dtype),
        ]
        return take_rows(stack(pieces), np.argsort(np.r_[numbers, marks])).T

    def _numbers(self, values: Any, columns: Any, dtype: Any) -> Any:
        xp = namespace(values)
        Z = values - beside(self.center[columns], values)
        Z *= beside(self.inverse_scale[columns], values)
        Z = cast(Z, dtype)
        Z[xp.isnan(Z)] = 0
        return Z

    def _indicators(self, X: Any, columns: np.ndarray, dtype: Any) -> Any:
        xp = namespace(X)
        sources, position = np.unique(self.source[columns], return_inverse=True)
        cells = take_rows(X.T, sources)
        is_coded = np.bincount(position, self.level[columns] != GAP) > 0
        codes = xp.where(xp.isnan(cells), GAP, xp.where(beside(is_coded, X)[:, None], cells, VALUE))
        marked = (
            take_rows(cast(codes, np.int32), position) == beside(self.level[columns], X, np.int32)[:, None]
        )
        Z = cast(marked, dtype)
        Z -= beside(self.center[columns], X, dtype)[:, None]
        Z *= beside(self.inverse_scale[columns], X, dtype)[:, None]
        return Z


def _deviations(block: Block, center: np.ndarray, used: np.ndarray) -> tuple:
    """Each used column's weighted sums of deviations and of their squares, and its weight of gaps."""
    deviation = block.X - center
    deviation[:, np.logical_not(used)] = 0
    missing = np.zeros(len(center))
    if (gaps := np.isnan(deviation)).any():
        deviation[gaps], missing = 0, block.weight @ gaps
    return block.weight @ deviation, block.weight @ np.square(deviation, out=deviation), missing
