"""Fit the priors by which `check` and `adapt` weigh the explanations of a batch, on simulated batches.

python -m simulation.batch_priors            # rewrites stablelearn/_batches/priors.json
python -m simulation.batch_priors --quick    # a few worlds and priors; writes nothing

Each prior in turn is halved and doubled, and keeps a value that lowers the loss by over two standard errors.
The loss of a batch is the Brier score after `adapt`, plus a price for a needless alarm or a missed fault. A
value is refused if unchanged batches then raise alarms more often than the stated rate.
"""

import argparse
import copy
import json
import warnings
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from simulation.batches import FAULTY, NEW_LINK, UNCHANGED, Batch, draw_batches, training_table
from stablelearn import StableClassifier
from stablelearn._batches.adaptation import adaptation
from stablelearn._batches.evidence import FALSE_ALARM, PRIORS, PRIORS_FILE
from stablelearn._batches.report import check_table

N_WORLDS, QUICK_WORLDS, QUICK_PRIORS = 40, 2, 2
# In Brier score. A fault that costs less than DAMAGE need not be reported.
NEEDLESS_ALARM, MISSED_FAULT, DAMAGE = 0.02, 0.01, 0.01
# Where the search starts. Each is explained in `Priors`.
START = {
    "known_unit": 0.01,
    "any_unit": 0.004,
    "offset": 0.01,
    "sign": 0.003,
    "swap": 0.003,
    "code": 0.01,
    "own_move": 0.02,
    "own_move_growth": 0.3,
    "unfollowed": 0.15,
    "foreign_values": 5.0,
    "any_link": 0.002,
    "suspect_link": 0.1,
    "further_link": 0.5,
    "relative_drift": 0.7,
    "absolute_drift": 0.25,
    "class_mix": 0.2,
    "own_rate": 0.1,
    "push": 0.03,
    "relearning_rows": 3000.0,
}
NOT_CHANCES = ("own_move_growth", "foreign_values", "relative_drift", "absolute_drift", "relearning_rows")


class Case(NamedTuple):
    world: int
    model: StableClassifier
    batch: Batch
    ordinary: float


def brier(model: StableClassifier, batch: Batch) -> float:
    predictions = model.predict_proba(batch.X)
    return float(model.target_.row_scores(predictions, batch.y)["brier"].mean())


def draw_cases(worlds: range) -> list[Case]:
    cases = []
    for number in worlds:
        world, (X, y, _), rng = training_table(number)
        if np.bincount(y, minlength=2).min() < 10:
            continue
        model = StableClassifier().fit(X, y)
        ordinary = copy.copy(model).set_params(robustness=0)
        for batch in draw_batches(world, ordinary.importances_.nlargest(4).index.tolist(), rng):
            if len(batch.y) >= 100 and batch.y.max() <= y.max():
                cases.append(Case(number, model, batch, brier(ordinary, batch)))
    return cases


def outcomes(cases: list[Case]) -> pd.DataFrame:
    """What `check` and `adapt` make of each case under the current priors."""
    rows = []
    for world, model, batch, ordinary in cases:
        found, adapted = model._explain(batch.X), copy.copy(model)
        adapted.adaptation_ = adaptation(found)
        is_alarm = bool(found.findings) and check_table(found)["matters"].any()
        rows.append((world, batch.family, batch.kind, is_alarm, brier(adapted, batch) - ordinary))
    return pd.DataFrame(rows, columns=["world", "family", "kind", "alarm", "change"])


def losses(table: pd.DataFrame, is_damaging: pd.Series) -> pd.Series:
    """By world."""
    is_broken = table["family"].isin([FAULTY, NEW_LINK])
    needless, missed = table["alarm"] & ~is_broken, ~table["alarm"] & is_broken & is_damaging
    return (
        (table["change"] + NEEDLESS_ALARM * needless + MISSED_FAULT * missed).groupby(table["world"]).mean()
    )


def false_alarms(table: pd.DataFrame) -> float:
    return table.loc[table["family"] == UNCHANGED, "alarm"].mean()


def fit_priors(cases: list[Case], names: list[str]) -> pd.DataFrame:
    """Set `PRIORS` to the fitted values, and return their outcomes."""
    vars(PRIORS).update(START)
    best = outcomes(cases)
    is_damaging = (best["change"] < -DAMAGE) | (pd.Series(_excess(cases)) > DAMAGE)
    for name in names:
        kept = START[name]
        for factor in (0.5, 2):
            # A chance is doubled in its odds.
            scale = 1 if name in NOT_CHANCES else 1 + (factor - 1) * START[name]
            setattr(PRIORS, name, float(f"{START[name] * factor / scale:.2g}"))
            tried = outcomes(cases)
            gain = losses(best, is_damaging) - losses(tried, is_damaging)
            print(f"{name} = {getattr(PRIORS, name)}: gains {gain.mean():.5f} ± {gain.sem():.5f}", flush=True)
            if gain.mean() > 2 * gain.sem() and false_alarms(tried) <= FALSE_ALARM:
                best, kept = tried, getattr(PRIORS, name)
                break
        setattr(PRIORS, name, kept)
    return best


def _excess(cases: list[Case]) -> list[float]:
    """Each case's Brier score, less that of an unchanged batch from its world."""
    usual = {case.world: case.ordinary for case in cases if case.batch.family == UNCHANGED}
    return [case.ordinary - usual[case.world] for case in cases]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    is_quick = parser.parse_args(arguments).quick
    with warnings.catch_warnings(action="ignore"):
        cases = draw_cases(range(QUICK_WORLDS if is_quick else N_WORLDS))
        table = fit_priors(cases, list(START)[: QUICK_PRIORS if is_quick else None])
    print(table.groupby(["family", "kind"])[["alarm", "change"]].mean().round(3).to_string())
    if not is_quick:
        PRIORS_FILE.write_text(json.dumps(asdict(PRIORS), indent=2) + "\n")


if __name__ == "__main__":
    main()
