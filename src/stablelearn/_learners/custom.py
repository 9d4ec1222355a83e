"""A user's scikit-learn classifier in place of the default learner."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from stablelearn._core.arrays import class_indicators
from stablelearn._core.blocks import Block
from stablelearn._core.types import Estimator, Matrix
from stablelearn._learners.canonical import canonical_form
from stablelearn._tables.design import Design
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import Fold


@dataclass(frozen=True)
class OwnEstimator:
    """An estimator fitted on standardised numbers and one-hot categories, with no gaps."""

    canonical: Design
    design: Design
    estimator: Estimator

    def predict(self, encoded: Matrix) -> np.ndarray:
        Z = self.design.transform(self.canonical.transform(encoded, keep_gaps=True), float)
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(Z)
        if not hasattr(self.estimator, "decision_function"):
            return class_indicators(self.estimator.predict(Z), len(self.estimator.classes_)).T
        margins = self.estimator.decision_function(Z)
        return softmax(np.c_[-margins, margins] if margins.ndim == 1 else margins, axis=1)


def weight_parameter(estimator: Estimator) -> str | None:
    """The argument of `fit` that takes weights to the estimator, or to a pipeline's last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_parameter(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def fit_own(
    estimator: Estimator, schema: Schema, seed: int, sample: Block, columns: np.ndarray, folds: list[Fold]
) -> tuple[OwnEstimator, np.ndarray]:
    """The estimator fitted to all rows of some `columns`, and a copy's probabilities for the first fold."""
    parameter, weighted = weight_parameter(estimator), np.ptp(sample.weight) > 0
    if weighted and parameter is None:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight, but these rows have weights, from "
            "sample_weight or from environment. Choose an estimator that takes them."
        )
    canonical, n_levels = canonical_form(sample, schema, columns)
    X = canonical.transform(sample.X, keep_gaps=True)
    design = Design.fit(sample._replace(X=X), n_levels)
    Z = design.transform(X, float)
    rows = Block(sparse.csr_matrix(Z) if sparse.issparse(Z) else Z, sample.y, sample.weight)
    unseeded = [k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None]

    def fit(part: Block) -> OwnEstimator:
        fresh = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))
        fresh.fit(part.X, part.y, **({str(parameter): part.weight} if weighted else {}))
        return OwnEstimator(canonical, design, fresh)

    return fit(rows), fit(rows.take(folds[0].training)).predict(sample.X[folds[0].held])
