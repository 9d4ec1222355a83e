"""The models under audit: the default five or the user's own, and how each is fitted."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from stablelearn._core.progress import track, watching
from stablelearn._estimators.base import TableClassifier
from stablelearn._estimators.crlr import CRLRClassifier
from stablelearn._estimators.crlvq import CRLVQClassifier
from stablelearn._estimators.plain import PlainBoosting, PlainLogistic
from stablelearn._estimators.stable import StableClassifier
from stablelearn._tables.columns import CONSTANT, NUMBER


def default_estimators(random_state: int, **knowledge: Any) -> dict[str, Any]:
    return {
        "logistic regression": PlainLogistic(),
        "boosted trees": PlainBoosting(random_state=random_state),
        "CRLR": CRLRClassifier(),
        "Causal-RLVQ": CRLVQClassifier(random_state=random_state),
        "stable": StableClassifier(random_state=random_state, **knowledge),
    }


def named_estimators(estimators: Any) -> dict[str, Any]:
    """The user's estimators by name. Those in a list are named after their class."""
    if not isinstance(estimators, Mapping):
        listed = list(estimators) if isinstance(estimators, list | tuple) else [estimators]
        kinds = [type(_last_step(estimator)).__name__ for estimator in listed]
        names = [kind if kinds.count(kind) == 1 else f"{kind} {i}" for i, kind in enumerate(kinds, 1)]
        estimators = dict(zip(names, listed, strict=True))
    if not estimators:
        raise ValueError("estimators is empty. Leave it out to compare the default models.")
    for name, estimator in estimators.items():
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"Estimator {name!r} has no predict_proba, and the audit scores probabilities. "
                "Wrap it in CalibratedClassifierCV."
            )
    return {str(name): estimator for name, estimator in estimators.items()}


def is_ordinary(estimator: Any) -> bool:
    """Whether a model makes no attempt to resist a shift, as far as we can tell."""
    model = _last_step(estimator)
    return isinstance(model, PlainLogistic | PlainBoosting) or not isinstance(model, TableClassifier)


def fit_all(estimators: dict[str, Any], X: Any, y: np.ndarray, environment: np.ndarray | None) -> list:
    """A fitted clone of each estimator."""
    models: list = []
    for estimator in track(estimators.values(), "Fitting models", len(estimators)):
        takes_sites = environment is not None and has_fit_parameter(estimator, "environment")
        with watching(None):
            models.append(clone(estimator).fit(X, y, **{"environment": environment} if takes_sites else {}))
    return models


def encoded_once(models: list, X: Any) -> tuple[list, Any]:
    """Our models, fitted on the same rows, as readers of codes; and `X` as those codes.

    Shifting a matrix of codes, and predicting from it, is many times faster than doing so with a frame.
    """
    schema = models[0].schema_
    kinds = tuple(NUMBER if used else CONSTANT for used in schema.used)
    readers = [copy.copy(model) for model in models]
    for reader in readers:
        reader.schema_ = replace(schema, kinds=kinds, details={}, by_name=False)
    return readers, schema.encode(X)


def at_robustness(fitted: StableClassifier, robustness: float) -> StableClassifier:
    return copy.copy(fitted).set_params(robustness=robustness)


def predict_all(models: Sequence[Any], X: Any) -> Iterator[np.ndarray]:
    """Each model's probabilities. Copies of one StableClassifier, at any robustness, share their work."""
    stable = [model for model in models if type(model) is StableClassifier]
    shared: dict[int, np.ndarray] = {}
    for model in models:
        if type(model) is not StableClassifier:
            yield np.asarray(model.predict_proba(X), dtype=float)
            continue
        if id(model) not in shared:
            copies = [other for other in stable if other.hedge_ is model.hedge_]
            path = model._predict_path(X, [other.robustness for other in copies])
            shared |= zip(map(id, copies), np.moveaxis(path, 1, 0), strict=True)
        yield shared[id(model)]


def _last_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator
