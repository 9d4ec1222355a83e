"""What the role search leaves in a model."""

from stablelearn._files.model.fields import (
    NUMBER,
    WHOLE,
    Field,
    Part,
    floats,
    frame,
    integers,
    mapping,
    one_of,
)
from stablelearn._files.model.parts.tables import DESIGN

ROLE_TABLE = frame("role", "confidence", "reason", "cause", "effect", "proxy", "irrelevant", "varies")
SCORES = Part(
    "normal_scores",
    "_roles.scores:Scores",
    {
        "columns": Field("columns", integers("columns")),
        "knots": Field("curves", mapping(WHOLE, floats(2, "knots"))),
        "design": Field("design", one_of(DESIGN)),
        "squared": Field("squared", integers("squares")),
    },
)
MOMENTS = Part(
    "moments",
    "_roles.scores:Moments",
    {
        "features": Field("scores", one_of(SCORES)),
        "mean": Field("mean", floats("features")),
        "covariance": Field("covariance", floats("features", "features")),
        "effective_rows": Field("n", NUMBER),
    },
)
