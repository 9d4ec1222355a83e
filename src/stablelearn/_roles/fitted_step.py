"""From evidence to probabilities, by logistic regressions that were fitted on simulated worlds.

One regression says how likely the table is to be *dense*, which is to say full of hidden factors. With that
as further evidence, one more answers each of the `QUESTIONS` about each column. A regression's terms are the
pieces of evidence, and a few products of two of them.
"""

from collections.abc import Mapping
from functools import cache
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from stablelearn._core.types import Array

# A row for each term, with its weight in each regression. The pieces of evidence come first, and
# each has its `SPAN` in the first three columns.
COEFFICIENTS = {
    "classification": Path(__file__).with_name("coefficients.csv"),
    "regression": Path(__file__).with_name("coefficients_numeric.csv"),
}
# Does it follow from the label? If so, directly? If so, only because of how the rows were selected?
# If it does not follow, is it a stand-in? If not, a direct cause?
QUESTIONS = ["follows", "directly", "by_selection", "stands_in", "causes"]
SPAN, TIMES = ["least", "mean", "most"], " * "


class Places(NamedTuple):
    """Each column's probability of each place in the causal graph. They add up to 1.

    A selection effect follows from the label only among the rows that were kept.
    A stand-in is no cause, but copies what the causes add up to: a second sensor, or a column that the rows
    were selected by.
    """

    cause: Array
    selection_effect: Array
    direct_effect: Array
    indirect_effect: Array
    stand_in: Array
    other: Array

    @property
    def next_to_label(self) -> Array:
        """The probability of a direct cause or a direct effect, of either kind."""
        return self.cause + self.selection_effect + self.direct_effect

    def with_effects_as_causes(self, kept: Array) -> "Places":
        """Each column keeps this share of its probability of being an effect. The rest goes to `cause`."""
        effects = {name: p for name, p in self._asdict().items() if name.endswith("effect")}
        cause = self.cause + (1 - kept) * sum(effects.values())
        return self._replace(cause=cause, **{name: kept * p for name, p in effects.items()})


@cache
def shipped_coefficients(task: str = "classification") -> pd.DataFrame:
    return pd.read_csv(COEFFICIENTS[task], index_col=0)


def answers(evidence: Mapping[str, Array | float], coefficients: pd.DataFrame, question: str) -> Array:
    """One regression's probability, in the shape of the pieces of evidence that it has a weight for."""
    table, factors, total = coefficients.to_numpy(), {"intercept": 1.0}, 0.0
    weights = table[:, coefficients.columns.get_loc(question)]
    for term, (least, mean, most), weight in zip(coefficients.index, table[:, :3], weights, strict=True):
        if term in evidence:
            # Past the range that was simulated, a straight line is no longer known to hold.
            factors[term] = np.minimum(np.maximum(evidence[term], least), most) - mean
        if weight:
            total = total + weight * prod(factors[name] for name in term.split(TIMES))
    return expit(total)


def weigh_evidence(evidence: pd.DataFrame, coefficients: pd.DataFrame) -> tuple[Places, float]:
    """Each column's places, and the probability that the table is dense."""
    pieces = dict(zip(evidence.columns, evidence.to_numpy(float).T, strict=True))
    dense = answers(pieces, coefficients, "is_dense")
    follows, directly, selected, stands_in, causes = (
        answers(pieces | {"table_dense": dense}, coefficients, question) for question in QUESTIONS
    )
    neither = (1 - follows) * (1 - stands_in)
    effects = follows * directly * selected, follows * directly * (1 - selected), follows * (1 - directly)
    places = Places(neither * causes, *effects, (1 - follows) * stands_in, neither * (1 - causes))
    return places, float(dense[0])
