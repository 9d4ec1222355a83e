"""`stablelearn audit`."""

from pathlib import Path
from typing import TYPE_CHECKING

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
from stablelearn._cli.terminal import note, say_json

if TYPE_CHECKING:
    from stablelearn._audit.images import ImageAudit
    from stablelearn._audit.result import Audit


def audit(
    train: Path,
    /,
    *,
    target: str | None = None,
    report: Path | None = None,
    drop: Names = (),
    environment: str | None = None,
    weight: str | None = None,
    group: str | None = None,
    stable: Names = (),
    unstable: Names = (),
    seed: int = 0,
    json: Switch = False,
    declared: Declared = UNDECLARED,
    reading: Reading = AS_FOUND,
    imaging: images.Imaging = images.BY_DEFAULT,
) -> None:
    """Stress-test models side by side on the training data, and say which to use.

    Parameters
    ----------
    train
        A CSV, TSV, xlsx or Parquet file; a folder of Parquet files; or a folder of images.
    target
        The column to predict. Images need none.
    report
        An HTML file to write, with the verdict and every figure.
    drop
        Columns to ignore.
    environment
        A site or period column. Each of its values is held out in turn, as real evidence.
    weight
        A column of row weights, such as a survey's.
    group
        A column whose value is shared by rows that belong together, such as one person's.
    stable
        Columns whose link to the target you know will hold.
    unstable
        Columns that you know may be manipulated.
    seed
        The same seed gives the same result.
    json
        Print the result as JSON.
    """
    check_destination(report, train)
    from stablelearn._cli import training

    columns = target, drop, environment, weight, group, stable, unstable, declared != UNDECLARED
    result: Audit | ImageAudit
    if images.is_image_folder(train, imaging, names_columns=any(columns)):
        result = images.audit(train, imaging, seed, json)
    else:
        choice = training.Choice(target, environment, drop, declared, weight, group)
        table = training.in_memory(train, choice, reading)
        training.say_task(table, declared)
        result = stablelearn.audit(
            table.X,
            table.y,
            sample_weight=table.weight,
            groups=table.groups,
            environment=table.environment,
            stable=named_columns(table.X, stable) or None,
            unstable=named_columns(table.X, unstable) or None,
            task=table.task,
            random_state=seed,
        )
    if report is not None:
        result.to_html(report)
    say_json(result.to_dict()) if json else print(result)
    if report is not None:
        note(f"Wrote the report to {report}.")
