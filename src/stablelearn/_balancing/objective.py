"""The balancing term of CRLR (Shen et al. 2018, Equation 2), from two matrix products.

Let C be the weighted covariance of the 0/1 treatments Z. The treated-minus-control mean of treatment k under
treatment j is C_jk / C_jj, so the term is

    B = sum (C_jk / C_jj)**2, over the j and k that come from different source columns.

B depends on the weights only through the moments Z.T @ diag(w) @ Z and sum(w). Its derivative by one row's
weight is therefore a quadratic form in that row. Moments and forms are stored flat: a square, then a number.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from stablelearn._balancing.treatments import Treatments, unpack
from stablelearn._core.arrays import beside, cast, namespace, on_device, reciprocal, sum_by_class
from stablelearn._core.blocks import Block, Parts, Rows
from stablelearn._core.types import Array, DType, Matrix
from stablelearn._tables.design import Design
from stablelearn._tables.target import Target

# A treatment's variance counts as at least this share of its unweighted value: an emptied group has no mean.
VARIANCE_FLOOR = 0.01
# Products are in float32 when a pass takes more multiplications than this, and the tolerance allows it.
DOUBLE_WORK, SINGLE_TOL = 10**7, 1e-4
# Treatments whose correlation is this near to 1 are the same, but for the rounding of float32.
TWIN_TOL = 1e-5


def weighted_products(Z: Matrix, weights: Array) -> Array:
    """Z.T @ diag(weights) @ Z, for a 0/1 matrix, and weights of its type."""
    if sparse.issparse(Z):
        from stablelearn._balancing.kernel import add_pairs

        # `np.zeros` clears so large an array without caching it, and then every addition waits for memory.
        add_pairs(Z.indptr, Z.indices, weights, products := np.full((Z.shape[1], Z.shape[1]), -0.0))
        return products
    scaled = Z * namespace(weights).sqrt(weights)[:, None]
    return scaled.T @ scaled


def evaluate_form(Z: Matrix, matrix: Array) -> Array:
    """z @ matrix @ z for each row z of a 0/1 matrix, where `matrix` is symmetric."""
    if sparse.issparse(Z):
        from stablelearn._balancing.kernel import sum_pairs

        sum_pairs(Z.indptr, Z.indices, matrix, values := np.empty(Z.shape[0]))
        return values
    return namespace(Z).vecdot(Z, Z @ matrix)


def flatten(matrix: np.ndarray, number: float, divisor: float = 1) -> np.ndarray:
    flat = np.empty(matrix.size + 1)
    np.multiply(matrix.ravel(), 1 / divisor, out=flat[:-1])
    flat[-1] = number / divisor
    return flat


def square_of(flat: np.ndarray) -> np.ndarray:
    side = round((len(flat) - 1) ** 0.5)
    return flat[:-1].reshape(side, side)


def covariance(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The treatments' means and covariance. A 0/1 value is its own square, so the means are the diagonal."""
    products = square_of(moments) * (1 / moments[-1])
    mean = products.diagonal().copy()
    products -= np.outer(mean, mean)
    return mean, products


def imbalance(moments: np.ndarray, unpaired: np.ndarray, floor: np.ndarray) -> tuple[float, np.ndarray]:
    """B, and its gradient as a form. The flat places `unpaired` do not count; variances have a `floor`."""
    total, gradient = moments[-1], np.empty_like(moments)
    mean = square_of(moments).diagonal() / total
    floored = (variance := mean - mean**2) < floor
    inverse = 1 / np.maximum(variance, floor)
    # This is C times the total weight. BLAS writes outer products faster than broadcasting does.
    form, ones, zeros = square_of(gradient), np.ones_like(mean), np.zeros_like(mean)
    np.matmul(np.array([mean * total, zeros]).T, [mean, zeros], out=form)
    np.subtract(square_of(moments), form, out=form)
    gradient[unpaired] = 0
    factors = (inverse / total) ** 2
    terms = np.vecdot(form, form) * factors
    # By C first. Around the means a row's form is (z - mean) @ form @ (z - mean) - sum(form * C).
    form *= np.array([factors, ones]).T @ [ones, factors]
    np.fill_diagonal(form, -2 / total * terms * inverse * ~floored)
    pull = form @ mean
    gradient[-1] = mean @ pull - 2 / total * terms[floored].sum()
    np.fill_diagonal(form, form.diagonal() - 2 * pull)
    return float(terms.sum()), gradient


@dataclass(frozen=True)
class TreatedRows:
    """The rows' packed treatments and strata, and their moments before balancing, when the weights sum to 1.

    Row i stands for `weight[i]` equal rows. `n_rows` counts them, but is never less than the number of rows
    that have weight, so that weights scaled to a small sum do not pass for a small table. `block_ends` is
    set where the rows are in this process's memory, and are fewer than the moments.
    """

    parts: Parts
    treatments: Treatments
    dtype: DType
    total_weight: float
    n_rows: float
    class_shares: np.ndarray
    moments: np.ndarray
    block_ends: np.ndarray | None

    @classmethod
    def build(
        cls, rows: Rows, design: Design, target: Target, tol: float, keep_rare: bool = False, width: int = 1
    ) -> tuple[Parts, Self]:
        """The rows' blocks, short enough to be expanded to `width`, and the same blocks as treatments."""
        treatments = Treatments.fit(rows, design, target, keep_rare)
        parts = rows.parts(max(treatments.block_width(rows.is_sparse), width))
        size = len(treatments.source)
        dtype = np.float32 if rows.n_rows * size**2 > DOUBLE_WORK and tol >= SINGLE_TOL else np.float64
        packed = parts.map(treatments.pack, target).keep()
        products, totals, n_weighted = packed.sum(_first_sums, size, dtype, target.n_strata)
        total = float(totals.sum())
        n_rows, moments = max(total, float(n_weighted)), flatten(products, total, total)
        ends = None
        if rows.is_local and not on_device(rows.whole.X) and rows.n_rows < len(moments):
            ends = np.cumsum(packed.map(lambda block: np.array([len(block.y)])).joined())
        return parts, cls(packed, treatments, dtype, total, n_rows, totals / total, moments, ends)

    @property
    def size(self) -> int:
        return len(self.treatments.source)

    @cached_property
    def paired(self) -> np.ndarray:
        """Which treatments confound each other: those of different columns, unless one copies the other."""
        columns, source = np.unique(self.treatments.source, return_inverse=True)
        _, cross = covariance(self.moments)
        inverse = reciprocal(np.sqrt(np.maximum(cross.diagonal(), 0)))
        is_twin = abs(cross) * inverse * inverse[:, None] > 1 - TWIN_TOL
        member = sparse.csr_array(source[:, None] == np.arange(len(columns)), dtype=float)
        has_twin_in = is_twin @ member > 0
        all_have_twins = member.T @ ~has_twin_in == 0
        is_same = (all_have_twins & all_have_twins.T) | np.eye(len(columns), dtype=bool)
        return ~is_same[np.ix_(source, source)]

    @cached_property
    def _unpaired(self) -> np.ndarray:
        return np.flatnonzero(~self.paired)

    @cached_property
    def _floor(self) -> np.ndarray:
        mean = square_of(self.moments).diagonal()
        # A treatment that all rows share has no control group, and no term.
        return np.where((mean > 0) & (mean < 1 - 1e-7), VARIANCE_FLOOR * mean * (1 - mean), np.inf)

    @cached_property
    def imbalance_before(self) -> float:
        return self.imbalance(self.moments)[0]

    def imbalance(self, moments: np.ndarray) -> tuple[float, np.ndarray]:
        return imbalance(moments, self._unpaired, self._floor)

    def values_of(self, form: np.ndarray) -> Parts:
        """A form's value at each row, as new arrays."""
        return self.parts.map(_form_values, square_of(form).astype(self.dtype), float(form[-1]))


def block_products(block: Block, weights: Array, size: int, dtype: DType) -> Array:
    """A packed block's weighted products, in float64 so that adding up the blocks loses nothing."""
    return cast(weighted_products(unpack(block.X, size, dtype), cast(weights, dtype)), np.float64)


def _form_values(block: Block, matrix: np.ndarray, constant: float) -> Array:
    values = evaluate_form(unpack(block.X, len(matrix), matrix.dtype), beside(matrix, block.X))
    values = cast(values, np.float64)
    values += constant
    return values


def _first_sums(block: Block, size: int, dtype: DType, n_classes: int) -> tuple:
    n_weighted = namespace(block.weight).count_nonzero(block.weight)
    totals = sum_by_class(block.weight, block.y, n_classes)
    return block_products(block, block.weight, size, dtype), totals, n_weighted
