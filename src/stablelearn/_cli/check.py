"""`stablelearn check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import stablelearn
from stablelearn._cli import images
from stablelearn._cli.options import (
    AS_FOUND,
    Every,
    Names,
    Reading,
    Switch,
    check_destination,
    check_every,
    named_columns,
)
from stablelearn._cli.terminal import mention, note, say, say_json, say_table
from stablelearn._core.output import replacing
from stablelearn._core.progress import track

if TYPE_CHECKING:
    from stablelearn._audit.timeline import Period, Timeline
    from stablelearn._core.types import Estimator

SHOWN = ["status", "cost", "matters", "finding"]
_ADVICE = " Mend the data, refit, or use predict --adapt."


def check(
    model: Path,
    data: Path,
    /,
    *,
    by: str | None = None,
    every: Every = None,
    ignore: Names = (),
    report: Path | None = None,
    json: Switch = False,
    reading: Reading = AS_FOUND,
) -> int:
    """Say what happened to unlabelled rows, and what to expect. Exits with 1 if a fault that matters did.

    Parameters
    ----------
    model
        A file that fit wrote.
    data
        A table or a folder, as for fit.
    by
        A period or group column. Each of its values is checked as a batch of its own.
    every
        The length of a period, if --by names dates; by default the shortest that has enough rows.
    ignore
        Columns whose change you know of. It no longer counts as a fault that matters.
    report
        An HTML file to write, with each batch's expected scores and findings, and the columns that changed.
    json
        Print the result as JSON.
    """
    check_destination(report, model, data)
    check_every(by, every)
    fitted = stablelearn.load(model)
    if images.takes_images(fitted):
        if by or ignore or report:
            raise ValueError("--by, --ignore and --report need a model of tables.")
        return images.check(fitted, data, json)
    timeline = _check_table(fitted, data, reading, by, every, ignore)
    if report is not None:
        page = timeline.page().encode(errors="backslashreplace")
        with replacing(report) as file:
            file.write(page)
    if json:
        say_json(_period_data(timeline, timeline.periods[0]) if by is None else _timeline_data(timeline))
    else:
        _say_period(timeline.periods[0]) if by is None else _say_timeline(timeline)
    if report is not None:
        note(f"Wrote the report to {report}.")
    return int(bool(timeline.broken))


def _check_table(
    model: "Estimator", data: Path, reading: Reading, by: str | None, every: Every, ignore: Names
) -> "Timeline":
    from stablelearn._audit.timeline import Period, Timeline
    from stablelearn._cli import inputs
    from stablelearn._cli.periods import split_rows
    from stablelearn._files.reading import read_whole
    from stablelearn._tables.names import find_columns, locate

    names = model.schema_.names
    ignored = named_columns(names, ignore)
    if by is None:
        rows, n_rows = inputs.rows_to_judge(model, data, reading)
        period = Period.of(model, data.name, rows, n_rows, find_columns(names, ignored))
        return Timeline(model, None, [period], ignored)
    table = read_whole(data, inputs.request_for(model.schema_, reading, whole_names=[by]))
    cells = inputs.column(table, by, "--by")
    # The column that divides the rows differs from training in every part of them.
    ignored += [names[j] for j in locate(names, [by])[0] if model.schema_.used[j] and names[j] not in ignored]
    rows, parts = inputs.features(model, table, [cells.name]), split_rows(cells, every)
    periods = [
        Period.of(model, name, rows.iloc[at], len(at), find_columns(names, ignored))
        for name, at in track(parts.items(), "Checking", len(parts))
    ]
    return Timeline(model, str(cells.name), periods, ignored)


def _period_data(timeline: "Timeline", period: "Period") -> dict[str, Any]:
    return {
        "rows": period.n_rows,
        "rows_checked": len(period.cells),
        "summary": period.summary,
        "broken": period.broken,
        "expected_scores": period.expected,
        "expected_scores_adapted": period.adapted,
        "doubts": period.doubts,
        **timeline.model.target_.rate_data(period.rate),
        "columns": period.table.reset_index(names="column").to_dict("records"),
    }


def _timeline_data(timeline: "Timeline") -> dict[str, Any]:
    return {
        "rows": sum(period.n_rows for period in timeline.periods),
        "summary": timeline.verdict,
        "broken": timeline.broken,
        "by": [{"value": period.name, **_period_data(timeline, period)} for period in timeline.periods],
    }


def _say_period(period: "Period") -> None:
    from stablelearn._audit.timeline import TITLES
    from stablelearn._batches.findings import NO_FAULT

    report, n_checked, n_rows = period.table, len(period.cells), period.n_rows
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
    say()
    scores = [[TITLES[name], score, period.adapted[name]] for name, score in period.expected.items()]
    say_table(["expected", "as it stands", "after adapting"], scores)
    if period.doubts:
        say(f"These may be far off: {'; '.join(period.doubts)}.")
    say()
    say(period.summary + (_ADVICE if period.broken else ""))


def _say_timeline(timeline: "Timeline") -> None:
    from stablelearn._audit.timeline import TITLES

    periods, main = timeline.periods, timeline.main_score
    header = [str(timeline.by), "rows", *(TITLES[name] for name in periods[0].expected), "adapted", "broken"]
    rows = [
        [p.name, f"{p.n_rows:,}", *p.expected.values(), p.adapted[main], ", ".join(map(str, p.broken))]
        for p in periods
    ]
    say_table(header, rows, len(rows))
    say()
    say(f'The scores are expected ones, and "adapted" is the {TITLES[main]} after adapting.')
    for reason, when in timeline.doubts().items():
        say(f"They may be far off in {when}: {reason}.")
    say()
    faults = timeline.faults()
    if rows := [[f.column, f.when, f.cost, f.finding] for f in faults if f.matters]:
        say_table(["column", "when", "cost at worst", "last finding"], rows)
        say()
    if minor := [f"{fault.column} ({fault.status})" for fault in faults if not fault.matters]:
        say(f"Faults that do not matter: {mention(minor)}.")
    say(timeline.verdict + (_ADVICE if timeline.broken else ""))
