"""What each column of the training table is. Inferred once, and stored in the model."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from stablelearn._core import limits
from stablelearn._core.output import listing
from stablelearn._core.types import Matrix, Table
from stablelearn._tables.columns import (
    CONSTANT,
    DATE,
    FLAG,
    ID,
    LEFT_OUT,
    NUMBER,
    TIME,
    Column,
    infer_column,
    infer_numbers,
    place,
)
from stablelearn._tables.declaring import DECLARED
from stablelearn._tables.names import locate
from stablelearn._tables.notation import with_notation
from stablelearn._tables.times import DAY_SECONDS

_CELLS_AT_ONCE = 2**18


class Dates(NamedTuple):
    """About the first and the last of a column's dates or times in training, and the cycles between them."""

    first: float
    last: float
    cycles: tuple[int, ...]


@dataclass(frozen=True)
class Schema:
    """The columns of a table.

    Attributes
    ----------
    names : tuple
        The user's column names in input order; positions for an array.
    kinds : tuple of str
        "number", "flag" (a number from 0 to 1), "date", "time" (of day), "boolean" or "category"; or,
        for a column that is left out, the reason: "id", "constant", "all gaps", "free text",
        "rare levels" or "nested values".
    details : dict of int to Column
        How to read each column whose kind does not say it all, by position.
    by_name : bool
        Whether the training table was a frame, so that new frames are matched by name.
    bounds : ndarray of shape (2, n_columns), or None
        The lowest and highest value of each column that is not wild.
    dates : dict of int to Dates
        What training covered of each date or time, by position.
    rare_shares : dict of int to float
        The share of training rows whose level was too rare to be kept, for each category that had any.
    """

    names: tuple[Hashable, ...]
    kinds: tuple[str, ...]
    details: dict[int, Column]
    by_name: bool
    bounds: np.ndarray | None = field(default=None, compare=False)
    dates: dict[int, Dates] = field(default_factory=dict)
    rare_shares: dict[int, float] = field(default_factory=dict)

    @classmethod
    def infer(cls, X: Table) -> Self:
        """The schema of a 2-D array, a sparse matrix, or a pandas or polars frame."""
        by_name = nw.dependencies.is_into_dataframe(X)
        if 0 in X.shape:
            raise ValueError(
                f"The table has {X.shape[0]} rows and {X.shape[1]} columns; it needs some of each."
            )
        (limits.SPARSE_COLUMNS if sparse.issparse(X) else limits.COLUMNS).check(X.shape[1], "The table")
        if sparse.issparse(X):
            varies = (X.max(axis=0).toarray() != X.min(axis=0).toarray()).ravel()
            return cls(tuple(range(X.shape[1])), tuple(NUMBER if v else CONSTANT for v in varies), {}, False)
        frame = as_frame(X)
        names = frame.columns.tolist()
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"Two columns are named {twice!r}. Rename one of them.")
        plain = _has_kind(frame, "iuf" if by_name or X.dtype == object else "biuf")
        declared = frame.attrs.get(DECLARED, {})
        plain &= [name not in declared for name in names]
        numeric = np.flatnonzero(plain)
        kinds = np.empty(len(names), dtype=object)
        if numeric.size:
            kinds[numeric] = infer_numbers(_to_floats(frame, numeric), [names[j] for j in numeric])
        details = {}
        frame = with_notation(frame, np.flatnonzero(~plain))
        for j in np.flatnonzero(~plain).tolist():
            column = infer_column(frame.iloc[:, j], declared.get(names[j]))
            limits.CATEGORIES.check(len(column.levels), f"Column {names[j]!r}")
            kinds[j] = column.kind
            if column != Column(column.kind):
                details[j] = column
        if LEFT_OUT.issuperset(kinds):
            # With nothing else to learn from, a running number is what the user means to fit.
            kinds[plain & (kinds == ID)] = NUMBER
        return cls(tuple(names), tuple(kinds), details, by_name)

    @cached_property
    def used(self) -> np.ndarray:
        """Whether each column is given to the learner."""
        return np.array([kind not in LEFT_OUT for kind in self.kinds])

    @cached_property
    def n_levels(self) -> np.ndarray:
        """Each column's number of levels; 0 for a number or a date."""
        return np.array([len(self.levels(j)) for j in range(len(self.names))])

    @property
    def left_out(self) -> dict[Hashable, str]:
        """Why each unused column is left out, by name."""
        return {name: kind for name, kind in zip(self.names, self.kinds, strict=True) if kind in LEFT_OUT}

    @property
    def index(self) -> pd.Index:
        """The names, to label a result that has a row for each column."""
        return pd.Index(self.names, tupleize_cols=False)

    def require_a_column(self, n_rows: int) -> None:
        if not self.used.any():
            reasons = ", ".join(sorted(set(self.kinds)))
            raise ValueError(
                f"No column is left to learn from, in {n_rows} samples: each is one of {reasons}."
            )

    def levels(self, position: int) -> tuple[str, ...]:
        """A column's levels as the user spelled them, in the order of their codes."""
        return self.details[position].levels if position in self.details else ()

    def absent(self, X: Table) -> np.ndarray:
        """Whether each column is needed, yet missing from a new table."""
        if not (self.by_name and nw.dependencies.is_into_dataframe(X)):
            return np.zeros(len(self.names), dtype=bool)
        return self.used & (self._locate(list(X.columns)) < 0)

    def column(self, position: int) -> Column:
        """How to read a column's cells."""
        return self.details.get(position) or Column(self.kinds[position])

    def columns_in(self, frame: pd.DataFrame) -> Iterator[tuple[int, pd.Series]]:
        """The position and the cells of each needed column that a new frame has."""
        source = self._locate(frame.columns.tolist()) if self.by_name else np.arange(len(self.names))
        for j in np.flatnonzero(self.used & (source >= 0)).tolist():
            yield j, frame.iloc[:, source[j]]

    def encode(self, X: Table, absent_ok: bool | np.ndarray = False) -> Matrix:
        """A float matrix with one column per name: numbers, days, or level codes, and NaN for a gap.

        Float arrays pass through without a copy, and sparse input stays sparse. Unused columns hold
        arbitrary values. A needed column that `X` lacks is an error, or all gaps if `absent_ok`,
        which may be given column by column.
        """
        by_name = self.by_name and nw.dependencies.is_into_dataframe(X)
        if not by_name and X.shape[1] != len(self.names):
            raise ValueError(f"The table has {X.shape[1]} columns, but the model needs {len(self.names)}.")
        if sparse.issparse(X):
            return self._encode_sparse(X)
        if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and self._all_numeric:
            encoded = X if X.dtype in (np.float32, np.float64) else X.astype(float)
            return self._refuse_infinity(encoded, None)
        frame = as_frame(X)
        source = self._locate(frame.columns.tolist()) if by_name else np.arange(len(self.names))
        if (missing := np.flatnonzero(self.used & (source < 0) & np.logical_not(absent_ok))).size:
            names = listing(self.names[j] for j in missing)
            raise ValueError(f"The model needs columns that the table is missing: {names}.")
        return self._refuse_infinity(self._encode_frame(frame, source), frame.index)

    def decode(self, encoded: np.ndarray) -> pd.DataFrame:
        """Encoded rows as numbers, dates, times and categories. A code goes to the nearest level."""
        columns = {}
        for j, values in enumerate(np.where(self.used, encoded, np.nan).T):
            if levels := self.levels(j):
                codes = np.nan_to_num(values.round().clip(0, len(levels) - 1), nan=-1).astype(int)
                values = pd.Categorical.from_codes(codes, levels)
            elif self.kinds[j] == DATE:
                values = pd.to_datetime(values, unit="D").round("s")
            elif self.kinds[j] == TIME:
                values = pd.to_datetime(np.round(values * DAY_SECONDS), unit="s").time
            columns[j] = values
        frame = pd.DataFrame(columns).set_axis(self.index, axis=1)
        if declared := {self.names[j]: NUMBER for j, column in self.details.items() if column.text_is_gap}:
            frame.attrs[DECLARED] = declared
        return frame

    @cached_property
    def _numeric(self) -> np.ndarray:
        return np.array([kind in (NUMBER, FLAG) for kind in self.kinds])

    @cached_property
    def _all_numeric(self) -> bool:
        return bool((self._numeric | ~self.used).all())

    def _locate(self, names: list[Hashable]) -> np.ndarray:
        """Each of our columns' position among `names`, or -1."""
        if tuple(names) == self.names:
            return np.arange(len(names))
        source = np.full(len(self.names), -1)
        for j, found in enumerate(locate(names, self.names)):
            if found and self.used[j]:
                if len(found) > 1:
                    raise ValueError(f"Two columns are named {self.names[j]!r}. Rename one of them.")
                source[j] = found[0]
        return source

    def _encode_frame(self, frame: pd.DataFrame, source: np.ndarray) -> np.ndarray:
        present = source >= 0
        plain = present & (self._numeric | ~self.used)
        plain[plain] = _has_kind(frame, "biuf")[source[plain]]
        if plain.all():
            return _to_floats(frame, source)
        encoded = np.empty((len(frame), len(source)), order="F")
        encoded[:, ~plain & ~(present & self.used)] = np.nan
        # A few columns at a time, since fresh memory for a copy of them all costs more than the copying.
        positions, step = np.flatnonzero(plain), _CELLS_AT_ONCE // max(len(frame), 1) + 1
        for some in (positions[start : start + step] for start in range(0, len(positions), step)):
            encoded[:, some] = _to_floats(frame, source[some])
        frame = with_notation(frame, source[present & self.used & (self.n_levels == 0) & ~plain])
        for j in np.flatnonzero(present & self.used & ~plain).tolist():
            encoded[:, j] = self.column(j).encode(frame.iloc[:, source[j]])
        return encoded

    def _encode_sparse(self, X: Matrix) -> Matrix:
        if not self._all_numeric:
            raise ValueError("The model was fitted on text or dates, which a sparse matrix cannot hold.")
        X = X.tocsr()
        if not np.isfinite(X.data).all():
            cell = np.argmin(np.isfinite(X.data))
            row = np.searchsorted(X.indptr, cell, side="right") - 1
            raise ValueError(
                f"Column {self.names[X.indices[cell]]!r} of the sparse matrix holds {X.data[cell]} in row "
                f"{row}. Sparse input cannot have NaN or infinity."
            )
        return X if X.dtype in (np.float32, np.float64) else X.astype(float)

    def _refuse_infinity(self, encoded: np.ndarray, index: pd.Index | None) -> np.ndarray:
        by_column = encoded.flags.f_contiguous and not encoded.flags.c_contiguous
        lines = encoded.T if by_column else encoded
        step = _CELLS_AT_ONCE // max(lines.shape[1], 1) + 1
        if any(np.isinf(lines[start : start + step]).any() for start in range(0, len(lines), step)):
            for row, j in np.argwhere(np.isinf(encoded) & self.used)[:1]:
                where = f"row {row}" if index is None else place(index, row)
                raise ValueError(
                    f"Column {self.names[j]!r} holds infinity in {where}. Correct the cell or leave it empty."
                )
            return np.where(self.used, encoded, np.nan)
        return encoded


def as_frame(X: Table) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, np.ndarray):
        frame = pd.DataFrame(X, copy=False)
        return frame.infer_objects() if X.dtype == object else frame
    frame = nw.from_native(X, eager_only=True)
    if all(dtype.is_float() for dtype in frame.schema.values()):
        return pd.DataFrame(frame.to_numpy(), columns=frame.columns, copy=False)
    columns = {}
    for series in frame.iter_columns():
        # NumPy has no integers of 128 bits.
        is_wide = series.dtype in (nw.Int128, nw.UInt128)
        values = np.array(series.to_list(), dtype=object) if is_wide else series.to_numpy()
        if zone := getattr(series.dtype, "time_zone", None):
            values = pd.DatetimeIndex(values, tz="UTC").tz_convert(zone)
        if values.ndim > 1:
            values = pd.Series(list(values))
        columns[series.name] = pd.Categorical(values) if series.dtype in (nw.Categorical, nw.Enum) else values
    return pd.DataFrame(columns, copy=False)


def _has_kind(frame: pd.DataFrame, kinds: str) -> np.ndarray:
    return np.array([dtype.kind in kinds for dtype in frame.dtypes.tolist()], dtype=bool)


def _to_floats(frame: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
    if not np.array_equal(positions, np.arange(frame.shape[1])):
        frame = frame.take(positions, axis=1)
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(dtype=np.float32 if dtypes == {np.dtype(np.float32)} else float)
    return frame.to_numpy(dtype=float, na_value=np.nan)
