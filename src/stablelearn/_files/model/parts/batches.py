"""What a model keeps in order to judge new rows, and what `adapt` decided."""

from stablelearn._files.model.fields import (
    FLAG,
    NAME,
    NUMBER,
    TEXT,
    WHOLE,
    Field,
    Part,
    floats,
    integers,
    mapping,
    one_of,
    optional,
    sequence,
)
from stablelearn._files.model.parts.learners import LOSS
from stablelearn._files.model.parts.roles import MOMENTS, SCORES

MARGINAL = Part(
    "marginal",
    "_batches.marginals:Marginal",
    {
        "spread": Field("spread", NUMBER),
        "spread_rows": Field("n_spread", WHOLE),
        "step": Field("step", NUMBER),
        "common_values": Field("values", floats("values")),
        "common_shares": Field("shares", floats("values")),
        "complete": Field("is_known", FLAG),
    },
)
ROLES = Part(
    "column_roles",
    "_batches.reference:Roles",
    {
        "cause_probability": Field("cause", floats("columns")),
        "break_probability": Field("breaking", floats("columns")),
        "descendants": Field("follows", integers("pairs", 2)),
    },
)
REFERENCE = Part(
    "reference",
    "_batches.reference:Reference",
    {
        "moments": Field("moments", one_of(MOMENTS)),
        "roles": Field("roles", one_of(ROLES)),
        "relevance": Field("relevance", floats("columns")),
        "two_values": Field("ends", floats("columns", 2)),
        "gap_share": Field("gaps", floats("columns")),
        "marginals": Field("marginals", mapping(WHOLE, one_of(MARGINAL))),
    },
)
REPAIR = Part(
    "repair",
    "_batches.findings:Repair",
    {
        "column": Field("column", WHOLE),
        "source": Field("source", WHOLE),
        "factor": Field("factor", NUMBER),
        "offset": Field("offset", NUMBER),
        "codes": Field("codes", sequence(NUMBER)),
        "levels": Field("levels", mapping(TEXT, WHOLE)),
    },
)
CORRECTION = Part(
    "correction",
    "_batches.correction:Correction",
    {
        "loss": Field("loss", LOSS),
        "features": Field("scores", one_of(SCORES)),
        "filled": Field("filled", integers("filled")),
        "fill_coefficients": Field("fill_coef", floats("features", "filled")),
        "fill_knots": Field("fill_curves", sequence(floats(2, "knots"), "filled")),
        "slope": Field("slope", floats("classes")),
        "coefficients": Field("coef", floats("features", "classes")),
        "relearned": Field("relearned", integers("residuals")),
        "residual_coefficients": Field("residual_coef", floats("features", "residuals")),
        "residual_intercept": Field("residual_base", floats("residuals")),
        "relearned_coefficients": Field("new_coef", floats("residuals", "classes")),
        "intercept": Field("intercept", floats("classes")),
    },
)
ADAPTATION = Part(
    "adaptation",
    "_batches.adaptation:Adaptation",
    {
        "summary": Field("summary", TEXT),
        "actions": Field("actions", mapping(NAME, TEXT)),
        "rate": Field("rate", optional(floats("classes"))),
        "ignored": Field("ignored", integers("ignored")),
        "repairs": Field("repairs", sequence(one_of(REPAIR))),
        "robustness": Field("robustness", optional(NUMBER)),
        "requested_robustness": Field("requested", optional(NUMBER)),
        "correction": Field("correction", optional(one_of(CORRECTION))),
        "label_update": Field("update", optional(one_of(CORRECTION))),
    },
)
