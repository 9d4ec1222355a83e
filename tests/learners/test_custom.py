import numpy as np
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from stablelearn import StableClassifier
from tests.helpers import orders

X, y = orders(300)


def weighted(estimator):
    return StableClassifier(estimator, robustness=0).fit(X, y, 0.5 + 4 * y).predict_proba(X)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_learner_inside_a_pipeline_or_an_ensemble(routing):
    expected = weighted(LogisticRegression())
    assert expected[:, 1].mean() > np.mean(y) + 0.2
    with config_context(enable_metadata_routing=routing):
        inner = [LogisticRegression()]
        if routing:
            inner.append(LogisticRegression().set_fit_request(sample_weight=True))
        for model in inner:
            assert_allclose(weighted(make_pipeline(model)), expected)
            assert_allclose(weighted(VotingClassifier([("only", model)], voting="soft")), expected)


def test_an_estimator_can_ask_for_columns_by_name_even_for_a_distrusted_one():
    chosen = make_column_transformer(("passthrough", ["price", "channel=web"]))
    model = StableClassifier(make_pipeline(chosen, LogisticRegression()), unstable=["price"]).fit(X, y)
    assert (model.hedge_.ordinary.estimator[-1].coef_ > 0.3).all()
    trusted = model.set_params(robustness=1).predict_proba
    assert_allclose(trusted(X.assign(price=X["price"][::-1].to_numpy())), trusted(X))


def test_names_that_lightgbm_refuses_are_respelled():
    table = X.set_axis(["price [$]", "a b", "kind: {x}", "a_b"], axis=1)
    model = StableClassifier(LGBMClassifier(n_estimators=5, verbosity=-1)).fit(table, y)
    assert model.score(table, y) > 0.65
