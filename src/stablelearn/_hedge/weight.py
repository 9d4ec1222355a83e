"""The trusted learner's default weight: the prior chance that all suspects break at once."""

from collections.abc import Callable

import numpy as np

from stablelearn._core.types import Array
from stablelearn._hedge.breaks import Breaks

# Against effects, the weight is at most this times their probability, and costs at most BUDGET in Brier score
# when nothing breaks.
MOST_FOR_EFFECTS, BUDGET = 0.6, 0.007
# An artefact of how the rows were gathered has no reason to last, and accuracy on biased rows is worth less.
ARTEFACT_BUDGET = 0.04
# An environment with fewer held-out rows than this is too noisy to judge by.
JUDGED_ROWS = 30
_WEIGHTS = np.linspace(0.01, 0.96, 20)


def prior_weight(
    breaks: Breaks, relevance: Array, mixed: Callable[[float], Array], row_weights: Array, dense: float
) -> float:
    """`relevance` is by column, and `mixed(weight)` gives the predictions for some held-out rows.

    `dense` is the probability that hidden factors tie the table's columns together.
    """
    stakes = relevance * breaks.probability * (breaks.trusted_shares > 0) * (breaks.hedged_shares < 1) + 1e-12
    probability, artefact = np.average([breaks.probability, breaks.artefact], axis=1, weights=stakes)
    # If the ordinary learner is calibrated, moving a prediction costs the square of the move.
    costs = [np.average(((mixed(w) - mixed(0)) ** 2).sum(axis=1), weights=row_weights) / 2 for w in _WEIGHTS]
    # Hidden factors make columns look like effects one by one, so the more there are, the less likely it is
    # that all of them can break.
    probability *= 1 - dense + dense * (stakes @ stakes) / stakes.sum() ** 2
    for_effects = min(MOST_FOR_EFFECTS * probability, np.interp(BUDGET, costs, _WEIGHTS))
    for_artefacts = min(artefact, np.interp(ARTEFACT_BUDGET, costs, _WEIGHTS))
    return max(for_effects, for_artefacts, _WEIGHTS[0])


def minimax_weight(losses: Callable[[float], Array], row_weights: Array, environment: Array) -> float:
    """The weight whose held-out `losses` are closest to the best in every environment."""
    sizes, counts = np.bincount(environment, row_weights).clip(1e-12), np.bincount(environment)
    scores = np.array([np.bincount(environment, row_weights * losses(w)) / sizes for w in _WEIGHTS])
    # As regret, so that an environment which is merely noisy does not decide.
    regret = (scores - scores.min(axis=0))[:, counts >= min(JUDGED_ROWS, counts.max())]
    return _WEIGHTS[regret.max(axis=1).argmin()]
