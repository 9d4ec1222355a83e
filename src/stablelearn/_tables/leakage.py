"""Notice a column that gives the label away."""

import warnings
from collections.abc import Iterator

import numpy as np

from stablelearn._core.arrays import to_dense
from stablelearn._core.blocks import Rows
from stablelearn._core.exceptions import LeakageWarning
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.columns import FEW_LEVELS
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Target

LEAKAGE_ROWS = 2_000
# The chance that a table whose columns say nothing of the label gets a warning.
FALSE_ALARM = 0.01
# Nearly every honest column is cleared by this many rows, which spares a wide table the full test.
_SCREENING_ROWS = 64
# A squared correlation that leaves room for rounding alone, and the distinct labels that rule out chance.
_COPY, _LEAST_VALUES = 0.9999, 10


def find_leaks(rows: Rows, target: Target, schema: Schema) -> dict[int, str]:
    """By position, whether each such column "equals", "determines" or "copies" the label."""
    X, y, _ = rows.sample(LEAKAGE_ROWS)
    leaks = dict(_determining(X, target.strata(y), schema))
    return (
        leaks | dict.fromkeys(_copies(X, y, schema), "copies")
        if len(np.unique(y)) > target.n_strata
        else leaks
    )


def warn_of_leakage(rows: Rows, target: Target, schema: Schema) -> None:
    for j, verb in find_leaks(rows, target, schema).items():
        message = f"Column {schema.names[j]!r} {verb} the label, which looks like leakage. Drop it."
        warnings.warn(message, LeakageWarning, stacklevel=5)


def _determining(X: Matrix, strata: Array, schema: Schema) -> Iterator[tuple[int, str]]:
    """Each column with a few values, such as an order's final status, that each have one stratum."""
    _, first, strata, sizes = np.unique(strata, return_index=True, return_inverse=True, return_counts=True)
    if len(first) < 2:
        return
    # A column that tells the strata apart is zero for one of them at most.
    columns = np.flatnonzero(np.ravel((X[first] != 0).sum(axis=0) >= len(first) - 1) & schema.used)
    for rows in (np.union1d(first, np.arange(len(strata))[:_SCREENING_ROWS]), np.arange(len(strata))):
        cells = np.nan_to_num(to_dense(X[rows][:, columns]), nan=np.inf)
        determines = _determine(cells, strata[rows], max(FEW_LEVELS, len(first)))
        columns, cells = columns[determines], cells[:, determines]
    for j, values in zip(columns, cells.T, strict=True):
        counts = np.unique(values, return_counts=True)[1]
        by_chance = ((sizes / sizes.sum()) ** counts[:, None]).sum(axis=1).prod()
        if by_chance * schema.used.sum() < FALSE_ALARM:
            yield int(j), "equals" if len(counts) == len(first) else "determines"


def _copies(X: Matrix, y: Array, schema: Schema) -> list[int]:
    """The columns that are a quantity `y` over again, in any units."""
    cells, labels = to_dense(X[:_SCREENING_ROWS]).astype(float), y[:_SCREENING_ROWS]
    if len(np.unique(labels)) < _LEAST_VALUES:
        return []
    cells, labels = cells - cells.mean(axis=0), labels - labels.mean()
    is_copy = (labels @ cells) ** 2 > _COPY * (labels @ labels) * (cells**2).sum(axis=0)
    return np.flatnonzero(is_copy & schema.used).tolist()


def _determine(cells: Array, strata: Array, most_values: int) -> Array:
    """Whether each column has at most `most_values` values, and none that two strata share."""
    order = np.argsort(cells, axis=0)
    ranked, labels = np.take_along_axis(cells, order, axis=0), strata[order]
    is_new = ranked[1:] != ranked[:-1]
    return (is_new | (labels[1:] == labels[:-1])).all(axis=0) & (is_new.sum(axis=0) < most_values)
