"""Causal-RLVQ's prototypes and their calibration."""

from stablelearn._files.model.fields import NUMBER, WHOLE, Field, Part, floats, integers, one_of, optional
from stablelearn._files.model.parts.tables import DESIGN

_PROTOTYPES = {
    "prototypes": Field("prototypes", floats("prototypes", "axes")),
    "classes": Field("labels", integers("prototypes")),
}
CODEBOOK = Part(
    "codebook",
    "_prototypes.codebook:DiagonalCodebook",
    {**_PROTOTYPES, "relevances": Field("relevances", floats("axes"))},
)
MATRIX_CODEBOOK = Part(
    "matrix_codebook",
    "_prototypes.codebook:MatrixCodebook",
    {
        **_PROTOTYPES,
        "omega": Field("omega", floats("rank", "axes")),
        "effect_variance": Field("effect_variance", floats("axes")),
    },
)
CALIBRATION = Part(
    "distance_calibration",
    "_prototypes.calibration:Calibration",
    {
        "offsets": Field("offsets", floats("classes")),
        "slopes": Field("slopes", floats("slopes")),
        "precision": Field("precision", floats("parameters", "parameters")),
        "typical_excess": Field("typical_excess", NUMBER),
    },
)
PROTOTYPE_MODEL = Part(
    "prototype_model",
    "_prototypes.learner:PrototypeModel",
    {
        "design": Field("design", one_of(DESIGN)),
        "codebook": Field("codebook", one_of(CODEBOOK, MATRIX_CODEBOOK)),
        "calibration": Field("calibration", optional(one_of(CALIBRATION))),
        "mean_variance": Field("variance", NUMBER),
        "class_weights": Field("totals", floats("classes")),
        "columns_screened": Field("n_screened_out", WHOLE),
        "epochs": Field("n_epochs", WHOLE),
        "updates": Field("n_visits", WHOLE),
    },
)
