"""Grow the blend's trees with LightGBM: on all rows of a small table, and in stages on a large one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from stablelearn._core.arrays import to_dense
from stablelearn._core.blocks import Block, row_slices
from stablelearn._core.losses import Loss
from stablelearn._core.parallel import in_threads, thread_count
from stablelearn._core.progress import track
from stablelearn._core.threads import fork_safe_openmp
from stablelearn._core.types import Array, Matrix
from stablelearn._learners.subsample import draw_rows, gradient_sizes
from stablelearn._learners.trees import Trees, shared_settings
from stablelearn._tables.splits import Fold, held_rows
from stablelearn._tables.training import LARGE_ROWS

MAX_TREES, PATIENCE, LARGE_CELLS = 300, 15, 500_000
FINE_BINS, COARSE_BINS, BINNED_ROWS = 255, 63, 10_000
# A stage grows this many trees on one subsample, which starts at the first size and doubles up to the last.
STAGE_TREES, FIRST_STAGE_ROWS, LAST_STAGE_ROWS = 10, 125_000, 500_000
# A stage has stalled if it takes less than this share off the held-out loss, or less than this amount.
STALLED_SHARE, STALLED_GAIN = 1e-3, 5e-5


def grows_in_stages(X: Matrix) -> bool:
    """Stages apply their trees to every row, which would fill in a sparse matrix again and again."""
    return X.shape[0] > LARGE_ROWS and not sparse.issparse(X)


def fit_trees(
    sample: Block, is_category: Array, offset: Array | None, loss: Loss, folds: list[Fold], seed: int
) -> tuple[Array, tuple[Trees, ...]]:
    """Held-out margins, and one booster for each fold.

    The trees add to the margins `offset`, of shape (n_rows, n_outputs). Stages need one, and overwrite it.
    """
    n = len(sample.y)
    settings = {
        **shared_settings(loss),
        "learning_rate": 0.15 if n > 30_000 else 0.1,
        "num_leaves": 31 if n > 5_000 else 15,
        "min_data_in_leaf": int(np.clip(n // 15, 1, 20)),
        # Few columns to choose from at each split spreads the model's reliance.
        "feature_fraction_bynode": float(np.clip(4 / len(is_category), 0.5, 1)),
        "lambda_l2": 3,
        # LightGBM can bundle centred flags as if they excluded each other, and then fits them wrongly.
        "enable_bundle": sparse.issparse(sample.X),
        "max_bin_by_feature": _bin_counts(sample.X),
        "max_cat_to_onehot": 8,
        "cat_smooth": 20,
        "min_data_per_group": 30,
        "seed": seed,
    }
    start = 0 if offset is None else offset[held_rows(folds)]
    grow = _grow_in_stages if grows_in_stages(sample.X) else _grow_on_all_rows
    with fork_safe_openmp():
        boosters = grow(sample, np.flatnonzero(is_category).tolist(), offset, loss, folds, settings)
    margins = [booster.margins(sample.X[fold.held]) for booster, fold in zip(boosters, folds, strict=True)]
    return np.vstack(margins) + start, boosters


def _bin_counts(X: Matrix) -> list[int]:
    """Coarse bins speed up a large table. A column of few values keeps them apart, as each may matter."""
    if X.shape[0] * max(X.shape[1], 10) <= LARGE_CELLS:
        return [FINE_BINS] * X.shape[1]
    some = np.sort(to_dense(X[:: X.shape[0] // BINNED_ROWS + 1]), axis=0)
    return np.where((np.diff(some, axis=0) > 0).sum(axis=0) < FINE_BINS, FINE_BINS, COARSE_BINS).tolist()


def _grow_on_all_rows(
    sample: Block, categories: list[int], offset: Array | None, loss: Loss, folds: list[Fold], settings: dict
) -> tuple[Trees, ...]:
    """Every fold's booster stops at the round that validates best."""
    import lightgbm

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
    return tuple(Trees.from_text(booster.model_to_string(grown.best_iteration)) for booster in grown.boosters)


def _grow_in_stages(
    sample: Block, categories: list[int], offset: Array | None, loss: Loss, folds: list[Fold], settings: dict
) -> tuple[Trees, ...]:
    """Stochastic gradient boosting (Friedman 2002), on subsamples that double whenever a stage stalls.

    The first trees find large effects, which few rows show. LightGBM's own bagging saves little, since it
    sends every other row down every tree, which our kernel does ten times as fast.
    """
    import lightgbm

    assert offset is not None
    (fold,), rng = folds, np.random.default_rng(settings["seed"])
    # The offset has already spread the model's reliance, so every split may choose from all columns.
    settings = settings | {"learning_rate": 0.2, "feature_fraction_bynode": 1}
    # LightGBM 4.5 cannot train on a subset of a Dataset that was given its categories as an argument.
    settings |= {"bin_construct_sample_cnt": 5 * BINNED_ROWS, "categorical_column": categories}
    held, margins, blocks = sample.take(fold.held), offset, list(row_slices(sample.X, growth=0.25))
    weight = np.zeros(len(sample.y))
    weight[fold.training] = sample.weight[fold.training]

    def apply(trees: Trees | None, rows: slice) -> Array:
        if trees is not None:
            margins[rows] += trees.margins(sample.X[rows])
        return gradient_sizes(loss, margins[rows], sample.y[rows])

    stages: list[Trees] = []
    size, most = min(FIRST_STAGE_ROWS, len(fold.training) // 2), min(LAST_STAGE_ROWS, len(fold.training))
    least, unapplied = loss.mean(margins[fold.held].T, held.y, held.weight), None
    openmp = ThreadpoolController().select(user_api="openmp")
    data = lightgbm.Dataset(sample.X, sample.y, params=settings)

    def grow(at: Array, weight: Array) -> Trees:
        # OpenMP's limit is the calling thread's own, where LightGBM's `num_threads` is the whole process's.
        with openmp.limit(limits=thread_count()):
            part = data.subset(at.tolist()).construct()
            part.set_weight(weight).set_init_score(margins[at].ravel(order="F"))
            booster = lightgbm.train(settings, part, STAGE_TREES, keep_training_booster=True)
        return Trees.from_text(booster.model_to_string())

    for _ in track(range(MAX_TREES // STAGE_TREES), "Growing trees", None):
        if unapplied is not None or not stages:
            squares = np.concatenate(list(in_threads(partial(apply, unapplied), blocks)))
        trees = grow(*draw_rows(squares, weight, size, rng))
        gain = least - loss.mean((margins[fold.held] + trees.margins(held.X)).T, held.y, held.weight)
        unapplied = trees if gain > 0 else None
        if gain > 0:
            stages.append(trees)
            least -= gain
        if gain < max(STALLED_SHARE * least, STALLED_GAIN):
            if size >= most:
                break
            size *= 2
    # If no stage helped, the last one stands in with empty leaves.
    return (Trees.joined(stages or [replace(trees, leaves=0 * trees.leaves)]),)
