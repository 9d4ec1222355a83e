"""Keep thread pools from fighting over the cores, or from hanging after a fork."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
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

    with pools.limit(limits=1):
        return optimize.minimize(threaded, start, method="L-BFGS-B", **options)


def one_blas_thread() -> AbstractContextManager:
    return _blas_pools().limit(limits=1)


@contextmanager
def fork_safe_openmp() -> Iterator[None]:
    """One OpenMP thread in a forked process, where GNU OpenMP would wait for its parent's threads."""
    with nullcontext() if os.getpid() == _IMPORTING_PROCESS else threadpool_limits(1, "openmp"):
        yield


@cache
def _blas_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
