"""What every classifier shares: checking its input, the schema, and predicting block by block."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, cast

import narwhals.dependencies as frames
import numpy as np
from pandas.api.types import is_numeric_dtype
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from stablelearn._core.arrays import is_dask, to_host
from stablelearn._core.blocks import row_slices
from stablelearn._core.rearrange import stack, take_rows
from stablelearn._core.types import Array, Matrix, Table, Vector
from stablelearn._tables.inputs import as_table, check_weights, encode
from stablelearn._tables.outliers import tame
from stablelearn._tables.target import Classes, as_labels
from stablelearn._tables.training import TrainingSet, training_set

# Prediction makes several light passes over a block, which pays best if the block fits the nearer caches.
PREDICTION_GROWTH = 0.25


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of raw tables. A subclass fits on `_training_set` and supplies `_probabilities`."""

    # Whether the subclass's arithmetic follows the array API. If not, device arrays are copied to the host.
    _keeps_device: ClassVar[bool] = False
    # The attribute whose presence shows that `fit` ran to its end.
    _last_fitted: ClassVar[str]

    def _training_set(
        self,
        X: Table,
        y: Vector,
        sample_weight: Vector = None,
        environment: Vector = None,
        *,
        target: Classes | None = None,
    ) -> TrainingSet:
        """Start a fit: check the rows, and record their schema and their target."""
        training = training_set(
            X, y, sample_weight, environment, target=target, keep_device=self._keeps_device
        )
        # If this fit fails, an earlier one must not go on predicting through the new schema.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.schema_, self.target_ = training.schema, cast(Classes, training.target)
        return training

    @property
    def classes_(self) -> np.ndarray:
        return self.target_.labels

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not all(isinstance(name, str) for name in self.schema_.names):
            raise AttributeError("feature_names_in_ needs columns whose names are all text.")
        return np.array(self.schema_.names, dtype=object)

    def _encode(self, X: Table, absent_ok: bool | np.ndarray = False) -> Matrix:
        check_is_fitted(self)
        X = as_table(X, self._keeps_device)
        if not frames.is_into_dataframe(X) and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return encode(X, self.schema_, absent_ok)

    def _map_rows(
        self, X: Table, compute: Callable[[Matrix], Array], absent_ok: bool | np.ndarray = False
    ) -> Array:
        """Stack `compute(encoded block)` over the blocks of a raw table; lazily, for a Dask collection."""
        if is_dask(X):
            from stablelearn._tables.partitioned import map_partitions

            return map_partitions(X, partial(self._map_rows, compute=compute, absent_ok=absent_ok))
        encoded = tame(self._encode(X, absent_ok), self.schema_)
        runs = list(row_slices(encoded, self._expanded_width(), PREDICTION_GROWTH))
        if len(runs) <= 1:
            return compute(encoded)
        return stack(compute(take_rows(encoded, rows)) for rows in runs)

    def _expanded_width(self) -> int:
        """The most columns that prediction makes of a row, if that is more than the table has."""
        return len(self.classes_)

    def _probabilities(self, encoded: Matrix) -> np.ndarray:
        raise NotImplementedError

    def predict_proba(self, X: Table) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`."""
        return self._map_rows(X, self._probabilities)

    def predict(self, X: Table) -> np.ndarray:
        """Each row's most probable class."""
        return self._map_rows(X, lambda encoded: self.target_.decode(self._probabilities(encoded)))

    def score(self, X: Table, y: Vector, sample_weight: Vector = None) -> float:
        """The weighted share of rows whose class `predict` gets right."""
        predicted = self.predict(X)
        if is_dask(X):
            from stablelearn._tables.partitioned import computed_vectors

            predicted, y, sample_weight = computed_vectors(predicted, y, sample_weight)
        labels, predicted = as_labels(y), to_host(predicted)
        check_consistent_length(labels, predicted)
        if (
            is_numeric_dtype(labels) != is_numeric_dtype(predicted)
            and not np.isin(labels, self.classes_).any()
        ):
            raise ValueError(f"y holds none of the classes {self.classes_.tolist()}.")
        return float(np.average(labels == predicted, weights=check_weights(sample_weight, len(labels))))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._last_fitted)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
