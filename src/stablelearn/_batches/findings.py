"""What can be found in a column of a batch, and the repairs that undo it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from stablelearn._core.arrays import to_dense, to_host
from stablelearn._core.rearrange import overwrite
from stablelearn._core.types import Array, Matrix, Table
from stablelearn._tables.columns import CATEGORY, Column
from stablelearn._tables.schema import Schema, as_frame

INTACT, MOVED, TOO_FEW_ROWS, NOT_CHECKED = "intact", "moved", "too few rows", "not checked"
RESCALED, OFFSET, NEGATED, SWAPPED, RENAMED = "rescaled", "offset", "negated", "swapped", "renamed"
NO_DATA_CODE, GAPS, NEW_LEVELS, MISSING = "no-data code", "gaps", "new levels", "missing"
LINK_LOST, LINK_REVERSED, DISPLACED, UNEXPLAINED = "link lost", "link reversed", "displaced", "unexplained"
SELECTED = "selected"
NO_FAULT = (MOVED, INTACT, TOO_FEW_ROWS, NOT_CHECKED)


@dataclass(frozen=True)
class Repair:
    """The input column `column` is read from the input column `source`.

    A number becomes `(value - offset) / factor`, or a gap if it is one of `codes`. For a category, `levels`
    gives the code of each new spelling.
    """

    column: int
    source: int
    factor: float = 1.0
    offset: float = 0.0
    codes: tuple[float, ...] = ()
    levels: dict[str, int] = field(default_factory=dict)

    def undo(self, values: Array) -> Array:
        # In the cells' own precision, where 99999999 may have been rounded.
        is_code = np.isin(values, np.array(self.codes, values.dtype))
        return np.where(is_code, np.nan, (values - self.offset) / self.factor)


@dataclass(frozen=True)
class Finding:
    """What happened to the summarised column `position`: a status, and a sentence without its full stop.

    `repair` undoes it. One that is not `is_sure` is not made, and serves only to estimate the cost. `gone` is
    the share of the column's cells that have lost their value, and `link` the share of its link that is left.
    With `is_dropped`, the model cannot read the column as it did.
    """

    position: int
    status: str
    sentence: str
    repair: Repair | None = None
    is_sure: bool = True
    is_dropped: bool = False
    gone: float = 0.0
    link: float = np.nan


def repaired(encoded: Matrix, repairs: Sequence[Repair], X: Table, schema: Schema) -> Matrix:
    """A copy on the host of `encoded`, the encoding of the raw table `X`, with the repairs made in turn."""
    if not repairs:
        return encoded
    encoded = to_host(encoded)
    columns = np.unique([[repair.column, repair.source] for repair in repairs])
    after, at = to_dense(encoded[:, columns]), {j: i for i, j in enumerate(columns.tolist())}
    cells = dict(schema.columns_in(as_frame(X))) if any(repair.levels for repair in repairs) else {}
    for repair in repairs:
        own = after[:, at[repair.column]]
        if not repair.levels and repair.source == repair.column:
            own[:] = repair.undo(own)
        elif not repair.levels and repair.source > repair.column:
            # A swap has a repair for each of its columns, and one exchange serves both.
            pair = [at[repair.column], at[repair.source]]
            after[:, pair] = after[:, pair[::-1]]
        elif repair.levels and repair.source in cells:
            found = Column(CATEGORY, tuple(repair.levels)).encode(cells[repair.source])
            own[~np.isnan(found)] = np.array([*repair.levels.values()])[found[~np.isnan(found)].astype(int)]
    # A sparse matrix has no gaps, and zero is its nearest thing.
    return overwrite(encoded, columns, np.nan_to_num(after) if sparse.issparse(encoded) else after)
