"""Which columns move any model's predictions. Labels play no part, and neither do the roles."""

from collections.abc import Sequence

import numpy as np

from stablelearn._audit.panel import Panel
from stablelearn._core.progress import track
from stablelearn._core.rearrange import borrow
from stablelearn._core.types import Array, Table
from stablelearn._learners.importance import predict_each

# For a calibrated model, the mean squared change in prediction is about the rise in score. This is a share of
# the base rate's score: 0.001 in Brier score for two even classes.
MIN_CHANGE = 0.004
BEAM = 16


def influential_columns(
    panel: Panel, probe: Table, candidates: Sequence[int], base_score: float, rng: np.random.Generator
) -> list[int]:
    """Positions of the columns whose shuffling changes some model's predictions on `probe`, strongest first.

    A wide table is shuffled in groups of columns, and only the `BEAM` strongest groups are halved and tried
    again, so the number of trials grows with the logarithm of the width.
    """

    def predict(X: Table) -> Array:
        return np.stack(list(panel.predict(X)), axis=1)

    before, donors = predict(probe), rng.permutation(probe.shape[0])
    found: dict[tuple[int, ...], float] = {}
    untried = _split(candidates, 2 * BEAM)
    while untried:
        groups = track(untried, "Finding influential columns", len(untried))
        moves = predict_each(predict, (borrow(probe, list(group), donors) for group in groups)) - before
        found.update(zip(untried, (moves**2).sum(axis=3).mean(axis=1).max(axis=1) / 2, strict=True))
        found = {
            group: found[group]
            for group in sorted(found, key=lambda g: -found[g])
            if found[group] >= MIN_CHANGE * base_score
        }
        wide = [group for group in list(found)[:BEAM] if len(group) > 1]
        untried = [half for group in wide for half in _split(group, 2)]
        found = {group: change for group, change in found.items() if group not in wide}
    return [group[0] for group in found if len(group) == 1]


def _split(positions: Sequence[int], n_groups: int) -> list[tuple[int, ...]]:
    return [tuple(positions[start::n_groups]) for start in range(min(n_groups, len(positions)))]
