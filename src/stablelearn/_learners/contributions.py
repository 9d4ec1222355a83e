"""Contributions of learners that are built from others, and the last step that makes a row's add up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from stablelearn._core.arrays import beside, reciprocal, to_host
from stablelearn._core.losses import Loss
from stablelearn._core.types import Array, Matrix
from stablelearn._learners import Learner

Predict: TypeAlias = Callable[[Matrix], Array]


class Predictor(NamedTuple):
    """Any two functions as a `Learner`."""

    predict: Predict
    contributions: Callable[[Matrix, Array], Array]


def times_odds(probabilities: Array, factors: Array) -> Array:
    odds = probabilities * factors
    return odds / odds.sum(axis=-1, keepdims=True)


def reweighted(learner: Learner, factors: Array | None) -> Learner:
    """The learner with each class's odds multiplied by its factor, which moves only the constant."""
    if factors is None:
        return learner

    def predict(encoded: Matrix) -> Array:
        return beside(times_odds(to_host(learner.predict(encoded)), factors), encoded)

    return Predictor(predict, learner.contributions)


@dataclass(frozen=True)
class Mixture:
    """A prediction that lies among those of some learners, each given the rows or a version of them.

    `build(wrap)` is its function, with `wrap(learner)` in place of each learner. It reads no `ignored`
    column.
    """

    build: Callable[[Callable[[Learner], Learner]], Predict]
    loss: Loss
    ignored: Array
    predict: Predict

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        """The learners' contributions, with the weights by which their margins average to the mixture's."""
        calls, figures = [], []

        def figure(predictions: Array) -> Array:
            return np.einsum("ij,ij->i", self.loss.link(predictions), direction)

        def watched(learner: Learner) -> Learner:
            def predict(rows: Matrix) -> Array:
                calls.append((learner, rows))
                figures.append(figure(predictions := learner.predict(rows)))
                return predictions

            return Predictor(predict, learner.contributions)

        mixed, mean = figure(self.build(watched)(encoded)), np.mean(figures, axis=0)
        # Of all such weights these are the most even. Two learners leave no choice.
        apart = figures - mean
        weights = (1 / len(calls) + (mixed - mean) * apart / ((apart**2).sum(axis=0) + 1e-18)).clip(0)
        values = np.zeros(encoded.shape)
        for (learner, rows), weight in zip(calls, weights / weights.sum(axis=0), strict=True):
            values += learner.contributions(rows, direction * weight[:, None])
        values[:, self.ignored] = 0
        return values


class Explainer:
    """Contributions that add up, with a constant, to `Loss.contrast` of a learner's prediction.

    The constant is found at the encoded row `typical`. What mixing or several classes leave over in any other
    row is shared among its contributions by their size, so a column that is not read gets none.
    """

    def __init__(self, learner: Learner, loss: Loss, typical: Array) -> None:
        self._learner, self._loss, self._typical = learner, loss, typical[None]
        self._usual = to_host(learner.predict(self._typical))
        self.constants: dict[int, float] = {}

    def __call__(self, encoded: Matrix, choice: int | None) -> Array:
        """For the column `choice` of the prediction, or else for each row's largest."""
        predictions = self._learner.predict(encoded)
        chosen = predictions.argmax(axis=1) if choice is None else np.full(len(predictions), choice)
        values, left_over = self._split(encoded, predictions, chosen)
        distinct, position = np.unique(chosen, return_inverse=True)
        left_over -= np.array([self.constant(k) for k in distinct.tolist()])[position]
        sizes = np.abs(values)
        return values + sizes * (left_over * reciprocal(sizes.sum(axis=1)))[:, None]

    def constant(self, choice: int) -> float:
        if choice not in self.constants:
            self.constants[choice] = float(self._split(self._typical, self._usual, np.array([choice]))[1][0])
        return self.constants[choice]

    def _split(self, encoded: Matrix, predictions: Array, chosen: Array) -> tuple[Array, Array]:
        figures, direction = self._loss.contrast(predictions, self._usual, chosen)
        values = self._learner.contributions(encoded, direction)
        return values, figures - values.sum(axis=1)
