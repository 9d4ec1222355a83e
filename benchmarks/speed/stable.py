"""Role discovery beside causal-learn's PC, and StableClassifier beside LightGBM."""

import tracemalloc
from collections.abc import Iterator

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.timing import Comparison, seconds
from stablelearn import StableClassifier, discover_roles

CAUSES, EFFECTS = 6, 4


def network(n_rows: int, n_columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Causes of the label, then its effects, then columns that are noise or follow an earlier one."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    y = (X[:, :CAUSES] @ rng.uniform(0.5, 1.5, CAUSES) + rng.logistic(size=n_rows) > 0).astype(int)
    X[:, CAUSES : CAUSES + EFFECTS] += y[:, None]
    for j in range(CAUSES + EFFECTS, n_columns, 2):
        X[:, j] += 0.7 * X[:, rng.integers(j)]
    return X, y


def mixed(n_rows: int, n_columns: int, n_classes: int = 2) -> tuple[pd.DataFrame, np.ndarray]:
    """The same network with every third column cut into categories, and gaps."""
    X, y = network(n_rows, n_columns, seed=1)
    frame = pd.DataFrame(X).rename(columns=str)
    for name in frame.columns[::3]:
        frame[name] = pd.qcut(frame[name], 8, labels=list("abcdefgh"))
    frame[frame.columns[1]] = frame[frame.columns[1]].where(X[:, -1] < 1.5)
    return frame, y * (n_classes // 2) + (np.abs(X[:, 0]) * 3).astype(int) % (n_classes // 2)


def _plain_fit(X: object, y: np.ndarray) -> float:
    return seconds(lambda: lightgbm.LGBMClassifier(verbosity=-1).fit(X, y), repeats=3)


def _against_pc(n_rows: int, n_columns: int) -> Iterator[Comparison]:
    from causallearn.search.ConstraintBased.PC import pc

    X, y = network(n_rows, n_columns)
    job, graphs = f"discover_roles, {n_rows:,} x {n_columns}", []
    rival = seconds(lambda: graphs.append(pc(np.c_[X, y], show_progress=False).G.graph), repeats=1)
    yield Comparison(job, seconds(lambda: discover_roles(X, y)), "causal-learn PC", rival, 1 / 100)

    truth = np.arange(n_columns) < CAUSES
    ours = (discover_roles(X, y)["role"] == "cause").to_numpy()
    theirs = (graphs[0][:-1, -1] == -1) & (graphs[0][-1, :-1] == 1)
    mistakes = [1 + int((found != truth).sum()) for found in (ours, theirs)]
    yield Comparison(
        f"{job}: 1 + causes missed or invented", mistakes[0], "causal-learn PC", mistakes[1], 1, ""
    )


def _large_search(n_rows: int, n_columns: int) -> Iterator[Comparison]:
    X, y = network(n_rows, n_columns)
    job = f"discover_roles, {n_rows:,} x {n_columns:,}"
    ours = seconds(lambda: discover_roles(X, y), repeats=1)
    yield Comparison(job, ours, "numpy.corrcoef", seconds(lambda: np.corrcoef(X, rowvar=False), repeats=1))
    tracemalloc.start()
    discover_roles(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Comparison(f"{job}: memory beyond the input", peak / 1e6, "the input", X.nbytes / 1e6, unit="MB")


def _batches(n_rows: int, n_columns: int) -> Iterator[Comparison]:
    X, y = mixed(10_000 + n_rows, n_columns)
    model, batch = StableClassifier().fit(X[:10_000], y[:10_000]), X[10_000:].copy()
    effects = batch.columns[CAUSES : CAUSES + 2]
    batch[effects] = batch[effects][::-1].set_axis(batch.index)
    predicting = seconds(lambda: model.predict_proba(batch))
    rival = lightgbm.LGBMClassifier(verbosity=-1).fit(X[:10_000], y[:10_000])
    plain = seconds(lambda: rival.predict_proba(batch))
    yield Comparison(f"predict_proba, {n_rows:,} x {n_columns}", predicting, "LGBMClassifier", plain, 1)
    for method in (model.check, model.adapt):
        ours = seconds(lambda method=method: method(batch))
        yield Comparison(f"{method.__name__}, {n_rows:,} x {n_columns}", ours, "predict_proba", predicting, 5)
    job = f"predict_proba after adapt, {n_rows:,} x {n_columns}"
    yield Comparison(job, seconds(lambda: model.predict_proba(batch)), "predict_proba", predicting, 1.5)


def comparisons(quick: bool) -> Iterator[Comparison]:
    StableClassifier().fit(*network(300, 12))
    yield from _against_pc(*((1000, 12) if quick else (10_000, 200)))
    for shape in [(2000, 300)] if quick else [(1_000_000, 100), (2000, 5000)]:
        yield from _large_search(*shape)

    tables = {"2,000 x 12": network(2000, 12)}
    if not quick:
        tables = {
            "10,000 x 12": network(10_000, 12),
            "10,000 x 200": network(10_000, 200),
            "10,000 x 40, mixed": mixed(10_000, 40),
            "20,000 x 30, mixed, 6 classes": mixed(20_000, 30, 6),
            "300,000 x 50": network(300_000, 50),
        }
    for name, (X, y) in tables.items():
        ours = seconds(lambda X=X, y=y: StableClassifier().fit(X, y), repeats=3)
        limit = None if quick else 6
        yield Comparison(f"StableClassifier.fit, {name}", ours, "LGBMClassifier.fit", _plain_fit(X, y), limit)
    for shape in [(1000, 12)] if quick else [(10_000, 12), (10_000, 200), (100_000, 40)]:
        yield from _batches(*shape)
