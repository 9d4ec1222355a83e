"""`stablelearn predict`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import stablelearn
from stablelearn._cli.options import AS_FOUND, Names, Reading, Switch, check_destination, named_columns
from stablelearn._cli.terminal import note
from stablelearn._core.output import replacing
from stablelearn._core.progress import track, watching

if TYPE_CHECKING:
    from pandas import DataFrame

    from stablelearn._core.types import Estimator, Table
    from stablelearn._tables.tally import Tally

OTHER_FORMATS = (".bz2", ".gz", ".ods", ".parquet", ".pq", ".xls", ".xlsx", ".xz", ".zip", ".zst")


def predict(
    model: Path,
    data: Path,
    /,
    *,
    output: Path | None = None,
    keep: Names = (),
    adapt: Switch = False,
    manipulated: Names = (),
    scheduler: str | None = None,
    json: Switch = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Write a prediction and each class's probability for every row, in order.

    Parameters
    ----------
    model
        A file that fit wrote.
    data
        A table or a folder, as for fit. Text and Parquet files of any size are streamed.
    output
        The .csv, .tsv or .jsonl file to write; standard output by default.
    keep
        Columns to copy to the output, such as an id.
    adapt
        First find what broke in these rows, and adjust the model to it.
    manipulated
        Columns that you know were manipulated in these rows.
    scheduler
        Predict Parquet on the Dask scheduler at this address.
    json
        Write JSON Lines in place of CSV.
    """
    check_destination(output, model, data)
    suffix = output.suffix.lower() if output else ""
    json = json or suffix in (".jsonl", ".ndjson")
    if suffix in OTHER_FORMATS or (suffix == ".json" and not json):
        raise ValueError(f"predict writes .csv, .tsv or .jsonl files, not {suffix}.")
    from stablelearn._cli import inputs
    from stablelearn._files.writing import csv_text, json_lines

    fitted = stablelearn.load(model)
    options = {}
    if adapt or manipulated:
        classifier = inputs.stable_classifier(fitted, model, "--adapt" if adapt else "--manipulated")
        if manipulated:
            options["manipulated"] = named_columns(classifier.schema_.names, manipulated)
        if adapt:
            fitted.adapt(inputs.rows_to_judge(fitted, data, reading)[0])
            note(classifier.adaptation_.summary)

    with ExitStack() as stack:
        file = stack.enter_context(replacing(output)) if output else sys.stdout.buffer
        if file.isatty():
            stack.enter_context(watching(None))
        n_rows = 0
        for scores in _score_batches(fitted, data, keep, scheduler, reading, options):
            separator = "\t" if suffix == ".tsv" else ","
            text = json_lines(scores) if json else csv_text(scores, separator, header=not n_rows)
            unwritten = memoryview(text.encode(errors="backslashreplace"))
            while unwritten:  # an unbuffered standard output may take only a part
                unwritten = unwritten[file.write(unwritten) :]
            n_rows += len(scores)
    if output:
        note(f"Wrote {n_rows:,} predictions to {output}.")


def _score_batches(
    model: "Estimator",
    data: Path,
    keep: Sequence[str],
    scheduler: str | None,
    reading: Reading,
    options: dict[str, list],
) -> Iterator["DataFrame"]:
    from stablelearn._cli import inputs
    from stablelearn._files.reading import read_batches
    from stablelearn._tables.tally import Tally

    if inputs.takes_images(model):
        images = inputs.image_table(data)
        yield _scores(model, images["path"], _kept(images, ["path", *keep]), options)
        return
    request = inputs.request_for(model.schema_, reading, keep)
    score = partial(_score_rows, model, keep, options)
    total = Tally()
    with ExitStack() as stack:
        results: Iterable[tuple[DataFrame, Tally]]
        if scheduler:
            from stablelearn._cli.cluster import on_cluster

            table = stack.enter_context(on_cluster(data, scheduler, request))
            results = track(table.each(score), "Predicting", table.n_parts)
        else:
            results = map(score, read_batches(data, request))
        for scores, tally in results:
            total += tally
            yield scores
    for sentence in total.warnings(model.schema_):
        note(f"Warning: {sentence}")


def _score_rows(
    model: "Estimator", keep: Sequence[str], options: dict[str, list], rows: "DataFrame"
) -> tuple["DataFrame", "Tally"]:
    from stablelearn._tables.outliers import collecting_wild_values
    from stablelearn._tables.tally import Tally

    kept = _kept(rows, keep)
    if not model.schema_.by_name:
        # A model fitted on an array knows its columns by position alone.
        rows = rows.drop(columns=kept.columns)
    with collecting_wild_values() as wild:
        return _scores(model, rows, kept, options), Tally.of(model.schema_, rows, wild)


def _kept(rows: "DataFrame", keep: Sequence[str]) -> "DataFrame":
    from stablelearn._files.reading import refuse_namesakes

    names = named_columns(rows, keep)
    refuse_namesakes(rows.columns.tolist(), names)
    return rows[names]


def _scores(model: "Estimator", rows: "Table", kept: "DataFrame", options: dict[str, list]) -> "DataFrame":
    probabilities = model.predict_proba(rows, **options)
    added = {"prediction": model.classes_[probabilities.argmax(axis=1)]}
    added |= {f"probability_{label}": probabilities[:, k] for k, label in enumerate(model.classes_)}
    if clash := [name for name in added if name in kept]:
        raise ValueError(f"--keep cannot copy {clash[0]!r}, because the output has a column of that name.")
    return kept.assign(**added)
