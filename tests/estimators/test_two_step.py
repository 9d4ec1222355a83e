import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import rel_entr
from sklearn.linear_model import LogisticRegression

from stablelearn import TwoStepClassifier
from tests.helpers import correlated_flags


def confounded(n_rows=4000):
    rng = np.random.default_rng(0)
    cause, shop = rng.integers(2, size=n_rows), rng.choice(list("abc"), n_rows)
    frame = pd.DataFrame({"cause": cause, "echo": cause ^ (rng.random(n_rows) < 0.2), "shop": shop})
    frame["noise"] = rng.normal(size=n_rows)
    return frame, 2 * cause + (shop == "a") + rng.logistic(size=n_rows) > 1.3


def test_effects_match_equation_1_solved_feature_by_feature():
    X, y = correlated_flags(60, 4)
    X = abs(X - (X.mean(axis=0) > 0.5))
    effects = TwoStepClassifier(tol=1e-7).fit(X, y).effects_["effect"]
    for j in range(4):
        treated, others = X[:, j] == 1, np.delete(X, j, axis=1)
        target, controls = others[treated].mean(axis=0), others[~treated]
        n = len(controls)

        def cost(W, target=target, controls=controls, n=n):
            return np.sum((target - W @ controls) ** 2) + 4 / 60 * rel_entr(W, 1 / n).sum()

        total = {"type": "eq", "fun": lambda W: W.sum() - 1}
        W = minimize(cost, np.full(n, 1 / n), bounds=[(1e-9, 1)] * n, constraints=total, tol=1e-13).x
        assert effects[j] == pytest.approx(abs(y[treated].mean() - W @ y[~treated]), abs=1e-4)


def test_a_column_that_only_echoes_a_cause_is_dropped():
    X, y = confounded()
    model = TwoStepClassifier(l1_penalty=0, l2_penalty=0.5 / 4000).fit(X, y)
    assert np.corrcoef(X["echo"], y)[0, 1] > 0.2
    assert model.effects_.query("selected").index.tolist() == ["cause", "shop"]
    kept = pd.get_dummies(X[["cause", "shop"]])
    assert_allclose(
        model.predict_proba(X), LogisticRegression(tol=1e-9).fit(kept, y).predict_proba(kept), atol=1e-5
    )


@pytest.mark.parametrize("settings", [{"max_features": 1}, {"significance": 0}])
def test_the_strongest_column_is_always_kept(settings):
    importances = TwoStepClassifier(**settings).fit(*confounded(1000)).importances_
    assert importances[importances > 0].index.tolist() == ["cause"]


def test_a_duplicated_cause_is_kept():
    X, y = confounded()
    assert (
        TwoStepClassifier()
        .fit(X.assign(copy=X["cause"]), y)
        .effects_.loc[["cause", "copy"], "selected"]
        .all()
    )


def test_few_noise_columns_are_selected():
    X, _ = correlated_flags(1500, 100)
    selected = (
        TwoStepClassifier().fit(X, np.random.default_rng(1).integers(2, size=1500)).effects_["selected"]
    )
    assert 1 <= selected.sum() <= 12
