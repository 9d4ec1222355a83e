"""Blocks of rows on Dask workers. Import this module only for input that is a Dask collection.

A pass is one task for each partition and a fixed tree of additions. No task changes anything, so the
scheduler can repeat the work of a lost worker and reach the same sums.

Delayed values are always passed one to an argument: Dask forgets a persisted value that is passed in a list.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from scipy import sparse

from stablelearn._core.blocks import Block, Parts, Rows, add_up, sample_positions, split
from stablelearn._core.rearrange import stack

SUMS_PER_TASK = 8
# A worker maps fresh memory for every array, which costs least when it is large enough for huge pages.
BLOCK_GROWTH = 2
# A worker that fits a learner holds this many times the sample, beside the bytes that its libraries take.
SAMPLE_COPIES, LIBRARY_BYTES = 4, 400_000_000


def call_on_each(function: Callable, *partitions: Iterable) -> list[Delayed]:
    """`function` of each partition's items, lazily. It is sent once, and as it is at this moment."""
    sent = delayed(cloudpickle.loads)(cloudpickle.dumps(function))
    call = delayed(_call)
    return [call(sent, *items) for items in zip(*partitions, strict=True)]


def _call(function: Callable, *items: Any) -> Any:
    return function(*items)


def _add(*sums: tuple) -> tuple:
    return add_up(sums)


def select_rows(
    partitions: list[Delayed], lengths: np.ndarray, positions: np.ndarray, take: Callable
) -> list:
    """`take(partition, its own positions)` of each partition that holds any of the sorted `positions`."""
    ends = np.cumsum(lengths)
    wanted = np.split(positions, np.searchsorted(positions, ends[:-1]))
    return [
        delayed(take)(partition, rows - start)
        for partition, rows, start in zip(partitions, wanted, ends - lengths, strict=True)
        if len(rows)
    ]


def fetch_rows(
    partitions: list[Delayed], lengths: np.ndarray, positions: np.ndarray, take: Callable
) -> tuple:
    return dask.compute(*select_rows(partitions, lengths, positions, take))


def fetch_block(partitions: list[Delayed], lengths: np.ndarray, positions: np.ndarray) -> Block:
    """The rows at sorted `positions` of delayed blocks, in memory."""
    return _joined(fetch_rows(partitions, lengths, positions, Block.take))


def _joined(blocks: Iterable[Block]) -> Block:
    return Block(*map(stack, zip(*blocks, strict=True)))


class ClusterParts(Parts):
    """`Parts` whose partitions are delayed."""

    def keep(self) -> Self:
        return self.of(list(dask.persist(*self._each_partition(list))))

    def _total(self) -> tuple:
        sums = self._each_partition(add_up)
        while len(sums) > 1:
            sums = [
                delayed(_add)(*sums[at : at + SUMS_PER_TASK]) for at in range(0, len(sums), SUMS_PER_TASK)
            ]
        return sums[0].compute()

    def _each_partition(self, finish: Callable[[Iterator], Any]) -> list:
        return call_on_each(self._task(finish), *self.stored.values())


def _workers() -> list[dict[str, Any]]:
    """What the current client's scheduler says of its workers."""
    if (distributed := sys.modules.get("distributed")) is None:
        return []
    try:
        return list(distributed.get_client().scheduler_info()["workers"].values())
    except ValueError:  # there is no client
        return []


class RemoteSample(NamedTuple):
    """Some rows, in `pieces` that the workers keep. `labels` has no columns."""

    pieces: Sequence[Delayed]
    labels: Block

    def run(self, prepare: Callable[[Block], Any], jobs: Sequence[Callable]) -> Iterator:
        """`job(prepare(all the rows))`, as one task for each job."""
        calls = (
            delayed(cloudpickle.loads)(cloudpickle.dumps(partial(_on_whole, prepare, job))) for job in jobs
        )
        # A job holds the labels and the folds. Scattered, they would not survive a lost worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            results = dask.compute(*(delayed(_call)(call, *self.pieces) for call in calls))
        return iter(results)


def _on_whole(prepare: Callable[[Block], Any], job: Callable, *pieces: Block) -> Any:
    return job(prepare(_joined(pieces)))


def _without_columns(block: Block) -> Block:
    return block._replace(X=np.empty((len(block.y), 0)))


class ClusterRows(Rows):
    """The training rows as delayed blocks, none empty, with their overview in memory."""

    is_local = False

    def __init__(self, partitions: list[Delayed], lengths: np.ndarray, overview: Block) -> None:
        self._partitions, self._lengths, self._overview = partitions, lengths, overview
        self.n_rows, self.is_sparse = int(lengths.sum()), sparse.issparse(overview.X)

    @property
    def whole(self) -> Block:
        raise ValueError("This model needs all rows in memory. Call .compute() on the Dask input first.")

    def blocks(self) -> Iterator[Block]:
        for partition in self._partitions:
            yield from split(partition.compute())

    def parts(self, width: int = 1) -> Parts:
        return ClusterParts.of(
            [delayed(split)(partition, width, BLOCK_GROWTH) for partition in self._partitions]
        )

    def sum(self, summarize: Callable[..., tuple], *args: Any) -> tuple:
        return self.parts().sum(summarize, *args)

    def join(self, vectors: Parts) -> da.Array:
        pieces = zip(vectors._each_partition(stack), self._lengths.tolist(), strict=True)
        return da.concatenate([da.from_delayed(piece, (length,), float) for piece, length in pieces])

    def sample(self, size: int) -> Block:
        positions, n_held = sample_positions(self.n_rows, size), len(self._overview.y)
        if len(positions) <= n_held:
            return self._overview.take(np.searchsorted(sample_positions(self.n_rows, n_held), positions))
        return fetch_block(self._partitions, self._lengths, positions)

    def sample_on_workers(self, size: int) -> RemoteSample | None:
        """The rows of `sample(size)`, left on the workers; None without workers that have the memory."""
        if not (workers := _workers()):
            return None
        positions, X = sample_positions(self.n_rows, size), self._overview.X
        n_bytes = (2 * X.data.nbytes if self.is_sparse else X.nbytes) * len(positions) / X.shape[0]
        # A worker runs as many learners at once as it has threads, and there are three at most.
        if any(
            0
            < (worker["memory_limit"] or 0)
            < LIBRARY_BYTES + min(worker["nthreads"], 3) * SAMPLE_COPIES * n_bytes
            for worker in workers
        ):
            return None
        pieces = dask.persist(*select_rows(self._partitions, self._lengths, positions, Block.take))
        return RemoteSample(pieces, _joined(dask.compute(*call_on_each(_without_columns, pieces))))

    def reweighted(self, factors: np.ndarray) -> Rows:
        partitions = call_on_each(partial(Block.reweighted, factors=factors), self._partitions)
        return ClusterRows(partitions, self._lengths, self._overview.reweighted(factors))

    def overview(self) -> Block:
        return self._overview
