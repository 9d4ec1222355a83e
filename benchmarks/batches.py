"""`check` and `adapt` beside their rivals: `python -m benchmarks.batches --data DIR`, or `--quick`.

Each method judges the same unlabelled batches for the same fitted model: real tables with one fault, with
another class mix, or untouched. Without `--data`, the tables come from the simulator.
"""

import argparse
import copy
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import batches_rivals as rivals
from benchmarks.pages import markdown
from benchmarks.shift_problems import Problem, public_problems
from simulation.batch_faults import FAULTS, REVERSIBLE
from simulation.batches import MOVED, draw_batches, training_table
from stablelearn import StableClassifier

# In Brier score: a fault is harmful if it costs the first, and adapting does harm if it costs the second.
HARMFUL, HARM = 0.01, 0.005
SAME, ELSEWHERE, CLASS_MIX = "same population", "elsewhere", "class mix"
MAX_ELSEWHERE = 4


def simulated_problems(n_worlds: int, seed: int) -> Iterator[Problem]:
    # The priors were fitted on the first hundred worlds at most.
    for number in range(1000 * (seed + 1), 1000 * (seed + 1) + n_worlds):
        world, (X, y, _), rng = training_table(number)
        moved = [batch for batch in draw_batches(world, list(X), rng) if batch.family == MOVED]
        tables = [(X, y), world.draw(1000, rng)[:2], *((batch.X, batch.y) for batch in moved)]
        train, *tests = ((X, pd.Series(y > 0, X.index, int)) for X, y in tables)
        yield Problem("Simulated", f"world {number}", train, tests)


def batches(problem: Problem, influential: list[str], rng: np.random.Generator) -> Iterator[tuple]:
    """Each batch's kind, rows, labels and struck columns, and the rows before the fault."""
    same, *others = problem.tests
    yield SAME, *same, [], same[0]
    for X, y in others[:MAX_ELSEWHERE]:
        yield ELSEWHERE, X, y, [], X
    for label in (0, 1):
        kept = (same[1] == label) | (rng.random(len(same[1])) < 0.3)
        yield CLASS_MIX, same[0][kept], same[1][kept], [], same[0][kept]
    for X, y in problem.tests[:2]:
        for kind, strike in FAULTS.items():
            if fault := strike(X, rng.permutation(influential).tolist(), rng):
                yield kind, fault.X, y, fault.struck, X


def judge(problem: Problem, seed: int) -> Iterator[dict]:
    print(f"seed {seed}: {problem.name}", file=sys.stderr)
    model, rng = StableClassifier(robustness=0).fit(*problem.train), np.random.default_rng(seed)
    old = rivals.Training(model, *problem.train)
    for kind, X, y, struck, clean in batches(problem, model.importances_.nlargest(4).index.tolist(), rng):
        report, new = model.check(X), model.schema_.encode(X)
        blamed = {
            "`check`": report.index[report["matters"]].tolist(),
            "A drift test for each column": old.drifted_columns(new),
            "A classifier of old against new rows": old.telling_columns(new),
        }
        chances = {
            "As fitted": model.predict_proba(X),
            "`adapt`": copy.copy(model).adapt(X).predict_proba(X),
            "Class-mix EM": old.by_class_mix(model.predict_proba(X)),
            "CORAL": old.by_coral(new),
        }
        before = np.mean((model.predict_proba(clean)[:, 1] - y) ** 2)
        excess = {name: np.mean((p[:, 1] - y) ** 2) - before for name, p in chances.items()}
        about = {"seed": seed, "kind": kind, "damage": excess["As fitted"]}
        for method, names in blamed.items():
            yield about | {
                "method": method,
                "alarm": bool(names),
                "named": bool(names) and names[0] in struck,
            }
        for method, value in excess.items():
            yield about | {"method": method, "excess": value, "harm": value > excess["As fitted"] + HARM}


def tables(results: pd.DataFrame) -> Iterator[pd.DataFrame]:
    kind, is_harmful = results["kind"], results["kind"].isin(FAULTS) & (results["damage"] > HARMFUL)
    is_reversible = kind.isin(REVERSIBLE)
    checks = {
        "Alarm on a harmful fault": (is_harmful, "alarm"),
        "Its column is named first": (is_harmful, "named"),
        "Alarm on the same population": (kind == SAME, "alarm"),
        "Alarm on an untouched batch from elsewhere": (kind == ELSEWHERE, "alarm"),
        "Alarm on a new class mix": (kind == CLASS_MIX, "alarm"),
    }
    adaptations = {
        "Reversible fault": (is_harmful & is_reversible, "excess"),
        "Other fault": (is_harmful & ~is_reversible, "excess"),
        "New class mix": (kind == CLASS_MIX, "excess"),
        "Same population": (kind == SAME, "excess"),
        "Untouched, from elsewhere": (kind == ELSEWHERE, "excess"),
        "Share of those made over 0.005 worse": (kind == ELSEWHERE, "harm"),
    }
    for title, rows in (
        ("Share of batches", checks),
        ("Brier score, less that without the fault", adaptations),
    ):
        lines = []
        for name, (chosen, figure) in rows.items():
            part = results[chosen].dropna(subset=figure).astype({figure: float})
            if len(part):
                means = part.groupby("method", sort=False)[figure].mean()
                lines.append([f"{name} ({len(part) // len(means)})", *means])
        yield pd.DataFrame(lines, columns=[title, *means.index]).set_index(title)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the public tables, as for benchmarks.shift")
    parser.add_argument("--quick", action="store_true", help="one seed of two simulated worlds")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the results as CSV")
    options, results = parser.parse_args(arguments), []
    with warnings.catch_warnings(action="ignore"):
        for seed in range(1 if options.quick else options.seeds):
            problems = simulated_problems(2 if options.quick else 12, seed)
            if options.data and not options.quick:
                public = public_problems(options.data, np.random.default_rng(seed))
                problems = (problem for problem in public if problem.family == "Natural shift")
            results += [row for problem in problems for row in judge(problem, seed)]
    judged = pd.DataFrame(results)
    if options.output:
        judged.to_csv(options.output, index=False, float_format="%.5g")
    print(*map(markdown, tables(judged)), sep="\n\n")


if __name__ == "__main__":
    main()
