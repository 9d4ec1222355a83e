"""The rows that an audit works on: sampled if there are too many, and split once into fitted and scored."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_consistent_length, column_or_1d

from stablelearn._core.arrays import to_dense
from stablelearn._core.rearrange import take_rows
from stablelearn._tables.inputs import as_table
from stablelearn._tables.names import split_environment
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import encode_classes

MIN_ROWS, HELD_SHARE, MAX_HELD_ROWS = 30, 0.3, 5_000


@dataclass(frozen=True)
class Sample:
    """`encoded` is `X` through `schema`. `held` marks the rows that are scored, and never fitted on."""

    X: Any
    encoded: Any
    schema: Schema
    classes: np.ndarray
    codes: np.ndarray
    environment: np.ndarray | None
    held: np.ndarray
    n_given: int

    @classmethod
    def draw(cls, X: Any, y: Any, environment: Any, max_rows: int, rng: np.random.Generator) -> Self:
        X, environment = split_environment(as_table(X), environment)
        target, codes = encode_classes(y)
        check_consistent_length(X, codes, environment)
        if min(len(codes), max_rows) < MIN_ROWS:
            limit = f"max_rows is {max_rows}" if max_rows < MIN_ROWS else f"the table has {len(codes)}"
            raise ValueError(f"An audit needs at least {MIN_ROWS} rows, but {limit}.")

        n_given = len(codes)
        if environment is not None:
            environment = column_or_1d(np.asarray(environment, dtype=object))
        if n_given > max_rows:
            kept = _stratified(codes, max_rows, rng)
            # However rare a class is, it stays in the sample.
            kept[np.unique(codes, return_index=True)[1][np.bincount(codes, kept) == 0]] = True
            X, codes = take_rows(X, np.flatnonzero(kept)), codes[kept]
            environment = None if environment is None else environment[kept]
        held = _stratified(codes, min(int(HELD_SHARE * len(codes)), MAX_HELD_ROWS), rng)
        if not held.any():
            raise ValueError(
                "No class has enough rows to hold some out. Is the target an id or a measurement?"
            )
        schema = Schema.infer(X)
        schema.require_a_column(len(codes))
        return cls(X, schema.encode(X), schema, target.labels, codes, environment, held, n_given)

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.codes]

    def training(self, X: Any, rows: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray | None]:
        """Some rows of `X`, their labels, and their environments if they span several."""
        sites = None if self.environment is None else self.environment[rows]
        several = sites is not None and pd.Series(sites).nunique() > 1
        return take_rows(X, rows), self.labels[rows], sites if several else None

    def column(self, position: int) -> np.ndarray:
        return np.ravel(to_dense(self.encoded[:, [position]]))

    def typed(self) -> Any:
        """The table with its text parsed, so that our models need not parse it again under every shift."""
        if (not self.schema.details and not self.schema.left_out) or sparse.issparse(self.X):
            return self.X
        return self.schema.decode(self.encoded)


def _stratified(codes: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Mark about `size` random rows, with every class at its share, rounded to the nearest row."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    counts = np.bincount(codes)
    rank = np.arange(len(codes)) - np.repeat(counts.cumsum() - counts, counts)
    marked = np.zeros(len(codes), dtype=bool)
    marked[order] = rank < np.repeat(np.rint(counts * size / len(codes)), counts)
    return marked
