"""`stablelearn check`."""

from pathlib import Path

import stablelearn
from stablelearn._cli import images
from stablelearn._cli.options import AS_FOUND, Reading, Switch
from stablelearn._cli.terminal import mention, say, say_json, say_table

SHOWN = ["status", "cost", "matters", "finding"]


def check(model: Path, data: Path, /, *, json: Switch = False, reading: Reading = AS_FOUND) -> int:
    """Say what happened to new, unlabelled rows. Exits with 1 if a fault that matters did.

    Parameters
    ----------
    model
        A file that fit wrote.
    data
        A table or a folder, as for fit.
    json
        Print the result as JSON.
    """
    from stablelearn._batches.evidence import MAX_ROWS
    from stablelearn._batches.findings import NO_FAULT
    from stablelearn._cli import inputs

    fitted = stablelearn.load(model)
    if images.takes_images(fitted):
        return images.check(fitted, data, json)
    rows, n_rows = inputs.rows_to_judge(fitted, data, reading)
    report = fitted.check(rows)
    broken = report.index[report["matters"]].tolist()
    if json:
        columns = report.reset_index(names="column").to_dict("records")
        counts = {"rows": n_rows, "rows_checked": min(len(rows), MAX_ROWS)}
        say_json(counts | {"summary": report.attrs["summary"], "broken": broken, "columns": columns})
        return int(bool(broken))

    n_checked = min(len(rows), MAX_ROWS)
    say(f"Checked {n_checked:,} {f'of {n_rows:,} rows, drawn at random' if n_checked < n_rows else 'rows'}.")
    say()
    faults = report[~report["status"].isin(NO_FAULT)]
    if len(faults):
        marked = faults.assign(matters=faults["matters"].map({True: "yes", False: "no"}))
        say_table(["column", *SHOWN], list(marked[SHOWN].itertuples(name=None)))
        say()
        say(" ".join(f"{name}: {report.attrs['headings'][name]}." for name in ("cost", "matters")))
        say()
    for status in NO_FAULT:
        if len(names := report.index[report["status"] == status]):
            say(f"{status.capitalize()}: {mention(names)}.")
    say(report.attrs["summary"] + (" Mend the data, refit, or use predict --adapt." if broken else ""))
    return int(bool(broken))
