"""Our tree kernel beside LightGBM's own prediction from the same trees."""

from collections.abc import Iterator
from functools import partial

import lightgbm
import numpy as np

from benchmarks.speed.stable import network
from benchmarks.timing import Comparison, compare
from stablelearn._core.losses import LogLoss
from stablelearn._learners.trees import Trees, shared_settings


def comparisons(quick: bool) -> Iterator[Comparison]:
    n_rows = 1_000 if quick else 100_000
    for n_columns, n_levels in ((12, 0), (200, 0), (12, 500)):
        X, y = network(n_rows, n_columns)
        if n_levels:
            # Each level is a band of a cause, and the codes are in no order.
            bands = X[:, 0].argsort().argsort() * n_levels // n_rows
            X[:, 0] = np.random.default_rng(0).permutation(n_levels)[bands]
        data = lightgbm.Dataset(X, y, categorical_feature=[0] if n_levels else [])
        booster = lightgbm.train(shared_settings(LogLoss(1)), data)
        job = f"100 trees, {n_rows:,} x {n_columns}" + (
            f", a category of {n_levels} levels" if n_levels else ""
        )
        ours = partial(Trees.from_text(booster.model_to_string()).margins, X)
        yield compare(job, ours, "`Booster.predict`", partial(booster.predict, X, raw_score=True))
