"""A fitted model of any kind, as `check` and `adapt` see it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stablelearn._batches.reference import Reference
from stablelearn._core.types import Array, Matrix
from stablelearn._tables.outliers import without_wild_values
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Target


@dataclass(frozen=True)
class Hedging:
    """The stable model's settings. Arrays are by input column.

    `untrusted` marks the columns that a robustness of 1 does not read, and `stable` and `unstable` those that
    the user named. `importances` are the ordinary learner's.
    """

    robustness: float
    importances: Array
    untrusted: Array
    stable: Array
    unstable: Array


@dataclass(frozen=True)
class Fitted:
    """`predict(encoded, robustness)` is the unadapted prediction. A model without `hedging` has only one."""

    schema: Schema
    target: Target
    reference: Reference
    predict: Callable[[Matrix, float], Array]
    hedging: Hedging | None = None

    @property
    def distrusted(self) -> Array:
        """The input columns that the user has ruled out, however well a new link could be learned."""
        if (hedging := self.hedging) is None:
            return np.zeros(len(self.schema.names), dtype=bool)
        return hedging.unstable | (hedging.untrusted & (hedging.robustness == 1))

    def tamed(self, encoded: Matrix) -> Matrix:
        """Rows as the model sees them: a value far outside the training range is a gap."""
        return encoded if self.schema.bounds is None else without_wild_values(encoded, self.schema.bounds)[0]

    def name(self, position: int) -> str:
        """A summarised column's name, for a sentence."""
        name = self.schema.names[self.reference.columns[position]]
        return repr(str(name)) if isinstance(name, str) else f"column {name}"
