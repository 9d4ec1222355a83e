import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from stablelearn import LeakageWarning, datasets, discover_roles
from stablelearn._roles import findings, graphs, purer_class
from stablelearn._roles.curves import interpolate
from stablelearn._roles.fitted_step import Places
from stablelearn._roles.variates import Variates


def named(roles, role):
    return set(roles.index[roles["role"] == role])


def random_blocks(widths, seed):
    starts = np.r_[0, np.cumsum(widths)]
    rng = np.random.default_rng(seed)
    mixing = np.eye(starts[-1]) + 0.3 * rng.normal(size=(starts[-1], starts[-1]))
    return np.corrcoef(rng.normal(size=(200, starts[-1])) @ mixing, rowvar=False), starts


def log_determinant(C, starts, nodes):
    at = [k for node in nodes for k in range(starts[node], starts[node + 1])]
    return np.linalg.slogdet(C[np.ix_(at, at)])[1]


def test_subset_log_determinants_equal_numpy():
    C, starts = random_blocks([1, 3, 2, 1, 2], 0)
    expected = [log_determinant(C, starts, [a for a in range(5) if mask >> a & 1]) for mask in range(32)]
    np.testing.assert_allclose(graphs.subset_log_determinants(C, starts), expected, atol=1e-9)


def test_forward_selection_gains_are_gains_in_likelihood():
    C, starts = random_blocks([2, 1, 3, 1], 1)
    gains = graphs.predictors(C, starts, 0, 1000.0, 0.0, 3)
    shared = sum(log_determinant(C, starts, part) for part in ([0], [1, 2, 3])) - np.linalg.slogdet(C)[1]
    assert gains.sum() == pytest.approx(500 * shared)


@pytest.mark.parametrize("seed", range(3))
def test_drawn_graphs_follow_a_sum_over_all_orders(seed):
    widths, n, penalty = np.array([1, 2, 1, 1]), 40.0, 1.0
    C, starts = random_blocks(widths, seed)

    def score(node, parents):
        fit = log_determinant(C, starts, (node, *parents)) - log_determinant(C, starts, parents)
        return -n / 2 * fit - penalty * widths[node] * widths[list(parents)].sum()

    edges, total = np.zeros((4, 4)), 0
    for order in itertools.permutations(range(4)):
        graph, log_odds = np.zeros((4, 4)), 0
        for position, node in enumerate(order):
            subsets = [s for k in range(4) for s in itertools.combinations(order[:position], k)]
            best = max(subsets, key=lambda parents, node=node: score(node, parents))
            graph[list(best), node] = 1
            log_odds += score(node, best)
        edges, total = edges + np.exp(log_odds) * graph, total + np.exp(log_odds)

    table = graphs.best_scores(
        graphs.subset_log_determinants(C, starts), starts, n, penalty, np.zeros((4, 4))
    )
    drawn = graphs.best_parents(
        table, graphs.draw_orders(table, np.random.default_rng(0).random((20_000, 4)))
    )
    np.testing.assert_allclose(graphs.edges_and_paths(drawn)[0], edges / total, atol=0.015)


def test_paths_are_the_closure_of_edges():
    chain = np.array([[0b100, 0b001, 0b000]], dtype=np.int32)  # 2 -> 0 -> 1
    assert graphs.edges_and_paths(chain)[1].tolist() == [[0, 1, 0], [0, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize("seed", range(3))
def test_lucas_roles(seed):
    X, y, _ = datasets.make_lucas(9000, random_state=seed)
    roles = discover_roles(X, y)
    assert named(roles, "cause") == {"Smoking", "Genetics"}
    assert {"Coughing", "Fatigue"} <= named(roles, "effect") <= {"Coughing", "Fatigue", "Car_Accident"}
    assert roles.loc["Yellow_Fingers", "role"] == "proxy"
    assert roles.loc["Born_an_Even_Day", "role"] == "irrelevant"


@pytest.mark.parametrize(
    "make", [datasets.make_five_features, datasets.make_label_selection, datasets.make_feature_selection]
)
def test_no_sure_call_contradicts_the_truth_and_the_biased_columns_are_found(make):
    X, y, truth = make(4000, random_state=0)
    roles, truth = discover_roles(X, y), pd.Series(truth)
    sure = roles[roles["role"].isin(["cause", "effect"])]
    assert len(sure) >= 3
    assert (sure["role"] == truth[sure.index]).all()
    biased = truth.index[truth.isin(["effect", "proxy"])]
    assert all(roles.loc[name, truth[name]] > 0.9 for name in biased)


def mixed_table(n=4000):
    rng = np.random.default_rng(0)
    dose, region = rng.normal(size=n), rng.integers(5, size=n)
    y = np.digitize(dose + np.array([0, 1.5, -1, 0.5, -0.5])[region] + rng.normal(size=n), [-0.7, 0.7])
    symptom = np.where(rng.random(n) < 0.6, y, rng.integers(4, size=n))
    X = pd.DataFrame(
        {
            "dose": np.where(rng.random(n) < 0.1, np.nan, np.exp(3 * dose)),
            "region": np.array(list("nsewc"))[region],
            "symptom": np.array(["none", "mild", "bad", "odd"])[symptom],
            "noise": rng.normal(size=n),
            "constant": 1,
        }
    )
    return X, y


def test_mixed_types_gaps_and_three_classes():
    roles = discover_roles(*mixed_table())
    assert roles["role"].tolist() == ["cause", "cause", "effect", "irrelevant", "irrelevant"]
    assert "constant" in roles.loc["constant", "reason"]


def test_column_order_changes_nothing():
    X, y, _ = datasets.make_label_selection(1000, random_state=1)
    pd.testing.assert_frame_equal(discover_roles(X.iloc[:, ::-1], y).loc[X.columns], discover_roles(X, y))


def test_a_cause_whose_link_rises_and_falls_is_not_irrelevant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    roles = discover_roles(X, X[:, 0] ** 2 + X[:, 1] + rng.normal(size=3000) > 1)
    assert roles["role"].tolist() == ["cause", "cause", "irrelevant"]


def chain(n=3000, seed=0, flips=0.15):
    rng = np.random.default_rng(seed)
    before = rng.random(n) < 0.5
    y = before ^ (rng.random(n) < 0.2)
    return pd.DataFrame({"before": before, "after": y ^ (rng.random(n) < flips)}), y


def test_a_chain_is_undecided_until_a_hint_orients_it():
    X, y = chain()
    assert named(discover_roles(X, y), "undecided") == {"before", "after"}
    assert discover_roles(X, y, stable=["before"])["role"].tolist() == ["cause", "effect"]


def test_a_wrong_hint_settles_its_column_and_misleads_no_other():
    X, y, _ = datasets.make_lucas(3000, random_state=0)
    assert named(discover_roles(X, y, stable="Fatigue"), "cause") == {"Smoking", "Genetics", "Fatigue"}
    assert named(discover_roles(X, y, unstable=["Genetics"]), "cause") == {"Smoking"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stable": ["nope"]}, "no column 'nope'"),
        ({"stable": ["after"], "unstable": ["after"]}, "both stable and unstable"),
        ({"environment": np.zeros(3000)}, "two or more"),
        ({"environment": "nope"}, "no column 'nope'"),
        ({"environment": np.zeros(5)}, "3000 rows"),
    ],
)
def test_bad_hints_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        discover_roles(*chain(), **arguments)


def test_a_link_that_differs_between_environments_is_a_finding_of_its_own():
    (X1, y1), (X2, y2) = chain(flips=0.05), chain(seed=1, flips=0.35)
    roles = discover_roles(pd.concat([X1, X2]), np.r_[y1, y2], environment=np.repeat(["a", "b"], 3000))
    assert roles["varies"].tolist() == [False, True]
    assert "environments" in roles.loc["after", "reason"]


def test_an_environment_that_moves_a_cause_orients_the_chain():
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=4000)
    before = rng.normal(size=4000) + site
    y = before + rng.normal(size=4000) > 0.5
    X = pd.DataFrame({"before": before, "after": y + rng.normal(size=4000)})
    roles = discover_roles(X, y, environment=site)
    assert roles.loc["after", "role"] == "effect"
    assert roles.loc["before", "role"] in ("cause", "undecided")


def test_zero_weights_remove_rows():
    X, y, _ = datasets.make_lucas(6000, random_state=0)
    scrambled = np.r_[y[:3000], np.random.default_rng(0).permutation(y[3000:])]
    weighted = discover_roles(X, scrambled, sample_weight=np.repeat([1, 0], 3000))
    pd.testing.assert_frame_equal(weighted, discover_roles(X[:3000], y[:3000]), atol=0.02)


def test_wide_sparse_table_is_screened():
    rng = np.random.default_rng(0)
    core = rng.random((3000, 3)) < 0.3
    y = core.sum(axis=1) + rng.normal(0, 0.5, 3000) > 1
    echo = y ^ (rng.random(3000) < 0.1)
    X = sparse.hstack(
        [sparse.random_array((3000, 600), density=0.02, random_state=rng), np.c_[core, echo] * 1.0]
    )
    roles = discover_roles(X, y)
    assert named(roles, "cause") == {600, 601, 602}
    assert named(roles, "effect") == {603}


def test_shuffled_labels_give_no_sure_role():
    X, y, _ = datasets.make_lucas(2000, random_state=0)
    assert named(discover_roles(X, np.random.default_rng(0).permutation(y)), "irrelevant") == set(X.columns)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_curve_kernel_equals_numpys_interpolation(dtype):
    rng = np.random.default_rng(0)
    knots, heights = np.sort(rng.standard_cauchy(32) ** 3), np.sort(rng.normal(size=32))
    values = np.r_[rng.standard_cauchy(1200) ** 3, knots, np.nan, -1e30, 1e30].astype(dtype)
    expected = np.interp(values, knots, heights)
    interpolate(values, knots, heights)
    np.testing.assert_allclose(values, expected, atol=10 * np.finfo(dtype).eps)


def test_the_probabilities_add_up_and_a_named_role_is_the_likeliest():
    roles = discover_roles(*mixed_table())
    probabilities = roles[["cause", "effect", "proxy", "irrelevant"]]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.idxmax(axis=1).equals(roles["role"].rename(None))
    assert probabilities.max(axis=1).equals(roles["confidence"].rename(None))


def test_a_cause_whose_slope_differs_between_environments_is_no_effect():
    rng = np.random.default_rng(0)
    site, X = rng.integers(2, size=6000), rng.normal(size=(6000, 4))
    y = np.where(site, 2, 0.4) * X[:, 0] + X[:, 1:].sum(axis=1) + rng.normal(size=6000) > 0
    roles = discover_roles(X, y, environment=site)
    assert roles.loc[0, ["role", "varies"]].tolist() == ["cause", True]


def test_the_terms_of_a_selected_sum_are_not_taken_for_effects():
    X, y, truth = datasets.make_feature_selection(1000, random_state=0)
    assert discover_roles(X, y).loc[pd.Series(truth) == "cause", "effect"].max() < 0.15


def test_gains_given_other_columns_equal_those_of_least_squares():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 5)) @ (np.eye(5) + 0.4 * rng.normal(size=(5, 5)))
    rows -= rows.mean(axis=0)

    def left(columns):
        return np.linalg.lstsq(rows[:, columns], rows[:, 4])[1].item()

    gains, _ = Variates.of(np.cov(rows.T), np.arange(5), 500).given(np.array([0, 2]))
    lost, gained = left([2]) - left([0, 2]), left([0, 2]) - left([0, 1, 2])
    np.testing.assert_allclose(gains[:2], np.array([lost, gained]) / left([0, 2]), rtol=0.05)


def test_a_few_hundred_rows_dismiss_nothing():
    X, y, _ = datasets.make_feature_selection(300, bias_rate=2.5, random_state=0)
    assert not discover_roles(X, y)["role"].isin(["proxy", "irrelevant"]).any()


def test_a_column_that_gives_the_label_away_is_an_effect_and_hides_no_cause():
    X, y, _ = datasets.make_lucas(5000, random_state=0)
    X["status"] = np.where(y == 1, "treated", np.where(X["Anxiety"] == 1, "advised", "discharged"))
    with pytest.warns(LeakageWarning):
        roles = discover_roles(X, y)
    assert roles.loc["status", "role"] == "effect" and "gives the label away" in roles.loc["status", "reason"]
    assert named(roles, "cause") == {"Smoking", "Genetics"}


def test_a_column_with_the_sources_of_a_stand_in_is_doubted_too():
    # Columns 0 and 1 are the sources of 2, a likely stand-in, and of 3. Column 4 follows from only one.
    path = np.zeros((5, 5))
    path[0, 2:], path[1, 2:4] = 1, 1
    stand_in = np.array([0, 0, 0.8, 0, 0])
    places = Places(*np.zeros((6, 5)))._replace(cause=1 - stand_in, stand_in=stand_in)
    np.testing.assert_allclose(findings._with_siblings(places, path).stand_in, [0, 0, 0.8, 0.8, 0])


def merged_diagnosis(n_rows, seed):
    """A cause sets a level to low, normal or high, which five signs follow. The label is normal or not."""
    rng = np.random.default_rng(seed)
    cause = rng.integers(3, size=n_rows)

    def follow(source, chance):
        return np.where(rng.random(n_rows) < chance, source, rng.integers(3, size=n_rows))

    level = follow(cause, 0.6)
    signs = {f"sign {k}": follow(level, 0.75) for k in range(5)}
    return pd.DataFrame({"cause": cause, **signs}).map(["low", "normal", "high"].__getitem__), level == 1


def test_the_purer_class_shows_the_effects_of_a_label_that_merges_states(monkeypatch):
    X, y = merged_diagnosis(5000, 0)
    found = discover_roles(X, y)["effect"].drop("cause").mean()
    monkeypatch.setattr(purer_class, "DIFFERENT", np.inf)
    assert found > max(discover_roles(X, y)["effect"].drop("cause").mean() + 0.1, 0.5)
