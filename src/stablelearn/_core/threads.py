"""Keep thread pools from fighting over the cores."""

from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController


def idle_scipy_threads() -> AbstractContextManager:
    """Within this block, SciPy's own copy of BLAS, if it has one, uses one thread.

    L-BFGS-B gives that copy only tiny products. Its threads then spin, waiting for more, on the cores that
    NumPy's copy and LightGBM need for the real work.
    """
    return _scipy_pools().limit(limits=1)


@cache
def _scipy_pools() -> Any:
    pools = ThreadpoolController()
    # A wheel keeps its libraries in scipy.libs/ or scipy/.dylibs/.
    home = str(Path(scipy.__file__).resolve().parent)
    return pools.select(
        filepath=[pool["filepath"] for pool in pools.info() if pool["filepath"].startswith(home)]
    )
