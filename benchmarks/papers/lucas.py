"""Causal-RLVQ, Figures 3 and 5: relevances on the five-feature network, and errors on LUCAS."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.pages import markdown
from benchmarks.papers.methods import Table, stratified_parts, tuned
from benchmarks.papers.study import Study, mean_and_spread, panels
from stablelearn import CRLVQClassifier, plots, read_table, relevance_path
from stablelearn.datasets import make_five_features

PROCEDURE = {
    "prototype_rate": 0.01,
    "epochs": 50,
    "warmup_epochs": 19,
    "standardize": False,
    "shuffle": False,
}
PUBLISHED = {0: ".197 / .237 / .262", 1: ".204 / .204 / .203", 2: ".204 / .204 / .203"}
SETS = ["LUCAS0", "LUCAS1", "LUCAS2"]


def _errors(model: CRLVQClassifier, tests: list[Table]) -> dict[str, float]:
    return {name: 1 - model.score(*test) for name, test in zip(SETS, tests, strict=True)}


def _run(train: Table, tests: list[Table], seed: int, method: str) -> Iterator[dict]:
    yield _errors(tuned(method, *map(train.take, stratified_parts(train.y, [0.8, 0.2], seed)), seed), tests)


def report(study: Study) -> Iterator[str]:
    frames = [read_table(study.data / "lucas" / f"lucas{i}.csv") for i in range(3)]
    natural, *manipulated = (
        Table(f.drop(columns="Lung_Cancer"), f["Lung_Cancer"].to_numpy()) for f in frames
    )
    tenth = len(natural.y) // 10
    train, held_out = map(natural.take, np.split(np.arange(len(natural.y)), [-tenth]))
    tests = [held_out, *(table.take(np.arange(tenth)) for table in manipulated)]

    models = {a: CRLVQClassifier(alpha=a, relevance_rate=1e-5, **PROCEDURE).fit(*train) for a in PUBLISHED}
    errors = pd.DataFrame({alpha: _errors(model, tests) for alpha, model in models.items()}).T
    yield "Errors with the paper's procedure:"
    yield markdown(errors.assign(published=pd.Series(PUBLISHED)).rename_axis("alpha"))

    X, y, roles = make_five_features(len(natural.y), random_state=0)
    five = relevance_path((X - X.mean()) / X.std(), y, relevance_rate=1e-6, **PROCEDURE)
    shares = {"paper's procedure": five, "defaults": relevance_path(X, y)}
    yield "The causes' share of the relevance on the five-feature network:"
    yield markdown(
        pd.DataFrame({name: path[roles == "cause"].sum() for name, path in shares.items()}).rename(str)
    )

    figure, axes = panels(2, height=4.2)
    figure.set_figwidth(9)
    plots.relevance_profile(five, ax=axes[0])
    plots.relevance_profile(pd.DataFrame({a: model.importances_ for a, model in models.items()}), ax=axes[1])
    axes[0].set(title="Five features (Figure 3b)", xlim=(0, 0.45))
    axes[1].set_title("LUCAS (Figure 5b)")
    yield study.save(figure, "causal-rlvq")

    results = pd.concat(
        study.results("lucas", seed, partial(_run, train, tests, seed)) for seed in study.seeds
    )
    yield "Errors of every method on the same test rows:"
    yield markdown(mean_and_spread(results, SETS))
