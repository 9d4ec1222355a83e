"""Read a Parquet file or a folder of them, in parts that this process and Dask workers read alike."""

import re
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from stablelearn._core.exceptions import StableLearnWarning
from stablelearn._core.output import listing
from stablelearn._core.progress import track
from stablelearn._files import layout
from stablelearn._files.request import Request
from stablelearn._tables.columns import CATEGORY
from stablelearn._tables.declaring import DECLARED
from stablelearn._tables.notation import Evidence, Survey, evidence_of, without_open_mark

_SUFFIXES = (".parquet", ".parq", ".pq")
_MAGIC = b"PAR1"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_FOLDER_COLUMN = pa.dictionary(pa.int32(), pa.string())
# A part is whole row groups of one file, up to about this many cells.
PART_CELLS = 2**23


def parquet_files(path: Path) -> list[Path]:
    """The Parquet files that `path` stands for: itself, or those under it, with part.2 before part.10."""
    if not path.is_dir():
        return [path] if path.is_file() and (path.suffix.lower() in _SUFFIXES or _has_magic(path)) else []
    files = [
        file
        for file in path.rglob("*")
        # Spark and Hive keep unfinished work under names such as _temporary.
        if not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
        and (file.suffix.lower() in _SUFFIXES or not file.suffix)
        and file.is_file()
        and (file.suffix or _has_magic(file))
    ]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _has_magic(file: Path) -> bool:
    with file.open("rb") as opened:
        start = opened.read(len(_MAGIC))
        opened.seek(-len(start), 2)
        return start == opened.read() == _MAGIC


class Part(NamedTuple):
    """Some row groups of a file, the number of their first row, and what folders such as plan=pro say."""

    file: Path
    row_groups: list[int]
    first_row: int
    folder_values: dict[str, str | None]


@dataclass(frozen=True)
class Columns:
    """The columns that every part is read with, and those among them that pandas saved as its index."""

    schema: pa.Schema
    index: list[str]

    def tables(self, part: Part, names: Sequence[str], n_rows: int | None = None) -> Iterator[pa.Table]:
        """The named columns of a part, whole or `n_rows` at a time."""
        with _opened(part.file) as file:
            stored = set(file.schema_arrow.names)
            present = [name for name in names if name in stored]
            if n_rows is None:
                yield self._conform(file.read_row_groups(part.row_groups, present), part, names)
                return
            for batch in file.iter_batches(n_rows, part.row_groups, present):
                yield self._conform(batch, part, names)

    def _conform(self, stored: pa.Table | pa.RecordBatch, part: Part, names: Sequence[str]) -> pa.Table:
        present = dict(zip(stored.column_names, stored.columns, strict=True))
        columns = []
        for name in names:
            kind = self.schema.field(name).type
            if name in present:
                cells = present[name]
            elif (value := part.folder_values.get(name)) is not None:
                cells = pa.repeat(value, len(stored))
            else:
                cells = pa.nulls(len(stored), kind)
            columns.append(cells if cells.type == kind else cells.cast(kind))
        return pa.table(columns, names=list(names))

    def evidence(self, part: Part) -> dict[Hashable, Evidence]:
        """What the part's text shows of its notation."""
        found: dict[Hashable, Evidence] = {}
        if names := [field.name for field in self.schema if _is_text(field.type)]:
            for table in self.tables(part, names, layout.batch_rows(len(names))):
                for name, evidence in _evidence(table).items():
                    found.setdefault(name, Evidence()).update(evidence)
        return found

    def frame(self, table: pa.Table, first_row: int, attrs: dict) -> pd.DataFrame:
        # An id beside a gap must not turn into a float.
        nullable = {
            kind: _nullable(kind) for kind in {cells.type for cells in table.columns if cells.null_count}
        }
        frame = table.to_pandas(date_as_object=False, types_mapper=nullable.get)
        frame.index = pd.RangeIndex(first_row, first_row + len(frame), name="row")
        frame = frame.set_index(self.index) if self.index else frame
        frame.attrs = attrs
        return frame

    def read(self, part: Part, attrs: dict, names: Sequence[str] | None = None) -> pd.DataFrame:
        (table,) = self.tables(part, self.schema.names if names is None else [*names, *self.index])
        return self.frame(table, part.first_row, attrs)


@dataclass(frozen=True)
class Dataset:
    """Parquet files as one table. As in pandas, the first file says which columns it has."""

    title: str
    parts: list[Part]
    columns: Columns
    request: Request

    @classmethod
    def open(cls, path: Path, request: Request) -> Self:
        parts, schemas, n_rows = [], [], 0
        for file in parquet_files(path):
            with _opened(file) as opened:
                schemas.append(opened.schema_arrow)
                sizes = [opened.metadata.row_group(at).num_rows for at in range(opened.num_row_groups)]
            values = _folder_values(file.relative_to(path).parts[:-1])
            starts = np.cumsum([0, *sizes])
            owners = starts[:-1] * len(schemas[-1]) // PART_CELLS
            for owner in np.unique(owners[np.flatnonzero(sizes)]):
                groups = np.flatnonzero(owners == owner).tolist()
                parts.append(Part(file.absolute(), groups, n_rows + int(starts[groups[0]]) + 1, values))
            n_rows += sum(sizes)
        return cls(path.name, parts, _columns(schemas, parts, request), request)

    def settle(self, evidence: Iterable[dict[Hashable, Evidence]]) -> dict:
        """The `attrs` of this table's frames, from the evidence of all its parts."""
        survey = Survey()
        for found in evidence:
            survey.add(found)
        attrs = without_open_mark(survey.settle(self.request.mark, self.request.date_order, usual=None))
        # Joining parts whose categories differ would lose the pandas type that says so.
        fields = self.columns.schema
        return attrs | {
            DECLARED: {field.name: CATEGORY for field in fields if pa.types.is_dictionary(field.type)}
        }

    def whole(self) -> Iterator[pd.DataFrame]:
        names = self.columns.schema.names
        parts = track(self.parts, f"Reading {self.title}", len(self.parts))
        if tables := [table for part in parts for table in self.columns.tables(part, names)]:
            table = pa.concat_tables(tables)
            yield self.columns.frame(table, 1, self.settle([_evidence(table)]))

    def batches(self) -> Iterator[pd.DataFrame]:
        attrs = self.settle(map(self.columns.evidence, self.parts))
        names, first_row = self.columns.schema.names, 1
        for part in track(self.parts, f"Reading {self.title}", len(self.parts)):
            for table in self.columns.tables(part, names, layout.batch_rows(len(names))):
                yield self.columns.frame(table, first_row, attrs)
                first_row += len(table)


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file, pre_buffer=False, buffer_size=2**20) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) is not None or isinstance(error, MemoryError):
            raise
        raise ValueError(f"{file.name} is damaged, or not Parquet ({str(error).splitlines()[0]})") from None


def _folder_values(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def _columns(schemas: list[pa.Schema], parts: list[Part], request: Request) -> Columns:
    kinds: dict[str, list[pa.DataType]] = {}
    saved_index = set()
    for schema in schemas:
        if len(set(schema.names)) < len(schema):
            raise ValueError("some of its columns have the same name")
        saved_index |= {
            name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)
        }
        for field in schema:
            if not _UNNAMED_INDEX.fullmatch(field.name) and field.type not in kinds.setdefault(
                field.name, []
            ):
                kinds[field.name].append(field.type)
    first = set(schemas[0].names)
    if later := [name for name in kinds if name not in first and not request.is_needed(name)]:
        message = f"Ignored {listing(later)}, which only some files have: the first file names the columns."
        warnings.warn(message, StableLearnWarning, stacklevel=2)
    fields = {name: _common_type(found) for name, found in kinds.items() if name not in later}
    for name, kind in fields.items():
        if request.is_verbatim(name) and pa.types.is_date(kind):
            fields[name] = pa.string()
    for part in parts:
        fields |= {name: _FOLDER_COLUMN for name in part.folder_values if name not in fields}
    return Columns(
        pa.schema(fields), [name for name in fields if name in saved_index and not request.is_needed(name)]
    )


def _common_type(kinds: list[pa.DataType]) -> pa.DataType:
    """The type that holds them all: a float for whole numbers and fractions, and text as a last resort."""
    if len(kinds) == 1:
        return pa.large_string() if pa.types.is_string_view(kinds[0]) else kinds[0]
    try:
        return pa.unify_schemas(
            [pa.schema({"": kind}) for kind in kinds], promote_options="permissive"
        ).types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.large_string()


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _evidence(table: pa.Table) -> dict[Hashable, Evidence]:
    columns = zip(table.column_names, table.columns, strict=True)
    return {name: evidence_of(cells) for name, cells in columns if _is_text(cells.type)}


def _nullable(kind: pa.DataType) -> pd.api.extensions.ExtensionDtype | None:
    if pa.types.is_integer(kind):
        return pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None
