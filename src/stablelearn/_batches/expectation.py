"""How likely a column of numbers is to look as it does in a batch, if at most the population has moved.

Three things tell a recording fault from such a move. A move shows in the related columns too, where a fault
leaves them still. A move keeps the column's step, its bounds and its common values in place. And a move
seldom changes the spread by a large factor.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stablelearn._batches.evidence import PRIORS, log_mixture, log_student
from stablelearn._batches.marginals import COMMON_SHARE, Marginal
from stablelearn._batches.reference import Reference
from stablelearn._core.types import Array

QUANTILES = 256
# The scale of a column's own moves: of its mean in deviations, and of its log spread as it widens or narrows.
OWN_SHIFT, OWN_WIDENING, OWN_NARROWING = 0.7, 0.4, 0.7
# Others follow such a move by these shares of their regression on the column, with these chances.
FOLLOWING, FOLLOWING_CHANCES = np.array([0.25, 0.5, 0.75, 1]), np.array([0.1, 0.15, 0.25, 0.5])
# A move makes no value more than this many times as common. The evidence is full at the second share of rows.
MOST_COMMONER, TELLING_SHARE = 5, 0.05
# A top score below this means that over 2% of the rows have the greatest value, so it is a bound.
BOUND_SCORE, BOUND_ROWS = 2.3, 300
DAYS_IN_YEAR = 366
NINES = np.array([sign * (10.0**digits - 1) for digits in range(1, 11) for sign in (1, -1)])


@dataclass(frozen=True)
class Sample:
    """A batch's column: its `quantiles`, how it is written, and its number of values."""

    quantiles: Array
    marginal: Marginal
    n: int

    @classmethod
    def of(cls, ranked: Array) -> Self:
        at = ((np.arange(QUANTILES) + 0.5) * len(ranked) / QUANTILES).astype(int)
        return cls(ranked[at] if ranked.size else ranked, Marginal.of(ranked), len(ranked))

    def undo(self, factor: float, offset: float) -> Self:
        old, size = self.marginal, abs(factor)
        values = (old.values - offset) / factor
        marginal = Marginal(old.spread / size, old.n_spread, old.step / size, values, old.shares)
        return type(self)((self.quantiles - offset) / factor, marginal, self.n)


@dataclass(frozen=True)
class Context:
    """What the other columns say of one: the shift that they predict, and the share of it that they explain.

    `move` is the usual size of their own shifts, and `stretch` of their changes in log spread. The defaults
    stand for no witnesses.
    """

    expected: float = 0.0
    explained: float = 1e-4
    move: float = 0.5
    stretch: float = 0.3

    @property
    def own_move(self) -> float:
        return min(PRIORS.own_move + PRIORS.own_move_growth * self.move, 0.3)

    @property
    def error(self) -> float:
        """The scale of `expected`."""
        return float(self.move * np.sqrt(self.explained))

    @property
    def log_density(self) -> float:
        """Of the others alone."""
        return float(log_student(self.expected, self.error))


class Expectation:
    """Log densities of a summarised column's location, spread and values."""

    def __init__(self, reference: Reference, position: int) -> None:
        self.knots, self.heights = reference.curve(position)
        self.marginal, self.breaking = reference.marginals[position], reference.roles.breaking[position]
        # About a standard deviation, in the column's own units.
        self.unit = float(1.25 * self.marginal.spread or np.ptp(self.knots) or 1)
        self.median = float(np.interp(0, self.heights, self.knots))
        low, high, rounding = self.knots[0], self.knots[-1], 1e-4 * self.unit
        self.floor = -rounding if 0 <= low < 0.1 * self.median else -np.inf
        if low in self.marginal.values:
            self.floor = low - rounding
        is_bounded = self.heights[-1] < BOUND_SCORE and reference.moments.n > BOUND_ROWS
        self.ceiling = high + rounding if is_bounded and self.marginal.is_known else np.inf

    def beyond(self, values: Array) -> Array:
        """How many deviations each value lies outside the training range."""
        return (values - values.clip(self.knots[0], self.knots[-1])) / self.unit

    def location(self, values: Array) -> float:
        """The mean score, which goes on rising past the training range, ever more slowly."""
        scores = np.interp(values, self.knots, self.heights) + 4 * np.arcsinh(self.beyond(values) / 4)
        return float(scores.sum() / len(scores))

    def stretch(self, sample: Sample) -> float:
        """The log of the ratio of spreads; NaN if either is zero."""
        old = self.marginal
        spreads = (
            sample.marginal.spread if old.is_known or not sample.n else sample.quantiles.std(),
            old.spread,
        )
        return (
            float(np.log(spreads[0]) - np.log(spreads[1]))
            if all(spreads) and sample.marginal.n_spread
            else np.nan
        )

    def offset_to(self, values: Array, location: float) -> float:
        """What to take from some values for them to have this location, by Newton's method."""
        offset = np.median(values) - self.median
        for _ in range(8):
            here = self.location(values - offset)
            if abs(here - location) < 0.003:
                break
            slope = (self.location(values - offset + 0.05 * self.unit) - here) / 0.05
            offset += np.clip((here - location) / max(slope, 0.1), -1, 1) * self.unit
        return float(offset)

    def log_density(self, sample: Sample, context: Context) -> float:
        return (
            self.of_location(self.location(sample.quantiles), context)
            + self.of_stretch(self.stretch(sample), sample, context)
            + self.of_values(sample.marginal, sample.quantiles)
        )

    def is_period(self, sample: Sample, context: Context) -> bool:
        """Whether the column looks like a year, a week or a counter, of which a batch has a short run."""
        low, high, old = self.knots[0], self.knots[-1], self.marginal
        first, last = sample.quantiles[[0, -1]]
        if self.stretch(sample) > -0.3 or not low <= first <= last <= high + 2 * (high - low):
            return False
        if first >= high - 0.1 * (high - low):
            return bool(first < last or first not in NINES)
        # A calendar's column has few values, and a single one of them comes with a move in other columns.
        is_countable = old.step > 0 and (high - low) / old.step <= DAYS_IN_YEAR and context.move > 0.08
        return bool(first == last != 0 and (is_countable or old.shares.sum() > 0.9))

    def of_location(self, location: float, context: Context) -> float:
        """Jointly with the others' shifts. Either the column followed them, or it moved first."""
        residual = context.move * np.sqrt(max(1 - context.explained, 0.02))
        follows = context.log_density + log_student(location - context.expected, residual)
        followed = FOLLOWING * context.explained * location
        others = np.exp(log_student(context.expected - followed, np.hypot(context.error, 0.15 * followed)))
        # A cause may have no visible effect. A suspect that nothing follows is as well undone as a fault is.
        alone = PRIORS.unfollowed * (1 - 0.9 * self.breaking)
        others = alone * np.exp(context.log_density) + (1 - alone) * FOLLOWING_CHANCES @ others
        leads = log_student(location, OWN_SHIFT) + np.log(others)
        return float(log_mixture((1 - context.own_move, follows), (context.own_move, leads)))

    def of_stretch(self, stretch: float, sample: Sample, context: Context) -> float:
        if np.isnan(stretch):
            return float(np.log(context.own_move))
        error = np.sqrt(
            1 / sample.marginal.n_spread + 1 / self.marginal.n_spread + 0.04 * (not self.marginal.is_known)
        )
        usual = log_student(stretch, np.hypot(context.stretch, error))
        own = log_student(stretch, np.hypot(OWN_WIDENING if stretch > 0 else OWN_NARROWING, error))
        return float(log_mixture((1 - 2 * context.own_move, usual), (2 * context.own_move, own)))

    def of_values(self, new: Marginal, quantiles: Array) -> float:
        old = self.marginal
        foreign = np.count_nonzero((quantiles < self.floor) | (quantiles > self.ceiling)) / len(quantiles)
        if old.is_known and new.values.size:
            usual = np.maximum(self.matches(new) @ old.shares, COMMON_SHARE)
            foreign += np.maximum(new.shares - MOST_COMMONER * usual, 0).sum()
        has_other_step = bool(old.step and new.step) and abs(new.step / old.step - 1) > 0.01
        return -PRIORS.foreign_values * float(min(foreign / TELLING_SHARE, 1) + has_other_step / 2)

    def matches(self, new: Marginal) -> Array:
        """Whether each of the batch's common values is each of training's, of shape (n_new, n_old)."""
        return np.abs(new.values[:, None] - self.marginal.values) < 1e-4 * self.unit
