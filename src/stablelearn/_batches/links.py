"""Find the columns whose links have weakened, reversed or been cut.

A batch shows only that columns no longer agree, and either end of a lost link could be at fault. So the
search is for the likeliest set of columns to leave out such that the rest agree as they did in training. The
roles make suspects likelier than causes, and a bad join or a wrong sign can strike any column.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import PRIORS, REPORT_ODDS, log_mixture
from stablelearn._batches.reference import SUSPECT
from stablelearn._batches.slopes import Slopes
from stablelearn._core.types import Array

# Named limits on the search's time: the columns left out, and the columns that it starts from.
MAX_BROKEN, STARTS = 24, 3
# In nats: the most that independence counts for, since some columns have it by design; what fitting a
# column's new link costs; and what it costs besides if the link is neither cut nor exactly reversed.
MOST_INDEPENDENCE, FITTING, INEXACT = 3, 1, 1.5
# A column is taken back if its odds fall this far below those at which it was left out.
PRUNE = 0.5
# A link within this share of being cut, or of being reversed, is exactly so.
EXACT = 0.2
# A suspect also faces just the columns whose chance of breaking is below each of these.
TIERS = (0.15, 0.5)
# From this probability of being a cause, a column vouches for the side of a broken link that it is on.
VOUCHING_CAUSE = 0.8
# If more columns than this moved on their own account, no few interventions explain the batch.
MOST_MOVED = 7


class Evidence(NamedTuple):
    """By column: the log Bayes factor for a break, the `share` of its link that is left, and its `error`.

    `loss` is what is lost, in errors. No way of measuring the link allows a share below `least`.
    """

    factor: Array
    share: Array
    error: Array
    loss: Array
    least: Array


class Links:
    """The links among the summarised columns that are `watched`. Those that are `exempt` are never blamed."""

    def __init__(self, pair: Comparison, watched: Array, exempt: Array, slack: float) -> None:
        self.roles, self.watched = pair.reference.roles, watched
        self.suspect, self.allowed = self.watched & self.roles.is_suspect, self.watched & ~exempt
        at = pair.of_columns(self.watched & ~self.suspect)
        moves = pair.by_column(np.abs(pair.shift[at]), at)[np.unique(pair.owner[at])].clip(max=1)
        self.move = np.sqrt(max(np.mean(moves**2) - 2 * pair.noise, 0)) if len(at) > 1 else 0.0
        self.slopes = Slopes(pair, pair.of_columns(self.watched), self.move, slack)
        self._weighed: dict[bytes, Evidence] = {}

    def broken(self) -> Array:
        """The mask of the likeliest set, from several greedy searches."""
        nothing = np.zeros_like(self.watched)
        likely, found = np.flatnonzero(self._is_likely(nothing)), [nothing]
        if likely.size:
            found = [self._grown(nothing, self.watched), self._grown(nothing, self.suspect)]
        for j in likely[np.argsort(-self.weigh(nothing).loss[likely])[:STARTS]]:
            found.append(self._grown(np.arange(len(nothing)) == j, self.watched))
        best = min(found, key=self._cost)
        # A lone column, or a suspect that has parted from a cause, needs no group to explain it.
        if best.sum() == 1 or (
            (best & self.suspect).any() and (self.roles.cause[~best] > VOUCHING_CAUSE).any()
        ):
            return best
        group = self._parted_group()
        return best if group is None else self._grown(group, self.watched)

    def _parted_group(self) -> Array | None:
        """Columns that broke away together and so vouch for each other, as a joined table's do.

        The batch shows only that two groups no longer agree. The one that holds a cause is kept, or else the
        one that predicted the label better.
        """
        if self.watched.sum() < 4 or min(map(np.sum, groups := self.slopes.parted())) < 2:
            return None
        for group in groups:
            coheres = np.median(self._against(group).factor[group]) < -1
            # The groups were chosen for their change, so the evidence must be that much stronger.
            apart = self._against(self.watched & ~group).factor[group].max() + logit(PRIORS.any_link) > 1
            if not (coheres and apart):
                return None
        blame = [-self.roles.cause[group].max() for group in groups]
        if abs(blame[0] - blame[1]) < SUSPECT or -min(blame) < VOUCHING_CAUSE:
            blame = [-self.slopes.predictable(group) for group in groups]
        return groups[np.argmax(blame)] & self.allowed

    def weigh(self, broken: Array) -> Evidence:
        """The evidence against each column, with the `broken` ones barred as witnesses."""
        rest = self.watched & ~broken
        evidence = self._against(rest)
        total, n_tests = evidence.factor, np.ones(len(rest))
        # Suspects that break together would vouch for each other, so they also face the surer columns alone.
        for suspect in (self.roles.breaking > chance for chance in TIERS):
            if (rest & suspect).any() and (rest & ~suspect).any():
                other = self._against(rest & ~suspect)
                evidence = Evidence(*np.where(suspect & (other.factor > evidence.factor), other, evidence))
                total, n_tests = (
                    np.where(suspect, np.logaddexp(total, other.factor), total),
                    n_tests + suspect,
                )
        return evidence._replace(factor=total - np.log(n_tests))

    def _against(self, witnesses: Array) -> Evidence:
        if (key := witnesses.tobytes()) in self._weighed:
            return self._weighed[key]
        if not witnesses.any():
            return Evidence(*np.tile([[0], [1], [np.inf], [0], [-np.inf]], len(witnesses)))
        whole, label = self.slopes.measure(witnesses)
        cut = whole.at(0)
        if self.move > 0.01:
            alone = self.slopes.independence(witnesses).clip(-MOST_INDEPENDENCE, MOST_INDEPENDENCE)
            cut = cut + alone * (whole.error < 0.3) * min(self.move / 0.1, 1)
        # Any column can be cut off or reversed whole. Only a suspect changes by degrees, or with the label.
        gradual = self.roles.breaking.clip(0.02, 0.5)
        on_whole = log_mixture((0.9 - gradual, cut), (0.1, whole.at(-1)), (gradual, whole.changed))
        on_whole, on_label = on_whole - whole.intact, label.changed - label.intact
        by_label = on_label + np.log(gradual) > on_whole
        is_cut = (np.abs(whole.share) < EXACT) & ~by_label
        self._weighed[key] = Evidence(
            factor=log_mixture((1 - gradual, on_whole), (gradual, on_label)) * self.watched,
            share=np.where(by_label, label.share, whole.share),
            error=np.where(by_label, label.error, whole.error),
            loss=np.maximum(whole.loss, label.loss * by_label),
            least=np.minimum(whole.share - whole.error, (label.share - label.error) * ~is_cut),
        )
        return self._weighed[key]

    def prior(self, broken: Array) -> Array:
        """Each column's log odds of breaking, given that the `broken` ones have."""
        cause = self.roles.cause
        as_suspect = PRIORS.further_link if (broken & self.suspect).any() else PRIORS.suspect_link
        # One bad join makes a second likelier. But a cause that was set from outside still acts on the label.
        as_any = PRIORS.any_link * (1 - cause / 2) * (3 ** (1 - 2 * cause) if broken.any() else 1)
        # A doubtful suspect counts for less than its probability, as dropping a cause costs more.
        return logit(as_suspect * self.roles.breaking**1.5 + as_any)

    def _is_likely(self, broken: Array) -> Array:
        return self.allowed & ~broken & (self._odds(broken) > REPORT_ODDS)

    def _odds(self, broken: Array) -> Array:
        # The prior alone never convicts, or each column left out would take the others' witnesses with it.
        return self.weigh(broken).factor + np.minimum(self.prior(broken), -1)

    def shifts(self) -> tuple[Array, Array]:
        """How far each column's mean surely moved, and how far given the other columns, in deviations."""
        pair = self.slopes.pair
        at = pair.of_columns(self.watched)
        squares = np.bincount(pair.owner[at], pair.shift[at] ** 2 - pair.noise, len(self.watched))
        precision = np.linalg.inv(pair.ridged(at))
        own = np.abs(precision @ pair.shift[at]) / np.sqrt(np.diag(precision))
        return np.sqrt(squares.clip(0)), pair.by_column(own, at)

    def is_unverified(self, importances: Array) -> bool:
        """Whether the batch says too little of the suspects, or comes from quite another population."""
        if np.count_nonzero(self.shifts()[1] > self.slopes.pair.least_move) > MOST_MOVED:
            return True
        risk, before = importances * self.roles.breaking, logit(PRIORS.suspect_link)
        factor = self.weigh(np.zeros_like(self.watched)).factor
        return bool(risk @ expit(before + factor) > risk.sum() * expit(before))

    def _grown(self, broken: Array, preferred: Array) -> Array:
        broken, blame = broken.copy(), 0.7 + 0.3 * (self.roles.breaking - self.roles.cause)
        while broken.sum() < MAX_BROKEN and (likely := self._is_likely(broken)).any():
            if (likely & preferred).any():
                likely &= preferred
            broken[np.argmax(np.where(likely, self.weigh(broken).loss * blame, -1))] = True
        # A column may have looked broken only beside one that was found later.
        while broken.sum() > 1:
            odds = np.where(broken, self._odds(broken), np.inf)
            if odds.min() > REPORT_ODDS - PRUNE:
                break
            broken[odds.argmin()] = False
        return broken

    def _cost(self, broken: Array) -> float:
        """Minus the log probability of a set: its prior, its new links, and the evidence that it leaves."""
        evidence, so_far, total = self.weigh(broken), np.zeros_like(broken), 0.0
        for j in np.flatnonzero(broken)[np.argsort(-self.roles.breaking[broken])]:
            is_exact = min(abs(evidence.share[j]), abs(evidence.share[j] + 1)) < EXACT
            total += FITTING + INEXACT * (not is_exact) - self.prior(so_far)[j]
            so_far[j] = True
        return float(total + evidence.factor[self.watched & ~broken].max(initial=0))
