"""Find the table in a sheet as people lay it out: titles above it, blank rows within, totals below."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

import numpy as np
import pandas as pd

from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._tables.cells import fold, read_numbers
from stablelearn._tables.columns import place

TOP_ROWS = 100
BATCH_CELLS = 2**20
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|totaal|totale):?")
_MAX_FOOTER_ROWS = 5
_FILLER = "- \t\N{NO-BREAK SPACE}"


def batch_rows(n_columns: int) -> int:
    """How many rows to read at a time."""
    return max(BATCH_CELLS // n_columns, 256)


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The position of the row of column names among a sheet's first rows."""
    filled = [{j for j, cell in enumerate(row) if cell.strip()} for row in rows[:TOP_ROWS]]
    if not any(filled):
        raise ValueError("it is empty")
    width = median_high([len(columns) for columns in filled if len(columns) > 1] or [1])
    # The first column may go unnamed: that is how pandas and R write their row labels.
    wide = [at for at, columns in enumerate(filled) if len(columns | {0}) > width / 2 and columns]
    wide = [at for at in wide if width == 1 or filled[at] != {0}]
    uses = Counter(j for at in wide for j in filled[at])
    needed = {j for j, count in uses.items() if j and count > len(wide) / 2}
    complete = next((at for at in wide if filled[at] >= needed), wide[0])
    # A complete row of numbers is data, below a header that leaves some column unnamed.
    return complete if np.isnan(read_numbers(rows[complete]).values).all() else wide[0]


def header_names(header: Sequence[str], rows: Sequence[Sequence[str]]) -> dict[int, str]:
    """Names by position, for each column that has a name or holds something."""
    names = {}
    for j, cell in enumerate(header):
        if name := " ".join(cell.split()):
            names[j] = name
        elif any(row[j].strip() for row in rows if j < len(row)):
            names[j] = f"column {j + 1}"
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}; give each its own name")
    return names


def data_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` without its blank rows, and without a totals row or a note at its foot."""
    blank = np.arange(len(frame))
    # Numbers first: one full numeric column settles every row at no cost.
    for j in np.argsort([dtype.kind == "O" for dtype in frame.dtypes], kind="stable"):
        if not blank.size:
            break
        cells = frame.iloc[blank, j] if blank.size < len(frame) else frame.iloc[:, j]
        empty = cells.isna().to_numpy()
        if cells.dtype.kind == "O":
            empty = empty | [isinstance(cell, str) and not cell.strip(_FILLER) for cell in cells.tolist()]
        blank = blank[empty]
    if blank.size:
        frame = frame.drop(index=frame.index[blank])
    for _ in range(_MAX_FOOTER_ROWS):
        if len(frame) < 2 or not _ends_in_footer(frame):
            break
        message = f"Skipped {place(frame.index, -1)}, which is a total or a note: {frame.iloc[-1, 0]!r}."
        warnings.warn(message, StableLearnWarning, stacklevel=2)
        frame = frame.iloc[:-1]
    return frame


def _ends_in_footer(frame: pd.DataFrame) -> bool:
    first = frame.iloc[-1, 0]
    if not isinstance(first, str) or (frame.iloc[:, 0] == first).sum() > 1:
        return False
    if _TOTAL.fullmatch(text := fold(first)):
        return True
    is_prose = text.count(" ") > 2 or text.startswith(("#", "*", "`")) or ": " in text
    return is_prose and frame.shape[1] > 2 and bool(frame.iloc[-1, 1:].isna().all())
