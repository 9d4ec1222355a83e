"""Which columns move any model's predictions. Labels play no part, and neither do the roles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from stablelearn.auditing.candidates import predict_all
from stablelearn.progress import track
from stablelearn.tables.rearrange import borrow, stack

# For a calibrated model, the mean squared change in prediction is about the rise in Brier score.
MIN_CHANGE = 0.001
BEAM = 16
BATCH_CELLS = 2**22


def influential_columns(
    models: Sequence[Any], probe: Any, candidates: Sequence[int], rng: np.random.Generator
) -> list[int]:
    """Positions of the columns whose shuffling changes some model's predictions on `probe`, strongest first.

    A wide table is shuffled in groups of columns, and only the `BEAM` strongest groups are halved and tried
    again, so the number of trials grows with the logarithm of the width.
    """
    n_rows = probe.shape[0]
    before = list(predict_all(models, probe))
    donors = rng.permutation(n_rows)
    per_batch = max(1, BATCH_CELLS // max(probe.nnz if sparse.issparse(probe) else np.prod(probe.shape), 1))

    def changes(groups: Sequence[tuple[int, ...]]) -> np.ndarray:
        shuffled = stack([borrow(probe, group, donors) for group in groups])
        moves = [
            after.reshape(len(groups), n_rows, -1) - chances
            for after, chances in zip(predict_all(models, shuffled), before, strict=True)
        ]
        return np.max([(move**2).sum(axis=2).mean(axis=1) / 2 for move in moves], axis=0)

    found: dict[tuple[int, ...], float] = {}
    untried = _split(candidates, 2 * BEAM)
    while untried:
        batches = [untried[start : start + per_batch] for start in range(0, len(untried), per_batch)]
        for groups in track(batches, "Finding influential columns", len(batches)):
            found.update(zip(groups, changes(groups), strict=True))
        found = {
            group: found[group]
            for group in sorted(found, key=lambda g: -found[g])
            if found[group] >= MIN_CHANGE
        }
        wide = [group for group in list(found)[:BEAM] if len(group) > 1]
        untried = [half for group in wide for half in _split(group, 2)]
        found = {group: change for group, change in found.items() if group not in wide}
    return [group[0] for group in found if len(group) == 1]


def _split(positions: Sequence[int], n_groups: int) -> list[tuple[int, ...]]:
    return [tuple(positions[start::n_groups]) for start in range(min(n_groups, len(positions)))]
