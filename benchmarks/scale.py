"""Time every model on Dask workers and on a wide sparse table. Exit with 1 if a figure is past its limit."""

import argparse
import logging
import os
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import stablelearn
from benchmarks.timing import Comparison, add_report_options, report, seconds

N_COLUMNS, PARTITION_ROWS = 50, 100_000
MODELS: dict[str, Callable[[], Any]] = {
    "CRLR": stablelearn.CRLRClassifier,
    "Two-Step": stablelearn.TwoStepClassifier,
    "Causal-RLVQ": partial(stablelearn.CRLVQClassifier, random_state=0),
    "Stable": partial(stablelearn.StableClassifier, random_state=0),
}
# How many times as fast two workers must be as one.
LEAST_SPEED_UPS = {"CRLR": 1.25, "Two-Step": 1.25, "Causal-RLVQ": 1.25, "Stable": 1.5}
MOST_READS = {"CRLR": 8, "Two-Step": 12, "Causal-RLVQ": 3, "Stable": 3}


class Plan(NamedTuple):
    """The models that the user chose, if any, and whether the tables are toys."""

    chosen: list[str] | None
    quick: bool

    def models(self, *usual: str) -> list[str]:
        """The chosen models, or else a part's usual ones; at toy sizes, only the last of those."""
        return self.chosen or list(usual[-1:] if self.quick else usual)

    def rows(self, full_size: int) -> int:
        return 2_000 if self.quick else full_size


def partition(seed: int, n_rows: int, log: Path | None = None) -> np.ndarray:
    """Columns with a common cause, then a label. Five cause the label, and the sixth is its effect."""
    if log is not None:
        with log.open("ab") as reads:
            reads.write(b".")
    rng = np.random.default_rng(seed)
    block = rng.random((n_rows, N_COLUMNS + 1))
    block += rng.random((n_rows, 1)) / 2
    block[:, -1] = block[:, :5] @ [3, -3, 2, -2, 2] + rng.logistic(size=n_rows) > 1.5
    block[:, 5] += block[:, -1] / 2
    return block


def table(n_rows: int, log: Path | None = None) -> tuple[da.Array, da.Array]:
    """float64 rows that are made afresh whenever they are read, as if from storage."""
    size = min(PARTITION_ROWS, n_rows // 2)
    pieces = [dask.delayed(partition)(seed, size, log) for seed in range(n_rows // size)]
    whole = da.concatenate([da.from_delayed(piece, (size, N_COLUMNS + 1), float) for piece in pieces])
    return whole[:, :-1], whole[:, -1].astype(int)


def sparse_table(n_rows: int, n_columns: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Word counts at 0.2% density, from 50 topics. The label follows a tenth of the words."""
    rng = np.random.default_rng(0)
    per_row = max(n_columns // 500, 2)
    words = rng.integers(n_columns, size=(n_rows, per_row))
    on_topic = rng.random(words.shape) < 0.3
    words = np.where(on_topic, words // 50 + rng.integers(50, size=(n_rows, 1)) * (n_columns // 50), words)
    X = sparse.csr_array(
        (np.ones(words.size), (np.arange(n_rows).repeat(per_row), words.ravel())), (n_rows, n_columns)
    )
    effect = 2 * rng.normal(size=n_columns) * (rng.random(n_columns) < 0.1)
    return X, X @ effect + rng.logistic(size=n_rows) > 0


@contextmanager
def cluster(n_workers: int, memory_limit: str | None = None) -> Iterator[Client]:
    """Single-threaded worker processes that listen on loopback only, with every job's code loaded."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as local,
        Client(local) as client,
    ):
        client.run(_warm_up)
        yield client


def _warm_up() -> None:
    """Load the libraries and the compiled code."""
    block = partition(0, 300)
    for make in MODELS.values():
        make().fit(block[:, :8], block[:, -1])


def fit_seconds(model: Any, X: Any, y: Any) -> float:
    return seconds(partial(model.fit, X, y), repeats=1)


def workers(plan: Plan) -> Iterator[Comparison]:
    """Two workers beside one."""
    X, y = table(n_rows := plan.rows(2_000_000))
    times = []
    for n_workers in (1, 2):
        with cluster(n_workers):
            names = plan.models("CRLR", "Causal-RLVQ", "Stable")
            times.append({name: fit_seconds(MODELS[name](), X, y) for name in names})
    for name, alone in times[0].items():
        job = f"{name}, {n_rows:,} rows, two workers"
        yield Comparison(job, times[1][name], "one worker", alone, 1 / LEAST_SPEED_UPS[name])


def out_of_core(plan: Plan) -> Iterator[Comparison]:
    """A table that is larger than the memory of both workers together."""
    n_rows = plan.rows(5_000_000)
    with cluster(2, "950MB") as client, tempfile.TemporaryDirectory() as folder:
        before = set(client.run(os.getpid).values())
        for name in plan.models("CRLR", "Stable"):
            job, (X, y) = f"{name}, {n_rows:,} rows", table(n_rows, log := Path(folder) / name)
            took = fit_seconds(MODELS[name](), X, y)
            n_reads = log.stat().st_size / X.npartitions
            yield Comparison(job, took, "one read of the table", seconds(X.sum().compute, repeats=1))
            yield Comparison(f"{job}: reads of the table", n_reads, "one", 1, MOST_READS[name], "")
        n_started = len(before | set(client.run(os.getpid).values()))
        yield Comparison("Workers started, with any that ran out of memory", n_started, "two", 2, 1, "")


def lost_worker(plan: Plan) -> Iterator[Comparison]:
    """The same fit again, with one of our own workers killed a third of the way through."""
    (X, y), new = table(plan.rows(200_000)), partition(10**6, 1000)[:, :-1]
    with cluster(2) as client:
        for name in plan.models("CRLR", "Stable"):
            took = fit_seconds(whole := MODELS[name](), X, y)
            timer = threading.Timer(took / 3, os.kill, (min(client.run(os.getpid).values()), signal.SIGKILL))
            timer.start()
            try:
                survivor = MODELS[name]().fit(X, y)
                if not (timer.finished.is_set() or plan.quick):
                    raise RuntimeError(f"{name} ended before its worker was killed.")
            finally:
                timer.cancel()
            client.wait_for_workers(2)
            change = abs(survivor.predict_proba(new) - whole.predict_proba(new)).max()
            yield Comparison(f"{name}: largest change in a probability", change, "rounding", 1e-9, 1, "")


def wide(plan: Plan) -> Iterator[Comparison]:
    """Sparse word counts, beside scikit-learn's logistic regression. Errors are on further rows."""
    n_rows, n_columns = plan.rows(200_000), 500 if plan.quick else 20_000
    X, y = sparse_table(n_rows * 11 // 10, n_columns)

    def measured(model: Any) -> tuple[float, float]:
        return fit_seconds(model, X[:n_rows], y[:n_rows]), 100 - 100 * model.score(X[n_rows:], y[n_rows:])

    rival, (their_time, their_error) = "`LogisticRegression`", measured(LogisticRegression(max_iter=1000))
    for name in plan.models(*MODELS):
        job, (took, error) = f"{name}, {n_rows:,} x {n_columns:,}", measured(MODELS[name]())
        yield Comparison(job, took, rival, their_time)
        yield Comparison(f"{job}: error", error, rival, their_error, 1.15, "%")


PARTS = {part.__name__: part for part in (workers, out_of_core, lost_worker, wide)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--models", nargs="+", choices=MODELS, help="in place of each part's usual ones")
    add_report_options(parser)
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - set(PARTS)):
        parser.error(f"no such part: {', '.join(unknown)}")
    plan = Plan(options.models, options.quick)
    warnings.simplefilter("ignore", stablelearn.StableLearnWarning)
    _warm_up()
    return report(((name, row) for name in options.parts or PARTS for row in PARTS[name](plan)), options)


if __name__ == "__main__":
    sys.exit(main())
