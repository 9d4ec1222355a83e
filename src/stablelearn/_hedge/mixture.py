"""The stable model's learners, and how their predictions are mixed at each robustness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from stablelearn._core.losses import Loss
from stablelearn._core.types import Array, Matrix
from stablelearn._learners import Learner

ORDINARY, HEDGED, TRUSTED = range(3)


@dataclass(frozen=True)
class Hedge:
    """Up to three learners. One that is None would be the same as the one before it.

    `ordinary` expects nothing to break, `hedged` expects suspects to break one by one, and `trusted` expects
    them all to. At the default robustness the last has the `mixture_weight`, and `hedged` has the rest.

    `breaking` is each column's probability of being one whose link with the label can break, and `is_trusted`
    marks those that are read at a robustness of 1. `importances`, of shape (3, n_columns), is each learner's
    permutation importance. `losses` are those of the first and the last, at their errors on held-out rows.
    """

    ordinary: Learner
    hedged: Learner | None
    trusted: Learner | None
    breaking: Array
    is_trusted: Array
    base_rate: Array
    mixture_weight: float
    importances: Array
    losses: tuple[Loss, ...]

    def wrapped(self, wrap: Callable[[Learner], Learner]) -> Self:
        """The same mixture of `wrap(learner)`."""
        hedged, trusted = (None if each is None else wrap(each) for each in (self.hedged, self.trusted))
        return replace(self, ordinary=wrap(self.ordinary), hedged=hedged, trusted=trusted)

    def importances_at(self, robustness: float) -> Array:
        hedged, trusted = self._weights(robustness)
        return np.array([(1 - trusted) * (1 - hedged), (1 - trusted) * hedged, trusted]) @ self.importances

    def predict(self, encoded: Matrix, robustness: float) -> Array:
        return self.predict_path(encoded, [robustness])[0]

    def predict_path(self, encoded: Matrix, levels: Sequence[float]) -> list[Array]:
        """The predictions at several levels of robustness. Each learner runs once at most."""

        @cache
        def of(position: int) -> Array:
            learner = (self.ordinary, self.hedged, self.trusted)[position]
            return of(position - 1) if learner is None else learner.predict(encoded)

        def mixed(hedged: float, trusted: float) -> Array:
            if trusted == 1:
                return of(TRUSTED)
            first = of(HEDGED) if hedged == 1 else of(ORDINARY)
            if 0 < hedged < 1:
                first = first + hedged * (of(HEDGED) - first)
            return mix(first, of(TRUSTED), self.base_rate, trusted, self.losses) if trusted else first

        return [mixed(*self._weights(level)) for level in levels]

    def _weights(self, robustness: float) -> tuple[float, float]:
        """The hedged learner's weight against the ordinary one, and the trusted one's against both."""
        towards = self.mixture_weight * robustness
        trusted = towards / (towards + (1 - self.mixture_weight) * (1 - robustness))
        return min(2 * robustness, 1), 0 if self.trusted is None else trusted


def mix(intact: Array, trusted: Array, base_rate: Array, weight: float, losses: tuple[Loss, ...]) -> Array:
    """The Bayes prediction if all suspect columns were set at random with the prior probability `weight`.

    A row whose suspects contradict its causes is likelier to be such a row. If suspects and causes are
    independent given the label, that likelihood ratio follows from the two predictions alone.
    """
    odds = weight * losses[0].independence_ratio(intact, trusted, base_rate, losses[1])
    return intact + (odds / (odds + 1 - weight))[:, None] * (trusted - intact)
