"""The models under audit: the default ones or the user's own."""

from collections.abc import Mapping, Sequence

from sklearn.pipeline import Pipeline

from stablelearn._audit.evidence import BASE_RATE
from stablelearn._core.types import ColumnNames, Estimator
from stablelearn._estimators.adapting import AdaptingClassifier
from stablelearn._estimators.classifier import TableClassifier
from stablelearn._estimators.crlr import CRLRClassifier
from stablelearn._estimators.crlvq import CRLVQClassifier
from stablelearn._estimators.plain import PlainBoosting, PlainLogistic
from stablelearn._estimators.stable import StableClassifier

Candidates = dict[str, Estimator]
STABLE, ORDINARY_STABLE = "stable", "stable at robustness 0"
# How the command line makes each default model. It has neither of the two plain ones.
COMMANDS = {
    "CRLR": '"stablelearn fit --method crlr"',
    "Causal-RLVQ": '"stablelearn fit --method crlvq"',
    ORDINARY_STABLE: '"stablelearn fit --robustness 0"',
    STABLE: '"stablelearn fit"',
    "stable at robustness 1": '"stablelearn fit --robustness 1"',
    "stable with adapt": '"stablelearn fit", then "stablelearn predict --adapt"',
}


def default_estimators(seed: int, stable: ColumnNames = None, unstable: ColumnNames = None) -> Candidates:
    def variant(kind: type[StableClassifier] = StableClassifier, robustness: float = 0.5) -> StableClassifier:
        return kind(stable=stable, unstable=unstable, random_state=seed, robustness=robustness)

    return {
        "logistic regression": PlainLogistic(),
        "boosted trees": PlainBoosting(random_state=seed),
        "CRLR": CRLRClassifier(),
        "Causal-RLVQ": CRLVQClassifier(random_state=seed),
        ORDINARY_STABLE: variant(robustness=0),
        STABLE: variant(),
        "stable at robustness 1": variant(robustness=1),
        "stable with adapt": variant(AdaptingClassifier),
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
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"Estimator {name!r} has no predict_proba, and the audit scores probabilities. "
                "Wrap it in CalibratedClassifierCV."
            )
    return {str(name): estimator for name, estimator in estimators.items()}


def is_ordinary(estimator: Estimator) -> bool:
    """Whether a model makes no attempt to resist a shift, as far as we can tell."""
    model = last_step(estimator)
    is_plain = isinstance(model, PlainLogistic | PlainBoosting) or not isinstance(model, TableClassifier)
    return is_plain or is_unhedged(model)


def is_unhedged(estimator: Estimator) -> bool:
    return type(estimator) is StableClassifier and estimator.robustness == 0


def adapts(estimator: Estimator) -> bool:
    return isinstance(estimator, AdaptingClassifier)


def default_model(candidates: Candidates) -> str | None:
    """The first stable model that hedges. It is the advice where an audit cannot tell the models apart."""
    hedging = (name for name, model in candidates.items() if not is_ordinary(model))
    return next((name for name in hedging if type(last_step(candidates[name])) is StableClassifier), None)


def last_step(estimator: Estimator) -> Estimator:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator
