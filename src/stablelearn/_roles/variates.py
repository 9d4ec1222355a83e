"""Reduce the covariance of all scores to a few directions per column: the variables of the graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import chdtri

MAX_WIDTH = 5
# Keeps a column that others determine exactly from scoring without bound.
RIDGE = 1e-3
# Links are only roughly linear in the scores, so more rows than this would sharpen the error too.
MAX_EVIDENCE = 5000
MAX_TEST_ROWS = 20_000
MAX_BACKGROUND = 1e-3
NEAR_VARIABLES, FAR_VARIABLES = 24, 64
# Chi-squares between these two are faint: neither a clear link nor a clear lack of one.
FAINT, CLEAR = 3, 25


@dataclass(frozen=True)
class Variates:
    """Correlations among uncorrelated directions of each variable, over `n` rows. The label is last.

    `basis` maps features to directions. `shared[a, b]` sums two variables' squared canonical correlations,
    and `linked[a, b]` says that it is more than chance. `twin[a]` is the first copy of a, or a itself.
    """

    basis: np.ndarray
    correlation: np.ndarray
    starts: np.ndarray
    shared: np.ndarray
    linked: np.ndarray
    twin: np.ndarray
    n: float

    @classmethod
    def of(cls, covariance: np.ndarray, owner: np.ndarray, n: float) -> "Variates":
        white, widths = _whiten(covariance, owner)
        correlation, starts, label = white.T @ covariance @ white, _starts(widths), len(widths) - 1
        shared = np.add.reduceat(np.add.reduceat(correlation**2, starts[:-1]), starts[:-1], axis=1)
        np.fill_diagonal(shared, 0)
        evidence = min(n, MAX_TEST_ROWS)
        freedom, at = np.unique(np.outer(widths, widths), return_inverse=True)
        linked = evidence * shared > chdtri(freedom, min(1e-3, 0.02 / label))[at]
        copies = (shared > np.maximum.outer(widths, widths) - 1e-3) | np.eye(label + 1, dtype=bool)
        copies[label, :label] = copies[:label, label] = False

        bases = _dependent_directions(correlation, starts, linked, evidence)
        kept = linalg.block_diag(*bases)
        correlation = kept.T @ correlation @ kept
        np.fill_diagonal(correlation, 1 + RIDGE)
        starts = _starts(np.array([basis.shape[1] for basis in bases]))
        return cls(white @ kept, correlation, starts, shared, linked, copies.argmax(axis=1), n)

    @property
    def label(self) -> int:
        return len(self.twin) - 1

    @property
    def relevance(self) -> np.ndarray:
        """What each column shares with the label."""
        return self.shared[-1, :-1]

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def test_rows(self) -> float:
        """The rows that a test may count. With more, it would flag links too small to matter."""
        return min(self.n, MAX_TEST_ROWS)

    @cached_property
    def ranked(self) -> np.ndarray:
        """The columns that copy no other, the most relevant first, whatever the table's order."""
        distinct = np.flatnonzero(self.twin[:-1] == np.arange(self.label))
        return distinct[np.argsort(-self.relevance[distinct], kind="stable")]

    def directions(self, variables: np.ndarray) -> np.ndarray:
        return np.array([k for a in variables for k in range(self.starts[a], self.starts[a + 1])], dtype=int)

    def among(self, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The correlation matrix and block starts of some variables."""
        at = self.directions(variables)
        return self.correlation[np.ix_(at, at)], _starts(np.diff(self.starts)[variables])

    def aligned(self, columns: np.ndarray) -> np.ndarray:
        """A matrix from all directions to one per column: the one that best predicts the label."""
        result = np.zeros((len(self.correlation), len(columns)))
        for position, variable in enumerate(columns):
            own = slice(self.starts[variable], self.starts[variable + 1])
            links = self.correlation[own, self.starts[-2] :]
            result[own, position] = np.linalg.svd(links)[0][:, 0] if len(links) > 1 else 1
        return result

    def explained(self, by: np.ndarray) -> float:
        """The share of the label's variance that a regression on the columns `by` explains."""
        at = self.directions(by)
        links = self.correlation[at, self.starts[-2] :]
        return (links * np.linalg.solve(self.correlation[np.ix_(at, at)], links)).sum() / self.widths[-1]

    def given(self, others: np.ndarray) -> tuple[np.ndarray, float]:
        """Each column's gain in a regression of the label on `others`, and what that regression explains.

        A gain is a share of the variance that is left. For one of `others`, it is the loss without it.
        """
        C, at, label = self.correlation, self.directions(others), slice(self.starts[-2], None)
        precision = np.linalg.inv(C[np.ix_(at, at)])
        coef = precision @ C[at]
        left = C - C[:, at] @ coef
        # A member's coefficients and precision play the parts of an outsider's covariances.
        links, own = left[:, label].copy(), left.copy()
        links[at], own[np.ix_(at, at)] = coef[:, label], precision
        links = links @ np.linalg.cholesky(np.linalg.inv(left[label, label]))
        blocks = map(slice, self.starts[:-2], self.starts[1:-1])
        gains = [(links[b] * np.linalg.solve(own[b, b], links[b])).sum() for b in blocks]
        return np.array(gains), 1 - np.trace(left[label, label]) / self.widths[-1]

    def _faintest(self, size: int) -> np.ndarray:
        """For each pair of the `size` most relevant columns, the chi-square of their dependence.

        It is taken alone or given the rest, whichever is less: in a sparse graph, one of them is mostly zero.
        """
        C, starts = self.among(np.append(self.ranked[:size], self.label))
        leading = np.ix_(starts[:-2], starts[:-2])
        precision = np.linalg.inv(C)[leading]
        partial = precision**2 / np.outer(np.diag(precision), np.diag(precision))
        squares = np.minimum(C[leading] ** 2, partial)[np.triu_indices(len(partial), 1)]
        return min(self.n, 2 * MAX_EVIDENCE) * squares

    @property
    def faint_share(self) -> float:
        """The share of faint links among the pairs with no clear one. Chance alone makes it 5%."""
        shares = []
        for size in (NEAR_VARIABLES, FAR_VARIABLES):
            unclear = (pairs := self._faintest(size))[pairs < CLEAR]
            # A few pairs are no sign of anything.
            shares.append((unclear > FAINT).sum() / (len(unclear) + 8))
        return float(np.mean(shares))

    @cached_property
    def evidence(self) -> float:
        """How many rows the graph search may count on, given the faint dependence that it cannot explain."""
        chance = chdtri(1, 0.5)
        typical = np.median(np.r_[self._faintest(NEAR_VARIABLES), [chance] * 4]) / chance
        background = max(typical - 1, 0) / min(self.n, 2 * MAX_EVIDENCE)
        return 1 / (1 / self.n + 1 / MAX_EVIDENCE + min(background, MAX_BACKGROUND))


def _starts(widths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(widths)])


def _whiten(covariance: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix from features to directions that are uncorrelated within each variable, and the widths."""
    bases = []
    for variable in range(owner.max() + 1):
        own = np.flatnonzero(owner == variable)
        variances, axes = np.linalg.eigh(covariance[np.ix_(own, own)])
        kept = variances > 1e-6 * min(variances[-1], 1) + 1e-12
        basis = np.zeros((len(owner), max(kept.sum(), 1)))
        basis[own, : kept.sum()] = axes[:, kept] / np.sqrt(variances[kept])
        # The first direction is the one that is kept by default, so turn it to the plain value.
        first = basis.T @ covariance[:, own[0]]
        bases.append(basis @ np.linalg.qr(first[:, None], "complete")[0])
    return np.hstack(bases), np.array([basis.shape[1] for basis in bases])


def _dependent_directions(
    correlation: np.ndarray, starts: np.ndarray, linked: np.ndarray, n: float
) -> list[np.ndarray]:
    """Per variable, the directions that depend on other variables. The rest would only add parameters."""
    widths = np.diff(starts)
    emphasis = np.repeat(np.r_[np.ones(len(widths) - 1), 3], widths)
    bases = []
    for variable, width in enumerate(widths):
        others = np.repeat(linked[variable], widths)
        if width == 1 or not others.any():
            bases.append(np.eye(width, 1))
            continue
        links = correlation[starts[variable] : starts[variable + 1], others]
        axes = np.linalg.svd(links * emphasis[others], full_matrices=False)[0]
        kept = n * ((axes.T @ links) ** 2).sum(axis=1) > chdtri(others.sum() + width, 1e-3)
        kept[0] = True
        bases.append(axes[:, kept][:, :MAX_WIDTH])
    return bases
