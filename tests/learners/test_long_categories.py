import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from stablelearn import CRLRClassifier, StableClassifier, TwoStepClassifier
from stablelearn._tables.design import Design
from stablelearn._tables.training import training_set
from tests.helpers import brier, orders


def shops(n_rows, seed, spread=1.5, curved=0):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(0, spread, 1500)
    shop, x = rng.integers(1500, size=n_rows), rng.normal(size=n_rows)
    margin = effects[shop] + x + curved * np.sin(3 * x)
    return pd.DataFrame({"x": x, "shop": [f"S{i}" for i in shop]}), margin + rng.logistic(size=n_rows) > 0


def one_hot_logistic(X, y):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["shop"]), remainder="passthrough"
    )
    return make_pipeline(columns, LogisticRegression(max_iter=500)).fit(X, y)


@pytest.mark.filterwarnings("ignore:The weights are flat")
@pytest.mark.parametrize("make", [StableClassifier, CRLRClassifier, TwoStepClassifier])
def test_a_long_category_is_used_as_well_as_one_hot_regression_uses_it(make):
    train, test = shops(15_000, 0), shops(10_000, 1)
    assert brier(make().fit(*train), *test) < brier(one_hot_logistic(*train), *test) + 0.002


def test_trees_add_to_a_long_category():
    train, test = shops(15_000, 0, curved=2), shops(10_000, 1, curved=2)
    assert brier(StableClassifier().fit(*train), *test) < brier(one_hot_logistic(*train), *test) - 0.02


def test_levels_that_say_nothing_get_few_indicators():
    assert StableClassifier().fit(*shops(8000, 0, spread=0)).hedge_.ordinary.coef.size < 40


def test_the_sparse_design_is_the_dense_one():
    X, y = orders(900)
    X = X.assign(
        shop=[f"S{i % 200}" for i in range(900)],
        at=pd.Timestamp("2024-01-01") + pd.to_timedelta(X["price"], unit="D"),
    )
    schema, _, rows, *_ = training_set(X.mask(np.random.default_rng(0).random(X.shape) < 0.05), y)
    design, encoded = Design.of(rows.whole, schema, 150), rows.whole.X
    dense, coef = (
        design.transform(encoded, float),
        np.random.default_rng(0).normal(size=(2, len(design.source))),
    )
    assert design.is_mostly_indicators
    assert_allclose(design.sparse_transform(encoded).toarray() - design.indicator_means, dense, atol=1e-12)
    assert_allclose(design.margins(encoded, coef), dense @ coef.T, atol=1e-10)
