"""`stablelearn audit`."""

from pathlib import Path

import stablelearn
from stablelearn._cli.options import AS_FOUND, Names, Reading, Switch, check_destination, named_columns
from stablelearn._cli.terminal import note, say_json


def audit(
    train: Path,
    /,
    *,
    target: str,
    report: Path | None = None,
    drop: Names = (),
    environment: str | None = None,
    stable: Names = (),
    unstable: Names = (),
    seed: int = 0,
    json: Switch = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Stress-test models side by side on the training data, and say which to use.

    Parameters
    ----------
    train
        A CSV, TSV, xlsx or Parquet file, or a folder of Parquet files.
    target
        The column to predict.
    report
        An HTML file to write, with the verdict and every figure.
    drop
        Columns to ignore.
    environment
        A site or period column. Each of its values is held out in turn, as real evidence.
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
    from stablelearn._cli import inputs

    X, y, sites, *_ = inputs.training_table(train, target, environment, drop, reading)
    trusted, suspect = named_columns(X, stable) or None, named_columns(X, unstable) or None
    result = stablelearn.audit(X, y, environment=sites, stable=trusted, unstable=suspect, random_state=seed)
    if report is not None:
        result.to_html(report)
    say_json(result.to_dict()) if json else print(result)
    if report is not None:
        note(f"Wrote the report to {report}.")
