"""What to say about a batch, and what to do about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from stablelearn._batches.compare import INTACT, MIN_ROWS, MISSING, compare
from stablelearn._batches.redraw import Averaged, Redraw
from stablelearn._batches.reference import Reference
from stablelearn._core.blocks import sample_positions
from stablelearn._core.output import listing
from stablelearn._hedge.mixture import Hedge
from stablelearn._learners.importance import predict_each, total_variation
from stablelearn._tables.schema import Schema

TOO_FEW_ROWS, NOT_CHECKED = "too few rows", "not checked"
# A broken column matters if it moves the average row's probability by this much.
MATTERS = 0.01
IMPACT_ROWS, IMPACT_DRAWS, MAX_IMPACTS = 150, 4, 16
# When less than this share of the suspects' sway is intact, the model fitted without them is the better one.
NEGLIGIBLE = 0.15


@dataclass(frozen=True)
class Adaptation:
    """How a model predicts after `adapt`.

    Attributes
    ----------
    summary : str
        What was found and done, in a sentence.
    ignored : ndarray of int
        The positions of the input columns that are averaged out.
    robustness : float or None
        What takes the place of the model's `robustness`; None leaves it.
    """

    summary: str
    ignored: np.ndarray
    robustness: float | None


def predictor(
    hedge: Hedge, reference: Reference, ignored: np.ndarray, robustness: float
) -> Callable[[Any], Any]:
    """The hedge's probabilities for encoded rows, as a function that never reads the `ignored` columns."""
    if not ignored.size:
        return partial(hedge.predict, robustness=robustness)
    suspects = hedge.importances[0] * (hedge.resampled == 1)
    if np.delete(suspects, ignored).sum() < NEGLIGIBLE * suspects.sum():
        robustness = 1
    reads_ignored = hedge.trusted is not None and (hedge.resampled[ignored] < 1).any()
    if robustness == 1 and hedge.trusted is not None and not reads_ignored:
        return hedge.trusted.predict
    redraw = Redraw(reference, ignored)
    trusted = Averaged(hedge.trusted, redraw) if reads_ignored else hedge.trusted
    blind = replace(hedge, ordinary=Averaged(hedge.ordinary, redraw), trusted=trusted)
    return partial(blind.predict, robustness=robustness)


def _missing(schema: Schema, reference: Reference, encoded: Any) -> np.ndarray:
    """The used columns that the reference does not cover, and of which the batch has nothing."""
    if not isinstance(encoded, np.ndarray):
        return np.zeros(0, dtype=int)
    return np.setdiff1d(np.flatnonzero(schema.used & np.isnan(encoded).all(axis=0)), reference.columns)


def adaptation(hedge: Hedge, reference: Reference, schema: Schema, encoded: Any) -> Adaptation:
    n_rows = encoded.shape[0]
    if n_rows < MIN_ROWS:
        summary = f"{n_rows} rows are too few to judge, so nothing changed; it takes {MIN_ROWS}."
        return Adaptation(summary, np.zeros(0, dtype=int), None)
    found = compare(reference, encoded)
    ignored = np.r_[reference.columns[found.broken], _missing(schema, reference, encoded)]
    sway = hedge.importances[0][reference.columns] * (hedge.resampled[reference.columns] > 0.5)
    # Once one suspect has broken, the others have lost the benefit of the doubt.
    undecided = sway @ ~found.cleared > 0.3 * sway.sum() or sway @ found.broken > 0.1 * sway.sum()
    if ignored.size:
        names = [schema.names[j] for j in ignored[np.argsort(-hedge.importances[0][ignored], kind="stable")]]
        summary = f"Predicting without {listing(names)}, which broke in this batch."
    elif undecided:
        summary = (
            "Nothing plainly broke, but this batch does not clear the suspect columns, so the hedge stays."
        )
    else:
        summary = "No column broke in this batch, so the model uses them all."
    return Adaptation(summary, ignored, None if undecided else 0.0)


def check_table(hedge: Hedge, reference: Reference, schema: Schema, encoded: Any) -> pd.DataFrame:
    m = len(schema.names)
    status, broken = np.full(m, NOT_CHECKED, dtype=object), np.zeros(m, dtype=bool)
    change, link, impact = np.full((3, m), np.nan)
    if encoded.shape[0] < MIN_ROWS:
        status[:] = TOO_FEW_ROWS
    else:
        found, at = compare(reference, encoded), reference.columns
        status[at], change[at], link[at], broken[at] = found.status, found.change, found.link, found.broken
        gone = _missing(schema, reference, encoded)
        status[gone], broken[gone] = MISSING, True
        changed = at[~np.isin(found.status, (INTACT, MISSING))]
        changed = changed[np.lexsort((-hedge.importances[0][changed], ~broken[changed]))[:MAX_IMPACTS]]
        impact[at] = 0
        impact[changed] = _impacts(hedge, reference, encoded, changed, broken[changed])
        impact[status == MISSING] = hedge.importances[0][status == MISSING]
    table = pd.DataFrame(
        {
            "status": status,
            "change": change,
            "link": link,
            "impact": impact,
            "matters": broken & (impact >= MATTERS),
        },
        schema.index,
    )
    return table[schema.used].sort_values(["matters", "impact", "change"], ascending=False, kind="stable")


def _impacts(
    hedge: Hedge, reference: Reference, encoded: Any, columns: np.ndarray, broken: np.ndarray
) -> Any:
    """How far the ordinary model's predictions are from those with each column drawn as training had it.

    A broken column counts row by row. One that has moved is still informative, so only its net push counts.
    """
    X = encoded[sample_positions(encoded.shape[0], IMPACT_ROWS)]
    versions = (V for j in columns for V in Redraw(reference, np.array([j]), IMPACT_DRAWS).versions(X))
    chances = predict_each(hedge.ordinary.predict, chain([X], versions))
    now, without = chances[0], chances[1:].reshape(len(columns), IMPACT_DRAWS, *chances[0].shape).mean(axis=1)
    return np.where(
        broken,
        total_variation(without, now).mean(axis=1),
        total_variation(without.mean(axis=1), now.mean(axis=0)),
    )
