"""The rows that an audit works on: sampled if there are too many, and split once into fitted and scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_consistent_length, column_or_1d

from stablelearn._audit.subjects import Subjects, find_subjects
from stablelearn._core.arrays import to_dense
from stablelearn._core.rearrange import take_rows
from stablelearn._core.types import Array, Matrix, Table, Task, Vector
from stablelearn._tables.groups import group_codes
from stablelearn._tables.inputs import as_table, check_weights
from stablelearn._tables.names import split_columns
from stablelearn._tables.quantity import quantity_if_any
from stablelearn._tables.repeats import copy_groups
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import hold_out
from stablelearn._tables.target import Classes, Target, as_labels, is_categorical
from stablelearn._tables.training import training_set

MIN_ROWS, HELD_SHARE, MAX_HELD_ROWS = 30, 0.3, 5_000


@dataclass(frozen=True)
class Sample:
    """A table and what is known of each row.

    `encoded` is `X` through `schema`, and `y` is `labels` through `target`. Rows with one code in `groups`
    belong together: the user said so, or they are copies, or they are records of one of the `subjects`.
    `held` marks the rows that are scored, and never fitted on. It never divides a group.
    """

    X: Table
    encoded: Matrix
    schema: Schema
    target: Target
    labels: Array
    y: Array
    weight: Array
    environment: Array | None
    groups: Array
    are_groups_named: bool
    held: Array
    subjects: Subjects | None
    n_copies: int
    n_given: int

    @classmethod
    def draw(
        cls,
        X: Table,
        y: Vector,
        rng: np.random.Generator,
        *,
        max_rows: int,
        sample_weight: Vector = None,
        groups: Vector = None,
        environment: Vector = None,
        task: Task = None,
    ) -> Self:
        X, (sample_weight, groups, environment) = split_columns(
            as_table(X), sample_weight=sample_weight, groups=groups, environment=environment
        )
        labels = as_labels(y)
        check_consistent_length(X, labels, groups, environment)
        weight = check_weights(sample_weight, len(labels))
        kept = np.flatnonzero(weight > 0)
        if min(n_given := len(kept), max_rows) < MIN_ROWS:
            limit = f"max_rows is {max_rows}" if max_rows < MIN_ROWS else f"the table has {n_given}"
            raise ValueError(f"An audit needs at least {MIN_ROWS} rows, but {limit}.")
        # What-if shifts reverse a link between the two sides of the label, so a quantity has two strata.
        quantity = quantity_if_any(y, weight, task)
        target = quantity.halved() if quantity else Classes.of(labels[kept], declared=is_categorical(y))
        if n_given > max_rows:
            kept = kept[~hold_out(target.strata(target.encode(labels[kept])), 1 - max_rows / n_given, rng)]
        X, labels, weight = X if len(kept) == len(labels) else take_rows(X, kept), labels[kept], weight[kept]
        groups, environment = (
            None if cells is None else column_or_1d(np.asarray(cells, dtype=object))[kept]
            for cells in (groups, environment)
        )

        schema, _, rows, *_ = training_set(X, labels, target=target)
        schema.require_a_column(len(labels))
        encoded, y = rows.whole.X, rows.whole.y
        copies = copy_groups(encoded, y, schema.used)
        subjects = find_subjects(encoded, y, schema, target, copies) if groups is None else None
        joined = _joined(len(y), copies, groups if subjects is None else subjects.codes)
        held = hold_out(target.strata(y), min(HELD_SHARE, MAX_HELD_ROWS / len(y)), rng, joined)
        # A group of most of the rows is needed for fitting.
        held &= 2 * np.bincount(joined)[joined] <= len(y)
        if not held.any() or np.ptp(y[~held]) == 0:
            raise ValueError(
                "Too few separate rows or groups of each class are left to hold some out. Is the target an "
                "id or a measurement?"
            )
        return cls(
            X=X,
            encoded=encoded,
            schema=schema,
            target=target,
            labels=labels,
            y=y,
            weight=weight,
            environment=environment,
            groups=joined,
            are_groups_named=groups is not None,
            held=held,
            subjects=subjects,
            n_copies=0 if copies is None else len(y) - len(np.unique(copies)),
            n_given=n_given,
        )

    @property
    def is_weighted(self) -> bool:
        return bool((self.weight != 1).any())

    def fit_arguments(self, rows: Array) -> dict[str, Array]:
        """What a fit on some rows can be told beside their labels: only what the user can tell it too."""
        arguments = {"sample_weight": self.weight[rows]} if self.is_weighted else {}
        if self.environment is not None and pd.Series(self.environment[rows]).nunique() > 1:
            arguments["environment"] = self.environment[rows]
        if self.are_groups_named:
            arguments["groups"] = self.groups[rows]
        return arguments

    def column(self, position: int) -> Array:
        return np.ravel(to_dense(self.encoded[:, [position]]))

    def typed(self) -> Table:
        """The table with its text parsed, so that each of our models need not parse it again."""
        if (not self.schema.details and not self.schema.left_out) or sparse.issparse(self.X):
            return self.X
        return self.schema.decode(self.encoded)


def _joined(n_rows: int, *groupings: Array | None) -> Array:
    """Group codes that join two rows if any of the groupings does. A gap joins none."""
    rows, links = np.arange(n_rows), sparse.eye_array(n_rows, format="csr")
    for grouping in groupings:
        if grouping is not None:
            codes = group_codes(grouping)
            leaders = np.unique(codes, return_index=True)[1][codes]
            links += sparse.csr_array((np.ones(n_rows), (rows, leaders)), shape=links.shape)
    return connected_components(links, directed=False)[1]
