"""Categories with too many levels for trees, or for a dense matrix of indicators.

Where their rare levels tell of the label, each level gets a sparse indicator in the linear model.
"""

import numpy as np
from scipy.special import chdtri

from stablelearn._core import limits
from stablelearn._core.arrays import reciprocal
from stablelearn._core.blocks import Block
from stablelearn._core.types import Array
from stablelearn._tables.design import MAX_INDICATORS
from stablelearn._tables.target import Target

# The chance that levels which say nothing pass the chi-square test.
FALSE_ALARM = 1e-3
# Levels that explain a smaller share of the label's variance than this are not worth their cost.
LEAST_EXPLAINED = 0.005


def telling_categories(sample: Block, n_levels: Array, target: Target) -> Array:
    """Whether each column has more than MAX_INDICATORS levels, the rarer of which tell the strata apart."""
    telling, n_strata = np.zeros(len(n_levels), dtype=bool), target.n_strata
    for j in np.flatnonzero(n_levels > MAX_INDICATORS):
        rare = sample.X[:, j] >= MAX_INDICATORS
        levels, strata = sample.X[rare, j].astype(int), target.strata(sample.y)[rare]
        by_level, by_stratum = np.bincount(levels), np.bincount(strata)
        # Pearson's statistic from the cells that are not empty, as the whole table may be huge.
        cells, counts = np.unique(levels * n_strata + strata, return_counts=True)
        margins = by_level[cells // n_strata] * by_stratum[cells % n_strata]
        statistic = len(levels) * (counts**2 @ reciprocal(margins) - 1)
        freedom = max((np.count_nonzero(by_level) - 1) * (np.count_nonzero(by_stratum) - 1), 1)
        telling[j] = statistic - chdtri(freedom, FALSE_ALARM) > LEAST_EXPLAINED * len(rare)
    return telling


def indicator_counts(telling: Array, target: Target, usual: int = MAX_INDICATORS) -> Array:
    """The most indicators for each column: all that half of the limit on coefficients allows, if it tells."""
    allowed = limits.COEFFICIENTS.most // (2 * target.loss.n_outputs * max(telling.sum(), 1))
    return np.where(telling, max(allowed, usual), usual)
