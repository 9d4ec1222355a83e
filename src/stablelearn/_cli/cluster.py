"""Work through Parquet files on a Dask cluster. Its workers read them just as this process would."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import dask
import dask.dataframe as dd
import pandas as pd
from distributed import Client

from stablelearn._files.parquet import Dataset, Part, parquet_files
from stablelearn._files.reading import naming_the_file
from stablelearn._files.request import Request

Result = TypeVar("Result")
PARTS_AT_ONCE = 8


class ClusterTable:
    """The parts of a Parquet table, with the notation that all of them settle."""

    def __init__(self, dataset: Dataset) -> None:
        self._parts, self._columns = dataset.parts, dataset.columns
        self.n_parts = len(self._parts)
        self._attrs = dataset.settle(
            dask.compute(*map(dask.delayed(self._columns.evidence), self._wrapped()))
        )
        # The columns, without rows.
        self.empty = self._columns.frame(self._columns.schema.empty_table(), 1, self._attrs)

    def _wrapped(self) -> list:
        return [dask.delayed(part, traverse=False) for part in self._parts]

    def each(
        self, compute: Callable[[pd.DataFrame], Result], names: list[str] | None = None
    ) -> Iterator[Result]:
        """`compute` of each part's rows, in order, gathered a few at a time."""
        shared = dask.delayed(partial(_apply, self._reader(names), compute), traverse=False)
        tasks = [dask.delayed(_call)(shared, part) for part in self._wrapped()]
        for start in range(0, len(tasks), PARTS_AT_ONCE):
            yield from dask.compute(*tasks[start : start + PARTS_AT_ONCE])

    def frame(self, prepare: Callable[[pd.DataFrame], pd.DataFrame]) -> dd.DataFrame:
        """A Dask frame of `prepare` of each part's rows."""
        task = partial(_apply, self._reader(None), prepare)
        return dd.from_map(task, self._parts, meta=prepare(self.empty), enforce_metadata=False)

    def _reader(self, names: list[str] | None) -> Callable[[Part], pd.DataFrame]:
        return partial(self._columns.read, attrs=self._attrs, names=names)


def _apply(
    read: Callable[[Part], pd.DataFrame], compute: Callable[[pd.DataFrame], Result], part: Part
) -> Result:
    return compute(read(part))


def _call(function: Callable[[Part], Result], part: Part) -> Result:
    return function(part)


@contextmanager
def on_cluster(path: Path, scheduler: str, request: Request) -> Iterator[ClusterTable]:
    """Parquet files, to be computed by `scheduler`, or by this process if that is "local"."""
    with naming_the_file(path):
        if not parquet_files(path):
            raise ValueError("--scheduler needs a Parquet file or a folder of them")
        dataset = Dataset.open(path, request)
        if not dataset.parts:
            raise ValueError("it has no rows of data")
    with ExitStack() as stack:
        # Dask would turn every column of objects, such as times and decimals, into text.
        stack.enter_context(dask.config.set({"dataframe.convert-string": False}))
        if scheduler != "local":
            try:
                stack.enter_context(Client(scheduler, timeout="10s"))
            except OSError:
                raise ValueError(f"No Dask scheduler answers at {scheduler}.") from None
        yield ClusterTable(dataset)
