"""Weigh the explanations of a batch, the plainest first, each on what the last one repaired."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stablelearn._batches import findings as status
from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import MIN_RECORDING_ROWS, MIN_ROWS
from stablelearn._batches.findings import Finding, Repair, repaired
from stablelearn._batches.fitted import Fitted
from stablelearn._batches.levels import lost_shares, lost_values, recoded_levels
from stablelearn._batches.links import Evidence, Links
from stablelearn._batches.means import CLASS_MIX, NOTHING, OWN_RATE, POPULATION, Means, explain_means
from stablelearn._batches.recording import plain_faults, weighed_faults
from stablelearn._batches.selection import Selection, find_selection
from stablelearn._core.arrays import to_dense
from stablelearn._core.output import percent
from stablelearn._core.types import Array, Matrix, Table
from stablelearn._roles.table import SURE_CAUSE
from stablelearn._tables.columns import DATE

# A link that is left at less than this share of itself is reversed.
REVERSED = -0.2
# In nats: evidence of about three to one that a link is intact.
CLEARED = -1


@dataclass
class Explanation:
    """What happened to the `raw` rows of a batch. Masks and arrays are by summarised column.

    `encoded` is the batch as it came, and `restored` with the sure repairs made; `first` and `last` compare
    each with training. `usable` marks the columns that can witness for others, and `relinked` those whose
    link with the label must be learned anew. `is_unverified` says that the batch cannot clear the suspects.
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
        self.relinked = np.zeros_like(self.usable)
        self.restored = self.encoded
        self.first = self.last = self._compared()

    @property
    def n_rows(self) -> int:
        return int(self.encoded.shape[0])

    @property
    def repairs(self) -> list[Repair]:
        return [found.repair for found in self.findings if found.repair and found.is_sure]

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
            has_moved = self.means.kind == POPULATION and self.last.has_moved()[self.usable].any()
            return "The population has moved" if has_moved else None
        new, old = target.describe_rates(rate, self.model.reference.base_rate)
        what = f"The {target.mix_name}" if self.means.kind == CLASS_MIX else "The label's own rate"
        return f"{what} seems to have moved: about {new}, against {old} in training"


def explain(model: Fitted, raw: Table, encoded: Matrix) -> Explanation:
    """`encoded` is the encoding of the raw table `raw`, with gaps for the columns that it lacks."""
    found = Explanation(model, raw, encoded)
    if not found.usable.size:
        return found
    if found.n_rows >= MIN_RECORDING_ROWS:
        found.add(recoded_levels(model, found.last, raw, lost_shares(model, found.last.X)))
    found.add(lost_values(model, raw, found.last.X))
    found.add(plain_faults(model, found.last.X, found.usable))
    if found.n_rows >= MIN_RECORDING_ROWS:
        found.add(weighed_faults(model, found.last, found.usable))
    if found.n_rows >= MIN_ROWS:
        _explain_relations(found)
    return found


def _explain_relations(found: Explanation) -> None:
    model, pair, reference = found.model, found.last, found.model.reference
    exempt = model.hedging.stable[reference.columns] if model.hedging else np.zeros_like(found.usable)
    watched = pair.watched(found.usable)
    means, base = explain_means(pair, watched, model.target), reference.base_rate
    # A label that varies less ties its effects less to its causes, by about this share.
    variance = model.target.variance_at
    rate = means.possible_rate if means.rate is None else means.rate
    slack = 0 if rate is None else 0.6 * max(1 - variance(rate) / variance(base), 0)
    links = Links(pair, watched, exempt, slack)
    broken = links.broken()
    evidence = found.links = links.weigh(broken)
    if (broken.any() or means.kind != OWN_RATE) and (
        selection := find_selection(
            pair, watched, ~exempt & ~model.distrusted[reference.columns], broken, model.target.loss
        )
    ):
        found.selection, found.means, found.is_unverified = selection, Means(POPULATION), False
        found.findings.append(_selected(model, selection))
        return
    implicated, roles = links.implicated(broken), reference.roles
    if (broken & (roles.breaking > 0.5)).any():
        # Someone is acting on the columns, and a cause that is set from outside still acts on the label.
        # That cuts its ties with the other columns, but does not reverse them.
        broken = broken & ((roles.cause < SURE_CAUSE) | (evidence.share + evidence.error < REVERSED))
    found.findings += _broken_links(model, broken, evidence)
    if broken.any():
        broken = (_with_followers(found, broken) | implicated) & ~exempt
        means = explain_means(pair, watched & ~broken, model.target)
        # What moved the means is less sure once links have broken, so a new rate is not followed.
        means = means if means.rate is None else Means(POPULATION)
    if means.pushed is not None:
        for j in np.flatnonzero(means.pushed).tolist():
            sentence = f"{model.name(j)} has moved, while the label's causes have not"
            found.findings.append(Finding(j, status.DISPLACED, sentence))
        broken |= _with_followers(found, means.pushed) & ~exempt
    found.means, found.relinked = means, broken
    found.is_unverified = (
        links.is_unverified(model.hedging.importances[reference.columns], broken) if model.hedging else False
    )


def _selected(model: Fitted, selection: Selection) -> Finding:
    j, share = selection.position, selection.share
    how = "reversed" if share < REVERSED else "weakened" if share < 1 else "grown"
    sentence = f"The link of {model.name(j)} with the label has {how}, as when rows are selected by it"
    return Finding(j, status.SELECTED, sentence, link=share)


def _with_followers(found: Explanation, broken: Array) -> Array:
    """The columns that are tied to the label through a broken one have a new link too, unless cleared."""
    source, follower = found.model.reference.roles.follows.T
    is_cleared = found.links.factor < CLEARED if found.links else np.False_
    return broken | (np.isin(np.arange(len(broken)), follower[broken[source]]) & found.usable & ~is_cleared)


def _broken_links(model: Fitted, broken: Array, evidence: Evidence) -> Iterator[Finding]:
    for j in np.flatnonzero(broken).tolist():
        share, error = float(evidence.share[j]), evidence.error[j]
        tie = f"The link of {model.name(j)} with the "
        tie += "label" if model.reference.roles.is_suspect[j] else "other columns"
        if share + error < REVERSED:
            yield Finding(j, status.LINK_REVERSED, f"{tie} has reversed", link=share)
        elif share < max(2 * error, -REVERSED):
            yield Finding(j, status.LINK_LOST, f"{tie} is gone, as after a bad join", link=share)
        else:
            sentence = f"{tie} has weakened to about {percent(share)} of its strength"
            yield Finding(j, status.LINK_LOST, sentence, link=share)
