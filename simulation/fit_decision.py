"""Fit the step from a batch's evidence to what `check` and `adapt` believe, on simulated batches.

python -m simulation.fit_decision          # rewrites stablelearn/_batches/decision.csv
python -m simulation.fit_decision --quick  # a few worlds; writes nothing
"""

import argparse
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from simulation import batches
from simulation.regression import coefficient_table, products_for, regress
from stablelearn import StableClassifier
from stablelearn._batches import decision
from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._batches.explanation import explain_recording
from stablelearn._batches.fitted import Fitted
from stablelearn._batches.reference import Roles
from stablelearn._batches.relations import Relations
from stablelearn._roles.evidence import Evidence

N_WORLDS, QUICK_WORLDS = 2000, 6
# The priors are fitted on lower numbers.
FIRST_WORLD = 1000
# A column's chance of being drawn for the fit is twice its correlation with the label, and this at least.
LEAST_DRAWN = 0.1
# Each regression's inputs, and its number of products. More of either fit simulated batches a little better,
# but give pieces of evidence that say much the same opposite weights, which fail on tables unlike those.
INPUTS = {
    decision.PARTED_BROKE: (
        "breaking breaking_odds cause cause_beside_suspect factor_without_parted other_end_cause "
        "other_end_shift own_shift_over_largest share_reversed shift ties_kept_with_suspects "
        "ties_lost_over_largest ties_lost_with_suspects table_move table_own_rate table_push table_shift"
    ),
    decision.OTHER_BROKE: (
        "breaking_odds cause cause_beside_suspect factor_without_parted follows_parted loss_over_largest "
        "other_end_shift share_lost share_reversed shift shift_over_largest ties_kept_with_parted "
        "ties_kept_with_suspects ties_lost_over_largest ties_lost_with_rest table_class_mix table_columns "
        "table_factor table_factor_left table_parted table_parted_breaking table_push table_share_moved "
        "table_shift"
    ),
    decision.SELECTED: (
        "selection_misfit selection_odds selection_rate_change selection_test shift table_shift"
    ),
    decision.NEW_RATE: (
        "others_broke rate_change rate_odds "
        "table_class_mix table_factor table_move table_noise table_own_rate table_push"
    ),
}
PRODUCTS = {decision.PARTED_BROKE: 8, decision.OTHER_BROKE: 8, decision.SELECTED: 0, decision.NEW_RATE: 4}


class Case(NamedTuple):
    """One batch's evidence, and the truth. `of_selection` and `of_rate` are empty if none is on offer."""

    evidence: Evidence
    is_weighed: bool
    watched: np.ndarray
    is_broken: np.ndarray
    stakes: np.ndarray
    position: int
    of_selection: Evidence
    is_selected: bool
    of_rate: Evidence
    has_new_rate: bool


def roles_model(number: int) -> StableClassifier | None:
    """The evidence needs the roles and the summaries, and no learner."""
    _, (X, y, _), _ = batches.training_table(number)
    return StableClassifier(DummyClassifier()).fit(X, y) if np.bincount(y, minlength=2).min() >= 10 else None


def cases_of(number: int, cache: Path | None = None) -> list[Case]:
    """A world's cases, as a model sees them with roles and without."""
    cases: list[Case] = []
    with warnings.catch_warnings(action="ignore"):
        if (model := joblib.Memory(cache, verbose=0).cache(roles_model)(number)) is None:
            return cases
        (world, _, rng), fitted = batches.training_table(number), model._as_fitted()
        names = np.array(fitted.schema.names)[fitted.reference.columns]
        plain = replace(fitted.reference, roles=Roles.unknown(len(names)))
        # Half the worlds are enough for the models without roles, of which less is asked.
        models = [fitted, replace(fitted, reference=plain, hedging=None)][: 1 + number % 2]
        influential = names[np.argsort(-plain.relevance)[:4]].tolist()
        for batch in batches.draw_batches(
            world, influential, rng, faults=["bad join", "bad join of several"]
        ):
            if len(batch.y) >= MIN_ROWS:
                encoded = model._encode(batch.X)
                cases += [case for each in models for case in _case(each, encoded, batch, names)]
    return cases


def _case(model: Fitted, encoded: np.ndarray, batch: batches.Batch, names: np.ndarray) -> list[Case]:
    found = explain_recording(model, batch.X, encoded)
    if not found.last.watched(found.usable).any():
        return []
    seen = Relations.of(model, found.last, found.usable)
    position = seen.selection.position if seen.selection else 0
    case = Case(
        evidence=seen.evidence(),
        is_weighed=seen.is_weighed,
        watched=seen.links.watched,
        is_broken=np.isin(names, batch.broken),
        stakes=2 * np.sqrt(model.reference.relevance.clip(0)),
        position=position,
        of_selection=seen.selection.evidence if seen.selection else {},
        is_selected=names[position] in batch.selected_by,
        of_rate={} if seen.means.rate is None else seen.of_rate(),
        has_new_rate=batch.family == batches.NEW_RATE,
    )
    return [case]


def _by_column(cases: list[Case]) -> tuple[pd.DataFrame, np.ndarray]:
    """The evidence about a sample of the cases' columns, and whether each has broken."""

    def joined(values: Iterable) -> np.ndarray:
        pairs = zip(values, cases, strict=True)
        return np.concatenate([np.broadcast_to(own, case.watched.shape) for own, case in pairs])

    stakes = joined(case.stakes.clip(LEAST_DRAWN) * case.watched for case in cases)
    drawn = np.random.default_rng(0).random(len(stakes)) < stakes
    columns = {name: joined(case.evidence[name] for case in cases)[drawn] for name in cases[0].evidence}
    return pd.DataFrame(columns), joined(case.is_broken for case in cases)[drawn]


def fit_coefficients(cases: list[Case]) -> pd.DataFrame:
    columns, is_broken = _by_column([case for case in cases if case.is_weighed])
    is_parted = columns.pop("parted").to_numpy()
    asked = {
        decision.PARTED_BROKE: (columns[is_parted], is_broken[is_parted]),
        decision.OTHER_BROKE: (columns[~is_parted], is_broken[~is_parted]),
    }
    first = _fitted(asked)

    def broken(case: Case) -> np.ndarray:
        return decision.chances_broken(case.evidence, case.is_weighed, first) * case.watched

    selections, rates = [c for c in cases if c.of_selection], [c for c in cases if c.of_rate]
    offers = [decision.about_offer(c.evidence, broken(c), c.position) | c.of_selection for c in selections]
    asked[decision.SELECTED] = pd.DataFrame(offers), np.array([case.is_selected for case in selections])
    offers = [decision.about_offer(case.evidence, broken(case)) | case.of_rate for case in rates]
    asked[decision.NEW_RATE] = pd.DataFrame(offers), np.array([case.has_new_rate for case in rates])
    return _fitted(asked)


def _fitted(asked: dict[str, tuple[pd.DataFrame, np.ndarray]]) -> pd.DataFrame:
    """Each question's regression, from its evidence and its true answers."""
    inputs = {
        question: frame[INPUTS[question].split()].astype(float) for question, (frame, _) in asked.items()
    }
    everything, fitted = pd.concat(inputs.values()), {}
    for question, evidence in inputs.items():
        centred, truth = evidence - everything.mean()[evidence.columns], pd.Series(asked[question][1])
        n_products = min(products_for(truth), PRODUCTS[question])
        fitted[question] = regress(centred, truth, np.ones(len(truth)), n_products, with_squares=False)
    return coefficient_table(fitted, everything)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--cache", type=Path, help="keep each world's roles here; empty it when they change")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    numbers = FIRST_WORLD + np.arange(QUICK_WORLDS if args.quick else N_WORLDS)
    worlds = joblib.Parallel(args.jobs)(joblib.delayed(cases_of)(int(n), args.cache) for n in numbers)
    coefficients = fit_coefficients([case for world in worlds for case in world])
    print(coefficients.to_string())
    if not args.quick:
        coefficients.to_csv(decision.COEFFICIENTS)


if __name__ == "__main__":
    main()
