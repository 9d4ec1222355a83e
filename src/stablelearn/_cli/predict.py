"""`stablelearn predict`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import stablelearn
from stablelearn._cli.options import AS_FOUND, Names, Reading, Switch, check_destination, named_columns
from stablelearn._cli.terminal import note
from stablelearn._core.output import replacing
from stablelearn._core.progress import track, watching

WATCHED_ROWS = 10_000
NEW_LEVEL_SHARE = 0.05
OTHER_FORMATS = (".gz", ".ods", ".parquet", ".pq", ".xls", ".xlsx", ".zip")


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
    model: Any,
    data: Path,
    keep: Sequence[str],
    scheduler: str | None,
    reading: Reading,
    options: dict[str, Any],
) -> Iterator[Any]:
    from stablelearn._cli import inputs
    from stablelearn._files.reading import read_batches

    if inputs.takes_images(model):
        images = inputs.image_table(data)
        yield _scores(images, model, ["path", *keep], options)
    elif scheduler:
        with inputs.on_cluster(data, scheduler) as table:
            parts = inputs.computed_in_order(table, _scores, model, keep, options)
            yield from filter(len, track(parts, "Predicting", table.npartitions))
    else:
        verbatim = [*keep, *",".join(keep).split(",")]
        for number, batch in enumerate(read_batches(data, verbatim=verbatim, **vars(reading))):
            if number == 0:
                _warn_of_new_levels(model, batch.head(WATCHED_ROWS))
            yield _scores(batch, model, keep, options)


def _warn_of_new_levels(model: Any, rows: Any) -> None:
    """A few new levels are normal; many mean that the column is coded in another way."""
    for name, cells in model.schema_.unseen(rows).items():
        if len(cells) >= NEW_LEVEL_SHARE * len(rows):
            note(
                f"Warning: In {len(cells):,} of the first {len(rows):,} rows, column {name!r} holds a value "
                f"that training never saw, such as {str(cells.iloc[0])[:80]!r}. These count as gaps."
            )


def _scores(batch: Any, model: Any, keep: Sequence[str], options: dict[str, Any]) -> Any:
    from stablelearn._cli.inputs import takes_images

    scores = batch[named_columns(batch, keep)]
    if not len(batch):
        return scores
    rows = batch["path"] if takes_images(model) else batch
    if not takes_images(model) and not model.schema_.by_name:
        # A model fitted on an array knows its columns by position alone.
        rows = batch.drop(columns=scores.columns)
    probabilities = model.predict_proba(rows, **options)
    added = {"prediction": model.classes_[probabilities.argmax(axis=1)]}
    added |= {f"probability_{label}": probabilities[:, k] for k, label in enumerate(model.classes_)}
    if clash := [name for name in added if name in scores]:
        raise ValueError(f"--keep cannot copy {clash[0]!r}, because the output has a column of that name.")
    return scores.assign(**added)
