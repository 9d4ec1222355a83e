"""CRLR, its weights and Two-Step. A unit is `X.T @ X` plus `X @ M` in float32 at the same shape."""

import tempfile
import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from benchmarks.speed.command_line import python
from benchmarks.timing import Comparison, seconds
from stablelearn import CRLRClassifier, TwoStepClassifier, balancing_weights
from stablelearn._balancing.alternation import FLATNESS
from stablelearn._balancing.effects import MIN_RIDGE
from stablelearn._balancing.weights import default_solver
from stablelearn._tables.design import Design
from stablelearn._tables.training import training_set

UNIT = "one unit of matrix products"
# A small fit first compiles the kernels.
SPARSE_FIT = """
import sys, time, numpy, scipy.sparse, stablelearn
X, y = scipy.sparse.load_npz(sys.argv[1]), numpy.load(sys.argv[2])
stablelearn.CRLRClassifier(max_iter=2).fit(X[:2000], y[:2000])
started, n_rows = time.perf_counter(), len(y) * 10 // 11
model = stablelearn.CRLRClassifier().fit(X[:n_rows], y[:n_rows])
print(time.perf_counter() - started, 100 * (1 - model.score(X[n_rows:], y[n_rows:])))
"""


def table(n_rows: int, n_columns: int, strength: float = 0.5) -> tuple[np.ndarray, np.ndarray]:
    """float32 columns that share five factors, and a label that follows the first five."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    loadings = strength * rng.standard_normal((5, n_columns), dtype=np.float32)
    X += rng.standard_normal((n_rows, 5), dtype=np.float32) @ loadings
    return X, X[:, :5].sum(axis=1) + 2 * rng.logistic(size=n_rows) > 0


def unit(X: np.ndarray) -> float:
    square = np.ones((X.shape[1], X.shape[1]), dtype=np.float32)
    return seconds(lambda: (X.T @ X, X @ square), repeats=20)


def comparisons(quick: bool) -> Iterator[Comparison]:
    shrink = 20 if quick else 1
    with warnings.catch_warnings(action="ignore"):
        for shape in ((20_000, 200), (1_000, 800)):
            yield evaluation(*table(*(size // shrink for size in shape)))
        yield from fits(shrink)
        yield from elastic_net(*table(20_000 // shrink, 200 // shrink))
        yield two_step(*table(5_000 // shrink, 100 // shrink))
        yield memory(*table(1_000_000 // shrink**2, 100 // shrink))


def beside(checkout: Path, quick: bool) -> Iterator[Comparison]:
    """CRLR on sparse rows, beside the same fit by another checkout, and their errors on further rows."""
    from benchmarks.scale import sparse_table

    n_rows, n_columns = (2_000, 500) if quick else (200_000, 20_000)
    X, y = sparse_table(n_rows * 11 // 10, n_columns)
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(rows := Path(folder, "X.npz"), X, compressed=False)
        np.save(labels := Path(folder, "y.npy"), y)
        fit = partial(python, "-c", SPARSE_FIT, rows, labels, NUMBA_CACHE_DIR=folder)
        ours, our_error = map(float, fit().split())
        theirs, their_error = map(float, fit(PYTHONPATH=str(checkout / "src")).split())
    job, release = f"CRLR fit, sparse {n_rows:,} x {n_columns:,}", "the last release"
    yield Comparison(job, ours, release, theirs, 1 / 3)
    yield Comparison(f"{job}: error on new rows", our_error, release, their_error, 1.01, "%")


def size_of(X: np.ndarray) -> str:
    return f"{X.shape[0]:,} x {X.shape[1]:,}"


def evaluation(X: np.ndarray, y: np.ndarray) -> Comparison:
    schema, target, rows, *_ = training_set(X, y)
    solver = default_solver(rows, Design.fit(rows.whole, schema.n_levels), target, FLATNESS, 1e-3)
    solver.solve(None, 2, 1e-3)
    form = solver.current.form
    solver.solve(None, 3, 1e-3)
    ours = seconds(partial(solver.evaluate, form), repeats=20)
    return Comparison(f"balance and its gradient, {size_of(X)}", ours, UNIT, unit(X), 2)


def fits(shrink: int) -> Iterator[Comparison]:
    for kind, strength in (("independent", 0.0), ("correlated", 0.5)):
        X, y = table(20_000 // shrink, 200 // shrink, strength)
        ours = seconds(partial(CRLRClassifier().fit, X, y), 3)
        yield Comparison(f"CRLR fit, {size_of(X)}, {kind}", ours, UNIT, unit(X), 150)
    yield Comparison(
        f"`balancing_weights`, {size_of(X)}", seconds(partial(balancing_weights, X), 3), UNIT, unit(X)
    )
    for X, y in (table(1_000, 10), table(200_000 // shrink**2, 50)):
        model, plain = CRLRClassifier(), LogisticRegression(max_iter=1000)
        times = [seconds(partial(each.fit, X, y), 3) for each in (model, plain)]
        yield Comparison(f"CRLR fit, {size_of(X)}", times[0], "`LogisticRegression`, no balancing", times[1])
    times = [seconds(partial(each.predict_proba, X)) for each in (model, plain)]
    yield Comparison(f"CRLR `predict_proba`, {size_of(X)}", times[0], "`LogisticRegression`", times[1])


def elastic_net(X: np.ndarray, y: np.ndarray) -> Iterator[Comparison]:
    from glum import GeneralizedLinearRegressor

    X = (X > 0).astype(float)
    ours = seconds(
        partial(CRLRClassifier(balance_penalty=0, l1_penalty=5e-4, l2_penalty=2.5e-4).fit, X, y), 3
    )
    rival = GeneralizedLinearRegressor(family="binomial", alpha=1e-3, l1_ratio=0.5)
    theirs = seconds(partial(rival.fit, X, y.astype(float)), 3)
    yield Comparison(f"elastic net alone, {size_of(X)}", ours, "glum", theirs)


def two_step(X: np.ndarray, y: np.ndarray) -> Comparison:
    Z = (X > 0).astype(float)
    ridge = max(MIN_RIDGE, Z.shape[1] / len(Z))

    def dual(tilt: np.ndarray, centred: np.ndarray) -> tuple[float, np.ndarray]:
        scores = centred @ tilt
        total = logsumexp(scores)
        return total + ridge / 4 * tilt @ tilt, np.exp(scores - total) @ centred + ridge / 2 * tilt

    def one_at_a_time() -> None:
        for j, treated in enumerate(Z.T == 1):
            others = np.delete(Z, j, axis=1)
            centred = others[~treated] - others[treated].mean(axis=0)
            minimize(dual, np.zeros(others.shape[1]), centred, "L-BFGS-B", jac=True, options={"gtol": 1e-4})

    ours = seconds(partial(TwoStepClassifier().fit, Z, y), 3)
    return Comparison(
        f"Two-Step fit, {size_of(X)}", ours, "its first step, a solver per column", seconds(one_at_a_time, 3)
    )


def memory(X: np.ndarray, y: np.ndarray) -> Comparison:
    tracemalloc.start()
    CRLRClassifier().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Comparison(
        f"CRLR fit, peak memory, {size_of(X)}", peak / 1e6, "the float32 input", X.nbytes / 1e6, 2, "MB"
    )
