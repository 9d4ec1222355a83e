"""Permutation importance (Breiman 2001), measured on the predictions, so that it needs no labels."""

from collections.abc import Callable, Iterable
from itertools import chain, islice

import numpy as np
from scipy import sparse

from stablelearn._core.rearrange import borrow, stack
from stablelearn._core.types import Matrix, Table

ROWS, MAX_COLUMNS = 200, 40
BATCH_CELLS = 2**22


def total_variation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The probability that moves between classes from one prediction to another."""
    return np.abs(first - second).sum(axis=-1) / 2


def predict_each(predict: Callable[[Matrix], np.ndarray], tables: Iterable[Table]) -> np.ndarray:
    """`predict` of each of some tables of one shape. Small ones are stacked, to save calls."""
    tables, results = iter(tables), []
    for first in tables:
        n_cells = first.nnz if sparse.issparse(first) else np.prod(first.shape)
        batch = [first, *islice(tables, BATCH_CELLS // max(n_cells, 1))]
        results += np.split(predict(stack(batch)), len(batch))
    return np.array(results)


def permutation_importance(
    predict: Callable[[Matrix], np.ndarray], X: Matrix, columns: np.ndarray
) -> np.ndarray:
    """For each column of `X`, the mean change in prediction when it is shuffled; 0 outside `columns`."""
    X = X[np.random.default_rng(0).permutation(X.shape[0])[:ROWS]]
    donors, result = np.roll(np.arange(X.shape[0]), 1), np.zeros(X.shape[1])
    chances = predict_each(predict, chain([X], (borrow(X, [j], donors) for j in columns)))
    result[columns] = total_variation(chances[1:], chances[0]).mean(axis=1)
    return result
