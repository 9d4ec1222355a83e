"""Run NumPy, our kernels and LightGBM side by side in threads. All of them release the GIL.

The threads end with each call, so a fork finds none, and callers in other threads share no state.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from stablelearn._core.progress import watching

Item = TypeVar("Item")
Result = TypeVar("Result")

_share: ContextVar[int | None] = ContextVar("share", default=None)


def thread_count() -> int:
    """How many threads the caller may use: its share of the cores, within OpenMP's limit.

    That is the limit which scikit-learn and LightGBM follow, and which OMP_NUM_THREADS, threadpoolctl,
    joblib's workers and Dask's workers set.
    """
    return min([_share.get() or _core_count(), *(pool["num_threads"] for pool in _openmp_pools().info())])


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`function` of each item, in order. Calls that run together divide `thread_count` between them."""
    if len(items) < 2 or (n_threads := thread_count()) < 2:
        yield from map(function, items)
        return
    n_workers, is_over = min(n_threads, len(items)), Event()

    def until_over(steps: Iterable[Item], *_: object) -> Iterator[Item]:
        for step in steps:
            if is_over.is_set():
                raise CancelledError
            yield step

    def call(item: Item) -> Result:
        _share.set(n_threads // n_workers)
        # Ctrl-C reaches only the main thread, so long work looks at each step whether it is still wanted.
        with watching(until_over):
            return function(item)

    pool = ThreadPoolExecutor(n_workers)
    try:
        for future in [pool.submit(copy_context().run, call, item) for item in items]:
            yield future.result()
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)


@cache
def _core_count() -> int:
    return int(joblib.cpu_count())


@cache
def _openmp_pools() -> ThreadpoolController:
    import sklearn  # noqa: F401 (it loads an OpenMP runtime, which has read the limit)

    return ThreadpoolController().select(user_api="openmp")
