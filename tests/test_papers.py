import numpy as np
import pandas as pd
import pytest

from benchmarks.papers.contexts import assign_parts
from benchmarks.papers.methods import stratified_parts
from benchmarks.papers.study import Study


def folder(n_contexts):
    rows = [(label, context) for label in range(8) for context in range(n_contexts) for _ in range(100)]
    return pd.DataFrame(rows, columns=["label", "context"])


def test_contexts_follow_the_papers_protocol():
    parts = assign_parts(folder(5), seed=0)
    assert parts.index.is_unique
    assert (parts.groupby(["label", "context"])["part"].nunique() == 1).all()
    train = parts[parts["part"] == "train"].groupby("label")["context"]
    shares = train.value_counts(normalize=True).to_numpy().reshape(8, 3)
    np.testing.assert_allclose(shares, [[0.66, 0.17, 0.17]] * 8, atol=0.01)
    assert train.agg(lambda contexts: contexts.mode()[0]).nunique() > 1


def test_with_four_contexts_the_test_context_is_still_unseen():
    parts = assign_parts(folder(4), seed=0)
    assert parts.index.is_unique and parts["part"].nunique() == 3
    assert ((parts["part"] == "test").groupby([parts["label"], parts["context"]]).nunique() == 1).all()
    with pytest.raises(ValueError, match="at least 4"):
        assign_parts(folder(3), seed=0)


def test_parts_are_disjoint_and_keep_the_class_shares():
    y = np.repeat([0, 1], [90, 10])
    parts = stratified_parts(y, [0.6, 0.2, 0.2], seed=0)
    assert sorted(np.concatenate(parts)) == list(range(100))
    assert [y[part].sum() for part in parts] == [6, 2, 2]


def test_an_interrupted_run_resumes_and_redo_reruns_one_method(tmp_path):
    calls = []

    def run(method):
        calls.append(method)
        yield {"error": len(calls)}
        if len(calls) == 2:
            raise KeyboardInterrupt

    def results(redo=()):
        return Study(tmp_path, None, tmp_path, range(1), ["a", "b"], redo, False).results(
            "case", 0, run, "ab"
        )

    with pytest.raises(KeyboardInterrupt):
        results()
    assert results()["error"].tolist() == [1, 3]
    assert results(redo=["a"])["error"].tolist() == [4, 3]
