"""From a batch's evidence to probabilities, by logistic regressions that were fitted on simulated batches.

Two say of each column whether it has stopped telling of the label as it did: one for the columns that the
search set apart, and one for the rest. A cause that was set from outside has not, though its ties are cut.
With those answers as further evidence, two more say whether to believe in selection and in a new rate, each
of which a broken link can mimic.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stablelearn._batches.relations import Relations
from stablelearn._core.types import Array
from stablelearn._roles.evidence import Evidence, log_odds
from stablelearn._roles.fitted_step import answers

# Laid out as the roles' coefficients are.
COEFFICIENTS = Path(__file__).with_name("decision.csv")
PARTED_BROKE, OTHER_BROKE, SELECTED, NEW_RATE = "parted_broke", "other_broke", "selected", "new_rate"


class Chances(NamedTuple):
    """That each summarised column has `broken`; and that the selection and the new rate on offer are real."""

    broken: Array
    selected: float
    new_rate: float


@cache
def shipped_coefficients() -> pd.DataFrame:
    return pd.read_csv(COEFFICIENTS, index_col=0)


def about_offer(evidence: Evidence, broken: Array, position: int | None = None) -> Evidence:
    """What bears on selection by the column at `position`, or on a new rate, besides how well it fits."""
    others = broken if position is None else np.delete(broken, position)
    own = {name: np.take(values, position or 0, mode="clip") for name, values in evidence.items()}
    return own | {"others_broke": log_odds(others.max(initial=0))}


def chances_broken(evidence: Evidence, is_weighed: bool, coefficients: pd.DataFrame) -> Array:
    """Unless the evidence `is_weighed`, the search's word stands."""
    if not is_weighed:
        return np.asarray(evidence["parted"], dtype=float)
    both = (answers(evidence, coefficients, question) for question in (PARTED_BROKE, OTHER_BROKE))
    return np.where(evidence["parted"], *both)


def decide(relations: Relations, coefficients: pd.DataFrame) -> Chances:
    is_weighed = relations.is_weighed
    if not (is_weighed or relations.selection or relations.means.rate is not None):
        return Chances(relations.parted * 1.0, 0, 0)
    evidence, selected, new_rate = relations.evidence(), 0.0, 0.0
    broken = chances_broken(evidence, is_weighed, coefficients) * relations.links.allowed
    if selection := relations.selection:
        given = about_offer(evidence, broken, selection.position) | selection.evidence
        selected = float(answers(given, coefficients, SELECTED))
    if relations.means.rate is not None:
        new_rate = float(answers(about_offer(evidence, broken) | relations.of_rate(), coefficients, NEW_RATE))
    return Chances(broken, selected, new_rate)
