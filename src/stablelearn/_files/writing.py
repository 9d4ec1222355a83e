"""Write rows as text or as a workbook. A spreadsheet that opens either takes no cell for a formula."""

import json
import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import BinaryIO

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_datetime64_dtype

from stablelearn._core.output import plain_data
from stablelearn._tables.cells import read_numbers
from stablelearn._tables.columns import factorize

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_header(frame: pd.DataFrame, separator: str) -> bytes:
    return _encoded(separator.join(map(_cell, frame.columns)) + "\n")


def csv_lines(frame: pd.DataFrame, separator: str) -> bytes:
    """The frame's rows in UTF-8, with every float to its last digit."""
    columns = [_spell(column, _cell, "") for _, column in frame.items()]
    return _lines(["", *[separator] * (len(columns) - 1)], columns, "\n")


def json_lines(frame: pd.DataFrame) -> bytes:
    """One JSON object for each row. A gap is null."""
    keys = [f"{', ' if j else '{'}{json.dumps(str(name))}: " for j, name in enumerate(frame.columns)]
    return _lines(keys, [_spell(column, _json_value, "null") for _, column in frame.items()], "}\n")


def write_workbook(file: BinaryIO, lines: Iterable[bytes]) -> int:
    """Write JSON Lines, which tell text from numbers, as an xlsx sheet. Return the number of rows."""
    from xlsxwriter import Workbook

    n_rows = 0
    with Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()

        def write(row: int, cells: Iterable[object]) -> None:
            for j, cell in enumerate(cells):
                if isinstance(cell, str):
                    has_failed = sheet.write_string(row, j, _encoded(cell).decode())
                else:
                    has_failed = sheet.write(row, j, cell)
                if has_failed:
                    raise ValueError(
                        f"Row {row:,} does not fit a workbook, which holds 1,048,575 rows, and 32,767 "
                        "characters in a cell. Write a .csv file."
                    )

        for n_rows, record in enumerate(map(json.loads, lines), 1):
            if n_rows == 1:
                write(0, record)
            write(n_rows, record.values())
    return n_rows


def _lines(prefixes: list[str], columns: list[pa.Array], ending: str) -> bytes:
    """Each row's cells, each after its column's prefix, and then the ending."""
    *marks, end, nothing = _texts([*prefixes, ending, ""])
    lines = pc.binary_join_element_wise(*chain(*zip(marks, columns, strict=True)), end, nothing)
    return bytes(
        pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), nothing)[0].as_buffer()
    )


def _spell(column: pd.Series, spell: Callable[[object], str], gap: str) -> pa.Array:
    """Each cell's text, many times faster than `to_csv` or `json.dumps` would give it."""
    if column.dtype.kind in "iuf" and len(column) and not column.hasnans and np.isfinite(column).all():
        values = np.ascontiguousarray(column, float if column.dtype.kind == "f" else None)
        listed = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        return pc.split_pattern(pa.array([listed], pa.large_binary()), ",").flatten()
    rows, distinct = factorize(column)
    # A workbook's dates are read as times at midnight.
    if is_datetime64_dtype(column) and all(moment == moment.normalize() for moment in distinct):
        distinct = [moment.date() for moment in distinct]
    return _texts([gap, *map(spell, distinct)]).take(rows + 1)


def _texts(texts: list[str]) -> pa.Array:
    return pa.array(map(_encoded, texts), pa.large_binary(), size=len(texts))


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _json_value(value: object) -> str:
    return json.dumps(value if isinstance(value, str) else plain_data(value))


def _cell(value: object) -> str:
    text = str(value)
    if _FORMULA.match(text) and np.isnan(read_numbers([text]).values[0]):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
