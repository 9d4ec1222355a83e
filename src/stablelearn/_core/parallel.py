"""Run NumPy, our kernels and LightGBM side by side in threads. All of them release the GIL.

The threads end with each call, so a fork finds none, and callers in other threads share no state.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from threading import Event
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from stablelearn._core.progress import watching
from stablelearn._core.threads import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

_share: ContextVar[Callable[[], int]] = ContextVar("share")


def thread_count() -> int:
    """How many threads the caller may use: its share of the cores, within OpenMP's limit.

    That is the limit which scikit-learn and LightGBM follow, and which OMP_NUM_THREADS, threadpoolctl,
    joblib's workers and Dask's workers set.
    """
    return min([_share.get(_core_count)(), *(pool["num_threads"] for pool in _openmp_pools().info())])


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`function` of each item, in order. Calls that run together divide `thread_count` between them.

    Items are drawn only a little ahead of the results, so a stream of any length takes bounded memory.
    """
    first = list(islice(items := iter(items), 2))
    n_threads = thread_count() if len(first) == 2 else 1
    first += islice(items, max(n_threads - 2, 0))
    n_workers, items, is_over = min(n_threads, len(first)), chain(first, items), Event()
    del first
    if n_workers < 2:
        yield from map(function, items)
        return

    def until_over(steps: Iterable[Item], *_: object) -> Iterator[Item]:
        for step in steps:
            if is_over.is_set():
                raise CancelledError
            yield step

    last_calls: list[Future[Result]] = []

    def share() -> int:
        """The last calls take over the threads of those that have ended."""
        return n_threads // (min(n_workers, sum(not each.done() for each in last_calls)) or n_workers)

    def call(item: Item) -> Result:
        _share.set(share)
        # Ctrl-C reaches only the main thread, so long work looks at each step whether it is still wanted.
        with watching(until_over):
            return function(item)

    pending = deque[Future[Result]]()
    # Calls that each woke BLAS's threads would spend their time waiting for one another.
    with one_blas_thread():
        pool = ThreadPoolExecutor(n_workers)
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, call, item))
                if len(pending) > 2 * n_workers:
                    yield pending.popleft().result()
            last_calls += pending
            while pending:
                yield pending.popleft().result()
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
