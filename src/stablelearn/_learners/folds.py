"""The rows on which learners are validated."""

from typing import NamedTuple

import numpy as np

FOLDS = 5
# Folds are used until about this many rows have been validated on, so a large table needs only one.
ENOUGH_ROWS, MOST_ROWS = 1500, 20_000


class Fold(NamedTuple):
    training: np.ndarray
    held: np.ndarray


def make_folds(y: np.ndarray, rng: np.random.Generator) -> list[Fold]:
    """Stratified folds. Every class is in every training part."""
    n, everything = len(y), np.arange(len(y))
    fold = np.empty(n, dtype=int)
    # Classes take their turn by first appearance, so that renaming them changes nothing.
    first = np.zeros(y.max() + 1, dtype=int)
    first[y[::-1]] = everything[::-1]
    fold[np.lexsort((rng.random(n), first[y]))] = everything % max(FOLDS, n // MOST_ROWS)
    fold[np.bincount(y)[y] == 1] = -1
    wanted = min(int(np.ceil(ENOUGH_ROWS * FOLDS / n)), FOLDS)
    folds = [Fold(everything[fold != k], everything[fold == k]) for k in range(wanted) if (fold == k).any()]
    return folds or [Fold(everything, everything)]


def held_rows(folds: list[Fold]) -> np.ndarray:
    return np.concatenate([fold.held for fold in folds])
