"""Ordinary supervised learning on encoded rows: the linear solver, boosted trees and their blend."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from stablelearn._core.blocks import Block
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.splits import Fold


class Learner(Protocol):
    """A fitted model of encoded rows."""

    def predict(self, encoded: Matrix) -> Array:
        """The target's predictions, of shape (n_rows, n_predicted)."""

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        """How far each cell moves a weighted sum of its row's margins, of the shape of `encoded`.

        `direction`, of shape (n_rows, n_predicted), has the weights; see `Loss.contrast`. A row's
        contributions add up to that sum less a constant: exactly where the margins are a sum of parts, and
        to first order where they are not.
        """


# Fits some rows on some of their columns. It also returns out-of-fold predictions for `held_rows(folds)`, or
# for the first of those rows.
Fitter: TypeAlias = Callable[[Block, Array, list[Fold]], tuple[Learner, Array]]
