import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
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
