"""What the columns and the label are, and how they become features."""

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
    labels,
    mapping,
    one_of,
    optional,
    sequence,
)

COLUMN = Part(
    "column",
    "_tables.columns:Column",
    {
        "type": Field("kind", TEXT),
        "levels": Field("levels", sequence(TEXT)),
        "notation": Field("notation", optional(TEXT)),
        "time_zone": Field("zone", TEXT),
        "unit": Field("unit", TEXT),
        "text_is_gap": Field("text_is_gap", FLAG),
    },
)
DATES = Part(
    "dates",
    "_tables.schema:Dates",
    {
        "first": Field("first", NUMBER),
        "last": Field("last", NUMBER),
        "cycles": Field("cycles", sequence(WHOLE)),
    },
)
SCHEMA = Part(
    "schema",
    "_tables.schema:Schema",
    {
        "names": Field("names", sequence(NAME, "columns")),
        "types": Field("kinds", sequence(TEXT, "columns")),
        "columns": Field("details", mapping(WHOLE, one_of(COLUMN))),
        "matched_by_name": Field("by_name", FLAG),
        "bounds": Field("bounds", optional(floats(2, "columns"))),
        "dates": Field("dates", mapping(WHOLE, one_of(DATES))),
        "rare_shares": Field("rare_shares", mapping(WHOLE, NUMBER)),
    },
)
CLASSES = Part(
    "classes",
    "_tables.target:Classes",
    {
        "labels": Field("labels", labels("classes")),
        "name": Field("name", optional(TEXT)),
    },
)
QUANTITY = Part(
    "quantity",
    "_tables.quantity:Quantity",
    {
        "mean": Field("center", NUMBER),
        "deviation": Field("scale", NUMBER),
        "strata": Field("cuts", floats("cuts")),
        "name": Field("name", optional(TEXT)),
    },
)
DESIGN = Part(
    "design",
    "_tables.design:Design",
    {
        "column": Field("source", integers("features")),
        "level": Field("level", integers("features")),
        "cycle": Field("cycle", integers("features")),
        "center": Field("center", floats("features")),
        "multiplier": Field("inverse_scale", floats("features")),
        "lower_bound": Field("low", floats("features")),
        "upper_bound": Field("high", floats("features")),
    },
)
