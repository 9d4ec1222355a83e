"""Compile kernels with numba, once for each installation."""

from collections.abc import Callable
from functools import update_wrapper
from pickle import UnpicklingError
from typing import Any

from numba import njit, typeof
from numba.extending import typeof_impl


class Kernel:
    """A compiled function that names its cache folder when that is full or damaged."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        try:
            self.dispatcher = njit(cache=True, **options)(function)
        except RuntimeError:  # no folder is writable, as in a read-only container
            self.dispatcher = njit(**options)(function)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.dispatcher(*arguments)
        except (OSError, EOFError, UnpicklingError) as error:
            raise OSError(
                f"The cache of compiled code in {self.dispatcher.stats.cache_path} is full or damaged; "
                "delete that folder, or set NUMBA_CACHE_DIR to another"
            ) from error


@typeof_impl.register(Kernel)
def _typeof_kernel(kernel: Kernel, _: object) -> Any:
    """Lets one kernel call another."""
    return typeof(kernel.dispatcher)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """`numba.njit`, cached on disk beside the source or in the user's cache folder."""
    return lambda function: Kernel(function, options)
