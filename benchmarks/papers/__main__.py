"""Rerun the experiments of both papers, and write their tables and figures to a folder.

Each method's result on each case and seed is stored as it finishes, so an interrupted run resumes.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.pages import ROOT, fill
from benchmarks.papers import ages, backgrounds, contexts, domains, lucas, synthetic, unusual
from benchmarks.papers.images import IMAGE_METHODS
from benchmarks.papers.stand_ins import write_stand_ins
from benchmarks.papers.study import WORDS, Study
from stablelearn.vision._network import is_installed
from stablelearn.vision._pretrained import DEFAULT_NETWORK

EXPERIMENTS = {
    module.__name__.rpartition(".")[2]: module
    for module in (synthetic, domains, contexts, unusual, ages, lucas, backgrounds)
}
GENERATED = ["synthetic", "backgrounds"]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", type=Path, help="the public data sets, laid out as docs/papers.md says")
    source.add_argument("--quick", action="store_true", help="a smoke run on small generated data")
    parser.add_argument("--contexts", type=Path, help="a folder of images with contexts, in place of PACS")
    parser.add_argument("--layout", choices=["class/context", "context/class"], help="of that folder")
    parser.add_argument(
        "--features", nargs="+", help="words, or networks (default: words, and DINOv2 if it can be run)"
    )
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, help="default: all that have their data")
    parser.add_argument("--methods", nargs="+", choices=IMAGE_METHODS, default=list(IMAGE_METHODS))
    parser.add_argument(
        "--redo", nargs="+", choices=IMAGE_METHODS, default=[], help="discard their stored results"
    )
    parser.add_argument("--seeds", type=int, default=5, help="how many (default: 5)")
    parser.add_argument("--output", type=Path, default=Path("results/papers"))
    parser.add_argument("--publish", action="store_true", help="rewrite their tables in docs/papers.md")
    args = parser.parse_args(arguments)
    if args.publish and (args.quick or args.contexts):
        parser.error("--publish takes only real runs on the page's own data.")
    available = (
        list(EXPERIMENTS)
        if args.data or args.quick
        else GENERATED + ["contexts", "unusual"] * bool(args.contexts)
    )
    if lacking := set(args.only or ()) - set(available):
        parser.error(f"{min(lacking)} needs --data.")
    if args.seeds < 1:
        parser.error("--seeds must be at least 1.")

    # A smoke run's results are never taken for real ones, and are never reused.
    output = args.output / "quick" if args.quick else args.output
    output.mkdir(parents=True, exist_ok=True)
    seeds, redo = (range(1), list(IMAGE_METHODS)) if args.quick else (range(args.seeds), args.redo)
    with tempfile.TemporaryDirectory() as scratch:
        if args.quick:
            write_stand_ins(Path(scratch))
        features = args.features or [WORDS, *[DEFAULT_NETWORK] * (is_installed() and not args.quick)]
        study = Study(
            args.data or Path(scratch),
            args.contexts,
            output,
            seeds,
            args.methods,
            redo,
            args.quick,
            args.layout,
            features,
        )
        for name in args.only or available:
            try:
                parts = list(EXPERIMENTS[name].report(study))
            except FileNotFoundError as error:
                sys.exit(f"{name} needs {error.filename}. Fetch it, or choose other experiments with --only.")
            text = "\n\n".join([f"## {EXPERIMENTS[name].__doc__}", *parts]) + "\n"
            (output / f"{name}.md").write_text(text, encoding="utf-8")
            print(text, flush=True)
            if args.publish:
                publish(name, parts, output)


def publish(name: str, parts: list[str], output: Path) -> None:
    """Write an experiment's tables into the slots `NAME 1`, `NAME 2` and so on, and renew its figures."""
    tables = [part for part in parts if part.startswith("|")]
    fill(ROOT / "docs" / "papers.md", {f"{name} {k}": table for k, table in enumerate(tables, 1)})
    for figure in re.findall(r"\]\((.+?\.png)\)", "\n".join(parts)):
        if (shown := ROOT / "docs" / "images" / figure).exists():
            shutil.copyfile(output / figure, shown)


if __name__ == "__main__":
    main()
