"""A user's scikit-learn classifier in place of the default learner."""

from dataclasses import dataclass
from inspect import signature

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context, get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from stablelearn._core.arrays import class_indicators
from stablelearn._core.blocks import Block
from stablelearn._core.types import Estimator, Matrix
from stablelearn._learners.canonical import canonical_form
from stablelearn._tables.design import Design
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import Fold
from stablelearn._tables.training import LEARNING_ROWS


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


def _weight_parameter(estimator: Estimator) -> str | None:
    """The argument of `fit` that takes weights to the estimator, or to a pipeline's last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weight_parameter(last)
        return inner and f"{name}__{inner}"
    # A meta-estimator hands its keywords on, and fails if what it wraps has no use for them.
    forwards = isinstance(estimator, MetaEstimatorMixin) and any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in signature(estimator.fit).parameters.values()
    )
    return "sample_weight" if forwards or has_fit_parameter(estimator, "sample_weight") else None


def require_weight_support(estimator: Estimator, weight: np.ndarray) -> None:
    if np.ptp(weight) > 0 and _weight_parameter(estimator) is None:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight, but these rows have weights, from "
            "sample_weight or from environment. Choose an estimator that takes them."
        )


def _fitted(estimator: Estimator, rows: Block) -> Estimator:
    if np.ptp(rows.weight) == 0:
        return estimator.fit(rows.X, rows.y)
    if get_config()["enable_metadata_routing"] and _requests_weights(estimator):
        return estimator.fit(rows.X, rows.y, sample_weight=rows.weight)
    if _names_weights(estimator) or (rows.weight % 1).any() or rows.weight.sum() > LEARNING_ROWS:
        require_weight_support(estimator, rows.weight)
        with config_context(enable_metadata_routing=False):
            return estimator.fit(rows.X, rows.y, **{str(_weight_parameter(estimator)): rows.weight})
    # Whole weights count the copies of a row, which any estimator can be given again.
    copies = rows.take(np.repeat(np.arange(len(rows.y)), rows.weight.astype(int)))
    return estimator.fit(copies.X, copies.y)


def _names_weights(estimator: Estimator) -> bool:
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return bool(has_fit_parameter(last, "sample_weight"))


def _requests_weights(estimator: Estimator) -> bool:
    return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))


def fit_own(
    estimator: Estimator, schema: Schema, seed: int, sample: Block, columns: np.ndarray, folds: list[Fold]
) -> tuple[OwnEstimator, np.ndarray]:
    """The estimator fitted to all rows of some `columns`, and a copy's probabilities for the first fold."""
    canonical, n_levels = canonical_form(sample, schema, columns)
    X = canonical.transform(sample.X, keep_gaps=True)
    design = Design.fit(sample._replace(X=X), n_levels)
    Z = design.transform(X, float)
    rows = Block(sparse.csr_matrix(Z) if sparse.issparse(Z) else Z, sample.y, sample.weight)
    unseeded = [k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None]

    def fit(part: Block) -> OwnEstimator:
        fresh = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))
        return OwnEstimator(canonical, design, _fitted(fresh, part))

    return fit(rows), fit(rows.take(folds[0].training)).predict(sample.X[folds[0].held])
