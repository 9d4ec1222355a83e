"""The shifts and the generated tables, beside the least that any way of making them must do."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneGroupOut

from benchmarks.speed.command_line import table
from benchmarks.timing import Comparison, compare
from stablelearn import datasets, shifts


def comparisons(quick: bool) -> Iterator[Comparison]:
    for n_rows in (1_000,) if quick else (1_000, 1_000_000):
        yield from shifted(table(n_rows))
    yield from generated(1_000 if quick else 200_000)


def shifted(X: pd.DataFrame) -> Iterator[Comparison]:
    y, size, rng = X.pop("label"), f"{len(X):,} x 11", np.random.default_rng(0)

    def selected() -> tuple:
        agrees = (X["x2"] > X["x2"].median()) == (y == "yes")
        kept = rng.random(len(X)) < np.where(agrees, 1, 1 / 9)
        return X[kept], y[kept]

    def shuffled() -> pd.DataFrame:
        return X.assign(echo=rng.permutation(X["echo"]))

    by_hand = "the same in pandas"
    yield compare(
        f"`select_on_label`, {size}", partial(shifts.select_on_label, X, y, "x2", 0.9), by_hand, selected
    )
    yield compare(f"`cut_loose`, {size}", partial(shifts.cut_loose, X, "echo"), by_hand, shuffled)
    yield compare(
        f"`HoldOutEnvironments`, {size}",
        lambda: list(shifts.HoldOutEnvironments(X["plan"]).split(X)),
        "`LeaveOneGroupOut`",
        lambda: list(LeaveOneGroupOut().split(X, groups=X["plan"])),
    )
    counts = rng.poisson(2, (2, len(X) // 10, 100))
    ours = partial(shifts.bias_level, *counts)
    yield compare(
        f"`bias_level`, {len(X) // 10:,} x 100", ours, "the two mean rows", partial(counts.mean, axis=1)
    )


def generated(n_rows: int) -> Iterator[Comparison]:
    for name in filter(lambda name: name.startswith("make_"), datasets.__all__):
        make = partial(getattr(datasets, name), n_rows, random_state=0)
        draw = partial(np.random.default_rng(0).normal, size=make().X.shape)
        yield compare(f"`{name}`, {n_rows:,} rows", make, "as many normal draws", draw)
