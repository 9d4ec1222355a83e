"""Ordinary inputs that classifiers often get wrong, tried on every one of ours."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stablelearn import (
    CRLRClassifier,
    CRLVQClassifier,
    StableClassifier,
    TwoStepClassifier,
    balancing_weights,
    discover_roles,
)
from stablelearn._core.exceptions import LeakageWarning

pytestmark = pytest.mark.filterwarnings("ignore::stablelearn._core.exceptions.StableLearnWarning")

N = 600
MODELS = {
    "stable": lambda: StableClassifier(random_state=0),
    "crlr": CRLRClassifier,
    "crlvq": lambda: CRLVQClassifier(random_state=0),
    "matrix": lambda: CRLVQClassifier(metric="matrix"),
    "two-step": TwoStepClassifier,
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


def draw(n_rows=N, seed=0):
    """Three independent causes, of three types, and a noise column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "dose": rng.normal(size=n_rows),
            "smoker": rng.integers(2, size=n_rows),
            "town": rng.choice(["Ayr", "Bath", "Cork"], n_rows, p=[0.5, 0.3, 0.2]),
            "noise": rng.normal(size=n_rows),
        }
    )
    signal = 2 * X["dose"] + 3 * X["smoker"] + 2 * (X["town"] == "Ayr") - 2.5
    return X, (signal + rng.logistic(size=n_rows) / 2 > 0).to_numpy(int)


def chances(model, X):
    result = model.predict_proba(X)
    assert result.shape == (len(X), len(model.classes_))
    assert (result >= 0).all()
    np.testing.assert_allclose(result.sum(axis=1), 1, atol=1e-6)
    return result


def fresh_auc(model, change, n_rows=N):
    """Fit on one changed table, and score on another."""
    (X, y), (new_X, new_y) = draw(n_rows), draw(seed=1)
    return roc_auc_score(new_y, chances(model.fit(change(X), y), change(new_X))[:, 1])


def test_mixed_types_fit_as_they_are_and_results_are_per_source_column(model):
    def mixed(X):
        day = pd.Timestamp("2024-06-01") + pd.to_timedelta((30 * X["dose"]).round(), "D")
        return X.assign(dose=day, smoker=X["smoker"].astype(bool))

    assert fresh_auc(model, mixed) > 0.85
    assert set(model.importances_.index) == {"dose", "smoker", "town", "noise"}
    assert model.importances_["dose"] > model.importances_["noise"]


def test_a_polars_frame_gives_what_a_pandas_frame_does(model):
    X, y = draw()
    same = pl.DataFrame(X.to_dict("list"))
    np.testing.assert_allclose(chances(model.fit(same, y), same), chances(model.fit(X, y), X), atol=1e-6)


def test_gaps_and_an_empty_column_lose_no_row(model):
    def with_gaps(X):
        return X.mask(np.random.default_rng(0).random(X.shape) < 0.1).assign(empty=np.nan)

    assert fresh_auc(model, with_gaps) > 0.8


def test_a_gap_or_a_category_first_seen_at_prediction_leaves_the_other_columns_working(model):
    X, y = draw()
    new = X.assign(town="Derry", smoker=np.nan, noise=None)
    assert roc_auc_score(y, chances(model.fit(X, y), new)[:, 1]) > 0.75


def test_ids_are_left_out_and_named(model):
    X, y = draw()
    # Sorted by label, a running number would predict perfectly.
    X, y = X.iloc[np.argsort(y)], np.sort(y)
    with_ids = X.assign(row=np.arange(1, N + 1), ticket=[f"T-{7919 * i % 10007:05d}" for i in range(N)])
    model.fit(with_ids, y)
    assert set(model.schema_.left_out) == {"row", "ticket"}
    np.testing.assert_array_equal(
        chances(model, with_ids), chances(model, with_ids.assign(row=0, ticket="x"))
    )


def test_a_category_of_500_levels_is_usable(model):
    rng = np.random.default_rng(0)
    shop = rng.permutation(np.arange(8000) % 500)
    y = (rng.random(8000) < np.where(rng.random(500) < 0.5, 0.9, 0.1)[shop]).astype(int)
    X = pd.DataFrame({"shop": [f"shop {i}" for i in shop], "noise": rng.normal(size=8000)})
    assert roc_auc_score(y[6000:], chances(model.fit(X[:6000], y[:6000]), X[6000:])[:, 1]) > 0.75


def test_a_constant_column_is_ignored_and_one_constant_in_a_class_does_no_harm(model):
    X, y = draw()
    X = X.assign(flat=7.0, sparse_flag=y * (X["noise"] > 1.5))
    np.testing.assert_array_equal(chances(model.fit(X, y), X), chances(model, X.assign(flat=-3.0)))
    assert roc_auc_score(y, chances(model, X)[:, 1]) > 0.85


def test_a_constant_column_gets_no_role():
    X, y = draw()
    assert discover_roles(X.assign(flat=7.0), y).loc["flat", "role"] == "irrelevant"


def test_redundant_columns_fit(model):
    def redundant(X):
        return X.assign(twin=X["dose"], total=X["dose"] + X["noise"]).join(pd.get_dummies(X["town"]))

    assert fresh_auc(model, redundant) > 0.85


def test_a_duplicated_cause_is_still_a_cause():
    X, y = draw(3000)
    assert discover_roles(X.assign(twin=X["dose"]), y)["role"][["dose", "twin"]].tolist() == ["cause"] * 2


def test_a_single_column_gives_a_usable_model(model):
    assert fresh_auc(model, lambda X: X[["dose"]]) > 0.8


def test_30_rows_give_a_usable_model(model):
    assert fresh_auc(model, lambda X: X, n_rows=30) > 0.7


def test_more_columns_than_rows_give_a_usable_model(model):
    def widened(X):
        return X.join(pd.DataFrame(np.random.default_rng(len(X)).normal(size=(len(X), 120))).add_prefix("n"))

    assert fresh_auc(model, widened, n_rows=100) > 0.65


def test_roles_are_undecided_when_the_data_cannot_tell():
    X, y = draw()
    assert discover_roles(X[["dose"]], y)["role"].tolist() == ["undecided"]
    few = discover_roles(*draw(30))["role"]
    assert few["dose"] == "undecided"
    assert not few.isin(["cause", "effect"]).any()


RECODINGS = {
    "flipped": lambda X: X.assign(smoker=1 - X["smoker"]),
    "signs": lambda X: X.assign(smoker=2 * X["smoker"] - 1),
    "words": lambda X: X.assign(smoker=np.where(X["smoker"], "yes", "no")),
    "rescaled": lambda X: X.assign(dose=1e6 * X["dose"]),
    "reordered": lambda X: X[["town", "noise", "smoker", "dose"]],
}


@pytest.mark.parametrize("recoding", RECODINGS)
def test_recoding_or_reordering_columns_changes_no_prediction(model, recoding):
    (X, y), (new, _), recode = draw(), draw(seed=1), RECODINGS[recoding]
    expected = chances(model.fit(X, y), new)
    np.testing.assert_allclose(chances(model.fit(recode(X), y), recode(new)), expected, atol=2e-3)


def test_columns_are_matched_by_name_at_prediction(model):
    X, y = draw()
    shuffled = X[X.columns[::-1]].assign(extra="anything")
    np.testing.assert_array_equal(chances(model.fit(X, y), shuffled), chances(model, X))


def test_a_lost_column_or_a_bad_cell_is_named_at_prediction(model):
    X, y = draw()
    model.fit(X, y)
    with pytest.raises(ValueError, match="smoker"):
        model.predict(X.drop(columns="smoker"))
    typed = X.astype({"dose": object})
    typed.loc[13, "dose"] = "about 300"
    with pytest.raises(ValueError, match=r"'dose'.* row 13 .*'about 300'"):
        model.predict(typed)


@pytest.mark.parametrize("names", [["yes", "no"], [9, 3, 7]])
def test_probabilities_follow_the_classes(model, names):
    X, _ = draw()
    y = np.array(names)[pd.qcut(X["dose"], len(names), labels=False)]
    model.fit(X, y)
    assert model.classes_.tolist() == sorted(names)
    np.testing.assert_array_equal(model.classes_[chances(model, X).argmax(axis=1)], model.predict(X))
    assert model.score(X, y) > 0.8


def test_a_class_of_one_row_is_kept(model):
    X, y = draw()
    y[0] = 2
    assert model.fit(X, y).classes_.tolist() == [0, 1, 2]
    assert chances(model, X)[0, 2] > 0
    assert model.score(X, y) > 0.75


def test_one_positive_in_a_thousand_keeps_its_weight(model):
    X, _ = draw(10_000)
    y = X["dose"].rank(ascending=False).le(10).to_numpy(int)
    chance = chances(model.fit(X, y), X)[:, 1]
    assert roc_auc_score(y, chance) > 0.95
    assert 0.0003 < chance.mean() < 0.003


@pytest.mark.parametrize(
    "labels, cause",
    [
        (np.ones(N), "one class"),
        (np.r_[np.arange(N - 1) % 2, np.nan], "missing"),
        (np.array([*["a", "b"] * (N // 2 - 1), "a", None]), "missing"),
        (np.linspace(0, 1, N), "continuous"),
    ],
)
def test_an_unusable_target_is_refused_with_its_cause(model, labels, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(draw()[0], labels)


def test_a_column_equal_to_the_label_is_named_as_leakage(model):
    X, y = draw()
    X = X.assign(outcome=np.where(y, "ill", "well"))
    with pytest.warns(LeakageWarning, match="'outcome'"):
        model.fit(X, y)
    assert np.isfinite(chances(model, X)).all()
    assert np.isfinite(model.importances_).all()


def test_a_status_that_determines_the_label_is_leakage_and_a_strong_predictor_is_not():
    X, y = draw()
    status = np.where(y, np.where(np.arange(N) % 2, "cancelled", "no show"), "stayed")
    with pytest.warns(LeakageWarning, match="'status' determines"):
        CRLRClassifier().fit(X.assign(status=status), y)
    with warnings.catch_warnings(action="error", category=LeakageWarning):
        CRLRClassifier().fit(X.assign(status=np.r_[status[:20][::-1], status[20:]]), y)


def test_what_is_not_a_table_or_not_labels_is_told_how_to_become_one():
    X, y = draw()
    model = CRLRClassifier().fit(X, y)
    with pytest.raises(ValueError, match=r"\.collect\(\)"):
        model.predict(pl.LazyFrame({"a": [1]}))
    with pytest.raises(ValueError, match=r"pass X\['ill'\]"):
        model.fit(X.assign(ill=y), "ill")
    with pytest.raises(ValueError, match="Did you mean 'Cancelled\\?'"):
        discover_roles(X.assign(**{"Cancelled?": 0}), y, unstable="canceled")


def test_a_correlated_pair_is_balanced_alike_at_any_size():
    def balanced(n_rows):
        first = np.arange(n_rows) % 2
        pair = np.c_[first, first ^ (np.arange(n_rows) // 2 % 5 == 0)]
        weights = balancing_weights(pair)
        covariance = np.cov(pair.T, aweights=weights)
        return covariance[0, 1] / covariance[0, 0], weights.sum() ** 2 / (weights @ weights) / n_rows

    small, large = balanced(100), balanced(100_000)
    assert small == pytest.approx(large, abs=0.05)
    assert large[0] < 0.3  # from 0.6
    assert 0.3 < large[1] < 0.95


def test_an_iteration_limit_of_one_warns():
    with pytest.warns(ConvergenceWarning):
        CRLRClassifier(max_iter=1).fit(*draw())


def test_weights_reach_the_last_step_of_a_pipeline():
    X, y = draw()
    X = X.drop(columns="town")
    stable = StableClassifier(make_pipeline(StandardScaler(), LogisticRegression()), random_state=0)
    plain = chances(stable.fit(X, y), X)[:, 1].mean()
    assert chances(stable.fit(X, y, sample_weight=1 + 19 * y), X)[:, 1].mean() > plain + 0.1


def test_a_learner_that_takes_no_weights_is_never_silently_unweighted():
    X, y = draw()
    stable = StableClassifier(KNeighborsClassifier(), random_state=0)
    assert stable.fit(X, y).score(X, y) > 0.8
    with pytest.raises(ValueError, match="weight"):
        stable.fit(X, y, sample_weight=1 + y)


@pytest.mark.parametrize(
    "solver", [CRLVQClassifier(prototypes_per_class=2, random_state=0), StableClassifier(random_state=0)]
)
def test_four_cluster_xor_is_solved(solver):
    rng = np.random.default_rng(0)
    corners = rng.integers(2, size=(2 * N, 2))
    X, y = corners + rng.normal(0, 0.12, corners.shape), corners[:, 0] ^ corners[:, 1]
    assert solver.fit(X[:N], y[:N]).score(X[N:], y[N:]) > 0.97


def test_odd_names_and_values_are_only_text(model):
    names = {"dose": "<script>$x$", "smoker": '=a"b[red]', "town": "{a: 1},\n"}
    assert (
        fresh_auc(model, lambda X: X.replace({"town": {"Ayr": "=1+1", "Bath": "<b>"}}).rename(columns=names))
        > 0.85
    )
    assert set(names.values()) <= set(model.importances_.index)
