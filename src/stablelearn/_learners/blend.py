"""The default learner: logistic regression and LightGBM, mixed and calibrated on rows that neither saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.special import chdtri

from stablelearn._core import limits
from stablelearn._core.arrays import reciprocal
from stablelearn._core.blocks import Block, Parts, split
from stablelearn._core.progress import track
from stablelearn._core.rearrange import take_columns
from stablelearn._core.threads import idle_scipy_threads
from stablelearn._learners.folds import Fold, held_rows
from stablelearn._learners.linear import (
    ALWAYS_NEWTON,
    Regression,
    count_outputs,
    log_loss,
    probabilities,
    with_intercept,
)
from stablelearn._learners.trees import Trees, shared_settings
from stablelearn._learners.view import VIEW_ROWS, View
from stablelearn._tables.design import MAX_INDICATORS, VALUE, Design

MAX_DESIGN_CELLS = 2**24
RIDGES = (300.0, 30.0, 3.0, 0.3)
MAX_TREES, PATIENCE, MAX_TREE_COLUMNS, LARGE_CELLS = 300, 15, 256, 500_000
# Trees often win on held-out rows by a margin that a shift takes back, so their share is drawn towards this.
USUAL_TREE_SHARE, PULL = 0.6, 0.03


@dataclass(frozen=True)
class Blend:
    """Margins are `design @ coef.T + intercept`, plus `tree_weight` times the sum of the boosters'."""

    view: View
    design: Design
    coef: np.ndarray
    intercept: np.ndarray
    tree_columns: np.ndarray
    boosters: tuple[Trees, ...]
    tree_weight: float

    def probabilities(self, encoded: Any) -> np.ndarray:
        X = self.view.transform(encoded)
        margins = self.design.transform(X, float) @ self.coef.T + self.intercept
        X = _tree_input(X, self.tree_columns)
        for booster in self.boosters:
            margins += self.tree_weight * booster.margins(X)
        return probabilities(margins)


def fit_blend(
    sample: Block, n_levels: np.ndarray, columns: np.ndarray, folds: list[Fold], seed: int
) -> tuple[Blend, np.ndarray]:
    """The learner on some `columns`, and its probabilities for `held_rows(folds)`."""
    view = View.fit(sample, n_levels, columns)
    sample = Block(view.transform(sample.X), sample.y, sample.weight / sample.weight.mean())
    n_outputs = count_outputs(int(sample.y.max()) + 1)
    design = Design.fit(sample, view.n_levels, max_indicators=_indicators(sample, view.n_levels))
    limits.COEFFICIENTS.check(n_outputs * len(design.source), "The model")
    # In a wide table the linear model chooses the trees' columns, and must not see the rows that judge them.
    wide = len(columns) > MAX_TREE_COLUMNS
    folds = folds[:1] if wide else folds
    linear, coef, refit = _fit_linear(sample, design, n_outputs, folds)
    strength = np.bincount(design.source, (coef[:, :-1] ** 2).sum(axis=0))
    tree_columns = np.sort(np.argsort(-strength, kind="stable")[:MAX_TREE_COLUMNS])
    # With few rows to a column, the held-out ones are worth a second fit, and trees seldom win.
    scarce = wide and len(sample.y) < 10 * len(columns)
    coef = refit() if scarce else coef
    narrow = sample._replace(X=_tree_input(sample.X, tree_columns))
    trees, boosters = _fit_trees(narrow, view.n_levels[tree_columns], n_outputs, folds, seed)

    at = held_rows(folds)
    share, scale = _calibrate(
        linear, trees, sample.y[at], sample.weight[at], 0 if scarce else USUAL_TREE_SHARE
    )
    coef = coef * scale * (1 - share)
    blend = Blend(
        view, design, coef[:, :-1], coef[:, -1], tree_columns, boosters, scale * share / len(boosters)
    )
    return blend, probabilities(scale * (share * trees + (1 - share) * linear))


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


def _calibrate(
    linear: np.ndarray, trees: np.ndarray, y: np.ndarray, weight: np.ndarray, usual: float
) -> np.ndarray:
    """The trees' share of the margin, drawn towards the `usual` one, and the margin's scale."""

    def loss(mix: np.ndarray) -> float:
        share, scale = mix
        prior = (PULL + 5 / len(y)) * (share - usual) ** 2 + 20 / len(y) * (scale - 1) ** 2
        return log_loss(scale * (share * trees + (1 - share) * linear), y, weight) + prior

    with idle_scipy_threads():
        return optimize.minimize(loss, (0.5, 1), bounds=[(0, 1), (0.2, 3)], method="L-BFGS-B", tol=1e-7).x


def _features(block: Block, design: Design) -> Block:
    return block._replace(X=with_intercept(design.transform(block.X, float)))


def _fit_linear(
    sample: Block, design: Design, n_outputs: int, folds: list[Fold]
) -> tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]:
    """At the best ridge: held-out margins, the folds' mean coefficients, and a way to fit all rows."""
    n, width, is_sparse = len(sample.y), len(design.source) + 1, sparse.issparse(sample.X)
    newton = not is_sparse and n_outputs * width <= ALWAYS_NEWTON
    block_width = 4 * n_outputs if is_sparse else width * (n_outputs if newton else 1)
    penalty = np.r_[_penalty_scales(sample.X, design), 0] / (2 * n)

    def features(rows: Block) -> Parts:
        return Parts.of([[_features(block, design) for block in split(rows, block_width)]])

    def solve(parts: Parts, ridge: float, start: np.ndarray) -> np.ndarray:
        problem = Regression(parts, n_outputs, np.zeros(width), ridge * penalty, newton)
        return problem.solve(parts.map(lambda block: block.weight / n), start, 100, 0.05).coef

    training = [features(sample.take(fold.training)) for fold in folds]
    held, at = [_features(sample.take(fold.held), design).X for fold in folds], held_rows(folds)
    least, coefs = np.inf, [np.zeros((n_outputs, width))] * len(folds)
    for ridge in track(RIDGES, "Fitting the linear part", len(RIDGES)):
        coefs = [solve(parts, ridge, coef) for parts, coef in zip(training, coefs, strict=True)]
        margins = np.vstack([Z @ coef.T for Z, coef in zip(held, coefs, strict=True)])
        loss = log_loss(margins, sample.y[at], sample.weight[at])
        if loss > least * (1 - 1e-3):
            break
        least, best_ridge, best_margins, mean = loss, ridge, margins, np.mean(coefs, axis=0)
    return best_margins, mean, lambda: solve(features(sample), best_ridge, mean)


def _penalty_scales(X: Any, design: Design) -> np.ndarray:
    """Standardising inflates a rare flag or word, so it is penalised as an even flag would be."""
    if sparse.issparse(X):
        rarer = np.bincount(X.indices, minlength=X.shape[1]).clip(1, X.shape[0] / 2) / X.shape[0]
    else:
        head = X[:VIEW_ROWS]
        low, high = (head == np.fmin.reduce(head)).sum(axis=0), (head == np.fmax.reduce(head)).sum(axis=0)
        is_flag = low + high == (~np.isnan(head)).sum(axis=0)
        rarer = np.where(is_flag, np.minimum(low, high).clip(1) / (low + high).clip(2), 0.5)
    return np.where(design.level == VALUE, 1 / (4 * rarer * (1 - rarer))[design.source], 1)


def _tree_input(X: Any, columns: np.ndarray) -> Any:
    return X if len(columns) == X.shape[1] else take_columns(X, columns)


def _fit_trees(
    sample: Block, n_levels: np.ndarray, n_outputs: int, folds: list[Fold], seed: int
) -> tuple[np.ndarray, tuple[Trees, ...]]:
    """Held-out margins, and one booster for each fold, all stopped at the round that validates best."""
    import lightgbm

    n, large = len(sample.y), len(sample.y) * max(len(n_levels), 10) > LARGE_CELLS
    settings = {
        **shared_settings(n_outputs),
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
    callbacks: list[Any] = [
        lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=2e-4),
        lambda _: next(rounds, None),
    ]
    result: Any = lightgbm.cv(
        settings, data, MAX_TREES, folds=folds, callbacks=callbacks, return_cvbooster=True
    )
    grown = result["cvbooster"]
    boosters = tuple(Trees(booster.model_to_string(grown.best_iteration)) for booster in grown.boosters)
    margins = [booster.margins(sample.X[fold.held]) for booster, fold in zip(boosters, folds, strict=True)]
    return np.vstack(margins), boosters
