"""The losses that learners minimise, as functions of margins of shape (n_outputs, n_rows).

A margin is a learner's raw output, such as a log odds. The arithmetic follows the array API.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from stablelearn._core.arrays import cast, class_indicators, namespace
from stablelearn._core.types import Array

# What a probability of exactly 0, as a forest may give, counts as where its logarithm is needed.
IMPOSSIBLE = 1e-6
# No prediction of a standardised quantity counts as having a smaller squared error than this.
LEAST_NOISE = 1e-6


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
    # Whether predictions have no bounds, so that a trend should go on past the training rows.
    is_unbounded: bool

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

    def with_noise(self, squared_error: float) -> Self:
        """The loss as a log likelihood, for predictions with this mean squared error.

        Probabilities say how sure they are themselves, and so need no change.
        """
        return self

    # The rest is for correcting predictions. There, margins have the predictions' own shape.

    def centred(self, margins: Array) -> Array:
        """Margins without the part that changes no prediction."""
        return margins

    def margins_of(self, predictions: Array) -> Array:
        return predictions

    def predictions_of(self, margins: Array) -> Array:
        return margins

    @abstractmethod
    def variances(self, predictions: Array) -> Array:
        """The label's variance given each prediction, in the predictions' shape."""

    @abstractmethod
    def covariance(self, predictions: Array) -> Array:
        """The mean of its covariance, of shape (n_predicted, n_predicted)."""

    @abstractmethod
    def mean_slope(self, predictions: Array) -> Array:
        """The derivative of the mean prediction by a constant that is added to the margins."""

    @abstractmethod
    def with_evidence(self, information: Array) -> tuple[float, float, Array]:
        """Bayes' rule for a Gaussian likelihood, `exp(score @ label - label @ information @ label / 2)`.

        The new margins are `a * margins + b * score + c`, and this returns a, b and c.
        """

    @abstractmethod
    def independence_ratio(self, intact: Array, trusted: Array, base_rate: Array, of_trusted: Self) -> Array:
        """For each row, the mean of p(y | all columns) / p(y | trusted columns) over the `base_rate` of y.

        This is the loss of the predictions `intact`, and `of_trusted` that of the others.
        """


@dataclass(frozen=True)
class LogLoss(Loss):
    """The negative log probability of the true class. Two classes have one output, and more have one each."""

    n_outputs: int
    typical_curvature, is_unbounded = 0.1, False

    @property
    def lightgbm_objective(self) -> dict[str, str | int]:
        return {"objective": "binary" if self.n_outputs == 1 else "multiclass", "num_class": self.n_outputs}

    def inverse_link(self, margins: Array) -> Array:
        if margins.shape[0] == 1:
            xp = namespace(margins)
            margins = xp.concat([xp.zeros_like(margins), margins], axis=0)
        odds, total, _ = _odds(margins)
        return (odds / total).T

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
        xp = namespace(margins)
        if self.n_outputs == 1:
            # The odds of the less likely class cannot overflow.
            truth, odds = cast(y, np.float64), xp.exp(-xp.abs(margins))
            is_likelier = cast(margins > 0, np.float64)
            fitted = xp.maximum(is_likelier, odds) / (1 + odds)
            return Derivatives(
                (xp.log1p(odds) + (is_likelier - truth) * margins)[0, :], fitted - truth, fitted
            )
        (odds, total, margins), truth = _odds(margins), class_indicators(y, self.n_outputs)
        fitted = odds / total
        return Derivatives(xp.log(total) - xp.sum(truth * margins, axis=0), fitted - truth, fitted)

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

    def centred(self, margins: Array) -> Array:
        return margins - margins.mean(axis=1, keepdims=True)

    def margins_of(self, predictions: Array) -> Array:
        return self.centred(np.log(predictions.clip(1e-7), order="F"))

    def predictions_of(self, margins: Array) -> Array:
        # NumPy sums a few classes ten times as fast when each class's rows lie together.
        return softmax(np.asfortranarray(margins), axis=1)

    def variances(self, predictions: Array) -> Array:
        return predictions * (1 - predictions)

    def covariance(self, predictions: Array) -> Array:
        return np.diag(predictions.mean(axis=0)) - predictions.T @ predictions / len(predictions)

    def mean_slope(self, predictions: Array) -> Array:
        return self.covariance(predictions)

    def with_evidence(self, information: Array) -> tuple[float, float, Array]:
        return 1, 1, -np.diag(information) / 2

    def independence_ratio(self, intact: Array, trusted: Array, base_rate: Array, of_trusted: Self) -> Array:
        return ((intact + IMPOSSIBLE) / (trusted + IMPOSSIBLE)) @ base_rate


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """The negative log density of a Gaussian error of variance `noise`, in a label of variance 1."""

    noise: float = 1.0
    n_outputs, typical_curvature, is_unbounded = 1, 1.0, True

    @property
    def lightgbm_objective(self) -> dict[str, str | int]:
        return {"objective": "l2"}

    def inverse_link(self, margins: Array) -> Array:
        return margins.T

    def derivatives(self, margins: Array, y: Array) -> Derivatives:
        errors = margins - y
        losses = (errors[0, :] ** 2 / self.noise + float(np.log(self.noise))) / 2
        return Derivatives(losses, errors / self.noise, margins)

    def hessian(self, X: Array, fitted: Array, weights: Array) -> Array:
        return _gram(X * namespace(X).sqrt(weights / self.noise)[:, None])

    def with_noise(self, squared_error: float) -> Self:
        return type(self)(max(float(squared_error), LEAST_NOISE))

    def variances(self, predictions: Array) -> Array:
        return np.full_like(predictions, self.noise)

    def covariance(self, predictions: Array) -> Array:
        return np.array([[self.noise]])

    def mean_slope(self, predictions: Array) -> Array:
        return np.ones((1, 1))

    def with_evidence(self, information: Array) -> tuple[float, float, Array]:
        kept = 1 / (1 + self.noise * max(information.item(), 0))
        return kept, kept * self.noise, np.zeros(1)

    def independence_ratio(self, intact: Array, trusted: Array, base_rate: Array, of_trusted: Self) -> Array:
        """A Gaussian integral. More columns are taken to predict no worse, or it might not converge."""
        first, second = intact[:, 0] - base_rate, trusted[:, 0] - base_rate
        sharp, broad = 1 / self.noise, 1 / max(of_trusted.noise, self.noise)
        precision, pull = sharp - broad + 1, sharp * first - broad * second
        twice_log = np.log(sharp / broad / precision) + pull**2 / precision
        # Past this, the ratio has settled the matter, and its exponential could overflow.
        return np.exp((twice_log - sharp * first**2 + broad * second**2).clip(max=100) / 2)


def _odds(margins: Array) -> tuple[Array, Array, Array]:
    """Each class's odds against the likeliest, of shape (n_classes, n_rows); their sum; their logarithms."""
    xp = namespace(margins)
    margins = margins - xp.max(margins, axis=0)
    odds = xp.exp(margins)
    return odds, xp.sum(odds, axis=0), margins


def _gram(X: Array) -> Array:
    return X.T @ X
