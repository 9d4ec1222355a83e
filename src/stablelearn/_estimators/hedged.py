"""What the two stable models share: roles, the hedge, and predicting without manipulated columns."""

from collections.abc import Callable, Hashable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from stablelearn._batches.adapted import blind_to, corrected
from stablelearn._batches.fitted import Fitted, Hedging
from stablelearn._batches.redraw import averaging
from stablelearn._batches.reference import Reference
from stablelearn._core.parameters import check_number, draw_seed
from stablelearn._core.types import Array, ColumnNames, Estimator, Seed, Table, Vector
from stablelearn._estimators.base import TableModel
from stablelearn._hedge.fit import StableFit, fit_stable
from stablelearn._learners import Learner
from stablelearn._learners.contributions import Mixture, Predict, reweighted, times_odds
from stablelearn._tables.names import find_columns
from stablelearn._tables.training import TrainingSet

_NO_COLUMNS = np.zeros(0, dtype=int)


class HedgedModel(TableModel):
    """A model that finds each column's role, and hedges against the suspect ones."""

    _has_roles, _last_fitted = True, "reference_"

    estimator: Estimator
    robustness: float
    stable: ColumnNames
    unstable: ColumnNames
    random_state: Seed

    def fit(
        self,
        X: Table,
        y: Vector,
        sample_weight: Vector = None,
        environment: Vector = None,
        groups: Vector = None,
    ) -> Self:
        """Fit to a raw table `X` and its labels `y`.

        `environment` gives each row's site or period, or names the column of `X` that does, which is then not
        used to predict. Links with the label that differ between environments, or vanish within them, are
        distrusted too. The 31 commonest environments with 20 rows or more are told apart.

        Rows with the same value in `groups`, such as one person's, are never split between fitting and
        validation, and count as less evidence. It and `sample_weight` may name a column too.
        """
        self._checked_robustness()
        training = self._training_set(X, y, sample_weight, environment, groups)
        found, self.roles_, self.hedge_, _ = self._fit_stable(training)
        self.reference_ = Reference.with_roles(training, found, self.hedge_.breaking[found.columns])
        return self

    def _fit_stable(self, training: TrainingSet) -> StableFit:
        return fit_stable(training, self.estimator, self.stable, self.unstable, draw_seed(self.random_state))

    def _checked_robustness(self) -> float:
        return float(check_number("robustness", self.robustness, 0, 1))

    @property
    def trusted_(self) -> list[Hashable]:
        """The columns that the model reads at a robustness of 1."""
        check_is_fitted(self)
        return self.roles_.index[self.schema_.used & self.hedge_.is_trusted].tolist()

    @property
    def importances_(self) -> pd.Series:
        """How far shuffling each column moves a prediction, on average, at the current robustness."""
        check_is_fitted(self)
        importances = self.hedge_.importances_at(self._checked_robustness())
        return pd.Series(importances, self.roles_.index, name="importance")

    def predict(self, X: Table, manipulated: ColumnNames = None) -> np.ndarray:
        """Each row's most probable class, or its expected value of a quantity.

        `manipulated` names columns that were set from outside in these rows. They, and the effects that
        follow from them, are averaged out. A sure cause is kept: it still acts on the label.
        """
        learner, optional = self._without(manipulated)
        return self._map_rows(X, lambda encoded: self.target_.decode(learner.predict(encoded)), optional)

    def _without(self, manipulated: ColumnNames) -> tuple[Learner, bool | Array]:
        """The model as it predicts once some columns are manipulated, and the columns that it can spare."""
        check_is_fitted(self)
        if manipulated is None:
            return self._learner(), False
        ignored = self.reference_.spoiled_by(find_columns(self.schema_.names, manipulated))
        learner = reweighted(self._calibrated(ignored), self._class_factors())
        return learner, np.isin(np.arange(self.n_features_in_), ignored)

    def _learner(self) -> Learner:
        return reweighted(self._calibrated(), self._class_factors())

    def _calibrated(self, ignored: Array = _NO_COLUMNS) -> Learner:
        robustness = self._checked_robustness()
        if (adapted := self.adaptation_) is None:
            return self._mixture(ignored, robustness)
        holds = adapted.requested in (None, robustness)
        if holds and adapted.robustness is not None:
            robustness = adapted.robustness
        if holds and adapted.correction and not ignored.size:
            learner = corrected(self._mixture(ignored, robustness), adapted.correction)
        else:
            # The correction was fitted for another robustness, or for fewer ignored columns.
            learner = self._mixture(np.union1d(ignored, adapted.ignored), robustness)
            if adapted.rate is not None:
                learner = self._at_rate(learner, adapted.rate)
        unread = np.union1d(ignored, np.flatnonzero(~self.hedge_.is_trusted & (self.robustness == 1)))
        return corrected(learner, adapted.update and blind_to(adapted.update, unread))

    def _at_rate(self, learner: Learner, rate: Array) -> Learner:
        """The learner, for rows whose labels have a new mean."""
        raise NotImplementedError

    def _mixture(self, ignored: Array, robustness: float) -> Learner:
        hedge, reference = self.hedge_, self.reference_

        def build(wrap: Callable[[Learner], Learner]) -> Predict:
            return averaging(hedge.wrapped(wrap), reference, ignored, robustness)

        return Mixture(build, self.target_.loss, ignored, averaging(hedge, reference, ignored, robustness))

    def _predict_path(self, X: Table, levels: Sequence[float]) -> np.ndarray:
        """Unadapted predictions at several levels of robustness, of shape (n_rows, n_levels, n_predicted)."""
        path = self._map_rows(X, lambda encoded: np.stack(self.hedge_.predict_path(encoded, levels), axis=1))
        return path if (factors := self._class_factors()) is None else times_odds(path, factors)

    @property
    def _predicts_in_threads(self) -> bool:
        # A user's estimator need not be safe in threads.
        return self.estimator is None

    def _expanded_width(self) -> int:
        # A correction's steps are light but many, so it pays to run them on longer blocks.
        is_corrected = self.adaptation_ is not None and self.adaptation_.correction is not None
        return max(self.target_.n_predicted, len(self.reference_.moments.mean) // (3 if is_corrected else 1))

    def _as_fitted(self) -> Fitted:
        positions, names = np.arange(self.n_features_in_), self.schema_.names
        hedging = Hedging(
            robustness=self._checked_robustness(),
            importances=self.hedge_.importances_at(0),
            untrusted=~self.hedge_.is_trusted,
            stable=np.isin(positions, find_columns(names, self.stable)),
            unstable=np.isin(positions, find_columns(names, self.unstable)),
        )
        return Fitted(self.schema_, self.target_, self.reference_, self.hedge_.predict, hedging)
