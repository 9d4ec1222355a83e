"""From evidence to probabilities, by logistic regressions that were fitted on simulated worlds.

One regression says how likely the table is to be *dense*, which is to say full of hidden factors. The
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
COEFFICIENTS = {
    "classification": Path(__file__).with_name("coefficients.csv"),
    "regression": Path(__file__).with_name("coefficients_numeric.csv"),
}
# Does it follow from the label? If so, directly? If so, only because of how the rows were selected?
# If it does not follow, is it a stand-in? If not, a direct cause?
QUESTIONS = ("follows", "directly", "by_selection", "stands_in", "causes")
REGIMES = ("sparse", "dense")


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


def weigh_evidence(evidence: pd.DataFrame, coefficients: pd.DataFrame) -> Places:
    # Past the range that was simulated, a straight line is no longer known to hold.
    values = evidence.assign(intercept=1)[coefficients.index].to_numpy()
    values = values.clip(coefficients["least"].to_numpy(), coefficients["most"].to_numpy())

    def probability(regression: str) -> Array:
        return expit(values @ coefficients[regression].to_numpy())

    def places(regime: str) -> list[Array]:
        follows, directly, selected, stands_in, causes = (probability(f"{regime}_{q}") for q in QUESTIONS)
        neither = (1 - follows) * (1 - stands_in)
        effects = follows * directly * selected, follows * directly * (1 - selected), follows * (1 - directly)
        return [neither * causes, *effects, (1 - follows) * stands_in, neither * (1 - causes)]

    dense = probability("is_dense")
    return Places(*((1 - dense) * a + dense * b for a, b in zip(*map(places, REGIMES), strict=True)))
