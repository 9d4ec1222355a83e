"""Shifts for any table: what its rows would look like under a biased sample or an intervention.

A table is a pandas or polars frame, an array or a sparse matrix, and comes back as the same kind. Columns
go by name, or by position in a matrix. Selection returns real rows with their labels. An intervention
returns the columns alone, and the old labels stay true only if the column does not cause the label.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_array, check_consistent_length

from stablelearn._core.arrays import to_dense
from stablelearn._core.parameters import check_number
from stablelearn._core.rearrange import borrow, fill, take_columns, take_rows
from stablelearn._core.types import Cell, ColumnNames, Seed, Table, Vector
from stablelearn._tables.inputs import as_table
from stablelearn._tables.names import column_names, find_column, find_columns
from stablelearn._tables.quantity import quantity_if_any
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import encode_classes

__all__ = [
    "HoldOutEnvironments",
    "bias_level",
    "cut_loose",
    "go_missing",
    "select_on_features",
    "select_on_label",
    "set_column",
    "upper_half",
]


def upper_half(values: Vector) -> np.ndarray:
    """Split a column in two, as evenly as its values allow. This is the 0/1 form that selection uses.

    Parameters
    ----------
    values : array-like of shape (n_samples,)
        Numbers, dates or text, which is sorted alphabetically. Gaps fall in the lower half.

    Returns
    -------
    ndarray of bool, of shape (n_samples,)

    Examples
    --------
    >>> upper_half(["no", "yes", "no"]).tolist(), upper_half([1, 8, 2, 9]).tolist()
    ([False, True, False], [False, True, False, True])
    """
    ranks = pd.factorize(np.asarray(values), sort=True)[0] + 1
    share_up_to = np.bincount(ranks).cumsum() / len(ranks)
    return ranks > np.abs(share_up_to - 0.5).argmin()


def select_on_label(
    X: Table, y: Vector, columns: ColumnNames, rate: float, *, exact: bool = False, random_state: Seed = None
) -> tuple[Table, Vector]:
    """Bias a sample as the CRLR paper does (Section 4.1), so that a column seems to predict the label.

    A row is kept with chance `rate` if the column agrees with the label, and ``1 - rate`` if not. They agree
    when both lie in their `upper_half`, or neither does. Chances are scaled so that the largest is 1.

    Parameters
    ----------
    X, y
        The table and its labels. A quantity counts as two classes, its lower and its upper half.
    columns : name or list of names
        With several columns, their chances multiply.
    rate : float
        From 0 to 1. Above 0.5 the column follows the label, and below 0.5 it opposes it.
    exact : bool, default=False
        Keep the class shares, and make `rate` the expected share of each class in which the column agrees,
        whatever link it had before. Then 0.5 removes a link, where the paper's rule would change nothing.
    random_state : int or numpy.random.Generator, optional
        Seed.

    Returns
    -------
    X, y
        The rows kept, in their order.
    """
    X = as_table(X)
    codes = encode_classes(y)[1] if quantity_if_any(y) is None else upper_half(y).astype(int)
    check_consistent_length(X, codes)
    chance = np.ones(len(codes))
    for position in find_columns(column_names(X), columns).tolist():
        agrees = _column_half(X, position) == upper_half(codes)
        chance *= _agreement_weights(agrees, codes, rate) if exact else _chances(agrees, rate)
    return _select(X, y, chance, random_state)


def select_on_features(
    X: Table, y: Vector, column: Hashable, rate: float, *, against: Hashable = None, random_state: Seed = None
) -> tuple[Table, Vector]:
    """Bias a sample by its columns alone. The label still follows from the columns as it did.

    Parameters
    ----------
    X, y
        The table and its labels.
    column : name
        A row is kept with chance `rate` if this column lies in its `upper_half`, and ``1 - rate`` if not.
        Chances are scaled so that the largest is 1.
    rate : float
        From 0 to 1; 0.5 changes nothing.
    against : name, optional
        A second column. A row is then kept with chance `rate` if the two agree, which correlates them.
    random_state : int or numpy.random.Generator, optional
        Seed.

    Returns
    -------
    X, y
        The rows kept, in their order.
    """
    X = as_table(X)
    check_consistent_length(X, y)
    favoured = _column_half(X, find_column(column_names(X), column))
    if against is not None:
        favoured = favoured == _column_half(X, find_column(column_names(X), against))
    return _select(X, y, _chances(favoured, rate), random_state)


def cut_loose(X: Table, columns: ColumnNames, *, random_state: Seed = None) -> Table:
    """Cut columns loose from the label and from all other columns, by shuffling each one's values.

    Parameters
    ----------
    X
        The table.
    columns : name or list of names
        Each keeps its own distribution. Columns that depend on it do not follow.
    random_state : int or numpy.random.Generator, optional
        Seed.

    Returns
    -------
    A changed copy of `X`.
    """
    X, rng = as_table(X), _own_stream(random_state)
    for position in find_columns(column_names(X), columns).tolist():
        X = borrow(X, [position], rng.permutation(X.shape[0]))
    return X


def set_column(X: Table, column: Hashable, value: Cell) -> Table:
    """Give every row the same value in one column, as a new policy or a stuck sensor would.

    Parameters
    ----------
    X
        The table.
    column : name
        The column to set.
    value : scalar
        Its new value.

    Returns
    -------
    A changed copy of `X`.
    """
    X = as_table(X)
    return fill(X, find_column(column_names(X), column), value)


def go_missing(X: Table, columns: ColumnNames) -> Table:
    """Turn every value of some columns into a gap. The labels stay true, whatever the columns' roles.

    Parameters
    ----------
    X
        The table. In a sparse matrix a missing value is a zero.
    columns : name or list of names
        The columns that are no longer recorded.

    Returns
    -------
    A changed copy of `X`.
    """
    X = as_table(X)
    for position in find_columns(column_names(X), columns).tolist():
        X = fill(X, position, 0 if sparse.issparse(X) else None)
    return X


class HoldOutEnvironments(BaseCrossValidator):
    """A scikit-learn splitter that tests on each site or period in turn, after training on the others.

    As the ``cv`` of a search, it tunes a model for places that it has not seen, with no test data.

    Parameters
    ----------
    environment : array-like of shape (n_samples,), optional
        Each row's environment. By default it is the `groups` passed to `split`. Rows with a gap here are
        always trained on.
    max_splits : int, optional
        With more environments than this, several are held out together, in folds of similar size.
    min_rows : int, default=1
        Smaller environments are always trained on.

    Examples
    --------
    >>> splitter = HoldOutEnvironments(["north", "north", "south"])
    >>> [test.tolist() for _, test in splitter.split([[0], [1], [2]])]
    [[0, 1], [2]]
    """

    def __init__(
        self, environment: Vector = None, *, max_splits: int | None = None, min_rows: int = 1
    ) -> None:
        self.environment = environment
        self.max_splits = max_splits
        self.min_rows = min_rows

    def split(
        self, X: Table, y: Vector = None, groups: Vector = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the training rows and of the test rows, once per fold."""
        fold = self._folds(groups)
        check_consistent_length(X, y, fold)
        for held in range(fold.max() + 1):
            yield np.flatnonzero(fold != held), np.flatnonzero(fold == held)

    def get_n_splits(self, X: Table = None, y: Vector = None, groups: Vector = None) -> int:
        """The number of folds."""
        return int(self._folds(groups).max() + 1)

    def _folds(self, groups: Vector) -> np.ndarray:
        """Each row's fold, or -1 if it is never held out."""
        environment = groups if self.environment is None else self.environment
        if environment is None:
            raise ValueError("Give each row's environment to HoldOutEnvironments, or as groups to split.")
        if self.max_splits is not None:
            check_number("max_splits", self.max_splits, 2, whole=True)
        codes, names = pd.factorize(np.asarray(environment))
        sizes = np.bincount(codes[codes >= 0], minlength=len(names))
        n_large = np.count_nonzero(sizes >= self.min_rows)
        if len(names) < 2 or not n_large:
            raise ValueError(
                f"Holding out an environment needs two or more, one with at least {self.min_rows} rows. "
                f"Found {len(names)}, the largest with {sizes.max(initial=0)} rows."
            )
        loads = np.zeros(min(n_large, self.max_splits or n_large))
        # The spare last entry is the one that a gap's code, -1, reads.
        fold = np.full(len(names) + 1, -1)
        for code in np.argsort(-sizes, kind="stable")[:n_large]:
            fold[code] = loads.argmin()
            loads[fold[code]] += sizes[code]
        return fold[codes]


def _agreement_weights(agrees: np.ndarray, strata: np.ndarray, rate: float) -> np.ndarray:
    """Row weights under which a share `rate` of each stratum agrees, and each stratum keeps its size.

    A stratum whose rows all agree, or all disagree, cannot be moved and is left alone.
    """
    share = (np.bincount(strata, agrees) / np.maximum(np.bincount(strata), 1))[strata]
    weights = _chances(agrees, rate) / np.where(agrees, share, 1 - share)
    return np.where((share > 0) & (share < 1), weights, 1.0)


def _chances(favoured: np.ndarray, rate: float) -> np.ndarray:
    check_number("rate", rate, 0, 1)
    return np.where(favoured, rate, 1 - rate)


def _column_half(X: Table, position: int) -> np.ndarray:
    """A column's upper half, read through the schema so that numbers saved as text sort as numbers."""
    column = to_dense(take_columns(X, [position]))
    schema = Schema.infer(column)
    values = schema.encode(column)[:, 0]
    if schema.n_levels[0]:
        alphabetical = pd.factorize(np.array([str(level) for level in schema.levels(0)]), sort=True)[0]
        values = pd.Series(values).map(dict(enumerate(alphabetical))).to_numpy()
    half = upper_half(values)
    if not schema.used[0] or half.all() or not half.any():
        name = schema.names[0] if hasattr(X, "columns") else position
        raise ValueError(f"Cannot select on column {name!r}: it is constant, empty or an id.")
    return half


def _select(X: Table, y: Vector, chance: np.ndarray, random_state: Seed) -> tuple[Table, Vector]:
    kept = np.flatnonzero(_own_stream(random_state).random(len(chance)) * chance.max() < chance)
    return take_rows(X, kept), take_rows(y, kept)


def _own_stream(random_state: Seed) -> np.random.Generator:
    """Draws that are unrelated to those of a table that was generated from the same seed."""
    return np.random.default_rng(np.random.default_rng(random_state).integers(2**63))


def bias_level(X_train: Table, X_test: Table, *, positions: Table = None) -> float:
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


def _mean_shares(X: Table, name: str) -> np.ndarray:
    X = check_array(X, accept_sparse="csr", ensure_non_negative=True, input_name=name)
    totals = np.asarray(X.sum(axis=0, dtype=float)).ravel()
    if not totals.any():
        raise ValueError(f"{name} holds only zeros.")
    return totals / totals.sum()
