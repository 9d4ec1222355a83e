"""The table that `check` returns: what happened to each column, and what that is likely to cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from stablelearn._batches import findings as status
from stablelearn._batches.adaptation import capital
from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._batches.explanation import Explanation
from stablelearn._batches.findings import Finding, repaired
from stablelearn._batches.redraw import QUICK_FEATURES, Redraw
from stablelearn._core.arrays import to_dense
from stablelearn._core.blocks import sample_positions
from stablelearn._core.output import listing
from stablelearn._core.rearrange import overwrite, take_rows
from stablelearn._core.types import Array, Matrix
from stablelearn._learners.importance import predict_each, total_variation

# A fault matters if it is likely to add this much to the Brier score.
MATTERS = 0.003
# Named limits on time: the columns whose cost is estimated, and the rows and the draws that each one gets.
MAX_COSTED, COSTED_ROWS, DRAWS = 16, 200, 4
# A link is shown if its error is below this share of it.
MEASURED = 0.5

HEADINGS = {
    "status": "what happened to the column",
    "change": "how far it is from training, given the other columns, in nats",
    "link": "the share of its link with the label and the other columns that is left",
    "impact": "how far the change moves a predicted probability",
    "cost": "what the change is likely to add to the Brier score",
    "matters": f"whether it is a fault that costs {MATTERS} or more",
    "finding": "the same in a sentence",
}


def check_table(found: Explanation, ignored: Array | Sequence[int] = ()) -> pd.DataFrame:
    """A fault in the input columns `ignored` is known already, and so does not matter."""
    model, schema, columns = found.model, found.model.schema, found.model.reference.columns
    is_judged = found.n_rows >= MIN_ROWS
    moved = found.last.has_moved() & is_judged
    by_column: dict[int, list[Finding]] = {}
    for finding in found.findings:
        by_column.setdefault(finding.position, []).append(finding)

    n = len(schema.names)
    kinds = np.full(n, status.NOT_CHECKED, dtype=object)
    sentences = np.full(n, "The model keeps no summary of it.", dtype=object)
    change, link, impact, cost = np.full((4, n), np.nan)
    kinds[found.lacking], sentences[found.lacking] = status.MISSING, "The batch has no values of it."
    kinds[columns], sentences[columns] = status.TOO_FEW_ROWS, "No plain fault shows in so few rows."
    if is_judged:
        kinds[columns] = np.where(moved, status.MOVED, status.INTACT)
        sentences[columns] = np.where(moved, _why_moved(found), "It looks as it did in training.")
        change[columns], impact[columns], cost[columns] = found.first.divergences(), 0, 0
    if found.links:
        link[columns] = np.where(found.links.error < MEASURED, found.links.share, np.nan)
    if found.selection:
        link[columns[found.selection.position]] = found.selection.share

    importances = model.hedging.importances[columns] if model.hedging else model.reference.relevance
    changed = sorted(
        {*by_column, *np.flatnonzero(moved)}, key=lambda j: (j not in by_column, -importances[j])
    )
    costed = {j: by_column.get(j, []) for j in changed[:MAX_COSTED]}
    impact[columns[changed]] = cost[columns[changed]] = np.nan
    impact[columns[[*costed]]], cost[columns[[*costed]]] = _costs(found, costed)
    if len(together := columns[[j for j in costed if found.relinked[j]]]) > 1:
        cost[together] += max(_joint_cost(found) - cost[together].sum(), 0) / len(together)
    matters = cost >= MATTERS
    for j, findings in by_column.items():
        # A doubtful fault that would cost nothing is not worth a claim.
        if matters[columns[j]] or not is_judged or any(finding.is_sure for finding in findings):
            kinds[columns[j]] = findings[-1].status
            sentences[columns[j]] = " ".join(f"{capital(finding.sentence)}." for finding in findings)
    _share_the_blame(by_column, columns, cost, matters)
    matters[list(ignored)] = False

    table = pd.DataFrame(
        dict(zip(HEADINGS, (kinds, change, link, impact, cost, matters, sentences), strict=True)),
        schema.index,
    )
    table = table[schema.used].sort_values(
        ["matters", "cost", "impact", "change"], ascending=False, kind="stable"
    )
    table.attrs = {"summary": _summary(found, table), "headings": HEADINGS}
    return table


def _why_moved(found: Explanation) -> str:
    with_what = "population" if found.means.rate is None else "label's rate"
    return f"It has moved with the {with_what}, and shows no fault."


def _share_the_blame(
    by_column: dict[int, list[Finding]], columns: Array, cost: Array, matters: Array
) -> None:
    """A fault that struck several columns matters in each, if it does in all of them together."""
    struck: dict[tuple, list[int]] = {}
    for j, findings in by_column.items():
        if (repair := findings[-1].repair) and findings[-1].is_sure and not (repair.codes or repair.levels):
            pair = frozenset((repair.column, repair.source)) if repair.source != repair.column else None
            struck.setdefault((repair.factor, repair.offset, pair), []).append(columns[j])
    for group in struck.values():
        matters[group] = np.nansum(cost[group]) >= MATTERS


def _summary(found: Explanation, table: pd.DataFrame) -> str:
    broken, overview = table.index[table["matters"]], found.overview()
    verdict = (
        f"Broken: {listing(broken, 20, quoted=False)}." if len(broken) else "Nothing that matters has broken."
    )
    if found.n_rows < MIN_ROWS and not len(broken):
        verdict = "No plain fault shows."
    return f"{overview}. {verdict}" if overview else verdict


def _costs(found: Explanation, costed: dict[int, list[Finding]]) -> tuple[Array, Array]:
    """Each column's impact and cost, with the other columns repaired.

    If p is the right prediction, predicting q instead adds (p - q)**2 to the expected Brier score. Losing
    a value adds the variance of the predictions over the values that it might have had.
    """
    impact, cost = np.zeros((2, len(costed)))
    rows = sample_positions(found.n_rows, COSTED_ROWS)
    n_draws = DRAWS * min(COSTED_ROWS // len(rows), 8)
    if not costed:
        return impact, cost
    tables = chain.from_iterable(_versions(found, j, own, rows, n_draws) for j, own in costed.items())
    predicted = predict_each(partial(_predict, found), tables)
    for i, (findings, (now, mended, *draws)) in enumerate(
        zip(costed.values(), np.split(predicted, len(costed)), strict=True)
    ):
        without, variance = np.mean(draws, axis=0), np.var(draws, axis=0, ddof=1).sum(axis=1).mean() / 2
        if not findings:
            # A column that moved still informs, so only its net push counts, and at no cost.
            impact[i] = total_variation(without.mean(axis=0), now.mean(axis=0))
            continue
        last = findings[-1]
        # As a share of the rows: those that had a gap in training too have lost nothing.
        gone = max(finding.gone for finding in findings) * (1 - found.model.reference.gaps[last.position])
        right = mended if last.repair and not last.repair.codes else without
        if found.selection and last.status == status.SELECTED:
            loss = found.model.target.loss
            right = mended = loss.predictions_of(loss.margins_of(mended) + found.selection.margins[rows])
        new_share = 1.0
        if last.gone:
            values = found.first.X[rows, last.position]
            is_gone = np.isnan(values) | np.isin(values, last.repair.codes if last.repair else ())
            right = np.where(is_gone[:, None], without, mended)
            # The other such cells are gaps, or hold the code, by right.
            new_share = gone / max(is_gone.mean(), gone, 1e-9)
        # The mean of a few draws has an error of its own, which is no cost.
        error = 0 if right is mended else variance * (gone or 1) / n_draws
        impact[i] = total_variation(right, now).mean()
        cost[i] = max(new_share * ((right - now) ** 2).sum(axis=1).mean() / 2 - error, 0) + gone * variance
    return impact, cost


def _joint_cost(found: Explanation) -> float:
    """The cost of all the broken links. Columns that broke together vouch for each other one by one."""
    model, restored = found.model, found.restored[sample_positions(found.n_rows, COSTED_ROWS)]
    redraw = Redraw(model.reference, model.reference.columns[found.relinked], DRAWS, QUICK_FEATURES)
    now, *draws = predict_each(partial(_predict, found), chain([restored], redraw.versions(restored)))
    error = np.var(draws, axis=0, ddof=1) / DRAWS
    return float(((np.mean(draws, axis=0) - now) ** 2 - error).sum(axis=1).mean() / 2)


def _predict(found: Explanation, encoded: Matrix) -> Array:
    return found.model.predict(found.model.tamed(encoded), 0)


def _versions(found: Explanation, j: int, own: list[Finding], rows: Array, n_draws: int) -> Iterator[Matrix]:
    """Some rows with one column as it came, then repaired, and then drawn anew."""
    model, restored = found.model, found.restored[rows]
    column, encoded = model.reference.columns[[j]], found.encoded[rows]
    yield overwrite(restored, column, to_dense(encoded[:, column]))
    doubtful = [replace(f.repair, codes=()) for f in own if f.repair and not f.is_sure]
    yield repaired(restored, doubtful, take_rows(found.raw, rows) if doubtful else None, model.schema)
    yield from Redraw(model.reference, column, n_draws, QUICK_FEATURES).versions(restored)
