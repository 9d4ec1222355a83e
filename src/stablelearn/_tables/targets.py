"""Check labels and sample weights."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from stablelearn._core import limits
from stablelearn._core.arrays import to_host


def as_labels(y: Any, first_row: int = 0) -> np.ndarray:
    """The labels as a vector with none missing. `first_row` places them in a longer one."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(f"y takes a label for each row: pass X[{y!r}], and drop that column from X.")
    y = column_or_1d(to_host(y), warn=True)
    if (missing := np.flatnonzero(pd.isna(y))).size:
        row = first_row + missing[0] + 1
        raise ValueError(f"The label is missing (NaN) in row {row}. Fill it in or remove the row.")
    return y


def encode_labels(y: Any, classes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, unless they are given, and each row's position among them."""
    y = as_labels(y)
    if classes is not None:
        codes = pd.Index(classes).get_indexer(y)
        if unknown := y[codes < 0][:1].tolist():
            raise ValueError(f"The label {unknown[0]!r} is not one of the classes {classes.tolist()}.")
        return classes, codes
    codes, found = pd.factorize(y, sort=True)
    if type_of_target(found.tolist(), input_name="y") == "continuous":
        raise ValueError("Unknown label type: the target is continuous, and a classifier needs classes.")
    if len(found) < 2:
        raise ValueError(f"The target has one class only, {found.tolist()}; a classifier needs two or more.")
    limits.CLASSES.check(len(found), "The target")
    return found, codes


def as_weights(sample_weight: Any) -> np.ndarray:
    """Finite, non-negative floats."""
    return check_array(
        to_host(sample_weight),
        ensure_2d=False,
        dtype=float,
        ensure_non_negative=True,
        input_name="sample_weight",
    )


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """One weight for each row, not all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = as_weights(sample_weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but there are {n_rows} rows.")
    refuse_no_weight(weight.sum())
    return weight


def refuse_no_weight(total: float) -> None:
    if total == 0:
        raise ValueError("sample_weight is zero for every row.")
