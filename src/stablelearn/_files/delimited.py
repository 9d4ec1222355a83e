"""Read CSV and TSV files. All rows settle a column's type and notation, also when streaming."""

import math
import re
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stablelearn._core import limits
from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.parallel import in_threads
from stablelearn._core.progress import track
from stablelearn._files import layout, plain
from stablelearn._files.records import (
    LONGEST_CELL,
    Blocks,
    Rows,
    Splitter,
    find_separator,
    read_block,
    too_many_cells,
)
from stablelearn._files.request import Request
from stablelearn._files.streams import find_encoding, open_text
from stablelearn._tables.columns import ID
from stablelearn._tables.declaring import DECLARED
from stablelearn._tables.notation import DECIMAL, PROVEN, Survey, Texts, evidence_of

_HEAD_CHARACTERS = 2**16
_HEAD_LINES = 10
_ROWS_FOR_THREADS = 20_000
# A file is streamed in one pass if its parsed cells take no more than this, and else in two.
HELD_BYTES = 2**28
_EXACT = {plain.INTEGER, plain.TRUTH}
# How files that are text, yet no delimited table, begin.
_OTHER_TEXT = {
    "@relation": "ARFF",
    "<stata_dta>": "Stata",
    "<?xml": "XML",
    "<html": "HTML",
    '{"': "JSON",
    '[{"': "JSON",
}

# Each column's values or text, and the line on which each row starts.
_Batch: TypeAlias = tuple[list[Texts], np.ndarray]


class TextFile:
    """A delimited file, which can be read again and again."""

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request = path, request
        self._encoding = request.encoding or find_encoding(path)
        with open_text(path, self._encoding) as file:
            text = read_block(file, _HEAD_CHARACTERS)
            while text.count("\n") < _HEAD_LINES and len(text) < LONGEST_CELL:
                if not (more := read_block(file, len(text) + 1)):
                    break
                text += more
        self._head_length = len(text)
        text = text.removeprefix(layout.BYTE_ORDER_MARK)
        _refuse_other_formats(text)
        self._splitter = Splitter(find_separator(text))
        top = self._splitter.top_rows(text, layout.TOP_ROWS)
        self._header = layout.find_header([row.cells for row in top], request)
        start = top[self._header.first_row - 1].end if self._header.first_row else 0
        self._first_rows, self._first_line = text[start:], text.count("\n", 0, start) + 1

        self._names = self._header.names
        limits.COLUMNS.check(len(self._names), "it")
        is_shifted = self._header.cells and len(self._names) > len(top[self._header.first_row - 1].cells)
        if is_shifted and self._splitter.separator == "," and _may_have_cut_numbers(self._first_rows):
            raise too_many_cells(self._first_line, len(self._names) - 1)
        self._forms = [frozenset(() if request.is_verbatim(name) else plain.FORMS) for name in self._names]
        self._is_kept = [self._header.is_named(j) for j in range(len(self._names))]
        self._survey = Survey()

    def whole(self) -> Iterator[pd.DataFrame]:
        """All rows in one frame."""
        batches, _, attrs = self._settled_batches(math.inf)
        if parts := [(self._table(columns), lines) for columns, lines in batches]:
            tables, lines = zip(*parts, strict=True)
            yield self._frame(pa.concat_tables(tables), np.concatenate(lines), attrs)

    def batches(self) -> Iterator[pd.DataFrame]:
        """The rows of `whole` in bounded memory."""
        batches, n_batches, attrs = self._settled_batches(HELD_BYTES)
        for columns, lines in track(batches, f"Working through {self._path.name}", n_batches):
            yield self._frame(self._table(columns), lines, attrs)

    def _settled_batches(self, most_bytes: float) -> tuple[Iterator[_Batch], int, dict]:
        """Look at every cell. Then give the batches, from memory if they fit; their number; and `attrs`."""
        held, n_bytes, n_batches, without_text = deque[_Batch](), 0, 0, set[int]()
        for table, lines in track(self._data_rows(warn=True), f"Reading {self._path.name}"):
            parsed = self._learn(table)
            without_text |= {j for j, forms in enumerate(self._forms) if forms}
            if n_bytes <= most_bytes:
                held.append((columns := self._columns(table, parsed), lines))
                n_bytes += sum(column.nbytes for column in columns)
            if n_bytes > most_bytes:
                held.clear()
            n_batches += 1
        attrs = self._settle()
        # A column that looked like numbers can turn out to be text, which must then be read again.
        if n_bytes <= most_bytes and all(self._forms[j] for j in without_text):
            return (held.popleft() for _ in range(n_batches)), n_batches, attrs
        again = ((self._columns(table, {}), lines) for table, lines in self._data_rows(warn=False))
        return again, n_batches, attrs

    def _learn(self, table: pa.Table) -> dict[int, plain.Parsed]:
        """Narrow each column's forms by these rows, and add them to the survey."""
        columns = table.columns
        open_columns = [j for j, forms in enumerate(self._forms) if forms]
        each = in_threads if len(table) >= _ROWS_FOR_THREADS else map
        parsed = dict(zip(open_columns, each(plain.parse, [columns[j] for j in open_columns]), strict=True))
        for j, (name, texts) in enumerate(zip(self._names, columns, strict=True)):
            self._is_kept[j] = self._is_kept[j] or not _all_blank(texts)
            if j in parsed:
                self._forms[j] &= parsed[j].forms
            self._survey.add({name: parsed[j].evidence if j in parsed else evidence_of(texts)})
        return parsed

    def _settle(self) -> dict:
        # Between commas a point is a decimal point, unless some column proves otherwise.
        usual = "." if self._splitter.separator == "," else None
        attrs = self._survey.settle(self._request.mark, self._request.date_order, usual)
        for j, name in enumerate(self._names):
            self._forms[j] = plain.settled(self._forms[j], attrs[PROVEN].get(name) or attrs[DECIMAL])
            if self._forms[j]:
                attrs[PROVEN].pop(name, None)
        attrs[DECLARED] = {
            self._names[j]: ID for j in self._header.row_labels if self._forms[j] and self._is_kept[j]
        }
        return attrs

    def _table(self, columns: list[Texts]) -> pa.Table:
        """The kept columns, by position. Whole numbers are floats if any batch has a fraction or a gap."""
        return pa.table(
            {
                str(j): column.cast(pa.float64()) if forms and not forms & _EXACT else column
                for j, (column, forms) in enumerate(zip(columns, self._forms, strict=True))
                if self._is_kept[j]
            }
        )

    def _frame(self, table: pa.Table, lines: np.ndarray, attrs: dict) -> pd.DataFrame:
        frame = table.to_pandas()
        frame.columns = pd.Index([self._names[int(j)] for j in table.column_names])
        frame.index, frame.attrs = pd.Index(lines, name="line"), attrs
        return frame

    def _columns(self, table: pa.Table, parsed: dict[int, plain.Parsed]) -> list[Texts]:
        """Each column's values if its forms so far allow them, and else its text."""
        return [self._column(j, texts, parsed.get(j)) for j, texts in enumerate(table.columns)]

    def _column(self, j: int, texts: Texts, parsed: plain.Parsed | None) -> Texts:
        if self._request.is_verbatim(self._names[j]):
            return pc.ascii_ltrim(texts, " ")
        if not self._forms[j]:
            return parsed.texts if parsed and parsed.values is None else plain.without_gaps(texts)
        values = (parsed or plain.parse(texts)).values
        assert values is not None
        return values

    def _data_rows(self, warn: bool) -> Iterator[Rows]:
        """Tables of text without blank rows, repeated headers and footers, each with its rows' lines."""
        skipped, last_line = layout.Skipped("line"), 0
        with open_text(self._path, self._encoding) as file:
            file.read(self._head_length)
            blocks = Blocks(file, self._splitter, len(self._names), self._first_rows, self._first_line)
            rows = (self._without_skipped(*block, skipped) for block in blocks)
            for table, lines in _without_footer(rows, skipped):
                last_line = lines.max(initial=last_line)
                yield table, lines
        if warn:
            skipped.warn(last_line)
            if strays := blocks.stray_lines:
                others = f" and {len(strays) - 1:,} more" if len(strays) > 1 else ""
                message = f"A quote in line {strays[0]}{others} encloses no cell, and is read as text."
                warnings.warn(message, StableLearnWarning, stacklevel=2)

    def _without_skipped(self, table: pa.Table, lines: np.ndarray, skipped: layout.Skipped) -> Rows:
        # A row to skip holds only filler and names. One full column clears every other row at little cost.
        words = pa.array(["", *(cell.strip(layout.FILLER) for cell in self._header.cells)])
        suspects = np.arange(len(table))
        for j in range(table.num_columns - 1, 0 if table.num_columns > 1 else -1, -1):
            texts = table.column(j) if len(suspects) == len(table) else table.column(j).take(suspects)
            is_word = pc.is_in(pc.utf8_trim(texts, layout.FILLER), words)
            suspects = suspects[pc.or_(is_word, texts.is_null()).to_numpy()]
            if not suspects.size:
                return table, lines
        is_data = np.ones(len(table), dtype=bool)
        for at, row in zip(suspects.tolist(), _as_rows(table.take(suspects)), strict=True):
            is_data[at] = not skipped.take(row, lines[at], self._header)
        return table.filter(is_data), lines[is_data]


def _without_footer(batches: Iterable[Rows], skipped: layout.Skipped) -> Iterator[Rows]:
    """Hold each batch back until one follows that is long enough to judge a footer by."""
    held: Rows | None = None
    for table, lines in batches:
        if held is not None and len(held[0]):
            if len(table) >= layout.FOOT_ROWS:
                yield held
            else:
                table, lines = pa.concat_tables([held[0], table]), np.concatenate([held[1], lines])
        held = table, lines
    if held is not None and len(held[0]):
        table, lines = held
        n_rows = len(table)
        if layout.footer_label(_as_rows(table.slice(n_rows - 1))[0]) is not None:
            foot = _as_rows(table.slice(max(n_rows - layout.FOOT_ROWS, 0)))
            n_rows -= skipped.take_footer(foot, lines[-len(foot) :].tolist())
        yield table.slice(0, n_rows), lines[:n_rows]


def _as_rows(table: pa.Table) -> list[layout.Row]:
    return list(zip(*([cell or "" for cell in texts.to_pylist()] for texts in table.columns), strict=True))


def _all_blank(texts: Texts) -> bool:
    return not pc.max(pc.binary_length(pc.utf8_trim_whitespace(texts))).as_py()


def _may_have_cut_numbers(text: str) -> bool:
    """Whether each row's extra cell may come from an unquoted 12,5 or 1,234.5, and not from a row label."""
    pattern = r"\d,\d{3}(?:\.|,|$)" if re.search(r"\d\.\d", text) else r"\d,\d"
    lines = text.splitlines()[: layout.TOP_ROWS]
    return all(re.search(pattern, line) and not line.startswith('"') for line in lines if line)


def _refuse_other_formats(text: str) -> None:
    # ARFF starts with comments.
    first = next((line.strip() for line in text.splitlines() if line.strip() and line[0] != "%"), "")
    for start, name in _OTHER_TEXT.items():
        if first.lower().startswith(start):
            raise unread_format(name)


def unread_format(name: str) -> ValueError:
    return ValueError(f"the {name} format is not read. Save the table as CSV, xlsx or Parquet")
