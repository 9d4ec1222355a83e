"""Dask arrays and frames: encode them partition by partition, and predict lazily."""

from collections.abc import Callable
from functools import partial
from itertools import chain, compress, islice

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from scipy import sparse

from stablelearn._core import limits
from stablelearn._core.arrays import is_dask, to_host
from stablelearn._core.blocks import Block, overview_size, sample_positions
from stablelearn._core.rearrange import stack, take_rows
from stablelearn._core.types import Array, Table, Vector
from stablelearn._tables.cluster import ClusterRows, call_on_each, fetch_rows, select_rows
from stablelearn._tables.inference import learn_schema
from stablelearn._tables.inputs import as_table, as_weights, refuse_no_weight
from stablelearn._tables.outliers import collecting_wild_values, tame
from stablelearn._tables.repeats import row_hashes
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Classes, Target, as_labels, as_vector, is_categorical

# Comparing this many evenly spaced rows shows whether a shuffle delivered its pieces in another order.
PROBED_ROWS = 4096


def partitioned_set(
    X: Table,
    y: Vector,
    sample_weight: Vector,
    environment: Vector,
    groups: Vector,
    target: Target | None,
    schema: Schema | None,
) -> tuple[Schema, Target, ClusterRows, Array | None, Array | None]:
    """The fields of a `TrainingSet`, from a Dask table. The vectors may be partitioned in any way."""
    _check_table(X)
    given = {"y": y, "sample_weight": sample_weight, "environment": environment, "groups": groups}
    lazy = {name: _vector_partitions(values, name) for name, values in given.items() if values is not None}
    tables, lengths, vectors, table = _compute_together(X, lazy)
    starts = (np.cumsum(lengths) - lengths).tolist()

    encoded = call_on_each(partial(np.zeros, dtype=int), lengths.tolist())
    if y is not None:
        labels = call_on_each(as_labels, vectors["y"], starts)
        if target is None:
            found, counts = map(
                np.concatenate, zip(*dask.compute(*call_on_each(_distinct, labels)), strict=True)
            )
            target = Classes.of(found, counts, is_categorical(y))
        encoded = list(dask.persist(*call_on_each(target.encode, labels)))
    assert target is not None

    weights = call_on_each(np.ones, lengths.tolist())
    if sample_weight is not None:
        weights = call_on_each(as_weights, vectors["sample_weight"])
        refuse_no_weight(sum(dask.compute(*call_on_each(np.sum, weights))))
    environment, groups = (
        np.concatenate(dask.compute(*call_on_each(_interned, vectors[name]))) if name in vectors else None
        for name in ("environment", "groups")
    )

    positions = sample_positions(int(lengths.sum()), overview_size(X.shape[1]))
    raw = [delayed(Block)(*parts) for parts in zip(tables, encoded, weights, strict=True)]
    others = [stack(fetch_rows(vector, lengths, positions, take_rows)) for vector in (encoded, weights)]
    table = as_table(stack(table or fetch_rows(tables, lengths, positions, take_rows)))
    schema = schema or learn_schema(table, others[0])[0]
    overview = Block(tame(schema.encode(table), schema), *others)
    rows = ClusterRows(call_on_each(partial(_encode, schema), raw, starts), lengths, overview)
    return schema, target, rows, environment, groups


def computed_vectors(*vectors: Vector) -> list[Vector]:
    """Vectors in memory, from one computation, so that their rows stay together. None stays None."""
    lazy = [[] if values is None else _vector_partitions(values, "Each vector") for values in vectors]
    pieces = iter(dask.compute(*chain(*lazy)))
    return [np.concatenate(list(islice(pieces, len(parts)))) if parts else None for parts in lazy]


def map_partitions(X: Table, compute: Callable[[Table], np.ndarray]) -> Vector:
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


def _check_table(X: Table) -> None:
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but this Dask collection has {X.ndim} dimensions.")


def _partitions(collection: Table) -> list[Delayed]:
    # Optimised one by one, the columns and the labels of one join would each run a shuffle of their own.
    if not isinstance(collection, da.Array):
        return collection.to_delayed(optimize_graph=False)
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return collection.to_delayed(optimize_graph=False).ravel().tolist()


def _vector_partitions(values: Vector, name: str) -> list[Delayed]:
    if not is_dask(values):
        values = np.asarray(to_host(values))
        values = da.from_array(values, chunks=(2**18, *values.shape[1:]), name=False)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column, but it has {values.shape[1]}.")
    return call_on_each(as_vector, _partitions(values))


def _compute_together(
    X: Table, vectors: dict[str, list[Delayed]]
) -> tuple[list[Delayed], Array, dict[str, list[Delayed]], tuple[Table, ...]]:
    """The partitions that hold rows, their lengths, each vector cut to them, and maybe the overview's pieces.

    After a shuffle, each computation of a partition can give its rows in another order. So the workers keep
    the vectors, and the rows' hashes, from one joint computation. The table may be too large to keep, and
    whenever it is computed again, the hashes put its rows back in that order.
    """
    tables, pieces = _partitions(X), []
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        # Known lengths say where the overview's rows are, so this pass can take them too.
        positions = sample_positions(X.shape[0], overview_size(X.shape[1]))
        pieces = select_rows(tables, np.array(X.chunks[0]), positions, take_rows)
    held = iter(dask.persist(*call_on_each(_row_hashes, tables), *chain(*vectors.values()), *pieces))
    hashes = list(islice(held, len(tables)))
    vectors = {name: list(islice(held, len(partitions))) for name, partitions in vectors.items()}
    lengths = _lengths(hashes)
    if not lengths.any():
        raise ValueError("The table has 0 rows; it needs some.")
    tables, lengths = list(compress(call_on_each(_in_order, tables, hashes), lengths)), lengths[lengths > 0]
    aligned = {name: _aligned(parts, lengths, name) for name, parts in vectors.items()}
    return tables, lengths, aligned, dask.compute(*held)


def _lengths(vectors: list[Delayed]) -> Array:
    return np.array(dask.compute(*call_on_each(len, vectors)))


def _row_hashes(table: Table) -> Array:
    if sparse.issparse(table) or (isinstance(table, np.ndarray) and table.dtype.kind in "biuf"):
        return row_hashes(table)
    hashes = np.zeros(len(table), np.uint64)
    for _, column in pd.DataFrame(table).items():
        # Lists and dicts have no hash, but their text has.
        cells = column.astype(str) if column.dtype == object else column
        hashes = pd.util.hash_array(hashes) + pd.util.hash_pandas_object(cells, index=False).to_numpy()
    return hashes


def _in_order(table: Table, hashes: Array) -> Table:
    """A partition with its rows in the order of `hashes`."""
    probe = slice(None, None, len(hashes) // PROBED_ROWS + 1)
    if table.shape[0] == len(hashes) and np.array_equal(_row_hashes(take_rows(table, probe)), hashes[probe]):
        return table
    found = _row_hashes(table)
    if not np.array_equal(np.sort(found), np.sort(hashes)):
        raise ValueError(
            "The Dask table has other rows each time that it is computed. Call .persist() on it."
        )
    order = np.empty(len(hashes), dtype=int)
    order[np.argsort(hashes)] = np.argsort(found)
    return take_rows(table, order)


def _aligned(partitions: list[Delayed], lengths: Array, name: str) -> list[Delayed]:
    """A vector cut into pieces of the given lengths."""
    own_lengths = _lengths(partitions)
    if own_lengths.sum() != lengths.sum():
        raise ValueError(
            f"X and {name} have inconsistent numbers of rows: {lengths.sum()} and {own_lengths.sum()}."
        )
    partitions, own_lengths = list(compress(partitions, own_lengths)), own_lengths[own_lengths > 0]
    own_starts = (np.cumsum(own_lengths) - own_lengths).tolist()
    pieces = []
    for stop, length in zip(np.cumsum(lengths).tolist(), lengths.tolist(), strict=True):
        first, last = np.searchsorted(own_starts, [stop - length, stop - 1], side="right") - 1
        pieces.append(delayed(_cut)(stop - length - own_starts[first], length, *partitions[first : last + 1]))
    return pieces


def _cut(start: int, length: int, *vectors: np.ndarray) -> np.ndarray:
    return (vectors[0] if len(vectors) == 1 else np.concatenate(vectors))[start : start + length]


def _distinct(labels: Array) -> tuple[Array, Array]:
    codes, found = pd.factorize(labels)
    return found[: limits.CLASSES.most + 1], np.bincount(codes)[: limits.CLASSES.most + 1]


def _interned(values: Array) -> Array:
    """Equal texts as one object, so that a long vector travels and is held at a pointer a row."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return distinct[codes]


def _encode(schema: Schema, raw: Block, start: int) -> Block:
    try:
        # The overview has warned already, and a partition is encoded on every pass.
        with collecting_wild_values():
            return raw._replace(X=tame(schema.encode(as_table(raw.X)), schema))
    except ValueError as error:
        raise ValueError(f"In the partition that follows row {start:,}: {error}") from None


def _unless_empty(compute: Callable[[Table], np.ndarray], empty: np.ndarray, table: Table) -> np.ndarray:
    return compute(table) if table.shape[0] else empty
