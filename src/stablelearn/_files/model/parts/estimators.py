"""The estimators: their parameters, under their public names, and their fitted state."""

from dataclasses import replace

from stablelearn._files.model.fields import (
    NUMBER,
    SEED,
    SETTING,
    TEXT,
    WHOLE,
    Field,
    Part,
    floats,
    frame,
    mapping,
    one_of,
    optional,
)
from stablelearn._files.model.parts.balancing import BALANCE
from stablelearn._files.model.parts.batches import ADAPTATION, REFERENCE
from stablelearn._files.model.parts.hedge import HEDGE, INTERVALS
from stablelearn._files.model.parts.learners import TREES
from stablelearn._files.model.parts.prototypes import PROTOTYPE_MODEL
from stablelearn._files.model.parts.roles import ROLE_TABLE
from stablelearn._files.model.parts.tables import CLASSES, DESIGN, QUANTITY, SCHEMA


def _settings(*names: str) -> dict[str, Field]:
    return {name: Field(name, SEED if name == "random_state" else SETTING) for name in names}


_TABLE = {
    "schema": Field("schema_", one_of(SCHEMA)),
    "target": Field("target_", one_of(CLASSES)),
    "reference": Field("reference_", one_of(REFERENCE)),
    "adaptation": Field("adaptation_", optional(one_of(ADAPTATION))),
}
_LINEAR = _TABLE | {
    "design": Field("design_", one_of(DESIGN)),
    "coefficients": Field("coef_", floats("outputs", "features")),
    "intercept": Field("intercept_", floats("outputs")),
}
STABLE = Part(
    "stable_classifier",
    "_estimators.stable:StableClassifier",
    {
        "estimator": Field("estimator", optional(one_of())),
        **_settings("robustness", "stable", "unstable", "class_weight", "random_state"),
    },
    fitted={
        **_TABLE,
        "roles": Field("roles_", ROLE_TABLE),
        "hedge": Field("hedge_", one_of(HEDGE)),
    },
)
CRLR = Part(
    "crlr_classifier",
    "_estimators.crlr:CRLRClassifier",
    {
        **_settings("balance_penalty", "weight_penalty", "l2_penalty", "l1_penalty", "sum_penalty"),
        **_settings("keep_class_shares", "fit_intercept", "class_weight", "max_iter", "tol"),
    },
    fitted={
        **_LINEAR,
        "row_weights": Field("sample_weight_", floats("rows"), required=False),
        "balance": Field("balance_", one_of(BALANCE)),
        "objective": Field("objective_", NUMBER),
        "penalties": Field("penalties_", mapping(TEXT, NUMBER)),
        "iterations": Field("n_iter_", WHOLE),
    },
)
TWO_STEP = Part(
    "two_step_classifier",
    "_estimators.two_step:TwoStepClassifier",
    {
        **_settings(
            "significance", "max_features", "l2_penalty", "l1_penalty", "class_weight", "max_iter", "tol"
        ),
    },
    fitted={
        **_LINEAR,
        "effects": Field("effects_", frame("effect", "z", "p_value", "selected")),
        "treatments_screened": Field("n_screened_", WHOLE),
        "iterations": Field("n_iter_", WHOLE),
    },
)
CRLVQ = Part(
    "crlvq_classifier",
    "_estimators.crlvq:CRLVQClassifier",
    {
        **_settings(
            "alpha", "prototypes_per_class", "prototype_rate", "relevance_rate", "epochs", "warmup_epochs"
        ),
        **_settings("metric", "rank"),
        **_settings("standardize", "shuffle", "class_weight", "initial_prototypes", "random_state"),
    },
    fitted={
        **_TABLE,
        "model": Field("model_", one_of(PROTOTYPE_MODEL)),
    },
)
LOGISTIC = Part("logistic_classifier", "_estimators.plain:PlainLogistic", {}, fitted=_LINEAR)
BOOSTING = Part(
    "boosting_classifier",
    "_estimators.plain:PlainBoosting",
    {
        **_settings("random_state"),
    },
    fitted={
        **_TABLE,
        "trees": Field("booster_", one_of(TREES)),
    },
)
ADAPTING = Part(
    "adapting_classifier", "_estimators.adapting:AdaptingClassifier", STABLE.fields, STABLE.fitted
)
_QUANTITY = {"target": Field("target_", one_of(QUANTITY))}
_NOISY = _QUANTITY | {"noise": Field("noise_", NUMBER)}
STABLE_REGRESSOR = Part(
    "stable_regressor",
    "_estimators.stable_regressor:StableRegressor",
    {name: field for name, field in STABLE.fields.items() if name != "class_weight"},
    fitted=STABLE.fitted | _QUANTITY | {"errors": Field("errors_", INTERVALS)},
)
BALANCED = Part(
    "balanced_regressor",
    "_estimators.balanced:BalancedRegressor",
    _settings("balance_penalty", "weight_penalty", "l2_penalty", "l1_penalty", "max_iter", "tol"),
    fitted=CRLR.fitted
    | _NOISY
    | {
        "coefficients": Field("coef_", floats("features")),
        "intercept": Field("intercept_", NUMBER),
    },
)
ADAPTING_REGRESSOR = replace(
    STABLE_REGRESSOR, name="adapting_regressor", home="_estimators.adapting:AdaptingRegressor"
)
RIDGE = Part("ridge_regressor", "_estimators.plain:PlainRidge", {}, fitted=_LINEAR | _NOISY)
BOOSTED_REGRESSOR = Part(
    "boosting_regressor", "_estimators.plain:PlainBoostedRegressor", BOOSTING.fields, BOOSTING.fitted | _NOISY
)
REGRESSORS = STABLE_REGRESSOR, ADAPTING_REGRESSOR, BALANCED, RIDGE, BOOSTED_REGRESSOR
TABLE_MODELS = STABLE, ADAPTING, CRLR, TWO_STEP, CRLVQ, LOGISTIC, BOOSTING
