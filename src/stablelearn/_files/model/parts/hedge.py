"""The stable model's learners, and how they are mixed."""

from stablelearn._files.model.fields import NUMBER, Field, Part, floats, optional
from stablelearn._files.model.parts.learners import LEARNER

HEDGE = Part(
    "hedge",
    "_hedge.mixture:Hedge",
    {
        "ordinary": Field("ordinary", LEARNER),
        "trusted": Field("trusted", optional(LEARNER)),
        "resampled_share": Field("resampled", floats("columns")),
        "base_rate": Field("base_rate", floats("predicted")),
        "mixture_weight": Field("mixture_weight", NUMBER),
        "importances": Field("importances", floats(2, "columns")),
    },
)
