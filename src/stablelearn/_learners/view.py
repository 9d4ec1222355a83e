"""Chosen columns in a form that depends on neither their order, their units nor their sign."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import dense, scale_sparse_columns
from stablelearn._core.blocks import Block
from stablelearn._core.rearrange import take_columns
from stablelearn._tables.design import VALUE, Design

VIEW_ROWS = 20_000


@dataclass(frozen=True)
class View:
    """`(encoded[:, columns] - center) * factor`. Category codes and gaps pass unchanged.

    Trees draw columns by position and cut them at zero, so without this a recoded table gives other trees.
    """

    columns: np.ndarray
    center: np.ndarray
    factor: np.ndarray
    n_levels: np.ndarray

    @classmethod
    def fit(cls, sample: Block, n_levels: np.ndarray, columns: np.ndarray) -> "View":
        part = (
            sample
            if sparse.issparse(sample.X)
            else sample.take(slice(None, None, len(sample.y) // VIEW_ROWS + 1))
        )
        part = part._replace(X=take_columns(part.X, columns))
        design = Design.fit(part, np.zeros(len(columns), dtype=int))
        values = design.level == VALUE
        # Its size puts the columns in order and its sign turns them; it ties only for copies.
        fingerprint = np.random.default_rng(0).normal(size=len(part.y)) @ design.transform(part.X, float)
        fingerprint, scale = fingerprint[values], design.inverse_scale[values]
        codes = n_levels[columns] > 2
        center = np.where(codes, 0, design.center[values])
        factor = np.where(codes, 1, np.copysign(np.where(scale > 0, scale, 1), fingerprint))
        order = np.argsort(np.abs(fingerprint), kind="stable")
        return cls(columns[order], center[order], factor[order], n_levels[columns[order]])

    def transform(self, encoded: Any) -> Any:
        part = take_columns(encoded, self.columns)
        if sparse.issparse(part) and not self.center.any():
            return scale_sparse_columns(part, self.factor, np.float32)
        return ((dense(part) - self.center) * self.factor).astype(np.float32)
