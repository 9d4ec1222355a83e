"""The account of CRLR's weights."""

from stablelearn._files.model.fields import FLAG, NUMBER, WHOLE, Field, Part, frame

BALANCE = Part(
    "balance",
    "_balancing.report:Balance",
    {
        "dependence": Field("table", frame("before", "after")),
        "by_class": Field("classes", frame("rows", "effective_size", "share_before", "share_after")),
        "rows": Field("n_rows", NUMBER),
        "effective_rows": Field("effective_size", NUMBER),
        "imbalance_before": Field("imbalance_before", NUMBER),
        "imbalance_after": Field("imbalance_after", NUMBER),
        "treatments": Field("n_treatments", WHOLE),
        "treatments_screened": Field("n_screened", WHOLE),
        "converged": Field("converged", FLAG),
        "iterations": Field("n_iter", WHOLE),
    },
)
