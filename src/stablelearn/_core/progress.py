"""Progress of long work. The library only counts steps; whoever wants a bar installs a watcher."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Step = TypeVar("Step")
Watcher = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def track(steps: Iterable[Step], description: str, total: int | None = None) -> Iterable[Step]:
    """Yield `steps`, showing them to the current watcher, if there is one."""
    watcher = _watcher.get()
    return steps if watcher is None else watcher(steps, description, total)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Send tracked work inside the block to `watcher(steps, description, total)`; None silences it."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
