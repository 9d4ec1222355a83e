"""A user's scikit-learn estimator in place of the default learner."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from inspect import signature
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context, get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from stablelearn._core.arrays import class_indicators, scale_sparse_columns
from stablelearn._core.blocks import Block
from stablelearn._core.losses import Loss
from stablelearn._core.types import Array, Estimator, Matrix, Table
from stablelearn._tables.design import Design
from stablelearn._tables.schema import Schema
from stablelearn._tables.splits import Fold
from stablelearn._tables.training import LEARNING_ROWS

# LightGBM and XGBoost refuse these in a column's name.
_REFUSED_IN_NAMES = re.compile(r'[\[\]{}<":,]')


@dataclass(frozen=True)
class OwnEstimator:
    """An estimator fitted on standardised numbers and one-hot categories, with no gaps.

    It gets them as a frame with these `names`, if the table had names.
    """

    design: Design
    names: list[str] | None
    loss: Loss
    estimator: Estimator

    def predict(self, encoded: Matrix) -> Array:
        return self._predict(self.design.transform(encoded, float))

    def _predict(self, Z: Matrix) -> Array:
        Z = _as_input(Z, self.names)
        if self.loss.is_unbounded:
            return np.reshape(self.estimator.predict(Z), (-1, 1))
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(Z)
        if not hasattr(self.estimator, "decision_function"):
            return class_indicators(self.estimator.predict(Z), len(self.estimator.classes_)).T
        margins = self.estimator.decision_function(Z)
        return softmax(np.c_[-margins, margins] if margins.ndim == 1 else margins, axis=1)

    def contributions(self, encoded: Matrix, direction: Array) -> Array:
        """What each column adds as the columns move from their means to the row's values, one at a time.

        This is the Shapley value from one order of the columns and its reverse (Mitchell et al. 2022), which
        is exact if no more than two columns interact at a time.
        """
        Z, source = self.design.transform(encoded, float), self.design.source
        present = np.unique(source[Z.nonzero()[1]])
        values = np.zeros(encoded.shape)
        for order in (present, present[::-1]):
            masks = (np.isin(source, order[:count]) for count in range(len(order) + 1))
            parts = (
                scale_sparse_columns(Z, mask, float) if sparse.issparse(Z) else Z * mask for mask in masks
            )
            sums = [(self.loss.link(self._predict(part)) * direction).sum(axis=1) for part in parts]
            values[:, order] += np.diff(sums, axis=0).T / 2
        return values


def _as_input(Z: Matrix, names: list[str] | None) -> Table:
    if sparse.issparse(Z):
        return sparse.csr_matrix(Z)
    return Z if names is None else pd.DataFrame(Z, columns=names, copy=False)


def _feature_names(design: Design, schema: Schema) -> list[str]:
    names = pd.Series([_REFUSED_IN_NAMES.sub("_", name) for name in design.feature_names(schema)])
    # LightGBM also reads a space as an underscore.
    repeat = names.groupby(names.str.replace(" ", "_")).cumcount()
    return [f"{name} ({k + 1})" if k else name for name, k in zip(names, repeat, strict=True)]


def _words(setting: object) -> Iterator[str]:
    """Every text in a parameter's value, such as the columns that a `ColumnTransformer` asks for."""
    if isinstance(setting, str):
        yield setting
    elif isinstance(setting, list | tuple | set | dict):
        for item in setting:
            yield from _words(item)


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
    estimator: Estimator,
    loss: Loss,
    schema: Schema,
    seed: int,
    sample: Block,
    columns: Array,
    folds: list[Fold],
) -> tuple[OwnEstimator, Array]:
    """The estimator fitted to all rows of some `columns`, and a copy's predictions for the first fold."""
    design, settings = Design.of(sample, schema), estimator.get_params()
    is_given = is_read = np.isin(design.source, columns)
    names = None
    if schema.by_name:
        # A column that the estimator asks for by name must be there. If it is not to be read, it is all zero.
        every, asked = _feature_names(design, schema), set(_words(list(settings.values())))
        is_given = is_read | np.array([name in asked for name in every])
        names = list(compress(every, is_given))
    design = replace(design, inverse_scale=design.inverse_scale * is_read).take(is_given)
    rows = sample._replace(X=_as_input(design.transform(sample.X, float), names))
    unseeded = [key for key, value in settings.items() if key.endswith("random_state") and value is None]

    def fit(part: Block) -> OwnEstimator:
        fresh = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))
        return OwnEstimator(design, names, loss, _fitted(fresh, part))

    return fit(rows), fit(rows.take(folds[0].training)).predict(sample.X[folds[0].held])
