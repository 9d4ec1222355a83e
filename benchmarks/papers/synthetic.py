"""CRLR, Figure 2: RMSE and its spread over the test rows' bias rates."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.pages import markdown
from benchmarks.papers.methods import Table, brier, tuned
from benchmarks.papers.study import Study, mean_and_spread, method_lines, panels
from stablelearn.datasets import make_label_selection

TEST_RATES = np.arange(1, 10) / 10


def _table(n_rows: int, rate: float, rng: np.random.Generator) -> Table:
    X, y, _ = make_label_selection(n_rows, bias_rate=rate, random_state=rng)
    return Table(X.to_numpy(float), y.to_numpy())


def _run(n_rows: int, rate: float, seed: int, method: str) -> Iterator[dict]:
    rng = np.random.default_rng([seed, n_rows, round(100 * rate)])
    model = tuned(method, _table(n_rows, rate, rng), _table(n_rows // 4, rate, rng), seed)
    errors = np.sqrt([brier(model, _table(2000, test_rate, rng)) for test_rate in TEST_RATES])
    yield {
        "rows": n_rows,
        "rate": rate,
        "mean RMSE": errors.mean(),
        "spread": errors.std(),
        "worst": errors.max(),
    }


def report(study: Study) -> Iterator[str]:
    sizes, rates = ([200], [0.85]) if study.quick else ([500, 1500, 4000], [0.65, 0.75, 0.85])
    results = pd.concat(
        study.results(f"synthetic n={n} r={rate}", seed, partial(_run, n, rate, seed))
        for n, rate, seed in product(sizes, rates, study.seeds)
    )
    yield "RMSE over test rates from 0.1 to 0.9: its mean, its standard deviation, and its worst."
    yield markdown(mean_and_spread(results, ["mean RMSE", "spread", "worst"]))
    for figure_name, name in [("mean RMSE", "crlr-figure-2"), ("spread", "crlr-figure-2-spread")]:
        figure, axes = panels(len(rates))
        for ax, (rate, rows) in zip(axes, results.groupby("rate"), strict=True):
            method_lines(ax, rows.pivot_table(figure_name, "rows", "method", sort=False))
            ax.set(title=f"Training bias rate {rate}", xlabel="Training rows", xticks=sizes)
            ax.sharey(axes[-1]) if ax is not axes[-1] else ax.autoscale()
        axes[0].set_ylabel(f"{figure_name} over test rates")
        yield study.save(figure, name)
