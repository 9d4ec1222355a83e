"""`stablelearn check`."""

from pathlib import Path

import stablelearn
from stablelearn._cli.options import AS_FOUND, Reading, Switch
from stablelearn._cli.terminal import mention, say, say_json, say_table


def check(model: Path, data: Path, /, *, json: Switch = False, reading: Reading = AS_FOUND) -> int:
    """Find which columns broke in new, unlabelled rows. Exits with 1 if one that matters did.

    Parameters
    ----------
    model
        A file that fit wrote, with the stable method.
    data
        A table or a folder, as for fit.
    json
        Print the result as JSON.
    """
    from stablelearn._cli import inputs

    fitted = stablelearn.load(model)
    inputs.stable_classifier(fitted, model, "check")
    rows, n_rows = inputs.rows_to_judge(fitted, data, reading)
    report = fitted.check(rows)
    broken = report.index[report["matters"]].tolist()
    if json:
        columns = report.reset_index(names="column").to_dict("records")
        say_json({"rows": n_rows, "rows_checked": len(rows), "broken": broken, "columns": columns})
        return int(bool(broken))

    say(f"Checked {len(rows):,} {f'of {n_rows:,} rows, drawn at random' if len(rows) < n_rows else 'rows'}.")
    say()
    fields = ["status", "change", "impact"]
    say_table(["column", *fields], list(report[fields].itertuples(name=None)))
    say()
    if broken:
        say(f"Broken: {mention(broken)}. Refit, or use predict --adapt.")
    elif (report["status"] == "too few rows").any():
        say("There are too few rows to judge.")
    else:
        say("Nothing that matters has broken.")
    return int(bool(broken))
