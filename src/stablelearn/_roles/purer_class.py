"""Evidence for a label whose one class merges several states, as "healthy or not" merges many diseases.

Within the merged class, the hidden state ties the label's effects to each other and to its causes, so that
effects look like causes. Within the other class it does not: a context-specific independence (Boutilier et
al. 1996). The graphs are therefore weighed again, as if both classes had the ties of the purer one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stablelearn._core.blocks import Block
from stablelearn._core.types import Array
from stablelearn._roles.variates import NEAR_VARIABLES, Variates

# A class with fewer rows than this shows no ties of its own.
MIN_CLASS_ROWS = 20
# The classes' ties count as different from this mean chi-square, which chance makes about 1.
DIFFERENT = 3
# Draws a variate that hardly varies within a class towards having no ties there.
SHRINKAGE = 0.05


class PurerClass(NamedTuple):
    """The mean `chi_square` between the two classes' ties, and the `variates` of the purer class, if any."""

    chi_square: float = 1.0
    variates: Variates | None = None

    @classmethod
    def of(cls, variates: Variates, tested: Array, rows: Block) -> "PurerClass":
        """`rows.X` holds the columns' variates, and `rows.y` two classes. Ties among `tested` count."""
        sizes = np.bincount(rows.y, minlength=2)
        tested = tested[np.isin(tested, variates.ranked[:NEAR_VARIABLES])]
        if len(tested) < 2 or sizes.min() < MIN_CLASS_ROWS:
            return cls()
        by_class = [
            _with_ties_of(variates, rows.take(np.flatnonzero(rows.y == k)), sizes.sum()) for k in (0, 1)
        ]
        at, label = variates.directions(tested), variates.starts[-2]
        owner, links = np.repeat(tested, variates.widths[tested]), variates.correlation[at, label]
        is_pair, relevance = owner[:, None] != owner, variates.relevance[owner]
        within = [each.correlation[np.ix_(at, at)] - np.outer(links, links) for each in (*by_class, variates)]
        squares = (within[0] - within[1])[is_pair] ** 2
        chi_square = float(squares.mean() / sum(1 / each.n for each in by_class))
        ties = [np.sqrt(relevance) @ (each**2 * is_pair) @ np.sqrt(relevance) for each in within]
        is_purer = chi_square > DIFFERENT and (purest := int(np.argmin(ties))) < 2
        return cls(chi_square, by_class[purest] if is_purer else None)


def _with_ties_of(variates: Variates, rows: Block, n_sampled: int) -> Variates:
    """The same links with the label, and between the nearest columns the correlations within `rows`."""
    near = variates.ranked[:NEAR_VARIABLES]
    at, (C, starts) = variates.directions(near), variates.among(np.r_[near, variates.label])
    links, is_own = C[:-1, -1:], np.equal.outer(*[np.repeat(near, np.diff(starts[:-1]))] * 2)
    pooled, within = C[:-1, :-1] - links @ links.T, np.cov(rows.X[:, at].T, aweights=rows.weight, ddof=0)
    scaling = _power(pooled * is_own, 0.5) @ _power((within + SHRINKAGE * pooled) * is_own, -0.5)
    correlation = variates.correlation.copy()
    correlation[np.ix_(at, at)] = np.where(is_own, pooled, scaling @ within @ scaling.T) + links @ links.T
    return replace(variates, correlation=correlation, n=variates.n * len(rows.y) / n_sampled)


def _power(matrix: Array, exponent: float) -> Array:
    values, axes = np.linalg.eigh(matrix)
    return axes * values.clip(1e-6) ** exponent @ axes.T
