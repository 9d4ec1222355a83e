"""Rows that belong together, such as one person's. They are less evidence than as many separate rows."""

import numpy as np
import pandas as pd
from scipy import sparse

from stablelearn._core.arrays import reciprocal, to_dense
from stablelearn._core.blocks import Block
from stablelearn._core.types import Array
from stablelearn._tables.design import Design
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Target

# Named limits on time: the rows and the features from which the design effect is estimated.
DESIGN_ROWS, _DESIGN_FEATURES = 20_000, 200


def group_codes(cells: Array) -> Array:
    """A code for each row's group. A row with a gap is a group of its own."""
    codes = pd.factorize(cells)[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def design_effect(sample: Block, groups: Array, sizes: Array, schema: Schema, target: Target) -> float:
    """How many rows are worth one independent row, as evidence of the columns' links with the label.

    This is Kish's 1 + (m - 1) r, where m is the size of a row's group on average, and r is the correlation
    within a group of the product of a feature and the label. `sample` and its `groups` give r, and the
    `sizes` of all groups give m.
    """
    design = Design.fit(sample, schema.n_levels, schema.used)
    varied = np.flatnonzero(design.inverse_scale > 0)
    if not varied.size:
        return 1.0
    Z = to_dense(design.take(varied[:: len(varied) // _DESIGN_FEATURES + 1]).transform(sample.X, float))
    label = target.expand(sample.y, np.float32)
    label = label[:, label.var(axis=0).argmax()]
    products = (Z - Z.mean(axis=0)) * (label - label.mean())[:, None]
    products -= products.mean(axis=0)
    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    counts, squares = np.bincount(groups), (products**2).sum(axis=0)
    of_pairs = (((members @ products) ** 2).sum(axis=0) - squares) / max(counts @ (counts - 1), 1)
    correlation = np.mean(of_pairs * len(groups) * reciprocal(squares))
    return float(np.clip(1 + (sizes @ sizes / sizes.sum() - 1) * correlation, 1, sizes.mean()))
