"""Find repeated measurements: rows that are records of one subject, such as a person, yet are not copies.

A model that has seen some of a subject's rows can recognise the others, so a random split flatters it. The
search proposes the columns that identify a subject, and a test then decides whether they matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, softmax

from stablelearn._core.threads import fork_safe_openmp
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.repeats import row_hashes
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import hold_out
from stablelearn._tables.target import Target

# The chance that a table of independent rows passes the test.
FALSE_ALARMS = 0.001
# A few large groups are places, such as shops, and new rows will come from the same ones.
MIN_SUBJECTS, MAX_ROWS_EACH = 20, 50
# Shares of the label's variance that rows of a group have in common. Above the first, the label is a fixed
# trait, which nobody would predict for a known subject. Under the second, recognising one gains little.
FIXED_TRAIT, NEGLIGIBLE = 0.9, 0.05
# The agreement beyond chance at which a column more often stays the same within a subject than not.
MOSTLY = 0.5
# Limits on the work.
MAX_COLUMNS, N_PROBES, N_NEAREST, EM_STEPS, MAX_TESTED_ROWS = 64, 100, 20, 20, 10_000


@dataclass(frozen=True)
class Subjects:
    """The positions of the identifying `columns`, and a code for each row's subject."""

    columns: Array
    codes: Array


def find_subjects(
    encoded: Matrix, y: Array, schema: Schema, target: Target, copies: Array | None
) -> Subjects | None:
    """The subjects whose rows a split must keep together, if there are any. `copies` codes equal rows."""
    if sparse.issparse(encoded):
        return None
    # What is found is a fact about the table, so it does not follow the audit's seed.
    rng = np.random.default_rng(0)
    distinct = np.arange(len(y)) if copies is None else np.unique(copies, return_index=True)[1]
    used = np.flatnonzero(schema.used)
    X, outcome = encoded[np.ix_(distinct, used)], _standardised(target.expand(y[distinct]))
    proposals = list(_proposals(X, outcome, schema.n_levels[used] > 0, rng))
    for columns in proposals:
        groups = _groups(X[:, columns])
        rows = np.flatnonzero(rng.random(len(X))[groups] < MAX_TESTED_ROWS / len(X))
        shared, z = _within_groups(_residuals(X[rows], outcome[rows], groups[rows], rng), groups[rows])
        if shared >= NEGLIGIBLE and z >= -ndtri(FALSE_ALARMS / len(proposals)):
            return Subjects(used[columns], _groups(encoded[:, used[columns]]))
    return None


def _standardised(truth: Array) -> Array:
    """One number for each row's label: its most varied output, with mean 0 and variance 1."""
    outcome = truth[:, truth.var(axis=0).argmax()]
    return (outcome - outcome.mean()) / outcome.std()


def _proposals(X: Array, outcome: Array, is_category: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Sets of columns that might identify subjects: one fingerprint, and the finest single column."""
    codes = np.array([pd.factorize(column, use_na_sentinel=False)[0] for column in X.T], dtype=np.int32)
    chance = np.array([_n_pairs(column) for column in codes]) / _n_pairs(np.zeros(len(X), dtype=int))
    repeating = np.flatnonzero((chance > 0) & (chance < 1))
    repeating = repeating[np.argsort(chance[repeating], kind="stable")[:MAX_COLUMNS]]

    def is_fixed_trait(groups: Array) -> bool:
        return _n_repeated(groups) >= MIN_SUBJECTS and _unshared(outcome, groups) <= 1 - FIXED_TRAIT

    if len(key := repeating[_fingerprint(codes[repeating], chance[repeating], rng)]) > 1:
        groups = _groups(X[:, key])
        # A category that names each group is there so that the model can learn of each.
        is_named = (is_category[key] & (chance[key] < 2 * _n_pairs(groups) / _n_pairs(groups * 0))).any()
        are_small = _n_repeated(groups) >= MIN_SUBJECTS and _mates_each(groups) < MAX_ROWS_EACH
        if is_fixed_trait(groups) or (are_small and not is_named):
            yield np.sort(key)
    yield from [np.array([j]) for j in repeating if is_fixed_trait(codes[j])][:1]


def _fingerprint(codes: Array, chance: Array, rng: np.random.Generator) -> Array:
    """The columns that stay the same within a subject, as positions in `codes` (n_columns, n_rows).

    `chance` is how often two rows agree in each column.
    """
    key = np.flatnonzero(_kappa(_agreement_of_matches(codes, chance, rng), chance) >= MOSTLY)
    # Rows that agree in the rest of a fingerprint mostly agree in each column of it.
    while len(key) > 1:
        cells = codes[key].T.astype(float)
        rest = [_n_pairs(_groups(np.delete(cells, j, axis=1))) for j in range(len(key))]
        kappa = _kappa(_n_pairs(_groups(cells)) / np.maximum(rest, 1), chance[key])
        if kappa.min() >= MOSTLY:
            break
        key = np.delete(key, kappa.argmin())
    return key


def _agreement_of_matches(codes: Array, chance: Array, rng: np.random.Generator) -> Array:
    """How often two rows of one subject agree in each column, by record linkage (Fellegi and Sunter 1969).

    Some rows are set beside those most like them. EM then weighs which of those, if any, is a match.
    """
    n_rows = codes.shape[1]
    probes = rng.permutation(n_rows)[:N_PROBES]
    similarity = np.zeros((len(probes), n_rows), dtype=np.float32)
    for column, surprise in zip(codes, -np.log(chance, dtype=np.float32), strict=True):
        similarity += surprise * (column[probes, None] == column)
    similarity[np.arange(len(probes)), probes] = -1
    nearest = np.argpartition(-similarity, count := min(N_NEAREST, n_rows - 1))[:, :count]
    agrees = np.moveaxis(codes[:, probes, None] == codes[:, nearest], 0, 2)
    agreement = (1 + chance) / 2
    for _ in range(EM_STEPS):
        ratios = np.where(agrees, np.log(agreement / chance), np.log((1 - agreement) / (1 - chance)))
        is_match = softmax(np.c_[ratios.sum(axis=2), np.full(len(probes), np.log(n_rows))], axis=1)[:, :-1]
        # One pair's worth of chance keeps each rate from 0 and 1.
        agreement = (np.tensordot(is_match, agrees) + chance) / (is_match.sum() + 1)
    return agreement


def _kappa(agreement: Array, chance: Array) -> Array:
    """Agreement beyond chance, from 0 to 1 (Cohen 1960)."""
    return (agreement - chance) / (1 - chance)


@fork_safe_openmp()
def _residuals(X: Array, outcome: Array, groups: Array, rng: np.random.Generator) -> Array:
    """What boosted trees that were fitted on other groups leave unexplained."""
    half, residuals = hold_out(np.zeros_like(groups), 0.5, rng, groups), np.empty(len(outcome))
    settings = {"num_leaves": 15, "min_data_in_leaf": 10, "learning_rate": 0.15, "verbose": -1}
    for side in (half, ~half):
        trees = lightgbm.train(settings, lightgbm.Dataset(X[~side], outcome[~side]), 60)
        residuals[side] = outcome[side] - trees.predict(X[side])
        residuals[side] -= residuals[side].mean()
    return residuals


def _within_groups(values: Array, groups: Array) -> tuple[float, float]:
    """The covariance of centred `values` between two rows of one group, and its z score.

    Each group adds the mean product of two of its rows. If rows are independent these have a mean of zero,
    so their sum over the root of the sum of their squares is a z score, whatever their distribution.
    """
    sizes, sums, squares = (np.bincount(groups, values**power) for power in (0, 1, 2))
    products = (sums**2 - squares)[sizes > 1] / (sizes * (sizes - 1))[sizes > 1]
    return (products.mean(), products.sum() / np.linalg.norm(products)) if products.any() else (0, 0)


def _unshared(values: Array, groups: Array) -> float:
    """The variance within groups."""
    sizes = np.bincount(groups)
    return ((values - (np.bincount(groups, values) / sizes)[groups]) ** 2).sum() / (sizes - 1).sum()


def _groups(cells: Array) -> Array:
    """A code for each distinct row. A row with only gaps identifies nobody, so it is alone."""
    codes = pd.factorize(row_hashes(cells))[0]
    return pd.factorize(np.where(np.isnan(cells).all(axis=1), -1 - np.arange(len(codes)), codes))[0]


def _n_pairs(groups: Array) -> int:
    sizes = np.bincount(groups)
    return int(sizes @ (sizes - 1))


def _n_repeated(groups: Array) -> int:
    return int((np.bincount(groups) > 1).sum())


def _mates_each(groups: Array) -> float:
    """The number of other rows in the group of the average row that has any."""
    return _n_pairs(groups) / (np.bincount(groups)[groups] > 1).sum()
