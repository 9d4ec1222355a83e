"""Options that several commands share."""

import errno
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Switch = Annotated[bool, Parameter(show_default=False)]


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file that is ambiguous.

    Parameters
    ----------
    decimal
        The decimal mark, where the cells do not show it.
    date_order
        How to read 01/02/2024, where no date in the file shows it.
    encoding
        Of a text file that is not UTF-8, UTF-16 or Windows-1252.
    sheet
        The sheet of a workbook; by default the first that holds a table.
    """

    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    encoding: str | None = None
    sheet: str | None = None


AS_FOUND = Reading()


def named_columns(columns: Any, typed: Sequence[str]) -> list[Any]:
    """The columns that the user typed, one to a word or joined by commas, as the table spells them."""
    from stablelearn._tables.names import find_columns

    columns = list(columns)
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
