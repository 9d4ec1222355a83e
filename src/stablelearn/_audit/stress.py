"""The what-if shifts of one column: what each does to the held-out rows, and how plausible that is."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stablelearn._audit.panel import systematic_sample
from stablelearn._audit.sample import Sample
from stablelearn._core.arrays import effective_size
from stablelearn._core.types import Array
from stablelearn.shifts import upper_half

CUT, TOGETHER, REVERSED, SET = "cut loose", "cut together", "reversed", "set"
MOVED, SELECTED, MISSING, REVERSED_TOGETHER = "moved", "selected", "missing", "reversed together"
KINDS = {
    CUT: "The column's values are shuffled among the rows, and the labels stay. Its plausibility is the "
    "probability that the column's link can break: that it follows from the label, stands in for other "
    "columns, or differs between environments. A cause's cannot, since changing a cause changes the label.",
    TOGETHER: "The columns whose links more likely can break than not are shuffled as one, so they keep "
    "their links with each other. Its plausibility is that of the least sure of them.",
    REVERSED: "Each row takes the column's value from a row of another class, or of the label's other half, "
    "so the link points the other way. Its plausibility is the probability that the column is an effect.",
    REVERSED_TOGETHER: "The columns that are cut together are reversed as one. Its plausibility is the "
    "least of their probabilities of being effects.",
    SET: "Every row gets one common value, from the half that goes with the label (high) or the other half "
    "(low). It is as plausible as cutting loose.",
    MOVED: "Rows in one half of the column get four times the weight of the others. Every row keeps its "
    "true label, so this can happen whatever the column's role.",
    SELECTED: "Rows are reweighted until the column agrees with the label at a given rate, as if they had "
    "been collected another way. It is as plausible as a reversal.",
    MISSING: "The column becomes all gaps. This does not count towards the verdict, as you would see it "
    "and could refit without the column.",
}
SELECTION_RATES, BIAS_RATES = (0.1, 0.5, 0.9), np.arange(1, 10) / 10
MOVE_FACTOR, N_BINS = 4.0, 10
# Weights that rest on fewer rows than this measure luck, and the worst of many shifts would find it.
MIN_EFFECTIVE_ROWS = 25
# Each bin gets this many rows' worth of the base rate, so that a rare value does not look decisive.
PRIOR_ROWS = 10
# Selection leaves at least this share of each side of the label in each half of the column.
LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Shift:
    """A change to the held-out rows, and the probability that the column's role allows it.

    It multiplies the rows' weights by `factors`; or gives them the values of `donors` in the column; or, with
    neither, empties the column.
    """

    kind: str
    column: Hashable
    setting: str
    plausibility: float
    factors: Array | None = None
    donors: Array | None = None


@dataclass(frozen=True)
class Link:
    """How a column goes with the label, learnt from the training rows.

    Its values are split in two halves: the high ones, which go with one favoured stratum, and the rest. A row
    agrees when it has both a high value and that stratum, or neither. The arrays describe the held-out rows.
    """

    training_rate: float
    bins: Array
    is_high: Array
    is_favoured: Array
    weight: Array

    @classmethod
    def learn(cls, sample: Sample, position: int) -> Self:
        values, strata, held = sample.column(position), sample.target.strata(sample.y), sample.held
        gaps, seen, weight = np.isnan(values), ~held, sample.weight / sample.weight.mean()
        known = values[seen & ~gaps]
        if not sample.schema.n_levels[position] and known.size:
            edges = np.unique(np.quantile(known, np.arange(1, N_BINS) / N_BINS, method="lower"))
            values = np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right")
        bins = np.where(gaps, 0, pd.factorize(values)[0] + 1)
        counts = np.zeros((bins.max() + 1, sample.target.n_strata))
        np.add.at(counts, (bins[seen], strata[seen]), weight[seen])
        prior = counts.sum(axis=0) / counts.sum()
        shares = (counts + PRIOR_ROWS * prior) / (counts.sum(axis=1, keepdims=True) + PRIOR_ROWS)
        favoured = 1 if len(prior) == 2 else int((counts.sum(axis=1) @ (shares - prior) ** 2).argmax())
        share, is_favoured = shares[bins, favoured], strata == favoured
        is_high = share > share[seen][~upper_half(share[seen])].max()
        sides = [side for side in (seen & is_favoured, seen & ~is_favoured) if side.any()]
        rate = np.mean([np.average((is_high == is_favoured)[side], weights=weight[side]) for side in sides])
        return cls(float(rate), bins[held], is_high[held], is_favoured[held], weight[held])

    def factors(self, rate: float) -> Array:
        """Factors on the held-out rows' weights, under which the column agrees at `rate`.

        The rate is the mean over the favoured rows and the rest. Each keeps its weight, and so do the high
        values as far as the rate allows, so that the training rows' rate changes nothing.
        """
        cells = 2 * self.is_favoured + self.is_high
        mass = np.bincount(cells, self.weight, 4).reshape(2, 2) / self.weight.sum()
        gap = 2 * rate - 1
        of_rest = mass[:, 1].sum() - mass[1].sum() * gap
        of_rest = np.clip(of_rest, max(-gap, 0) + LEAST_SHARE, min(1 - gap, 1) - LEAST_SHARE)
        shares = np.array([[1 - of_rest, of_rest], [1 - of_rest - gap, of_rest + gap]])
        # A side whose rows are all in one half cannot be moved.
        wanted = np.where(mass.all(axis=1, keepdims=True), shares * mass.sum(axis=1, keepdims=True), mass)
        return wanted.ravel()[cells] / mass.ravel()[cells]


def shuffled(weight: Array, rng: np.random.Generator) -> Array:
    """A donor for each row, drawn by weight. With equal weights it is a permutation."""
    return rng.permutation(systematic_sample(weight, len(weight)))


def cut(column: Hashable, role: pd.Series, weight: Array, rng: np.random.Generator) -> Shift:
    """`role` is the column's row of the role table."""
    return Shift(CUT, column, "", role["breaking"], donors=shuffled(weight, rng))


def reversing(link: Link, rng: np.random.Generator) -> Array | None:
    """For each row, a donor from the other side of the label; None if there is only one side."""
    if link.is_favoured.all() or not link.is_favoured.any():
        return None
    rest, favoured = (shuffled(link.weight * side, rng) for side in (~link.is_favoured, link.is_favoured))
    return np.where(link.is_favoured, rest, favoured)


def joint_shifts(roles: pd.DataFrame, link: Link, rng: np.random.Generator) -> Iterator[Shift]:
    """The shifts of several columns as one, from their rows of the role table and the link of the first."""
    name, least = f"{len(roles)} columns", roles[["breaking", "effect"]].min()
    yield Shift(TOGETHER, name, "", least["breaking"], donors=shuffled(link.weight, rng))
    if (donors := reversing(link, rng)) is not None:
        yield Shift(REVERSED_TOGETHER, name, "", least.min(), donors=donors)


def further_shifts(
    column: Hashable, role: pd.Series, link: Link, rng: np.random.Generator
) -> Iterator[Shift]:
    """A column's shifts beside its cut. Every column gets the same; its role only weighs them."""
    as_effect = min(role["effect"], role["breaking"])
    if (donors := reversing(link, rng)) is not None:
        yield Shift(REVERSED, column, "", as_effect, donors=donors)
    for name, half in (("high", link.is_high), ("low", ~link.is_high)):
        if half.any():
            typical = np.argmax(link.bins == np.bincount(link.bins[half], link.weight[half]).argmax())
            yield Shift(SET, column, name, role["breaking"], donors=np.full(len(half), typical))
            yield Shift(MOVED, column, name, 1, factors=np.where(half, MOVE_FACTOR, 1.0))
    for rate in SELECTION_RATES:
        if effective_size(link.weight * link.factors(rate)) >= MIN_EFFECTIVE_ROWS:
            yield Shift(SELECTED, column, f"at rate {rate:g}", as_effect, factors=link.factors(rate))
    yield Shift(MISSING, column, "", 0)
