"""What every regressor adds to a model of tables: the label's units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from stablelearn._batches.adaptation import Adaptation
from stablelearn._batches.expected import Truth, widening
from stablelearn._batches.explanation import Explanation
from stablelearn._batches.report import MATTERS
from stablelearn._core.arrays import to_host
from stablelearn._core.types import Array, Table, Vector
from stablelearn._estimators.base import TableModel
from stablelearn._learners import Learner
from stablelearn._tables.quantity import Quantity, scores_of
from stablelearn._tables.training import TrainingSet

# Distances between predictions are halved, since what one class gains another loses. This undoes that.
UNHALVED = 2
# A named limit on time: the rows from which the size of the errors is estimated.
NOISE_ROWS = 10_000


class TableRegressor(RegressorMixin, TableModel):
    """A regressor of raw tables. Inside it the label is standardised."""

    target_: Quantity

    def _target_of(self, y: Vector, sample_weight: Vector) -> Quantity:
        return Quantity.of(y, sample_weight)

    def explain(self, X: Table) -> pd.DataFrame:
        """How far each column moved each row's prediction from that of a typical row.

        Returns
        -------
        contributions : DataFrame of shape (n_rows, n_columns)
            In the label's units. A row adds up, with `attrs["constant"]`, to what `predict` gives now.
        """
        return self._explained_in_units(self._learner(), X)

    def _explained_in_units(
        self, learner: Learner, X: Table, absent_ok: bool | Array = False
    ) -> pd.DataFrame:
        frame, explainer = self._explained(learner, X, 0, absent_ok)
        frame *= self.target_.scale
        frame.attrs["constant"] = self.target_.center + self.target_.scale * explainer.constant(0)
        return frame

    def _check_table(self, found: Explanation, ignored: Array | Sequence[int] = ()) -> pd.DataFrame:
        report = super()._check_table(found, ignored)
        report["impact"] *= UNHALVED * self.target_.scale
        report["cost"] *= UNHALVED
        report.attrs["headings"] = report.attrs["headings"] | {
            "impact": "how far the change moves a prediction",
            "cost": "the likely rise in squared error, as a share of the label's variance",
            "matters": f"whether it is a fault that costs {UNHALVED * MATTERS} or more",
        }
        return report

    def _fitted_noise(self, adapted: Adaptation | None) -> float:
        """The mean squared error in the standardised label, on rows like the training rows."""
        return self.noise_

    def _record_fit(self, training: TrainingSet) -> None:
        """A model that holds no rows out goes by its error on those that it was fitted to."""
        rows = training.rows.sample(NOISE_ROWS)
        rows = rows._replace(weight=rows.weight + np.finfo(float).tiny)
        self.noise_ = self.target_.squared_error(to_host(self._predictions(rows.X)), rows)

    def _noise(self, adapted: Adaptation | None) -> float:
        """That, on the batch that the model was `adapted` to."""
        noise = self._fitted_noise(adapted)
        if adapted and (last := adapted.update or adapted.correction):
            left = last.loss.covariance(np.zeros((1, 1))).item()
            # Only labels can show a model to be better than it was in training.
            return left if adapted.update else max(left, noise * (not last.relearned.size))
        return noise

    def _truth(self, found: Explanation, adapted: Adaptation) -> Truth:
        means, best = self._best_predictions(found, adapted)
        noise = self._noise(best) * (1 if best.update else widening(found) ** 2)

        def scores(predictions: Array) -> dict[str, float]:
            return {"rmse": float(self.target_.scale * np.sqrt(np.mean((predictions - means) ** 2) + noise))}

        return Truth(means, scores)

    def score(self, X: Table, y: Vector, sample_weight: Vector = None) -> float:
        """R squared: the weighted share of the label's variance that `predict` accounts for."""
        return scores_of(self.predict(X), y, sample_weight)["r2"]
