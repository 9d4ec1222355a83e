"""The faults that could have made one column of numbers look as it does, each with its odds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stablelearn._batches.evidence import MIN_RECORDING_ROWS, PRIORS
from stablelearn._batches.expectation import NINES, Context, Expectation, Sample
from stablelearn._batches.findings import NEGATED, NO_DATA_CODE, OFFSET, RESCALED, UNEXPLAINED
from stablelearn._core.types import Array

_POWERS = (10, 100, 1000, 1e6)
_OF_TIME = (7, 12, 24, 30, 52, 60, 365, 3600, 86400)
_OTHERS = (1e4, 1e9, *_OF_TIME, 1024, 1024**2, 2.54, 2.20462, 1.609344, 3.28084, 3.6)
_TEMPERATURES = ((1.8, 32.0), (1 / 1.8, -32 / 1.8), (1.0, 273.15), (1.0, -273.15))
# Each known conversion, as a factor and an offset, with its share of all changes to a known unit.
CONVERSIONS = (
    {(float(f), 0.0): 0.3 / len(_POWERS) for power in _POWERS for f in (power, 1 / power)}
    | {(float(f), 0.0): 0.17 / len(_OTHERS) for other in _OTHERS for f in (other, 1 / other)}
    | dict.fromkeys(_TEMPERATURES, 0.06 / len(_TEMPERATURES))
)
USUAL_CODES = np.r_[0, -1, NINES]
# An unknown offset is spread over this many deviations, and the log of an unknown factor over the second.
OFFSET_RANGE, FACTOR_RANGE = 12, 8
# An unusual code is this much rarer than a usual one, and a fault of no known kind than an offset.
RARER, RAREST = 0.05, 0.02
FEW_VALUES = 5
# Slighter changes, in deviations and in log spread, are left to the population.
LEAST_OFFSET, LEAST_STRETCH = 0.3, 0.1


@dataclass(frozen=True)
class Reading:
    """One explanation of a column, with its log odds against taking the column as it stands.

    The batch holds `factor * value + offset`, or `code` for a share `gone` of the values, or else the values
    of the column `source`. `sample` is what is left once that is undone. `is_exact` says that no number in
    the repair is an estimate.
    """

    odds: float
    status: str
    sample: Sample
    factor: float = 1.0
    offset: float = 0.0
    code: float | None = None
    gone: float = 0.0
    source: int | None = None
    is_exact: bool = True


class Readings:
    """The readings of a column whose sorted values are `ranked`."""

    def __init__(self, ranked: Array, sample: Sample, expected: Expectation, context: Context) -> None:
        self.ranked, self.sample, self.expected, self.context = ranked, sample, expected, context
        self.stretch, self.standing = expected.stretch(sample), expected.log_density(sample, context)
        self.peak_of_location = expected.of_location(context.expected, context)
        self.peak_of_stretch = 0.0 if np.isnan(self.stretch) else expected.of_stretch(0, sample, context)
        # Integrating over an unknown number leaves its prior's density in place of the likelihood's peak.
        self.any_offset = np.exp(context.log_density - self.peak_of_location) / OFFSET_RANGE
        self.any_factor = np.exp(-self.peak_of_stretch) / FACTOR_RANGE

    def could_win(self) -> bool:
        """Whether even a perfect repair would outweigh its prior."""
        if self.expected.is_period(self.sample, self.context):
            return False
        gain = self.peak_of_location + self.peak_of_stretch - self.standing
        return bool(gain + np.log(max(PRIORS.offset, PRIORS.code, PRIORS.known_unit)) > -0.5)

    def __iter__(self) -> Iterator[Reading]:
        anything = np.log(PRIORS.offset * RAREST / OFFSET_RANGE / FACTOR_RANGE) + self.context.log_density
        yield Reading(anything - self.standing, UNEXPLAINED, self.sample)
        yield from self._codes()
        if not np.isnan(self.stretch):
            yield self._undone(NEGATED, PRIORS.sign, -1, 0)
            yield from self._units()
            yield from self._offsets()

    def _undone(self, status: str, prior: float, factor: float, offset: float, exact: bool = True) -> Reading:
        version = self.sample.undo(factor, offset)
        odds = np.log(prior) + self.expected.log_density(version, self.context) - self.standing
        return Reading(odds, status, version, float(factor), float(offset), is_exact=exact)

    def _units(self) -> Iterator[Reading]:
        for (factor, offset), share in CONVERSIONS.items():
            if abs(np.log(factor) - self.stretch) < 1:
                yield self._undone(
                    RESCALED if factor != 1 else OFFSET, PRIORS.known_unit * share, factor, offset
                )
        if abs(self.stretch) < LEAST_STRETCH:
            return
        # An unknown factor shows in the spread, in the mean, and exactly in the step.
        by_spread, prior = np.exp(self.stretch), PRIORS.any_unit * self.any_factor
        values = self.sample.quantiles / by_spread
        rest, mean = self.expected.offset_to(values, self.context.expected), values.mean()
        factors = {by_spread: False}
        if mean * (mean - rest) > 0:
            factors[by_spread * mean / (mean - rest)] = False
        if self.sample.marginal.step and self.expected.marginal.step:
            factors[self.sample.marginal.step / self.expected.marginal.step] = True
        for factor, is_exact in factors.items():
            if abs(np.log(factor)) > LEAST_STRETCH:
                yield self._undone(RESCALED, prior, factor, 0, is_exact)
        yield self._undone(RESCALED, prior * self.any_offset / 2, by_spread, by_spread * rest, exact=False)

    def _offsets(self) -> Iterator[Reading]:
        # An offset keeps the spread, where a later stretch of a counter or a calendar is narrower.
        if abs(self.stretch) > np.log(2):
            return
        expected, old = self.expected, self.expected.marginal
        estimate = expected.offset_to(self.sample.quantiles, self.context.expected)
        offsets = {round(estimate / old.step) * old.step if old.step else estimate: False}
        if np.isfinite(expected.floor):
            offsets[self.ranked[0] - expected.knots[0]] = False
        offsets |= {new - known: True for new in self.sample.marginal.values[:2] for known in old.values[:2]}
        for offset, is_exact in offsets.items():
            if abs(offset) > LEAST_OFFSET * expected.unit:
                found = self._undone(OFFSET, PRIORS.offset * self.any_offset, 1, offset, is_exact)
                new = found.sample.marginal
                restored = (np.minimum(2 * new.shares[:, None], old.shares) * expected.matches(new)).sum()
                # The right offset brings back all the common values, and not only the one that it was set by.
                misses = old.shares[:1].sum() > 0.15 and restored < 0.6 * old.shares.sum()
                yield replace(found, odds=found.odds + restored - PRIORS.foreign_values * misses)

    def _codes(self) -> Iterator[Reading]:
        new, old, ranked = self.sample.marginal, self.expected.marginal, self.ranked
        for value, share in zip(new.values[:3].tolist(), new.shares[:3], strict=True):
            usual = old.shares[old.values == value].sum()
            if not old.is_known and not self.expected.beyond(np.array(value)) and share < 1:
                continue
            # Among a few values, any one can grow with the population. A usual code counts if it took over.
            is_few = old.shares.sum() > 0.9 and (len(old.values) <= FEW_VALUES or value not in USUAL_CODES)
            if share < usual + 0.05 or (usual and is_few and share < 1):
                continue
            gone, first = (share - usual) / (1 - usual), ranked.searchsorted(value)
            left = Sample.of(np.delete(ranked, slice(first, first + round(gone * len(ranked)))))
            if left.n >= MIN_RECORDING_ROWS:
                noisier = replace(self.context, move=np.hypot(self.context.move, left.n**-0.5))
                # Where the value also occurs by right, the share that is gone is one more unknown.
                density = self.expected.log_density(left, noisier) - 2 * (usual > 0)
            else:
                density = self.context.log_density - (usual > 0) - 2 * usual * self.context.move / 0.3
            prior = PRIORS.code * (1 if value in USUAL_CODES else RARER)
            yield Reading(np.log(prior) + density - self.standing, NO_DATA_CODE, left, code=value, gone=gone)
