"""Options that several commands share."""

import errno
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Switch = Annotated[bool, Parameter(show_default=False)]
Every = Literal["day", "week", "month", "quarter", "year"] | None


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file that is ambiguous.

    Parameters
    ----------
    header
        Whether the first row names the columns, where it looks like data. Without a header they are
        "column 1", "column 2" and so on.
    decimal
        The decimal mark, where the cells do not show it.
    date_order
        How to read 01/02/2024, where no date in the file shows it.
    encoding
        Of a text file that is not UTF-8, UTF-16 or Windows-1252.
    sheet
        The sheet of a workbook; by default the first visible one that holds a table.
    """

    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    encoding: str | None = None
    sheet: str | None = None


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class Declared:
    """What the user knows of a training table.

    Parameters
    ----------
    category
        Columns whose cells are codes, however much they look like numbers, such as postcodes.
    number
        Columns that are measurements, even if they look like ids. Any text in them counts as a gap.
    task
        Whether the target is classes or a quantity. By default, over 20 distinct numbers are a quantity,
        unless they look like codes.
    skip_unlabelled
        Leave out the rows that have no label, and say how many they are.
    """

    category: Names = ()
    number: Names = ()
    task: Literal["classification", "regression"] | None = None
    skip_unlabelled: Switch = False


AS_FOUND, UNDECLARED = Reading(), Declared()


def typed_names(typed: Sequence[str]) -> list[str]:
    """Every name that the typed words may stand for, before the table's columns are known."""
    return [*typed, *(part for word in typed for part in word.split(","))]


def named_columns(columns: Iterable[Hashable], typed: Sequence[str]) -> list:
    """The columns that the user typed, one to a word or joined by commas, as the table spells them."""
    from stablelearn._tables.names import find_columns

    columns = list(dict.fromkeys(columns))
    words = [part for word in typed for part in ([word] if word in columns else word.split(",")) if part]
    return list(dict.fromkeys(columns[j] for j in find_columns(columns, words)))


def check_destination(output: Path | None, *inputs: Path) -> None:
    """Refuse, before any long work, an output that cannot be written or that would replace an input."""
    if output is None:
        return
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input of this command. Write to another file.")
    if output.is_dir() or not output.parent.is_dir():
        code = errno.EISDIR if output.is_dir() else errno.ENOENT
        raise OSError(code, os.strerror(code), str(output if output.is_dir() else output.parent))


def check_every(by: str | None, every: Every) -> None:
    if every and not by:
        raise ValueError("--every needs a column of dates, named with --by.")


def check_two_classes(option: str, model: object) -> None:
    if (count := len(getattr(model, "classes_", ()))) != 2:
        has = f"has {count}" if count else "predicts a quantity"
        raise ValueError(f"{option} needs a model of two classes, and this {has}.")


def check_threshold(threshold: float | None, model: object) -> None:
    if threshold is None:
        return
    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold must be a probability from 0 to 1, not {threshold:g}.")
    check_two_classes("--threshold", model)
