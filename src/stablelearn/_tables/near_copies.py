"""Find the rows of a large table that nearly repeat, as after oversampling with noise.

A held-out row whose near copies are in training rewards trees for learning its label by heart, and they
never stop growing. Near copies share a cell of a coarse grid, which is thinned and held out whole.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stablelearn._core.arrays import reciprocal
from stablelearn._core.blocks import Block, row_slices
from stablelearn._core.types import Array
from stablelearn._tables.repeats import SHARE_OF_ANY_ROWS, merge_copies, row_hashes
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Target

# A grid is chosen on one row in this many.
THINNING = 50
# The cells' widths, in deviations.
WIDTHS = 2 ** np.arange(2, -4.5, -0.5)
# Rows that are close by chance mostly part in a grid this many times finer. Near copies mostly do not.
FINER = 3
# A cell of more rows is a common pattern, and each of its rows is evidence.
MOST_COPIES = 200
# The hedge resamples each kept copy afresh, which averages out much of the noise of resampling.
KEPT_COPIES = 3
# With fewer copies of the average row, trees gain too little from them.
LEAST_COPIES = 2


class Grid(NamedTuple):
    """Cells of `1 / density` along each of the `columns`, one of which is around `center`."""

    columns: Array
    center: Array
    density: Array

    @classmethod
    def of_near_copies(cls, X: Array, strata: Array, schema: Schema) -> "Grid | None":
        """The grid that pairs most of these thinned rows with a row that seldom has another label, if any."""
        columns, shares = np.flatnonzero(schema.used), np.bincount(strata) / len(strata)
        values, is_category = pd.DataFrame(X[:, columns]), schema.n_levels[columns] > 0
        center, inverse = values.mean().to_numpy(), reciprocal(values.std().fillna(0).to_numpy())
        best, most = None, len(X) * LEAST_COPIES / THINNING / 2

        def grid_at(width: float) -> "Grid":
            return cls(columns, np.where(is_category, 0, center), np.where(is_category, 1, inverse / width))

        for width in WIDTHS:
            one, other = grid_at(width)._pairs(X)
            if len(one) <= most:
                continue
            agree = np.mean(strata[one] != strata[other]) <= SHARE_OF_ANY_ROWS * (1 - shares @ shares)
            finer = grid_at(width / FINER)._cells(X)
            if agree and np.mean(finer[one] == finer[other]) > 0.5:
                best, most = grid_at(width), len(one)
        return best

    def merged(self, y: Array, weight: Array, target: Target, X: Array) -> tuple[Block, Array, Array]:
        """A few rows of each cell and stratum, with the weight of all; their positions; and their cells."""
        cells = self._groups(X, MOST_COPIES)
        alike = pd.factorize(cells * target.n_strata + target.strata(y))[0]
        turn = pd.Series(alike).groupby(alike).cumcount().to_numpy() % KEPT_COPIES
        block, first = merge_copies(Block(X, y, weight), pd.factorize(alike * KEPT_COPIES + turn)[0])
        return block, first, cells[first]

    def _pairs(self, X: Array) -> tuple[Array, Array]:
        """Each of the thinned rows that has an earlier one in its cell, and that one."""
        groups = self._groups(X, MOST_COPIES // THINNING)
        order = np.argsort(groups, kind="stable")
        at = np.flatnonzero(np.diff(groups[order]) == 0)
        return order[at + 1], order[at]

    def _groups(self, X: Array, most: int) -> Array:
        """`_cells`, but in a cell of more than `most` rows each has a code of its own."""
        cells = self._cells(X)
        return np.where(np.bincount(cells)[cells] > most, -1 - np.arange(len(cells)), cells)

    def _cells(self, X: Array) -> Array:
        blocks = (X[rows][:, self.columns] for rows in row_slices(X, growth=1 / 16))
        hashes = [row_hashes(np.rint((block - self.center) * self.density)) for block in blocks]
        return pd.factorize(np.concatenate(hashes))[0]
