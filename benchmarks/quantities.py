"""The regressors on the design of DWR and SVI: `python -m benchmarks.quantities`, or `--quick`.

Each model is fitted at a bias rate of 2.5, and scored there and at four other rates. Errors are root mean
squares, in standard deviations of the training label, and means over the seeds.
"""

import argparse
import copy
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV

from benchmarks.pages import markdown
from stablelearn import BalancedRegressor, StableRegressor
from stablelearn.datasets import make_signal_selection

RATES, CORRELATIONS = (2.5, -3, -1.5, 1.5, 3), (0, 0.5, 0.9)


def tuned_trees() -> GridSearchCV:
    trees = LGBMRegressor(learning_rate=0.08, n_jobs=1, verbosity=-1)
    return GridSearchCV(trees, {"num_leaves": [7, 31], "n_estimators": [100, 300]}, cv=3)


def judge(n_rows: int, correlation: float, seed: int) -> Iterator[dict]:
    rng = np.random.default_rng(seed)
    (X, y, roles), *tests = (
        make_signal_selection(n_rows, bias_rate=rate, correlation=correlation, random_state=rng)
        for rate in (RATES[0], *RATES)
    )
    causes, stable = roles.index[roles == "cause"], StableRegressor().fit(X, y)
    fitted = {
        "Ridge regression": RidgeCV().fit(X, y),
        "Boosted trees": tuned_trees().fit(X, y),
        "BalancedRegressor": BalancedRegressor().fit(X, y),
        "StableRegressor": stable,
        "StableRegressor, robustness=1": copy.copy(stable).set_params(robustness=1),
    }
    oracle = tuned_trees().fit(X[causes], y)
    choosers = {name: lambda _, model=model: model for name, model in fitted.items()}
    choosers["StableRegressor, with adapt"] = lambda rows: copy.copy(stable).adapt(rows)
    choosers["Boosted trees, told the causes"] = lambda _: oracle
    for name, choose in choosers.items():
        errors, covers = [], []
        for rows, labels, _ in tests:
            model = choose(rows)
            predicted = model.predict(rows[causes] if model is oracle else rows)
            errors.append(root_mean_squared_error(labels, predicted) / y.std())
            has_interval = hasattr(model, "predict_interval")
            covers.append(labels.between(*model.predict_interval(rows).T).mean() if has_interval else np.nan)
        scores = {"no shift": errors[0], "worst": max(errors), "cover": covers[0], "least cover": min(covers)}
        yield {"correlation": correlation, "model": name, **scores}


def tables(results: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The errors, and the intervals' coverage. A cell is the figure with no shift / at worst."""
    means = results.groupby(["model", "correlation"], sort=False).mean(numeric_only=True)
    for title, figures, style in (
        ("Error", ["no shift", "worst"], "{:.2f} / {:.2f}"),
        ("Rows inside the 90% interval", ["cover", "least cover"], "{:.0%} / {:.0%}"),
    ):
        cells = means[figures].dropna().apply(lambda pair, style=style: style.format(*pair), axis=1)
        table = cells.unstack().loc[cells.index.unique("model")]
        yield table.rename(columns="Correlation {:g}".format).rename_axis(title)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small table")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the results as CSV")
    options = parser.parse_args()
    n_rows, n_seeds, correlations = (300, 1, (0,)) if options.quick else (2000, 3, CORRELATIONS)
    results = pd.DataFrame(
        [row for each in correlations for seed in range(n_seeds) for row in judge(n_rows, each, seed)]
    )
    if options.output:
        results.to_csv(options.output, index=False, float_format="%.5g")
    print(*map(markdown, tables(results)), sep="\n\n")


if __name__ == "__main__":
    main()
