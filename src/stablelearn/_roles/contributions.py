"""Test whether columns add anything to the prediction of the label: alone or together, in any form.

A contribution is a share of the label's variance, like a gain in R squared.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from stablelearn._core.arrays import effective_size, reciprocal, to_dense
from stablelearn._core.blocks import Block
from stablelearn._core.threads import fork_safe_openmp
from stablelearn._core.types import Array
from stablelearn._learners.canonical import canonical_form
from stablelearn._learners.trees import Trees, shared_settings
from stablelearn._roles.scores import MAX_INDICATORS
from stablelearn._roles.variates import RIDGE, Variates
from stablelearn._tables.splits import Fold, held_rows, make_folds
from stablelearn._tables.target import Target
from stablelearn._tables.training import TrainingSet

TEST_ROWS, ROWS_PER_LEVEL = 10_000, 100
# A class is rare below this part of an even share.
RARE = 0.1
# The most that all dismissed columns may contribute together. It is about 0.003 of AUC.
NEGLIGIBLE = 0.004
# A column is never dismissed if it adds this part of what the others explain.
NOTABLE = 0.02
# The typical chi-square of a cause that the tests miss. With few rows, a few such causes are not negligible.
UNSEEN_CHI_SQUARE = 3
# The chance that one test finds a contribution where there is none.
FALSE_ALARM = 0.001
# These trees only have to find what matters, so they are fewer and coarser than a learner's.
_TREES = {"learning_rate": 0.2, "num_leaves": 12, "lambda_l2": 5, "max_bin": 63, "min_data_per_group": 30}
# LightGBM can bundle centred flags as if they excluded each other, and then fits them wrongly.
_TREES["enable_bundle"] = False
# Fifty rows place a bin's edge well enough.
_TREES["bin_construct_sample_cnt"] = 50 * _TREES["max_bin"]
_MAX_TREES, _PATIENCE, _FOLDS = 80, 6, 2


def testing_rows(training: TrainingSet) -> tuple[Block, Array | None]:
    """A sample and its groups. One that would hold too little of a rare class is drawn evenly by class."""
    target = training.target
    rows, groups = training.learnable_sample(TEST_ROWS)
    even_count = TEST_ROWS // target.n_strata
    if training.rows.n_rows <= TEST_ROWS or np.bincount(target.strata(rows.y)).min() > RARE * even_count:
        return rows, groups
    rows, groups = training.learnable_sample(training.learning_size)
    shuffled = np.random.default_rng(0).permutation(len(rows.y))
    turn = pd.Series(shuffled).groupby(target.strata(rows.y)[shuffled]).cumcount().to_numpy()
    at = np.sort(shuffled[np.argsort(turn, kind="stable")[:TEST_ROWS]])
    return rows.take(at), None if groups is None else groups[at]


def is_testable(n_levels: Array, n_rows: int) -> Array:
    """Whether the tests see all that a learner can. They miss the levels of a very long category."""
    return n_levels <= max(MAX_INDICATORS, n_rows / ROWS_PER_LEVEL)


@dataclass(frozen=True)
class TreeTest:
    """Boosted trees on the searched columns, judged by shuffling columns of held-out rows (Breiman 2001).

    `sample` has the trees' features, and `owns[j]` marks those of searched column j: a date has several.
    """

    target: Target
    sample: Block
    owns: Array
    folds: list[Fold]
    boosters: list[Trees]

    @classmethod
    @fork_safe_openmp()
    def fit(
        cls,
        training: TrainingSet,
        rows: Block,
        groups: Array | None,
        columns: Array,
        is_read: Array,
        rng: np.random.Generator,
    ) -> "TreeTest":
        import lightgbm

        canonical, n_levels = canonical_form(rows, training.schema, columns[is_read])
        X = np.ascontiguousarray(to_dense(canonical.transform(rows.X, keep_gaps=True)))
        sample, target = Block(X, rows.y, rows.weight / rows.weight.mean()), training.target
        folds = make_folds(target.strata(sample.y), rng, groups)[:_FOLDS]
        categories = np.flatnonzero(n_levels > 2).tolist()
        settings = shared_settings(target.loss) | _TREES | {"min_data_in_leaf": min(len(X) // 15 + 1, 20)}
        data = lightgbm.Dataset(X, sample.y, weight=sample.weight, categorical_feature=categories)
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=2e-4)
        result: dict[str, Any] = lightgbm.cv(
            settings, data, _MAX_TREES, folds, callbacks=[stop], return_cvbooster=True
        )
        grown = result["cvbooster"]
        boosters = [Trees.from_text(each.model_to_string(grown.best_iteration)) for each in grown.boosters]
        return cls(target, sample, columns[:, None] == canonical.source, folds, boosters)

    def residuals(self, booster: Trees, rows: Block) -> Array:
        return self.target.expand(rows.y) - self.target.loss.inverse_link(booster.margins(rows.X).T)

    def _errors(self, shuffled: Array) -> Array:
        """Each held-out row's squared error, with some searched columns taken from another row."""
        errors, at = [], self.owns[shuffled].any(axis=0)
        for booster, held in zip(self.boosters, self._held, strict=True):
            whole = held.X[:, at]
            held.X[:, at] = np.roll(whole, len(held.y) // 2, axis=0)
            errors.append((self.residuals(booster, held) ** 2).sum(axis=1))
            held.X[:, at] = whole
        return np.concatenate(errors)

    @cached_property
    def _held(self) -> list[Block]:
        """A copy of each fold's held-out rows, by column, as the trees read them."""
        parts = (self.sample.take(fold.held) for fold in self.folds)
        return [part._replace(X=np.asfortranarray(part.X)) for part in parts]

    @cached_property
    def _unshuffled(self) -> Array:
        return self._errors(np.zeros(0, dtype=int))

    @cached_property
    def _variance(self) -> float:
        y, weight = self.sample.y, self.sample.weight
        deviations = self.target.expand(y) - self.target.base_rate(y, weight)
        return float(np.average((deviations**2).sum(axis=1), weights=weight)) or 1.0

    def contribution(self, columns: Array) -> tuple[float, float]:
        """What shuffling some searched columns together costs, and its standard error."""
        weight = self.sample.weight[held_rows(self.folds)]
        costs, share = (self._errors(columns) - self._unshuffled) / self._variance, weight / weight.sum()
        return share @ costs, float(np.linalg.norm(share * (costs - share @ costs)))

    @cached_property
    def singly(self) -> Array:
        """`contribution` of each searched column, of shape (2, n_searched)."""
        result = np.zeros((2, len(self.owns)))
        split = np.concatenate([booster.columns for booster in self.boosters])
        for j in np.flatnonzero(self.owns[:, split].any(axis=1)):
            result[:, j] = self.contribution(np.array([j]))
        return result


class Residuals(NamedTuple):
    """What the trees left unexplained: `variates` with their residuals in the label's place.

    `interaction` has, for each searched column, the largest chi-square of the residuals on its product with
    another column, over the least that counts. Greedy trees miss a pair that matters only together.
    """

    variates: Variates
    interaction: Array

    @classmethod
    def of(cls, trees: TreeTest, Z: Array, variates: Variates) -> "Residuals":
        """`Z` has the columns' variates for the rows of the trees' sample."""
        label, weight = variates.starts[-2], trees.sample.weight
        to_label = variates.basis[-trees.target.n_predicted :, label:]
        left = trees.residuals(trees.boosters[0], trees.sample) @ to_label
        spread = np.std(trees.target.expand(trees.sample.y) @ to_label, axis=0)
        both = np.hstack([Z, left * reciprocal(spread)], dtype=np.float32)
        both -= np.average(both, axis=0, weights=weight)
        covariance = (both.T * weight.astype(np.float32)) @ both / len(both) + RIDGE * np.eye(both.shape[1])
        aligned = both[:, :label] @ variates.aligned(np.arange(variates.label))[:label].astype(np.float32)
        return cls(
            replace(variates, correlation=covariance, n=effective_size(weight)),
            _interactions(aligned, (both[:, label:].T * weight).astype(np.float32)),
        )


def _interactions(Z: Array, residuals: Array) -> Array:
    """Score tests of all products of two columns of `Z`. `residuals` has a row for each label variate."""
    squares, largest = Z**2, np.zeros(Z.shape[1])
    pooled = squares.T @ squares
    for residual in residuals:
        # In a rare cell the residuals' own squares understate their variance.
        variance = np.maximum((squares.T * residual**2) @ squares, pooled * np.mean(residual**2))
        chi_squares = ((Z.T * residual) @ Z) ** 2 / (variance + 1e-9)
        np.fill_diagonal(chi_squares, 0)
        largest = np.maximum(largest, chi_squares.max(axis=1))
    return largest / max(chdtri(1, FALSE_ALARM / Z.shape[1]), NEGLIGIBLE * len(Z))


def judge_contributions(
    candidates: Array, doubt: Array, whole: Variates, trees: TreeTest, residuals: Residuals
) -> tuple[Array, Array]:
    """Mark the columns that surely contribute, and the marked `candidates` that add nothing even together.

    A contribution is either in use by the trees or left in their residuals, so both are tested. `whole` has
    all the rows, and shows a link that is small only because the label is rare or hard to predict. `doubt` is
    each column's probability of being a direct cause or effect.
    """
    variates, (in_use, error) = residuals.variates, trees.singly
    twin, n = variates.twin[:-1], variates.n
    kept = np.unique(twin[~candidates])
    left, (linear, explained) = variates.given(kept)[0][twin], whole.given(kept)
    freedom = variates.widths[twin] * variates.widths[-1]
    # Shuffling makes rows unlike any that the trees saw, which always costs a little.
    contributes = in_use > np.maximum(-ndtri(FALSE_ALARM) * error, NEGLIGIBLE)
    contributes |= (n * left > chdtri(freedom, FALSE_ALARM)) | (residuals.interaction > 1)
    is_large = linear[twin] * (1 - explained) > NOTABLE * explained
    contributes |= is_large & (whole.n * linear[twin] > chdtri(freedom, FALSE_ALARM))

    # Many columns that are each too weak to be seen can matter together. The strongest go back first.
    unseen = doubt * UNSEEN_CHI_SQUARE * (1 - explained) / whole.n
    doubted = np.flatnonzero(candidates & ~contributes)
    doubted = doubted[np.argsort((np.maximum(in_use, left - freedom / n) + unseen)[doubted], kind="stable")]
    while doubted.size and max(_together(doubted, trees, variates), unseen[doubted].sum()) > NEGLIGIBLE:
        doubted = doubted[: -1 - len(doubted) // 8]
    return contributes, np.isin(np.arange(len(twin)), doubted)


def _together(columns: Array, trees: TreeTest, variates: Variates) -> float:
    """What `columns` add to the rest, in the trees and in their residuals, each less one standard error."""
    rest = np.unique(np.delete(variates.twin[:-1], columns))
    extra = np.setdiff1d(variates.twin[columns], rest)
    freedom, variance = variates.widths[extra].sum(), np.diag(variates.correlation)[variates.starts[-2] :]
    by_chance = variance.mean() * (freedom + np.sqrt(2 * freedom)) / variates.n
    left = variates.explained(np.r_[rest, extra]) - variates.explained(rest) - by_chance
    in_use, error = trees.contribution(columns)
    return max(in_use - error, 0) + max(left, 0)
