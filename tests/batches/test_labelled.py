"""`adapt(X, y)` and `expected_scores`."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import stablelearn
from stablelearn import CRLRClassifier, StableClassifier, StableLearnWarning
from stablelearn._tables.target import Classes
from tests.helpers import CLASSIFIERS, brier, orders


def with_effect(n_rows, seed):
    X, y = orders(n_rows, seed)
    return X.assign(refund=2 * y + np.random.default_rng(seed + 50).normal(size=n_rows)), y


@pytest.fixture(scope="module")
def stable():
    return StableClassifier().fit(*with_effect(4000, 0))


def with_gaps(y, n_known):
    return np.where(np.arange(len(y)) < n_known, y, np.nan)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_labels_correct_a_cause_whose_effect_reversed_and_leave_a_right_model_alone(kind, tmp_path):
    model, (X, y) = kind().fit(*orders(2000)), orders(3000, 1)
    assert brier(copy.copy(model).adapt(X, with_gaps(y, 100)), X, y) < brier(model, X, y) + 0.002
    # The columns keep their distribution, so no unlabelled batch could show this.
    X = X.assign(items=12 - X["items"])
    best = brier(kind().fit(X, y), X, y)
    assert brier(model.adapt(X), X, y) > best + 0.05
    assert brier(model.adapt(X, with_gaps(y, 300)), X[300:], y[300:]) < best + 0.015
    assert "300 labels correct the model" in model.adaptation_.summary
    stablelearn.save(model, tmp_path / "m")
    assert_allclose(stablelearn.load(tmp_path / "m").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("labels", [[False, True], ["no", "yes"], [3, 7]])
def test_gaps_may_be_written_in_any_way(labels):
    (X, y), known = orders(300), np.arange(300) % 3 == 0
    y = np.array(labels)[y]
    model = CRLRClassifier().fit(X, y)
    cells = [label if is_known else None for label, is_known in zip(y.tolist(), known, strict=True)]
    expected = copy.copy(model).adapt(X, cells).predict_proba(X)
    forms = [pd.Series(y).where(known), pd.Series(cells).convert_dtypes(), pd.Series(cells, dtype="category")]
    for form in [*forms, [np.nan if cell is None else cell for cell in cells]]:
        assert_allclose(model.adapt(X, form).predict_proba(X), expected)
        assert "100 labels" in model.adaptation_.summary
    assert_allclose(model.adapt(X, [None] * 300).predict_proba(X), model.adapt(X).predict_proba(X))
    with pytest.raises(ValueError, match="100 labels, but there are 300 rows"):
        model.adapt(X, y[known])
    with pytest.raises(ValueError, match="'maybe' is not one of the classes"):
        model.adapt(X, ["maybe"] * 300)


def test_expected_scores_are_the_mean_over_labels_drawn_from_the_chances():
    rng = np.random.default_rng(0)
    truth = rng.random(400)
    guess = (truth + rng.normal(0, 0.2, 400)).clip(0, 1).round(1)
    draws = rng.random((400, 400)) < truth
    expected = Classes(np.arange(2)).expected_scores(np.c_[1 - guess, guess], np.c_[1 - truth, truth])
    drawn = {
        "brier": np.mean((draws - guess) ** 2),
        "accuracy": np.mean(draws == (guess > 0.5)),
        "auc": np.mean([roc_auc_score(y, guess) for y in draws]),
    }
    assert expected == pytest.approx(drawn, abs=0.003)


@pytest.mark.parametrize("fault", ["none", "units", "join", "class mix"])
@pytest.mark.parametrize("settings", [{}, {"class_weight": {1: 5}}])
def test_expected_scores_follow_a_fault_and_its_repair(stable, fault, settings):
    model, (X, y) = copy.copy(stable).set_params(**settings), with_effect(5000, 1)
    if fault == "units":
        X["refund"] = -X["refund"]
    elif fault == "join":
        X["refund"] = X["refund"].to_numpy()[::-1]
    elif fault == "class mix":
        kept = (y == 0) | (np.arange(len(y)) % 4 == 0)
        X, y = X[kept], y[kept]
    for _ in ("as fitted", "adapted"):
        with warnings.catch_warnings(action="ignore", category=StableLearnWarning):
            expected = model.expected_scores(X)
        assert expected["brier"] == pytest.approx(brier(model, X, y), abs=0.02)
        assert expected["accuracy"] == pytest.approx(model.score(X, y), abs=0.03)
        model.adapt(X)


def test_expected_scores_warn_only_where_they_may_be_far_off(stable):
    X, _ = with_effect(3000, 2)
    with warnings.catch_warnings(action="error"):
        stable.expected_scores(X)
    with pytest.warns(StableLearnWarning, match="under 100 rows"):
        stable.expected_scores(X[:30])
    with pytest.warns(StableLearnWarning, match="population has moved"):
        stable.expected_scores(X[(X["weight"] > 5) & (X["items"] > 4)])


def test_labels_give_no_effect_to_a_column_that_the_user_distrusts():
    model = StableClassifier(unstable=["refund"], robustness=1).fit(*with_effect(1000, 0))
    X, y = with_effect(1000, 1)
    X["items"] = 12 - X["items"]
    model.adapt(X, y)
    assert_allclose(model.predict_proba(X.assign(refund=0)), model.predict_proba(X))
    assert_allclose(model.predict_proba(X).mean(axis=0)[1], y.mean(), atol=0.01)


@pytest.mark.parametrize("n_classes", [4, 70])
def test_labels_correct_the_shares_of_many_classes(n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(4200) % n_classes
    X = rng.normal(size=(n_classes, 3))[y] + rng.normal(0, 2, (len(y), 3))
    model = CRLRClassifier().fit(X[:2800], y[:2800])
    labels = np.where(rng.random(1400) < 0.5, 0, y[2800:])
    assert model.adapt(X[2800:], labels).predict_proba(X[2800:])[:, 0].mean() == pytest.approx(
        np.mean(labels == 0), abs=0.03
    )
