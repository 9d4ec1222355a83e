"""The losses that learners minimise, as functions of margins of shape (n_outputs, n_rows).

A margin is a learner's raw output, such as a log odds. The arithmetic follows the array API.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from stablelearn._core.arrays import class_indicators, namespace
from stablelearn._core.types import Array

# What a probability of exactly 0, as a forest may give, counts as where its logarithm is needed.
IMPOSSIBLE = 1e-6


class Derivatives(NamedTuple):
    """Each row's loss, of shape (n_rows,), and its gradient and the fitted mean, shaped as the margins."""

    losses: Array
    gradient: Array
    fitted: Array


class Loss(ABC):
    """What the linear solver and the trees need to know about the label."""

    n_outputs: int
    # The second derivative at a typical row, which scales the steps of a first-order solver.
    typical_curvature: float

    @property
    @abstractmethod
    def lightgbm_objective(self) -> dict[str, str | int]:
        """The same loss, as LightGBM's settings."""

    @abstractmethod
    def inverse_link(self, margins: Array) -> Array:
        """Predictions of shape (n_rows, n_predicted), from margins."""

    def link(self, predictions: Array) -> Array:
        """Margins that give these predictions, in the predictions' own shape."""
        return predictions

    def contrast(self, predictions: Array, typical: Array, chosen: Array) -> tuple[Array, Array]:
        """The figure that a row's reasons add up to, and its slope by the row's `link`.

        The figure is about column `chosen[i]` of row i's prediction, and the slope is its mean on the way
        there from the `typical` prediction. They have the shapes (n_rows,) and (n_rows, n_predicted).
        """
        return predictions[np.arange(len(chosen)), chosen], np.eye(predictions.shape[1])[chosen]

    @abstractmethod
    def derivatives(self, margins: Array, y: Array) -> Derivatives:
        """The loss of margins against encoded labels of shape (n_rows,)."""

    @abstractmethod
    def hessian(self, X: Array, fitted: Array, weights: Array) -> Array:
        """The weighted Hessian by `coef.ravel()`, where the margins are `coef @ X.T`."""

    def mean(self, margins: Array, y: Array, weights: Array) -> float:
        return float(np.average(self.derivatives(margins, y).losses, weights=weights))


@dataclass(frozen=True)
class LogLoss(Loss):
    """The negative log probability of the true class. Two classes have one output, and more have one each."""

    n_outputs: int
    typical_curvature = 0.1

    @property
    def lightgbm_objective(self) -> dict[str, str | int]:
        return {"objective": "binary" if self.n_outputs == 1 else "multiclass", "num_class": self.n_outputs}

    def inverse_link(self, margins: Array) -> Array:
        return _softmax(margins)[0].T

    def link(self, predictions: Array) -> Array:
        return np.log(np.where(predictions > 0, predictions, IMPOSSIBLE))

    def contrast(self, predictions: Array, typical: Array, chosen: Array) -> tuple[Array, Array]:
        """The log odds of the chosen class against all the others."""
        logs, is_chosen = self.link(predictions), chosen[:, None] == np.arange(predictions.shape[1])
        others = np.where(is_chosen, -np.inf, logs)
        start, middle, end = (softmax(others * t + self.link(typical) * (1 - t), 1) for t in (1e-9, 0.5, 1))
        # Simpson's rule.
        return logs[is_chosen] - logsumexp(others, axis=1), is_chosen - (start + 4 * middle + end) / 6

    def derivatives(self, margins: Array, y: Array) -> Derivatives:
        chance, log_chance = _softmax(margins)
        truth = class_indicators(y, chance.shape[0])
        losses = -namespace(truth).sum(truth * log_chance, axis=0)
        fitted = chance[-self.n_outputs :, :]
        return Derivatives(losses, fitted - truth[-self.n_outputs :, :], fitted)

    def hessian(self, X: Array, fitted: Array, weights: Array) -> Array:
        xp, width = namespace(X), X.shape[1]

        def own_block(output: int) -> Array:
            return _gram(X * xp.sqrt(weights * fitted[output, :] * (1 - fitted[output, :]))[:, None])

        if self.n_outputs == 1:
            return own_block(0)
        spread = (fitted * xp.sqrt(weights)).T[:, :, None] * X[:, None, :]
        hessian = -_gram(xp.reshape(spread, (X.shape[0], -1)))
        for output in range(self.n_outputs):
            own = slice(output * width, (output + 1) * width)
            hessian[own, own] = own_block(output)
        return hessian


def _softmax(margins: Array) -> tuple[Array, Array]:
    """Each class's probability and its logarithm, of shape (n_classes, n_rows)."""
    xp = namespace(margins)
    if margins.shape[0] == 1:
        margins = xp.concat([xp.zeros_like(margins), margins], axis=0)
    margins = margins - xp.max(margins, axis=0)
    odds = xp.exp(margins)
    total = xp.sum(odds, axis=0)
    return odds / total, margins - xp.log(total)


def _gram(X: Array) -> Array:
    return X.T @ X
