"""Open the table that the user named."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stablelearn._batches.evidence import MAX_ROWS
from stablelearn._batches.labelled import MAX_LABELS
from stablelearn._cli.options import Reading, typed_names
from stablelearn._core.types import Estimator, Table
from stablelearn._files.labels import encoded_labels
from stablelearn._files.reading import read_sample
from stablelearn._files.request import Request
from stablelearn._tables.columns import CATEGORY
from stablelearn._tables.names import find_column
from stablelearn._tables.schema import Schema


def target_name(model: Estimator, typed: str | None) -> str:
    if (name := typed or model.target_.name) is None:
        raise ValueError("This model does not know its target's name. Name the labels' column with --target.")
    return name


def column(table: pd.DataFrame, name: str, option: str) -> pd.Series:
    """The column that an option names."""
    try:
        return table.iloc[:, find_column(table.columns.tolist(), name)]
    except ValueError as error:
        raise ValueError(f"{option}: {error}") from None


def features(model: Estimator, table: pd.DataFrame, others: Sequence[Hashable]) -> pd.DataFrame:
    """The table for a model. One that was fitted on an array goes by position, and must not see `others`."""
    return table if model.schema_.by_name else table.drop(columns=list(others))


def request_for(
    schema: Schema, reading: Reading, keep: Sequence[str] = (), whole_names: Sequence[str] = ()
) -> Request:
    """How to read new rows for a model: its categories as written, since 3.10 need not be 3.1."""
    categories = [name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind == CATEGORY]
    return Request(
        verbatim=[*typed_names(keep), *whole_names, *categories],
        needed=[schema.names[j] for j in np.flatnonzero(schema.used)],
        names=list(map(str, schema.names)),
        **vars(reading),
    )


def rows_to_judge(model: Estimator, path: Path, reading: Reading) -> tuple[Table, int]:
    """The batch that `check` and `adapt` look at, and how many rows it stands for."""
    return read_sample(path, request_for(model.schema_, reading), MAX_ROWS)


def labelled_batch(model: Estimator, path: Path, reading: Reading, target: str) -> tuple[Table, np.ndarray]:
    """The batch for `adapt`, and its labels with gaps. A long file's labelled rows are sampled apart."""
    request = request_for(model.schema_, reading, whole_names=[target])

    def codes(table: pd.DataFrame) -> np.ndarray:
        return encoded_labels(column(table, target, "--target"), model.target_)

    table, n_rows = read_sample(path, request, MAX_ROWS)
    if n_rows > len(table):
        labelled, _ = read_sample(path, request, MAX_LABELS, lambda batch: ~np.isnan(codes(batch)))
        table = pd.concat([table[np.isnan(codes(table))], labelled])
    y, labels = codes(table), np.full(len(table), None)
    labels[~np.isnan(y)] = model.target_.labels_of(y[~np.isnan(y)])
    return features(model, table, [column(table, target, "--target").name]), labels
