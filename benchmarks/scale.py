"""Measure every model on large, wide and partitioned tables. Prints Markdown tables."""

import argparse
import logging
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import stablelearn
from benchmarks.speed.command_line import PEAK, python
from benchmarks.timing import seconds
from stablelearn._core.progress import watching

N_COLUMNS, PARTITION_ROWS = 50, 100_000
JOBS: dict[str, Callable[[Any, Any], Any]] = {
    "CRLR": lambda X, y: stablelearn.CRLRClassifier().fit(X, y),
    "Two-Step": lambda X, y: stablelearn.TwoStepClassifier().fit(X, y),
    "Causal-RLVQ": lambda X, y: stablelearn.CRLVQClassifier(random_state=0).fit(X, y),
    "Stable": lambda X, y: stablelearn.StableClassifier(random_state=0).fit(X, y),
    "balancing_weights": stablelearn.balancing_weights,
    "discover_roles": partial(stablelearn.discover_roles, random_state=0),
}
MODELS = ("CRLR", "Two-Step", "Causal-RLVQ", "Stable")
SPARSE_FIT = """
import sys, time
from benchmarks import scale
X, y = scale.sparse_table(int(sys.argv[2]), int(sys.argv[3]))
started = time.perf_counter()
model = scale.JOBS[sys.argv[1]](X[: len(y) * 10 // 11], y[: len(y) * 10 // 11])
took = time.perf_counter() - started
open(sys.argv[4], "w").write(f"{took:.1f} {model.score(X[len(y) * 10 // 11 :], y[len(y) * 10 // 11 :]):.3f}")
"""


@dataclass(frozen=True)
class Plan:
    """The jobs that the user chose, if any, and the factor by which the tables shrink."""

    chosen: list[str] | None
    shrink: int

    def jobs(self, *usual: str) -> list[str]:
        """The chosen jobs, or else a part's usual ones; at toy sizes, only the last of those."""
        return self.chosen or list(usual if self.shrink == 1 else usual[-1:])

    def rows(self, full_size: int) -> int:
        return max(full_size // self.shrink, 1000)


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
        client.run(lambda: stablelearn.StableClassifier and None)
        yield client


def timed(job: str, X: Any, y: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = JOBS[job](X, y)
    return time.perf_counter() - started, result


def outcome(result: Any) -> np.ndarray:
    """A job's result as numbers: probabilities of new rows, the first weights, or confidences."""
    if isinstance(result, pd.DataFrame):
        return result["confidence"].to_numpy()
    if hasattr(result, "predict_proba"):
        return result.predict_proba(partition(10**6, 1000)[:, :-1])
    return np.asarray(result[:1000])


def difference(first: np.ndarray, second: np.ndarray) -> str:
    return f"{abs(first - second).max():.0e}"


def with_a_killed_worker(client: Client, delay: float, job: str, X: Any, y: Any) -> np.ndarray:
    """Run a job, and kill one of the client's own workers `delay` seconds into it."""
    victim = min(client.run(os.getpid).values())
    timer = threading.Timer(delay, os.kill, (victim, signal.SIGKILL))
    timer.start()
    result = JOBS[job](X, y)
    in_time = timer.finished.is_set()
    timer.cancel()
    if not in_time:
        raise RuntimeError(f"{job} ended before its worker was killed.")
    client.wait_for_workers(2)
    return outcome(result)


def equal(plan: Plan) -> Iterator[list]:
    """Dask against memory. One partition is empty, and one holds a single class and a category of its own."""
    n_rows = plan.rows(20_000)
    block = partition(0, n_rows)
    X, y = pd.DataFrame(block[:, :10]).add_prefix("x"), pd.Series(block[:, -1].astype(int))
    X["shop"] = np.where(X.index < 100, "rare", np.where(block[:, 10] > 0.75, "north", "south"))
    y[:100] = 1
    edges = [(0, 100), (100, 100), (100, n_rows // 2), (n_rows // 2, n_rows)]

    def cut(frame: Any) -> Any:
        return dd.from_delayed([dask.delayed(frame[start:stop]) for start, stop in edges], meta=frame[:0])

    def numbers(result: Any) -> np.ndarray:
        return result.predict_proba(X) if hasattr(result, "predict_proba") else outcome(result)

    yield ["Job", "Largest difference"]
    with cluster(2):
        for job in plan.jobs("balancing_weights", "discover_roles", *MODELS):
            yield [job, difference(numbers(JOBS[job](X, y)), numbers(JOBS[job](cut(X), cut(y))))]


def large(plan: Plan) -> Iterator[list]:
    """Two workers of 950 MB each, on a table that takes 4 GB at full size."""
    n_rows = plan.rows(10_000_000)
    yield ["Job", "Rows", "Seconds", "Reads of the table", "Loopback MB", "Workers lost"]
    with cluster(2, "950MB") as client, tempfile.TemporaryDirectory() as folder:
        for job in plan.jobs("CRLR", "Stable"):
            X, y = table(n_rows, log := Path(folder) / job)
            workers, before = set(client.run(os.getpid).values()), loopback_bytes()
            took, _ = timed(job, X, y)
            traffic = (loopback_bytes() - before) / 1e6
            lost = len(workers - set(client.run(os.getpid).values()))
            yield [
                job,
                f"{n_rows:,}",
                f"{took:.0f}",
                f"{log.stat().st_size / X.npartitions:.0f}",
                f"{traffic:,.0f}",
                lost,
            ]


def cluster_speed(plan: Plan) -> Iterator[list]:
    """On Dask: one worker against two, then a tenth of the rows, without and with a worker killed."""
    n_rows = plan.rows(2_000_000)
    tenth, whole = table(n_rows // 10), table(n_rows)
    with cluster(1):
        # The first call of a job loads its code in this process.
        for job in plan.jobs(*MODELS):
            JOBS[job](*dask.compute(*table(1000)))
        alone = {job: timed(job, *whole)[0] for job in plan.jobs(*MODELS)}
    yield [
        "Job",
        "Rows",
        "One worker, s",
        "Two, s",
        "Speed-up",
        "Time of 10 x the rows",
        "Change after a kill",
    ]
    with cluster(2) as client:
        for job in plan.jobs(*MODELS):
            took, _ = timed(job, *whole)
            small, result = timed(job, *tenth)
            expected = outcome(result)
            survived = with_a_killed_worker(client, small / 4, job, *tenth)
            ratios = f"{alone[job] / took:.2f}", f"{took / small:.1f}"
            yield [
                job,
                f"{n_rows:,}",
                f"{alone[job]:.1f}",
                f"{took:.1f}",
                *ratios,
                difference(expected, survived),
            ]


def in_memory(plan: Plan) -> Iterator[list]:
    """In memory: ten times the rows."""
    n_rows = plan.rows(1_000_000)
    block = partition(0, n_rows)
    X, y = np.ascontiguousarray(block[:, :-1]), block[:, -1].astype(int)
    yield ["Job", f"{n_rows // 10:,} rows, s", f"{n_rows:,} rows, s", "Ratio"]
    for job in plan.jobs(*MODELS):
        small = seconds(partial(JOBS[job], X[: n_rows // 10], y[: n_rows // 10]), 2)
        took, _ = timed(job, X, y)
        yield [job, f"{small:.2f}", f"{took:.2f}", f"{took / small:.1f}"]


def wide(plan: Plan) -> Iterator[list]:
    """Sparse input at 0.2% density, each fit in a process of its own. Accuracy is on further rows."""
    n_rows, n_columns = plan.rows(200_000), max(20_000 // plan.shrink, 200)
    yield ["Model", "Shape", "Seconds", "Peak MB", "Accuracy"]
    with tempfile.TemporaryDirectory() as folder:
        for job in filter(MODELS.__contains__, plan.jobs(*MODELS)):
            figures = Path(folder) / "figures"
            peak = peak_megabytes("-c", SPARSE_FIT, job, n_rows * 11 // 10, n_columns, figures)
            took, accuracy = figures.read_text().split()
            yield [job, f"{n_rows:,} x {n_columns:,}", took, f"{peak:,.0f}", accuracy]


def predict(plan: Plan) -> Iterator[list]:
    """`stablelearn predict` with a CRLR model, from Parquet to CSV, on 10 columns."""
    yield ["Rows", "Seconds", "Peak MB"]
    with tempfile.TemporaryDirectory() as name:
        folder, block = Path(name), partition(0, plan.rows(1_000_000))
        frame = pd.DataFrame(block[:, :10]).add_prefix("x")
        stablelearn.save(JOBS["CRLR"](frame[:10_000], block[:10_000, -1].astype(int)), folder / "model")
        for copies in (1, 10):
            pd.concat([frame] * copies).to_parquet(folder / "rows.parquet", index=False)
            started = time.perf_counter()
            arguments = folder / "model", folder / "rows.parquet", "--output", folder / f"{copies}.csv"
            peak = peak_megabytes("-m", "stablelearn", "predict", *arguments)
            yield [f"{copies * len(frame):,}", f"{time.perf_counter() - started:.1f}", f"{peak:,.0f}"]


def traffic(plan: Plan) -> Iterator[list]:
    """All bytes on loopback in one balancing step, the scheduler's messages included, over 10 partitions."""
    yield ["Columns", "Rows", "kB per partition and step"]
    rng = np.random.default_rng(0)
    shapes = [(50, 10_000), (50, 200_000), (400, 10_000)] if plan.shrink == 1 else [(50, 1_000)]
    with cluster(2), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for n_columns, n_rows in shapes:
            X = da.random.default_rng(0).random((n_rows, n_columns), chunks=(n_rows // 10, -1))
            X, marks = X + rng.random((n_rows, 1)), []

            def mark(steps: Any, description: str, total: int | None, marks: list = marks) -> Iterator:
                for step in steps:
                    marks.append(loopback_bytes())
                    yield step

            with watching(mark):
                stablelearn.balancing_weights(X, max_iter=4)
            yield [n_columns, f"{n_rows:,}", f"{np.diff(marks).mean() / 10 / 1e3:,.0f}"]


THREADS_SEARCH = """
import sys, time, warnings
from sklearn.model_selection import cross_val_score
import stablelearn
from benchmarks.scale import partition
warnings.simplefilter("ignore")
block = partition(0, int(sys.argv[2]))
model = getattr(stablelearn, sys.argv[1])()
for _ in range(2):
    started = time.perf_counter()
    cross_val_score(model, block[:, :-1], block[:, -1], cv=4, n_jobs=int(sys.argv[3]))
print(time.perf_counter() - started)
"""


def threads(plan: Plan) -> Iterator[list]:
    """Four folds of cross-validation, with every library's thread pool left at its default."""
    yield ["Model", "n_jobs=1, s", "n_jobs=2, s"]
    pinned = {name: os.environ.pop(name) for name in list(os.environ) if name.endswith("_NUM_THREADS")}
    try:
        for model in ("CRLRClassifier", "StableClassifier")[: None if plan.shrink == 1 else 1]:
            times = (python("-c", THREADS_SEARCH, model, plan.rows(30_000), n_jobs) for n_jobs in (1, 2))
            yield [model, *(f"{float(took):.2f}" for took in times)]
    finally:
        os.environ.update(pinned)


def peak_megabytes(*arguments: object) -> float:
    return float(python("-c", PEAK, sys.executable, *arguments))


def loopback_bytes() -> int:
    """Bytes sent so far on this machine's loopback interface, by any process."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(counter.bytes_sent for name, counter in counters.items() if name.startswith("lo"))


PARTS = {
    part.__name__: part for part in (equal, large, cluster_speed, in_memory, wide, predict, traffic, threads)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, help="in place of each part's usual ones")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, only to see that everything runs")
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - set(PARTS)):
        parser.error(f"no such part: {', '.join(unknown)}")
    plan = Plan(options.jobs, 1000 if options.quick else 1)
    warnings.simplefilter("ignore", stablelearn.StableLearnWarning)
    for name in options.parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}\n")
        for at, cells in enumerate(PARTS[name](plan)):
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            if at == 0:
                print("| --- |" + " ---: |" * (len(cells) - 1))


if __name__ == "__main__":
    main()
