"""Find the columns that a user names, however they are spelled."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from stablelearn._core.output import listing
from stablelearn._tables.cells import fold


def name_key(name: Hashable) -> str:
    """What the spellings of one name share: 'Support Calls' is also 'support_calls'."""
    return fold(str(name).replace("_", " "))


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
    keys, key = [name_key(name) for name in names], name_key(wanted)
    if keys.count(key) == 1:
        return keys.index(key)
    if close := get_close_matches(key, keys, 1, 0.75):
        advice = f"Did you mean {names[keys.index(close[0])]!r}?"
    else:
        advice = f"The columns are {listing(names, 30)}."
    raise ValueError(f"There is no column {wanted!r}. {advice}")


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
