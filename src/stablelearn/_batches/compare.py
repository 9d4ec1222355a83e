"""Compare a batch with the training rows, column by column.

An intervention changes one column's dependence on the others and leaves theirs alone. So columns are set
aside, the worst first, until the rest look like the training rows. Those that remain, and the causes, then
stand in for the unseen label: a column that has kept its link still follows their prediction of it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from stablelearn._batches.pair import FALSE_ALARM, Pair
from stablelearn._batches.reference import Reference
from stablelearn._core.arrays import to_dense
from stablelearn._hedge.trust import DROPPED, SUSPECT

MIN_ROWS, MAX_ROWS = 100, 20_000
MAX_WATCHED, MAX_SET_ASIDE = 40, 24
# In nats: the least change worth a mention, and one that is too large to predict through.
LEAST_CHANGE, LARGE_CHANGE = 0.02, 0.3
# Shares of a link's strength in training, below which it is lost, plainly gone, and reversed.
LOST, GONE, REVERSED = 0.7, 0.4, -0.2
# A link whose error is below this share has been measured well.
PRECISE = 0.15
MORE_GAPS = 0.2

INTACT, MOVED, LINK_LOST, LINK_REVERSED, MISSING = "intact", "moved", "link lost", "link reversed", "missing"


@dataclass(frozen=True)
class Comparison:
    """For each of the reference's columns: its `status`, the `change` in nats, and its `link` to the label.

    `link` is a share of the link in training, or NaN where the batch cannot tell. `broken` marks the columns
    that a model does better without, and `cleared` those that the batch shows to be as they were.
    """

    status: np.ndarray
    change: np.ndarray
    link: np.ndarray
    broken: np.ndarray
    cleared: np.ndarray


def _watched(reference: Reference, present: np.ndarray) -> np.ndarray:
    """The columns worth testing. One that shares nothing with the label can still vouch for one that does."""
    nodes = reference.nodes
    ties = np.maximum(nodes.relevance, (nodes.shared[:-1, :-1] * nodes.relevance.clip(0, 1)).max(axis=1) / 2)
    return present[np.argsort(-ties[present], kind="stable")[:MAX_WATCHED]]


def _set_aside(pair: Pair, reference: Reference, columns: np.ndarray) -> np.ndarray:
    """Each column's change when it was set aside; 0 for those that look as they did."""
    # A lost link could be laid at either end, so the roles say which.
    blame = (1 + 2 * reference.suspicion) * (1 - 0.8 * reference.cause)
    change = np.zeros(len(blame))
    for _ in range(min(MAX_SET_ASIDE, len(columns))):
        size, chance = pair.conditional_change(columns)
        excess = np.where(size > chance + LEAST_CHANGE, size - chance / 2, 0)
        if not excess.any():
            break
        worst = np.argmax(excess * blame[columns])
        change[columns[worst]] = excess[worst]
        columns = np.delete(columns, worst)
    return change


def _links(pair: Pair, reference: Reference, watched: np.ndarray, changed: np.ndarray) -> tuple[Any, Any]:
    """Each column's link with the label as a share of training's, and its error. Causes keep theirs."""
    steady = watched[~changed[watched] | reference.is_cause[watched]]
    link, error = np.full(len(changed), np.nan), np.full(len(changed), np.inf)
    for j in watched[reference.nodes.linked[-1, watched] & ~reference.is_cause[watched]]:
        # Suspects that break together would vouch for each other, so they are asked last.
        link[j], error[j] = pair.link(j, steady[reference.suspicion[steady] <= SUSPECT])
        if changed[j] and error[j] > PRECISE and (second := pair.link(j, steady))[1] < error[j]:
            link[j], error[j] = second
    return link, error


def _broken(
    pair: Pair,
    reference: Reference,
    change: np.ndarray,
    link: np.ndarray,
    error: np.ndarray,
    weakened: np.ndarray,
    calm: bool,
) -> np.ndarray:
    """Which columns to do without: those that show any of four signs, and those that follow from them.

    A batch is `calm` unless most unsuspected columns have moved. Such a new population takes plainer proof.
    """
    is_suspect, total = reference.suspicion > SUSPECT, change.sum()
    # Suspects are blamed when they hold most of the change. One is convicted only if it is surely an
    # effect, and a sure cause is known: otherwise it may be a cause that moved.
    blamed = calm & is_suspect & (change[is_suspect].sum() >= 0.6 * total)
    convicted = blamed & (reference.suspicion > DROPPED) & reference.is_cause.any()
    signs = [
        # Its link is plainly gone, which counts in any population.
        weakened & np.where(is_suspect, link + error < GONE, link + 2 * error < REVERSED),
        # Its link is weaker, and the change is laid at its door.
        weakened & (blamed | calm & (change > 0.3 * total)),
        # It is a suspect that changed, and the batch cannot confirm half of its link.
        (convicted | (blamed & pair.have_come_loose())) & (change > 0) & ~(link - 2 * error > 0.5),
        # It jumped, while the columns that predict it stood still.
        (change > max(LARGE_CHANGE, 0.6 * total)) & (convicted | (reference.explained > 0.5)),
    ]
    broken = np.any(signs, axis=0) & ~reference.is_cause
    source, follower = reference.follows.T
    broken[follower[broken[source] & (error[follower] > PRECISE)]] = True
    return broken


def _broken_group(pair: Pair, reference: Reference, present: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Columns that broke together and cover for each other, as a background's do, and their link.

    The batch shows only that two groups no longer agree. The one that predicted the label better is kept.
    """
    columns = present[reference.nodes.linked[-1, present]]
    if len(columns) >= 4:
        first, second, link, error = pair.split(columns)
        if (
            link < min(GONE, LOST - error)
            and min(len(first), len(second)) >= 2
            and pair.coheres(first, second)
        ):
            worse = min((first, second), key=lambda g: (reference.is_cause[g].any(), pair.predictable(g)))
            if not reference.is_cause[worse].any():
                return worse, link
    return None


def compare(reference: Reference, encoded: Any) -> Comparison:
    gaps = np.isnan(to_dense(encoded[:, reference.columns])).mean(axis=0)
    missing = (gaps > 0.9 + 0.1 * reference.gaps) & ((1 - reference.gaps) * encoded.shape[0] > 20)
    # The learners cope with gaps, and a change in their share would pass for a change in every link.
    thinned = np.abs(gaps - reference.gaps) > MORE_GAPS
    pair, present = Pair(reference, encoded), np.flatnonzero(~missing & ~thinned)
    watched = _watched(reference, present)
    change = _set_aside(pair, reference, watched)
    link, error = _links(pair, reference, watched, change > 0)
    z = -ndtri(FALSE_ALARM / (2 * len(change)))
    deviations = np.where((reference.suspicion > SUSPECT) | (change > 0), 3, z + 1)
    weakened = (link < LOST) & (link + deviations * error < 1)
    moved = thinned | pair.have_moved(z)
    bystanders = watched[reference.suspicion[watched] <= SUSPECT]
    calm = moved[bystanders].sum() <= max(1, len(bystanders) / 2)
    broken = _broken(pair, reference, change, link, error, weakened, calm)
    # With no cause to measure links against, a group that covers for itself would get the others blamed.
    undecided = calm and not (broken.any() and reference.has_anchor)
    if undecided and (found := _broken_group(pair, reference, present)):
        group, link_of_group = found
        link[:], weakened[:], broken[:] = np.nan, False, False
        change[np.setdiff1d(present, group)] = 0
        link[group], error[group], weakened[group], broken[group] = link_of_group, 0, True, True
    status = np.select(
        [missing, weakened & (link + error < REVERSED), weakened, broken | moved],
        [MISSING, LINK_REVERSED, LINK_LOST, MOVED],
        INTACT,
    )
    # A column that depends on no other could break without a trace.
    is_tied = reference.nodes.shared[:-1, present].max(axis=1, initial=0) > 16 * pair.noise
    return Comparison(
        status,
        change,
        np.where(error < 0.5, link, np.nan),
        broken | missing,
        is_tied & (status == INTACT) & (change == 0),
    )
