"""Accuracy under shift: `python -m benchmarks.shift --data DIR`, or `--quick` for a smoke run.

Every model is fitted with its defaults on a problem's training rows. It is then scored on fresh rows like
them, and on each shifted table. The tables are printed as Markdown.
"""

import argparse
import copy
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks.pages import markdown
from benchmarks.shift_problems import Problem, generated_problems, public_problems
from stablelearn import CRLRClassifier, CRLVQClassifier, StableClassifier
from stablelearn._estimators.plain import PlainBoosting, PlainLogistic

TITLES = {
    "worst": "Brier score on the worst shifted table (lower is better)",
    "unshifted": "Brier score with no shift (lower is better)",
    "error": "Error rate on the worst shifted table (lower is better)",
    "auc": "Mean AUC over the shifted tables (higher is better)",
}


def predictions(problem: Problem, seed: int) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each model's chance of the positive class, on the unshifted table and then on each shifted one."""
    tables = [X for X, _ in problem.tests]
    stable = StableClassifier(random_state=seed)
    models = {
        "Logistic": PlainLogistic(),
        "Boosted trees": PlainBoosting(random_state=seed),
        "CRLR": CRLRClassifier(),
        "Causal-RLVQ": CRLVQClassifier(random_state=seed),
        "Stable": stable,
    }

    def chances(model: Any) -> list[np.ndarray]:
        return [model.predict_proba(X)[:, 1] for X in tables]

    for name, model in models.items():
        yield name, chances(model.fit(*problem.train))
    yield "Stable, `robustness=1`", chances(copy.copy(stable).set_params(robustness=1))
    yield "Stable, `adapt`", [stable.adapt(X).predict_proba(X)[:, 1] for X in tables]


def score(problems: Iterable[Problem], seed: int) -> Iterator[dict[str, Any]]:
    for problem in problems:
        print(f"seed {seed}: {problem.family}: {problem.name}", file=sys.stderr)
        for model, chances in predictions(problem, seed):
            pairs = [(np.asarray(y), chance) for (_, y), chance in zip(problem.tests, chances, strict=True)]
            yield {
                "family": problem.family,
                "problem": problem.name,
                "seed": seed,
                "model": model,
                "unshifted": brier_score_loss(*pairs[0]),
                "worst": max(brier_score_loss(*pair) for pair in pairs[1:]),
                "error": max(np.mean((chance > 0.5) != y) for y, chance in pairs[1:]),
                "auc": np.mean([roc_auc_score(*pair) for pair in pairs[1:]]),
            }


def table(scores: pd.DataFrame, figure: str, by: str) -> str:
    """Means over each group's problems; then their mean over the seeds ± standard deviation."""
    per_seed = scores.groupby([by, "model", "seed"], sort=False)[figure].mean()
    spread = per_seed.groupby([by, "model"], sort=False).agg(["mean", "std"])
    models = scores["model"].unique()
    lines = []
    for group, problems in scores.groupby(by, sort=False)["problem"]:
        means, deviations = spread.loc[group].loc[models].round(3).to_numpy().T
        best = means.max() if figure == "auc" else means.min()
        cells = [
            (f"**{mean:.3f}**" if mean == best else f"{mean:.3f}")
            + ("" if np.isnan(deviation) else f" ± {deviation:.3f}")
            for mean, deviation in zip(means, deviations, strict=True)
        ]
        count = problems.nunique()
        lines.append([f"{group} ({count})" if count > 1 else group, *cells])
    return markdown(pd.DataFrame(lines, columns=["Shift", *models]).set_index("Shift"))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the public tables; without it, generated data only")
    parser.add_argument("--quick", action="store_true", help="one seed of small generated problems")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--each", action="store_true", help="a line per problem, not per family")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the results as CSV")
    options = parser.parse_args(arguments)
    if options.data and not (options.data / "tabular" / "index.json").is_file():
        parser.error(f"{options.data} has no tabular/index.json")

    rows: list[dict[str, Any]] = []
    with warnings.catch_warnings(action="ignore"):
        for seed in range(1 if options.quick else options.seeds):
            rng = np.random.default_rng(seed)
            rows += score(generated_problems(600 if options.quick else 4000, rng), seed)
            if options.data and not options.quick:
                rows += score(public_problems(options.data, rng), seed)
    scores = pd.DataFrame(rows)
    if options.output:
        scores.to_csv(options.output, index=False, float_format="%.5g")
    scores["problem"] = scores["family"] + ": " + scores["problem"]
    for figure, title in TITLES.items():
        print(f"\n{title}:\n\n{table(scores, figure, 'problem' if options.each else 'family')}")


if __name__ == "__main__":
    main()
