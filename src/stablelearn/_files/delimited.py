"""Read CSV and TSV files."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import chardet
import pandas as pd

from stablelearn._core.progress import track
from stablelearn._files import layout
from stablelearn._tables.cells import decimal_mark
from stablelearn._tables.columns import DECIMAL

_HEAD_BYTES = 2**21
_HEAD_CELLS = 20_000
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# The common spellings of a gap. The schema knows them all; these only keep a column on pandas' fast path.
_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A"]


def delimited_batches(
    path: Path, is_verbatim: Callable[[str], bool], encoding: str | None, decimal: str | None, whole: bool
) -> Iterator[pd.DataFrame]:
    """The file's rows in batches, indexed by line, with plain numbers parsed and all else left as text."""
    with path.open("rb") as file:
        start = file.read(_HEAD_BYTES)
    encoding = (
        encoding or (chardet.detect(start, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)["encoding"])
    )
    if encoding is None:
        raise ValueError("it is not a CSV, TSV, xlsx or Parquet file")
    with path.open(encoding=encoding) as text:
        lines = text.readlines(_HEAD_BYTES)
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = list(islice(reader, layout.TOP_ROWS))
    header = layout.find_header(rows)
    width = len(rows[header])
    body = rows[header + 1 :] + list(islice(reader, _HEAD_CELLS // width))
    names = layout.header_names(rows[header], body)
    doubtful: set[int] = set()
    if decimal is None:
        # Between commas a point is a decimal point, unless some column proves otherwise.
        decimal, doubtful = decimal_mark(zip_longest(*body), "." if separator == "," else None)
    as_text = {j for j, name in names.items() if is_verbatim(name) or j in doubtful}

    batch_rows = layout.batch_rows(width)
    chunks = _parse(
        path,
        width,
        sep=separator,
        encoding=encoding,
        skiprows=header + 1,
        dtype=dict.fromkeys(as_text, object),
        decimal=decimal or ".",
        # The first column keeps its markers, so that a row of gaps differs from a blank row.
        na_values={j: [""] if j == 0 or j in as_text else _GAPS for j in range(width + 1)},
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=whole,
        chunksize=None if whole else batch_rows,
    )
    n_lines = len(lines) * path.stat().st_size / len(start)
    for chunk in track(chunks, f"Reading {path.name}", None if whole else int(n_lines / batch_rows) + 1):
        chunk.index = (chunk.index + header + 2).rename("line")
        if (spilled := chunk[width].dropna()).size:
            raise ValueError(_too_many_cells(spilled.index[0], width))
        batch = layout.data_rows(chunk[list(names)].set_axis(list(names.values()), axis=1))
        batch.attrs[DECIMAL] = decimal
        yield batch


def _parse(path: Path, width: int, **options: Any) -> Iterator[pd.DataFrame]:
    """Chunks of `width` columns, and a spare one that catches a line with a stray separator."""
    try:
        # The spare column reports the loss that a ParserWarning is about, and the schema reads mixed types.
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            chunks = pd.read_csv(path, names=range(width + 1), index_col=False, **options)
            first = chunks if isinstance(chunks, pd.DataFrame) else next(chunks, None)
        if first is chunks:
            yield first
        elif first is not None:
            with chunks:
                yield first
                yield from chunks
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise ValueError(_too_many_cells(found[1], width)) from None
        if found := re.search(r"inside string starting at row (\d+)", str(error)):
            raise ValueError(f"a quote opens in line {int(found[1]) + 1} and is never closed") from None
        raise


def _too_many_cells(line: object, width: int) -> str:
    return f"line {line} has more cells than the header's {width}; quote any cell that holds the separator"


def _separator(lines: list[str]) -> str:
    """The separator that cuts most lines into one same number of cells."""
    # Library sniffers want every line alike: one title, or decimal commas beside semicolons, misleads them.

    def agreement(separator: str) -> int:
        rows = islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), layout.TOP_ROWS)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    best = max("\t;,|", key=agreement)
    return best if agreement(best) else ","
