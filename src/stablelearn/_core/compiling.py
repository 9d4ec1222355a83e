"""Compile kernels with numba, once for each installation."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached on disk beside the source or in the user's cache folder."""

    def decorate(kernel: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(kernel)
        except RuntimeError:  # neither place is writable, as in a read-only container
            return njit(**options)(kernel)

    return decorate
