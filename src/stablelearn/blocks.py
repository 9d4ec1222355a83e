"""Sums over blocks of rows. An objective written against `Rows` never sees where the rows are kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

BLOCK_CELLS = 2**20


class Block(NamedTuple):
    """Some rows: their matrix (dense or CSR), class codes 0..k-1, and sample weights."""

    X: Any
    y: Any
    weight: Any

    def take(self, rows: slice | np.ndarray) -> "Block":
        return Block(*(part[rows] for part in self))


def sample_positions(n_rows: int, size: int) -> np.ndarray:
    """Sorted positions of at most `size` rows. They depend on nothing but the two counts."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def row_slices(X: Any) -> Iterator[slice]:
    """Cut a matrix into runs of rows small enough to stay in cache."""
    n_rows, n_columns = X.shape
    width = X.nnz // max(n_rows, 1) if sparse.issparse(X) else n_columns
    step = max(BLOCK_CELLS // max(width, 1), 256)
    return (slice(start, start + step) for start in range(0, n_rows, step))


@dataclass(frozen=True)
class Rows:
    """The training rows, in memory."""

    whole: Block

    @property
    def n_rows(self) -> int:
        return self.whole.X.shape[0]

    def blocks(self) -> Iterator[Block]:
        return (self.whole.take(rows) for rows in row_slices(self.whole.X))

    def sum(self, summarize: Callable[..., tuple], *args: Any) -> tuple:
        """Add up, item by item, the tuples `summarize(block, *args)` of all blocks."""
        parts = (summarize(block, *args) for block in self.blocks())
        total = next(parts)
        for part in parts:
            total = tuple(a + b for a, b in zip(total, part, strict=True))
        return total

    def sample(self, size: int) -> Block:
        """At most `size` rows in memory; the same ones however the rows are partitioned."""
        return self.whole if self.n_rows <= size else self.whole.take(sample_positions(self.n_rows, size))
