import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from stablelearn import CRLRClassifier, StableLearnWarning, TwoStepClassifier, balancing_weights, datasets
from tests.helpers import correlated_flags, equation_4, orders

pytestmark = pytest.mark.filterwarnings("ignore:The weights are flat")
PENALTIES = ("balance_penalty", "weight_penalty", "l2_penalty", "l1_penalty", "sum_penalty")


def as_printed(lambdas, **settings):
    penalties = dict(zip(PENALTIES, lambdas, strict=True))
    return CRLRClassifier(**penalties, keep_class_shares=False, fit_intercept=False, **settings)


@parametrize_with_checks([CRLRClassifier(), TwoStepClassifier()])
@pytest.mark.filterwarnings("ignore::stablelearn.StableLearnWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:The weight")
@pytest.mark.parametrize(
    "lambdas", [(1, 60, 0.01, 0.02, 10), (5, 20, 0.05, 0.001, 3), (0, 100, 0, 0.01, 100)]
)
def test_the_fit_is_a_stationary_point_of_equation_4(lambdas):
    X, y = correlated_flags(60, 4)
    model = as_printed(lambdas, tol=1e-6).fit(X, y)
    W, beta = model.sample_weight_, model.coef_[0]
    assert model.objective_ == pytest.approx(equation_4(X, y, W, beta, lambdas), rel=1e-9)

    by_weight = approx_fprime(W, lambda w: equation_4(X, y, w, beta, lambdas), 1e-8)
    assert_allclose(by_weight[W > 0], 0, atol=2e-4)
    assert (by_weight > -2e-4).all()
    for step in np.r_[np.eye(4), -np.eye(4)] * 1e-4:
        assert equation_4(X, y, W, beta + step, lambdas) >= model.objective_ - 1e-10


def test_default_tolerance_matches_a_general_solver_on_lucas():
    X, y, _ = datasets.make_lucas(2000, random_state=0)
    # Equal rows get equal weights, so the general solver needs one weight for each distinct row.
    distinct, counts = np.unique(np.c_[X.iloc[:, [0, 1, 9]], y].astype(float), axis=0, return_counts=True)
    rows = distinct.repeat(counts, axis=0)
    lambdas, n = (1, 2000, 0.001, 0.001, 10), len(counts)

    def cost(v):
        return equation_4(rows[:, :3], rows[:, 3], v[:n].repeat(counts) / 2000, v[n:], lambdas)

    best = minimize(
        cost, np.r_[np.ones(n), np.zeros(3)], bounds=[(0, None)] * n + [(None, None)] * 3, tol=1e-12
    )
    with pytest.warns(StableLearnWarning, match="class 0.0 collapsed"):
        model = as_printed(lambdas).fit(rows[:, :3], rows[:, 3])
    assert model.objective_ == pytest.approx(best.fun, abs=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_without_balancing_it_is_glums_elastic_net(fit_intercept):
    glum = pytest.importorskip("glum")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 8)) * rng.uniform(0.3, 3, 8) + rng.normal(size=(400, 1)) + 1
    y, weight = X[:, 0] - X[:, 1] + rng.logistic(size=400) > 0, rng.integers(1, 4, 400)
    ours = CRLRClassifier(balance_penalty=0, l1_penalty=0.03, l2_penalty=0.005, fit_intercept=fit_intercept)
    ours.fit(X, y, weight)
    theirs = glum.GeneralizedLinearRegressor(
        family="binomial", alpha=0.04, l1_ratio=0.75, fit_intercept=fit_intercept, gradient_tol=1e-9
    ).fit(X, y.astype(float), weight)
    assert_allclose(np.r_[ours.coef_[0], ours.intercept_], np.r_[theirs.coef_, theirs.intercept_], atol=1e-6)
    assert_array_equal(ours.coef_[0] == 0, theirs.coef_ == 0)
    assert (theirs.coef_ == 0).any()


@pytest.mark.parametrize("n_columns", [5, 60])
def test_several_classes_share_one_set_of_weights(n_columns):
    X, y = correlated_flags(300, n_columns)
    y = y + X[:, 2].astype(int)
    model = CRLRClassifier(l1_penalty=0, l2_penalty=0.005, tol=1e-5).fit(X, y)
    assert_allclose(np.bincount(y, model.sample_weight_), np.bincount(y) / 300)
    plain = LogisticRegression(tol=1e-10, max_iter=500).fit(X, y, sample_weight=100 * model.sample_weight_)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-4)


def test_results_are_in_the_users_units():
    X, y, _ = datasets.make_feature_selection(500, random_state=0)
    X = X.assign(constant=3.0) * np.geomspace(1e-3, 1e6, 11) + 50
    model = CRLRClassifier().fit(X, y)
    assert_allclose(X.to_numpy() @ model.coef_[0] + model.intercept_, model.decision_function(X), atol=1e-8)
    assert_allclose(model.importances_, (X * model.coef_[0]).std(ddof=0), atol=1e-9)


def test_categories_and_gaps_have_named_coefficients():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"shop": rng.choice(list("abc"), 400, p=[0.5, 0.3, 0.2]), "age": rng.normal(size=400)}
    )
    frame.loc[:79, "age"] = np.nan
    model = CRLRClassifier().fit(frame, (frame["shop"] == "b") * 2 + rng.logistic(size=400) > 1)
    assert model.coef_names_ == ["shop=a", "shop=b", "shop=c", "age", "age is missing"]
    indicators, age = pd.get_dummies(frame["shop"]).to_numpy(float), frame["age"]
    shop, rest = (
        indicators @ model.coef_[0, :3],
        np.c_[age.fillna(age.mean()), age.isna()] @ model.coef_[0, 3:],
    )
    assert_allclose(model.decision_function(frame), shop + rest + model.intercept_)
    assert_allclose(model.importances_, [shop.std(), rest.std()])


def test_it_beats_logistic_regression_under_selection_on_features():
    X, y, _ = datasets.make_feature_selection(4000, bias_rate=2.5, random_state=0)
    shifted, truth, _ = datasets.make_feature_selection(2000, bias_rate=-2.5, random_state=1)
    ours, plain = (
        brier_score_loss(truth, model.fit(X, y).predict_proba(shifted)[:, 1])
        for model in (CRLRClassifier(), LogisticRegression())
    )
    assert ours < plain - 0.015


@pytest.mark.parametrize(
    "settings", [{"balance_penalty": 0.5}, {"balance_penalty": 1e5}, {"weight_penalty": 800}]
)
def test_one_auto_penalty_follows_the_other(settings):
    balance = CRLRClassifier(**settings).fit(*correlated_flags(800, 6)).balance_
    assert balance.imbalance_after < balance.imbalance_before / 2
    assert balance.effective_share > 0.3


@pytest.mark.parametrize("model", [CRLRClassifier, TwoStepClassifier])
def test_an_iteration_limit_warns(model):
    with pytest.warns(ConvergenceWarning):
        assert model(max_iter=1).fit(*correlated_flags(200, 5)).coef_.any()


@pytest.mark.parametrize(
    "settings",
    [
        {"balance_penalty": -1},
        {"weight_penalty": 0},
        {"l1_penalty": "high"},
        {"l2_penalty": np.nan},
        {"sum_penalty": 0},
        {"max_iter": 0},
        {"sum_penalty": 1e-3, "keep_class_shares": False, "weight_penalty": 1.0},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        CRLRClassifier(**settings).fit(*correlated_flags(50, 3))


@pytest.mark.parametrize("seed", range(3))
def test_the_solver_stops_where_rounding_hides_any_further_gain(seed):
    X, y, _ = datasets.make_label_selection(3500, n_noise=490, random_state=seed)
    model = CRLRClassifier(max_iter=40).fit(X, y)
    assert model.balance_.converged


def test_the_reported_penalties_give_the_same_fit_as_numbers():
    X, y = correlated_flags(800, 6)
    model = CRLRClassifier(tol=1e-5).fit(X, y)
    again = CRLRClassifier(tol=1e-5, **model.penalties_).fit(X, y)
    assert_allclose(again.sample_weight_, model.sample_weight_, atol=1e-6)


def test_a_column_is_not_balanced_against_its_own_copy():
    X, y = orders(2000)
    numbers = X[["price", "items", "weight"]]
    plain, doubled = (
        balancing_weights(table, y, return_balance=True)[1]
        for table in (numbers, numbers.assign(again=-X["price"]))
    )
    assert doubled.table["before"].max() < 0.1
    assert doubled.effective_share > plain.effective_share - 0.02


def test_columns_can_be_selected_by_importance_among_categories():
    X, y = orders(2000)
    selector = SelectFromModel(CRLRClassifier(), importance_getter="importances_", threshold=0.2).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["price", "items", "channel"]


def test_a_list_of_dicts_is_a_table():
    X, y = orders(200)
    rows = X.to_dict("records")
    np.testing.assert_allclose(
        CRLRClassifier().fit(rows, y).predict_proba(rows), CRLRClassifier().fit(X, y).predict_proba(X)
    )
