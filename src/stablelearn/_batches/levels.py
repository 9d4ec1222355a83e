"""Find the categories whose levels were renamed or swapped, and the columns that have lost values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import chdtri

from stablelearn._batches import findings as status
from stablelearn._batches.comparison import Comparison
from stablelearn._batches.evidence import FALSE_ALARM, MIN_COUNT, REPAIR_ODDS, log_student
from stablelearn._batches.findings import Finding, Repair
from stablelearn._batches.fitted import Fitted
from stablelearn._batches.recording import ALL_GONE, percent
from stablelearn._core.arrays import reciprocal
from stablelearn._core.output import listing
from stablelearn._core.types import Array, Table
from stablelearn._tables.columns import factorize
from stablelearn._tables.quantiles import MIN_SHARED_ROWS
from stablelearn._tables.schema import as_frame

# Fewer new gaps than this share of the rows go unmentioned.
LEAST_GONE = 0.02
# The log of a truly new level's share is spread over this range, and such levels outnumber renamed ones.
SHARE_RANGE, RENAMED_ODDS = 4, 0.4
MAX_SPELLINGS, MAX_SWAPPED = 32, 16


def lost_shares(model: Fitted, X: Array) -> Array:
    """The share of each summarised column's values that have become gaps; 0 if chance explains it."""
    before, after = model.reference.gaps + _unseen_shares(model), np.isnan(X).mean(axis=0)
    usual = before.clip(LEAST_GONE, 1 - LEAST_GONE)
    variance = usual * (1 - usual) * (1 / len(X) + 1 / model.reference.moments.n)
    is_real = after - before > np.sqrt(variance * chdtri(1, FALSE_ALARM / len(before))).clip(LEAST_GONE)
    return np.where(is_real, (after - before) / (1 - before).clip(1e-9), 0)


def _unseen_shares(model: Fitted) -> Array:
    """The most new rows that may, in the normal way of things, have a level that training lacked.

    A stored level was partly lucky to be seen so often (Good 1953), and new rows make up for that.
    """
    schema, reference = model.schema, model.reference
    rare = np.array([schema.rare_shares.get(j, 0) for j in reference.columns.tolist()])
    by_luck = MIN_SHARED_ROWS * schema.n_levels[reference.columns] / reference.moments.n
    return np.minimum(by_luck * (rare > 0), 1 - reference.gaps)


def recoded_levels(model: Fitted, comparison: Comparison, raw: Table, lost: Array) -> Iterator[Finding]:
    columns = model.reference.columns
    candidates = np.flatnonzero((lost > 0) & (model.schema.n_levels[columns] > 0))
    found = dict(model.schema.columns_in(as_frame(raw))) if candidates.size else {}
    cells = {j: found[columns[j]] for j in candidates.tolist() if columns[j] in found}
    emptied = [j for j in cells if lost[j] > 0.5][:MAX_SWAPPED]
    for j, series in cells.items():
        column, own = int(columns[j]), model.schema.column(int(columns[j]))
        for k in (k for k in emptied if j in emptied and k != j):
            if _can_read(model, j, cells[k]) and _can_read(model, k, series):
                repair = Repair(column, int(columns[k]), levels={v: i for i, v in enumerate(own.levels)})
                yield Finding(
                    j, status.SWAPPED, f"{model.name(j)} holds the values of {model.name(k)}", repair
                )
                break
        else:
            if levels := _renamed(comparison, j, series, own.filled_and_unknown(series)[1]):
                pairs = (f"{own.levels[code][:40]!r} is now {new[:40]!r}" for new, code in levels.items())
                sentence = f"In {model.name(j)}, {listing(pairs, 3, quoted=False)}"
                yield Finding(j, status.RENAMED, sentence, Repair(column, column, levels=levels))


def lost_values(model: Fitted, raw: Table, X: Array) -> Iterator[Finding]:
    """A finding for each column that is absent or has lost values. In `X`, recoded levels are restored."""
    columns, lost = model.reference.columns, lost_shares(model, X)
    absent = model.schema.absent(raw)[columns]
    has_levels = (lost > 0) & (model.schema.n_levels[columns] > 0)
    cells = dict(model.schema.columns_in(as_frame(raw))) if has_levels.any() else {}
    for j in np.flatnonzero(absent | (lost > 0)).tolist():
        name, kind = model.name(j), status.GAPS
        sentence = f"{name} has lost {percent(lost[j])} of its values to gaps"
        if absent[j]:
            yield Finding(j, status.MISSING, f"{name} is not in the batch", is_dropped=True, gone=1)
            continue
        if has_levels[j]:
            series = cells[columns[j]]
            is_unknown = model.schema.column(int(columns[j])).filled_and_unknown(series)[1]
            unknown = series[is_unknown & np.isnan(X[:, j])]
            if len(unknown) > lost[j] * (1 - model.reference.gaps[j]) * len(series) / 2:
                kind, share = status.NEW_LEVELS, percent(len(unknown) / len(series))
                example = str(unknown.astype(str).mode().iloc[0])[:40]
                sentence = f"{share} of {name} is levels that training did not have, such as {example!r}"
        is_gone = bool(lost[j] > ALL_GONE)
        yield Finding(j, status.MISSING if is_gone else kind, sentence, is_dropped=is_gone, gone=lost[j])


def _can_read(model: Fitted, j: int, series: pd.Series) -> bool:
    filled, unknown = model.schema.column(int(model.reference.columns[j])).filled_and_unknown(series)
    return bool(unknown.sum() < (1 - ALL_GONE) * filled.sum())


def _renamed(pair: Comparison, j: int, series: pd.Series, is_unknown: Array) -> dict[str, int]:
    """The code of each new spelling that has taken over the rows of a known level, and of that one only."""
    n, shares = pair.n_rows, pair.reference.level_shares(j)
    rows, spellings = factorize(series)
    counts = np.bincount(rows[is_unknown], minlength=len(spellings))
    new = np.argsort(-counts, kind="stable")[:MAX_SPELLINGS]
    # A level that fills the whole batch is a new month or site, and has no other rows to be told from.
    # Beside a single level, the gaps are such rows.
    n_told_apart = np.count_nonzero(rows >= 0) if np.count_nonzero(shares) > 1 else n
    new = new[(counts[new] >= MIN_COUNT) & (counts[new] < n_told_apart)]
    known = pair.X[:, j]
    seen = np.bincount(known[~np.isnan(known)].astype(int), minlength=len(shares))[: len(shares)] / n
    old = np.flatnonzero((seen < 0.7 * shares) & ((shares - seen) * n >= MIN_COUNT))
    if not (new.size and old.size):
        return {}
    others = np.flatnonzero(pair.linear & (pair.owner != j))
    move = np.sqrt(np.mean(np.square(pair.shift[others]))) if others.size else 0.3
    error = np.sqrt(1 / counts[new, None] + 1 / (shares[old] * pair.n_training) + move**2)
    odds = log_student(np.log(counts[new, None] / n / (shares - seen)[old]), error)
    odds += np.log(SHARE_RANGE * RENAMED_ODDS) + _profiles(pair, j, others, rows == new[:, None], old)
    has_vanished = seen[old] == 0
    # A move of the population seldom empties one level and spares the rest.
    odds += 2 * has_vanished * (has_vanished.sum() <= len(new)) * (seen.sum() > 0.1) - 2 * ~has_vanished
    levels = {}
    for u, v in zip(*linear_sum_assignment(odds.clip(0), maximize=True), strict=True):
        rival = np.delete(odds[u], v).max(initial=0)
        if odds[u, v] > rival + REPAIR_ODDS:
            levels[str(spellings[new[u]])] = int(old[v])
    return levels


def _profiles(pair: Comparison, j: int, others: Array, members: Array, old: Array) -> Array:
    """The evidence, of shape (n_new, n_old), that a new level's rows look like an old one's elsewhere."""
    reference = pair.reference
    design, C = reference.scores.design, reference.moments.covariance
    own, shares, at = np.flatnonzero(design.source == j), reference.level_shares(j), pair.features[others]
    if design.level[own[0]] >= 0:
        covariance = C[np.ix_(at, own[old])]
    else:
        # Of two levels, a feature marks the second. A single level has only the mark of its gaps.
        mark = own[np.argmax(design.inverse_scale[own] > 0)]
        covariance = C[at, mark, None] * (2 * old - 1) * reciprocal(design.inverse_scale[mark])
    expected = covariance / shares[old] / np.sqrt(np.diag(C)[at, None])
    coef = np.linalg.solve(pair.ridged(others), expected)
    counts = members.sum(axis=1, keepdims=True)
    means = (members.astype(np.float32) @ pair.Z)[:, others] / counts - pair.shift[others]
    fitted = (coef * expected).sum(axis=0) + 1e-9
    # Part of a small level's profile in training was chance, which no batch repeats.
    strength = (fitted - len(others) * (1 - shares[old]) / (shares[old] * pair.n_training)).clip(1e-9)
    slope, error = means @ coef / strength, np.sqrt(fitted * (1 / counts + pair.noise) / strength**2 + 0.2**2)
    return log_student(slope - 1, error) - log_student(slope, np.hypot(error, 0.3))
