"""The default model for a quantity."""

import numpy as np
import pandas as pd

from stablelearn._batches.adaptation import Adaptation
from stablelearn._core.parameters import check_number
from stablelearn._core.types import Array, ColumnNames, Estimator, Matrix, Seed, Table
from stablelearn._estimators.hedged import HedgedModel
from stablelearn._estimators.regressor import UNHALVED, TableRegressor
from stablelearn._hedge.fit import StableFit
from stablelearn._hedge.intervals import PROBABILITIES, held_out_errors, level_shares
from stablelearn._learners import Learner
from stablelearn._learners.contributions import Predictor
from stablelearn._tables.training import TrainingSet


class StableRegressor(HedgedModel, TableRegressor):
    """A regressor that finds the label's causes, and hedges against the columns that only follow from it.

    It is `StableClassifier` for a quantity. Its predictions are means, and `predict_interval` gives a range.

    Parameters
    ----------
    estimator : regressor, optional
        The learner. It gets standardised numbers and one-hot categories, with no gaps, and a standardised
        label. The default is ridge regression plus LightGBM on its residuals, so a trend goes on where
        the columns leave their training range.
    robustness : float, default=0.5
        From 0, the ordinary model, to 1, the trusted columns only. It can be changed after `fit`.
    stable, unstable : list of column names, optional
        Columns known to be causes, and columns known to follow from the label or to be open to manipulation.
        They override the search and orient the other columns.
    random_state : int, default=0
        Seeds the validation folds, the trees and the graphs that are drawn.

    Attributes
    ----------
    roles_ : DataFrame
        Each column's `role`, `confidence` and `reason`; see `discover_roles`.
    trusted_ : list
        The columns that the model still reads at `robustness=1`.
    importances_ : Series
        How far shuffling each column moves the average prediction, in the label's units.
    adaptation_ : Adaptation or None
        What the last `adapt` did; its `summary` says it in words.

    Examples
    --------
    >>> from stablelearn import StableRegressor, datasets
    >>> X, y, _ = datasets.make_signal_selection(2000, random_state=0)
    >>> StableRegressor().fit(X, y).predict_interval(X).shape
    (2000, 2)
    """

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        robustness: float = 0.5,
        stable: ColumnNames = None,
        unstable: ColumnNames = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.robustness = robustness
        self.stable = stable
        self.unstable = unstable
        self.random_state = random_state

    def _fit_stable(self, training: TrainingSet) -> StableFit:
        fitted = super()._fit_stable(training)
        self.errors_ = held_out_errors(fitted.hedge, fitted.held)
        return fitted

    @property
    def importances_(self) -> pd.Series:
        return super().importances_ * UNHALVED * self.target_.scale

    def predict_interval(self, X: Table, coverage: float = 0.9, manipulated: ColumnNames = None) -> Array:
        """Each row's lower and upper end, of shape (n_rows, 2).

        The label lies between them in the share `coverage` of rows like the training rows, and is as often
        below as above. After `adapt`, or without `manipulated` columns, they widen by what was lost.
        """
        check_number("coverage", coverage, 0, float(np.ptp(PROBABILITIES).round(6)))
        learner, optional = self._without(manipulated)
        adapted = self.adaptation_
        robustness, noise = self._robustness_after(adapted), self._noise(adapted)
        if manipulated is not None:
            noise += self._lost_with(np.asarray(optional))
        shares, factor = level_shares(robustness), np.sqrt(noise / self._noise_at(robustness))

        def ends(encoded: Matrix) -> Array:
            means = learner.predict(encoded)
            pairs = zip(shares, self.errors_, strict=True)
            errors = sum(share * each.ends(means[:, 0], coverage) for share, each in pairs if share)
            return self.target_.labels_of(means + factor * errors)

        return self._map_rows(X, ends, optional)

    def explain(self, X: Table, manipulated: ColumnNames = None) -> pd.DataFrame:
        """How far each column moved each row's prediction from that of a typical row, in the label's units.

        A row adds up to the prediction with `attrs["constant"]`, and `attrs["roles"]` has each column's role.
        `manipulated` is as for `predict`.
        """
        learner, optional = self._without(manipulated)
        contributions = self._explained_in_units(learner, X, optional)
        contributions.attrs["roles"] = self.roles_["role"].to_dict()
        return contributions

    def _robustness_after(self, adapted: Adaptation | None) -> float:
        own = self._checked_robustness()
        if adapted and adapted.requested in (None, own) and adapted.robustness is not None:
            return adapted.robustness
        return own

    def _noise_at(self, robustness: float) -> float:
        return float(level_shares(robustness) @ [each.mean_square for each in self.errors_]) + 1e-24

    def _fitted_noise(self, adapted: Adaptation | None) -> float:
        return self._noise_at(self._robustness_after(adapted))

    def _lost_with(self, ignored: Array) -> float:
        """What the squared error gains without the input columns of a mask, going by a linear model."""
        reference = self.reference_
        read = (self.hedge_.is_trusted | (self._robustness_after(self.adaptation_) < 1))[reference.columns]
        return max(reference.unexplained(read & ~ignored[reference.columns]) - reference.unexplained(read), 0)

    def _at_rate(self, learner: Learner, rate: Array) -> Learner:
        # The columns show the part of the move that they explain. The rest is added.
        step = (rate - self.reference_.base_rate) * self._fitted_noise(self.adaptation_)
        return Predictor(lambda encoded: learner.predict(encoded) + step, learner.contributions)
