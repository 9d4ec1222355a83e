"""Turn a file's target or environment column into labels, spelled as the user spelled them."""

import re

import numpy as np
import pandas as pd

from stablelearn._tables.cells import GAPS, TRUTH, level_key, read_numbers
from stablelearn._tables.columns import commonest_spellings, factorize, place

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def read_labels(column: pd.Series) -> pd.Series:
    """The classes of a target column. A gap or a fraction among them is an error."""
    labels = one_spelling(column)
    if (missing := labels.isna().to_numpy()).any():
        others = f" and {missing.sum() - 1:,} more" if missing.sum() > 1 else ""
        raise ValueError(
            f"The label {column.name!r} is missing in {place(column.index, int(missing.argmax()))}{others}. "
            "Fill it in or remove the row."
        )
    classes = labels.unique().tolist()
    values = read_numbers(classes).values
    if not np.isnan(values).any() and (fractional := values % 1 != 0).any():
        raise ValueError(
            f"The target {column.name!r} is continuous (it holds {classes[fractional.argmax()]}), "
            "and a classifier needs classes. Cut it into bands first."
        )
    return labels


def one_spelling(column: pd.Series) -> pd.Series:
    """The column, where "Yes", "yes " and "YES" all take the commonest of them, and whole numbers are int."""
    rows, distinct = factorize(column)
    keys = [_label_key(cell) for cell in distinct]
    if set(keys) - GAPS <= TRUTH.keys():
        keys = [str(TRUTH.get(key, key)) for key in keys]
    spellings = {key: cell for key, (cell, _) in commonest_spellings(rows, distinct, keys).items()}
    if column.dtype.kind not in "biuf":
        texts = {key: str(cell).strip() for key, cell in spellings.items()}
        is_whole = all(_INTEGER.fullmatch(text) for text in texts.values())
        spellings = {key: int(text) if is_whole else text for key, text in texts.items()}
    labels = np.array([*(spellings.get(key) for key in keys), None], dtype=object)[rows]
    return pd.Series(labels, index=column.index, name=column.name).infer_objects()


def _label_key(cell: object) -> str:
    key = level_key(cell)
    # Among single letters case may be the very thing to predict, as with "a" and "A" in handwriting.
    return str(cell).strip() if len(key) == 1 and key.isalpha() and key not in TRUTH else key
