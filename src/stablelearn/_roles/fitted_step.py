"""From evidence to probabilities, by logistic regressions that were fitted on simulated worlds.

One regression says how likely the table is to be *dense*, which is to say full of hidden factors. The four
`QUESTIONS` are then asked of each column, once as in a sparse table and once as in a dense one, and the two
answers are averaged: a mixture of experts (Jacobs et al. 1991).
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from scipy.special import expit

from stablelearn._core.types import Array

# A row for each piece of evidence: its range in the simulated worlds, and its weight in each regression.
COEFFICIENTS = Path(__file__).with_name("coefficients.csv")
# Does it follow from the label? If so, directly? If not, is it a stand-in? If neither, a direct cause?
QUESTIONS = ("follows", "directly", "stands_in", "causes")
REGIMES = ("sparse", "dense")


class Places(NamedTuple):
    """Each column's probability of each place in the causal graph. The five add up to 1.

    A stand-in is no cause, but copies what the causes add up to: a second sensor, or a column that the rows
    were selected by.
    """

    cause: Array
    direct_effect: Array
    indirect_effect: Array
    stand_in: Array
    other: Array


@cache
def shipped_coefficients() -> pd.DataFrame:
    return pd.read_csv(COEFFICIENTS, index_col=0)


def weigh_evidence(evidence: pd.DataFrame, coefficients: pd.DataFrame) -> Places:
    # Past the range that was simulated, a straight line is no longer known to hold.
    values = evidence.assign(intercept=1)[coefficients.index].to_numpy()
    values = values.clip(coefficients["least"].to_numpy(), coefficients["most"].to_numpy())

    def probability(regression: str) -> Array:
        return expit(values @ coefficients[regression].to_numpy())

    def places(regime: str) -> list[Array]:
        follows, directly, stands_in, causes = (probability(f"{regime}_{name}") for name in QUESTIONS)
        neither = (1 - follows) * (1 - stands_in)
        effects = follows * directly, follows * (1 - directly)
        return [neither * causes, *effects, (1 - follows) * stands_in, neither * (1 - causes)]

    dense = probability("is_dense")
    return Places(*((1 - dense) * a + dense * b for a, b in zip(*map(places, REGIMES), strict=True)))
