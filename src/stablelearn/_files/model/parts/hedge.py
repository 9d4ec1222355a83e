"""The stable model's learners, and how they are mixed."""

from stablelearn._files.model.fields import NUMBER, Field, Part, flags, floats, one_of, optional, sequence
from stablelearn._files.model.parts.learners import LEARNER, LOSS

HEDGE = Part(
    "hedge",
    "_hedge.mixture:Hedge",
    {
        "ordinary": Field("ordinary", LEARNER),
        "hedged": Field("hedged", optional(LEARNER)),
        "trusted": Field("trusted", optional(LEARNER)),
        "break_probability": Field("breaking", floats("columns")),
        "is_trusted": Field("is_trusted", flags("columns")),
        "base_rate": Field("base_rate", floats("predicted")),
        "mixture_weight": Field("mixture_weight", NUMBER),
        "importances": Field("importances", floats(3, "columns")),
        "losses": Field("losses", sequence(LOSS)),
    },
)
ERRORS = Part(
    "held_out_errors",
    "_hedge.intervals:Errors",
    {
        "mean_square": Field("mean_square", NUMBER),
        "predictions": Field("knots", floats("knots")),
        "spreads": Field("spreads", floats("knots")),
        "probabilities": Field("probabilities", floats("quantiles")),
        "quantiles": Field("quantiles", floats("quantiles")),
    },
)
INTERVALS = sequence(one_of(ERRORS))
