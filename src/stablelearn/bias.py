"""How far apart two sets of rows are: the bias level of the CRLR paper's Section 4.4."""

from typing import Any

import numpy as np
from sklearn.utils import check_array


def bias_level(X_train: Any, X_test: Any, *, positions: Any = None) -> float:
    """The earth mover's distance between the mean rows of two tables of counts.

    Each mean row is scaled to sum to 1. The paper does not say what it costs to move mass from one column to
    another. By default it costs 1, so the result is the share that must move, from 0 to 1.

    Parameters
    ----------
    X_train, X_test : frame, array or sparse matrix of shape (n_samples, n_features)
        Counts, or other numbers that are not negative. Two frames are matched by column name.
    positions : array-like of shape (n_features, n_dimensions), optional
        Where each column lies, such as a `VisualWords.codebook_`. A move then costs its Euclidean length.

    Examples
    --------
    >>> bias_level([[3, 1, 0]], [[1, 1, 2]])
    0.5
    """
    if hasattr(X_train, "columns") and hasattr(X_test, "columns"):
        if unmatched := set(X_train.columns) ^ set(X_test.columns):
            raise ValueError(f"Only one of the tables has the column {min(unmatched, key=str)!r}.")
        X_test = X_test[list(X_train.columns)]
    train, test = _mean_shares(X_train, "X_train"), _mean_shares(X_test, "X_test")
    if len(train) != len(test):
        raise ValueError(f"X_train has {len(train)} columns, but X_test has {len(test)}.")
    surplus = train - test
    moved = float(np.abs(surplus).sum() / 2)
    if positions is None or moved < 1e-12:
        return moved
    from scipy.stats import wasserstein_distance_nd

    positions = check_array(positions, input_name="positions")
    if len(positions) != len(surplus):
        raise ValueError(f"positions has {len(positions)} rows, but there are {len(surplus)} columns.")
    # Mass that both sides hold stays where it is, which leaves a quarter of the transport problem.
    more, less = surplus > 0, surplus < 0
    return moved * wasserstein_distance_nd(positions[more], positions[less], surplus[more], -surplus[less])


def _mean_shares(X: Any, name: str) -> np.ndarray:
    X = check_array(X, accept_sparse="csr", ensure_non_negative=True, input_name=name)
    totals = np.asarray(X.sum(axis=0, dtype=float)).ravel()
    if not totals.any():
        raise ValueError(f"{name} holds only zeros.")
    return totals / totals.sum()
