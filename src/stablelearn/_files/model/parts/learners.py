"""The ordinary learners."""

from stablelearn._files.model.fields import NUMBER, WHOLE, Field, Part, floats, integers, one_of, sequence
from stablelearn._files.model.parts.tables import DESIGN

LOG_LOSS = Part(
    "log_loss",
    "_core.losses:LogLoss",
    {
        "outputs": Field("n_outputs", WHOLE),
    },
)
SQUARED_LOSS = Part(
    "squared_loss",
    "_core.losses:SquaredLoss",
    {
        "noise": Field("noise", NUMBER),
    },
)
LOSS = one_of(LOG_LOSS, SQUARED_LOSS)
TREES = Part(
    "trees",
    "_learners.trees:Trees",
    {
        "outputs": Field("n_outputs", WHOLE),
        "columns": Field("columns", integers("columns")),
        "tree_starts": Field("first_splits", integers("bounds")),
        "splits": Field("splits", integers("splits", 6)),
        "thresholds": Field("thresholds", floats("splits")),
        "level_sets": Field("level_bits", integers("words")),
        "leaf_values": Field("leaves", floats("leaves")),
        "left_shares": Field("left_shares", floats("splits")),
    },
)
BLEND = Part(
    "blend",
    "_learners.blend:Blend",
    {
        "loss": Field("loss", LOSS),
        "inputs": Field("canonical", one_of(DESIGN)),
        "linear_design": Field("design", one_of(DESIGN)),
        "coefficients": Field("coef", floats("outputs", "features")),
        "intercept": Field("intercept", floats("outputs")),
        "tree_inputs": Field("tree_columns", integers("tree inputs")),
        "boosters": Field("boosters", sequence(one_of(TREES))),
        "tree_weight": Field("tree_weight", NUMBER),
    },
)
BASE_RATE = Part(
    "base_rate",
    "_learners.constant:BaseRate",
    {
        "prediction": Field("prediction", floats("predicted")),
    },
)
LEARNER = one_of(BLEND, BASE_RATE)
