"""CRLR, Table 2: train on one Office-Caltech domain and test on another, on whether each SURF word occurs."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.pages import markdown
from benchmarks.papers.methods import Table, stratified_parts, tuned
from benchmarks.papers.study import Study, mean_and_spread

DOMAINS = ("amazon", "caltech", "dslr", "webcam")
PUBLISHED_MEANS = {"LR": 0.810, "LR+L1": 0.888, "SVM": 0.869, "Two-Step": 0.843, "MLP": 0.884, "CRLR": 0.895}
PUBLISHED_CRLR = {
    **{"a→c": 0.895, "a→d": 0.887, "a→w": 0.897, "c→a": 0.901, "c→d": 0.887, "c→w": 0.898},
    **{"d→a": 0.900, "d→c": 0.897, "d→w": 0.898, "w→a": 0.900, "w→c": 0.896, "w→d": 0.887},
}


def _run(tables: dict[str, Table], source: str, seed: int, method: str) -> Iterator[dict]:
    train, validation = map(tables[source].take, stratified_parts(tables[source].y, [0.8, 0.2], seed))
    model = tuned(method, train, validation, seed)
    for target, (X, y) in tables.items():
        if target != source:
            chances, truth = model.predict_proba(X), y[:, None] == model.classes_
            yield {
                "pair": f"{source[0]}→{target[0]}",
                "one against rest": np.mean((chances > 0.5) == truth),
                "always no": np.mean(~truth),
                "F1 against rest": f1_score(truth, chances > 0.5, average="macro", zero_division=0),
                "ten-way": np.mean(model.classes_[chances.argmax(axis=1)] == y),
            }


def report(study: Study) -> Iterator[str]:
    with np.load(study.data / "office_caltech" / "surf.npz") as surf:
        tables = {name: Table((surf[f"{name}_X"] > 0).astype(float), surf[f"{name}_y"]) for name in DOMAINS}
    results = pd.concat(
        study.results(f"domains {source}", seed, partial(_run, tables, source, seed))
        for source, seed in product(DOMAINS[:1] if study.quick else DOMAINS, study.seeds)
    )
    summary = mean_and_spread(results, ["one against rest", "F1 against rest", "ten-way"])
    summary.insert(0, "published", pd.Series(PUBLISHED_MEANS))
    yield f'Means over the pairs. Always "no" scores {results["always no"].mean():.3f} against the rest.'
    yield markdown(summary)
    for figure in ("one against rest", "ten-way"):
        table = results.pivot_table(figure, "pair", "method", sort=False)
        if figure == "one against rest":
            table.insert(0, "published CRLR", pd.Series(PUBLISHED_CRLR))
        yield f"Accuracy by pair, {figure}:"
        yield markdown(table)
