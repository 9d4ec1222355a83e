"""The one pass over the rows: turn columns into scores, and sum their covariance with the label."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from stablelearn._core.arrays import class_indicators, reciprocal, to_dense
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.types import Array
from stablelearn._tables.design import GAP, VALUE, Design
from stablelearn._tables.quantiles import anonymous_order_statistics
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Target

MAX_SEARCHED = 256
# Each category gets at most MAX_INDICATORS, and fewer if all together would pass SHARED_INDICATORS.
MAX_INDICATORS, SHARED_INDICATORS = 16, 768
MAX_SQUARED = 64
KNOTS = 32
KNOT_ROWS = 20_000
# On fewer cells than this, NumPy interpolates in a millisecond, and compiling the kernel would not pay.
COMPILED_CELLS = 2**15


@dataclass(frozen=True)
class Scores:
    """Features of the input columns `columns`, whose covariance shows how those depend on each other.

    A number gives its normal score, which ignores outliers and units, and a category gives its indicators.
    The features listed in `squared` appear again, squared, to show links that rise and then fall.
    """

    columns: np.ndarray
    curves: dict[int, np.ndarray]
    design: Design
    squared: np.ndarray

    @classmethod
    def fit(cls, sample: Block, schema: Schema, columns: np.ndarray) -> "Scores":
        X = _dense(sample.X, columns)
        numbers = np.flatnonzero(schema.n_levels[columns] == 0)
        curves = {int(j): curve for j in numbers if (curve := _normal_curve(X[:, j])) is not None}
        n_levels = schema.n_levels[columns]
        indicators = np.clip(SHARED_INDICATORS // max((n_levels > 2).sum(), 1), 3, MAX_INDICATORS)
        design = Design.fit(sample._replace(X=_follow(curves, X)), n_levels, max_indicators=int(indicators))
        squared = np.flatnonzero(np.isin(design.source, list(curves)) & (design.level == VALUE))
        return cls(columns, curves, design, squared if len(squared) <= MAX_SQUARED else squared[:0])

    @property
    def owner(self) -> np.ndarray:
        """Each feature's position in `columns`."""
        return np.concatenate([self.design.source, self.design.source[self.squared]])

    @property
    def is_drawn(self) -> np.ndarray:
        """Whether each feature is a value or a level, rather than a square or a mark of gaps."""
        return np.r_[self.design.level != GAP, np.zeros(len(self.squared), dtype=bool)]

    def transform(self, encoded: Any) -> np.ndarray:
        Z = self.design.transform(_follow(self.curves, _dense(encoded, self.columns)))
        return np.hstack([Z, Z[:, self.squared] ** 2 - 1]) if self.squared.size else Z


def _dense(encoded: Any, columns: np.ndarray) -> np.ndarray:
    return np.asfortranarray(to_dense(encoded[:, columns]))


def _normal_curve(values: np.ndarray) -> np.ndarray | None:
    """Knots (values above, normal scores below) of a column with more than two values."""
    ranked = np.sort(values[~np.isnan(values)])
    if np.count_nonzero(np.diff(ranked)) < 2:
        return None
    # Taken from both ends alike, so that negating a column negates its scores.
    low = (np.linspace(0, 1, KNOTS // 2) ** 2 * (len(ranked) - 1) / 2).astype(int)
    knots = np.unique(anonymous_order_statistics(ranked, np.r_[low, -1 - low]))
    middle_rank = (ranked.searchsorted(knots, "left") + ranked.searchsorted(knots, "right")) / 2
    return np.array([knots, ndtri(middle_rank / len(ranked))]) if len(knots) > 2 else None


def _follow(curves: dict[int, np.ndarray], X: np.ndarray) -> np.ndarray:
    for j, (knots, scores) in curves.items():
        if X.size < COMPILED_CELLS:
            X[:, j] = np.interp(X[:, j], knots, scores)
        else:
            from stablelearn._roles.curves import interpolate

            interpolate(X[:, j], knots, scores)
    return X


@dataclass(frozen=True)
class Moments:
    """Mean and covariance of the scores, followed by the expanded label, over `n` effective rows."""

    scores: Scores
    mean: np.ndarray
    covariance: np.ndarray
    n: float

    @property
    def owner(self) -> np.ndarray:
        """Each feature's variable: its column's place among those searched, or the next for the label."""
        columns = self.scores.owner
        return np.r_[columns, np.full(len(self.mean) - len(columns), len(self.scores.columns))]

    def without(self, columns: Array) -> "Moments":
        """The moments if the searched columns of a mask were constant."""
        design, is_kept = self.scores.design, ~np.r_[columns, False][self.owner]
        blind = replace(design, inverse_scale=design.inverse_scale * ~columns[design.source])
        covariance = self.covariance * np.outer(is_kept, is_kept)
        return replace(self, scores=replace(self.scores, design=blind), covariance=covariance)


def _products(block: Block, scores: Scores, target: Target) -> tuple:
    root = np.sqrt(block.weight).astype(np.float32)[:, None]
    Z = np.hstack([scores.transform(block.X), target.expand(block.y, np.float32)])
    Z *= root
    return (
        block.weight.sum(),
        block.weight @ block.weight,
        (root[:, 0] @ Z).astype(float),
        (Z.T @ Z).astype(float),
    )


def _class_sums(block: Block, design: Design, target: Target) -> tuple:
    member = (class_indicators(target.strata(block.y), target.n_strata) * block.weight).T.astype(np.float32)
    return member.sum(axis=0, dtype=float), (design.transform(block.X).T @ member).astype(float)


def _strongest(rows: Rows, schema: Schema, target: Target) -> np.ndarray:
    """The MAX_SEARCHED columns whose means differ most between the label's strata."""
    design = Design.fit(rows.overview(), schema.n_levels, schema.used, MAX_INDICATORS)
    sizes, sums = rows.sum(_class_sums, design, target)
    between = (sums**2 * reciprocal(sizes)).sum(axis=1) - sums.sum(axis=1) ** 2 / sizes.sum()
    strength = np.bincount(design.source, between, minlength=len(schema.used))
    return np.sort(np.argsort(-np.where(schema.used, strength, -1), kind="stable")[:MAX_SEARCHED])


def sum_moments(rows: Rows, schema: Schema, target: Target, named: np.ndarray) -> Moments:
    """Everything that the role search needs to know about the rows. Screening spares the `named` columns."""
    schema.require_a_column(rows.n_rows)
    columns = np.flatnonzero(schema.used)
    if len(columns) > MAX_SEARCHED:
        columns = np.union1d(_strongest(rows, schema, target), named[schema.used[named]][:MAX_SEARCHED])
    scores = Scores.fit(rows.sample(KNOT_ROWS), schema, columns)
    total, squares, sums, products = rows.sum(_products, scores, target)
    mean = sums / total
    return Moments(scores, mean, products / total - np.outer(mean, mean), total**2 / squares)
