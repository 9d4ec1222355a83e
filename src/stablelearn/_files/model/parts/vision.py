"""Image models. A pretrained network is stored by its name and its checksum, without its weights."""

from pathlib import PurePath

from stablelearn._files.model.fields import (
    NUMBER,
    TEXT,
    WHOLE,
    Field,
    Kind,
    Part,
    floats,
    labels,
    one_of,
    optional,
    series,
)
from stablelearn._files.model.parts.estimators import TABLE_MODELS, _settings

_FOLDER_OR_NAME = Kind(TEXT.restore, lambda name: str(name) if isinstance(name, PurePath) else name)

WORDS = Part(
    "visual_words",
    "vision._words:VisualWords",
    _settings("n_words", "max_side", "n_jobs", "random_state"),
    fitted={"codebook": Field("codebook_", floats("words", 128))},
)
# `cache` and `device` belong to one machine, and a file from elsewhere must not say where to write.
PRETRAINED = Part(
    "pretrained_features",
    "vision._pretrained:PretrainedFeatures",
    {"network": Field("network", _FOLDER_OR_NAME), **_settings("exact", "batch_size")},
    fitted={"checksum": Field("checksum_", TEXT), "features": Field("n_features_out_", WHOLE)},
)
CONTEXT_CLASSIFIER = Part(
    "context_classifier",
    "vision._contexts:ContextClassifier",
    _settings("robustness", "random_state"),
    fitted={
        "labels": Field("classes_", labels("classes")),
        "coefficients": Field("coef_", floats("classes", "features")),
        "intercept": Field("intercept_", floats("classes")),
        "importances": Field("importances_", series("features")),
        "columns": Field("n_features_in_", WHOLE),
        "names": Field("feature_names_in_", labels("features"), required=False),
    },
)
RECOGNIZER = Part(
    "linear_scores",
    "_learners.contexts:LinearScores",
    {
        "coefficients": Field("coef", floats("outputs", "features")),
        "intercept": Field("intercept", floats("outputs")),
    },
)
FAMILIARITY = Part(
    "familiarity",
    "vision._reference:Familiarity",
    {
        "centre": Field("centre", floats("features")),
        "axes": Field("axes", floats("features", "axes")),
        "variances": Field("variances", floats("axes")),
        "residual_variance": Field("residual", NUMBER),
        "limit": Field("limit", NUMBER),
        "images_held": Field("n_held", WHOLE),
        "images_beyond": Field("n_beyond", WHOLE),
    },
)
IMAGE_REFERENCE = Part(
    "image_reference",
    "vision._reference:ImageReference",
    {
        "pairs": Field("pairs", floats("classes", "columns")),
        "contexts": Field("contexts", labels("contexts")),
        "recognizer": Field("recognizer", optional(one_of(RECOGNIZER))),
        "familiarity": Field("familiarity", optional(one_of(FAMILIARITY))),
        "robustness": Field("robustness", NUMBER),
    },
)
IMAGE_ADAPTATION = Part(
    "image_adaptation",
    "vision._batch:ImageAdaptation",
    {"summary": Field("summary", TEXT), "shares": Field("shares", optional(floats("classes", "contexts")))},
)
_CLASSIFIER = one_of(CONTEXT_CLASSIFIER, *TABLE_MODELS)
IMAGES = Part(
    "image_classifier",
    "vision._classifier:ImageClassifier",
    {
        "classifier": Field("classifier", optional(_CLASSIFIER)),
        "words": Field("words", optional(one_of(WORDS))),
        "features": Field("features", optional(one_of(PRETRAINED, WORDS))),
    },
    fitted={
        "fitted_classifier": Field("classifier_", _CLASSIFIER),
        "fitted_features": Field("features_", one_of(PRETRAINED, WORDS)),
        "labels": Field("classes_", labels("classes")),
        "reference": Field("reference_", one_of(IMAGE_REFERENCE)),
        "adaptation": Field("adaptation_", optional(one_of(IMAGE_ADAPTATION))),
        "typical_images": Field("typical_", floats("images", "words"), required=False),
        "deviations": Field("spread_", floats("words"), required=False),
    },
)
IMAGE_MODELS = WORDS, PRETRAINED, CONTEXT_CLASSIFIER, IMAGES
