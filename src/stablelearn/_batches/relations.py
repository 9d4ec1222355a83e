"""What a batch shows of how its columns go together, as named evidence for `decision` to weigh.

Changing the evidence calls for `python -m simulation.fit_decision`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import FALSE_ALARM
from stablelearn._batches.fitted import Fitted
from stablelearn._batches.links import Links
from stablelearn._batches.means import CLASS_MIX, OWN_RATE, Means, explain_means
from stablelearn._batches.selection import Selection, find_selection
from stablelearn._core.types import Array
from stablelearn._roles.evidence import Evidence, log_odds, signed_log

# A label that varies less ties its effects less to its causes, by about this share of the fall in variance.
SLACK = 0.6
# A share of a link counts by half where its error is this large.
HALF_MEASURED = 0.3
# In deviations: a shift that is plain, and one that is large.
PLAIN_SHIFT, LARGE_SHIFT = 0.15, 0.5


@dataclass(frozen=True)
class Relations:
    """The rival explanations of a batch. `parted` is the likeliest set of columns to have left the rest."""

    links: Links
    parted: Array
    means: Means
    selection: Selection | None
    has_roles: bool

    @classmethod
    def of(cls, model: Fitted, pair: Comparison, usable: Array) -> Self:
        columns, base, target = model.reference.columns, model.reference.base_rate, model.target
        exempt = model.hedging.stable[columns] if model.hedging else np.zeros_like(usable)
        watched = pair.watched(usable)
        means = explain_means(pair, watched, target)
        rate = means.rate if means.of_rate > 0.5 else None
        fall = 0 if rate is None else max(1 - target.variance_at(rate) / target.variance_at(base), 0)
        links = Links(pair, watched, exempt, SLACK * fall)
        parted, allowed = links.broken(), ~exempt & ~model.distrusted[columns]
        selection = find_selection(pair, watched, allowed, parted, target.loss)
        return cls(links, parted, means, selection, model.hedging is not None)

    @property
    def is_weighed(self) -> bool:
        """Whether the fitted step is asked which columns broke. It is never the only ground for an alarm.

        First a link must be weaker than chance allows and than a move explains, or a suspect be pushed.
        And without roles, nothing tells the two ends of a link apart better than the search has.
        """
        if not self.has_roles:
            return False
        links, whole = self.links, self.links.weigh(np.zeros_like(self.parted))
        is_weaker = whole.loss > -ndtri(FALSE_ALARM / max(links.watched.sum(), 1))
        is_pushed = self.means.of_push > 0.5 and (links.suspect & links.slopes.pair.has_moved()).any()
        return bool(self.parted.any() or is_pushed or (is_weaker & (whole.factor > 0) & links.allowed).any())

    def evidence(self) -> Evidence:
        """By summarised column. What holds for the whole batch is one number, named for the table."""
        sizes, own_sizes = self.links.shifts()
        return self._of_roles() | self._of_slopes() | self._of_ties(sizes) | self._of_shifts(sizes, own_sizes)

    def of_rate(self) -> Evidence:
        """The evidence for the label's new rate, if `means` has one."""
        pair, rate = self.links.slopes.pair, self.means.rate
        change = 0 if rate is None else np.linalg.lstsq(pair.unwhiten, rate - pair.reference.base_rate)[0]
        return {
            "rate_change": float(np.linalg.norm(change)),
            "rate_odds": log_odds(self.means.of_rate),
        }

    def _of_roles(self) -> Evidence:
        roles = self.links.roles
        (source, follower), parted_breaking = roles.follows.T, roles.breaking[self.parted].max(initial=0)
        return {
            "cause": roles.cause,
            "breaking": roles.breaking,
            "breaking_odds": log_odds(roles.breaking),
            # Then someone is acting on the columns, and a cause that they set still acts on the label.
            "cause_beside_suspect": log_odds(roles.cause).clip(0) * parted_breaking,
            "follows_parted": np.bincount(follower, self.parted[source], len(self.parted)) > 0,
            "table_parted_breaking": parted_breaking,
            "table_columns": np.log(self.links.watched.sum()),
        }

    def _of_slopes(self) -> Evidence:
        """Each column's link with all the others, and with those that are left without the parted ones."""
        watched, parted = self.links.watched, self.parted
        whole, left = self.links.weigh(np.zeros_like(parted)), self.links.weigh(parted)
        measured = 1 / (1 + (left.error / HALF_MEASURED) ** 2)
        return {
            "parted": parted,
            "loss_over_largest": whole.loss / (whole.loss[watched].max() + 3),
            "factor_without_parted": signed_log(left.factor),
            "share_lost": measured * (1 - left.share).clip(-0.3, 1),
            "share_reversed": (-left.share - left.error).clip(0, 0.5),
            "table_parted": np.log1p(parted.sum()),
            "table_factor": signed_log(whole.factor[watched].max()),
            "table_factor_left": signed_log(left.factor[watched & ~parted].max(initial=-3)),
            "table_noise": np.log(self.links.slopes.pair.noise),
        }

    def _of_ties(self, sizes: Array) -> Evidence:
        """Which columns each one has lost touch with, and which it still goes with."""
        before, kept, lost = self.links.slopes.ties()
        roles, chance = self.links.roles, 10 * self.links.slopes.pair.noise
        total = lost.sum(axis=1)

        def lost_with(others: Array) -> Array:
            return (lost - kept) @ others / (before @ others + chance)

        return {
            "ties_lost_with_suspects": lost_with(roles.breaking),
            "ties_lost_with_rest": lost_with(~self.parted),
            "ties_lost_over_largest": np.sqrt(total / (total.max() + chance)),
            "ties_kept_with_parted": np.sqrt(kept @ self.parted),
            "ties_kept_with_suspects": np.sqrt(kept @ (roles.breaking * ~self.parted)),
            "other_end_cause": lost @ roles.cause / (total + chance),
            "other_end_shift": _saturated(lost @ sizes / (total + chance)),
        }

    def _of_shifts(self, sizes: Array, own_sizes: Array) -> Evidence:
        """A column that is set from outside mostly has a new mean, and the other end of its link has not."""
        return {
            "shift": _saturated(sizes),
            "shift_over_largest": sizes / (sizes.max() + PLAIN_SHIFT),
            "own_shift_over_largest": own_sizes / (own_sizes.max() + PLAIN_SHIFT),
            "table_shift": _saturated(sizes.max()),
            "table_move": _saturated(2 * self.links.move),
            "table_share_moved": np.mean(sizes[self.links.watched] > PLAIN_SHIFT),
            "table_push": self.means.of_push,
            "table_class_mix": self.means.of_rate * (self.means.kind == CLASS_MIX),
            "table_own_rate": self.means.of_rate * (self.means.kind == OWN_RATE),
        }


def _saturated(shifts: Array | float) -> Array:
    """A rare level that has become common moves by many deviations, and shows no more than one would."""
    return np.tanh(shifts / LARGE_SHIFT)
