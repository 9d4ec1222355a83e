"""The rows that the learners see, and where the learners run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self, TypeVar

from stablelearn._core.blocks import Block
from stablelearn._core.parallel import in_threads
from stablelearn._core.threads import one_blas_thread
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.near_copies import THINNING, Grid
from stablelearn._tables.target import Target
from stablelearn._tables.training import LARGE_ROWS, TrainingSet

Result = TypeVar("Result")


class LearningSample(NamedTuple):
    """The labels and weights of the rows that a learner can be fitted on, and a way to reach their matrix.

    `at` has their positions in `rows.sample(learning_size)`, and rows with one code in `groups` belong in one
    fold. `run(jobs)` yields each `job(matrix)` in order. If `is_parallel`, it runs them side by side: in
    threads, or on the workers that hold the rows.
    """

    labels: Block
    at: Array
    groups: Array | None
    run: Callable[[Sequence[Callable[[Matrix], object]]], Iterator]
    is_parallel: bool

    @classmethod
    def of(cls, training: TrainingSet, one_by_one: bool) -> Self:
        rows, target, size = training.rows, training.target, training.learning_size
        is_parallel, remote = min(rows.n_rows, size) > LARGE_ROWS and not one_by_one, None
        if is_parallel and not rows.is_local:
            from stablelearn._tables.cluster import ClusterRows

            assert isinstance(rows, ClusterRows)
            remote = rows.sample_on_workers(size)
        labels, at = target.learnable_rows(remote.labels if remote else rows.sample(size))
        run = (
            partial(remote.run, partial(_learnable_matrix, target))
            if remote
            else partial(_side_by_side if is_parallel else _in_turn, labels.X)
        )
        if (groups := training.sample_groups(size)) is not None:
            return cls(labels, at, groups[at], run, is_parallel)
        if is_parallel and not rows.is_sparse:
            few = rows.sample(len(at) // THINNING)
            if grid := Grid.of_near_copies(few.X, target.strata(few.y), training.schema):
                ((labels, first, groups),) = run([partial(grid.merged, labels.y, labels.weight, target)])
                at, run = at[first], partial(_side_by_side, labels.X)
        return cls(labels, at, groups, run, is_parallel)


def _learnable_matrix(target: Target, sample: Block) -> Matrix:
    return target.learnable_rows(sample)[0].X


def _in_turn(X: Matrix, jobs: Sequence[Callable[[Matrix], Result]]) -> Iterator[Result]:
    return (job(X) for job in jobs)


def _side_by_side(X: Matrix, jobs: Sequence[Callable[[Matrix], Result]]) -> Iterator[Result]:
    # Also for a lone job, so that BLAS's sums do not depend on the number of cores.
    with one_blas_thread():
        yield from in_threads(lambda job: job(X), jobs)
