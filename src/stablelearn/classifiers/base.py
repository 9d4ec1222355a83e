"""What every classifier shares: checking its input, the schema, and predicting block by block."""

import warnings
from collections.abc import Callable
from typing import Any

import narwhals.dependencies as frames
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from stablelearn.blocks import Block, Rows, row_slices, sample_positions
from stablelearn.exceptions import LeakageWarning
from stablelearn.tables.schema import Schema

SCHEMA_ROWS = 200_000
LEAKAGE_ROWS = 2_000


def as_table(X: Any) -> Any:
    """A frame as it is; anything else as a 2-D array or CSR matrix."""
    if frames.is_into_dataframe(X):
        return X
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if (missing := np.flatnonzero(pd.isna(y))).size:
        raise ValueError(f"The label is missing (NaN) in row {missing[0] + 1}. Fill it in or remove the row.")
    codes, classes = pd.factorize(y, sort=True)
    if type_of_target(classes.tolist(), input_name="y") == "continuous":
        raise ValueError("Unknown label type: the target is continuous, and a classifier needs classes.")
    if len(classes) < 2:
        raise ValueError(
            f"The target has one class only, {classes.tolist()}; a classifier needs two or more."
        )
    return classes, codes


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weight = check_array(sample_weight, ensure_2d=False, dtype=float, ensure_non_negative=True)
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but there are {n_rows} rows.")
    if not weight.any():
        raise ValueError("sample_weight is zero for every row.")
    return weight


def training_rows(X: Any, y: Any, sample_weight: Any = None) -> tuple[Schema, np.ndarray, Rows]:
    """Check a training table, and return its schema, its classes and its encoded rows."""
    X = as_table(X)
    classes, codes = encode_labels(y)
    check_consistent_length(X, codes)
    weight = check_weights(sample_weight, len(codes))
    at = sample_positions(len(codes), SCHEMA_ROWS)
    schema = Schema.infer(X if len(at) == len(codes) else X.iloc[at] if hasattr(X, "iloc") else X[at])
    rows = Rows(Block(schema.encode(X), codes, weight))
    _warn_of_leakage(rows.sample(LEAKAGE_ROWS), schema)
    return schema, classes, rows


def _warn_of_leakage(sample: Block, schema: Schema) -> None:
    """Name each column that takes one value per class."""
    _, first, inverse = np.unique(sample.y, return_index=True, return_inverse=True)
    if sparse.issparse(sample.X) or len(first) < 2 or len(inverse) - len(first) < 20:
        return
    typical = sample.X[first]
    differs = (np.diff(np.sort(typical, axis=0), axis=0) != 0).all(axis=0)
    for j in np.flatnonzero((typical[inverse] == sample.X).all(axis=0) & differs & schema.used):
        message = f"Column {schema.names[j]!r} equals the label, which looks like leakage. Drop it."
        warnings.warn(message, LeakageWarning, stacklevel=5)


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of raw tables. A subclass fits on `_training_rows` and supplies `_probabilities`."""

    def _training_rows(self, X: Any, y: Any, sample_weight: Any = None) -> Rows:
        self.schema_, self.classes_, rows = training_rows(X, y, sample_weight)
        self.n_features_in_ = len(self.schema_.names)
        vars(self).pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in self.schema_.names):
            self.feature_names_in_ = np.array(self.schema_.names, dtype=object)
        return rows

    def _encode(self, X: Any, absent_ok: bool = False) -> Any:
        check_is_fitted(self)
        X = as_table(X)
        if not frames.is_into_dataframe(X) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self.schema_.encode(X, absent_ok=absent_ok)

    def _map_rows(self, X: Any, compute: Callable[[Any], np.ndarray], absent_ok: bool = False) -> Any:
        """Stack `compute(encoded block)` over the blocks of a raw table."""
        encoded = self._encode(X, absent_ok)
        return np.concatenate([compute(encoded[rows]) for rows in row_slices(encoded)])

    def _probabilities(self, encoded: Any) -> np.ndarray:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._map_rows(X, self._probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class."""
        return self._map_rows(X, lambda encoded: self.classes_[self._probabilities(encoded).argmax(axis=1)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
