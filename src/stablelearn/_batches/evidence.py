"""The densities, priors and limits by which explanations of a batch are weighed. Evidence is in nats."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from stablelearn._core.types import Array

# The share of batches drawn like the training rows that may raise an alarm.
FALSE_ALARM = 0.01
# Links and the label's rate are judged from this many rows, and units and offsets from the second number.
MIN_ROWS, MIN_RECORDING_ROWS = 100, 20
# A longer batch is judged by this many rows. Past it, the summaries of training are the larger error.
MAX_ROWS = 10_000
# The summaries are linear and the columns are not, so no mean or correlation counts as known better.
LEAST_ERROR = 0.015


@dataclass
class Priors:
    """What a batch is expected to hold. `python -m simulation.batch_priors` fits these."""

    # A column's chance of a recording fault, by kind.
    known_unit: float = 0.01
    any_unit: float = 0.004
    offset: float = 0.01
    sign: float = 0.003
    swap: float = 0.003
    code: float = 0.01
    # A column's chance of moving on its own account, and how fast that grows as the others move.
    own_move: float = 0.02
    own_move_growth: float = 0.3
    # The chance that no other column follows such a move, unless the column is an effect.
    unfollowed: float = 0.15
    # The evidence that values lie where the training column had none.
    foreign_values: float = 5.0
    # The chance that a link breaks: any column's, a sure suspect's, and such a suspect's once another has.
    any_link: float = 0.002
    suspect_link: float = 0.1
    further_link: float = 0.7
    # How far a link strays, as a share of itself and as a correlation, for each deviation that columns move.
    relative_drift: float = 0.7
    absolute_drift: float = 0.25
    # The chances of a new class mix, of a new rate of the label's own, and of a push on its effects.
    class_mix: float = 0.2
    own_rate: float = 0.1
    push: float = 0.03
    # Relearning a link gains no precision past about this many rows, as its linear form is only rough.
    relearning_rows: float = 3000.0


PRIORS = Priors()
# A repair is made when it is twice as likely as not, and a fault is reported when it is as likely as not.
REPAIR_ODDS, REPORT_ODDS = float(np.log(2)), 0.0


def log_student(value: Array | float, scale: Array | float, freedom: int = 3) -> Array:
    """The log density of Student's t, whose heavy tails allow for what the explanations leave out."""
    constant = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(freedom * np.pi) / 2
    return constant - np.log(scale) - (freedom + 1) / 2 * np.log1p(np.square(value / scale) / freedom)


def log_mixture(*parts: tuple[Array | float, Array | float]) -> Array:
    """The log density of a mixture, from pairs of a weight above zero and a log density."""
    total = np.log(parts[0][0]) + parts[0][1]
    for weight, density in parts[1:]:
        total = np.logaddexp(total, np.log(weight) + density)
    return np.asarray(total)
