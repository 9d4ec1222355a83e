import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.metrics import r2_score
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.utils.estimator_checks import parametrize_with_checks

from stablelearn import (
    BalancedRegressor,
    LeakageWarning,
    StableLearnWarning,
    StableRegressor,
    discover_roles,
    load,
    save,
)
from stablelearn._core.losses import SquaredLoss
from stablelearn.datasets import make_signal_selection
from tests.helpers import rents

pytestmark = pytest.mark.filterwarnings("ignore:The weights")
both = pytest.mark.parametrize("model", [StableRegressor(), BalancedRegressor()], ids=["stable", "balanced"])


X, y = rents(3000, 0)
X_new, y_new = rents(3000, 1)


@pytest.fixture(scope="module")
def _fitted():
    return StableRegressor().fit(X, y)


@pytest.fixture
def stable(_fitted):
    return _fitted._adapted_as(None)


def cover(ends, labels):
    return np.mean((ends[:, 0] <= labels) & (labels <= ends[:, 1]))


def _differences(model):
    if isinstance(model, BalancedRegressor):
        return {}
    reason = "Folds are drawn by row, so a weight is not the same as a repeat."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([StableRegressor(), BalancedRegressor()], expected_failed_checks=_differences)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_without_balancing_it_is_an_elastic_net():
    numbers = X.drop(columns="town").to_numpy()
    ours = BalancedRegressor(balance_penalty=0, l1_penalty=3, l2_penalty=0.05, tol=1e-6).fit(numbers, y)
    theirs = ElasticNet(3.1, l1_ratio=3 / 3.1, tol=1e-12, max_iter=10**5).fit(numbers, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert_allclose(ours.predict(numbers), theirs.predict(numbers), atol=1e-2)
    assert ours.score(numbers, y) == pytest.approx(r2_score(y, ours.predict(numbers)))


def test_sparse_and_partitioned_rows_give_the_same_model():
    numbers, labels = X.drop(columns="town").to_numpy(), y.to_numpy()
    expected = BalancedRegressor().fit(numbers, labels).predict(numbers)
    lazy = da.from_array(numbers, chunks=(700, -1))
    on_dask = BalancedRegressor().fit(lazy, da.from_array(labels, chunks=500))
    assert_allclose(on_dask.predict(lazy).compute(), expected, atol=0.1)
    assert_allclose(
        BalancedRegressor().fit(sparse.csr_array(numbers), labels).predict(numbers), expected, atol=1
    )


@both
def test_predictions_follow_the_labels_units(model):
    plain = clone(model).fit(X[:600], y[:600]).predict(X_new)
    rescaled = clone(model).fit(X[:600], 1e-6 * y[:600] + 5).predict(X_new)
    assert_allclose((rescaled - 5) * 1e6, plain, atol=0.1)


@both
def test_one_wild_label_is_named_and_does_little(model):
    with pytest.warns(StableLearnWarning, match="1 of 600, such as 99,999"):
        wild = clone(model).fit(X[:600], np.r_[99_999, y[1:600]])
    assert rmse(y_new, wild.predict(X_new)) < 1.1 * rmse(
        y_new, clone(model).fit(X[:600], y[:600]).predict(X_new)
    )


def test_a_copy_of_the_label_is_named():
    with pytest.warns(LeakageWarning, match="'yearly' copies the label"):
        BalancedRegressor().fit(X.assign(yearly=(12 * y).round()), y)


def test_a_long_tail_is_not_followed_past_the_training_rows():
    skewed, skewed_new = (rows.assign(age=np.exp(2.5 * rows["age"])) for rows in (X[:600], X_new))
    assert rmse(y_new, StableRegressor().fit(skewed, y[:600]).predict(skewed_new)) < 55


@both
def test_labels_must_be_numbers(model):
    with pytest.raises(ValueError, match="row 3 is 'about 9'"):
        clone(model).fit(X[:4], [1, 2, "about 9", 4])


@both
def test_contributions_add_up_and_a_saved_model_is_the_same(model, tmp_path):
    batch, labels = rents(1000, 2, link=-1)
    fitted = clone(model).fit(X[:1000], y[:1000]).adapt(batch, labels)
    parts = fitted.explain(batch[:50])
    assert_allclose(parts.sum(axis=1) + parts.attrs["constant"], fitted.predict(batch[:50]))
    save(fitted, tmp_path / "model")
    again = load(tmp_path / "model")
    assert_allclose(again.predict(batch), fitted.predict(batch))
    assert again.expected_scores(batch) == fitted.expected_scores(batch)


def test_balancing_beats_ridge_when_selection_reverses():
    train, test = (
        make_signal_selection(bias_rate=rate, correlation=0.9, random_state=0)[:2] for rate in (2.5, -3)
    )
    errors = [rmse(test[1], model.fit(*train).predict(test[0])) for model in (BalancedRegressor(), Ridge())]
    assert errors[0] < errors[1]


def test_roles_of_a_quantity(stable):
    expected = {"area": "cause", "age": "cause", "town": "cause", "deposit": "effect", "noise": "irrelevant"}
    assert stable.roles_["role"].drop("fee").to_dict() == expected
    assert discover_roles(X, y).equals(stable.roles_)
    assert rmse(y_new, stable.set_params(robustness=1).predict(X_new.assign(deposit=0))) < 64


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_causes_that_move_together_are_told_from_a_biased_column(correlation):
    train, test = (
        make_signal_selection(bias_rate=r, correlation=correlation, random_state=0) for r in (2.5, -3)
    )
    model, causes = StableRegressor(robustness=1).fit(*train[:2]), train.roles.index[train.roles == "cause"]
    told = StableRegressor(robustness=0).fit(train.X[causes], train.y)
    assert rmse(test.y, model.predict(test.X)) < 1.1 * rmse(test.y, told.predict(test.X))


def test_a_trend_goes_on_past_the_training_rows():
    model = StableRegressor().fit(X[["area", "age"]], y)
    far = model.predict(pd.DataFrame({"area": [70, 170], "age": 0}))
    assert far[1] - far[0] == pytest.approx(1000, rel=0.07)


@pytest.mark.parametrize("robustness", [0, 0.4, 0.5, 1])
def test_intervals_cover_their_share(stable, robustness):
    stable.set_params(robustness=robustness)
    assert cover(stable.predict_interval(X_new), y_new) == pytest.approx(0.9, abs=0.025)
    assert cover(stable.predict_interval(X_new, 0.5), y_new) == pytest.approx(0.5, abs=0.04)


def test_intervals_of_a_skewed_label_widen_as_it_grows():
    causes = ["area", "age", "town"]
    model, labels = StableRegressor().fit(X[causes], np.exp(y / 150)), np.exp(y_new / 150)
    ends, is_high = model.predict_interval(X_new), X_new["area"] > 80
    assert cover(ends[is_high], labels[is_high]) == pytest.approx(0.9, abs=0.06)
    assert cover(ends[~is_high], labels[~is_high]) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("link", "best"), [(0, 46), (-0.6, 43)])
@pytest.mark.filterwarnings("ignore:The expected scores")
def test_a_changed_link_is_found_and_followed(stable, link, best):
    batch, labels = rents(3000, 2, link)
    assert stable.check(batch).query("matters").index.tolist() == ["deposit"]
    for model in (stable, stable._adapted_as(None).adapt(batch)):
        error = rmse(labels, model.predict(batch))
        assert model.expected_scores(batch)["rmse"] == pytest.approx(error, rel=0.12)
    assert error < best
    assert cover(model.predict_interval(batch), labels) == pytest.approx(0.9, abs=0.04)


def test_a_move_of_the_label_itself_shows_in_its_effects(stable):
    batch, labels = rents(3000, 2, raised=0.7)
    assert "own rate seems to have moved" in stable.adapt(batch).adaptation_.summary
    assert abs(np.mean(stable.predict(batch) - labels)) < 15


def test_new_labels_correct_a_changed_effect():
    model, changed = StableRegressor().fit(X[["area", "age", "town"]], y), y_new + 140 * X_new["age"]
    model.adapt(X_new, changed.where(np.arange(3000) < 100))
    assert rmse(changed, model.predict(X_new)) < 70
    assert cover(model.predict_interval(X_new), changed) == pytest.approx(0.9, abs=0.05)


def test_own_learner_and_environments():
    model = StableRegressor(Ridge()).fit(X, y, environment=np.arange(3000) % 3)
    assert rmse(y_new, model.predict(X_new, manipulated=["deposit", "fee"])) < 63


def test_the_independence_ratio_is_its_integral():
    def ratio(label):
        return stats.norm.pdf(label, 0.8, 0.4) / stats.norm.pdf(label, -0.3, 0.7) * stats.norm.pdf(label, 0.1)

    ours = SquaredLoss(0.16).independence_ratio(
        *np.array([[[0.8]], [[-0.3]]]), np.array([0.1]), SquaredLoss(0.49)
    )
    assert ours.item() == pytest.approx(integrate.quad(ratio, -8, 8)[0])
