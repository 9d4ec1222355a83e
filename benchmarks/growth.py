"""Time and memory at ten times the rows, columns, classes and levels. Exit with 1 if one grows too fast.

Time is the process's CPU time. Memory is the peak that Python, NumPy and numba allocate beyond the input,
which leaves out LightGBM's own.
"""

import argparse
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

import stablelearn
from benchmarks.timing import Comparison, add_report_options, report, seconds

FACTOR = 10
# A larger table falls out of the processor's caches, and may take a solver more steps.
ALLOWANCE = 1.5
# Smaller costs than these are mostly noise, and count as these.
LEAST_SECONDS, LEAST_MEGABYTES = 0.002, 1.0


class Shape(NamedTuple):
    """Every fourth column is a category with this many `levels`."""

    rows: int
    columns: int
    classes: int
    levels: int


# Each is large enough in its own direction that fixed costs do not hide the growth.
SMALLER = {
    "rows": Shape(20_000, 12, 2, 8),
    "columns": Shape(5_000, 24, 2, 8),
    "classes": Shape(6_000, 12, 3, 8),
    "levels": Shape(20_000, 12, 2, 30),
}
MODELS = {
    "StableClassifier": stablelearn.StableClassifier,
    "StableRegressor": stablelearn.StableRegressor,
    "CRLRClassifier": stablelearn.CRLRClassifier,
    "BalancedRegressor": stablelearn.BalancedRegressor,
    "TwoStepClassifier": stablelearn.TwoStepClassifier,
    "CRLVQClassifier": stablelearn.CRLVQClassifier,
    "CRLVQClassifier, matrix": partial(stablelearn.CRLVQClassifier, metric="matrix"),
}


def needed_growth(job: str, direction: str) -> float:
    """How many times the arithmetic of a job's method grows."""
    if job == "CRLVQClassifier fit" and direction in ("columns", "levels"):
        return FACTOR**1.5  # each update seeks a partner for every number and indicator
    if direction == "columns" and not job.endswith("predict"):
        return FACTOR**2  # these weigh every pair of columns
    if direction == "levels" and not (job.endswith("fit") or job.startswith("CRLVQ")):
        return 2  # each row's level is looked up, in a longer list; only a prototype has a value for each
    return FACTOR


def table(shape: Shape) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Twice the shape's rows, with their classes and quantities. Five columns cause those, and two follow."""
    rng, n_rows = np.random.default_rng(0), 2 * shape.rows
    X = rng.normal(size=(n_rows, shape.columns))
    X[:, 8:] += 0.5 * X[:, 7:-1]
    quantity = X[:, :5].sum(axis=1) + rng.logistic(size=n_rows)
    X[:, 5:7] += quantity[:, None] / 3
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[::4]:
        frame[name] = pd.qcut(frame[name], shape.levels, [f"level {k}" for k in range(shape.levels)])
    return frame, np.asarray(pd.qcut(quantity, shape.classes, False)).astype(str), quantity


def jobs(
    shape: Shape, chosen: list[str], with_regressors: bool
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each job in turn. A model's fit must be run before the next job is taken."""
    frame, classes, quantity = table(shape)
    X, batch = frame[: shape.rows], frame[shape.rows :]
    batch = batch.assign(x5=batch["x5"].to_numpy()[::-1])
    for name in chosen:
        if name == "discover_roles":
            yield name, partial(stablelearn.discover_roles, X, classes[: shape.rows])
        elif with_regressors or not is_regressor(MODELS[name]()):
            model = MODELS[name]()
            yield (
                f"{name} fit",
                partial(model.fit, X, (quantity if is_regressor(model) else classes)[: len(X)]),
            )
            for method in ("predict", "check", "adapt"):
                if hasattr(model, method):
                    yield f"{name} {method}", partial(getattr(model, method), batch)


def cpu_seconds(work: Callable[[], object]) -> float:
    return max(seconds(work, repeats=5, budget=0.3, clock=time.process_time), LEAST_SECONDS)


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(peak / 1e6, LEAST_MEGABYTES)


def comparisons(directions: list[str], chosen: list[str], quick: bool) -> Iterator[tuple[str, Comparison]]:
    for direction in directions:
        smaller = Shape(60, 8, 2, 3) if quick else SMALLER[direction]
        size = getattr(smaller, direction)
        larger = smaller._replace(**{direction: FACTOR * size})
        both = (jobs(shape, chosen, direction != "classes") for shape in (smaller, larger))
        for (job, small), (_, large) in zip(*both, strict=True):
            small()  # loads or compiles the kernels
            limit, before = ALLOWANCE * needed_growth(job, direction), cpu_seconds(small)
            # A long job is timed once, unless it seems to grow fast: that run may have compiled a kernel.
            if (after := cpu_seconds(large)) > min(limit, FACTOR) * before:
                after = min(after, cpu_seconds(large))
            name, baseline = f"{job}, {FACTOR * size:,} {direction}", f"{size:,} {direction}"
            yield direction, Comparison(f"{name}: time", after, baseline, before, limit)
            after, before = peak_megabytes(large), peak_megabytes(small)
            yield direction, Comparison(f"{name}: memory", after, baseline, before, limit, "MB")


def main() -> int:
    names = [*MODELS, "discover_roles"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--direction", action="append", choices=SMALLER, help="all by default")
    parser.add_argument("--model", action="append", choices=names, help="all by default")
    add_report_options(parser)
    options = parser.parse_args()
    directions = options.direction or (["rows"] if options.quick else list(SMALLER))
    with warnings.catch_warnings(action="ignore"):
        return report(comparisons(directions, options.model or names, options.quick), options)


if __name__ == "__main__":
    sys.exit(main())
