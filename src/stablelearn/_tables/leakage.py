"""Notice a column that gives the label away."""

import warnings

import numpy as np

from stablelearn._core.arrays import to_dense
from stablelearn._core.exceptions import LeakageWarning
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.columns import FEW_LEVELS
from stablelearn._tables.schema import Schema

LEAKAGE_ROWS = 2_000
# The chance that a table whose columns say nothing of the label gets a warning.
FALSE_ALARM = 0.01
# Nearly every honest column is cleared by this many rows, which spares a wide table the full test.
_SCREENING_ROWS = 64
# A squared correlation that leaves room for rounding alone, and the distinct labels that rule out chance.
_COPY, _LEAST_VALUES = 0.9999, 10


def warn_of_leakage(X: Matrix, strata: Array, schema: Schema) -> None:
    """Warn of each column with a few values, such as an order's final status, that each have one stratum."""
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
            verb = "equals" if len(counts) == len(first) else "determines"
            message = f"Column {schema.names[j]!r} {verb} the label, which looks like leakage. Drop it."
            warnings.warn(message, LeakageWarning, stacklevel=5)


def warn_of_copies(X: Matrix, y: Array, schema: Schema) -> None:
    """Warn of each column that is a quantity `y` over again, in any units."""
    cells, labels = to_dense(X[:_SCREENING_ROWS]).astype(float), y[:_SCREENING_ROWS]
    if len(np.unique(labels)) < _LEAST_VALUES:
        return
    cells, labels = cells - cells.mean(axis=0), labels - labels.mean()
    is_copy = (labels @ cells) ** 2 > _COPY * (labels @ labels) * (cells**2).sum(axis=0)
    for j in np.flatnonzero(is_copy & schema.used):
        message = f"Column {schema.names[j]!r} copies the label, which looks like leakage. Drop it."
        warnings.warn(message, LeakageWarning, stacklevel=5)


def _determine(cells: Array, strata: Array, most_values: int) -> Array:
    """Whether each column has at most `most_values` values, and none that two strata share."""
    order = np.argsort(cells, axis=0)
    ranked, labels = np.take_along_axis(cells, order, axis=0), strata[order]
    is_new = ranked[1:] != ranked[:-1]
    return (is_new | (labels[1:] == labels[:-1])).all(axis=0) & (is_new.sum(axis=0) < most_values)
