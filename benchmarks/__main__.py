"""Run benchmarks, and rewrite the tables and the plot of the README and the manual from their results.

Each part's results are kept in benchmarks/results, so parts can run one at a time. Those of accuracy can
run side by side. Those of speed need a quiet machine, and the status is 1 if one is past its limit.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import summary
from benchmarks.speed.__main__ import AREAS

ON_PUBLIC_TABLES = ["shift", "batches"]
SPEED = [f"speed-{area}" for area in AREAS]
USUAL = [*ON_PUBLIC_TABLES, "quantities", *SPEED, "growth", "scale"]


def command(part: str, options: argparse.Namespace) -> list[str]:
    module, _, area = part.partition("-")
    if part in ON_PUBLIC_TABLES:
        arguments = ["--data", options.data, *(["--seeds", options.seeds] if options.seeds else [])]
    elif part == "gmlvq":
        arguments = ["--python", options.rivals]
    elif area:
        arguments = [area, *(["--beside", options.beside] if options.beside else [])]
    else:
        arguments = []
    return [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]


def machine() -> str:
    about = Path("/proc/cpuinfo")
    named = about.exists() and re.search(r"^model name\s*: (.+)", about.read_text(), re.MULTILINE)
    processor = named[1] if named else platform.processor() or platform.machine()
    return f"{os.cpu_count()} cores of {processor}, with Python {platform.python_version()}"


def run(part: str, options: argparse.Namespace) -> int:
    """Run a part in a process of its own, and return its status. One that crashes keeps its old results."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "results.csv")
        status = subprocess.call([*command(part, options), "--output", str(output)])
        if output.exists():
            summary.keep(part, machine(), output.read_text(encoding="utf-8"))
    return status


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    known = [*USUAL, "speed", "gmlvq", "pages"]
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"any of {', '.join(known)}. speed is all its areas, and pages runs nothing. The default is all",
    )
    parser.add_argument("--data", type=Path, help="the public tables, laid out as docs/benchmarks.md says")
    parser.add_argument("--seeds", type=int, help="for shift and batches")
    parser.add_argument("--beside", type=Path, help="for speed: a checkout of the last release, to time too")
    parser.add_argument("--rivals", type=Path, help="for gmlvq, which needs it: the rivals' interpreter")
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - set(known)):
        parser.error(f"no such part: {', '.join(unknown)}")
    named = options.parts or [*USUAL, *["gmlvq"] * bool(options.rivals)]
    parts = [part for name in named for part in {"speed": SPEED, "pages": []}.get(name, [name])]
    if set(parts) & set(ON_PUBLIC_TABLES) and not options.data:
        parser.error("shift and batches need --data")
    if "gmlvq" in parts and not options.rivals:
        parser.error("gmlvq needs --rivals; python -m benchmarks.gmlvq --help says how to install them")

    failed = [part for part in parts if run(part, options)]
    summary.publish()
    print("Rewrote the pages." + (f" Past a limit, or failed: {', '.join(failed)}." if failed else ""))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
