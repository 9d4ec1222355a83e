"""The kept results, and the tables and the plot that the README and the manual show of them."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks import batches, gmlvq, quantities, shift
from benchmarks.pages import ROOT, fill, markdown
from benchmarks.timing import Comparison, table_row
from stablelearn._core.output import listing, replacing
from stablelearn.plots import BLUE, GREY, ORANGE

RESULTS = Path(__file__).with_name("results")
PAGES = [ROOT / "README.md", *(ROOT / "docs" / f"{name}.md" for name in ("benchmarks", "speed", "scale"))]
ORDINARY, PAPERS = ["Logistic", "Boosted trees"], ["CRLR", "Causal-RLVQ"]
DEFAULT, ADAPTED = "Stable", "Stable, `adapt`"
SHOWN_MODELS = [*ORDINARY, *PAPERS, DEFAULT, ADAPTED]
HEADLINE_SHIFTS = {
    "Effects manipulated": "someone changes columns that follow from the label",
    "Real tables, sampled with bias": "a real table's sampling bias reverses",
    "Natural shift": "rows come from a new site, season or age band",
}
HEADLINE_JOBS = {
    "`fit`, 1,000,000 rows": "Time to fit a CSV of a million rows",
    "`predict`, 1,000,000 rows": "Time to predict a CSV of a million rows",
    "predict one row, StableClassifier, mixed frame": "Time to predict one row",
}


def keep(part: str, machine: str, csv: str) -> None:
    with replacing(RESULTS / f"{part}.csv") as file:
        file.write(f"{machine}\n{csv}".encode())


def kept(parts: str) -> pd.DataFrame:
    """The results of the parts that a pattern matches. Each file's first line names its machine."""
    return pd.concat(
        pd.read_csv(path, skiprows=1, float_precision="round_trip").assign(
            machine=path.read_text(encoding="utf-8").partition("\n")[0]
        )
        for path in sorted(RESULTS.glob(f"{parts}.csv"))
    )


def publish() -> None:
    written = contents()
    for page in PAGES:
        fill(page, written)
    with replacing(ROOT / "docs" / "images" / "benchmarks.png") as file:
        plot(kept("shift")).savefig(file, format="png", dpi=110)


def contents() -> dict[str, str]:
    """The text of each slot in the pages."""
    scores, speed, judged, errors = map(kept, ("shift", "speed-*", "batches", "quantities"))
    checks, adaptations = batches.tables(judged)
    headlines = [
        *_accuracy_headlines(scores, errors),
        *_batch_headlines(checks, adaptations),
        *(_speed_headline(speed, job) for job in HEADLINE_JOBS),
    ]
    header = ["Figure", "stablelearn", "Baseline", "The baseline is"]
    return {
        "gain": _gain(scores),
        "overview": _overview(scores),
        "overview speed": _speed_sentence(speed),
        "headlines": markdown(pd.DataFrame(headlines, columns=header).set_index("Figure")),
        "machine": f"Measured on {listing(pd.concat([scores, speed])['machine'].unique(), quoted=False)}.",
        "shift worst": f"{shift.table(scores, 'worst', 'family')}\n\n{_seeds(scores)}",
        "shift unshifted": shift.table(scores, "unshifted", "family"),
        "batches check": f"{markdown(checks)}\n\n{_seeds(judged)}",
        "batches adapt": markdown(adaptations),
        "quantities": "\n\n".join(map(markdown, quantities.tables(errors))),
        "gmlvq": markdown(gmlvq.table(kept("gmlvq"))),
        "speed": "\n\n".join(f"### `{area}`\n\n{_timings(rows)}" for area, rows in speed.groupby("area")),
        "growth": _growth(kept("growth")),
        "scale": _timings(kept("scale")),
    }


def _seeds(results: pd.DataFrame) -> str:
    return f"Seeds: {results['seed'].nunique()}."


def _by_family(scores: pd.DataFrame, figure: str) -> pd.DataFrame:
    return scores.pivot_table(figure, "family", "model", sort=False)[SHOWN_MODELS]


def _gain(scores: pd.DataFrame) -> str:
    def change(by_model: pd.Series, model: str = DEFAULT) -> str:
        ratio = by_model[model] / by_model[ORDINARY].min()
        return f"{abs(ratio - 1):.0%} {'lower' if ratio < 1 else 'higher'}"

    worst, unshifted = _by_family(scores, "worst"), _by_family(scores, "unshifted").mean()
    return (
        f"Over [six kinds of shift](#results), its error is {change(worst.mean())} than the best ordinary "
        f"model's, and {change(worst.mean(), ADAPTED)} after its repairs.\nAt a new site or season it is "
        f"{change(worst.loc['Natural shift'])}, and when nothing shifts, {change(unshifted)}."
    )


def _overview(scores: pd.DataFrame) -> str:
    """Each family's worst score, the score with no shift, and where the default model loses."""
    table = _by_family(scores, "worst")
    table.loc["No shift"] = _by_family(scores, "unshifted").mean()
    table = table.round(3).rename_axis("Shift")
    cells = table.map("{:.3f}".format)
    cells = cells.mask(table.eq(table.min(axis=1), axis=0), "**" + cells + "**")
    rivals = table.drop(columns=[DEFAULT, ADAPTED])
    is_better = rivals.lt(table[DEFAULT], axis=0)
    cells["Stable loses to"] = [", ".join(rivals.columns[row]) for row in is_better.to_numpy()]
    return markdown(cells)


def _accuracy_headlines(scores: pd.DataFrame, errors: pd.DataFrame) -> Iterator[tuple]:
    def beside_ordinary(title: str, by_model: pd.Series, ours: str, ordinary: list[str]) -> tuple:
        best = by_model[ordinary].idxmin()
        return title, by_model[ours], by_model[best], best

    worst = _by_family(scores, "worst")
    for family, when in HEADLINE_SHIFTS.items():
        yield beside_ordinary(f"Brier score when {when}", worst.loc[family], DEFAULT, ORDINARY)
    title = "Brier score with `adapt`, over all six kinds of shift"
    yield beside_ordinary(title, worst.mean(), ADAPTED, ORDINARY)
    unshifted = _by_family(scores, "unshifted").mean()
    yield beside_ordinary("Brier score when nothing shifts", unshifted, DEFAULT, ORDINARY)
    title, by_model = "Error of a numeric label when a bias reverses", errors.groupby("model")["worst"].mean()
    yield beside_ordinary(title, by_model, "StableRegressor", ["Ridge regression", "Boosted trees"])


def _batch_headlines(checks: pd.DataFrame, adaptations: pd.DataFrame) -> Iterator[tuple]:
    def row(table: pd.DataFrame, start: str) -> pd.Series:
        return table[table.index.str.startswith(start)].iloc[0]

    rival = "A drift test for each column"
    for title, start in (
        ("Harmful faults whose column `check` names first (higher is better)", "Its column is named first"),
        ("Alarms on sound rows from another site or season", "Alarm on an untouched batch"),
    ):
        yield title, *row(checks, start)[["`check`", rival]].map("{:.0%}".format), rival
    left = row(adaptations, "Reversible fault")
    title = "Brier score that a reversible fault, such as a new unit, adds after `adapt`"
    yield title, left["`adapt`"], left["As fitted"], "The same model, not adapted"


def _cells(timing: pd.Series) -> list[str]:
    """A result's job, our cost, the baseline's name and cost, the ratio and the limit."""
    timing = timing.fillna({"unit": ""})
    values = [None if pd.isna(timing[field.name]) else timing[field.name] for field in fields(Comparison)]
    return [cell.strip() for cell in table_row("", Comparison(*values)).split("|")[2:-1]]


def _speed_headline(speed: pd.DataFrame, job: str) -> tuple:
    _, ours, name, baseline, *_ = _cells(speed.set_index("job", drop=False).loc[job])
    return HEADLINE_JOBS[job], ours, baseline, f"A {name}"


def _speed_sentence(speed: pd.DataFrame) -> str:
    fit, predict, _ = (_speed_headline(speed, job) for job in HEADLINE_JOBS)
    return (
        f"A CSV of a million rows takes {fit[1]} to fit and {predict[1]} to predict. A plain pandas and "
        f"LightGBM script takes {fit[2]} and {predict[2]}."
    )


def _timings(results: pd.DataFrame) -> str:
    header = ["Job", "Ours", "Baseline", "Its cost", "Ratio", "Limit"]
    return markdown(
        pd.DataFrame([_cells(row) for _, row in results.iterrows()], columns=header).set_index("Job")
    )


def _growth(results: pd.DataFrame) -> str:
    """Every job that is past its limit and, in each direction, the time and the memory that come nearest."""
    share = results["ours"] / results["baseline"] / results["limit"]
    is_nearest = share == share.groupby([results["area"], results["unit"]]).transform("max")
    count = f"Of {len(results)} measurements, {(share <= 1).sum()} are within their limit."
    return f"{_timings(results[is_nearest | (share > 1)])}\n\n{count}"


def plot(scores: pd.DataFrame) -> Figure:
    """A panel for each kind of shift, with each model's score at worst and with no shift."""
    worst, unshifted = _by_family(scores, "worst"), _by_family(scores, "unshifted")
    figure = Figure((9, 5), layout="constrained")
    colours = [GREY if name in ORDINARY else ORANGE if name in PAPERS else BLUE for name in SHOWN_MODELS]
    names = [name.replace("`", "") for name in SHOWN_MODELS]
    axes = figure.subplots(2, 3, sharex=True, sharey=True)
    for ax, family in zip(axes.flat, worst.index, strict=True):
        ax.bar_label(ax.barh(names, worst.loc[family], color=colours, alpha=0.4), fmt="{:.2f}", padding=3)
        ax.barh(names, unshifted.loc[family], color=colours)
        ax.set_title(family, fontsize="medium", loc="left")
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(axis="y", length=0)
    ax.set_xlim(0, 1.2 * worst.max(axis=None))
    ax.invert_yaxis()
    figure.supxlabel("Brier score (lower is better)", fontsize="medium")
    key = [
        Patch(color=GREY, label="With no shift"),
        Patch(color=GREY, alpha=0.4, label="After the worst shift"),
    ]
    figure.legend(handles=key, loc="outside upper center", ncols=2, frameon=False)
    return figure
