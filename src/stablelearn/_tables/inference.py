"""Learn a schema from training rows: the columns' kinds, and then what only the rows together can show."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from stablelearn._core.rearrange import take_rows
from stablelearn._core.types import Array, Matrix, Table
from stablelearn._tables.calendar import covered_cycles
from stablelearn._tables.columns import CATEGORY, DATE, FLAG, NUMBER, RARE_LEVELS, TIME
from stablelearn._tables.outliers import plausible_bounds
from stablelearn._tables.quantiles import MIN_SHARED_ROWS, anonymous_order_statistics
from stablelearn._tables.repeats import copy_groups
from stablelearn._tables.schema import Dates, Schema


def learn_schema(table: Table, y: Array) -> tuple[Schema, Matrix]:
    """The schema of a table in memory with encoded labels `y`, and the table as `schema.encode` gives it."""
    schema = Schema.infer(table)
    distinct = encoded = schema.encode(table)
    # Copies would make an id look like a category, and one person's text look common.
    if not sparse.issparse(encoded) and (groups := copy_groups(encoded, y, schema.used)) is not None:
        first = np.unique(groups, return_index=True)[1]
        schema = Schema.infer(take_rows(table, first))
        encoded = schema.encode(table)
        distinct = encoded[first]
    public = _without_rare_levels(schema, distinct)
    for j in np.flatnonzero(public.n_levels < schema.n_levels):
        for codes in (encoded[:, j], distinct[:, j]):
            codes[codes >= public.n_levels[j]] = np.nan
    return _with_ranges(public, distinct), encoded


def _without_rare_levels(schema: Schema, encoded: Matrix) -> Schema:
    """Forget each level that too few rows have. It then counts as a gap, as one that training never saw."""
    kinds, details, rare_shares = list(schema.kinds), dict(schema.details), {}
    for j in (j for j, kind in enumerate(kinds) if kind == CATEGORY):
        codes = encoded[:, j]
        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=schema.n_levels[j])
        # Levels come commonest first.
        n_kept = int((counts >= MIN_SHARED_ROWS).cumprod().sum())
        if not n_kept:
            kinds[j] = RARE_LEVELS
            del details[j]
        elif n_kept < len(counts):
            details[j] = replace(details[j], levels=details[j].levels[:n_kept])
            rare_shares[j] = float(counts[n_kept:].sum() / len(codes))
    return replace(schema, kinds=tuple(kinds), details=details, rare_shares=rare_shares)


def _with_ranges(schema: Schema, encoded: Matrix) -> Schema:
    kinds, dates = np.array(schema.kinds), {}
    bounds = plausible_bounds(encoded, kinds == DATE)
    bounds[:, ~np.isin(kinds, (NUMBER, FLAG, DATE))] = [[-np.inf], [np.inf]]
    for j in np.flatnonzero(np.isin(kinds, (DATE, TIME))).tolist():
        days = np.sort(encoded[(bounds[0, j] <= encoded[:, j]) & (encoded[:, j] <= bounds[1, j]), j])
        first, last = anonymous_order_statistics(days, np.array([0, -1])).tolist()
        dates[j] = Dates(first, last, covered_cycles(days, kinds[j] == TIME))
    return replace(schema, bounds=bounds, dates=dates)
