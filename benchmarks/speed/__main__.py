"""Time every public feature beside its rival or baseline, and print the ratios as a Markdown table."""

import argparse
import os
import pkgutil
import platform
from importlib import import_module
from pathlib import Path

from benchmarks.timing import Comparison

AREAS = [area.name for area in pkgutil.iter_modules([str(Path(__file__).parent)]) if area.name[0] != "_"]


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def is_over(comparison: Comparison) -> bool:
    return comparison.limit is not None and comparison.ratio > comparison.limit


def row(area: str, comparison: Comparison) -> str:
    limit = "" if comparison.limit is None else f"{comparison.limit:.3g}"
    cells = [
        area,
        comparison.job,
        amount(comparison.ours, comparison.unit),
        comparison.baseline_name,
        amount(comparison.baseline, comparison.unit),
        f"{comparison.ratio:,.0f}" if comparison.ratio >= 100 else f"{comparison.ratio:.3g}",
        f"**over {limit}**" if is_over(comparison) else limit,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, only to see that everything runs")
    options = parser.parse_args()
    if unknown := sorted(set(options.areas) - set(AREAS)):
        parser.error(f"no such area: {', '.join(unknown)}")

    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores.\n")
    print("| Area | Job | Ours | Baseline | Its cost | Ratio | Limit |")
    print("| --- | --- | ---: | --- | ---: | ---: | ---: |")
    n_over = 0
    for area in options.areas or AREAS:
        for comparison in import_module(f"benchmarks.speed.{area}").comparisons(options.quick):
            print(row(area, comparison), flush=True)
            n_over += is_over(comparison)
    print(
        "\nAt --quick sizes the ratios mean nothing." if options.quick else f"\nOver their limit: {n_over}."
    )


if __name__ == "__main__":
    main()
