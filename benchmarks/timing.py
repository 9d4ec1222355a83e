"""Side-by-side timing: every speed figure is a ratio of two times taken in one run."""

import argparse
import csv
import json
import os
import platform
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Comparison:
    """Our cost beside a rival's or a baseline's. `limit` is the largest ratio we accept, if there is one."""

    job: str
    ours: float
    baseline_name: str
    baseline: float
    limit: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline

    @property
    def is_over(self) -> bool:
        return self.limit is not None and bool(self.ratio > self.limit)


def seconds(
    work: Callable[[], object],
    repeats: int = 5,
    budget: float = 3.0,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """The best time of `work`, repeated until `repeats` runs are done or `budget` seconds are spent."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        started = clock()
        work()
        times.append(clock() - started)
    return min(times)


def compare(
    job: str,
    ours: Callable[[], object],
    baseline_name: str,
    baseline: Callable[[], object],
    limit: float | None = None,
) -> Comparison:
    """Time both in turns, so that a slow spell of the machine falls on both."""
    turns = [(seconds(ours, 3, 0.5), seconds(baseline, 3, 0.5)) for _ in range(3)]
    best_ours, best_baseline = map(min, zip(*turns, strict=True))
    return Comparison(job, best_ours, baseline_name, best_baseline, limit)


def add_report_options(parser: argparse.ArgumentParser) -> None:
    def results_file(name: str) -> Path:
        path = Path(name)
        if path.suffix not in (".csv", ".json") or not path.parent.is_dir():
            parser.error(f"{name} is not a .csv or .json file in a folder that exists")
        return path

    parser.add_argument("--quick", action="store_true", help="tiny inputs, only to see that everything runs")
    parser.add_argument("--output", type=results_file, metavar="FILE", help="also write a .csv or .json file")


def report(comparisons: Iterable[tuple[str, Comparison]], options: argparse.Namespace) -> int:
    """Print each area's comparisons as they come, as a Markdown table, and return the exit status."""
    machine = f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}.\n")
    print("| Area | Job | Ours | Baseline | Its cost | Ratio | Limit |")
    print("| --- | --- | ---: | --- | ---: | ---: | ---: |")
    rows = []
    for area, comparison in comparisons:
        print(table_row(area, comparison), flush=True)
        rows.append(
            {"area": area, **asdict(comparison), "ratio": comparison.ratio, "over": comparison.is_over}
        )
    if options.output:
        _write(options.output, rows, machine)
    if options.quick:
        print("\nAt --quick sizes the ratios mean nothing.")
        return 0
    n_over = sum(row["over"] for row in rows)
    print(f"\nOver their limit: {n_over}.")
    return int(n_over > 0)


def table_row(area: str, comparison: Comparison) -> str:
    limit = "" if comparison.limit is None else f"{comparison.limit:.3g}"
    cells = [
        area,
        comparison.job,
        _amount(comparison.ours, comparison.unit),
        comparison.baseline_name,
        _amount(comparison.baseline, comparison.unit),
        f"{comparison.ratio:,.0f}" if comparison.ratio >= 100 else f"{comparison.ratio:.3g}",
        f"**over {limit}**" if comparison.is_over else limit,
    ]
    return f"| {' | '.join(cells)} |"


def _amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _write(path: Path, rows: list[dict[str, object]], machine: str) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".json":
            json.dump({"machine": machine, "rows": rows}, file, indent=1, default=float)
        else:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
