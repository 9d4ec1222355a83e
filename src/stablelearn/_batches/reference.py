"""What a model remembers of its training rows, so that it can judge a batch. It holds no row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stablelearn._batches.evidence import MAX_ROWS
from stablelearn._batches.marginals import Marginal, sorted_values
from stablelearn._core.arrays import reciprocal, to_dense
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.types import Array
from stablelearn._roles.findings import Findings
from stablelearn._roles.scores import MAX_SEARCHED, Moments, Scores, sum_moments
from stablelearn._roles.variates import RIDGE
from stablelearn._tables.design import GAP, VALUE, Design
from stablelearn._tables.quantiles import anonymous_order_statistics
from stablelearn._tables.schema import Schema
from stablelearn._tables.training import ONE_CLASS, TrainingSet

SURE_CAUSE, SUSPECT = 0.75, 0.3
# A model without roles summarises at most this many rows and cells, and no label with more classes.
CHEAP_ROWS, CHEAP_CELLS, CHEAP_CLASSES = 5000, 2**19, 64


@dataclass(frozen=True)
class Roles:
    """Each summarised column's probability of being a `cause` of the label, and of `breaking` from it.

    A row (a, b) of `follows` says that the suspect b is tied to the label through column a.
    """

    cause: Array
    breaking: Array
    follows: Array

    @classmethod
    def of(cls, found: Findings, breaking: Array) -> Self:
        return cls(found.cause, breaking, np.argwhere((found.path > 0.5) & (breaking > 0.5)))

    @classmethod
    def unknown(cls, n_columns: int) -> Self:
        return cls(np.zeros(n_columns), np.zeros(n_columns), np.zeros((0, 2), dtype=int))

    @property
    def is_cause(self) -> Array:
        return self.cause >= SURE_CAUSE

    @property
    def is_suspect(self) -> Array:
        return self.breaking > SUSPECT


@dataclass(frozen=True)
class Reference:
    """Summaries of the input columns `columns`. Arrays, and the keys of `marginals`, follow that order.

    `relevance` is the share of the label's variance that a column explains alone, and `gaps` its share of
    gaps. `ends`, of shape (n_columns, 2), has the two values of a column that has only two.
    """

    moments: Moments
    roles: Roles
    relevance: Array
    ends: Array
    gaps: Array
    marginals: dict[int, Marginal]

    @classmethod
    def of(cls, moments: Moments, sample: Block, schema: Schema, roles: Roles) -> Self:
        scores = moments.scores
        X = np.asfortranarray(to_dense(sample.X[:, scores.columns]))
        marginals, ends = {}, np.tile([0.0, 1.0], (X.shape[1], 1))
        for j in np.flatnonzero(schema.n_levels[scores.columns] == 0).tolist():
            marginals[j] = Marginal.of(ranked := sorted_values(X[:, j]))
            if j not in scores.curves and ranked.size:
                ends[j] = anonymous_order_statistics(ranked, np.array([0, -1]))
        C, size = moments.covariance, len(scores.owner)
        mean_squares = (np.diag(C) + moments.mean**2)[size:]
        explained = C[:size, size:] ** 2 @ reciprocal(mean_squares) * reciprocal(np.diag(C)[:size])
        relevance = np.bincount(scores.owner, explained - 1 / moments.n)
        return cls(moments, roles, relevance, ends, np.isnan(X).mean(axis=0), marginals)

    @classmethod
    def with_roles(cls, training: TrainingSet, found: Findings, breaking: Array) -> Self:
        sample = _distinct_sample(training, 2 * MAX_ROWS)
        return cls.of(found.moments, sample, training.schema, Roles.of(found, breaking))

    @classmethod
    def without_roles(cls, training: TrainingSet) -> Self:
        schema, target = training.schema, training.target
        size = min(CHEAP_ROWS, CHEAP_CELLS // min(len(schema.names), MAX_SEARCHED))
        sample = _distinct_sample(training, size)
        if not (schema.used.any() and len(sample.y)):
            return cls.of_nothing()
        if target.n_strata > CHEAP_CLASSES:
            target, sample = ONE_CLASS, sample._replace(y=np.zeros(len(sample.y), dtype=int))
        moments = sum_moments(Rows(sample), schema, target, np.zeros(0, dtype=int))
        return cls.of(moments, sample, schema, Roles.unknown(len(moments.scores.columns)))

    @classmethod
    def of_nothing(cls) -> Self:
        positions, values = np.zeros(0, dtype=int), np.zeros(0)
        scores = Scores(positions, {}, Design.unbounded(positions, positions, values, values), positions)
        moments = Moments(scores, np.ones(1), np.zeros((1, 1)), 1.0)
        return cls(moments, Roles.unknown(0), values, np.zeros((0, 2)), values, {})

    @property
    def columns(self) -> Array:
        return self.moments.scores.columns

    @property
    def base_rate(self) -> Array:
        return self.moments.mean[len(self.scores.owner) :]

    @cached_property
    def scores(self) -> Scores:
        """The features of a matrix that holds the summarised columns alone."""
        return replace(self.moments.scores, columns=np.arange(len(self.columns)))

    @cached_property
    def variety(self) -> Array:
        """The share of rows in which each feature is not at its commonest value; 0 for one to pass over."""
        scores = self.scores
        design, owner = scores.design, scores.owner
        level = np.r_[design.level, np.full(len(scores.squared), VALUE)]
        variance, varying = np.diag(self.moments.covariance)[: len(owner)], 1 - self.gaps
        for a in np.flatnonzero(design.level == VALUE):
            j = owner[a]
            if j not in scores.curves:
                varying[j] *= reciprocal(design.inverse_scale[a] * np.ptp(self.ends[j])) ** 2
            elif j in self.marginals:
                varying[j] *= 1 - self.marginals[j].shares[:1].sum()
        # A category's commonest level is implied by the others.
        return np.where(level >= 0, variance, varying[owner]) * (
            (level != GAP) & (level != 0) & (variance > 1e-9)
        )

    def curve(self, position: int) -> tuple[Array, Array]:
        """The knots of a column of numbers, and the standardised score at each."""
        design = self.scores.design
        own = np.flatnonzero((design.source == position) & (design.level == VALUE))[0]
        knots, heights = self.scores.curves.get(position, (self.ends[position],) * 2)
        return knots, (heights - design.center[own]) * design.inverse_scale[own]

    def level_shares(self, position: int) -> Array:
        """The share of the rows in each of a category's commonest levels, by code."""
        design = self.scores.design
        own = design.source == position
        if (is_level := own & (design.level >= 0)).any():
            return design.center[is_level]
        second = design.center[own][0]
        return np.array([1 - second, second]) * (1 - self.gaps[position])

    def unexplained(self, read: Array) -> float:
        """The label's variance that a linear model leaves, if it reads the summarised columns of a mask."""
        C, size, n = self.moments.covariance, len(self.scores.owner), self.moments.n
        at = np.flatnonzero(read[self.scores.owner])
        coef = np.linalg.solve(C[np.ix_(at, at)] + RIDGE * np.eye(len(at)), C[at, size:])
        total = np.trace(C[size:, size:])
        return float(min((total - (coef * C[at, size:]).sum()) * (n + len(at)) / max(n - len(at), 1), total))

    def spoiled_by(self, manipulated: Array) -> Array:
        """The input columns that say nothing reliable once those at the positions `manipulated` are set."""
        follows, is_cause = self.roles.follows, self.roles.is_cause
        named = np.isin(self.columns, manipulated) & ~is_cause
        downstream = self.columns[follows[named[follows[:, 0]], 1]]
        return np.union1d(np.setdiff1d(manipulated, self.columns[is_cause]), downstream)


def _distinct_sample(training: TrainingSet, size: int) -> Block:
    """Copies of one row are merged, or their values would pass for common ones."""
    sample = training.rows.sample(size)
    if not sample.weight.all():
        sample = sample.take(np.flatnonzero(sample.weight))
    few = TrainingSet(training.schema, training.target, Rows(sample))
    return few.distinct().rows.whole if len(sample.y) else sample
