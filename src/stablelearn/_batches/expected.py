"""What a model will score on a batch that has no labels, and when that cannot be trusted.

Estimates from a model's own probabilities, such as NannyML's CBPE, take them for the truth, and so do not
notice when a column breaks. Here the truth is the prediction that the explanation of the batch implies.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stablelearn._batches import findings as status
from stablelearn._batches.adaptation import Adaptation
from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._batches.explanation import Explanation
from stablelearn._batches.means import POPULATION
from stablelearn._core.output import listing
from stablelearn._core.types import Array

DEFAULT_ROBUSTNESS = 0.5


class Truth(NamedTuple):
    """The best `predictions` for a batch's rows, and the `scores` that any others can expect against them."""

    predictions: Array
    scores: Callable[[Array], dict[str, float]]


def best_estimate(found: Explanation, best: Adaptation, current: Adaptation | None) -> Adaptation:
    """The adaptation whose predictions are likeliest to be true of the batch, however cautious the user is.

    `best` is what `adapt` would make of the batch, and `current` what the model has now.
    """
    if current and current.update and current.ignored.tolist() == best.ignored.tolist():
        # New labels still hold if the batch is of the kind that they came with.
        return current if _repaired_columns(current) == _repaired_columns(best) else best
    if best.correction is not None:
        return best
    # The suspects' links are taken on trust only in the population that showed them.
    robustness = DEFAULT_ROBUSTNESS if found.has_moved else 0.0
    return replace(best, robustness=robustness, requested=None)


def _repaired_columns(adapted: Adaptation) -> set[int]:
    return {repair.column for repair in adapted.repairs}


def widening(found: Explanation) -> float:
    """How much the noise in a margin grows if the label's unseen causes moved as far as the typical column.

    A move of d deviations in them widens it by the factor sqrt(1 + d**2).
    """
    shifts = found.last.shift[found.last.of_columns(found.usable & ~found.dropped)]
    if found.means.kind != POPULATION or not shifts.size:
        return 1.0
    return float(np.hypot(1, np.median(np.abs(shifts))))


def doubts(found: Explanation) -> list[str]:
    """Why the expected scores of this batch may be far off, each as a clause."""
    reasons = []
    if found.n_rows < MIN_ROWS:
        mix = found.model.target.mix_name
        reasons.append(f"under {MIN_ROWS} rows cannot show a broken link or a change in the {mix}")
    elif found.has_moved:
        reasons.append("the population has moved, and only labels can show whether the label moved with it")
    unsure = [f.position for f in found.findings if not f.is_sure or f.status == status.UNEXPLAINED]
    if unsure:
        names = listing(map(found.model.name, dict.fromkeys(unsure)), 5, quoted=False)
        reasons.append(f"it is unclear what happened to {names}")
    return reasons
