import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stablelearn._estimators.plain import PlainBoosting, PlainLogistic


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_logistic_baseline_is_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 10, 100]
    y = (X[:, :n_classes] + rng.normal(size=(300, n_classes))).argmax(axis=1)
    reference = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    np.testing.assert_allclose(
        PlainLogistic().fit(X, y).predict_proba(X), reference.predict_proba(X), atol=1e-3
    )


def test_the_boosted_baseline_learns_an_interaction_and_does_not_learn_noise():
    rng = np.random.default_rng(0)
    X, fresh = rng.normal(size=(2, 1500, 4))
    learnt = PlainBoosting().fit(X, X[:, 0] * X[:, 1] > 0)
    assert learnt.score(fresh, fresh[:, 0] * fresh[:, 1] > 0) > 0.95
    assert PlainBoosting().fit(X, rng.integers(2, size=1500)).predict_proba(fresh)[:, 1].std() < 0.1
