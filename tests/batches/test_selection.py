"""Rows selected by a column's agreement with the label. The truth is Bayes' rule with the known selection."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from stablelearn import CRLRClassifier, StableClassifier, StableRegressor, load, save, shifts
from tests.helpers import brier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def houses(n_rows, seed):
    """Three measures of a house that go together, and two that do not. Also the log odds of a high price."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=(n_rows, 1)) + 0.6 * rng.normal(size=(n_rows, 3))
    X = pd.DataFrame(
        np.c_[size, rng.normal(size=(n_rows, 2))], columns=["grade", "area", "rooms", "north", "view"]
    )
    margin = X @ np.array([1, 1, 0.5, 2, 1])
    return X, margin + rng.logistic(size=n_rows), margin


@pytest.fixture(scope="module", params=[StableClassifier, CRLRClassifier])
def model(request):
    X, price, _ = houses(5000, 0)
    return request.param().fit(X, price > 0)


@pytest.mark.parametrize("rate", [0.1, 0.25])
def test_the_selecting_column_is_blamed_and_not_those_that_go_with_it(model, rate, tmp_path):
    X, price, margin = houses(15_000, 1)
    batch, y = shifts.select_on_label(X, price > 0, "grade", rate, random_state=0)
    report = model.check(batch)
    assert report.loc[report["matters"], "status"].to_dict() == {"grade": "selected"}

    side = np.where(batch["grade"] > X["grade"].median(), 1, -1)
    best = np.mean((expit(margin[batch.index] + side * np.log(rate / (1 - rate))) - y) ** 2)
    save(copy.deepcopy(model).adapt(batch), tmp_path / "adapted.model")
    assert brier(load(tmp_path / "adapted.model"), batch, y) - best < (brier(model, batch, y) - best) / 2


@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_selection_by_the_column_alone_is_a_move_of_the_population(model, rate):
    X, price, _ = houses(10_000, 2)
    batch, _ = shifts.select_on_features(X, price > 0, "grade", rate, random_state=0)
    assert set(model.check(batch)["status"]) <= {"moved", "intact"}


def test_a_column_named_as_stable_is_never_blamed():
    X, price, _ = houses(15_000, 3)
    model = StableClassifier(stable=["grade"]).fit(X[:3000], price[:3000] > 0)
    batch, _ = shifts.select_on_label(X[3000:], price[3000:] > 0, "grade", 0.1, random_state=0)
    assert model.check(batch).loc["grade", "status"] in ("moved", "intact")


def test_a_quantity_is_corrected_too():
    X, price, _ = houses(20_000, 4)
    model = StableRegressor().fit(X[:5000], price[:5000])
    batch, y = shifts.select_on_label(X[5000:], price[5000:], "grade", 0.1, random_state=0)
    best = np.mean((LinearRegression().fit(batch, y).predict(batch) - y) ** 2)
    before = np.mean((model.predict(batch) - y) ** 2)
    assert np.mean((model.adapt(batch).predict(batch) - y) ** 2) - best < (before - best) / 2
    assert list(model.adaptation_.actions) == ["grade"]
