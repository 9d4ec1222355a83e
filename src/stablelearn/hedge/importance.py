"""How much each column sways a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stablelearn.arrays import dense
from stablelearn.hedge.trust import with_columns
from stablelearn.tables.rearrange import stack

ROWS, MAX_COLUMNS = 200, 40


def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The probability that moves between classes from one prediction to another."""
    return np.abs(first - second).sum(axis=-1) / 2


def sway(predict: Callable[[Any], np.ndarray], X: Any, columns: np.ndarray) -> np.ndarray:
    """For each column of `X`, the mean change in prediction when it is shuffled; 0 outside `columns`."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(X.shape[0])[:ROWS]
    X, result = X[rows], np.zeros(X.shape[1])
    shuffled = np.roll(dense(X[:, columns]), 1, axis=0)
    versions = [with_columns(X, columns[[k]], shuffled[:, [k]]) for k in range(len(columns))]
    chances = predict(stack([X, *versions])).reshape(len(columns) + 1, len(rows), -1)
    result[columns] = distance(chances[1:], chances[0]).mean(axis=1)
    return result
