"""Convert format 1 to format 2. Nothing else knows format 1's names.

Format 1 stored each object as its class's name and its attributes, and trees as LightGBM's text.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from stablelearn._batches.marginals import Marginal
from stablelearn._batches.reference import Reference, Roles
from stablelearn._core.arrays import reciprocal
from stablelearn._files.model.parts.batches import REFERENCE
from stablelearn._files.model.parts.learners import TREES
from stablelearn._files.model.parts.roles import MOMENTS
from stablelearn._files.model.parts.tables import DESIGN, SCHEMA
from stablelearn._files.model.values import Json, Record, UnknownType, Value, decode
from stablelearn._learners.trees import Trees
from stablelearn._roles.scores import MAX_SEARCHED, Moments, Scores
from stablelearn._tables.columns import DATE, NUMBER
from stablelearn._tables.design import GAP, VALUE, Design

Fields: TypeAlias = dict[str, Value]
# A model without roles did not record its number of rows.
_ASSUMED_ROWS = 500.0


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


def _rough_marginal(deviation: float, n_rows: float) -> Marginal:
    return Marginal(float(deviation), int(n_rows), 0.0, np.zeros(0), np.zeros(0), is_known=False)


def _reference(old: Fields) -> Record:
    """Format 1 kept no column's step or common values. Its spread follows from its quantiles."""
    moments, grid = MOMENTS.restore(old["moments"]), ndtri(np.linspace(0.002, 0.998, 256))
    design, marginals = moments.scores.design, {}
    for j in np.unique(design.source[design.level == VALUE]).tolist():
        if j in moments.scores.curves:
            knots, scores = moments.scores.curves[j]
            marginals[j] = _rough_marginal(np.interp(grid, scores, knots).std(), moments.n)
        elif tuple(old["ends"][j]) != (0, 1):
            marginals[j] = _rough_marginal(reciprocal(design.inverse_scale[design.source == j])[0], moments.n)
    roles, relevance = Roles(old["cause"], old["suspicion"], old["follows"]), old["nodes"].fields["shared"]
    return REFERENCE.store(Reference(moments, roles, relevance[-1, :-1], old["ends"], old["gaps"], marginals))


def _reference_from_scales(old: Fields) -> Reference:
    """A model without roles kept only its design's means, scales and shares, so its columns seem unlinked."""
    record = old["model_"].fields["design"] if old.get("standardize") else old.get("design_")
    if record is None or not (design := DESIGN.restore(record)).center.any():
        return Reference.of_nothing()
    schema, is_value = SCHEMA.restore(old["schema_"]), design.level == VALUE
    columns = np.unique(design.source[(design.inverse_scale != 0) & (design.level != GAP)])[:MAX_SEARCHED]
    design, is_value = design.take(kept := np.isin(design.source, columns)), is_value[kept]
    source, deviation = np.searchsorted(columns, design.source), reciprocal(np.abs(design.inverse_scale))
    is_number = is_value & np.array([schema.kinds[j] in (NUMBER, DATE) for j in design.source], dtype=bool)
    scores, curves, marginals = np.array([-3.0, 0, 3]), {}, {}
    for a in np.flatnonzero(is_number):
        curves[int(source[a])] = np.array([design.center[a] + deviation[a] * scores, scores])
        marginals[int(source[a])] = _rough_marginal(deviation[a], _ASSUMED_ROWS)
    multiplier = np.where(is_value & ~is_number, np.abs(design.inverse_scale), 1)
    features = Design.unbounded(source, design.level, design.center * ~is_number, multiplier)
    variances = np.where(is_value, 1, design.center * (1 - design.center))
    moments = Moments(
        Scores(columns, curves, features, np.zeros(0, dtype=int)),
        np.r_[np.zeros(len(source)), 1],
        np.diag(np.r_[variances, 0]),
        _ASSUMED_ROWS,
    )
    n, gaps = len(columns), np.bincount(source, design.center * (design.level == GAP), len(columns))
    return Reference(moments, Roles.unknown(n), np.zeros(n), np.tile([0.0, 1], (n, 1)), gaps, marginals)


def _adaptation(old: Fields) -> Record:
    """With no correction, the ignored columns are averaged over draws, as they were."""
    unset = dict.fromkeys(["rate", "requested_robustness", "correction", "label_update"])
    return _renamed("adaptation", share="robustness")(old | unset | {"actions": {}, "repairs": ()})


def _estimator(part: str, **new_names: str) -> Callable[[Fields], Record]:
    """An estimator of tables. What follows from its schema is no longer stored."""
    derived = ("n_features_in_", "feature_names_in_", "classes_")
    rename = _renamed(part, schema_="schema", **new_names)

    def convert(old: Fields) -> Record:
        fields = {name: value for name, value in old.items() if name not in derived and name[0] != "_"}
        if part in ("stable_classifier", "crlr_classifier", "two_step_classifier"):
            fields["class_weight"] = None
        if "classes_" in old:
            fields["target"] = Record("classes", {"labels": old["classes_"], "name": None})
            if "reference_" not in old:
                fields |= {"reference": REFERENCE.store(_reference_from_scales(old)), "adaptation": None}
        return rename(fields)

    return convert


def _hedge(old: Fields) -> Record:
    """Format 1 had no hedged learner. `loose` is the share of rows in which a column was resampled."""
    learners = {"ordinary": old["ordinary"], "hedged": None, "trusted": old["trusted"]}
    columns = {"break_probability": old["loose"], "is_trusted": old["loose"] < 1}
    mixing = {"base_rate": old["class_shares"], "mixture_weight": old["lean"]}
    n_classes = len(old["class_shares"])
    mixing["losses"] = (Record("log_loss", {"outputs": 1 if n_classes == 2 else n_classes}),) * 2
    return Record("hedge", learners | columns | mixing | {"importances": old["sway"][[0, 0, 1]]})


def _stable(old: Fields) -> Record:
    """Format 1 did not keep each role's probability."""
    if "roles_" in old:
        unknown = dict.fromkeys(("cause", "effect", "proxy", "irrelevant"), np.nan)
        varies = old["roles_"]["reason"].str.contains("environments")
        old = old | {"roles_": old["roles_"].assign(**unknown, varies=varies)}
    names = {"roles_": "roles", "hedge_": "hedge", "reference_": "reference", "adaptation_": "adaptation"}
    return _estimator("stable_classifier", **names)(old)


def _crlr(old: Fields) -> Record:
    names = {"balance_": "balance", "objective_": "objective", "penalties_": "penalties"}
    convert = _estimator("crlr_classifier", sample_weight_="row_weights", **names, **_LINEAR)
    return convert({"sample_weight_": None} | old if "coef_" in old else old)


def _words(old: Fields) -> Record:
    public = {name: value for name, value in old.items() if name[0] != "_"}
    return _renamed("visual_words", codebook_="codebook")(public)


def _images(old: Fields) -> Record:
    """Format 1 kept nothing of the training images but what its classifier did: the classes' shares."""
    fields = old | {"features": None}
    if "classifier_" in old:
        known, n_classes = REFERENCE.restore(old["classifier_"].fields["reference"]), len(old["classes_"])
        shares = known.base_rate if len(known.base_rate) == n_classes else np.full(n_classes, 1 / n_classes)
        counts = {
            "pairs": shares[:, None] * known.moments.n,
            "contexts": np.zeros(0, object),
            "robustness": 0,
        }
        reference = Record("image_reference", counts | {"recognizer": None, "familiarity": None})
        fields |= {"reference": reference, "adaptation": None}
    return _renamed(
        "image_classifier",
        classifier_="fitted_classifier",
        words_="fitted_features",
        classes_="labels",
        typical_="typical_images",
        spread_="deviations",
    )(fields)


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
    "Hedge": _hedge,
    "Scores": _renamed("normal_scores", curves="knots", bent="squared"),
    "Moments": _renamed("moments", scores="features", n="effective_rows"),
    # `_reference` takes what is still needed from these two.
    "Nodes": _renamed("nodes"),
    "Spread": _renamed("spread"),
    "Reference": _reference,
    "Adaptation": _adaptation,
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
    "StableClassifier": _stable,
    "CRLRClassifier": _crlr,
    "TwoStepClassifier": _estimator(
        "two_step_classifier", effects_="effects", n_screened_="treatments_screened", **_LINEAR
    ),
    "CRLVQClassifier": lambda old: _estimator("crlvq_classifier", model_="model")(
        old | {"metric": "diagonal", "rank": "auto"}
    ),
    "PlainLogistic": _estimator("logistic_classifier", **_LINEAR),
    "PlainBoosting": _estimator("boosting_classifier", booster_="trees"),
    "VisualWords": _words,
    "ImageClassifier": _images,
}
