import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.tree import DecisionTreeClassifier

from stablelearn import shifts

N = 20_000
KINDS = {
    "pandas": lambda cells: pd.DataFrame(cells, columns=list("abc"), index=np.arange(len(cells))[::-1] // 2),
    "polars": lambda cells: pl.DataFrame(cells, schema=list("abc")),
    "array": lambda cells: cells.copy(),
    "sparse": sparse.csr_array,
}


def cells_of(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)


@pytest.fixture
def coins():
    rng = np.random.default_rng(0)
    return rng.integers(2, size=(N, 3)), rng.integers(2, size=N)


@pytest.fixture(params=KINDS)
def table(request, coins):
    """The coins as each kind of table, and the name of the middle column."""
    X = KINDS[request.param](coins[0])
    return X, "b" if hasattr(X, "columns") else 1


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.85])
def test_selection_on_an_independent_column_makes_it_agree_at_the_rate(table, coins, rate):
    X, column = table
    kept, y = shifts.select_on_label(X, coins[1], column, rate, random_state=0)
    assert type(kept) is type(X)
    assert np.mean(cells_of(kept)[:, 1] == y) == pytest.approx(rate, abs=0.015)
    assert np.mean(cells_of(kept)[:, 0] == y) == pytest.approx(0.5, abs=0.015)
    assert len(y) / N == pytest.approx(0.5 / max(rate, 1 - rate), abs=0.015)


def test_selection_on_two_columns_biases_both(coins):
    X, y = shifts.select_on_label(*coins, [0, 2], 0.8, random_state=0)
    assert (y[:, None] == X).mean(axis=0) == pytest.approx([0.8, 0.5, 0.8], abs=0.02)


def test_exact_selection_reverses_an_existing_link_and_keeps_class_shares():
    rng = np.random.default_rng(0)
    y = rng.random(5 * N) < 0.2
    X = ((rng.random(5 * N) < 0.8) == y)[:, None]
    X, y = shifts.select_on_label(X, y, 0, 0.3, exact=True, random_state=0)
    assert y.mean() == pytest.approx(0.2, abs=0.01)
    assert [X[y, 0].mean(), X[~y, 0].mean()] == pytest.approx([0.3, 0.7], abs=0.02)


@pytest.mark.parametrize("low, high", [("no", "yes"), ("9,5", "10,5"), (False, True), (-1e6, 1e6)])
def test_selection_keeps_the_same_rows_however_the_column_is_spelled(coins, low, high):
    cells, y = coins
    labels = pd.Series(np.where(y, "yes", "no"))
    spelled = pd.DataFrame({"v": np.where(cells[:, 0], high, low)})
    kept, kept_labels = shifts.select_on_label(spelled, labels, "v", 0.9, random_state=0)
    clean, _ = shifts.select_on_label(pd.DataFrame({"v": cells[:, 0]}), y, "v", 0.9, random_state=0)
    assert kept.index.equals(clean.index)
    assert kept_labels.index.equals(clean.index)


def test_selection_on_features_moves_the_columns_and_not_the_labels_rule(coins):
    X = coins[0]
    y = np.random.default_rng(1).random(N) < np.where(X[:, 0], 0.9, 0.3)
    moved, labels = shifts.select_on_features(X, y, 0, 0.8, random_state=0)
    assert moved[:, 0].mean() == pytest.approx(0.8, abs=0.015)
    assert [labels[moved[:, 0] == v].mean() for v in (0, 1)] == pytest.approx([0.3, 0.9], abs=0.03)
    tied, _ = shifts.select_on_features(X, y, 1, 0.8, against=0, random_state=0)
    assert np.mean(tied[:, 0] == tied[:, 1]) == pytest.approx(0.8, abs=0.015)


def test_interventions_change_one_column_of_a_copy(table, coins):
    X, column = table
    cut, fixed, lost = (
        shifts.cut_loose(X, column, random_state=0),
        shifts.set_column(X, column, 0.5),
        shifts.go_missing(X, column),
    )
    for changed in (cut, fixed, lost):
        assert type(changed) is type(X)
        np.testing.assert_array_equal(cells_of(changed)[:, [0, 2]], coins[0][:, [0, 2]])
    np.testing.assert_array_equal(cells_of(X), coins[0])
    assert cells_of(cut)[:, 1].sum() == coins[0][:, 1].sum()
    assert np.mean(cells_of(cut)[:, 1] == coins[0][:, 1]) == pytest.approx(0.5, abs=0.015)
    np.testing.assert_array_equal(cells_of(fixed)[:, 1], 0.5)
    np.testing.assert_array_equal(cells_of(lost)[:, 1], 0 if sparse.issparse(X) else np.nan)


def test_columns_cut_together_are_cut_from_each_other(coins):
    twins = coins[0][:, [0, 0]]
    cut = shifts.cut_loose(twins, [0, 1], random_state=0)
    assert np.mean(cut[:, 0] == cut[:, 1]) == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize(
    "values", [["a", "b"], pd.Categorical(["a", "b"]), [True, False], pd.to_datetime(["2020", "2021"])]
)
def test_any_kind_of_column_can_be_set_or_lost(values):
    X = pd.DataFrame({"v": values, "other": [1, 2]})
    assert shifts.go_missing(X, "v")["v"].isna().all()
    assert shifts.set_column(X, "v", "new")["v"].tolist() == ["new", "new"]
    assert shifts.set_column(X, "v", values[1])["v"].dtype == X["v"].dtype


def test_mistakes_are_named(coins):
    X = pd.DataFrame({"flat": 1, "coin": coins[0][:, 0]})
    with pytest.raises(ValueError, match="no column 'con'"):
        shifts.cut_loose(X, "con")
    with pytest.raises(ValueError, match="'flat': it is constant"):
        shifts.select_on_label(X, coins[1], "flat", 0.8)
    with pytest.raises(ValueError, match="rate == 80, must be <= 1"):
        shifts.select_on_features(X, coins[1], "coin", 80)
    with pytest.raises(ValueError, match="two or more"):
        shifts.HoldOutEnvironments(["a", "a"]).get_n_splits()


def test_holding_out_each_environment_agrees_with_scikit_learn():
    groups = np.random.default_rng(0).choice(list("abcd"), 50)
    ours, theirs = (
        sorted((train.tolist(), test.tolist()) for train, test in splitter.split(groups, groups=groups))
        for splitter in (shifts.HoldOutEnvironments(), LeaveOneGroupOut())
    )
    assert ours == theirs


def test_many_environments_share_folds_and_small_or_unnamed_ones_are_only_trained_on():
    environment = np.repeat(np.array([*"abcdef", None], dtype=object), [9, 8, 7, 6, 5, 1, 3])
    folds = list(shifts.HoldOutEnvironments(environment, max_splits=2, min_rows=2).split(environment))
    assert [set(environment[test]) for _, test in folds] == [set("ade"), set("bc")]
    assert all(len(train) + len(test) == len(environment) for train, test in folds)


def test_a_search_over_held_out_environments_prefers_the_model_that_travels():
    rng = np.random.default_rng(0)
    site, cause = rng.integers(2, size=2000), rng.integers(2, size=2000)
    y = (rng.random(2000) < 0.8) == cause
    # Within a site the second column gives the label away, and its meaning flips between the sites.
    X = np.c_[cause, y ^ site]
    grid = {"min_impurity_decrease": [0, 1]}
    random, by_site = (
        GridSearchCV(DecisionTreeClassifier(), grid, cv=cv)
        .fit(np.c_[X, site], y)
        .cv_results_["mean_test_score"]
        for cv in (3, shifts.HoldOutEnvironments(site))
    )
    assert random[0] > random[1]
    assert by_site[0] < by_site[1]
