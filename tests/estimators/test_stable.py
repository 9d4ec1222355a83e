import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from stablelearn import StableClassifier, datasets, shifts
from stablelearn._learners import importance
from tests.helpers import brier

FOLDS = "Repeating a row can put copies of it on both sides of a validation fold; weighting it cannot."
EXPECTED = {f"check_sample_weight_equivalence_on_{kind}_data": FOLDS for kind in ("dense", "sparse")}


@parametrize_with_checks([StableClassifier()], expected_failed_checks=lambda _: EXPECTED)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def at(model, robustness):
    return copy.copy(model).set_params(robustness=robustness)


@pytest.fixture(scope="module")
def lucas():
    X, y, _ = datasets.make_lucas(9000, random_state=0)
    return StableClassifier().fit(X, y)


def test_full_robustness_gives_the_published_probabilities_given_the_causes(lucas):
    X, _, _ = datasets.make_lucas(2000, random_state=1)
    published = np.array([[0.23146, 0.86996], [0.83934, 0.99351]])[X["Smoking"], X["Genetics"]]
    assert np.abs(at(lucas, 1).predict_proba(X)[:, 1] - published).mean() < 0.025


def test_full_robustness_reads_no_effect(lucas):
    X, _, _ = datasets.make_lucas(500, random_state=1)
    scrambled = shifts.cut_loose(X, ["Coughing", "Fatigue"], random_state=0)
    np.testing.assert_array_equal(at(lucas, 1).predict_proba(scrambled), at(lucas, 1).predict_proba(X))
    assert "Coughing" not in lucas.trusted_
    assert at(lucas, 1).importances_["Coughing"] == 0 < at(lucas, 0).importances_["Coughing"]


def test_robustness_trades_todays_accuracy_for_the_worst_case(lucas):
    X, y, _ = datasets.make_lucas(5000, random_state=1)
    shifted = shifts.cut_loose(X, ["Coughing", "Fatigue", "Car_Accident"], random_state=0)
    today, worst = np.array([[brier(at(lucas, r), A, y) for r in (0, 0.5, 1)] for A in (X, shifted)])
    assert (np.diff(today) > 0).all()
    assert (np.diff(worst) < 0).all()
    assert today[1] - today[0] < 0.4 * (today[2] - today[0])
    assert worst[0] - worst[1] > 0.7 * (worst[0] - worst[2])


@pytest.mark.parametrize(
    ("make", "rates"),
    [(datasets.make_label_selection, (0.8, 0.2)), (datasets.make_feature_selection, (2.5, -2.5))],
)
def test_beats_logistic_regression_when_the_bias_reverses(make, rates):
    X, y, truth = make(6000, bias_rate=rates[0], random_state=0)
    X_new, y_new, _ = make(2000, bias_rate=rates[1], random_state=0)
    causes = [name for name in X if truth[name] == "cause"]
    plain = brier(LogisticRegression().fit(X, y), X_new, y_new)
    oracle = brier(LogisticRegression().fit(X[causes], y), X_new[causes], y_new)
    model = StableClassifier().fit(X, y)
    assert brier(model, X_new, y_new) < (plain + oracle) / 2
    assert brier(at(model, 1), X_new, y_new) < oracle + 0.02


def test_probabilities_are_calibrated_and_trees_find_what_lines_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 4))
    truth = 1 / (1 + np.exp(-2 * np.sign(X[:, 0] * X[:, 1]) - X[:, 2]))
    y = rng.random(8000) < truth
    model = StableClassifier().fit(X[:6000], y[:6000])
    assert np.abs(model.predict_proba(X[6000:])[:, 1] - truth[6000:]).mean() < 0.07


def test_independent_causes_need_no_hedge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5))
    model = StableClassifier().fit(X, X.sum(axis=1) + rng.logistic(size=2000) > 0)
    np.testing.assert_array_equal(at(model, 1).predict_proba(X), at(model, 0).predict_proba(X))


def backgrounds(n, agreement, seed):
    """Columns that all follow the label: some directly, and some through a context."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    context = y ^ (rng.random(n) > agreement)
    X = np.c_[y[:, None] + rng.normal(size=(n, 10)), context[:, None] + 0.5 * rng.normal(size=(n, 10))]
    return pd.DataFrame(X), y, context


def test_environments_or_a_batch_expose_a_background():
    (X, y, context), (X_new, y_new, _) = backgrounds(2000, 0.85, 0), backgrounds(2000, 0.15, 1)
    plain = 1 - LogisticRegression().fit(X, y).score(X_new, y_new)
    assert 1 - StableClassifier().fit(X, y, environment=context).score(X_new, y_new) < plain / 2
    assert 1 - StableClassifier().fit(X, y).adapt(X_new).score(X_new, y_new) < plain / 2


def test_columns_that_vouch_for_each_other_share_the_cost_of_their_break():
    (X, y, _), (X_new, _, _) = backgrounds(2000, 0.85, 0), backgrounds(2000, 0.15, 1)
    report = StableClassifier().fit(X, y).check(X_new)
    assert set(report.index[report["matters"]]) == set(range(10, 20))


def test_naming_every_column_unstable_leaves_the_class_shares():
    X, y, _ = datasets.make_five_features(500, random_state=0)
    model = StableClassifier(robustness=1, unstable=list(X)).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], np.mean(y))


@pytest.mark.parametrize(
    "estimator",
    [LinearSVC(), KNeighborsClassifier(25), make_pipeline(StandardScaler(), LogisticRegression())],
)
def test_any_classifier_can_be_the_learner(estimator):
    X, y, _ = datasets.make_five_features(2000, random_state=0)
    model = StableClassifier(estimator, robustness=1).fit(X, y)
    assert model.trusted_ == ["cause_1", "cause_2"]
    assert model.score(shifts.cut_loose(X, X.columns.difference(model.trusted_), random_state=0), y) > 0.88


@pytest.mark.parametrize("robustness", [-0.1, 1.5, float("nan")])
def test_bad_robustness_is_refused_even_after_fit(lucas, robustness):
    with pytest.raises(ValueError, match="robustness"):
        at(lucas, robustness).predict(datasets.make_lucas(5, random_state=0).X)


def test_the_seed_decides_the_model():
    X, y, _ = datasets.make_five_features(400, random_state=0)
    first, again, other = (StableClassifier(random_state=s).fit(X, y).predict_proba(X) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_environment_may_be_named_and_is_then_no_feature():
    X, y, _ = datasets.make_lucas(1500, random_state=0)
    site = np.arange(len(y)) % 3
    by_values = StableClassifier().fit(X, y, environment=site)
    by_name = StableClassifier().fit(X.assign(site=site), y, environment="site")
    pd.testing.assert_frame_equal(by_name.roles_, by_values.roles_)
    np.testing.assert_array_equal(by_name.predict_proba(X.assign(site=9)), by_values.predict_proba(X))
    with pytest.raises(ValueError, match="no column names"):
        StableClassifier().fit(X.to_numpy(), y, environment="site")


def test_a_refit_that_fails_leaves_no_mixture_of_two_models():
    X, y, _ = datasets.make_lucas(500, random_state=0)
    model = StableClassifier(unstable=["Coughing"]).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, 0 * y)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    renamed = X.rename(columns={"Coughing": "Cough"}).iloc[:, ::-1]
    with pytest.raises(ValueError, match="no column 'Coughing'"):
        model.fit(renamed, y)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict_proba(renamed)


def test_many_versions_of_a_table_are_never_held_at_once(monkeypatch):
    monkeypatch.setattr(importance, "BATCH_CELLS", 30)
    tables, heights = np.arange(7 * 12.0).reshape(7, 4, 3), []

    def predict(X):
        heights.append(len(X))
        return X[:, :2]

    np.testing.assert_array_equal(importance.predict_each(predict, tables), tables[..., :2])
    assert heights == [12, 12, 4]
