"""The candidates, fitted on the same rows, as one thing that predicts and is scored."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from stablelearn._audit.candidates import Candidates, adapts, is_stable, last_step
from stablelearn._audit.evidence import BASE_RATE
from stablelearn._audit.sample import Sample
from stablelearn._batches.evidence import MIN_ROWS
from stablelearn._core.arrays import effective_size
from stablelearn._core.progress import track, watching
from stablelearn._core.rearrange import take_rows
from stablelearn._core.types import Array, Estimator, Matrix, Table
from stablelearn._estimators.hedged import HedgedModel
from stablelearn._estimators.stable import StableClassifier
from stablelearn._estimators.stable_regressor import StableRegressor
from stablelearn._tables.schema import Schema
from stablelearn._tables.target import Target

# A model adapts to at most this many rows of a test table. More take longer, and seldom show more.
MAX_BATCH_ROWS = 2000


@dataclass(frozen=True)
class Panel:
    """Fitted models by name. Results have one more entry, the last, for the training rows' `base_rate`."""

    models: dict[Hashable, Estimator]
    target: Target
    base_rate: Array

    @classmethod
    def fit(cls, candidates: Candidates, X: Table, sample: Sample, rows: Array) -> Self:
        """Fit a clone of each candidate on some `rows` of `X`, which is the sample's table in any form."""
        X, labels, extras = take_rows(X, rows), sample.labels[rows], sample.fit_arguments(rows)
        models: dict[Hashable, Estimator] = {}
        for name, estimator in track(candidates.items(), "Fitting models", len(candidates)):
            twin = next((other for other in models if _share_a_fit(estimator, candidates[str(other)])), None)
            if twin is None:
                with watching(None):
                    models[name] = clone(estimator).fit(X, labels, **_accepted(estimator, extras))
            else:
                models[name] = _with_fit_of(models[twin], clone(estimator))
        return cls(models, sample.target, sample.target.base_rate(sample.y[rows], sample.weight[rows]))

    @property
    def names(self) -> pd.Index:
        return pd.Index([*self.models, BASE_RATE], name="model")

    def first(self, kind: type) -> Estimator | None:
        return next((model for model in self.models.values() if isinstance(model, kind)), None)

    def where(self, keep: Callable[[Estimator], bool]) -> Self:
        return replace(self, models={name: model for name, model in self.models.items() if keep(model)})

    def with_robustness(self, levels: Iterable[float]) -> Self:
        """Add the first stable model, if there is one, at each level, under that number as its name."""
        if (stable := next(filter(_has_hedge, self.models.values()), None)) is None:
            return self
        settings = stable.get_params(deep=False)
        kind = StableRegressor if isinstance(stable, StableRegressor) else StableClassifier
        added: dict[Hashable, Estimator] = {
            level: _with_fit_of(stable, kind(**settings | {"robustness": level})) for level in levels
        }
        return replace(self, models={**self.models, **added})

    def encoded_once(self, X: Table) -> tuple[Self, Matrix]:
        """Our own models as readers of codes, and `X` as those codes.

        Shifting a matrix of codes, and predicting from it, is many times faster than doing so with a frame.
        """
        schema = next(iter(self.models.values())).schema_
        passing = _AlreadyEncoded(**{field.name: getattr(schema, field.name) for field in fields(schema)})
        readers = {name: copy.copy(model) for name, model in self.models.items()}
        for reader in readers.values():
            reader.schema_ = passing
        return replace(self, models=readers), schema.encode(X)

    def predict(self, X: Table, weights: Array | None = None) -> Iterator[Array]:
        """Each model's predictions. One that adapts is first shown the rows in proportion to `weights`."""
        stable = [model for model in self.models.values() if is_stable(model)]
        shared: dict[int, Array] = {}
        for model in self.models.values():
            if is_stable(model) and id(model) not in shared:
                # Copies of one fit, at any robustness, run each learner once between them.
                copies = [other for other in stable if other.hedge_ is model.hedge_]
                path = model._predict_path(X, [other.robustness for other in copies])
                shared |= zip(map(id, copies), np.moveaxis(path, 1, 0), strict=True)
            if adapts(model):
                model = _adapted(model, X, np.ones(X.shape[0]) if weights is None else weights)
            if id(model) in shared:
                yield self.target.translate(shared[id(model)], model.target_)
            else:
                yield self.target.predictions_by(model, X)
        yield np.tile(self.base_rate, (X.shape[0], 1))

    def losses(self, predictions: Iterable[Array], y: Array) -> Array:
        """Each row's proper score and error, of shape (n_models, 2, n_rows)."""
        return np.array([list(self.target.row_scores(p, y).values()) for p in predictions], dtype=np.float32)


class _AlreadyEncoded(Schema):
    """Describes the same columns, and takes rows that are encoded already."""

    def encode(self, X: Matrix, absent_ok: bool | Array = False) -> Matrix:
        return X

    def columns_in(self, frame: pd.DataFrame) -> Iterator[tuple[int, pd.Series]]:
        return super().columns_in(self.decode(frame.to_numpy(dtype=float)))


def systematic_sample(weights: Array, size: int) -> Array:
    """The positions of `size` rows, in proportion to their weights. Equal weights repeat no row."""
    return np.searchsorted(weights.cumsum(), (np.arange(size) + 0.5) * weights.sum() / size)


def _adapted(model: HedgedModel, X: Table, weights: Array) -> HedgedModel:
    # Uneven weights can be worth fewer rows than it takes to adapt, which says nothing of a real batch.
    batch = systematic_sample(weights, round(np.clip(effective_size(weights), MIN_ROWS, MAX_BATCH_ROWS)))
    return copy.copy(model).adapt(take_rows(X, batch))


def _has_hedge(model: Estimator) -> bool:
    return is_stable(model) or adapts(model)


def _with_fit_of(fitted: HedgedModel, unfitted: HedgedModel) -> HedgedModel:
    unfitted.__dict__ = vars(fitted) | vars(unfitted)
    return unfitted


def _share_a_fit(first: Estimator, second: Estimator) -> bool:
    """Whether two estimators differ only in how they use a fitted stable model."""
    if not (_has_hedge(first) and _has_hedge(second)):
        return False
    settings = second.get_params(deep=False)
    return all(getattr(first, name) is value for name, value in settings.items() if name != "robustness")


def _accepted(estimator: Estimator, arguments: dict[str, Array]) -> dict[str, Array]:
    """The arguments that the estimator's `fit` takes. A pipeline passes them to its last step."""
    prefix = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    last = last_step(estimator)
    return {prefix + name: value for name, value in arguments.items() if has_fit_parameter(last, name)}
