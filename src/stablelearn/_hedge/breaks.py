"""Which columns can lose their link with the label, how often to expect it, and rows in which they have."""

from typing import NamedTuple

import numpy as np

from stablelearn._core.arrays import to_dense
from stablelearn._core.losses import Loss
from stablelearn._core.rearrange import overwrite
from stablelearn._core.types import Array, Matrix
from stablelearn._roles.findings import MIN_ROWS, Findings

# The default's prior chance that a suspect breaks while the other columns hold.
BREAKS_ALONE = 0.1
# Below the first probability a column is no suspect, so that plain causes need no further learner.
SUSPECT, LIKELY = 0.1, 0.5
# The expected loss is least if the trusted learner sees a column resampled as often as the case against it
# says. But below the first case a column is left whole, and above the second it is not read at all.
DOUBTED, DROPPED = 0.15, 0.75
# Without a bound on its loss, a resampled row flattens a trend, so there a close call is all but settled.
CLOSE_CALL = 0.4, 0.55
# If no column is likelier safe than not, the trusted learner still reads each one in this share of the rows.
KEPT_WITHOUT_FALLBACK = 0.5


class Breaks(NamedTuple):
    """Arrays of shape (n_columns,).

    `probability` is that of being a column whose link can break, and `artefact` the part of it that is due to
    selection or to the mix of environments. The hedged and the trusted learner each see a column resampled in
    a share of the rows, and at a share of 1 do not read it.
    """

    probability: Array
    artefact: Array
    hedged_shares: Array
    trusted_shares: Array

    @classmethod
    def of(cls, found: Findings, used: Array, unstable: Array, loss: Loss) -> "Breaks":
        """`used` marks the table's usable columns, and `unstable` has the positions of those so named."""
        places = found.places
        known = np.maximum.reduce([found.varies, found.vanishes, found.unstable]) * ~found.stable
        inferred = (found.effect + places.stand_in) * (found.moments.n >= MIN_ROWS)
        # Keeping a column is a mistake if it can break, and dropping it if it is a cause. Any other column is
        # taken to be worth a quarter of a cause, since it may measure a hidden one.
        case_against = inferred / (inferred + places.cause + places.other / 4)
        # If everything follows from the label, as in an image, distrusting some only favours the others.
        has_fallback = (
            found.variates.linked[-1, :-1] & (np.maximum(case_against, known) < CLOSE_CALL[0])
        ).any()
        acted_on = np.maximum(inferred * has_fallback, known)
        # A stand-in counts as an artefact where the loss has no bound, since a reversed one then costs most.
        artefact = places.selection_effect + found.vanishes + places.stand_in * loss.is_unbounded
        artefact = np.minimum(artefact, acted_on)
        hedged = BREAKS_ALONE * acted_on * (acted_on > SUSPECT)
        # For an unbounded loss, only a likely break is worth flattening a trend.
        hedged *= (acted_on >= LIKELY) | (not loss.is_unbounded)
        ends = CLOSE_CALL if loss.is_unbounded else (DOUBTED, DROPPED)
        # Where some columns are known to break, the other suspects are what there is to fall back on.
        is_left_whole = loss.is_unbounded or known.max() > LIKELY
        most = 1 if has_fallback else 0 if is_left_whole else 1 - KEPT_WITHOUT_FALLBACK
        trusted = np.maximum(
            np.interp(case_against, ends, (0, 1)).clip(max=most), np.interp(known, CLOSE_CALL, (0, 1))
        )

        breaks = cls(*np.zeros((4, len(used))))
        for whole, searched in zip(
            breaks, (np.maximum(inferred, known), artefact, hedged, trusted), strict=True
        ):
            whole[found.columns] = searched
        breaks.probability[unstable] = breaks.trusted_shares[unstable] = 1
        for shares in (breaks.hedged_shares, breaks.trusted_shares):
            shares[~used] = shares[found.columns[found.dismissed]] = 1
        return breaks


def resample(X: Matrix, columns: Array, shares: Array, rng: np.random.Generator) -> tuple[Matrix, Array]:
    """`X` with each of `columns`, in its share of the rows, taken from another row; and those rows' mask."""
    is_resampled = np.zeros(X.shape[0], dtype=bool)
    if not columns.size:
        return X, is_resampled
    values = to_dense(X[:, columns])
    for position, share in enumerate(shares):
        rows = np.flatnonzero(rng.random(len(values)) < share)
        values[rows, position] = values[rng.integers(len(values), size=len(rows)), position]
        is_resampled[rows] = True
    return overwrite(X, columns, values), is_resampled
