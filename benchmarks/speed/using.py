"""Explaining predictions, scoring them, and learning from new labels."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.speed.command_line import PLAIN_FIT, SCRIPT, command, python, table
from benchmarks.speed.stable import network
from benchmarks.timing import Comparison, compare, seconds
from stablelearn import StableClassifier
from stablelearn._audit.evaluation import Evaluation, Labelled
from stablelearn._learners.blend import Blend
from stablelearn._learners.trees import Trees
from stablelearn._tables.target import Classes

PLAIN_EVALUATE = """
import pickle, sys, pandas
from sklearn import calibration, metrics
model = pickle.load(open(sys.argv[2], "rb"))
table = pandas.read_csv(sys.argv[1], dtype={"city": "category", "plan": "category"})
y, p = table.pop("label") == "yes", model.predict_proba(table)[:, 1]
print(metrics.roc_auc_score(y, p), metrics.brier_score_loss(y, p), metrics.accuracy_score(y, p > 0.5))
print(metrics.precision_recall_fscore_support(y, p > 0.5), calibration.calibration_curve(y, p, n_bins=10))
"""


def comparisons(quick: bool) -> Iterator[Comparison]:
    n_rows = 500 if quick else 10_000
    mixed = table(n_rows)
    label = mixed.pop("label")
    for name, (X, y) in {"11 mixed columns": (mixed, label), "200 columns": network(n_rows, 200)}.items():
        model, theirs = fitted_beside_lightgbm(X, y)
        job = f"`explain`, {n_rows:,} rows of {name}"
        yield compare(job, partial(model.explain, X), "`pred_contrib` on the same trees", theirs, 1.5)
    model, few = StableClassifier().fit(mixed, label), slice(500)
    refit = partial(StableClassifier(robustness=0).fit, mixed[few], label[few])
    yield compare(
        "`adapt` with 500 labels", partial(model.adapt, mixed[few], label[few]), "a fit on them", refit
    )
    yield scoring(100 * n_rows)
    yield evaluating(100 * n_rows if not quick else 1_000)


def fitted_beside_lightgbm(X: pd.DataFrame, y: pd.Series) -> tuple[StableClassifier, Callable[[], object]]:
    """A default model, and LightGBM's contributions of just the trees that it explains `X` with."""
    grown, read = [], Trees.from_text

    def from_text(text: str) -> Trees:
        grown.append((read(text), text))
        return grown[-1][0]

    with patch.object(Trees, "from_text", from_text):
        model = StableClassifier().fit(X, y)
    with patch.object(Blend, "predict", autospec=True, side_effect=Blend.predict) as predict:
        model.predict_proba(X[:1])
    texts, jobs = {id(trees): text for trees, text in grown}, []
    for blend in (call.args[0] for call in predict.call_args_list):
        rows = blend.canonical.transform(model._encode(X), keep_gaps=True)[:, blend.tree_columns]
        jobs += [(lightgbm.Booster(model_str=texts[id(trees)]), rows) for trees in blend.boosters]
    return model, lambda: [booster.predict(rows, pred_contrib=True) for booster, rows in jobs]


def scoring(n_rows: int) -> Comparison:
    rng = np.random.default_rng(0)
    p = rng.random(n_rows)
    y = (rng.random(n_rows) < p).astype(int)

    def theirs() -> object:
        counts = metrics.precision_recall_fscore_support(y, p > 0.5), metrics.accuracy_score(y, p > 0.5)
        return metrics.roc_auc_score(y, p), metrics.brier_score_loss(y, p), counts

    rows = Labelled(y, np.ones(n_rows), np.arange(n_rows))
    ours = partial(Evaluation.of, Classes(np.arange(2)), np.c_[1 - p, p], rows)
    return compare(
        f"six scores with intervals, {n_rows:,} rows", ours, "scikit-learn's five, with none", theirs
    )


def evaluating(n_rows: int) -> Comparison:
    with tempfile.TemporaryDirectory() as name:
        train, data, model, plain = (Path(name, file) for file in ("train.csv", "new.csv", "model", "plain"))
        table(n_rows // 10).to_csv(train, index=False)
        table(n_rows).to_csv(data, index=False)
        command("fit", train, "--target", "label", "--output", model)
        python("-c", PLAIN_FIT, train, plain)
        ours = seconds(partial(command, "evaluate", model, data), 2)
        theirs = seconds(partial(python, "-c", PLAIN_EVALUATE, data, plain), 2)
    return Comparison(f"`evaluate`, {n_rows:,} rows", ours, SCRIPT, theirs, 1)
