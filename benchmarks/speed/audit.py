"""A whole audit, in units of one plain LightGBM fit on the same rows."""

import io
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure

from benchmarks.timing import Comparison, compare, seconds
from stablelearn import audit
from stablelearn.datasets import make_label_selection


def census_like(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Six numbers and eight categories, as in Adult, all of which bear on the label."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)).round(2)).add_prefix("number_")
    signal = X.to_numpy() @ np.linspace(0.3, 1, 6) + X["number_0"] * X["number_1"]
    for i, n_levels in enumerate((2, 5, 6, 7, 8, 14, 16, 41)):
        codes = rng.integers(n_levels, size=n_rows)
        X[f"category_{i}"] = pd.Categorical.from_codes(codes, [f"level {k}" for k in range(n_levels)])
        signal += 0.6 * rng.normal(size=n_levels)[codes]
    return X, np.asarray(signal + rng.logistic(size=n_rows) > 1.5)


def against_lightgbm(job: str, X: pd.DataFrame, y: np.ndarray, limit: float | None = None) -> Comparison:
    with warnings.catch_warnings(action="ignore"):
        ours = seconds(lambda: audit(X, y), repeats=2)
    plain = seconds(lambda: LGBMClassifier(verbose=-1).fit(X, y))
    return Comparison(f"audit, {job} {len(X):,} x {X.shape[1]}", ours, "one LightGBM fit", plain, limit)


def bare_charts(count: int) -> None:
    for _ in range(count):
        figure = Figure(layout="constrained")
        figure.add_subplot().plot([0, 1])
        figure.savefig(io.StringIO(), format="svg")


def comparisons(quick: bool) -> Iterator[Comparison]:
    X, y = census_like(1000)
    # The first audit of a process loads the compiled kernels.
    audit(X[:200], y[:200])
    yield against_lightgbm("mixed", X, y)
    result = audit(X, y)
    yield compare(
        "its report, eight figures", result.to_html, "as many bare line charts", partial(bare_charts, 8)
    )
    if not quick:
        yield against_lightgbm("mixed", *census_like(48_842), limit=100)
        yield against_lightgbm("0/1", *make_label_selection(5000, n_noise=490, random_state=0)[:2])
