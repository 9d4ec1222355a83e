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

from simulation.batches import (
    FAULTY,
    MOVED,
    NEW_LINK,
    NEW_RATE,
    UNCHANGED,
    Batch,
    draw_batches,
    training_table,
)
from stablelearn import StableClassifier
from stablelearn._batches.adaptation import adaptation
from stablelearn._batches.evidence import FALSE_ALARM, PRIORS, PRIORS_FILE
from stablelearn._batches.report import check_table

N_WORLDS, QUICK_WORLDS, QUICK_PRIORS = 32, 2, 2
# In Brier score. A fault that costs less than DAMAGE need not be reported.
NEEDLESS_ALARM, MISSED_FAULT, DAMAGE = 0.02, 0.01, 0.01
# Where the search for each of `Priors` starts, and the batches that it bears on, besides moved populations.
START = {
    "known_unit": (0.01, FAULTY),
    "any_unit": (0.004, FAULTY),
    "offset": (0.01, FAULTY),
    "sign": (0.003, FAULTY),
    "swap": (0.003, FAULTY),
    "code": (0.01, FAULTY),
    "own_move": (0.02, FAULTY),
    "own_move_growth": (0.3, FAULTY),
    "unfollowed": (0.15, FAULTY),
    "foreign_values": (5.0, FAULTY),
    "any_link": (0.002, FAULTY),
    "suspect_link": (0.1, NEW_LINK),
    "further_link": (0.5, NEW_LINK),
    "relative_drift": (0.7, FAULTY),
    "absolute_drift": (0.25, FAULTY),
    "class_mix": (0.2, NEW_RATE),
    "own_rate": (0.1, NEW_RATE),
    "push": (0.03, NEW_LINK),
    "selection": (0.01, NEW_LINK),
    "unexplained_share": (0.3, NEW_LINK),
    "relearning_rows": (3000.0, NEW_LINK),
}
NOT_CHANCES = (
    "unexplained_share",
    "own_move_growth",
    "foreign_values",
    "relative_drift",
    "absolute_drift",
    "relearning_rows",
)


class Case(NamedTuple):
    world: int
    model: StableClassifier
    batch: Batch
    ordinary: float
    known: dict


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
                cases.append(Case(number, model, batch, brier(ordinary, batch), {}))
    return cases


def outcome(case: Case) -> tuple[bool, float]:
    """Whether `check` alarms under the current priors, and how `adapt` changes the Brier score."""
    found = case.model._explain(case.batch.X)
    rate = None if found.means.rate is None else found.means.rate.round(2).tolist()
    sentences = [(finding.sentence, finding.is_sure) for finding in found.findings]
    relearning = found.relinked.any() and (found.relinked.tolist(), PRIORS.relearning_rows)
    # Most changes to a prior leave most explanations as they were.
    if (key := repr([sentences, rate, relearning, found.is_unverified])) not in case.known:
        adapted = copy.copy(case.model)
        adapted.adaptation_ = adaptation(found)
        is_alarm = bool(found.findings) and check_table(found)["matters"].any()
        case.known[key] = is_alarm, brier(adapted, case.batch) - case.ordinary
    return case.known[key]


def outcomes(
    cases: list[Case], families: tuple[str, ...], others: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each case's outcome. Those outside `families` are taken from `others`, if that is given."""
    rows = [
        (case.world, case.batch.family, case.batch.kind, *outcome(case))
        if others is None or case.batch.family in families
        else tuple(others.iloc[number])
        for number, case in enumerate(cases)
    ]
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
    vars(PRIORS).update({name: start for name, (start, _) in START.items()})
    best = outcomes(cases, ())
    is_damaging = (best["change"] < -DAMAGE) | (pd.Series(_excess(cases)) > DAMAGE)
    for name in names:
        kept = start = START[name][0]
        for factor in (0.5, 2):
            # A chance is doubled in its odds.
            scale = 1 if name in NOT_CHANCES else 1 + (factor - 1) * start
            setattr(PRIORS, name, float(f"{start * factor / scale:.2g}"))
            tried = outcomes(cases, (MOVED, START[name][1]), best)
            gain = losses(best, is_damaging) - losses(tried, is_damaging)
            print(f"{name} = {getattr(PRIORS, name)}: gains {gain.mean():.5f} ± {gain.sem():.5f}", flush=True)
            if gain.mean() > 2 * gain.sem() and false_alarms(tried := outcomes(cases, ())) <= FALSE_ALARM:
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
