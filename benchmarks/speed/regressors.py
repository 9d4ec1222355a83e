"""The two regressors beside LightGBM."""

from collections.abc import Iterator

import lightgbm
import numpy as np

from benchmarks.speed.stable import CAUSES, EFFECTS
from benchmarks.timing import Comparison, seconds
from stablelearn import BalancedRegressor, StableRegressor


def network(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Causes of a quantity, two of which interact; then its effects; then noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    y = X[:, :CAUSES] @ rng.uniform(0.5, 1.5, CAUSES) + X[:, 0] * X[:, 1] + 1.5 * rng.standard_normal(n_rows)
    X[:, CAUSES : CAUSES + EFFECTS] += y[:, None] / y.std()
    return X, y


def _fits(n_rows: int, n_columns: int) -> Iterator[Comparison]:
    (X, y), repeats = network(n_rows, n_columns), 1 if n_rows > 100_000 else 3
    plain = seconds(lambda: lightgbm.LGBMRegressor(verbosity=-1).fit(X, y), repeats=repeats)
    for kind in (StableRegressor, BalancedRegressor):
        ours = seconds(lambda kind=kind: kind().fit(X, y), repeats=repeats)
        yield Comparison(f"{kind.__name__}.fit, {n_rows:,} x {n_columns}", ours, "LGBMRegressor", plain, 3)


def comparisons(quick: bool) -> Iterator[Comparison]:
    StableRegressor().fit(*network(300, 12))
    for shape in [(2000, 12)] if quick else [(10_000, 30), (300_000, 30)]:
        yield from _fits(*shape)
