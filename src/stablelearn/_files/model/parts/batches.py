"""What a model keeps in order to judge new rows, and what `adapt` decided."""

from stablelearn._files.model.fields import (
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    Field,
    Part,
    floats,
    integers,
    one_of,
    optional,
)
from stablelearn._files.model.parts.roles import MOMENTS, NODES

SPREAD = Part(
    "variate_moments",
    "_batches.reference:Spread",
    {
        "mean": Field("mean", floats("variates")),
        "covariance": Field("covariance", floats("variates", "variates")),
        "rows": Field("n", WHOLE),
    },
)
REFERENCE = Part(
    "reference",
    "_batches.reference:Reference",
    {
        "moments": Field("moments", one_of(MOMENTS)),
        "variates": Field("nodes", one_of(NODES)),
        "variate_moments": Field("spread", one_of(SPREAD)),
        "cause_probability": Field("cause", floats("columns")),
        "break_probability": Field("suspicion", floats("columns")),
        "explained_variance": Field("explained", floats("columns")),
        "range": Field("ends", floats("columns", 2)),
        "gap_share": Field("gaps", floats("columns")),
        "descendants": Field("follows", integers("pairs", 2)),
        "has_cause": Field("has_anchor", FLAG),
    },
)
ADAPTATION = Part(
    "adaptation",
    "_batches.batch:Adaptation",
    {
        "summary": Field("summary", TEXT),
        "ignored": Field("ignored", integers("ignored")),
        "robustness": Field("robustness", optional(NUMBER)),
    },
)
