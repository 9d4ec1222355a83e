"""Find the rows of a large table that nearly repeat, as after oversampling with noise.

A held-out row whose near copies are in training rewards trees for learning its label by heart, and they
never stop growing. Near copies share a cell of a coarse grid, so whole cells are held out together.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from stablelearn._core.arrays import reciprocal
from stablelearn._core.blocks import row_slices
from stablelearn._core.types import Array
from stablelearn._tables.repeats import SHARE_OF_ANY_ROWS, row_hashes
from stablelearn._tables.schema import Schema

# A grid is chosen on one row in this many.
THINNING = 50
# The cells' widths, in deviations.
WIDTHS = 2 ** np.arange(2, -4.5, -0.5)
# A cell of more rows is a common pattern, which training must not lose.
MOST_COPIES = 200
# With fewer copies of the average row, trees gain too little from them.
LEAST_COPIES = 2


class Grid(NamedTuple):
    """Cells of `1 / density` along each of the `columns`, one of which is around `center`."""

    columns: Array
    center: Array
    density: Array

    @classmethod
    def of_near_copies(cls, X: Array, strata: Array, schema: Schema) -> Self | None:
        """The grid that pairs most of these thinned rows with a row that seldom has another label, if any."""
        columns, shares = np.flatnonzero(schema.used), np.bincount(strata) / len(strata)
        values, is_category = pd.DataFrame(X[:, columns]), schema.n_levels[columns] > 0
        center, inverse = values.mean().to_numpy(), reciprocal(values.std().fillna(0).to_numpy())
        best, most = None, len(X) * LEAST_COPIES / THINNING
        for width in WIDTHS:
            grid = cls(columns, np.where(is_category, 0, center), np.where(is_category, 1, inverse / width))
            groups = grid.groups(X, MOST_COPIES // THINNING)
            order = np.argsort(groups, kind="stable")
            is_pair = np.diff(groups[order]) == 0
            disagree = (np.diff(strata[order]) != 0)[is_pair]
            if 2 * len(disagree) > most and disagree.mean() <= SHARE_OF_ANY_ROWS * (1 - shares @ shares):
                best, most = grid, 2 * len(disagree)
        return best

    def groups(self, X: Array, most: int = MOST_COPIES) -> Array:
        """A code for each row's cell. In a cell of more than `most` rows, each has a code of its own."""
        blocks = (X[rows][:, self.columns] for rows in row_slices(X, growth=1 / 16))
        hashes = [row_hashes(np.rint((block - self.center) * self.density)) for block in blocks]
        cells = pd.factorize(np.concatenate(hashes))[0]
        return np.where(np.bincount(cells)[cells] > most, -1 - np.arange(len(cells)), cells)
