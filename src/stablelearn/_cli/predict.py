"""`stablelearn predict`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import stablelearn
from stablelearn._cli import images
from stablelearn._cli.options import (
    AS_FOUND,
    Names,
    Reading,
    Switch,
    check_destination,
    check_threshold,
    named_columns,
)
from stablelearn._cli.terminal import note
from stablelearn._core.output import replacing
from stablelearn._core.progress import track, watching

if TYPE_CHECKING:
    from pandas import DataFrame

    from stablelearn._core.types import Estimator, Table
    from stablelearn._tables.tally import Tally

OTHER_FORMATS = (".bz2", ".gz", ".ods", ".parquet", ".pq", ".xls", ".xz", ".zip", ".zst")


class _Wanted(NamedTuple):
    """What to write of each row. `options` go to the model."""

    keep: Sequence[str]
    target: str | None
    options: dict[str, list]
    threshold: float | None
    n_reasons: int | None
    # None for JSON Lines.
    separator: str | None


class _Lines(NamedTuple):
    """Some rows of the output, and the header that would go above them."""

    header: bytes
    text: bytes
    n_rows: int


def predict(
    model: Path,
    data: Path,
    /,
    *,
    output: Path | None = None,
    keep: Names = (),
    threshold: float | None = None,
    explain: int | None = None,
    adapt: Switch = False,
    target: str | None = None,
    manipulated: Names = (),
    scheduler: str | None = None,
    json: Switch = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Write a prediction and each class's probability for every row, in order.

    For a quantity, the default model writes the ends of a 90% prediction interval in their place.

    Parameters
    ----------
    model
        A file that fit wrote.
    data
        A table or a folder, as for fit. Text and Parquet files of any size are streamed.
    output
        The .csv, .tsv, .xlsx or .jsonl file to write; standard output by default.
    keep
        Columns to copy to the output, such as an id.
    threshold
        With two classes, predict the second when its probability is at least this.
    explain
        Add this many of each row's main reasons: the columns that moved its log odds, or its value, most.
    adapt
        First find what broke in these rows, and adjust the model to it.
    target
        For --adapt, a column with the labels of some rows, and empty for the others.
    manipulated
        Columns that you know were manipulated in these rows.
    scheduler
        Predict Parquet on the Dask scheduler at this address.
    json
        Write JSON Lines in place of CSV.
    """
    check_destination(output, model, data)
    suffix = output.suffix.lower() if output else ""
    json = json or suffix in (".jsonl", ".ndjson", ".xlsx")
    if suffix in OTHER_FORMATS or (suffix == ".json" and not json):
        raise ValueError(f"predict writes .csv, .tsv, .xlsx or .jsonl files, not {suffix}.")
    if target is not None and not adapt:
        raise ValueError("--target gives labels to --adapt. Add that, or use evaluate to score the model.")
    if explain is not None and explain < 1:
        raise ValueError(f"--explain takes a number of reasons from 1 up, not {explain}.")
    from stablelearn._cli import inputs

    fitted = stablelearn.load(model)
    check_threshold(threshold, fitted)
    if (is_images := images.takes_images(fitted)) and (explain or target or manipulated):
        raise ValueError("--explain, --target and --manipulated need a model of tables.")
    if manipulated and not hasattr(fitted, "roles_"):
        raise ValueError(
            f"--manipulated needs a model fitted with --method stable, but {model} holds a "
            f"{type(fitted).__name__}."
        )
    options = {"manipulated": named_columns(fitted.schema_.names, manipulated)} if manipulated else {}
    wanted = _Wanted(
        keep, target, options, threshold, explain, None if json else "\t" if suffix == ".tsv" else ","
    )
    if is_images:
        batches = _score_images(fitted, data, adapt, wanted)
    else:
        if adapt:
            if target is None:
                fitted.adapt(inputs.rows_to_judge(fitted, data, reading)[0])
            else:
                fitted.adapt(*inputs.labelled_batch(fitted, data, reading, target))
            note(fitted.adaptation_.summary)
        batches = _score_batches(fitted, data, scheduler, reading, wanted)

    with ExitStack() as stack:
        file = stack.enter_context(replacing(output)) if output else sys.stdout.buffer
        if file.isatty():
            stack.enter_context(watching(None))
        n_rows = _write_workbook(file, batches) if suffix == ".xlsx" else _write_text(file, batches)
    if output:
        note(f"Wrote {n_rows:,} predictions to {output}.")


def _write_text(file: BinaryIO, batches: Iterable[_Lines]) -> int:
    n_rows = 0
    for lines in batches:
        unwritten = memoryview(lines.text if n_rows else lines.header + lines.text)
        while unwritten:  # an unbuffered standard output may take only a part
            unwritten = unwritten[file.write(unwritten) :]
        n_rows += lines.n_rows
    return n_rows


def _write_workbook(file: BinaryIO, batches: Iterable[_Lines]) -> int:
    from stablelearn._files.writing import write_workbook

    return write_workbook(file, (line for lines in batches for line in lines.text.splitlines()))


def _score_images(model: "Estimator", data: Path, adapt: bool, wanted: _Wanted) -> Iterator[_Lines]:
    table = images.image_table(model, data)
    kept, features = _kept(table, ["path", *wanted.keep]), model.describe(table)
    if adapt:
        note(model.adapt(features).adaptation_.summary)
    yield _scores(model, features, kept, wanted)


def _score_batches(
    model: "Estimator", data: Path, scheduler: str | None, reading: Reading, wanted: _Wanted
) -> Iterator[_Lines]:
    from stablelearn._cli import inputs
    from stablelearn._core.parallel import in_threads
    from stablelearn._files.reading import read_batches
    from stablelearn._tables.tally import Tally

    request = inputs.request_for(model.schema_, reading, wanted.keep)
    score = partial(_score_rows, model, wanted)
    total = Tally()
    with ExitStack() as stack:
        results: Iterable[tuple[_Lines, Tally]]
        if scheduler:
            from stablelearn._cli.cluster import on_cluster

            table = stack.enter_context(on_cluster(data, scheduler, request))
            results = track(table.each(score), "Predicting", table.n_parts)
        else:
            results = in_threads(score, read_batches(data, request))
        for scores, tally in results:
            total += tally
            yield scores
    # What adapting has dealt with is no longer news.
    for sentence in total.warnings(model.schema_, model.adaptation_.actions if model.adaptation_ else ()):
        note(f"Warning: {sentence}")


def _score_rows(model: "Estimator", wanted: _Wanted, rows: "DataFrame") -> tuple[_Lines, "Tally"]:
    from stablelearn._cli.inputs import features
    from stablelearn._tables.outliers import collecting_wild_values
    from stablelearn._tables.tally import Tally

    kept = _kept(rows, wanted.keep)
    labels = [] if wanted.target is None else named_columns(rows, [wanted.target])
    rows = features(model, rows, [*kept.columns, *labels])
    with collecting_wild_values() as wild:
        scores = _scores(model, rows, kept, wanted)
    return scores, Tally.of(model.schema_, rows, wild)


def _kept(rows: "DataFrame", keep: Sequence[str]) -> "DataFrame":
    from stablelearn._files.reading import refuse_namesakes

    names = named_columns(rows, keep)
    refuse_namesakes(rows.columns.tolist(), names)
    return rows[names]


def _scores(model: "Estimator", rows: "Table", kept: "DataFrame", wanted: _Wanted) -> _Lines:
    from stablelearn._cli.reasons import main_reasons
    from stablelearn._files.writing import csv_header, csv_lines, json_lines
    from stablelearn._tables.outliers import collecting_wild_values
    from stablelearn._tables.target import decide

    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(rows, **wanted.options)
        added = {"prediction": model.classes_[decide(probabilities, wanted.threshold)]}
        added |= {f"probability_{label}": probabilities[:, k] for k, label in enumerate(model.classes_)}
    else:
        added = {"prediction": model.predict(rows, **wanted.options)}
    if hasattr(model, "predict_interval"):
        with collecting_wild_values():  # predicting has counted them
            added["lower"], added["upper"] = model.predict_interval(rows, **wanted.options).T
    if wanted.n_reasons:
        added |= main_reasons(model, rows, wanted.n_reasons, wanted.options)
    if clash := [name for name in added if name in kept]:
        raise ValueError(f"--keep cannot copy {clash[0]!r}, because the output has a column of that name.")
    scores = kept.assign(**added)
    if wanted.separator is None:
        return _Lines(b"", json_lines(scores), len(scores))
    return _Lines(csv_header(scores, wanted.separator), csv_lines(scores, wanted.separator), len(scores))
