"""From findings to a policy: how often each column is cut loose while the trusted model learns."""

from typing import Any

import numpy as np

from stablelearn._core.arrays import to_dense
from stablelearn._core.rearrange import overwrite
from stablelearn._roles.findings import Findings

# Above the first chance of breaking, a column is cut loose in that share of rows; above the second, in all.
SUSPECT, DROPPED = 0.3, 0.7
# A column that the others nearly determine is a stand-in for them. Cut loose now and then, it gets outvoted.
REDUNDANT, OCCASIONALLY = 0.8, 0.2
MANY_ECHOES = 6


def suspicion(found: Findings) -> np.ndarray:
    """Each searched column's chance of losing its link with the label."""
    if not has_anchor(found) and (found.dense > 0.2 or found.vanishes.any()):
        # Everything follows from the label, as in an image. Distrusting some would only favour the others.
        return found.known_unstable
    return np.maximum.reduce([found.effect, found.summary, found.known_unstable])


def has_anchor(found: Findings) -> bool:
    """Whether some column could be a cause to fall back on."""
    cleared = found.linked & (found.effect <= DROPPED) & ~found.vanishes
    if (found.echo > 0.5).sum() >= MANY_ECHOES and found.dense > 0.2:
        return bool((cleared & (found.cause >= 0.5)).any())
    # An entangled table hides its causes, but is taken to have some unless echoes of the label abound.
    return bool((cleared & (found.cause + found.dense >= 0.2)).any())


def looseness(found: Findings) -> np.ndarray:
    """For each searched column: 1 to drop it, 0 to trust it, or the share of rows to cut it loose in."""
    chance = suspicion(found)
    loose = np.where(chance > DROPPED, 1, chance * (chance > SUSPECT))
    if not has_anchor(found):
        # Dropping every effect would leave nothing.
        return np.where(found.known_unstable > SUSPECT, loose, np.minimum(loose, 0.5))
    # A proxy adds nothing to the causes. It is kept in case it matters in a way that the search missed.
    is_proxy = found.weighed & (found.linked | found.blanket) & (found.cause + found.effect < 0.1)
    is_redundant = (found.explained > REDUNDANT) & ~found.stable
    return np.maximum.reduce([loose, 0.5 * (is_proxy & (found.dense < 0.5)), OCCASIONALLY * is_redundant])


def shake(X: Any, columns: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> Any:
    """`X` with each of `columns`, in its share of the rows, taken from another row."""
    if not columns.size:
        return X
    values = to_dense(X[:, columns])
    for position, share in enumerate(shares):
        rows = np.flatnonzero(rng.random(len(values)) < share)
        values[rows, position] = values[rng.integers(len(values), size=len(rows)), position]
    return overwrite(X, columns, values)
