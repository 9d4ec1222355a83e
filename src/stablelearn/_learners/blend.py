"""The default learner: a linear model and LightGBM, mixed and calibrated on rows that neither saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from stablelearn._core import limits
from stablelearn._core.arrays import sum_columns, to_dense
from stablelearn._core.blocks import Block
from stablelearn._core.losses import Loss
from stablelearn._core.progress import track
from stablelearn._core.rearrange import take_columns
from stablelearn._core.threads import fork_safe_openmp, minimize_lbfgs
from stablelearn._core.types import Array, Matrix
from stablelearn._learners.canonical import canonical_form
from stablelearn._learners.long_categories import indicator_counts, telling_categories
from stablelearn._learners.ridge import RidgePath
from stablelearn._learners.trees import Trees, shared_settings
from stablelearn._tables.calendar import NO_CYCLE
from stablelearn._tables.design import MAX_INDICATORS, VALUE, Design
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import Fold, held_rows
from stablelearn._tables.target import Target

MAX_TREES, PATIENCE, MAX_TREE_COLUMNS, LARGE_CELLS = 300, 15, 256, 500_000
FINE_BINS, COARSE_BINS, BINNED_ROWS = 255, 63, 10_000
# Trees often win on held-out rows by a margin that a shift takes back, so their share is drawn towards this.
USUAL_TREE_SHARE, PULL = 0.6, 0.03
# In deviations. One Gaussian column in 500 reaches this far, in the most rows that are learned from.
LONG_TAIL = 6


@dataclass(frozen=True)
class Blend:
    """A linear model plus `tree_weight` times the sum of the boosters, in the margins of `loss`.

    Both read the `canonical` form of a row: the linear model through `design`, with `coef` of shape
    (n_outputs, n_features), and the trees by its `tree_columns`.
    """

    loss: Loss
    canonical: Design
    design: Design
    coef: Array
    intercept: Array
    tree_columns: Array
    boosters: tuple[Trees, ...]
    tree_weight: float

    def predict(self, encoded: Matrix) -> Array:
        X = self.canonical.transform(encoded, keep_gaps=True)
        margins = self.design.margins(X, self.coef) + self.intercept
        X = _tree_input(X, self.tree_columns)
        for booster in self.boosters:
            margins += self.tree_weight * booster.margins(X)
        return self.loss.inverse_link(margins.T)

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        X, direction = self.canonical.transform(encoded, keep_gaps=True), direction[:, -self.loss.n_outputs :]
        values, narrow = self.design.contributions(X, self.coef, direction), _tree_input(X, self.tree_columns)
        of_trees = sum(booster.contributions(narrow, direction) for booster in self.boosters)
        values[:, self.tree_columns] += self.tree_weight * of_trees
        return sum_columns(values, self.canonical.source, encoded.shape[1])


def fit_blend(
    schema: Schema, target: Target, seed: int, sample: Block, columns: Array, folds: list[Fold]
) -> tuple[Blend, Array]:
    """The learner on some `columns`, and its predictions for `held_rows(folds)`."""
    canonical, n_levels = canonical_form(sample, schema, columns)
    loss, weight = target.loss, sample.weight / sample.weight.mean()
    sample = Block(canonical.transform(sample.X, keep_gaps=True), sample.y, weight)
    is_long = telling_categories(sample, n_levels, target)
    design = Design.fit(sample, n_levels, max_indicators=indicator_counts(is_long, target))
    design = _without_long_tails(design, sample.X) if loss.is_unbounded else design
    limits.COEFFICIENTS.check(loss.n_outputs * len(design.source), "The model")
    # In a wide table the linear model chooses the trees' columns, and must not see the rows that judge them.
    wide = len(n_levels) > MAX_TREE_COLUMNS
    folds = folds[:1] if wide else folds
    at, path = held_rows(folds), RidgePath(sample, design, loss, bool(is_long.any()))
    ridge, coefs = path.validate(folds)
    coef = np.mean(coefs, axis=0)
    strength = np.bincount(design.source, (coef[:, :-1] ** 2).sum(axis=0))
    tree_columns = np.sort(np.argsort(-strength, kind="stable")[:MAX_TREE_COLUMNS])

    def held_margins(part: Array | float) -> Array:
        pairs = zip(folds, coefs, strict=True)
        return np.vstack([_margins(design, sample.X[fold.held], own * part) for fold, own in pairs])

    # Trees need dozens of rows in a level, so they start from the linear effects of the long categories.
    # Nor can they follow a trend past the training rows, so where one goes on they start from all effects.
    shared = np.r_[is_long[design.source], is_long.any()] | loss.is_unbounded
    linear, offset = held_margins(1), None
    if shared.any():
        offset = _margins(design, sample.X, coef * shared)
        offset[at] = held_margins(shared)
    narrow = sample._replace(X=_tree_input(sample.X, tree_columns))
    if is_long.any():
        narrow = narrow._replace(
            X=np.where(is_long[tree_columns] & (narrow.X >= MAX_INDICATORS), np.nan, narrow.X)
        )
    is_category = ((n_levels > 2) & (canonical.cycle == NO_CYCLE))[tree_columns]
    trees, boosters = _fit_trees(narrow, is_category, offset, loss, folds, seed)

    # With few rows to a column or a level, the held-out ones are worth a second fit.
    scarce = wide and len(sample.y) < 10 * len(n_levels)
    coef = path.refit(ridge, coef) if scarce or is_long.any() else coef
    held = Block(None, sample.y[at], sample.weight[at])
    likelihood = loss.with_noise(target.squared_error(loss.inverse_link(trees.T), held))
    share, scale = _calibrate(linear, trees, likelihood, held, 0 if scarce else USUAL_TREE_SHARE)
    coef, tree_weight = coef * scale * np.where(shared, 1, 1 - share), scale * share / len(boosters)
    blend = Blend(loss, canonical, design, coef[:, :-1], coef[:, -1], tree_columns, boosters, tree_weight)
    return blend, loss.inverse_link(scale * (share * trees + (1 - share) * linear).T)


def _without_long_tails(design: Design, X: Matrix) -> Design:
    """The design in which a long-tailed one of the standardised columns `X` stops where training did.

    Its slope rests on a few rows, and new rows would carry it far past them.
    """
    if sparse.issparse(X):
        return design
    # Rounded up, so that no row's value is stored.
    reach = np.ceil(np.fmax(np.fmax.reduce(X), -np.fmin.reduce(X)))[design.source]
    bound = np.where((reach > LONG_TAIL) & (design.level == VALUE), reach, np.inf)
    return replace(design, low=-bound, high=bound)


def _margins(design: Design, X: Matrix, coef: Array) -> Array:
    return design.margins(X, coef[:, :-1]) + coef[:, -1]


def _calibrate(linear: Array, trees: Array, loss: Loss, held: Block, usual: float) -> Array:
    """The trees' share of the margin, drawn towards the `usual` one, and the margin's scale."""
    n_rows = len(held.y)

    def objective(point: Array) -> float:
        share, scale = point
        prior = (PULL + 5 / n_rows) * (share - usual) ** 2 + 20 / n_rows * (scale - 1) ** 2
        return loss.mean(scale * (share * trees + (1 - share) * linear).T, held.y, held.weight) + prior

    return minimize_lbfgs(objective, np.array([0.5, 1]), bounds=[(0, 1), (0.2, 3)], tol=1e-7).x


def _tree_input(X: Matrix, columns: Array) -> Matrix:
    return X if len(columns) == X.shape[1] else take_columns(X, columns)


def _bin_counts(X: Matrix) -> list[int]:
    """Coarse bins speed up a large table. A column of few values keeps them apart, as each may matter."""
    if X.shape[0] * max(X.shape[1], 10) <= LARGE_CELLS:
        return [FINE_BINS] * X.shape[1]
    some = np.sort(to_dense(X[:: X.shape[0] // BINNED_ROWS + 1]), axis=0)
    return np.where((np.diff(some, axis=0) > 0).sum(axis=0) < FINE_BINS, FINE_BINS, COARSE_BINS).tolist()


@fork_safe_openmp()
def _fit_trees(
    sample: Block, is_category: Array, offset: Array | None, loss: Loss, folds: list[Fold], seed: int
) -> tuple[np.ndarray, tuple[Trees, ...]]:
    """Held-out margins, and one booster for each fold, all stopped at the round that validates best.

    The trees add to the margins `offset`, of shape (n_rows, n_outputs), if that is given.
    """
    import lightgbm

    n = len(sample.y)
    settings = {
        **shared_settings(loss),
        "learning_rate": 0.15 if n > 30_000 else 0.1,
        "num_leaves": 31 if n > 30_000 else 15,
        "min_data_in_leaf": int(np.clip(n // 15, 1, 20)),
        # Few columns to choose from at each split spreads the model's reliance.
        "feature_fraction_bynode": float(np.clip(4 / len(is_category), 0.3, 1)),
        "lambda_l2": 3,
        # LightGBM can bundle centred flags as if they excluded each other, and then fits them wrongly.
        "enable_bundle": sparse.issparse(sample.X),
        "max_bin_by_feature": _bin_counts(sample.X),
        "max_cat_to_onehot": 8,
        "cat_smooth": 20,
        "min_data_per_group": 30,
        "seed": seed,
    }
    categories = np.flatnonzero(is_category).tolist()
    start = None if offset is None else offset.ravel(order="F")
    data = lightgbm.Dataset(
        sample.X, sample.y, weight=sample.weight, init_score=start, categorical_feature=categories
    )
    rounds = iter(track(range(MAX_TREES), "Growing trees", None))
    callbacks: list[Callable] = [
        lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=2e-4),
        lambda _: next(rounds, None),
    ]
    result: dict[str, Any] = lightgbm.cv(
        settings, data, MAX_TREES, folds=folds, callbacks=callbacks, return_cvbooster=True
    )
    grown = result["cvbooster"]
    boosters = tuple(
        Trees.from_text(booster.model_to_string(grown.best_iteration)) for booster in grown.boosters
    )
    margins = [booster.margins(sample.X[fold.held]) for booster, fold in zip(boosters, folds, strict=True)]
    return np.vstack(margins) + (0 if offset is None else offset[held_rows(folds)]), boosters
