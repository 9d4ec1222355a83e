"""The problems of the accuracy-under-shift table: rows to train on, rows like them, and shifted rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stablelearn import datasets, shifts

Table = tuple[pd.DataFrame, pd.Series]
TRAIN_ROWS, TEST_ROWS, MAX_ENVIRONMENTS = 4000, 1500, 10
MIN_CLASS_ROWS, MIN_ROWS_TO_BIAS = 10, 8000


@dataclass(frozen=True)
class Problem:
    """The first of `tests` is drawn as the training rows were. The others are shifted."""

    family: str
    name: str
    train: Table
    tests: list[Table]


def generated_problems(n_rows: int, rng: np.random.Generator) -> Iterator[Problem]:
    def problem(family: str, make: Any, name: str, usual: dict, shifted: list[dict]) -> Problem:
        train, *tests = (
            make(n_rows, random_state=rng, **usual | change)[:2] for change in ({}, {}, *shifted)
        )
        return Problem(family, name, train, tests)

    yield problem("Effects manipulated", datasets.make_lucas, "LUCAS", {}, [{"variant": 1}, {"variant": 2}])
    cuts = [{"manipulated": names} for names in (["strong_effect"], ["strong_effect", "weak_effect"])]
    yield problem("Effects manipulated", datasets.make_five_features, "five features", {}, cuts)
    rates = [{"bias_rate": rate} for rate in (0.1, 0.3, 0.5)]
    for n_biased, rate in ((1, 0.9), (3, 0.75)):
        usual = {"n_biased": n_biased, "bias_rate": rate, "noise": 0.6}
        yield problem("Selection on the label", datasets.make_label_selection, f"rate {rate}", usual, rates)
    rates = [{"bias_rate": rate} for rate in (-2.5, -1.3, 1.3)]
    yield problem("Selection on features", datasets.make_feature_selection, "rate 2.5", {}, rates)


def public_problems(data: Path, rng: np.random.Generator) -> Iterator[Problem]:
    """From the Parquet files that `index.json` describes in `tabular/`, and in `interventional/` if any."""
    for folder, family in (("interventional", "Laboratory interventions"), ("tabular", "Natural shift")):
        index = data / folder / "index.json"
        for name, about in json.loads(index.read_text()).items() if index.exists() else ():
            rows = pd.read_parquet(index.with_name(f"{name}.parquet"))
            rows = rows[~rows[about["environment"]].isin(about.get("exclude", []))]
            rows = rows.sample(min(len(rows), 40_000), random_state=rng).reset_index(drop=True)
            y = (rows.pop(about["target"]) == about["positive"]).astype(int)
            environment = rows.pop(about["environment"]).astype(str)
            X = rows.drop(columns=about["drop"], errors="ignore")
            home = environment.isin([str(place) for place in about["train"]])
            yield Problem(family, name, *_away_from_home(X, y, environment, home))
            if folder == "tabular" and len(X) >= MIN_ROWS_TO_BIAS:
                yield Problem("Real tables, sampled with bias", name, *_biased(X, y, rng))


def _away_from_home(
    X: pd.DataFrame, y: pd.Series, environment: pd.Series, home: pd.Series
) -> tuple[Table, list[Table]]:
    """Train in the home environments, and test in the largest of the others."""
    at_home = np.flatnonzero(home)
    train, unshifted = np.split(at_home, [min(TRAIN_ROWS, 3 * len(at_home) // 4)])
    folds = [rows[:TEST_ROWS] for _, rows in shifts.HoldOutEnvironments(environment).split(X)]
    away = [
        rows
        for rows in folds
        if not home[rows[0]] and np.bincount(y[rows], minlength=2).min() >= MIN_CLASS_ROWS
    ]
    tests = [unshifted[:TEST_ROWS], *away[:MAX_ENVIRONMENTS]]
    return (X.iloc[train], y.iloc[train]), [(X.iloc[rows], y.iloc[rows]) for rows in tests]


def _biased(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> tuple[Table, list[Table]]:
    """Train where a column, drawn at random, agrees with the label in 80% of rows; test at 50% and 20%."""
    splits_evenly = [name for name in X if 0.35 < shifts.upper_half(X[name]).mean() < 0.65]
    column = splits_evenly[rng.integers(len(splits_evenly))]

    def sample(pool: slice, rate: float, n_rows: int) -> Table:
        kept = shifts.select_on_label(X[pool], y[pool], column, rate, exact=True, random_state=rng)
        return kept[0][:n_rows], kept[1][:n_rows]

    train, test = slice(len(X) // 2), slice(len(X) // 2, None)
    return sample(train, 0.8, TRAIN_ROWS), [sample(test, rate, TEST_ROWS) for rate in (0.8, 0.5, 0.2)]
