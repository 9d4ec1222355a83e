"""Check a training table, wherever it is kept, and encode it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_consistent_length

from stablelearn._core.arrays import beside, is_dask, on_device, to_host
from stablelearn._core.blocks import Block, Rows, overview_size, sample_positions
from stablelearn._core.rearrange import take_rows
from stablelearn._core.types import Array, Table, Vector
from stablelearn._tables.groups import DESIGN_ROWS, design_effect, group_codes
from stablelearn._tables.inference import learn_schema
from stablelearn._tables.inputs import as_table, check_weights, encode
from stablelearn._tables.leakage import warn_of_leakage
from stablelearn._tables.outliers import tame
from stablelearn._tables.repeats import copy_groups, merge_copies
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Classes, Target, as_labels, is_categorical

# The learners see at most this many rows, and this many cells of a dense table.
LEARNING_ROWS, LEARNING_CELLS, LEAST_LEARNING_ROWS = 1_000_000, 25_000_000, 20_000
# Past this many rows, the learners work on subsamples and side by side.
LARGE_ROWS = 100_000
# Stands in for the target where rows have no labels.
ONE_CLASS = Classes(np.array(["all"]))


class TrainingSet(NamedTuple):
    """Encoded rows and what they mean.

    `environment` has each row's site or period, and `groups` the code that it shares with the rows that it
    belongs with. Both are in memory.
    """

    schema: Schema
    target: Target
    rows: Rows
    environment: Array | None = None
    groups: Array | None = None

    def sample_environment(self, size: int) -> Array | None:
        """The environments of `rows.sample(size)`."""
        if self.environment is None:
            return None
        return np.asarray(self.environment[sample_positions(self.rows.n_rows, size)])

    def sample_groups(self, size: int) -> Array | None:
        """The groups of `rows.sample(size)`."""
        return None if self.groups is None else self.groups[sample_positions(self.rows.n_rows, size)]

    def learnable_sample(self, size: int) -> tuple[Block, Array | None]:
        """The rows of `rows.sample(size)` that a learner can be fitted on, and their groups."""
        (sample, at), groups = self.target.learnable_rows(self.rows.sample(size)), self.sample_groups(size)
        return sample, None if groups is None else groups[at]

    def design_effect(self) -> float:
        """How many rows are worth one independent row."""
        if (groups := self.sample_groups(DESIGN_ROWS)) is None:
            return 1.0
        sizes = pd.Series(self.groups).value_counts().to_numpy()
        return design_effect(self.rows.sample(DESIGN_ROWS), groups, sizes, self.schema, self.target)

    @property
    def learning_size(self) -> int:
        """How many rows the learners see."""
        return LEARNING_ROWS if self.rows.is_sparse else dense_learning_size(len(self.schema.names))

    def distinct(self) -> "TrainingSet":
        """The set with each row's copies merged into its weight, if a sample of the rows shows any.

        A set past `learning_size` is then cut down to it. Copies in different environments stay apart.
        """
        few = self.rows.sample(LEAST_LEARNING_ROWS)
        if self.rows.n_rows > len(few.y) and copy_groups(few.X, few.y, self.schema.used) is None:
            return self
        size = self.learning_size
        sample, environment = self.rows.sample(size), self.sample_environment(size)
        if (groups := copy_groups(sample.X, sample.y, self.schema.used)) is None:
            return self
        if environment is not None:
            groups = pd.factorize(groups * (len(groups) + 1) + pd.factorize(environment)[0])[0]
        merged, first = merge_copies(sample, groups)
        kept = (
            None if values is None else values[first] for values in (environment, self.sample_groups(size))
        )
        return TrainingSet(self.schema, self.target, Rows(merged), *kept)


def dense_learning_size(n_columns: int) -> int:
    return int(np.clip(LEARNING_CELLS // n_columns, LEAST_LEARNING_ROWS, LEARNING_ROWS))


def training_set(
    X: Table,
    y: Vector,
    sample_weight: Vector = None,
    environment: Vector = None,
    groups: Vector = None,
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

        found = TrainingSet(*partitioned_set(X, y, sample_weight, environment, groups, target, schema))
    else:
        found = _local_set(as_table(X, keep_device), y, sample_weight, environment, groups, target, schema)
    if found.groups is not None:
        found = found._replace(groups=group_codes(found.groups))
    if schema is None and target is not ONE_CLASS:
        warn_of_leakage(found.rows, found.target, found.schema)
    return found


def _local_set(
    X: Table,
    y: Vector,
    sample_weight: Vector,
    environment: Vector,
    groups: Vector,
    target: Target | None,
    schema: Schema | None,
) -> TrainingSet:
    n_rows = X.shape[0]
    if target is ONE_CLASS:
        y = np.zeros(n_rows, dtype=int)
    else:
        labels = as_labels(y)
        target = target or Classes.of(labels, declared=is_categorical(y))
        y = target.encode(labels)
    check_consistent_length(X, y)
    weight = check_weights(sample_weight, n_rows)
    environment, groups = _by_row("environment", environment, n_rows), _by_row("groups", groups, n_rows)
    size, encoded = n_rows if sparse.issparse(X) else overview_size(X.shape[1]), None
    if schema is None and n_rows <= size and not on_device(X):
        schema, encoded = learn_schema(X, y)
    elif schema is None:
        overview = sample_positions(n_rows, size)
        schema, _ = learn_schema(to_host(take_rows(X, overview)), y[overview])
    encoded = tame(encode(X, schema) if encoded is None else encoded, schema)
    rows = Rows(Block(encoded, beside(y, X), beside(weight, X)))
    return TrainingSet(schema, target, rows, environment, groups)


def _by_row(name: str, values: Vector, n_rows: int) -> Array | None:
    if values is not None and (values := np.asarray(to_host(values))).shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}, but there are {n_rows} rows.")
    return values
