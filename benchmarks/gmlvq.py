"""Matrix relevance beside two GMLVQ packages: processor time to fit, and accuracy on held-out rows.

The packages need old versions of NumPy and scikit-learn, so they run in an environment of their own:

    python3.11 -m venv rivals
    rivals/bin/pip install sklvq==0.1.2 sklearn-lvq==1.1.1 scikit-learn==1.1.3 "numpy<1.24" "scipy<1.11"
    python -m benchmarks.gmlvq --python rivals/bin/python
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split

from benchmarks.pages import markdown
from stablelearn import CRLVQClassifier

RIVALS = {"sklvq": "sklvq:GMLVQ", "sklearn-lvq": "sklearn_lvq:GmlvqModel"}
OURS = {"defaults": {}, '`alpha=0, rank="full"`': {"alpha": 0, "rank": "full"}}


def problems(quick: bool) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng, n_rows = np.random.default_rng(0), 200 if quick else 4_000
    X = 0.2 * rng.normal(size=(n_rows, 10)) + rng.normal(size=(n_rows, 1))
    yield "Slanted boundary", X, (X[:, 0] > X[:, 1]).astype(int)
    if not quick:
        yield "Breast cancer", *load_breast_cancer(return_X_y=True)
        yield "Digits", *load_digits(return_X_y=True)


def ours(settings: dict, split: dict[str, np.ndarray]) -> tuple[float, float]:
    """The second fit is timed, since the first loads the compiled code."""
    model = CRLVQClassifier(metric="matrix", **settings).fit(split["X"], split["y"])
    started = time.process_time()
    model.fit(split["X"], split["y"])
    return time.process_time() - started, model.score(split["X_test"], split["y_test"])


def theirs(python: Path, rival: str, split: dict[str, np.ndarray]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "table.npz"), **split)
        command = [python, "-I", "-W", "ignore", Path(__file__).with_name("gmlvq_rival.py"), rival, path]
        seconds, accuracy = subprocess.check_output(command, text=True).split()
    return float(seconds), float(accuracy)


def table(results: pd.DataFrame) -> pd.DataFrame:
    cells = results["seconds"].map("{:.3g} s, ".format) + results["accuracy"].map("{:.3f}".format)
    wide = results.assign(cell=cells).pivot_table("cell", "problem", "model", aggfunc="first", sort=False)
    return wide.rename_axis("Training rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--python", type=Path, help="the rivals' interpreter; without it, only ours is timed")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, only to see that everything runs")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the results as CSV")
    options = parser.parse_args()
    rivals, rows = RIVALS if options.python else {}, []
    for name, X, y in problems(options.quick):
        parts = train_test_split(X, y, test_size=0.5, random_state=0)
        split = dict(zip(["X", "X_test", "y", "y_test"], parts, strict=True))
        found = {model: ours(settings, split) for model, settings in OURS.items()}
        found |= {model: theirs(options.python, rival, split) for model, rival in rivals.items()}
        rows += [(f"{name}, {len(split['y']):,} x {X.shape[1]}", model, *found[model]) for model in found]
    results = pd.DataFrame(rows, columns=["problem", "model", "seconds", "accuracy"])
    if options.output:
        results.to_csv(options.output, index=False, float_format="%.5g")
    print(markdown(table(results)))


if __name__ == "__main__":
    main()
