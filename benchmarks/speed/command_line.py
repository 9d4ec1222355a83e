"""Start-up, each command from a user's shell, and predicting one row."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import stablelearn
from benchmarks.timing import Comparison, seconds

IMPORTS = "import sklearn, pandas, lightgbm"
SCRIPT = "pandas and LightGBM script"
PLAIN_FIT = """
import pickle, sys, lightgbm, pandas
table = pandas.read_csv(sys.argv[1], dtype={"city": "category", "plan": "category"})
y = table.pop("label")
pickle.dump(lightgbm.LGBMClassifier(verbose=-1).fit(table, y), open(sys.argv[2], "wb"))
"""
PLAIN_PREDICT = """
import pickle, sys, pandas
model = pickle.load(open(sys.argv[2], "rb"))
table = pandas.read_csv(sys.argv[1], dtype={"city": "category", "plan": "category"})
scores = pandas.DataFrame(model.predict_proba(table.drop(columns="label")))
scores.assign(prediction=model.classes_[scores.to_numpy().argmax(axis=1)]).to_csv(sys.argv[3], index=False)
"""
# A child's peak memory starts from its parent's, so a small process stands between it and us.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""
once = partial(seconds, repeats=1)


def table(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 8)).round(4)).add_prefix("x")
    label = frame["x0"] - frame["x1"] + rng.logistic(size=n_rows) > 0
    return frame.assign(
        echo=rng.poisson(1 + 2 * label),
        city=rng.choice([f"city {k}" for k in range(30)], n_rows),
        plan=rng.choice(["basic", "plus", "full"], n_rows),
        label=np.where(label, "yes", "no"),
    )


def curved_table(n_rows: int) -> pd.DataFrame:
    """Most columns matter, through curves and interactions, and two follow from the label."""
    rng = np.random.default_rng(0)
    z, city, plan = rng.normal(size=(n_rows, 10)), rng.integers(30, size=n_rows), rng.integers(5, size=n_rows)
    margin = z[:, 0] - 0.7 * z[:, 1] + np.sin(2 * z[:, 2]) + 0.6 * z[:, 3] * z[:, 4] + abs(z[:, 5]) / 2
    margin += (
        (z[:, 6] > 0.5) * (z[:, 7] < 0) + rng.normal(size=30)[city] / 2 + (plan - 2) * np.tanh(z[:, 8]) / 3
    )
    label = margin + rng.logistic(size=n_rows) > 0.5
    z[:, 1], z[rng.random(n_rows) < 0.1, 5] = np.exp(z[:, 1]), np.nan
    frame = pd.DataFrame(z.round(4)).add_prefix("x")
    return frame.assign(
        calls=rng.poisson(1 + 1.5 * label),
        score=rng.normal(label, 1.5).round(2),
        city=np.array([f"city {k}" for k in range(30)])[city],
        plan=np.array(list("abcde"))[plan],
        label=np.where(label, "yes", "no"),
    )


def nearly_repeated(frame: pd.DataFrame, times: int) -> pd.DataFrame:
    """Each row several times, with its fractions moved by a hundredth of their deviation."""
    repeated, rng = pd.concat([frame] * times, ignore_index=True), np.random.default_rng(0)
    numbers = repeated.select_dtypes(float)
    return repeated.assign(**(numbers + rng.normal(0, numbers.std() / 100, numbers.shape)).round(4))


def python(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def command(*arguments: object, **environment: str) -> str:
    return python("-m", "stablelearn", *arguments, **environment)


def comparisons(quick: bool) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        n_rows = 2_000 if quick else 1_000_000
        table(1_000).to_csv(folder / "small.csv", index=False)
        table(n_rows).to_csv(folder / "large.csv", index=False)
        yield from start_up(folder, quick)
        yield from one_row()
        yield from large_files(folder, n_rows)
        if not quick:
            yield from harder_files(folder, n_rows)


def start_up(folder: Path, quick: bool) -> Iterator[Comparison]:
    time = partial(seconds, repeats=1 if quick else 3, budget=10)
    bare = time(lambda: python("-c", "import cyclopts"))
    yield Comparison("`--help`", time(lambda: command("--help")), "`import cyclopts`", bare, 5)

    imports = time(lambda: python("-c", IMPORTS))
    fit = partial(
        command, "fit", folder / "small.csv", "--target", "label", "--output", folder / "small.model"
    )
    if not quick:
        first = seconds(lambda: fit(NUMBA_CACHE_DIR=str(folder / "kernels")), repeats=1)
        yield Comparison("`fit`, 1,000 rows, first run ever", first, f"`{IMPORTS}`", imports, 2.5)
    yield Comparison("`fit`, 1,000 rows", time(fit), f"`{IMPORTS}`", imports, 2)
    if quick:
        return
    others = {f"fit --method {m}": partial(fit, "--method", m) for m in ("crlr", "crlvq", "two-step")}
    for name in ("predict", "check"):
        others[name] = partial(command, name, folder / "stable.model", folder / "small.csv")
    others["audit"] = partial(command, "audit", folder / "small.csv", "--target", "label")
    (folder / "small.model").rename(folder / "stable.model")
    for name, run in others.items():
        limit = 2 if name.startswith("fit") else None
        yield Comparison(f"`{name}`, 1,000 rows", seconds(run, 2, 8), f"`{IMPORTS}`", imports, limit)
    yield Comparison("`demo`", seconds(lambda: command("demo"), 1), f"`{IMPORTS}`", imports)


def pipeline() -> Pipeline:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels
    )
    return make_pipeline(columns, LogisticRegression())


def one_row() -> Iterator[Comparison]:
    frame = table(2_000)
    y = frame.pop("label")
    tasks = {
        "mixed frame": (frame, pipeline()),
        "array": (
            frame.select_dtypes("number").to_numpy(),
            make_pipeline(StandardScaler(), LogisticRegression()),
        ),
    }
    for kind, (X, rival) in tasks.items():
        baseline = seconds(partial(rival.fit(X, y).predict_proba, X[:1]), repeats=100)
        for name in ("CRLRClassifier", "CRLVQClassifier", "TwoStepClassifier", "StableClassifier"):
            model = getattr(stablelearn, name)().fit(X, y)
            ours = seconds(partial(model.predict_proba, X[:1]), repeats=100)
            yield Comparison(f"predict one row, {name}, {kind}", ours, "logistic pipeline", baseline, 2)


def fitting(job: str, path: Path, limit: float) -> Comparison:
    """It leaves both models beside the file."""
    ours = once(lambda: command("fit", path, "--target", "label", "--output", path.with_suffix(".model")))
    plain = once(lambda: python("-c", PLAIN_FIT, path, path.with_suffix(".pickle")))
    return Comparison(job, ours, SCRIPT, plain, limit)


def predicting(job: str, path: Path) -> Comparison:
    scores = path.with_name("scores.csv")
    ours = once(lambda: command("predict", path.with_suffix(".model"), path, "--output", scores))
    plain = once(lambda: python("-c", PLAIN_PREDICT, path, path.with_suffix(".pickle"), scores))
    return Comparison(job, ours, SCRIPT, plain, 0.5)


def harder_files(folder: Path, n_rows: int) -> Iterator[Comparison]:
    curved_table(n_rows).to_csv(path := folder / "curved.csv", index=False)
    yield fitting(f"`fit`, {n_rows:,} rows with curves and interactions", path, 1.2)
    yield predicting(f"`predict`, {n_rows:,} rows with curves and interactions", path)
    nearly_repeated(curved_table(n_rows // 10), 10).to_csv(path, index=False)
    yield fitting(f"`fit`, {n_rows:,} such rows that nearly repeat ten times", path, 2)


def large_files(folder: Path, n_rows: int) -> Iterator[Comparison]:
    large, model, scores = folder / "large.csv", folder / "large.model", folder / "scores.csv"
    yield fitting(f"`fit`, {n_rows:,} rows", large, 1.2)
    yield predicting(f"`predict`, {n_rows:,} rows", large)

    # Streaming is the same for every model, and the linear one gets through ten million rows soonest.
    command("fit", folder / "small.csv", "--target", "label", "--method", "crlr", "--output", model)
    header, rows = large.read_bytes().split(b"\n", 1)
    with (folder / "huge.csv").open("wb") as huge:
        huge.writelines([header, b"\n", *[rows] * 10])
    predict = [sys.executable, "-m", "stablelearn", "predict", model]
    peaks = [float(python("-c", PEAK, *predict, path, "--output", scores)) for path in (huge.name, large)]
    job = f"peak memory of `predict`, CRLR, {10 * n_rows:,} rows"
    yield Comparison(job, peaks[0], f"the same on {n_rows:,} rows", peaks[1], 1.5, "MiB")
