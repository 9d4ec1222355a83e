"""The model that reads no column."""

from dataclasses import dataclass

import numpy as np

from stablelearn._core.types import Array, Matrix


@dataclass(frozen=True)
class BaseRate:
    """One `prediction`, of shape (n_predicted,), for every row."""

    prediction: Array

    def predict(self, encoded: Matrix) -> Array:
        return np.tile(self.prediction, (encoded.shape[0], 1))

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        return np.zeros(encoded.shape)
