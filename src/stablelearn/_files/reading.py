"""Read a user's table from a CSV, TSV, xlsx or Parquet file, whole or in batches."""

import errno
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from stablelearn._files.delimited import TextFile, unread_format
from stablelearn._files.parquet import Dataset, parquet_files
from stablelearn._files.request import Request
from stablelearn._tables.declaring import declare

_SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_FORMATS = {
    ".arff": "ARFF", ".dta": "Stata", ".sav": "SPSS", ".sas7bdat": "SAS", ".xpt": "SAS", ".mat": "MATLAB",
    ".rds": "R data", ".rda": "R data", ".rdata": "R data", ".json": "JSON", ".jsonl": "JSON",
    ".feather": "Feather", ".arrow": "Arrow", ".orc": "ORC", ".avro": "Avro", ".h5": "HDF5", ".pkl": "pickle",
    ".npy": "NumPy", ".npz": "NumPy", ".sqlite": "SQLite", ".tar": "tar", ".tgz": "tar", ".7z": "7z",
}  # fmt: skip
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")


def read_table(
    path: str | os.PathLike[str],
    *,
    verbatim: Collection[str] = (),
    categories: Collection[str] = (),
    numbers: Collection[str] = (),
    header: bool | None = None,
    encoding: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file, or a folder of Parquet files, as the command line does.

    Parameters
    ----------
    path : path-like
        The file. Its compression, separator, encoding, title rows and blank rows are found without help.
    verbatim : collection of str
        Columns of a text file to keep exactly as written, such as ids and labels.
    categories, numbers : collection of str
        Columns to `declare` categories or numbers.
    header : bool, optional
        Whether the first row names the columns. Without a header they are "column 1", "column 2" and so on.
        By default a first row that looks like data is an error.
    encoding : str, optional
        Of a text file that is not UTF-8, UTF-16 or Windows-1252.
    decimal : {"point", "comma"}, optional
        The decimal mark, where the cells do not show it.
    date_order : {"day-first", "month-first"}, optional
        How to read 01/02/2024, where no date in the file shows it.
    sheet : str, optional
        The sheet of a workbook; by default the first visible one that holds a table.

    Returns
    -------
    pandas.DataFrame
        Indexed by the file's line or row numbers, or by the named index that pandas saved in Parquet. Cells
        such as "1.234,5" stay text, for a model's schema to read.
    """
    as_written = [name for names in (verbatim, categories) for name in _as_list(names)]
    request = Request(
        verbatim=as_written,
        needed=_as_list(numbers),
        header=header,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        sheet=sheet,
    )
    table = read_whole(Path(path), request)
    refuse_namesakes(table.columns.tolist(), table.columns)
    return declare(table, categories=categories, numbers=numbers) if categories or numbers else table


def _as_list(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def refuse_namesakes(names: list[str], used: Collection[str]) -> None:
    """A column that is `used` must be the only one of its name."""
    counts = Counter(names)
    for name in used:
        if counts[name] > 1:
            raise ValueError(f"{counts[name]} columns are named {name!r}. Give each its own name.")


def read_whole(path: Path, request: Request) -> pd.DataFrame:
    """All rows of a file. A table without rows is an error."""
    (table,) = _frames(path, request, whole=True)
    return table


def read_batches(path: Path, request: Request) -> Iterator[pd.DataFrame]:
    """The rows of `read_whole`, in batches of bounded size."""
    return _frames(path, request, whole=False)


def read_sample(
    path: Path, request: Request, size: int, wanted: Callable[[pd.DataFrame], np.ndarray] | None = None
) -> tuple[pd.DataFrame, int]:
    """At most `size` rows drawn evenly from the whole file, in bounded memory, and the file's row count.

    With `wanted`, which marks some of a batch's rows, the file counts as having only those.
    """
    rng = np.random.default_rng(0)
    kept: list[pd.DataFrame] = []
    tickets, n_rows = np.empty(0), 0
    for batch in read_batches(path, request):
        batch = batch if wanted is None else batch[wanted(batch)]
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


def _frames(path: Path, request: Request, whole: bool) -> Iterator[pd.DataFrame]:
    with naming_the_file(path):
        is_empty = True
        for frame in _read(path, request, whole):
            if len(frame):
                is_empty = False
                yield frame
        if is_empty:
            raise ValueError("it has no rows of data")


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    """Turn what is wrong with a file into a sentence about it."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path} as {getattr(error, 'encoding', 'text')}. Name its encoding with "
            "--encoding, such as --encoding cp1252."
        ) from None
    except (ValueError, LookupError) as error:
        # The only lookup that a user can fail is that of an encoding.
        if isinstance(error, IndexError | KeyError):
            raise
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def _read(path: Path, request: Request, whole: bool) -> Iterator[pd.DataFrame]:
    source: Dataset | TextFile
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower() if suffix in _COMPRESSED_SUFFIXES else suffix
    if parquet_files(path):
        source = Dataset.open(path, request)
    elif not path.is_file():
        raise ValueError("it is neither an ordinary file nor a folder of Parquet files")
    elif inner in _OTHER_FORMATS:
        raise unread_format(_OTHER_FORMATS[inner])
    elif suffix in _SHEET_SUFFIXES:
        from stablelearn._files.workbook import read_sheet

        return iter([read_sheet(path, request)])
    else:
        source = TextFile(path, request)
    return source.whole() if whole else source.batches()
