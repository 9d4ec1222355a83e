"""Turn a file's target column into labels, spelled as the user spelled them."""

import re

import numpy as np
import pandas as pd

from stablelearn.tables.cells import GAPS, TRUTH, level_key, read_numbers
from stablelearn.tables.columns import factorize, place

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def read_labels(column: pd.Series) -> pd.Series:
    """The labels of a column, where "Yes", "yes " and "YES" all take the commonest of those spellings."""
    rows, distinct = factorize(column)
    keys = [_label_key(cell) for cell in distinct]
    if (missing := np.array([*(key in GAPS for key in keys), True])[rows]).any():
        others = f" and {missing.sum() - 1:,} more" if missing.sum() > 1 else ""
        raise ValueError(
            f"The label {column.name!r} is missing in {place(column.index, int(missing.argmax()))}{others}. "
            "Fill it in or remove the row."
        )
    values = read_numbers(distinct).values
    if not np.isnan(values).any() and (values % 1 != 0).any():
        raise ValueError(
            f"The target {column.name!r} is continuous (it holds {distinct[np.argmax(values % 1 != 0)]}), "
            "and a classifier needs classes. Cut it into bands first."
        )
    spellings: dict[str, object] = {}
    for at in np.argsort(-np.bincount(rows), kind="stable"):
        spellings.setdefault(
            keys[at], distinct[at].strip() if isinstance(distinct[at], str) else distinct[at]
        )
    labels = [spellings[key] for key in keys]
    if all(_INTEGER.fullmatch(str(label)) for label in labels):
        classes = np.array([int(str(label)) for label in labels])
    elif column.dtype.kind in "bf":
        classes = np.array(labels)
    else:
        classes = np.array([str(label) for label in labels], dtype=object)
    return pd.Series(classes[rows], index=column.index, name=column.name)


def _label_key(cell: object) -> str:
    key = level_key(cell)
    # Among single letters case may be the very thing to predict, as with "a" and "A" in handwriting.
    return str(cell).strip() if len(key) == 1 and key.isalpha() and key not in TRUTH else key
