"""Find the columns that a user names, whatever their case and spacing."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from stablelearn.output import listing
from stablelearn.tables.cells import fold


def column_names(X: Any) -> list:
    """A frame's column names; a matrix's positions."""
    return list(X.columns) if hasattr(X, "columns") else list(range(X.shape[1]))


def find_columns(names: Sequence[Hashable], wanted: Any) -> np.ndarray:
    """The positions among `names` of a list of columns, of a single one, or of None."""
    if isinstance(wanted, str) or not isinstance(wanted, Iterable):
        wanted = [] if wanted is None else [wanted]
    exact = {name: j for j, name in enumerate(names)}
    return np.array([exact[name] if name in exact else _find_loosely(names, name) for name in wanted], int)


def find_column(names: Sequence[Hashable], wanted: Hashable) -> int:
    return int(find_columns(names, [wanted])[0])


def _find_loosely(names: Sequence[Hashable], wanted: Hashable) -> int:
    found = [j for j, name in enumerate(names) if fold(name) == fold(wanted)]
    if len(found) != 1:
        raise ValueError(f"There is no column {wanted!r}. The columns are {listing(names, 30)}.")
    return found[0]


def split_environment(X: Any, environment: Any) -> tuple[Any, Any]:
    """The features and each row's environment, where `environment` may name one of a frame's columns."""
    if not np.isscalar(environment):
        return X, environment
    if not hasattr(X, "columns"):
        raise ValueError(
            f"environment is {environment!r}, but X has no column names. Pass a value for each row."
        )
    names = column_names(X)
    site = names.pop(find_column(names, environment))
    return X[names], X[site]
