"""Keep thread pools from fighting over the cores, or from hanging after a fork."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from threading import RLock
from typing import Any

from scipy import optimize
from threadpoolctl import ThreadpoolController, threadpool_limits

from stablelearn._core.types import Array

_IMPORTING_PROCESS = os.getpid()


def minimize_lbfgs(
    objective: Callable[[Array], Any], start: Array, **options: Any
) -> optimize.OptimizeResult:
    """SciPy's L-BFGS-B, whose own tiny products run on one thread, while `objective` keeps them all.

    Wheels of NumPy and SciPy each bring a BLAS. After a product, the threads of SciPy's would spin, waiting
    for more, on the cores that NumPy's needs for the real work.
    """
    pools = _blas_pools()
    n_threads = max((pool["num_threads"] for pool in pools.info()), default=1)

    def threaded(point: Array) -> Any:
        with pools.limit(limits=n_threads):
            return objective(point)

    with one_blas_thread():
        return optimize.minimize(threaded, start, method="L-BFGS-B", **options)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's limit is the whole process's, so of callers in several threads only the last one restores it."""
    lock, limits = _blas_limits(os.getpid())
    with lock:
        limits.append(limits[0] if limits else _blas_pools().limit(limits=1))
    try:
        yield
    finally:
        with lock:
            if len(limits) == 1:
                limits[0].restore_original_limits()
            limits.pop()


@cache
def _blas_limits(process: int) -> tuple[RLock, list[Any]]:
    """By process, since a fork may copy a lock that is held. Garbage collection may re-enter it."""
    return RLock(), []


@contextmanager
def fork_safe_openmp() -> Iterator[None]:
    """One OpenMP thread in a forked process, where GNU OpenMP would wait for its parent's threads."""
    with nullcontext() if os.getpid() == _IMPORTING_PROCESS else threadpool_limits(1, "openmp"):
        yield


@cache
def _blas_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
