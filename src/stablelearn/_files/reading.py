"""Read a user's table from a CSV, TSV, xlsx or Parquet file, whole or in batches."""

import csv
import errno
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator
from itertools import repeat, takewhile
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from stablelearn._core.output import listing
from stablelearn._core.progress import track
from stablelearn._files import layout
from stablelearn._files.delimited import delimited_batches
from stablelearn._tables.cells import DAY_FIRST, MONTH_FIRST, is_local_date, read_dates
from stablelearn._tables.columns import DATE_ORDER, DECIMAL
from stablelearn._tables.names import name_key

_SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_VECTOR_ROWS = 2048  # DuckDB hands out rows in vectors of this size
_MARKS = {"point": ".", "comma": ",", None: None}


def read_table(
    path: str | os.PathLike[str],
    *,
    verbatim: Collection[str] = (),
    encoding: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file, or a folder of Parquet files, as the command line does.

    Parameters
    ----------
    path : path-like
        The file. Its separator, encoding, title rows and blank rows are found without help.
    verbatim : collection of str
        Columns of a text file to keep exactly as written, such as ids and labels.
    encoding : str, optional
        Of a text file that is not UTF-8, UTF-16 or Windows-1252.
    decimal : {"point", "comma"}, optional
        The decimal mark, where the cells do not show it.
    date_order : {"day-first", "month-first"}, optional
        How to read 01/02/2024, where no date in the file shows it.
    sheet : str, optional
        The sheet of a workbook; by default the first that holds a table.

    Returns
    -------
    pandas.DataFrame
        Indexed by the file's line or row numbers. Cells such as "1.234,5" stay text, for a model's schema
        to read.
    """
    return _join(list(read_batches(path, verbatim, encoding, decimal, date_order, sheet, whole=True)))


def read_sample(path: str | os.PathLike[str], size: int, **options: Any) -> tuple[pd.DataFrame, int]:
    """At most `size` rows drawn evenly from the whole file, in bounded memory, and the file's row count."""
    rng = np.random.default_rng(0)
    kept: list[pd.DataFrame] = []
    tickets, n_rows = np.empty(0), 0
    for batch in read_batches(path, **options):
        n_rows += len(batch)
        drawn = rng.random(len(batch))
        if len(tickets) == size:
            wins = drawn < tickets.max()
            batch, drawn = batch[wins], drawn[wins]
        kept.append(batch)
        tickets = np.concatenate([tickets, drawn])
        if len(tickets) > size:
            rows = np.sort(np.argpartition(tickets, size)[:size])
            kept, tickets = [_join(kept).iloc[rows]], tickets[rows]
    return _join(kept), n_rows


def _join(batches: list[pd.DataFrame]) -> pd.DataFrame:
    if len(batches) == 1:
        return batches[0]
    table = pd.concat(batches)
    table.attrs = batches[-1].attrs
    return table


def read_batches(
    path: str | os.PathLike[str],
    verbatim: Collection[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    whole: bool = False,
) -> Iterator[pd.DataFrame]:
    """The rows of `read_table` in batches of bounded size. A table without rows is an error.

    With `whole`, a text file is one batch, which pandas reads on several cores.
    """
    if decimal not in _MARKS:
        raise ValueError(f"decimal must be 'point' or 'comma', not {decimal!r}.")
    if date_order not in (None, DAY_FIRST, MONTH_FIRST):
        raise ValueError(f"date_order must be {DAY_FIRST!r} or {MONTH_FIRST!r}, not {date_order!r}.")
    file = Path(path)
    if not file.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    wanted = {name_key(name) for name in ([verbatim] if isinstance(verbatim, str) else verbatim)}
    n_rows = 0
    try:
        for batch in _batches(
            file, lambda name: name_key(name) in wanted, encoding, _MARKS[decimal], sheet, whole
        ):
            if len(batch):
                n_rows += len(batch)
                if date_order := date_order or _date_order(batch):
                    batch.attrs[DATE_ORDER] = date_order
                if decimal:
                    batch.attrs[DECIMAL] = _MARKS[decimal]
                yield batch
        if not n_rows:
            raise ValueError("it has no rows of data")
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path} as {getattr(error, 'encoding', encoding)}. Name its encoding with "
            "--encoding, such as --encoding cp1252."
        ) from None
    except (ValueError, LookupError, csv.Error) as error:
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def parquet_files(path: Path) -> list[Path]:
    """The Parquet files that `path` stands for: itself, or those under it, with part.2 before part.10."""
    found = path.rglob("[!._]*") if path.is_dir() else [path]
    files = [file for file in found if file.suffix.lower() in _PARQUET_SUFFIXES and file.is_file()]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _batches(
    path: Path,
    is_verbatim: Callable[[str], bool],
    encoding: str | None,
    decimal: str | None,
    sheet: str | None,
    whole: bool,
) -> Iterator[pd.DataFrame]:
    if files := parquet_files(path):
        return _parquet_batches(files, path.name)
    if not path.is_file():
        raise ValueError("it is neither an ordinary file nor a folder of Parquet files")
    if path.suffix.lower() in _SHEET_SUFFIXES:
        return iter([_read_sheet(path, sheet)])
    return delimited_batches(path, is_verbatim, encoding, decimal, whole)


def _connect() -> Any:
    """A DuckDB connection that never downloads anything and draws no progress bar of its own."""
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _parquet_batches(files: list[Path], title: str) -> Iterator[pd.DataFrame]:
    import duckdb

    try:
        with _connect() as connection:
            # Reading ahead holds several row groups at once, and is no faster from a local disk.
            connection.execute("SET disable_parquet_prefetching = true; SET read_ahead_depth = 0")
            source = "FROM read_parquet(?, union_by_name = true)"
            paths = [[glob.escape(str(file)) for file in files]]
            (n_rows,) = connection.execute(f"SELECT count(*) {source}", paths).fetchone()
            result = connection.execute(source, paths)
            names = [name for name, *_ in result.description if not name.startswith("__index_level_")]
            n_vectors = layout.batch_rows(len(names)) // _VECTOR_ROWS + 1
            chunks = map(result.fetch_df_chunk, repeat(n_vectors))
            first = 1
            for chunk in track(
                takewhile(len, chunks), f"Reading {title}", n_rows // (n_vectors * _VECTOR_ROWS) + 1
            ):
                chunk.index = pd.RangeIndex(first, first + len(chunk), name="row")
                first += len(chunk)
                yield chunk[names]
    except duckdb.Error as error:
        raise ValueError(f"it is damaged, or not Parquet ({str(error).splitlines()[0]})") from None


def _read_sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"it has no sheet {sheet!r}, only {listing(book.sheet_names, 30)}")
        tops = (
            book.load_sheet(name, header_row=None, skip_rows=0, n_rows=layout.TOP_ROWS, dtypes="string")
            for name in ([sheet] if sheet else book.sheet_names)
        )
        top = next(tops)
        if min(top.width, top.height) < 2:  # a cover sheet
            top = next((other for other in tops if min(other.width, other.height) > 1), top)
        if not top.width:
            raise ValueError("it is empty")
        with _connect() as connection:
            rows = [[cell or "" for cell in row] for row in connection.from_arrow(top).fetchall()]
            header = layout.find_header(rows)
            names = layout.header_names(rows[header], rows[header + 1 :])
            body = book.load_sheet(top.name, header_row=None, skip_rows=header + 1, schema_sample_rows=None)
            table = connection.from_arrow(body).df()
    except fastexcel.FastExcelError as error:
        raise ValueError(f"it is damaged, or not a workbook ({str(error).splitlines()[0]})") from None
    table = table.iloc[:, list(names)].set_axis(list(names.values()), axis=1)
    table.index = pd.RangeIndex(header + 2, header + 2 + len(table), name="row")
    # A workbook holds every number as a float, but an id or a label of 7 must not come back as 7.0.
    whole = [name for name, cells in table.select_dtypes(float).items() if _is_whole(cells.dropna())]
    return layout.data_rows(table.astype(dict.fromkeys(whole, "Int64")))


def _is_whole(values: pd.Series) -> bool:
    return bool(((values % 1 == 0) & (values.abs() < 2**53)).all())


def _date_order(batch: pd.DataFrame) -> str | None:
    """The order of day and month that any column of the batch proves."""
    for name, dtype in batch.dtypes.items():
        has_dates = dtype.kind == "O" and any(map(is_local_date, batch[name].head(20)))
        if has_dates and (order := read_dates(batch[name].dropna().unique().tolist()).notation):
            return order
    return None
