"""Write rows as text. A spreadsheet that opens the CSV takes no cell for a formula."""

import json
import re

import numpy as np
import pandas as pd

from stablelearn.tables.cells import read_numbers
from stablelearn.tables.columns import factorize

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_text(frame: pd.DataFrame, separator: str, header: bool) -> str:
    """The frame's rows, with every float to its last digit."""
    # Each distinct cell is spelled once, which makes this faster than `to_csv`.
    lines = map(separator.join, zip(*(_spell(column) for _, column in frame.items()), strict=True))
    top = [separator.join(map(_cell, frame.columns))] if header else []
    return "\n".join([*top, *lines, ""])


def json_lines(frame: pd.DataFrame) -> str:
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return "".join(f"{json.dumps(record, default=str)}\n" for record in records)


def _spell(column: pd.Series) -> list[str]:
    if column.dtype.kind in "iuf" and not column.hasnans:
        return list(map(repr, column.tolist()))
    rows, distinct = factorize(column)
    return list(np.array([*map(_cell, distinct), ""], dtype=object)[rows].tolist())


def _cell(value: object) -> str:
    text = str(value)
    if _FORMULA.match(text) and np.isnan(read_numbers([text]).values[0]):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
