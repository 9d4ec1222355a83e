"""Find the columns of numbers that are recorded differently, or whose values have given way to a code.

The likeliest fault is undone first, and the other columns are then judged beside the repaired one.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import MIN_RECORDING_ROWS, PRIORS, REPAIR_ODDS, REPORT_ODDS, log_student
from stablelearn._batches.expectation import Context, Expectation, Sample
from stablelearn._batches.findings import NEGATED, OFFSET, RESCALED, SWAPPED
from stablelearn._batches.marginals import sorted_values
from stablelearn._batches.readings import CONVERSIONS, Reading, Readings
from stablelearn._core.types import Array

# However much the other columns moved, they excuse no more than this: in deviations, and in log spread.
MOST_MOVE, MOST_STRETCH = 0.6, 0.4
# A spread is known no better than this, since the median of whole numbers moves in jumps.
LEAST_STRETCH = 0.04
# A column joins a family if the family's conversion makes it this much likelier, in nats.
JOINING = 3
# Swaps are tried for this many of the oddest columns, each with this many partners.
SWAP_CANDIDATES = 8
# A reversed link may have either end at fault, so it gives a change of sign no more support than this.
MOST_SIGN_SUPPORT = 1.5


class Numbers:
    """The numbers of a batch, by summarised column, as they are repaired one after another."""

    def __init__(self, comparison: Comparison, columns: Array) -> None:
        self.pair, reference = comparison, comparison.reference
        ranked = {j: sorted_values(comparison.X[:, j]) for j in reference.marginals if columns[j]}
        self.ranked = {j: values for j, values in ranked.items() if len(values) >= MIN_RECORDING_ROWS}
        self.samples = {j: Sample.of(values) for j, values in self.ranked.items()}
        self.expected = {j: Expectation(reference, j) for j in self.ranked}
        self.at = np.flatnonzero(comparison.linear)
        self.feature = {j: a for a, j in enumerate(comparison.owner[self.at].tolist()) if j in self.samples}
        self.shift, self.stretch = comparison.shift[self.at], np.full(len(columns), np.nan)
        self.found: dict[int, Reading] = {}
        for j, sample in self.samples.items():
            self._measure(j, sample)

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.pair.ridged(self.at))

    def _measure(self, j: int, sample: Sample) -> None:
        if j in self.feature:
            self.shift[self.feature[j]] = self.expected[j].location(sample.quantiles) if sample.n else 0
        self.stretch[j] = self.expected[j].stretch(sample)

    def _accept(self, readings: dict[int, Reading]) -> None:
        self.found |= readings
        for j, reading in readings.items():
            self._measure(j, reading.sample)

    def faults(self) -> dict[int, Reading]:
        """The best reading of each column that is likelier faulty than not."""
        while family := self._family():
            self._accept(family)
        while True:
            best = {j: reading for j in self.samples if j not in self.found and (reading := self._best(j))}
            options = [{j: reading} for j, reading in best.items()] + list(self._swaps(best))
            options.sort(key=lambda option: -_odds(option))
            if not options or _odds(options[0]) < REPAIR_ODDS:
                return self.found | {j: reading for j, reading in best.items() if reading.odds > REPORT_ODDS}
            # In a wide table, all the surest are taken at once, or the time would grow with its square.
            for option in options[: 1 + len(options) // SWAP_CANDIDATES]:
                if _odds(option) > REPAIR_ODDS and self.found.keys().isdisjoint(option):
                    self._accept(option)

    def context(self, j: int, partner: int = -1) -> Context:
        """What the columns other than `j` and its `partner` in a swap say of `j`."""
        tilt, diagonal = self.precision @ self.shift, np.diag(self.precision)
        own = [self.feature[k] for k in (partner, j) if k in self.feature]
        rows, expected, explained = self.precision[own], 0.0, 0.0
        for i, a in enumerate(own):
            row = rows[i].copy()
            if a == self.feature.get(j):
                expected, n_features = self.shift[a] - tilt[a] / row[a], len(self.at)
                unexplained = (1 + n_features / self.pair.n_training) / row[a]
                explained = 1 + self.pair.ridge(n_features) - unexplained
            # Eliminating a feature from a precision matrix leaves that of the others alone.
            tilt, diagonal = tilt - row * tilt[a] / row[a], diagonal - row**2 / row[a]
            rows = rows - np.outer(rows[:, a], row / row[a])
        moves = np.abs(np.delete(tilt, own)) / np.sqrt(np.delete(diagonal, own))
        # For a Gaussian, a deviation is 1.25 times the mean distance from the centre, and 1.5 the median.
        move = max(min(1.25 * (moves.sum() + 0.1) / (len(moves) + 1), MOST_MOVE), self.pair.noise**0.5)
        others = np.abs(np.delete(self.stretch, [j, partner] if partner >= 0 else j))
        stretch = 1.5 * np.median(np.r_[others[~np.isnan(others)], move / 2])
        return Context(
            float(expected),
            min(max(explained, 1e-4), 0.99),
            move,
            min(max(stretch, LEAST_STRETCH), MOST_STRETCH),
        )

    def _best(self, j: int) -> Reading | None:
        if self._is_as_it_was(j):
            return None
        readings = Readings(self.ranked[j], self.samples[j], self.expected[j], self.context(j))
        if not readings.could_win():
            return None
        options = sorted(readings, key=lambda reading: -reading.odds)
        for negated in (option for option in options if option.status == NEGATED and options[0].odds > -3):
            turned = self._reversal({j: 1.0})
            rival = next(option for option in options if option is not negated)
            if negated.odds + turned < rival.odds:
                return rival
            return replace(negated, odds=max(negated.odds + min(turned, MOST_SIGN_SUPPORT), rival.odds))
        return options[0]

    def _is_as_it_was(self, j: int) -> bool:
        """A quick test that spares most columns the weighing."""
        sample, limit = self.samples[j], self.pair.least_move
        is_near = (
            j in self.feature and abs(self.shift[self.feature[j]]) < limit and abs(self.stretch[j]) < limit
        )
        return bool(is_near and not self.expected[j].of_values(sample.marginal, sample.quantiles))

    def _reversal(self, contrast: dict[int, float]) -> float:
        """The evidence that a weighted sum of columns now falls where the others say that it should rise."""
        pair = self.pair
        if not contrast.keys() <= self.feature.keys():
            return 0.0
        own, weights = [self.feature[j] for j in contrast], np.array([*contrast.values()])
        coef = -self.precision[:, own] @ np.linalg.solve(self.precision[np.ix_(own, own)], weights)
        coef[own] = 0
        strength = coef @ pair.before[np.ix_(self.at, self.at[own])] @ weights + 1e-9
        # The batch's own scale, since faulty values may all lie past the end of training's.
        values = sum(w * _standardised(pair.X[:, j], self.samples[j].quantiles) for j, w in contrast.items())
        slope = (values @ pair.Z)[self.at] @ coef / pair.n_rows / strength
        error = np.sqrt((pair.noise + 0.002) * np.var(values) / abs(strength) + 0.25**2)
        return float(log_student(slope + 1, error) - log_student(slope - 1, error))

    def _swaps(self, best: dict[int, Reading]) -> Iterator[dict[int, Reading]]:
        tried = set(self.found)
        for j in sorted(best, key=lambda j: -best[j].odds)[:SWAP_CANDIDATES]:
            tried.add(j)
            misfits = {k: self._misfit(j, k) + self._misfit(k, j) for k in self.samples if k not in tried}
            for k in sorted(misfits, key=misfits.__getitem__)[:SWAP_CANDIDATES]:
                if misfits[k] > 6:
                    break
                odds = np.log(PRIORS.swap / (len(self.samples) - 1))
                for own, other in ((j, k), (k, j)):
                    context, density = self.context(own, other), self.expected[own].log_density
                    odds += density(self.samples[other], context) - density(self.samples[own], context)
                if odds > -8:
                    odds += self._reversal({j: 1.0, k: -1.0})
                    yield {a: Reading(odds, SWAPPED, self.samples[b], source=b) for a, b in ((j, k), (k, j))}

    def _misfit(self, own: int, other: int) -> float:
        """Roughly how far the column `other` is from what `own` should be."""
        expected, sample = self.expected[own], self.samples[other]
        if abs(stretch := expected.stretch(sample)) < 1.5:
            return abs(expected.location(sample.quantiles)) + 2 * abs(stretch)
        return np.inf

    def _family(self) -> dict[int, Reading]:
        """The known conversion that best explains several columns, which would else vouch for each other."""
        best: dict[int, Reading] = {}
        unseen, is_open = (
            Context(),
            np.isin(np.arange(len(self.stretch)), [*self.samples.keys() - self.found]),
        )
        is_far = np.zeros(len(is_open), dtype=bool)
        is_far[[*self.feature]] = np.abs(self.shift[[*self.feature.values()]]) > 4
        for (factor, offset), share in CONVERSIONS.items():
            distance = np.abs(self.stretch - np.log(factor))
            near = np.flatnonzero(is_open & (distance < 0.7) & ((distance < np.abs(self.stretch)) | is_far))
            members, status = {}, OFFSET if factor == 1 else RESCALED
            for j in near.tolist() if len(near) > 1 else []:
                density, version = self.expected[j].log_density, self.samples[j].undo(factor, offset)
                if (gain := density(version, unseen) - density(self.samples[j], unseen)) > JOINING:
                    members[j] = Reading(gain - JOINING, status, version, factor, offset)
            odds = np.log(PRIORS.known_unit * share) + sum(member.odds for member in members.values())
            if len(members) > 1 and odds > (_odds(best) if best else JOINING):
                best = {j: replace(member, odds=odds) for j, member in members.items()}
        return best


def _odds(readings: dict[int, Reading]) -> float:
    """The odds that some readings share."""
    return next(iter(readings.values())).odds


def _standardised(values: Array, quantiles: Array) -> Array:
    low, high = np.sort(quantiles[[2, -3]])
    clipped = (values.astype(float).clip(low, high) - low) / (high - low or 1)
    return np.nan_to_num((clipped - np.nanmean(clipped)) / (np.nanstd(clipped) or 1))
