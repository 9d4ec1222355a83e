"""One run's settings, its store of finished results, and how it prints tables and saves figures."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.papers.methods import METHODS
from stablelearn._core.output import replacing
from stablelearn.plots import BLUE, GREY, ORANGE, PINK, RED, SKY
from stablelearn.vision._folders import Layout

WORDS = "words"
COLOURS = {
    "LR": GREY,
    "LR+L1": "#444444",
    "SVM": "#b8bec6",
    "MLP": "#8c6d31",
    "Two-Step": SKY,
    "Boosted": RED,
    "CRLR": ORANGE,
    "Causal-RLVQ": PINK,
    "Stable": BLUE,
}


@dataclass(frozen=True)
class Study:
    data: Path
    contexts: Path | None
    output: Path
    seeds: range
    methods: list[str]
    redo: list[str]
    quick: bool
    layout: Layout | None = None
    features: list[str] = field(default_factory=lambda: [WORDS])

    def results(
        self, case: str, seed: int, run: Callable[[str], Iterable[dict]], offered: Iterable[str] = METHODS
    ) -> pd.DataFrame:
        """The rows `run(method)` of each method: from the store if they are there, and into it if not."""
        tables = []
        for method in (name for name in offered if name in self.methods):
            path = self.output / "store" / quote(f"{case} {method} {seed}.json", safe=" +=")
            if method in self.redo or not path.exists():
                started = time.process_time()
                rows = json.dumps(list(run(method)))
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(rows.encode())
                print(
                    f"{case}, seed {seed}, {method}: {time.process_time() - started:.1f} s", file=sys.stderr
                )
            tables.append(pd.DataFrame(json.loads(path.read_text())).assign(method=method, seed=seed))
        return pd.concat(tables, ignore_index=True)

    def save(self, figure: Figure, name: str) -> str:
        """Write a figure, and return the Markdown that shows it."""
        with replacing(self.output / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=90)
        return f"![{name}]({name}.png)"


def mean_and_spread(results: pd.DataFrame, figures: list[str], by: str = "method") -> pd.DataFrame:
    """Each figure's mean over a seed's rows; then the mean and standard deviation of that over the seeds."""
    per_seed = results.groupby([by, "seed"], sort=False)[figures].mean().groupby(by, sort=False)
    return per_seed.mean().map("{:.3f}".format) + per_seed.std().map(
        lambda s: f" ± {s:.3f}" if s >= 0 else ""
    )


def panels(count: int, height: float = 3.4) -> tuple[Figure, list]:
    figure = Figure((max(3.3 * count, 6), height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def method_lines(ax: Any, curves: pd.DataFrame) -> None:
    """One line for each method's column, with the key under the figure."""
    for method, marker in zip(curves, "s^v<>XPoD", strict=False):
        ax.plot(
            curves.index, curves[method], marker=marker, markersize=4, color=COLOURS[method], label=method
        )
    if not ax.figure.legends:
        ax.figure.legend(loc="outside lower center", ncols=5, frameon=False)
