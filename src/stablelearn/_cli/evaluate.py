"""`stablelearn evaluate`."""

from pathlib import Path
from typing import Any

import stablelearn
from stablelearn._cli.options import (
    AS_FOUND,
    Every,
    Reading,
    Switch,
    check_every,
    check_threshold,
    check_two_classes,
)
from stablelearn._cli.terminal import figure, mention, say, say_json, say_table

SCORES = {
    "auc": "AUC",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "calibration_error": "calibration error",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R squared",
    "bias": "bias",
}


def evaluate(
    model: Path,
    data: Path,
    /,
    *,
    target: str | None = None,
    by: str | None = None,
    every: Every = None,
    weight: str | None = None,
    group: str | None = None,
    adapt: Switch = False,
    threshold: float | None = None,
    cost_ratio: float | None = None,
    skip_unlabelled: Switch = False,
    json: Switch = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Score a model on labelled rows, beside the base rate.

    Parameters
    ----------
    model
        A file that fit wrote.
    data
        A table with the labels, or a folder of images, as for fit.
    target
        The column of labels; by default the one that the model was fitted to.
    by
        A period or group column. Each of its values is scored too. For images, "context" or "class".
    every
        The length of a period, if --by names dates; by default the shortest that has enough rows.
    weight
        A column of row weights, such as a survey's.
    group
        A column whose value is shared by rows that belong together, such as one person's.
    adapt
        Also score the model after it adapts to these rows, or to each period's, without their labels.
    threshold
        With two classes, predict the second when its probability is at least this.
    cost_ratio
        Find the best threshold, if missing a row of the second class costs this many false alarms.
    skip_unlabelled
        Leave out the rows that have no label, and say how many they are.
    json
        Print the result as JSON.
    """
    check_every(by, every)
    if cost_ratio is not None and not 0 < cost_ratio < float("inf"):
        raise ValueError(f"--cost-ratio must be a number above 0, not {cost_ratio:g}.")
    from stablelearn._cli import images, scoring

    fitted = stablelearn.load(model)
    check_threshold(threshold, fitted)
    if cost_ratio is not None:
        check_two_classes("--cost-ratio", fitted)
    named = scoring.Named(target, by, weight, group)
    if images.takes_images(fitted):
        scored = scoring.Scored.of_images(fitted, data, named, adapt)
    else:
        scored = scoring.Scored.of_table(fitted, data, reading, named, every, adapt, skip_unlabelled)
    result = scored.summary(threshold, cost_ratio)
    say_json(result) if json else _say_result(result, by)


def _say_result(result: dict[str, Any], by: str | None) -> None:
    shares, adapted = result.get("class_shares", {}), result.get("adapted")
    mix = mention(f"{share:.1%} are {label}" for label, share in shares.items())
    mix = mix if shares else f"the mean is {figure(result['mean'])}"
    say(f"Scored {result['rows']:,} row{'s' * (result['rows'] > 1)}: {mix}.")
    say()
    header = [
        "",
        "model",
        "95% interval",
        "base rate",
        *(["adapted", "95% interval of the change"] * bool(adapted)),
    ]
    rows = []
    for name in (name for name in SCORES if name in result):
        rows.append([SCORES[name], result[name], _span(result["intervals"][name]), result["base_rate"][name]])
        if adapted:
            rows[-1] += [adapted[name], _span(adapted["change_intervals"].get(name), "+")]
    say_table(header, rows)
    say()
    say(_key(result))
    if adapted and adapted["summary"]:
        say()
        say(f"Adapting: {adapted['summary']}")
    say()
    say("Calibration, from the lowest predictions to the highest:")
    bins = [
        [
            row["share"],
            row["predicted"],
            row["observed"],
            *([_span([row["low"], row["high"]])] if shares else []),
        ]
        for row in result["calibration"]
    ]
    say_table(["share of rows", "predicted", "observed", "95% interval"][: len(bins[0])], bins)
    if by:
        say()
        _say_periods(result["by"], by)
    if costs := result.get("costs"):
        say()
        say(
            f"If a miss costs {costs['cost_ratio']:g} false alarms, the {'adapted ' * bool(adapted)}model "
            f"costs least here at --threshold {costs['best_threshold']}: {costs['cost_at_best']:.3f} a row, "
            f"against {costs['cost_at_half']:.3f} at 0.5. Calibrated probabilities would cost least at "
            f"{costs['calibrated_threshold']:.3g}, which gives {costs['cost_at_calibrated']:.3f} here."
        )


def _key(result: dict[str, Any]) -> str:
    if (shares := result.get("class_shares")) is None:
        return (
            "RMSE is the root mean square error, and the bias is the mean prediction less the mean label. "
            "The base rate gives every row the mean in training."
        )
    judged = f"of {list(shares)[1]}" if len(shares) == 2 else "the means over the classes"
    at = "" if result["threshold"] is None else f", at a threshold of {result['threshold']:g}"
    return (
        f"Precision and recall are {judged}{at}. Lower is better for the Brier score and the calibration "
        "error. The base rate gives every row the classes' shares in training."
    )


def _say_periods(periods: list[dict[str, Any]], by: str) -> None:
    # The last one gets an interval, and the columns that follow it.
    order = "auc", "accuracy", "precision", "recall", "brier", "r2", "bias", "mae", "rmse"
    *_, main = names = [name for name in order if name in periods[0]]
    header = [by, "rows", *(SCORES[name] for name in names), "95% interval", "base rate"]
    rows = [
        [
            period["value"],
            f"{period['rows']:,}",
            *(period[name] for name in names),
            _span(period["intervals"][main]),
            period["base_rate"][main],
            *([period["adapted"][main]] if "adapted" in period else []),
        ]
        for period in periods
    ]
    say_table([*header, "adapted"][: len(rows[0])], rows, len(rows))


def _span(ends: list[float] | None, sign: str = "") -> str:
    if not ends or ends[0] != ends[0]:
        return ""
    return " to ".join(figure(end, max(map(abs, ends)), sign) for end in ends)
