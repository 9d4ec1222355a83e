"""Convert format 1 to format 2. Nothing else knows format 1's names.

Format 1 stored each object as its class's name and its attributes, and trees as LightGBM's text.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from stablelearn._files.model.parts.learners import TREES
from stablelearn._files.model.values import Json, Record, UnknownType, Value, decode
from stablelearn._learners.trees import Trees

Fields: TypeAlias = dict[str, Value]


def read(data: Json, take: Callable[[str], bytes]) -> Value:
    """The format 2 records of a format 1 file's JSON."""
    return _converted(decode(_with_tree_text(data, take), take))


def _with_tree_text(data: Json, take: Callable[[str], bytes]) -> Json:
    if isinstance(data, list):
        return [_with_tree_text(item, take) for item in data]
    if not isinstance(data, dict):
        return data
    if data.keys() == {"trees"}:
        return {"object": ["Trees", {"text": take(data["trees"]).decode()}]}
    return {key: _with_tree_text(item, take) for key, item in data.items()}


def _converted(value: Value) -> Value:
    """`value` with its records converted, the innermost first."""
    if isinstance(value, tuple):
        return tuple(map(_converted, value))
    if isinstance(value, dict):
        return {key: _converted(item) for key, item in value.items()}
    if not isinstance(value, Record):
        return value
    if value.part not in _CONVERSIONS:
        raise UnknownType(repr(value.part))
    return _CONVERSIONS[value.part](_converted(value.fields))


def _renamed(part: str, **new_names: str) -> Callable[[Fields], Record]:
    return lambda old: Record(part, {new_names.get(name, name): value for name, value in old.items()})


def _schema(old: Fields) -> Record:
    rename = _renamed("schema", kinds="types", details="columns", by_name="matched_by_name")
    return rename(old | {"bounds": None, "dates": {}, "rare_shares": {}})


def _design(source: Value, level: Value, center: Value, multiplier: Value, reach: float = np.inf) -> Record:
    distance = np.full(len(source), np.inf) if reach == np.inf else reach / abs(multiplier)
    fields = {
        "column": source,
        "level": level,
        "cycle": np.zeros_like(source),
        "center": center,
        "multiplier": multiplier,
    }
    return Record("design", fields | {"lower_bound": center - distance, "upper_bound": center + distance})


def _blend(old: Fields) -> Record:
    names = {
        "view": "inputs",
        "design": "linear_design",
        "coef": "coefficients",
        "tree_columns": "tree_inputs",
    }
    return _renamed("blend", **names)(old | {"loss": Record("log_loss", {"outputs": len(old["coef"])})})


def _estimator(part: str, **new_names: str) -> Callable[[Fields], Record]:
    """An estimator of tables. What follows from its schema is no longer stored."""
    derived = ("n_features_in_", "feature_names_in_", "classes_")
    rename = _renamed(part, schema_="schema", **new_names)

    def convert(old: Fields) -> Record:
        fields = {name: value for name, value in old.items() if name not in derived and name[0] != "_"}
        if "classes_" in old:
            fields["target"] = Record("classes", {"labels": old["classes_"]})
        return rename(fields)

    return convert


def _crlr(old: Fields) -> Record:
    names = {"balance_": "balance", "objective_": "objective", "penalties_": "penalties"}
    convert = _estimator("crlr_classifier", sample_weight_="row_weights", **names, **_LINEAR)
    return convert({"sample_weight_": None} | old if "coef_" in old else old)


def _words(old: Fields) -> Record:
    public = {name: value for name, value in old.items() if name[0] != "_"}
    return _renamed("visual_words", codebook_="codebook")(public)


_LINEAR = {"design_": "design", "coef_": "coefficients", "intercept_": "intercept", "n_iter_": "iterations"}
_CONVERSIONS: dict[str, Callable[[Fields], Record]] = {
    "Column": lambda old: _renamed("column", kind="type")(
        old | {"time_zone": "UTC", "unit": "", "text_is_gap": False}
    ),
    "Schema": _schema,
    "Design": lambda old: _design(old["source"], old["level"], old["center"], old["inverse_scale"]),
    "View": lambda old: _design(
        old["columns"], np.full(len(old["columns"]), -1), old["center"], old["factor"]
    ),
    "Space": lambda old: _design(old["source"], old["level"], old["center"], old["scale"], old["reach"]),
    "Trees": lambda old: TREES.store(Trees.from_text(old["text"])),
    "Blend": _blend,
    "ClassShares": _renamed("base_rate", shares="prediction"),
    "Hedge": _renamed(
        "hedge", loose="resampled_share", class_shares="base_rate", lean="mixture_weight", sway="importances"
    ),
    "Scores": _renamed("normal_scores", curves="knots", bent="squared"),
    "Moments": _renamed("moments", scores="features", n="effective_rows"),
    "Nodes": _renamed(
        "canonical_variates",
        shared="shared_variance",
        linked="dependent",
        twin="duplicate_of",
        n="effective_rows",
    ),
    "Spread": _renamed("variate_moments", n="rows"),
    "Reference": _renamed(
        "reference",
        nodes="variates",
        spread="variate_moments",
        cause="cause_probability",
        suspicion="break_probability",
        explained="explained_variance",
        ends="range",
        gaps="gap_share",
        follows="descendants",
        has_anchor="has_cause",
    ),
    "Adaptation": _renamed("adaptation", share="robustness"),
    "Balance": _renamed(
        "balance",
        table="dependence",
        classes="by_class",
        n_rows="rows",
        effective_size="effective_rows",
        n_treatments="treatments",
        n_screened="treatments_screened",
        n_iter="iterations",
    ),
    "Codebook": _renamed("codebook", labels="classes"),
    "Calibration": _renamed("distance_calibration"),
    "PrototypeModel": _renamed(
        "prototype_model",
        space="design",
        variance="mean_variance",
        totals="class_weights",
        n_screened_out="columns_screened",
        n_epochs="epochs",
        n_visits="updates",
    ),
    "StableClassifier": _estimator(
        "stable_classifier", roles_="roles", hedge_="hedge", reference_="reference", adaptation_="adaptation"
    ),
    "CRLRClassifier": _crlr,
    "TwoStepClassifier": _estimator(
        "two_step_classifier", effects_="effects", n_screened_="treatments_screened", **_LINEAR
    ),
    "CRLVQClassifier": _estimator("crlvq_classifier", model_="model"),
    "PlainLogistic": _estimator("logistic_classifier", **_LINEAR),
    "PlainBoosting": _estimator("boosting_classifier", booster_="trees"),
    "VisualWords": _words,
    "ImageClassifier": _renamed(
        "image_classifier",
        classifier_="fitted_classifier",
        words_="fitted_words",
        classes_="labels",
        typical_="typical_images",
        spread_="deviations",
    ),
}
