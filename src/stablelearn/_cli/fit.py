"""`stablelearn fit`."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import stablelearn
from stablelearn._cli import images
from stablelearn._cli.options import (
    AS_FOUND,
    UNDECLARED,
    Declared,
    Names,
    Reading,
    Switch,
    check_destination,
    named_columns,
)
from stablelearn._cli.terminal import figure, mention, say, say_json, say_table
from stablelearn._core.progress import track

STRONGEST = 10
_CLASSIFIERS = {
    "stable": "StableClassifier",
    "crlr": "CRLRClassifier",
    "crlvq": "CRLVQClassifier",
    "two-step": "TwoStepClassifier",
}
_REGRESSORS = {"stable": "StableRegressor", "crlr": "BalancedRegressor"}
_ROLES = {
    "cause": "acts on the label",
    "effect": "follows from the label, or from how rows were selected",
    "proxy": "only repeats what other columns say",
    "undecided": "the rows cannot tell",
}


def fit(
    train: Path,
    /,
    *,
    target: str | None = None,
    output: Path | None = None,
    drop: Names = (),
    method: Literal["stable", "crlr", "crlvq", "two-step"] = "stable",
    metric: Literal["diagonal", "matrix"] | None = None,
    robustness: float | None = None,
    stable: Names = (),
    unstable: Names = (),
    environment: str | None = None,
    weight: str | None = None,
    group: str | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    json: Switch = False,
    declared: Declared = UNDECLARED,
    reading: Reading = AS_FOUND,
    imaging: images.Imaging = images.BY_DEFAULT,
) -> None:
    """Fit a model, say which columns it trusts, and save it.

    Parameters
    ----------
    train
        A CSV, TSV, xlsx or Parquet file; a folder of Parquet files; or a folder of images, with a subfolder
        for each class.
    target
        The column to predict. Images need none.
    output
        The model file to write.
    drop
        Columns to ignore.
    method
        stable hedges against suspect columns; the others are the methods of the papers. A quantity takes
        stable or crlr.
    metric
        For crlvq: one relevance for each column, the default, or a matrix that also weights pairs of them.
    robustness
        From 0, the ordinary model, to 1, trusted columns only.
    stable
        Columns whose link to the target you know will hold.
    unstable
        Columns that you know may be manipulated.
    environment
        A site or period column: evidence of which links hold. It is not used to predict.
    weight
        A column of row weights, such as a survey's.
    group
        A column whose value is shared by rows that belong together, such as one person's.
    scheduler
        Fit Parquet on the Dask scheduler at this address, or out of core in this process with "local".
    seed
        The same seed gives the same model.
    json
        Print the summary as JSON.
    """
    hints = {"robustness": robustness, "stable": stable, "unstable": unstable, "environment": environment}
    for option, value in hints.items():
        if method != "stable" and value not in (None, ()):
            raise ValueError(f"--{option} applies only to --method stable.")
    if metric and method != "crlvq":
        raise ValueError("--metric applies only to --method crlvq.")
    settings = {"robustness": robustness, "metric": metric}
    check_destination(output, train)
    columns = target, drop, stable, unstable, environment, weight, group, scheduler, declared != UNDECLARED
    if images.is_image_folder(train, imaging, names_columns=any(columns)):
        kind = stablelearn.vision.ContextClassifier if method == "stable" else None
        model = _configured((kind or getattr(stablelearn, _CLASSIFIERS[method]))(), settings, seed)
        images.fit(train, imaging, model, method, seed, output, json)
        return
    from stablelearn._cli import training

    choice = training.Choice(target, environment, drop, declared, weight, group)
    with ExitStack() as cluster:
        if scheduler:
            from stablelearn._cli.cluster import on_cluster

            table = cluster.enter_context(on_cluster(train, scheduler, choice.request(reading)))
            rows = training.on_workers(table, choice)
        else:
            rows = training.in_memory(train, choice, reading)

        X, y = rows.X, rows.y
        if method not in (kinds := _REGRESSORS if rows.task == "regression" else _CLASSIFIERS):
            raise ValueError(
                f"--method {method} predicts classes, and {y.name!r} is a quantity. Use stable or crlr or, "
                "if the numbers are codes, --task classification."
            )
        training.say_task(rows, declared)
        model = _configured(getattr(stablelearn, kinds[method])(), settings, seed)
        if stable or unstable:
            model.set_params(stable=named_columns(X, stable), unstable=named_columns(X, unstable))
        evidence = rows.fit_arguments(method == "stable")
        for _ in track([model], "Fitting"):
            model.fit(X, y, **evidence)
        summary = _summarize(model, len(y))

    if output is not None:
        # No command reads the rows' weights, and they would make the file grow with the table.
        vars(model).pop("sample_weight_", None)
        stablelearn.save(model, output)
    summary = {"method": method, "task": rows.task, "target": y.name, **summary, "output": output}
    say_json(summary) if json else _say_summary(summary)


def _configured(model: Any, settings: Mapping[str, object], seed: int) -> Any:
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    return model.set_params(**{name: value for name, value in settings.items() if value is not None})


def _summarize(model: Any, n_rows: int) -> dict[str, Any]:
    from stablelearn._tables.training import dense_learning_size

    schema = model.schema_
    left_out = schema.left_out
    columns = model.importances_.to_frame("importance").assign(kind=schema.kinds)[schema.used]
    columns = columns.sort_values("importance", ascending=False, kind="stable")
    if hasattr(model, "roles_"):
        columns = columns.join(model.roles_[["role", "confidence", "reason", "cause", "effect", "varies"]])
        columns["trusted"] = columns.index.isin(model.trusted_)
    summary = {
        "rows": n_rows,
        **(
            {"classes": model.classes_.tolist()}
            if hasattr(model, "classes_")
            else {"mean": model.target_.center, "deviation": model.target_.scale}
        ),
        "left_out": left_out,
        "columns": columns.reset_index(names="column").to_dict("records"),
    }
    if hasattr(model, "roles_"):
        summary["learning_rows"] = min(n_rows, dense_learning_size(len(schema.names)))
    if balance := getattr(model, "balance_", None):
        summary["balance"] = {"summary": balance.summary, "effective_size": balance.effective_size}
    return summary


def _say_summary(summary: dict[str, Any]) -> None:
    columns = summary["columns"]
    if summary["task"] == "regression":
        kinds = _REGRESSORS
        about = f"mean {figure(summary['mean'])}, standard deviation {figure(summary['deviation'])}"
    else:
        kinds, about = _CLASSIFIERS, f"classes {mention(summary['classes'])}"
    say(
        f"Fitted {kinds[summary['method']]} on {summary['rows']:,} rows and {len(columns):,} columns, "
        f"to predict {summary['target']} ({about})."
    )
    if (n_seen := summary.get("learning_rows", summary["rows"])) < summary["rows"]:
        say(f"The trees and the linear models learned from a random sample of {n_seen:,} of those rows.")
    if left_out := summary["left_out"]:
        say(f"Left out: {mention([f'{name} ({reason})' for name, reason in left_out.items()])}.")
    say()
    if summary["method"] == "stable":
        _say_roles(columns)
    else:
        rows = [[column["column"], column["importance"]] for column in columns]
        say_table(["strongest columns", "importance"], rows, STRONGEST)
        say()
    if "balance" in summary:
        say(summary["balance"]["summary"])
        say()
    say(f"Saved to {summary['output']}." if summary["output"] else "Not saved; name a file with --output.")


def _say_roles(columns: list[dict[str, Any]]) -> None:
    fields = ["column", "importance", "role", "cause", "effect"]
    header = [*fields[:3], "P(cause)", "P(effect)"]
    say_table(header, [[column[field] for field in fields] for column in columns])
    say()
    found = {column["role"] for column in columns}
    if key := [f"{role}: {meaning}." for role, meaning in _ROLES.items() if role in found]:
        say(" ".join(key))
    if varying := [column["column"] for column in columns if column["varies"]]:
        say(f"The link with the label differs between environments for {mention(varying)}.")
    suspects = [column for column in columns if not column["trusted"] and column["importance"] > 0]
    if hedged := [column["column"] for column in suspects]:
        say(f"Hedged against: {mention(hedged)}. The model relies less on such columns, which may break.")
