"""Weigh the explanations of a batch, the plainest first, each on what the last one repaired."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stablelearn._batches import findings as status
from stablelearn._batches.comparison import Comparison
from stablelearn._batches.decision import decide, shipped_coefficients
from stablelearn._batches.evidence import MIN_RECORDING_ROWS, MIN_ROWS
from stablelearn._batches.findings import Finding, Repair, repaired
from stablelearn._batches.fitted import Fitted
from stablelearn._batches.levels import lost_shares, lost_values, recoded_levels
from stablelearn._batches.links import Evidence
from stablelearn._batches.means import CLASS_MIX, NOTHING, POPULATION, Means
from stablelearn._batches.recording import plain_faults, weighed_faults
from stablelearn._batches.relations import Relations
from stablelearn._batches.selection import Selection
from stablelearn._core.arrays import to_dense
from stablelearn._core.output import percent
from stablelearn._core.types import Array, Matrix, Table
from stablelearn._tables.columns import DATE

# A link that is left at less than this share of itself is reversed.
REVERSED = -0.2
# A link is taken for broken when that is twice as likely as not, and reported when it is as likely as not.
# An explanation that has passed its own test is given up only if it is twice as likely to be false.
BROKEN, REPORTED, DOUBTED = 2 / 3, 1 / 2, 1 / 3


@dataclass
class Explanation:
    """What happened to the `raw` rows of a batch. Masks and arrays are by summarised column.

    `encoded` is the batch as it came, and `restored` with the sure repairs made; `first` and `last` compare
    each with training. `usable` marks the columns that can witness for others, and `breaking` is the
    probability that a column's link with the label has broken, or 0 throughout if that is not the
    explanation. `is_unverified` says that the batch cannot clear the suspects.
    """

    model: Fitted
    raw: Table
    encoded: Matrix
    findings: list[Finding] = field(default_factory=list)
    means: Means = field(default_factory=lambda: Means(NOTHING))
    links: Evidence | None = None
    selection: Selection | None = None
    is_unverified: bool = True

    def __post_init__(self) -> None:
        columns = self.model.reference.columns
        # Later dates are normal, so a date is checked for gaps alone.
        self.usable = np.array([self.model.schema.kinds[j] != DATE for j in columns], dtype=bool)
        self.breaking = np.zeros(len(columns))
        self.restored = self.encoded
        self.first = self.last = self._compared()

    @property
    def n_rows(self) -> int:
        return int(self.encoded.shape[0])

    @property
    def repairs(self) -> list[Repair]:
        return [found.repair for found in self.findings if found.repair and found.is_sure]

    @property
    def relinked(self) -> Array:
        """Whether each column's link with the label must be learned anew."""
        return self.breaking > BROKEN

    @property
    def has_moved(self) -> bool:
        """Whether the population has. POPULATION may also explain a batch in which nothing moved."""
        is_intact = self.usable & (self.breaking < DOUBTED)
        return self.means.kind == POPULATION and bool(self.last.has_moved()[is_intact].any())

    @property
    def dropped(self) -> Array:
        """Whether each column can no longer be read as it was."""
        positions = [found.position for found in self.findings if found.is_dropped]
        return np.isin(np.arange(len(self.usable)), positions) | self.relinked

    @cached_property
    def lacking(self) -> Array:
        """Whether each input column is one that has no summary, and of which the batch has nothing."""
        schema = self.model.schema
        lacking = schema.absent(self.raw)
        if isinstance(self.encoded, np.ndarray) and self.n_rows >= MIN_ROWS:
            lacking |= schema.used & np.isnan(self.encoded).all(axis=0)
        lacking[self.model.reference.columns] = False
        return lacking

    def _compared(self) -> Comparison:
        reference = self.model.reference
        X = np.asfortranarray(to_dense(self.restored[:, reference.columns]))
        return Comparison(reference, X, self.usable)

    def add(self, findings: Iterable[Finding]) -> None:
        findings = list(findings)
        self.findings += findings
        for found in findings:
            self.usable[found.position] &= not (found.is_dropped or found.status == status.UNEXPLAINED)
        if repairs := [found.repair for found in findings if found.repair and found.is_sure]:
            self.restored = repaired(self.restored, repairs, self.raw, self.model.schema)
            self.last = self._compared()

    def overview(self) -> str | None:
        """What happened to the batch as a whole, as a sentence without its full stop."""
        target = self.model.target
        if self.n_rows < MIN_ROWS:
            rows = f"{self.n_rows} rows are" if self.n_rows > 1 else "One row is"
            return f"{rows} too few to judge links or the {target.mix_name}; it takes {MIN_ROWS}"
        if (rate := self.means.rate) is None:
            return "The population has moved" if self.has_moved else None
        new, old = target.describe_rates(rate, self.model.reference.base_rate)
        what = f"The {target.mix_name}" if self.means.kind == CLASS_MIX else "The label's own rate"
        return f"{what} seems to have moved: about {new}, against {old} in training"


def explain(model: Fitted, raw: Table, encoded: Matrix) -> Explanation:
    """`encoded` is the encoding of the raw table `raw`, with gaps for the columns that it lacks."""
    found = explain_recording(model, raw, encoded)
    if found.usable.size and found.n_rows >= MIN_ROWS:
        _explain_relations(found)
    return found


def explain_recording(model: Fitted, raw: Table, encoded: Matrix) -> Explanation:
    """The part of the explanation that is about how each column was recorded."""
    found = Explanation(model, raw, encoded)
    if not found.usable.size:
        return found
    if found.n_rows >= MIN_RECORDING_ROWS:
        found.add(recoded_levels(model, found.last, raw, lost_shares(model, found.last.X)))
    found.add(lost_values(model, raw, found.last.X))
    found.add(plain_faults(model, found.last.X, found.usable))
    if found.n_rows >= MIN_RECORDING_ROWS:
        found.add(weighed_faults(model, found.last, found.usable))
    return found


def _explain_relations(found: Explanation) -> None:
    model = found.model
    seen = Relations.of(model, found.last, found.usable)
    chances, links = decide(seen, shipped_coefficients()), seen.links
    found.links, found.is_unverified = links.weigh(seen.parted), False
    found.means = seen.means if seen.means.rate is None else Means(POPULATION)
    if seen.selection and chances.selected > DOUBTED:
        found.selection = seen.selection
        found.findings.append(_selected(model, seen.selection))
    elif seen.means.rate is not None and chances.new_rate > REPORTED:
        # A doubtful rate is followed part of the way.
        base, share = model.reference.base_rate, max(chances.new_rate, seen.means.of_rate)
        found.means = Means(seen.means.kind, base + share * (seen.means.rate - base))
    elif chances.broken.max() > DOUBTED:
        found.breaking = chances.broken
        found.links = links.weigh(found.relinked)
        found.findings += _broken_links(found, found.links, seen.parted)
    elif model.hedging:
        found.is_unverified = links.is_unverified(model.hedging.importances[model.reference.columns])


def _selected(model: Fitted, selection: Selection) -> Finding:
    j, share = selection.position, selection.share
    how = "reversed" if share < REVERSED else "weakened" if share < 1 else "grown"
    sentence = f"The link of {model.name(j)} with the label has {how}, as when rows are selected by it"
    return Finding(j, status.SELECTED, sentence, link=share)


def _broken_links(found: Explanation, evidence: Evidence, parted: Array) -> Iterator[Finding]:
    """A finding for each likely broken column that shows it, and is not only thought to follow the others."""
    model, has_moved = found.model, found.last.has_moved()
    for j in np.flatnonzero(found.breaking > REPORTED).tolist():
        share, error, is_sure = float(evidence.share[j]), evidence.error[j], bool(found.relinked[j])
        has, be = ("has", "is") if is_sure else ("may have", "may be")
        tie = f"The link of {model.name(j)} with the "
        tie += "label" if model.reference.roles.is_suspect[j] else "other columns"
        if not parted[j] and evidence.factor[j] <= 0:
            if has_moved[j]:
                sentence = f"{model.name(j)} {has} moved for a reason other than the label"
                yield Finding(j, status.DISPLACED, sentence, is_sure=is_sure)
            continue
        kind, sentence = status.LINK_LOST, f"{tie} {has} weakened to about {percent(share)} of its strength"
        if share + error < REVERSED:
            kind, sentence = status.LINK_REVERSED, f"{tie} {has} reversed"
        elif share < max(2 * error, -REVERSED):
            sentence = f"{tie} {be} gone, as after a bad join"
        yield Finding(j, kind, sentence, is_sure=is_sure, link=share)
