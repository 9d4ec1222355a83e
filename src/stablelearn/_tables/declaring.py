"""The user's word on what a column is. It travels with the frame, and the schema obeys it."""

from collections.abc import Collection, Hashable

import pandas as pd

from stablelearn._tables.columns import CATEGORY, NUMBER
from stablelearn._tables.names import find_columns

# The key of a frame's `attrs` that holds a kind for each declared column, by name.
DECLARED = "declared_kinds"


def declare(
    frame: pd.DataFrame, *, categories: Collection[Hashable] = (), numbers: Collection[Hashable] = ()
) -> pd.DataFrame:
    """Say what some columns are, where their cells would mislead.

    Parameters
    ----------
    frame : pandas.DataFrame
        A training table. It is not changed.
    categories : collection of column names
        Columns whose cells are codes, however much they look like numbers, such as postcodes.
    numbers : collection of column names
        Columns that are measurements, even if they look like ids. Any text in them counts as a gap.

    Returns
    -------
    pandas.DataFrame
        The same cells, with the declaration in `attrs`. A model that is fitted on it remembers the kinds.
    """
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"declare takes a pandas DataFrame, not a {type(frame).__name__}.")
    names = frame.columns.tolist()
    as_categories = {names[j]: CATEGORY for j in find_columns(names, categories)}
    as_numbers = {names[j]: NUMBER for j in find_columns(names, numbers)}
    if both := [name for name in as_categories if name in as_numbers]:
        raise ValueError(f"Column {both[0]!r} cannot be both a category and a number.")
    declared = frame.copy(deep=False)
    declared.attrs = frame.attrs | {DECLARED: frame.attrs.get(DECLARED, {}) | as_categories | as_numbers}
    return declared
