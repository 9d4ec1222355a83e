"""Results on standard output; notes and progress on standard error. A user's text is never markup."""

import json
import math
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from stablelearn._core.output import listing, plain_data, printable, wrapped

MAX_WIDTH = 110
MAX_LISTED = 20
_ROUNDING_ERROR = 1e-12


def say(text: str = "") -> None:
    print(wrapped(text, _width()))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def say_json(result: Any) -> None:
    print(json.dumps(plain_data(result), indent=2))


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]], limit: int = MAX_LISTED) -> None:
    """Print at most `limit` rows. A float gets the decimal places that suit its row and its column."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for j, title in enumerate(header):
        is_figure = all(isinstance(row[j], float) for row in rows)
        table.add_column(Text(printable(title)), justify="right" if is_figure else "left", overflow="fold")
    sizes = [_largest(column) for column in zip(*rows, strict=True)]
    for row in rows[:limit]:
        cells = (
            figure(value, min(_largest(row), size)) if isinstance(value, float) else printable(value)
            for value, size in zip(row, sizes, strict=True)
        )
        table.add_row(*map(Text, cells))
    console = Console(width=_width())
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))
    if len(rows) > limit:
        say(f"... and {len(rows) - limit:,} more; --json lists them all.")


def mention(items: Iterable[Any]) -> str:
    return listing(items, MAX_LISTED, quoted=False) or "(none)"


def figure(value: float, scale: float | None = None, sign: str = "") -> str:
    """Three decimal places; fewer from 10 up, and more if `scale`, the size of its kind, is under 0.01."""
    if math.isnan(value):
        return ""
    scale = abs(value) if scale is None else scale
    places = 3 - sum(abs(value) >= bound for bound in (10, 100, 1000))
    if _ROUNDING_ERROR < scale < 0.01:
        places = 2 - math.floor(math.log10(scale))
    return f"{value:{sign},.{places}f}"


def _largest(values: Iterable[object]) -> float:
    return max((abs(v) for v in values if isinstance(v, float) and math.isfinite(v)), default=0.0)


def _width() -> int:
    return min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH)


def progress_bars(steps: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
    """A watcher for `progress`: one bar for each piece of work under way, gone when it ends."""
    display = _display()
    task = display.add_task(printable(description), total=total)
    display.start()
    try:
        for step in steps:
            yield step
            display.advance(task)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


@cache
def _display() -> Any:
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    return progress.Progress(
        *columns,
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
