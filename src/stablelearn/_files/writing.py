"""Write rows as text. A spreadsheet that opens the CSV takes no cell for a formula."""

import json
import re
from collections.abc import Callable

import numpy as np
import orjson
import pandas as pd

from stablelearn._core.output import plain_data
from stablelearn._tables.cells import read_numbers
from stablelearn._tables.columns import factorize

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_text(frame: pd.DataFrame, separator: str, header: bool) -> str:
    """The frame's rows, with every float to its last digit."""
    lines = map(separator.join, zip(*(_spell(column, _cell, "") for _, column in frame.items()), strict=True))
    top = [separator.join(map(_cell, frame.columns))] if header else []
    return "\n".join([*top, *lines, ""])


def json_lines(frame: pd.DataFrame) -> str:
    """One JSON object for each row. A gap is null."""
    fields = ", ".join(f"{json.dumps(str(name)).replace('%', '%%')}: %s" for name in frame.columns)
    rows = zip(*(_spell(column, _json_value, "null") for _, column in frame.items()), strict=True)
    return "".join(map(f"{{{fields}}}\n".__mod__, rows))


def _spell(column: pd.Series, spell: Callable[[object], str], gap: str) -> list[str]:
    """Each cell's text, several times faster than `to_csv` or `json.dumps` would give it."""
    if column.dtype.kind in "iuf" and len(column) and not column.hasnans and np.isfinite(column).all():
        values = np.ascontiguousarray(column, float if column.dtype.kind == "f" else None)
        return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
    rows, distinct = factorize(column)
    return list(np.array([*map(spell, distinct), gap], dtype=object)[rows].tolist())


def _json_value(value: object) -> str:
    return json.dumps(value if isinstance(value, str) else plain_data(value))


def _cell(value: object) -> str:
    text = str(value)
    if _FORMULA.match(text) and np.isnan(read_numbers([text]).values[0]):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
