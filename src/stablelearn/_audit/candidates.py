"""The models under audit: the default ones or the user's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from stablelearn._audit.evidence import BASE_RATE
from stablelearn._core.types import ColumnNames, Estimator, Task
from stablelearn._estimators.adapting import Adapting, AdaptingClassifier, AdaptingRegressor
from stablelearn._estimators.balanced import BalancedRegressor
from stablelearn._estimators.base import TableModel
from stablelearn._estimators.crlr import CRLRClassifier
from stablelearn._estimators.crlvq import CRLVQClassifier
from stablelearn._estimators.plain import (
    PlainBoostedRegressor,
    PlainBoosting,
    PlainLinear,
    PlainLogistic,
    PlainRidge,
    PlainTrees,
)
from stablelearn._estimators.stable import StableClassifier
from stablelearn._estimators.stable_regressor import StableRegressor

Candidates = dict[str, Estimator]
STABLE, ORDINARY_STABLE = "stable", "stable at robustness 0"
# How the command line makes each default model. It has neither of the two plain ones.
COMMANDS = {
    "CRLR": '"stablelearn fit --method crlr"',
    "balanced regression": '"stablelearn fit --method crlr"',
    "Causal-RLVQ": '"stablelearn fit --method crlvq"',
    ORDINARY_STABLE: '"stablelearn fit --robustness 0"',
    STABLE: '"stablelearn fit"',
    "stable at robustness 1": '"stablelearn fit --robustness 1"',
    "stable with adapt": '"stablelearn fit", then "stablelearn predict --adapt"',
}


def default_estimators(
    seed: int, stable: ColumnNames = None, unstable: ColumnNames = None, regressors: bool = False
) -> Candidates:
    others: Candidates = (
        {
            "ridge regression": PlainRidge(),
            "boosted trees": PlainBoostedRegressor(random_state=seed),
            "balanced regression": BalancedRegressor(),
        }
        if regressors
        else {
            "logistic regression": PlainLogistic(),
            "boosted trees": PlainBoosting(random_state=seed),
            "CRLR": CRLRClassifier(),
            "Causal-RLVQ": CRLVQClassifier(random_state=seed),
        }
    )
    fixed, adapting = (
        (StableRegressor, AdaptingRegressor) if regressors else (StableClassifier, AdaptingClassifier)
    )
    settings: dict[str, Any] = {"stable": stable, "unstable": unstable, "random_state": seed}
    return others | {
        ORDINARY_STABLE: fixed(robustness=0, **settings),
        STABLE: fixed(**settings),
        "stable at robustness 1": fixed(robustness=1, **settings),
        "stable with adapt": adapting(**settings),
    }


def named_estimators(estimators: Mapping[str, Estimator] | Sequence[Estimator]) -> Candidates:
    """The user's estimators by name. Those in a list are named after their class."""
    if not isinstance(estimators, Mapping):
        listed = list(estimators) if isinstance(estimators, list | tuple) else [estimators]
        kinds = [type(last_step(estimator)).__name__ for estimator in listed]
        names = [kind if kinds.count(kind) == 1 else f"{kind} {i}" for i, kind in enumerate(kinds, 1)]
        estimators = dict(zip(names, listed, strict=True))
    if not estimators:
        raise ValueError("estimators is empty. Leave it out to compare the default models.")
    if BASE_RATE in estimators:
        raise ValueError(f"Every audit has a row named {BASE_RATE!r}. Give your estimator another name.")
    for name, estimator in estimators.items():
        if not (hasattr(estimator, "predict_proba") or _is_regressor(estimator)):
            raise ValueError(
                f"Estimator {name!r} has no predict_proba, and the audit scores probabilities. "
                "Wrap it in CalibratedClassifierCV."
            )
    return {str(name): estimator for name, estimator in estimators.items()}


def _is_regressor(estimator: Estimator) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and bool(is_regressor(estimator))


def task_of(candidates: Candidates, task: Task) -> Task:
    """The task that the user's estimators are for."""
    found = {"regression" if _is_regressor(each) else "classification" for each in candidates.values()}
    if len(found | {task} - {None}) > 1:
        raise ValueError("The estimators must be all classifiers or all regressors, and suit the task.")
    return "regression" if "regression" in found else "classification"


def is_ordinary(estimator: Estimator) -> bool:
    """Whether a model makes no attempt to resist a shift, as far as we can tell."""
    model = last_step(estimator)
    is_plain = isinstance(model, PlainLinear | PlainTrees) or not isinstance(model, TableModel)
    return is_plain or is_unhedged(model)


def is_stable(estimator: Estimator) -> bool:
    """Whether it is one of the two stable models. A subclass may predict otherwise, and does not count."""
    return type(estimator) in (StableClassifier, StableRegressor)


def is_unhedged(estimator: Estimator) -> bool:
    return is_stable(estimator) and estimator.robustness == 0


def adapts(estimator: Estimator) -> bool:
    return isinstance(estimator, Adapting)


def default_model(candidates: Candidates) -> str | None:
    """The first stable model that hedges. It is the advice where an audit cannot tell the models apart."""
    hedging = (name for name, model in candidates.items() if not is_ordinary(model))
    return next((name for name in hedging if is_stable(last_step(candidates[name]))), None)


def last_step(estimator: Estimator) -> Estimator:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator
