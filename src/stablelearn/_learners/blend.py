"""The default learner: a linear model and LightGBM, mixed and calibrated on rows that neither saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from stablelearn._core import limits
from stablelearn._core.arrays import reciprocal
from stablelearn._core.blocks import Block, Parts, split
from stablelearn._core.losses import Loss
from stablelearn._core.progress import track
from stablelearn._core.rearrange import take_columns
from stablelearn._core.threads import fork_safe_openmp, minimize_lbfgs
from stablelearn._core.types import Array, Matrix
from stablelearn._learners.canonical import SCALING_ROWS, canonical_form
from stablelearn._learners.linear import (
    ALWAYS_NEWTON,
    ElasticNet,
    with_intercept,
)
from stablelearn._learners.trees import Trees, shared_settings
from stablelearn._tables.design import MAX_INDICATORS, VALUE, Design
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import Fold, held_rows
from stablelearn._tables.target import Target

MAX_DESIGN_CELLS = 2**24
RIDGES = (300.0, 30.0, 3.0, 0.3)
MAX_TREES, PATIENCE, MAX_TREE_COLUMNS, LARGE_CELLS = 300, 15, 256, 500_000
# Trees often win on held-out rows by a margin that a shift takes back, so their share is drawn towards this.
USUAL_TREE_SHARE, PULL = 0.6, 0.03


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
        margins = self.design.transform(X, float) @ self.coef.T + self.intercept
        X = _tree_input(X, self.tree_columns)
        for booster in self.boosters:
            margins += self.tree_weight * booster.margins(X)
        return self.loss.inverse_link(margins.T)


def fit_blend(
    schema: Schema, target: Target, seed: int, sample: Block, columns: Array, folds: list[Fold]
) -> tuple[Blend, Array]:
    """The learner on some `columns`, and its predictions for `held_rows(folds)`."""
    canonical, n_levels = canonical_form(sample, schema, columns)
    loss, weight = target.loss, sample.weight / sample.weight.mean()
    sample = Block(canonical.transform(sample.X, keep_gaps=True), sample.y, weight)
    design = Design.fit(sample, n_levels, max_indicators=_indicators(sample, n_levels))
    limits.COEFFICIENTS.check(loss.n_outputs * len(design.source), "The model")
    # In a wide table the linear model chooses the trees' columns, and must not see the rows that judge them.
    wide = len(columns) > MAX_TREE_COLUMNS
    folds = folds[:1] if wide else folds
    linear, coef, refit = _fit_linear(sample, design, loss, folds)
    strength = np.bincount(design.source, (coef[:, :-1] ** 2).sum(axis=0))
    tree_columns = np.sort(np.argsort(-strength, kind="stable")[:MAX_TREE_COLUMNS])
    # With few rows to a column, the held-out ones are worth a second fit, and trees seldom win.
    scarce = wide and len(sample.y) < 10 * len(columns)
    coef = refit() if scarce else coef
    narrow = sample._replace(X=_tree_input(sample.X, tree_columns))
    trees, boosters = _fit_trees(narrow, n_levels[tree_columns], loss, folds, seed)

    at = held_rows(folds)
    held = Block(None, sample.y[at], sample.weight[at])
    share, scale = _calibrate(linear, trees, loss, held, 0 if scarce else USUAL_TREE_SHARE)
    coef, tree_weight = coef * scale * (1 - share), scale * share / len(boosters)
    blend = Blend(loss, canonical, design, coef[:, :-1], coef[:, -1], tree_columns, boosters, tree_weight)
    return blend, loss.inverse_link(scale * (share * trees + (1 - share) * linear).T)


def _indicators(sample: Block, n_levels: np.ndarray) -> int:
    """How many levels of a category the linear part tells apart.

    Trees need dozens of rows in a level, so the rare ones get indicators too, if they say something.
    """
    long, n_classes = np.flatnonzero(n_levels > MAX_INDICATORS), sample.y.max() + 1
    for j in long:
        rare = sample.X[:, j] >= MAX_INDICATORS
        cells = sample.X[rare, j].astype(int) * n_classes + sample.y[rare]
        counts = np.bincount(cells, minlength=n_levels[j] * n_classes).reshape(-1, n_classes)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(rare.sum(), 1)
        freedom = np.count_nonzero(counts.any(axis=1)) * (n_classes - 1)
        excess = ((counts - expected) ** 2 * reciprocal(expected)).sum() - chdtri(max(freedom, 1), 1e-3)
        if excess > 0.02 * len(rare):
            return max(MAX_DESIGN_CELLS // len(rare) // len(long), MAX_INDICATORS)
    return MAX_INDICATORS


def _calibrate(linear: Array, trees: Array, loss: Loss, held: Block, usual: float) -> Array:
    """The trees' share of the margin, drawn towards the `usual` one, and the margin's scale."""
    n_rows = len(held.y)

    def objective(point: Array) -> float:
        share, scale = point
        prior = (PULL + 5 / n_rows) * (share - usual) ** 2 + 20 / n_rows * (scale - 1) ** 2
        return loss.mean(scale * (share * trees + (1 - share) * linear).T, held.y, held.weight) + prior

    return minimize_lbfgs(objective, np.array([0.5, 1]), bounds=[(0, 1), (0.2, 3)], tol=1e-7).x


def _features(block: Block, design: Design) -> Block:
    return block._replace(X=with_intercept(design.transform(block.X, float)))


def _fit_linear(
    sample: Block, design: Design, loss: Loss, folds: list[Fold]
) -> tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]:
    """At the best ridge: held-out margins, the folds' mean coefficients, and a way to fit all rows."""
    n, width, is_sparse = len(sample.y), len(design.source) + 1, sparse.issparse(sample.X)
    n_outputs = loss.n_outputs
    newton = not is_sparse and n_outputs * width <= ALWAYS_NEWTON
    block_width = 4 * n_outputs if is_sparse else width * (n_outputs if newton else 1)
    penalty = np.r_[_penalty_scales(sample.X, design), 0] / (2 * n)

    def features(rows: Block) -> Parts:
        return Parts.of([[_features(block, design) for block in split(rows, block_width)]])

    def solve(parts: Parts, ridge: float, start: np.ndarray) -> np.ndarray:
        problem = ElasticNet(parts, loss, np.zeros(width), ridge * penalty, newton)
        return problem.solve(parts.map(lambda block: block.weight / n), start, 100, 0.05).coef

    training = [features(sample.take(fold.training)) for fold in folds]
    held, at = [_features(sample.take(fold.held), design).X for fold in folds], held_rows(folds)
    least, coefs = np.inf, [np.zeros((n_outputs, width))] * len(folds)
    for ridge in track(RIDGES, "Fitting the linear part", len(RIDGES)):
        coefs = [solve(parts, ridge, coef) for parts, coef in zip(training, coefs, strict=True)]
        margins = np.vstack([Z @ coef.T for Z, coef in zip(held, coefs, strict=True)])
        value = loss.mean(margins.T, sample.y[at], sample.weight[at])
        if value > least * (1 - 1e-3):
            break
        least, best_ridge, best_margins, mean = value, ridge, margins, np.mean(coefs, axis=0)
    return best_margins, mean, lambda: solve(features(sample), best_ridge, mean)


def _penalty_scales(X: Matrix, design: Design) -> np.ndarray:
    """Standardising inflates a rare flag or word, so it is penalised as an even flag would be."""
    if sparse.issparse(X):
        rarer = np.bincount(X.indices, minlength=X.shape[1]).clip(1, X.shape[0] / 2) / X.shape[0]
    else:
        head = X[:SCALING_ROWS]
        low, high = (head == np.fmin.reduce(head)).sum(axis=0), (head == np.fmax.reduce(head)).sum(axis=0)
        is_flag = low + high == (~np.isnan(head)).sum(axis=0)
        rarer = np.where(is_flag, np.minimum(low, high).clip(1) / (low + high).clip(2), 0.5)
    return np.where(design.level == VALUE, 1 / (4 * rarer * (1 - rarer))[design.source], 1)


def _tree_input(X: Matrix, columns: Array) -> Matrix:
    return X if len(columns) == X.shape[1] else take_columns(X, columns)


@fork_safe_openmp()
def _fit_trees(
    sample: Block, n_levels: np.ndarray, loss: Loss, folds: list[Fold], seed: int
) -> tuple[np.ndarray, tuple[Trees, ...]]:
    """Held-out margins, and one booster for each fold, all stopped at the round that validates best."""
    import lightgbm

    n, large = len(sample.y), len(sample.y) * max(len(n_levels), 10) > LARGE_CELLS
    settings = {
        **shared_settings(loss),
        "learning_rate": 0.15 if n > 30_000 else 0.1,
        "num_leaves": 31 if n > 30_000 else 15,
        "min_data_in_leaf": int(np.clip(n // 15, 1, 20)),
        # Few columns to choose from at each split spreads the model's reliance.
        "feature_fraction_bynode": float(np.clip(4 / len(n_levels), 0.3, 1)),
        "lambda_l2": 3,
        "max_bin": 63 if large else 255,
        "max_cat_to_onehot": 8,
        "cat_smooth": 20,
        "min_data_per_group": 30,
        "seed": seed,
    }
    categories = np.flatnonzero(n_levels > 2).tolist()
    data = lightgbm.Dataset(sample.X, sample.y, weight=sample.weight, categorical_feature=categories)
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
    return np.vstack(margins), boosters
