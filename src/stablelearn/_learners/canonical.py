"""Chosen columns in a canonical form, which depends on neither their order, their units nor their sign.

Trees draw columns by position and cut them at zero, so without this a recoded table gives other trees.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from stablelearn._core.blocks import Block
from stablelearn._core.rearrange import take_columns
from stablelearn._core.types import Array
from stablelearn._tables.calendar import CYCLES, NO_CYCLE, with_phases
from stablelearn._tables.design import VALUE, Design, cycle_inputs
from stablelearn._tables.schema import Schema

SCALING_ROWS = 20_000


def canonical_form(sample: Block, schema: Schema, columns: Array) -> tuple[Design, Array]:
    """A design with a VALUE feature for each of `columns` and for each cycle of their dates.

    Apply it with `keep_gaps`. The second result is each feature's number of levels. Codes of levels and
    of phases pass through it unchanged.
    """
    if not sparse.issparse(sample.X):
        sample = sample.take(slice(None, None, len(sample.y) // SCALING_ROWS + 1))
    dates, cycles = cycle_inputs(schema, columns)
    source, cycle = np.r_[columns, dates], np.r_[np.full(len(columns), NO_CYCLE), cycles]
    n_levels = np.r_[schema.n_levels[columns], [len(CYCLES[code].phases) for code in cycles]].astype(int)
    sample = sample._replace(X=with_phases(take_columns(sample.X, source), cycle))
    design = Design.fit(sample, np.zeros(len(source), dtype=int))
    design = design.take(design.level == VALUE)
    # Its size puts the columns in order and its sign turns them; it ties only for copies.
    fingerprint = np.random.default_rng(0).normal(size=len(sample.y)) @ design.transform(sample.X, float)
    factor = np.copysign(np.where(design.inverse_scale > 0, design.inverse_scale, 1), fingerprint)
    design = replace(
        design,
        source=source,
        cycle=cycle,
        center=np.where(n_levels > 2, 0, design.center),
        inverse_scale=np.where(n_levels > 2, 1, factor),
    )
    order = np.argsort(np.abs(fingerprint), kind="stable")
    return design.within_dates(schema).take(order), n_levels[order]
