"""What a model remembers of its training rows, so that it can judge a batch. It holds no row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stablelearn._core.arrays import to_dense
from stablelearn._core.blocks import Block
from stablelearn._hedge.trust import REDUNDANT, has_anchor, suspicion
from stablelearn._roles.findings import Findings
from stablelearn._roles.nodes import Nodes
from stablelearn._roles.scores import Moments, Scores
from stablelearn._roles.table import SURE

# Directions are cut off at this many deviations, or a batch that lacks a rare level would raise alarms.
CLIP = 4


@dataclass(frozen=True)
class Spread:
    """The mean and covariance of the nodes' directions over `n` rows."""

    mean: np.ndarray
    covariance: np.ndarray
    n: int

    @classmethod
    def of(cls, encoded: Any, scores: Scores, nodes: Nodes) -> "Spread":
        Z = scores.transform(encoded)
        directions = Z @ nodes.basis[: Z.shape[1], : nodes.starts[-2]].astype(np.float32)
        mean = directions.clip(-CLIP, CLIP, out=directions).mean(axis=0, dtype=float)
        directions -= mean.astype(np.float32)
        return cls(mean, (directions.T @ directions).astype(float) / len(Z), len(Z))


@dataclass(frozen=True)
class Reference:
    """Summaries of the searched columns, `moments.scores.columns`; arrays follow that order.

    `cause` and `suspicion` are probabilities, and `explained` the share of a column's variance that the other
    predictors explain. `ends` has each column's least and greatest value, and `gaps` its share of gaps.
    A row (a, b) of `follows` says that the suspect b is tied to the label through column a.
    `has_anchor` says that some column could be a cause.
    """

    moments: Moments
    nodes: Nodes
    spread: Spread
    cause: np.ndarray
    suspicion: np.ndarray
    explained: np.ndarray
    ends: np.ndarray
    gaps: np.ndarray
    follows: np.ndarray
    has_anchor: bool

    @classmethod
    def of(cls, found: Findings, sample: Block) -> "Reference":
        moments, chance = found.moments, suspicion(found)
        X = to_dense(sample.X[:, found.columns])
        return cls(
            moments=moments,
            nodes=found.nodes,
            spread=Spread.of(sample.X, moments.scores, found.nodes),
            cause=np.where((found.explained > REDUNDANT) & ~found.stable, found.cause / 2, found.cause),
            suspicion=chance,
            explained=found.explained,
            ends=np.nan_to_num(np.c_[np.fmin.reduce(X), np.fmax.reduce(X)]),
            gaps=np.isnan(X).mean(axis=0),
            follows=np.argwhere((found.path > 0.5) & (chance > 0.5) & (found.direct < 0.5)),
            has_anchor=has_anchor(found),
        )

    @property
    def columns(self) -> np.ndarray:
        return self.moments.scores.columns

    @property
    def is_cause(self) -> np.ndarray:
        return self.cause >= SURE

    def spoiled_by(self, manipulated: np.ndarray) -> np.ndarray:
        """The input columns that say nothing reliable once those at the positions `manipulated` are set."""
        named = np.isin(self.columns, manipulated) & ~self.is_cause
        downstream = self.columns[self.follows[named[self.follows[:, 0]], 1]]
        return np.union1d(np.setdiff1d(manipulated, self.columns[self.is_cause]), downstream)
