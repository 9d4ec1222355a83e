"""Time every public feature beside its rival or baseline. Exit with 1 if a ratio is past its limit."""

import argparse
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.timing import Comparison, add_report_options, report

AREAS = [area.name for area in pkgutil.iter_modules([str(Path(__file__).parent)]) if area.name[0] != "_"]


def measured(areas: list[str], quick: bool, checkout: Path | None) -> Iterator[tuple[str, Comparison]]:
    """Every area's `comparisons`, and its `beside` if it has one and there is a checkout to time."""
    for area in areas:
        module = import_module(f"benchmarks.speed.{area}")
        yield from ((area, comparison) for comparison in module.comparisons(quick))
        if checkout and hasattr(module, "beside"):
            yield from ((area, comparison) for comparison in module.beside(checkout, quick))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)}; all by default")
    parser.add_argument(
        "--beside", type=Path, metavar="DIR", help="a checkout of the last release, to time too"
    )
    add_report_options(parser)
    options = parser.parse_args()
    if unknown := sorted(set(options.areas) - set(AREAS)):
        parser.error(f"no such area: {', '.join(unknown)}")
    if options.beside and not (options.beside / "src" / "stablelearn").is_dir():
        parser.error(f"{options.beside} has no src/stablelearn")
    return report(measured(options.areas or AREAS, options.quick, options.beside), options)


if __name__ == "__main__":
    sys.exit(main())
