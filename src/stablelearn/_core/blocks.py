"""Sums over blocks of rows. An objective written against `Rows` never sees where the rows are kept.

Here they are in memory or on a device. `_tables.cluster` overrides a few methods to keep them on Dask.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stablelearn._core.arrays import beside, on_device, to_host
from stablelearn._core.parallel import in_threads
from stablelearn._core.rearrange import stack, take_rows
from stablelearn._core.types import Array, Matrix, Vector

BLOCK_CELLS = 2**20
MIN_BLOCK_ROWS = 256
# A solver's sums are dense, so blocks that stay sparse must be longer to be worth one.
SPARSE_GROWTH = 8


class Block(NamedTuple):
    """Some rows: their matrix, and their encoded labels and sample weights, of shape (n_rows,)."""

    X: Matrix
    y: Array
    weight: Array

    def take(self, rows: slice | np.ndarray) -> "Block":
        return Block(*(take_rows(part, rows) for part in self))

    def reweighted(self, factors: Array) -> "Block":
        return self._replace(weight=self.weight * beside(factors[to_host(self.y)], self.weight))


def sample_positions(n_rows: int, size: int) -> np.ndarray:
    """Sorted positions of at most `size` rows. They depend only on the two counts; samples are nested."""
    if n_rows <= size:
        return np.arange(n_rows)
    rng = np.random.default_rng(0)
    drawn = np.empty(0, dtype=np.int64)
    n_draws = 4096
    while len(drawn) < size:
        drawn = pd.unique(np.concatenate([drawn, rng.integers(n_rows, size=n_draws)]))
        n_draws *= 2
    return np.sort(drawn[:size])


def overview_size(n_columns: int) -> int:
    """How many rows of a dense table decide its schema and its scales."""
    return int(np.clip(2**25 // max(n_columns, 1), 50_000, 200_000))


def row_slices(X: Matrix, width: int = 1, growth: float = 1) -> Iterator[slice]:
    """Cut a matrix into runs of rows that stay in cache, even once the caller expands them to `width`."""
    n_rows, n_columns = X.shape
    width = max(width, X.nnz // max(n_rows, 1) if sparse.issparse(X) else n_columns, 1)
    # A device has no such cache to fit, and pays for each call.
    step = max(int(BLOCK_CELLS * (16 if on_device(X) else growth) // width), MIN_BLOCK_ROWS)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def split(whole: Block, width: int = 1, growth: int = 1) -> list[Block]:
    """Blocks of about `growth` times BLOCK_CELLS cells."""
    runs = list(row_slices(whole.X, width, growth))
    return [whole] if len(runs) == 1 else [whole.take(rows) for rows in runs]


def add_up(summaries: Iterable[tuple]) -> tuple:
    """The item-by-item sum of tuples, on the host."""
    total = reduce(lambda left, right: tuple(a + b for a, b in zip(left, right, strict=True)), summaries)
    return tuple(map(to_host, total))


@dataclass(frozen=True)
class Parts:
    """One value for each block of rows, computed afresh on every use unless `keep` has stored it.

    `stored` maps a key to a list with an entry for each partition, itself a list with an item for each block;
    rows in memory are one partition. `build` makes a block's value from its item under each key.
    """

    stored: dict[int, list]
    build: Callable[[dict[int, Any]], Any]

    @classmethod
    def of(cls, partitions: list) -> Self:
        return cls({id(partitions): partitions}, itemgetter(id(partitions)))

    def map(self, function: Callable[..., Any], *args: Any) -> Self:
        """`function(value, *args)` for each block. An argument that is `Parts` gives that block's value."""
        stored = self.stored.copy()
        builders: list[Callable] = [self.build]
        for arg in args:
            stored |= arg.stored if isinstance(arg, Parts) else {}
            builders.append(arg.build if isinstance(arg, Parts) else partial(_constant, arg))
        return type(self)(stored, partial(_apply, function, builders))

    def sum(self, summarize: Callable[..., tuple], *args: Any) -> tuple:
        """Add up, item by item, the tuples `summarize(value, *args)` of all blocks."""
        return self.map(summarize, *args)._total()

    def keep(self) -> Self:
        """Compute the values now, and store them beside their rows."""
        return self.of(self._each_partition(list))

    def joined(self) -> Array:
        """The blocks' arrays end to end, where the rows are in memory or on a device."""
        return self._each_partition(stack)[0]

    def _total(self) -> tuple:
        return self._each_partition(add_up)[0]

    def _each_partition(self, finish: Callable[[Iterator], Any]) -> list:
        task = self._task(finish)
        return [task(*partition) for partition in zip(*self.stored.values(), strict=True)]

    def _task(self, finish: Callable[[Iterator], Any]) -> Callable[..., Any]:
        """The work on one partition, as a function that holds no rows."""
        return partial(_run, finish, self.build, tuple(self.stored))


def _constant(value: Any, items: dict) -> Any:
    return value


def _apply(function: Callable, builders: list[Callable], items: dict) -> Any:
    return function(*(build(items) for build in builders))


def _run(finish: Callable, build: Callable, keys: tuple[int, ...], *partition: list) -> Any:
    return finish(build(dict(zip(keys, items, strict=True))) for items in zip(*partition, strict=True))


class Rows:
    """The training rows, in memory or on a device."""

    is_local = True

    def __init__(self, whole: Block) -> None:
        self._whole = whole
        self.is_sparse: bool = sparse.issparse(whole.X)
        self.n_rows: int = whole.X.shape[0]

    @property
    def whole(self) -> Block:
        return self._whole

    def blocks(self) -> Iterator[Block]:
        """The rows in order, a block at a time, in this process."""
        return (self.whole.take(rows) for rows in row_slices(self.whole.X))

    def parts(self, width: int = 1) -> Parts:
        """The blocks, short enough to be expanded to `width` columns."""
        growth = SPARSE_GROWTH if self.is_sparse else 1
        return Parts.of([split(self.whole, width * growth, growth)])

    def sum(self, summarize: Callable[..., tuple], *args: Any) -> tuple:
        """Add up, item by item, the tuples `summarize(block, *args)` of all blocks."""
        return add_up(in_threads(lambda block: summarize(block, *args), self.blocks()))

    def join(self, vectors: Parts) -> Vector:
        """Each block's vector, end to end, as the kind of array that the rows came in."""
        return vectors.joined()

    def sample(self, size: int) -> Block:
        """At most `size` rows on the host; the same ones however the rows are partitioned."""
        rows = self.whole if self.n_rows <= size else self.whole.take(sample_positions(self.n_rows, size))
        return Block(*map(to_host, rows))

    def reweighted(self, factors: Array) -> "Rows":
        """The rows with each one's weight multiplied by `factors[y]`."""
        return Rows(self.whole.reweighted(factors))

    def overview(self) -> Block:
        """The rows that decided the schema. A sample would miss a sparse matrix's rare columns."""
        return self.sample(self.n_rows if self.is_sparse else overview_size(self.whole.X.shape[1]))
