"""The what-if shifts of one column: what each does to the held-out rows, and what it assumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stablelearn._core.arrays import effective_size
from stablelearn.shifts import agreement_weights, upper_half

CUT, TOGETHER, REVERSED, SET = "cut loose", "cut together", "reversed", "set"
MOVED, SELECTED, MISSING = "moved", "selected", "missing"
KINDS = {
    CUT: "The column's values are shuffled among the rows, and the labels stay. It assumes that the column "
    "does not cause the label, and that no other column follows it.",
    TOGETHER: "All the shifted columns that are not known causes are cut loose at once. It is tried only "
    "when a cause is known, as the label must come from somewhere.",
    REVERSED: "Each row takes the column's value from a row of another class, so the link points the other "
    "way. It assumes that the link came from how the rows were collected.",
    SET: "Every row gets one common value, from the half that goes with the label (high) or the other half "
    "(low). It assumes what cutting loose does.",
    MOVED: "Rows in one half of the column get four times the weight of the others. Every row keeps its "
    "true label, so this assumes nothing about the column's role.",
    SELECTED: "Rows are reweighted until the column agrees with the label at a given rate. This does not "
    "count towards the verdict, as it also bends the link of any cause that the column resembles.",
    MISSING: "The column becomes all gaps. This does not count towards the verdict, as you would see it "
    "and could refit without the column.",
}
SELECTION_RATES, BIAS_RATES = (0.1, 0.5, 0.9), np.arange(1, 10) / 10
MOVE_FACTOR, N_BINS = 4.0, 10
# Weights that rest on fewer rows than this measure luck, and the worst of many shifts would find it.
MIN_EFFECTIVE_ROWS = 25


@dataclass(frozen=True)
class Shift:
    """New weights for the held-out rows, or the `donors` whose values they take in the column."""

    kind: str
    column: Any
    setting: str
    counted: bool
    weights: np.ndarray | None = None
    donors: np.ndarray | None = None


@dataclass(frozen=True)
class Link:
    """How a column goes with the label, learnt from the training rows.

    Its values are split in two halves: those that go with class `favoured`, and the rest. A row agrees when
    it has both such a value and that class, or neither. The arrays describe the held-out rows.
    """

    favoured: int
    training_rate: float
    values: np.ndarray
    bins: np.ndarray
    leans: np.ndarray
    agrees: np.ndarray
    codes: np.ndarray

    @classmethod
    def learn(cls, values: np.ndarray, is_category: bool, codes: np.ndarray, held: np.ndarray) -> "Link":
        """From one encoded column and the class codes of all rows; `held` marks those not to learn from."""
        gaps, seen = np.isnan(values), ~held
        distinct = np.unique(values[held], return_inverse=True)[1]
        known = values[seen & ~gaps]
        if not is_category and known.size:
            edges = np.unique(np.quantile(known, np.arange(1, N_BINS) / N_BINS, method="lower"))
            values = np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right")
        bins = np.where(gaps, 0, values + 1).astype(int)
        counts = np.zeros((bins.max() + 1, codes.max() + 1))
        np.add.at(counts, (bins[seen], codes[seen]), 1)
        prior = counts.sum(axis=0) / counts.sum()
        # Ten rows' worth of the prior keeps a rare value from looking decisive.
        shares = (counts + 10 * prior) / (counts.sum(axis=1, keepdims=True) + 10)
        favoured = 1 if len(prior) == 2 else int((counts.sum(axis=1) @ (shares - prior) ** 2).argmax())
        share = shares[bins, favoured]
        leans = share > share[seen][~upper_half(share[seen])].max()
        agrees = leans == (codes == favoured)
        rate = np.mean([agrees[seen & ((codes == favoured) == side)].mean() for side in (False, True)])
        return cls(favoured, float(rate), distinct, bins[held], leans[held], agrees[held], codes[held])

    def weights(self, rate: float) -> np.ndarray:
        """Held-out row weights under which the column agrees at `rate` in every class."""
        return agreement_weights(self.agrees, self.codes, rate)


def shifts_of(column: Any, link: Link, is_cause: bool, rng: np.random.Generator) -> Iterator[Shift]:
    """The shifts of one column. Every column gets the same; its role only says which of them count."""
    n_rows, can_break = len(link.codes), not is_cause
    yield Shift(CUT, column, "", can_break, donors=rng.permutation(n_rows))
    is_favoured = link.codes == link.favoured
    if is_favoured.any() and not is_favoured.all():
        rest, favoured = (rng.choice(np.flatnonzero(side), n_rows) for side in (~is_favoured, is_favoured))
        yield Shift(REVERSED, column, "", can_break, donors=np.where(is_favoured, rest, favoured))
    for name, half in (("high", link.leans), ("low", ~link.leans)):
        if half.any():
            typical = np.argmax(link.bins == np.bincount(link.bins[half]).argmax())
            yield Shift(SET, column, name, can_break, donors=np.full(n_rows, typical))
            yield Shift(MOVED, column, name, True, weights=np.where(half, MOVE_FACTOR, 1.0))
    for rate in SELECTION_RATES:
        weights = link.weights(rate)
        if effective_size(weights) >= MIN_EFFECTIVE_ROWS:
            yield Shift(SELECTED, column, f"at rate {rate:g}", False, weights=weights)
    yield Shift(MISSING, column, "", False)
