import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet as TheirElasticNet
from sklearn.metrics import accuracy_score, brier_score_loss

from stablelearn import CRLRClassifier, LeakageWarning
from stablelearn._core.blocks import Block, Rows
from stablelearn._core.losses import SquaredLoss
from stablelearn._learners.blend import fit_blend
from stablelearn._learners.linear import ElasticNet
from stablelearn._tables.quantity import Quantity
from stablelearn._tables.splits import hold_out, make_folds
from stablelearn._tables.target import encode_classes
from stablelearn._tables.training import training_set
from tests.helpers import orders

X, y = orders(600)
rng = np.random.default_rng(0)


@pytest.mark.parametrize("newton", [True, False])
def test_the_solver_takes_another_loss(newton):
    cells = rng.normal(size=(200, 6))
    labels = cells[:, 0] - cells[:, 1] + rng.normal(size=200)
    parts = Rows(Block(cells, labels, np.full(200, 1 / 200))).parts()
    problem = ElasticNet(parts, SquaredLoss(), np.full(6, 0.1), np.full(6, 0.05), newton)
    ours = problem.solve(parts.map(lambda block: block.weight), None, 200, 1e-5).coef[0]
    assert_allclose(
        ours, TheirElasticNet(0.2, fit_intercept=False, tol=1e-10).fit(cells, labels).coef_, atol=1e-5
    )


def test_the_default_learner_takes_another_target():
    signal = np.sin(X["items"]) + (X["channel"] == "web") + (X["weight"] - 5)
    labels = signal + rng.normal(0, 0.3, len(X))
    schema, target, rows, *_ = training_set(X, labels, target=Quantity.of(labels))
    folds = make_folds(target.strata(rows.whole.y), rng)
    learner, _ = fit_blend(schema, target, 0, rows.whole, np.arange(4), folds)
    assert np.std(target.decode(learner.predict(rows.whole.X)) - signal) < 0.25


def test_scores_are_scikit_learns():
    target, codes = encode_classes(y)
    chances = rng.dirichlet([1, 1], len(y))
    scores = target.row_scores(chances, codes)
    assert scores["brier"].mean() == pytest.approx(brier_score_loss(y, chances[:, 1]))
    assert scores["error"].mean() == pytest.approx(1 - accuracy_score(y, chances.argmax(axis=1)))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(y == 1, dtype="boolean"),
        pd.Series(y * 7, dtype="Int64"),
        pd.Series(np.where(y, 250.1, 401.9)),
        pd.Series(np.where(y, "NA", "EU")),
    ],
    ids=["boolean", "Int64", "fractions", "NA"],
)
def test_labels_come_back_as_they_were_given(labels):
    model = CRLRClassifier().fit(X, labels)
    assert repr(model.classes_.tolist()) == repr(sorted(set(labels.tolist())))
    assert model.score(X, labels) == np.mean(model.predict(X) == labels.to_numpy()) > 0.7


def test_an_empty_label_is_missing():
    with pytest.raises(ValueError, match=r"missing .* row 3"):
        encode_classes(["a", "b", " ", "a"])


@pytest.mark.parametrize(
    "quantity",
    [rng.integers(50_000, 90_000, 300), rng.geometric(0.02, 20_000), rng.normal(500, 60, 50_000).round()],
    ids=["prices", "counts", "rounded"],
)
def test_a_whole_number_quantity_is_refused_unless_declared(quantity):
    with pytest.raises(ValueError, match=r"a quantity from .* as a category"):
        encode_classes(quantity)
    assert len(encode_classes(pd.Series(quantity, dtype="category"))[0].labels) == len(set(quantity))


@pytest.mark.parametrize("codes", [np.arange(20), np.arange(5000) % 500, 7 * rng.integers(60, size=2000)])
def test_classes_may_be_numbered(codes):
    assert_array_equal(encode_classes(codes)[0].labels, np.unique(codes))


def test_a_leak_is_named_in_a_few_rows_and_chance_is_not():
    with pytest.warns(LeakageWarning, match="'status' equals"):
        training_set(X[:16].assign(status=np.where(y[:16], "lost", "kept")), y[:16])
    alarms = 0
    for _ in range(200):
        with warnings.catch_warnings(record=True, action="always") as caught:
            training_set(rng.integers(2, size=(8, 20)), np.arange(8) % 2)
        alarms += bool(caught)
    assert alarms <= 6


def test_held_out_rows_follow_the_strata_and_keep_groups_whole():
    strata = np.repeat([0, 1, 2], [900, 99, 1])
    assert_allclose(np.bincount(strata, hold_out(strata, 0.3, rng)), [270, 30, 0], atol=1)
    assert not any(hold_out(strata, 0.9, rng)[-1] for _ in range(20))
    groups = np.arange(1000) // 10
    assert set(np.bincount(groups, hold_out(strata, 0.3, rng, groups))) == {0, 10}
