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
from sklearn.linear_model import LogisticRegression

from simulation import Table, World, draw_world
from simulation.kinds import DENSE_KINDS
from stablelearn._roles import environments
from stablelearn._roles.evidence import OF_TABLE
from stablelearn._roles.findings import MIN_ROWS, examine
from stablelearn._roles.fitted_step import COEFFICIENTS, QUESTIONS, REGIMES, Places
from stablelearn._roles.scores import sum_moments
from stablelearn._tables.quantity import Quantity
from stablelearn._tables.training import training_set

N_WORLDS, QUICK_WORLDS, MOST_ROWS = 4000, 60, 25_000
NUMERIC_WORLDS = 1900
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


def _regress(evidence: pd.DataFrame, answers: pd.Series, weight: pd.Series) -> pd.Series:
    """A logistic regression with a light ridge, in the evidence's own units."""
    centre, spread = evidence.mean(), evidence.std().clip(lower=1e-3)
    # One row of each answer at the centre keeps the fit finite when a toy run sees only one.
    rows = np.vstack([(evidence - centre) / spread, np.zeros((2, len(centre)))])
    model = LogisticRegression(C=0.3, solver="newton-cholesky")
    model.fit(rows, np.r_[answers, False, True], np.r_[weight / weight.mean(), 1, 1])
    coef = model.coef_[0] / spread
    return pd.concat([pd.Series({"intercept": model.intercept_[0] - coef @ centre}), coef])


def fit_coefficients(columns: pd.DataFrame) -> pd.DataFrame:
    evidence, place = columns.drop(columns=TRUTH), columns["place"]
    is_dense, follows = columns["kind"].isin(DENSE_KINDS), place.str.endswith("effect")
    # A wide table's columns are not independent lessons.
    weight = columns.groupby("seed")["seed"].transform("size") ** -0.5
    asked_and_answer = [
        (True, follows),
        (follows, place != "indirect_effect"),
        (follows & (place != "indirect_effect"), place == "selection_effect"),
        (~follows, place == "stand_in"),
        (~follows & (place != "stand_in"), place == "cause"),
    ]
    first = ~columns["seed"].duplicated()
    fitted = {
        "least": evidence.min(),
        "most": evidence.max(),
        "is_dense": _regress(
            evidence[first].filter(regex=f"^{OF_TABLE}"), is_dense[first], first[first] * 1.0
        ),
    }
    for regime, in_regime in zip(REGIMES, (~is_dense, is_dense), strict=True):
        for question, (asked, answer) in zip(QUESTIONS, asked_and_answer, strict=True):
            at = in_regime & asked
            fitted[f"{regime}_{question}"] = _regress(evidence[at], answer[at], weight[at])
    order = sorted(evidence, key=lambda name: name.startswith(OF_TABLE))
    table = pd.DataFrame(fitted).reindex(["intercept", *order]).rename_axis("evidence")
    table.loc["intercept", ["least", "most"]] = 1
    return table.fillna(0).round(3)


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
