"""CRLR, Figure 5: train on the youngest age band, and test on every band."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.pages import markdown
from benchmarks.papers.methods import Table, brier, stratified_parts, tuned
from benchmarks.papers.study import Study, mean_and_spread, method_lines, panels
from stablelearn import read_table

# The target, the columns to leave out, and the bands. The paper begins at 20, so "under 21" is not used.
TABLES = {
    "coupon_acceptance": ("Y", ["age"], ["21-30", "31-40", "41-50", "50+"]),
    "bank_marketing": ("y", ["age", "duration"], ["18-29", "30-39", "40-49", "50+"]),
}


def _run(bands: dict[str, Table], seed: int, method: str) -> Iterator[dict]:
    name, youngest = next(iter(bands.items()))
    train, validation, test = map(youngest.take, stratified_parts(youngest.y, [0.6, 0.2, 0.2], seed))
    model = tuned(method, train, validation, seed)
    for band, table in (bands | {name: test}).items():
        yield {"band": band, "shifted": band != name, "RMSE": np.sqrt(brier(model, table))}


def report(study: Study) -> Iterator[str]:
    figure, axes = panels(len(TABLES), height=3.8)
    columns = {}
    for ax, (name, (target, unused, ages)) in zip(axes, TABLES.items(), strict=True):
        frame = read_table(study.data / "tabular" / f"{name}.parquet")
        whole = Table(frame.drop(columns=[target, "age_band", *unused]), frame[target].to_numpy())
        bands = {band: whole.take(np.flatnonzero(frame["age_band"] == band)) for band in ages}
        results = pd.concat(study.results(f"ages {name}", s, partial(_run, bands, s)) for s in study.seeds)
        method_lines(ax, results.pivot_table("RMSE", "band", "method", sort=False))
        ax.set(title=name, xlabel="Age band", ylabel="RMSE")
        for shifted, rows in results.groupby("shifted"):
            columns[f"{name}, {'older' if shifted else 'youngest'}"] = mean_and_spread(rows, ["RMSE"])["RMSE"]
    yield "RMSE on held-out rows of the youngest band, and its mean over the older bands."
    yield markdown(pd.DataFrame(columns))
    yield study.save(figure, "crlr-figure-5")
