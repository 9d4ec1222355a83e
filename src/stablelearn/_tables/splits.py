"""Split rows at random, in proportion to their strata.

scikit-learn's stratified splitters refuse a stratum of one row. Here such a row is never held out.
"""

from typing import NamedTuple

import numpy as np

from stablelearn._core.types import Array

FOLDS = 5
# Folds are used until about this many rows have been validated on, so a large table needs only one.
ENOUGH_ROWS, MOST_ROWS = 1500, 20_000


class Fold(NamedTuple):
    """The positions of the rows to fit on, and of those to validate on."""

    training: Array
    held: Array


def make_folds(strata: Array, rng: np.random.Generator, groups: Array | None = None) -> list[Fold]:
    """Up to FOLDS folds of cross-validation. Every stratum is in every training part.

    Rows with the same code in `groups` share a fold.
    """
    n_rows, everything = len(strata), np.arange(len(strata))
    first, members = (everything, everything) if groups is None else _first_and_members(groups)
    fold = np.empty(len(first), dtype=int)
    fold[_shuffled_by_stratum(strata[first], rng)] = np.arange(len(first)) % max(
        FOLDS, len(first) // MOST_ROWS
    )
    fold = fold[members]
    # A stratum that lies in one fold is never held out, and nor are its rows' groups.
    lowest, highest = np.full(strata.max() + 1, n_rows), np.zeros(strata.max() + 1, dtype=int)
    np.minimum.at(lowest, strata, fold)
    np.maximum.at(highest, strata, fold)
    is_kept = np.bincount(members, (lowest == highest)[strata])[members] > 0
    fold[is_kept] = -1
    if groups is not None and is_kept.all():
        return make_folds(strata, rng)
    wanted = min(int(np.ceil(ENOUGH_ROWS * FOLDS / n_rows)), FOLDS)
    folds = [Fold(everything[fold != k], everything[fold == k]) for k in range(wanted) if (fold == k).any()]
    return folds or [Fold(everything, everything)]


def held_rows(folds: list[Fold]) -> Array:
    return np.concatenate([fold.held for fold in folds])


def hold_out(strata: Array, share: float, rng: np.random.Generator, groups: Array | None = None) -> Array:
    """Mark about `share` of each stratum's rows, and never all of them.

    Rows with the same code in `groups` are marked together, as the stratum of the first of them.
    """
    if groups is not None:
        first, members = _first_and_members(groups)
        return hold_out(strata[first], share, rng)[members]
    order = _shuffled_by_stratum(strata, rng)
    # Systematic sampling: a mark wherever the running quota passes a whole number.
    marks = np.diff(np.floor(np.arange(len(strata) + 1) * share + 0.5)) > 0
    _, first, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    marks[first[np.bincount(strata[order], marks)[strata[order[first]]] == sizes]] = False
    held = np.empty(len(strata), dtype=bool)
    held[order] = marks
    return held


def _first_and_members(groups: Array) -> tuple[Array, Array]:
    """Each group's first row, and each row's position among the groups."""
    return np.unique(groups, return_index=True, return_inverse=True)[1:]


def _shuffled_by_stratum(strata: Array, rng: np.random.Generator) -> Array:
    # Strata take their turn by first appearance, so that renaming them changes nothing.
    first = np.zeros(strata.max() + 1, dtype=int)
    first[strata[::-1]] = np.arange(len(strata))[::-1]
    return np.lexsort((rng.random(len(strata)), first[strata]))
