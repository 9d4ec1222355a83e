"""Dask arrays and frames: encode them partition by partition, and predict lazily."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed

from stablelearn._core import limits
from stablelearn._core.arrays import is_dask, to_host
from stablelearn._core.blocks import Block, overview_size, sample_positions
from stablelearn._core.rearrange import stack, take_rows
from stablelearn._tables.cluster import ClusterRows, call_on_each, fetch_block, fetch_rows
from stablelearn._tables.schema import Schema
from stablelearn._tables.targets import as_labels, as_weights, encode_labels, refuse_no_weight
from stablelearn._tables.training import as_table


def partitioned_rows(
    X: Any, y: Any, sample_weight: Any, classes: np.ndarray | None, schema: Schema | None
) -> tuple[Schema, np.ndarray, ClusterRows]:
    """The schema, classes and rows of a Dask table. `y` and `sample_weight` may be partitioned in any way."""
    _check_table(X)
    tables, lengths = _measured(_partitions(X), X)
    if not tables:
        raise ValueError("The table has 0 rows; it needs some.")
    starts = (np.cumsum(lengths) - lengths).tolist()

    codes = call_on_each(partial(np.zeros, dtype=int), lengths.tolist())
    if y is not None:
        labels = call_on_each(as_labels, _aligned(y, lengths, "y"), starts)
        if classes is None:
            classes, _ = encode_labels(np.concatenate(dask.compute(*call_on_each(_distinct, labels))))
        codes = list(dask.persist(*call_on_each(partial(_codes, classes), labels)))
    assert classes is not None

    weights = call_on_each(np.ones, lengths.tolist())
    if sample_weight is not None:
        weights = call_on_each(as_weights, _aligned(sample_weight, lengths, "sample_weight"))
        refuse_no_weight(sum(dask.compute(*call_on_each(np.sum, weights))))

    positions = sample_positions(int(lengths.sum()), overview_size(X.shape[1]))
    raw = [delayed(Block)(*parts) for parts in zip(tables, codes, weights, strict=True)]
    table, *vectors = fetch_block(raw, lengths, positions)
    table = as_table(table)
    schema = schema or Schema.infer(table)
    overview = Block(schema.encode(table), *vectors)
    return (
        schema,
        classes,
        ClusterRows(call_on_each(partial(_encode, schema), raw, starts), lengths, overview),
    )


def sample_partitioned(values: Any, n_rows: int, size: int, name: str) -> np.ndarray:
    """The entries of a Dask vector at `sample_positions(n_rows, size)`."""
    return stack(fetch_rows(*_vector(values, n_rows, name), sample_positions(n_rows, size), take_rows))


def map_partitions(X: Any, compute: Callable[[Any], np.ndarray]) -> da.Array:
    """A lazy array of `compute(partition)`."""
    _check_table(X)
    # A row of gaps shows the result's shape and type, and raises at once if a column is missing.
    gaps = np.full((1, X.shape[1]), np.nan)
    example = compute(gaps if isinstance(X, da.Array) else pd.DataFrame(gaps, columns=X.columns))
    partitions = _partitions(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(partitions)
    results = call_on_each(partial(_unless_empty, compute, example[:0]), partitions)
    pieces = [
        da.from_delayed(result, (length, *example.shape[1:]), example.dtype)
        for result, length in zip(results, lengths, strict=True)
    ]
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _check_table(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but this Dask collection has {X.ndim} dimensions.")


def _partitions(collection: Any) -> list[Delayed]:
    if not isinstance(collection, da.Array):
        return collection.to_delayed()
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return collection.to_delayed().ravel().tolist()


def _measured(partitions: list[Delayed], collection: Any) -> tuple[list[Delayed], np.ndarray]:
    """The partitions that hold rows, and their lengths. Only an array can know them without a pass."""
    lengths = np.array(collection.chunks[0] if isinstance(collection, da.Array) else [np.nan])
    if np.isnan(lengths).any():
        lengths = np.array(dask.compute(*(partition.shape[0] for partition in partitions)))
    return [partitions[at] for at in np.flatnonzero(lengths)], lengths[lengths > 0]


def _vector(values: Any, n_rows: int, name: str) -> tuple[list[Delayed], np.ndarray]:
    """A vector's partitions, held by the workers so that it is read once, and their lengths."""
    if not is_dask(values):
        values = np.asarray(to_host(values))
        values = da.from_array(values, chunks=(2**18, *values.shape[1:]), name=False)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column, but it has {values.shape[1]}.")
    held = dask.persist(*call_on_each(np.ravel, _partitions(values)))
    partitions, lengths = _measured(list(held), values)
    if lengths.sum() != n_rows:
        raise ValueError(f"X and {name} have inconsistent numbers of rows: {n_rows} and {lengths.sum()}.")
    return partitions, lengths


def _aligned(values: Any, lengths: np.ndarray, name: str) -> list[Delayed]:
    """A vector cut into pieces of the given lengths."""
    partitions, own_lengths = _vector(values, lengths.sum(), name)
    own_starts = (np.cumsum(own_lengths) - own_lengths).tolist()
    pieces = []
    for stop, length in zip(np.cumsum(lengths).tolist(), lengths.tolist(), strict=True):
        first, last = np.searchsorted(own_starts, [stop - length, stop - 1], side="right") - 1
        pieces.append(delayed(_cut)(stop - length - own_starts[first], length, *partitions[first : last + 1]))
    return pieces


def _cut(start: int, length: int, *vectors: np.ndarray) -> np.ndarray:
    return (vectors[0] if len(vectors) == 1 else np.concatenate(vectors))[start : start + length]


def _distinct(labels: np.ndarray) -> np.ndarray:
    return pd.unique(labels)[: limits.CLASSES.most + 1]


def _codes(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return encode_labels(labels, classes)[1]


def _encode(schema: Schema, raw: Block, start: int) -> Block:
    try:
        return raw._replace(X=schema.encode(as_table(raw.X)))
    except ValueError as error:
        raise ValueError(f"In the partition that follows row {start:,}: {error}") from None


def _unless_empty(compute: Callable[[Any], np.ndarray], empty: np.ndarray, table: Any) -> np.ndarray:
    return compute(table) if table.shape[0] else empty
