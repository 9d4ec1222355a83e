"""Check a training table, wherever it is kept, and encode it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length

from stablelearn._core.arrays import beside, is_dask, to_host
from stablelearn._core.blocks import Block, Rows, overview_size, sample_positions
from stablelearn._core.rearrange import take_rows
from stablelearn._core.types import Array, Table, Vector
from stablelearn._tables.inputs import as_table, check_weights, encode
from stablelearn._tables.leakage import LEAKAGE_ROWS, warn_of_leakage
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Classes, Target, as_labels

# Stands in for the target where rows have no labels.
ONE_CLASS = Classes(np.array(["all"]))


class TrainingSet(NamedTuple):
    """Encoded rows and what they mean. `environment` has each row's site or period, in memory."""

    schema: Schema
    target: Target
    rows: Rows
    environment: Array | None = None

    def sample_environment(self, size: int) -> Array | None:
        """The environments of `rows.sample(size)`."""
        if self.environment is None:
            return None
        return np.asarray(self.environment[sample_positions(self.rows.n_rows, size)])


def training_set(
    X: Table,
    y: Vector,
    sample_weight: Vector = None,
    environment: Vector = None,
    *,
    target: Target | None = None,
    schema: Schema | None = None,
    keep_device: bool = False,
) -> TrainingSet:
    """Check and encode a user's training rows.

    `target` and `schema` are found from the rows unless they are given; `ONE_CLASS` needs no `y`. A device
    array is copied to the host unless `keep_device`.
    """
    if is_dask(X) and (y is not None or target is ONE_CLASS):
        from stablelearn._tables.partitioned import partitioned_set

        found = TrainingSet(*partitioned_set(X, y, sample_weight, environment, target, schema))
    else:
        found = _local_set(as_table(X, keep_device), y, sample_weight, environment, target, schema)
    if schema is None and target is not ONE_CLASS:
        sample = found.rows.sample(LEAKAGE_ROWS)
        warn_of_leakage(sample.X, found.target.strata(sample.y), found.schema)
    return found


def _local_set(
    X: Table,
    y: Vector,
    sample_weight: Vector,
    environment: Vector,
    target: Target | None,
    schema: Schema | None,
) -> TrainingSet:
    n_rows = X.shape[0]
    if target is ONE_CLASS:
        y = np.zeros(n_rows, dtype=int)
    else:
        labels = as_labels(y)
        target = target or Classes.of(labels)
        y = target.encode(labels)
    check_consistent_length(X, y)
    weight = check_weights(sample_weight, n_rows)
    if environment is not None and (environment := np.asarray(to_host(environment))).shape != (n_rows,):
        raise ValueError(f"environment has shape {environment.shape}, but there are {n_rows} rows.")
    if schema is None:
        size = n_rows if sparse.issparse(X) else overview_size(X.shape[1])
        overview = X if n_rows <= size else take_rows(X, sample_positions(n_rows, size))
        schema = Schema.infer(to_host(overview))
    rows = Rows(Block(encode(X, schema), beside(y, X), beside(weight, X)))
    return TrainingSet(schema, target, rows, environment)
