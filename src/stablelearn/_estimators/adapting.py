"""The stable model, adapted afresh to each batch that it is given."""

import copy
from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._batches.explanation import Explanation
from stablelearn._core.types import Array, ColumnNames, Table
from stablelearn._estimators.hedged import HedgedModel
from stablelearn._estimators.stable import StableClassifier
from stablelearn._estimators.stable_regressor import StableRegressor
from stablelearn._tables.inputs import as_table


class Adapting(HedgedModel):
    """A stable model that adapts to each table that it predicts."""

    def predict(self, X: Table, manipulated: ColumnNames = None) -> np.ndarray:
        """Each row's prediction, after adapting to `X`."""
        return HedgedModel.predict(self._adapted_to(X), X, manipulated)

    def _batch_predictions(self, found: Explanation) -> Array:
        return HedgedModel._batch_predictions(self._adapted_to(found.raw), found)

    def _adapted_to(self, X: Table) -> Self:
        check_is_fitted(self)
        if self.adaptation_ is not None or as_table(X).shape[0] < MIN_ROWS:
            return self
        return copy.copy(self).adapt(X)


class AdaptingClassifier(Adapting, StableClassifier):
    """A `StableClassifier` that adapts to each table that it predicts. An audit calls it "stable with adapt".

    ``predict_proba(X)`` is a stable model's ``adapt(X).predict_proba(X)``, and leaves the model as it was.
    A row's prediction therefore depends on the other rows: pass a whole batch, and not a chosen part of it.
    A table of under 100 rows is predicted as fitted. After a call of `adapt`, that adaptation stands.
    """

    def predict_proba(self, X: Table, manipulated: ColumnNames = None) -> np.ndarray:
        """Each row's probability of each class, after adapting to `X`."""
        return StableClassifier.predict_proba(self._adapted_to(X), X, manipulated)

    def explain(self, X: Table, label: Hashable = None, manipulated: ColumnNames = None) -> pd.DataFrame:
        """Each column's contribution to each row's log odds, after adapting to `X`."""
        return StableClassifier.explain(self._adapted_to(X), X, label, manipulated)


class AdaptingRegressor(Adapting, StableRegressor):
    """A `StableRegressor` that adapts to each table that it predicts, as an `AdaptingClassifier` does."""

    def predict_interval(self, X: Table, coverage: float = 0.9, manipulated: ColumnNames = None) -> Array:
        """Each row's lower and upper end, after adapting to `X`."""
        return StableRegressor.predict_interval(self._adapted_to(X), X, coverage, manipulated)

    def explain(self, X: Table, manipulated: ColumnNames = None) -> pd.DataFrame:
        """Each column's contribution to each row's prediction, after adapting to `X`."""
        return StableRegressor.explain(self._adapted_to(X), X, manipulated)
