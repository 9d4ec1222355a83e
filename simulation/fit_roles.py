"""Fit the step from evidence to roles on simulated worlds.

python -m simulation.fit_roles            # rewrites stablelearn/_roles/coefficients.csv
python -m simulation.fit_roles --numeric  # rewrites coefficients_numeric.csv, for quantities
python -m simulation.fit_roles --quick    # a few worlds; writes nothing
"""

import argparse
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit

from simulation import Table, World, draw_world
from simulation.kinds import DENSE_KINDS
from simulation.regression import coefficient_table, products_for, regress
from stablelearn._roles import environments
from stablelearn._roles.evidence import OF_TABLE
from stablelearn._roles.findings import MIN_ROWS, examine
from stablelearn._roles.fitted_step import COEFFICIENTS, QUESTIONS, Places
from stablelearn._roles.scores import sum_moments
from stablelearn._tables.quantity import Quantity
from stablelearn._tables.training import training_set

N_WORLDS, QUICK_WORLDS, MOST_ROWS = 6000, 60, 25_000
NUMERIC_WORLDS = 4400
TRUTH = ["seed", "kind", "place"]


def draw_table(seed: int, numeric: bool = False) -> tuple[World, Table]:
    """A world and one table of it. `site` is None unless the table's owner knows it."""
    world, rng = draw_world(seed, numeric_label=numeric), np.random.default_rng([seed, 1])
    # Small tables are drawn less often, since they teach little but the prior.
    table = world.draw(int(MIN_ROWS * (MOST_ROWS / MIN_ROWS) ** rng.beta(1.5, 1)), rng)
    is_known = rng.random() < 0.5 and (np.bincount(table.site) >= environments.MIN_ROWS).sum() > 1
    return world, table if is_known else table._replace(site=None)


def true_places(world: World, names: list[str]) -> np.ndarray:
    groups = world.causes, world.biased, world.effects, world.downstream, world.stand_ins
    return np.select([np.isin(names, group) for group in groups], Places._fields[:-1], "other")


def evidence_of(seed: int, numeric: bool = False) -> pd.DataFrame | None:
    """The evidence about each column of a world, with its `TRUTH`."""
    world, (X, y, site) = draw_table(seed, numeric)
    if len(np.unique(y)) < 2:
        return None
    with warnings.catch_warnings(action="ignore"):
        training = training_set(X, y, None, site, target=Quantity.of(y) if numeric else None)
    moments = sum_moments(training.rows, training.schema, training.target, np.zeros(0, dtype=int))
    names = list(X.columns[moments.scores.columns])
    evidence = examine(training, moments, np.zeros(len(names)), seed).evidence
    return evidence.assign(seed=seed, kind=world.kind, place=true_places(world, names))


def fit_coefficients(columns: pd.DataFrame) -> pd.DataFrame:
    evidence, place = columns.drop(columns=TRUTH), columns["place"]
    follows, first = place.str.endswith("effect"), ~columns["seed"].duplicated()
    of_table = (evidence - evidence.mean()).filter(regex=f"^{OF_TABLE}")
    is_dense = columns["kind"].isin(DENSE_KINDS)
    # Products would tell the simulated kinds apart better, but take more real tables for sparse ones.
    fitted = {"is_dense": regress(of_table[first], is_dense[first], np.ones(first.sum()), 0)}
    evidence["table_dense"] = expit(of_table.assign(intercept=1) @ fitted["is_dense"])
    # A wide table's columns are not independent lessons.
    weight = columns.groupby("seed")["seed"].transform("size").to_numpy() ** -0.5
    asked_and_answer = [
        (place.notna(), follows),
        (follows, place != "indirect_effect"),
        (follows & (place != "indirect_effect"), place == "selection_effect"),
        (~follows, place == "stand_in"),
        (~follows & (place != "stand_in"), place == "cause"),
    ]
    centred = evidence - evidence.mean()
    for question, (at, answer) in zip(QUESTIONS, asked_and_answer, strict=True):
        fitted[question] = regress(centred[at], answer[at], weight[at], products_for(answer[at]))
    return coefficient_table(fitted, evidence)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--numeric", action="store_true")
    parser.add_argument(
        "--cache", type=Path, help="keep each world's evidence here; empty it when that changes"
    )
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    gather = joblib.Memory(args.cache, verbose=0).cache(evidence_of)
    seeds = range(QUICK_WORLDS if args.quick else NUMERIC_WORLDS if args.numeric else N_WORLDS)
    worlds = joblib.Parallel(args.jobs)(joblib.delayed(gather)(seed, args.numeric) for seed in seeds)
    coefficients = fit_coefficients(pd.concat(worlds, ignore_index=True))
    print(coefficients.to_string())
    if not args.quick:
        coefficients.to_csv(COEFFICIENTS["regression" if args.numeric else "classification"])


if __name__ == "__main__":
    main()
