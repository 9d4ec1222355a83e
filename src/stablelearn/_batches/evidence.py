"""The densities, priors and limits by which explanations of a batch are weighed. Evidence is in nats."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import gammaln

from stablelearn._core.types import Array

# The share of batches drawn like the training rows that may raise an alarm.
FALSE_ALARM = 0.01
# Links and the label's rate are judged from this many rows, and units and offsets from the second number.
MIN_ROWS, MIN_RECORDING_ROWS = 100, 20
# A longer batch is judged by this many rows, as the summaries of training are then the larger error. Time
# limits a wide one to the second number of summarised cells.
MAX_ROWS, MAX_CELLS = 10_000, 500_000
# The summaries are linear and the columns are not, so no mean or correlation counts as known better.
LEAST_ERROR = 0.015
# A level or a flag with fewer expected rows than this is too far from Gaussian to be compared.
MIN_COUNT = 10
# Columns that explain less of the label's variance than this say nothing of it worth having.
LEAST_RELEVANCE = 0.03


@dataclass
class Priors:
    """What a batch is expected to hold. `python -m simulation.batch_priors` fits these."""

    # A column's chance of a recording fault, by kind.
    known_unit: float
    any_unit: float
    offset: float
    sign: float
    swap: float
    code: float
    # A column's chance of moving on its own account, and how fast that grows as the others move.
    own_move: float
    own_move_growth: float
    # The chance that no other column follows such a move, unless the column is an effect.
    unfollowed: float
    # The evidence that values lie where the training column had none.
    foreign_values: float
    # The chance that a link breaks: any column's, a sure suspect's, and such a suspect's once another has.
    any_link: float
    suspect_link: float
    further_link: float
    # How far a link strays, as a share of itself and as a correlation, for each deviation that columns move.
    relative_drift: float
    absolute_drift: float
    # The chances of a new class mix, of a new rate of the label's own, and of a push on its effects.
    class_mix: float
    own_rate: float
    push: float
    # The chance that rows were selected by a column, and the share of any misfit that counts against it.
    selection: float
    unexplained_share: float
    # Relearning a link gains no precision past about this many rows, as its linear form is only rough.
    relearning_rows: float


PRIORS_FILE = Path(__file__).with_name("priors.json")
PRIORS = Priors(**json.loads(PRIORS_FILE.read_text()))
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
