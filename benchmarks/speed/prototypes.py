"""Causal-RLVQ beside scikit-learn's online linear model, which does the least that any online learner can."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import Comparison, seconds
from stablelearn._estimators.crlvq import CRLVQClassifier, relevance_path


def _table(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :5].sum(axis=1) + rng.normal(size=n_rows) > 0


def _fit(model, X, y) -> float:
    return seconds(partial(model.fit, X, y), repeats=3, budget=2)


def _stream(model, X, y) -> None:
    for start in range(0, len(y), 10_000):
        model.partial_fit(X[start : start + 10_000], y[start : start + 10_000], classes=[False, True])


def comparisons(quick: bool) -> Iterator[Comparison]:
    n = 1_000 if quick else 20_000
    X, y = _table(n, 50)
    fitted, fifty = CRLVQClassifier().fit(X, y), CRLVQClassifier(epochs=50)
    sgd, sgd_name = SGDClassifier(max_iter=50, tol=None), "SGDClassifier, 50 epochs"
    sgd_time, fifty_time = _fit(sgd, X, y), _fit(fifty, X, y)
    yield Comparison(f"Causal-RLVQ, 50 epochs, {n:,} x 50", fifty_time, sgd_name, sgd_time, limit=8)
    rlvq = _fit(CRLVQClassifier(alpha=0, epochs=50), X, y)
    yield Comparison(f"RLVQ, 50 epochs, {n:,} x 50", rlvq, sgd_name, sgd_time)
    yield Comparison(f"Causal-RLVQ, defaults, {n:,} x 50", _fit(fitted, X, y), sgd_name, sgd_time)
    for rank in ("auto", "full"):
        matrix = _fit(CRLVQClassifier(metric="matrix", rank=rank), X, y)
        yield Comparison(f"Matrix relevance, rank {rank}, {n:,} x 50", matrix, sgd_name, sgd_time)
    path = seconds(partial(relevance_path, X, y), 3)
    yield Comparison(f"`relevance_path`, four alphas, {n:,} x 50", path, sgd_name, sgd_time)

    narrow, wide = (_fit(CRLVQClassifier(epochs=20), *_table(n // 10, p)) for p in (200, 2_000))
    yield Comparison(f"Causal-RLVQ, 20 epochs, {n // 10:,} x 2,000", wide, "200 columns", narrow, limit=15)
    long = _table(10 * n, 50)
    ours = seconds(partial(fifty.fit, *long), 1)
    yield Comparison(f"Causal-RLVQ, 50 epochs, {10 * n:,} x 50", ours, "a tenth of the rows", fifty_time, 12)
    ours, theirs = (
        seconds(lambda new=new: _stream(new(), *long), 3) for new in (CRLVQClassifier, SGDClassifier)
    )
    job = f"Causal-RLVQ partial_fit, {10 * n:,} x 50"
    yield Comparison(job, ours, "SGDClassifier.partial_fit", theirs, limit=2.5)

    words = sparse.random_array((n, 1_000), density=0.01, format="csr", random_state=0)
    label = words[:, :50].sum(axis=1) > 0
    ours, dense = (_fit(CRLVQClassifier(), table, label) for table in (words, words.toarray()))
    yield Comparison(f"Causal-RLVQ, defaults, sparse {n:,} x 1,000", ours, "the same rows, dense", dense)

    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    for rows in (long[0][:1], long[0]):
        ours, theirs = (seconds(partial(model.predict_proba, rows), 20, 1) for model in (fitted, pipeline))
        job = f"Causal-RLVQ predict_proba, {len(rows):,} x 50"
        yield Comparison(job, ours, "scaler and logistic regression", theirs, limit=2)
