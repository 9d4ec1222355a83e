"""Cut delimited text into rows of cells, and know the line on which each row starts.

pyarrow parses the text. It takes only rows of one width, and lets a stray quote swallow the lines after it,
so any line that is not plainly regular is first read here and written again.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TextIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from stablelearn._files import layout
from stablelearn._tables.cells import read_numbers

SPACES = " "
# How far a quote's end is looked for, in characters.
LONGEST_CELL = 2**24
_NO_CLOSING_QUOTE = re.compile(r'(?:[^"]++|"")*+\Z')
_ESCAPE = re.compile(r'\\(["\\])')

# Cells as text, and the line on which each row starts.
Rows: TypeAlias = tuple[pa.Table, np.ndarray]


class Record(NamedTuple):
    """A row's cells, where the next row starts, and its cells that have a stray or an escaped quote."""

    cells: list[str]
    end: int
    n_strays: int
    n_escaped: int


class Splitter:
    """Reads rows from text that ends in a line feed. A space as separator stands for any run of them."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        mark = re.escape(separator)
        padding = "" if separator == SPACES else " *+"
        # A quote within a quoted cell is doubled or, as R's write.table does it, escaped.
        quoted = rf'"((?:[^"]++|"")*+)"{padding}(?=[{mark}\n])|"((?:[^"\\]++|\\.)*+)"{padding}(?=[{mark}\n])'
        ending = r" *+\n| " if separator == SPACES else rf"[{mark}\n]"
        self._cell = re.compile(rf" *+(?:{quoted}|([^{mark}\n]*+))({ending})", re.DOTALL)

    def record(self, text: str, start: int, width: int | None = None) -> Record:
        """The row at `start`. It runs over several lines only if that makes more sense than a stray quote."""
        line_end = text.index("\n", start) + 1
        if self.separator != SPACES and text.find('"', start, line_end) < 0:
            cells = text[start : line_end - 1].split(self.separator)
            return Record([cell.lstrip(" ") for cell in cells], line_end, 0, 0)
        alone = self._read(text, start, line_end)
        if not alone.n_strays and not alone.n_escaped:
            return alone
        joined = self._read(text, start, len(text))
        if joined.end > line_end and len(alone.cells) == (width or len(alone.cells)):
            is_misshapen = width is not None and len(joined.cells) > width
            if is_misshapen or self._are_rows(text, line_end, joined.end, alone.cells):
                return alone
        return joined

    def _read(self, text: str, at: int, stop: int) -> Record:
        cells, n_strays, n_escaped = [], 0, 0
        while found := self._cell.match(text, at, stop):
            doubled, escaped, bare, ending = found.groups()
            if bare is not None:
                n_strays += bare.startswith('"')
                cells.append(bare)
            elif doubled is not None:
                cells.append(doubled.replace('""', '"'))
            else:
                n_escaped += 1
                cells.append(_ESCAPE.sub(r"\1", escaped))
            at = found.end()
            if ending.endswith("\n"):
                break
        return Record(cells, at, n_strays, n_escaped)

    def _are_rows(self, text: str, at: int, stop: int, model: list[str]) -> bool:
        """Whether most lines of a supposed cell are whole rows, with numbers where `model` has them."""
        rows: list[Record] = []
        while at < stop and len(rows) < layout.TOP_ROWS:
            rows.append(row := self._read(text, at, text.index("\n", at) + 1))
            start, at = at, row.end
            if text[start:at].isspace():
                rows.pop()
        whole = [row.cells for row in rows if len(row.cells) == len(model) > 1]
        if 2 * len(whole) <= len(rows):
            return False
        values = read_numbers([cell for row in [model, *whole] for cell in row]).values
        own, *others = ~np.isnan(values.reshape(-1, len(model)))
        if own.any():
            return bool(np.mean([row[own] for row in others]) >= 0.5)
        # A real cell's last line goes on with the numbers that its first line lacks.
        if others[-1].any() and not np.any(others[:-1]):
            return False
        # With only words to go by: prose has a space after its commas.
        return self.separator == "\t" or f"{self.separator} " not in text[start:at]

    def top_rows(self, text: str, most: int) -> list[Record]:
        rows: list[Record] = []
        while len(rows) < most and (at := rows[-1].end if rows else 0) < len(text):
            rows.append(self.record(text, at))
        return rows


def find_separator(text: str) -> str:
    """The separator that cuts most lines into one same number of cells."""
    # Library sniffers want every line alike: one title, or decimal commas beside semicolons, misleads them.

    def agreement(separator: str) -> float:
        if separator not in text:
            return 0
        rows = [row for row in Splitter(separator).top_rows(text, layout.TOP_ROWS) if any(row.cells)]
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and not row.n_strays)
        # One column of names such as New York has spaces too, but not in its header.
        if not widths or (separator == SPACES and len(rows[0].cells) < 2):
            return 0
        return max(widths.values()) / len(rows)

    shares = {separator: agreement(separator) for separator in "\t;,|"}
    best = max(shares, key=shares.__getitem__)
    if shares[best] < 0.5 and agreement(SPACES) > max(0.5, shares[best]):
        return SPACES
    return best if shares[best] else ","


def too_many_cells(line: int, width: int) -> ValueError:
    return ValueError(
        f"line {line} has more cells than the header's {width}; quote any cell that holds the separator"
    )


def read_block(file: TextIO, size: int) -> str:
    """About `size` characters, up to the end of a line."""
    text = file.read(size) + file.readline()
    return text if not text or text.endswith("\n") else f"{text}\n"


class Blocks:
    """The rest of a file as tables of text, in which an empty cell is null, each with its rows' lines."""

    def __init__(self, file: TextIO, splitter: Splitter, width: int, text: str, line: int) -> None:
        self._file, self._splitter, self._width, self._text, self._line = file, splitter, width, text, line
        self.stray_lines: list[int] = []
        mark = re.escape(splitter.separator)
        bare = rf'[^" {mark}\n][^{mark}\n]*{"" if splitter.separator == SPACES else "|"}'
        # In regular text every quote encloses a whole cell, and no space pads a cell's start.
        cell, one_line_cell = (rf'(?:"(?:[^"{ends}]|"")*"|{bare})' for ends in ("", "\n"))
        self._regular_block = rf"\A(?:{cell}(?:{mark}{cell})*\n)*\z"
        self._regular_line = re.compile(rf"{one_line_cell}(?:{mark}{one_line_cell}){{{width - 1}}}\n")

    def __iter__(self) -> Iterator[Rows]:
        size = layout.batch_rows(self._width) * self._width * layout.CELL_CHARACTERS
        while text := self._text + (read_block(self._file, size) if len(self._text) < size else ""):
            cut = text.find("\n", size + size // 2) + 1 or len(text)
            text, self._text = text[:cut], text[cut:]
            if (rows := self._parse_if_regular(text)) is None:
                text, lines = self._regularize(text)
                rows = self._parse(text.encode(), has_line_breaks=True), lines
            yield rows

    def _parse_if_regular(self, text: str) -> Rows | None:
        data, has_quotes = text.encode(), '"' in text
        if has_quotes or self._splitter.separator == SPACES:
            whole = pa.scalar(data, pa.large_binary())
            if not pc.match_substring_regex(whole, self._regular_block).as_py():
                return None
        try:
            table = self._parse(data, has_line_breaks=has_quotes)
        except pa.ArrowInvalid:
            return None
        heights = np.ones(len(table), dtype=int)
        if has_quotes and data.count(b"\n") > len(table):
            for texts in table.columns:
                if any(b"\n" in chunk.buffers()[2].to_pybytes() for chunk in texts.chunks):
                    breaks = pc.count_substring(texts, "\n").fill_null(0).to_numpy()
                    # Two stray quotes also make a cell of many lines, but it holds a row's separators.
                    n_separators = pc.count_substring(texts.filter(breaks > 0), self._splitter.separator)
                    if pc.max(n_separators).as_py() >= self._width - 1:
                        return None
                    heights += breaks
        lines = self._line + np.cumsum(heights) - heights
        self._line += int(heights.sum())
        return table, lines

    def _parse(self, data: bytes, has_line_breaks: bool) -> pa.Table:
        names = [str(j) for j in range(self._width)]
        # Threads each take a block. A row that is longer than one fails, and is tried again as irregular.
        block_size = len(data) + 1 if has_line_breaks else len(data) // pa.cpu_count() + 2**16
        return csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=names, block_size=block_size),
            csv.ParseOptions(
                delimiter=self._splitter.separator,
                newlines_in_values=has_line_breaks,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _regularize(self, text: str) -> tuple[str, np.ndarray]:
        """The rows that start in `text`, each with the header's number of cells, and their lines."""
        rows, lines = [], []
        at, stop = 0, len(text)
        separator = self._splitter.separator
        is_regular = self._regular_line.match
        while at < stop:
            lines.append(self._line)
            if found := is_regular(text, at):
                rows.append(found[0])
                at, self._line = found.end(), self._line + 1
                continue
            record = self._splitter.record(text, at, self._width)
            is_open = record.n_strays or record.n_escaped
            if is_open and len(text) - at < LONGEST_CELL and (more := self._more_for(text, record)):
                text += more
                lines.pop()
                continue
            cells = self._fitted(record)
            rows.append(separator.join(['"' + cell.replace('"', '""') + '"' for cell in cells]) + "\n")
            at, self._line = record.end, self._line + text.count("\n", at, record.end)
        self._text = text[at:] + self._text
        return "".join(rows), np.array(lines)

    def _more_for(self, text: str, record: Record) -> str:
        """The text that follows, if the record's quote may yet close in it."""
        if not _NO_CLOSING_QUOTE.match(text, record.end):
            return ""
        more, self._text = self._text or read_block(self._file, len(text)), ""
        return more

    def _fitted(self, record: Record) -> list[str]:
        """A short row ends in gaps. A long one, or a stray quote in one that is not whole, is an error."""
        cells, width = record.cells, self._width
        is_long = any(cell.strip() for cell in cells[width:])
        if record.n_strays and (is_long or len(cells) < width):
            raise ValueError(f"a quote opens in line {self._line} and is not closed at the end of its cell")
        if is_long:
            raise too_many_cells(self._line, width)
        if record.n_strays:
            self.stray_lines.append(self._line)
        return cells[:width] + [""] * (width - len(cells))
