"""Find the columns that a user names, however they are spelled."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches

import numpy as np

from stablelearn._core.output import listing
from stablelearn._core.types import ColumnNames, Table, Vector
from stablelearn._tables.cells import fold


def name_key(name: Hashable) -> str:
    """What the spellings of one name share: 'Support Calls' is also 'support_calls'."""
    return fold(str(name).replace("_", " "))


def column_names(X: Table) -> list:
    """A frame's column names; a matrix's positions."""
    return list(X.columns) if hasattr(X, "columns") else list(range(X.shape[1]))


def locate(names: Sequence[Hashable], wanted: Sequence[Hashable]) -> list[list[int]]:
    """For each wanted column, the positions among `names` that have its name, or else a spelling of it."""
    exact = _positions(names)
    if all(name in exact for name in wanted):
        return [exact[name] for name in wanted]
    respelled, n_wanted = _positions(map(name_key, names)), Counter(map(name_key, set(wanted)))
    # Where two wanted columns differ only in spelling, a third spelling could mean either.
    return [
        exact.get(name) or (respelled.get(key, []) if n_wanted[key := name_key(name)] == 1 else [])
        for name in wanted
    ]


def _positions(names: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    positions: dict[Hashable, list[int]] = {}
    for j, name in enumerate(names):
        positions.setdefault(name, []).append(j)
    return positions


def find_columns(names: Sequence[Hashable], wanted: ColumnNames) -> np.ndarray:
    """The positions among `names` of a list of columns, of a single one, or of None."""
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        wanted = [] if wanted is None else [wanted]
    wanted = list(wanted)
    found = locate(names, wanted)
    for name, positions in zip(wanted, found, strict=True):
        if len(positions) > 1:
            raise ValueError(f"Two columns are named {name!r}. Rename one of them.")
        if not positions:
            raise ValueError(f"There is no column {name!r}. {_advice(names, name)}")
    return np.array(found, dtype=int).ravel()


def find_column(names: Sequence[Hashable], wanted: Hashable) -> int:
    return int(find_columns(names, [wanted])[0])


def _advice(names: Sequence[Hashable], wanted: Hashable) -> str:
    keys = [name_key(name) for name in names]
    if close := get_close_matches(name_key(wanted), keys, 1, 0.75):
        return f"Did you mean {names[keys.index(close[0])]!r}?"
    return f"The columns are {listing(names, 30)}."


def split_environment(X: Table, environment: Vector, role: str = "environment") -> tuple[Table, Vector]:
    """The features and each row's environment, where `environment` may name one of a frame's columns."""
    if not np.isscalar(environment):
        return X, environment
    if not hasattr(X, "columns"):
        raise ValueError(f"{role} is {environment!r}, but X has no column names. Pass a value for each row.")
    names = column_names(X)
    site = names.pop(find_column(names, environment))
    return X[names], X[site]


def split_columns(X: Table, **vectors: Vector) -> tuple[Table, list[Vector]]:
    """The features, and some values by row, each of which may be given as the name of a frame's column."""
    parts = [split_environment(X, vector, role) for role, vector in vectors.items()]
    if all(features is X for features, _ in parts):
        return X, list(vectors.values())
    names = [name for name in X.columns if all(name in features.columns for features, _ in parts)]
    return X[names], [cells for _, cells in parts]
