"""Evidence from sites or periods: which columns keep their link with the label in all of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from stablelearn._core.arrays import class_indicators, effective_size, reciprocal
from stablelearn._core.blocks import Block
from stablelearn._roles.scores import Moments
from stablelearn._roles.variates import Variates
from stablelearn._tables.target import Target

ENVIRONMENT_ROWS = 50_000
MAX_ENVIRONMENTS, MIN_ROWS = 32, 20
# Slopes that differ by less than the first share of their size count as equal; by the second, as broken.
SPREAD = (0.1, 0.3)


def environment_codes(values: np.ndarray) -> np.ndarray:
    """Each row's environment, commonest first. Gaps, and environments too small or too many, share one."""
    counts = pd.Series(values).value_counts()
    kept = counts.index[counts >= MIN_ROWS][: MAX_ENVIRONMENTS - 1]
    codes = np.unique(kept.get_indexer(values) % (len(kept) + 1), return_inverse=True)[1]
    if not codes.any():
        raise ValueError(
            f"environment must tell two or more sites or periods apart, with {MIN_ROWS} rows in each. "
            "Group its values, or leave it out."
        )
    return codes


class Environments(NamedTuple):
    """The variables, with the environment as the last but one, and what it shows of each column.

    `varies` is the chance that a column's link with the label differs between environments. `vanishes` marks
    the columns whose link is only between environments, and gone within each.
    """

    variates: Variates
    varies: np.ndarray
    vanishes: np.ndarray

    @classmethod
    def of(cls, moments: Moments, target: Target, sample: Block, codes: np.ndarray) -> "Environments":
        Z, owner = moments.scores.transform(sample.X), moments.scores.owner
        root = len(moments.scores.columns)
        member = class_indicators(codes, codes.max() + 1, np.float32)
        features = np.hstack([Z, member.T, target.expand(sample.y, np.float32)])
        owner = np.r_[owner, np.full(len(member), root), np.full(target.n_predicted, root + 1)]
        n = effective_size(sample.weight)
        variates = Variates.of(np.cov(features, rowvar=False, aweights=sample.weight, ddof=0), owner, n)

        aligned = variates.aligned(np.arange(root))
        label = slice(variates.starts[-2], None)
        links = variates.correlation[label] @ aligned
        columns = features @ (variates.basis @ aligned)
        labels = features @ (variates.basis[:, label] @ (links * reciprocal(np.linalg.norm(links, axis=0))))
        varies, vanishes = _compare(columns, labels, member * (sample.weight * n / sample.weight.sum()))
        relevant = variates.linked[-1, :root]
        return cls(variates, varies * relevant, vanishes & relevant)


def _compare(x: np.ndarray, y: np.ndarray, member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each standardised pair x[:, j], y[:, j]: whether the link varies, and whether it vanishes."""
    sizes = member.sum(axis=1, keepdims=True)

    def within(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return member @ (a * b) - (member @ a) * (member @ b) * reciprocal(sizes)

    xx, yy, xy = within(x, x) + 1e-9, within(y, y) + 1e-9, within(x, y)
    n, weight = sizes.sum(), member.sum(axis=0)
    overall = np.abs(weight @ (x * y) / n - (weight @ x) * (weight @ y) / n**2)
    vanishes = np.abs(xy.sum(axis=0)) / n + 2 / np.sqrt(n) < 0.4 * overall + 1.5 / np.sqrt(n)

    def spread(given: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        slope, pooled = xy / given, xy.sum(axis=0) / given.sum(axis=0)
        noise = (np.maximum(outcome - slope * xy, 0) + 1) / np.maximum(sizes, 1)
        precision = given / noise
        mean = (precision * slope).sum(axis=0) / precision.sum(axis=0)
        excess = (precision * (slope - mean) ** 2).sum(axis=0) - chdtri(len(sizes) - 1, 1e-3 / x.shape[1])
        return np.sqrt(np.maximum(excess, 0) / precision.sum(axis=0)) / (np.abs(pooled) + 0.02)

    # A cause that merely moves changes one of the two slopes, and a shift in the label changes the other.
    least = np.minimum(spread(xx, yy), spread(yy, xx))
    return np.clip((least - SPREAD[0]) / (SPREAD[1] - SPREAD[0]), 0, 1), vanishes


def independence_weights(sample: Block, codes: np.ndarray) -> np.ndarray:
    """Factors on the weights that give every environment the same mix of the strata `sample.y`."""
    table = np.zeros((codes.max() + 1, sample.y.max() + 1))
    np.add.at(table, (codes, sample.y), sample.weight)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    factors = np.minimum(expected * reciprocal(table), 10)
    return (factors * table.sum(axis=0) * reciprocal((factors * table).sum(axis=0)))[codes, sample.y]
