"""Turn the schema's codes into the columns that a linear or distance-based learner needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stablelearn.blocks import Block
from stablelearn.tables.schema import Schema

MAX_INDICATORS = 32
VALUE, GAP = -1, -2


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
    def fit(cls, sample: Block, schema: Schema, max_indicators: int = MAX_INDICATORS) -> "Design":
        X, share = sample.X, sample.weight / sample.weight.sum()
        n_columns = X.shape[1]
        if sparse.issparse(X):
            spread = np.sqrt(np.maximum(X.power(2).T @ share - (X.T @ share) ** 2, 0))
            # Centring would fill the matrix, so sparse columns are only scaled.
            inverse = _reciprocal(spread) * schema.used
            return cls(np.arange(n_columns), np.full(n_columns, VALUE), np.zeros(n_columns), inverse)

        gaps = np.isnan(X)
        present = share @ ~gaps
        mean = share @ np.where(gaps, 0, X) * _reciprocal(present)
        spread = np.sqrt(share @ np.where(gaps, 0, X - mean) ** 2 * _reciprocal(present))
        inverse = _reciprocal(spread) * schema.used
        has_gaps = gaps.any(axis=0) & schema.used
        columns: list[tuple[int, int, float, float]] = []
        for j, n_levels in enumerate(schema.n_levels):
            if n_levels > 2 and schema.used[j]:
                codes = range(min(n_levels, max_indicators))
                columns += [(j, code, share @ (X[:, j] == code), 1.0) for code in codes]
            else:
                columns.append((j, VALUE, mean[j], inverse[j]))
            if has_gaps[j]:
                columns.append((j, GAP, 1 - present[j], 1.0))
        return cls(*map(np.array, zip(*columns, strict=True)))

    def transform(self, X: Any, dtype: Any = np.float32) -> Any:
        """The design matrix of encoded rows. A number's gap becomes its training mean."""
        if sparse.issparse(X):
            return (X @ sparse.diags_array(self.inverse_scale)).astype(dtype)
        values = X if len(self.source) == X.shape[1] else X[:, self.source]
        marked = np.flatnonzero(self.level != VALUE)
        if marked.size:
            cells, level = values[:, marked], self.level[marked]
            values[:, marked] = np.where(level == GAP, np.isnan(cells), cells == level)
        Z = ((values - self.center) * self.inverse_scale).astype(dtype, copy=False)
        Z[np.isnan(Z)] = 0
        return Z


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
