import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from stablelearn.datasets import make_feature_selection, make_five_features, make_label_selection, make_lucas

GENERATORS = [make_lucas, make_five_features, make_label_selection, make_feature_selection]


def columns_with(roles, role):
    return set(roles.index[roles == role])


@pytest.mark.parametrize("make", GENERATORS)
def test_a_seed_fixes_the_rows(make):
    first, again, other = (make(50, random_state=seed) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first.X, again.X)
    assert first.y.equals(again.y) and not first.X.equals(other.X)
    assert len(first.X) == len(first.y) == 50 and first.roles.index.equals(first.X.columns)


def test_lucas_follows_the_published_probabilities():
    X, y, _ = make_lucas(200_000, random_state=0)
    cancer = y.groupby([X.Smoking, X.Genetics]).mean()
    np.testing.assert_allclose(cancer, [0.23146, 0.86996, 0.83934, 0.99351], atol=0.012)
    np.testing.assert_allclose(
        X.Coughing.groupby([X.Allergy, y]).mean(), [0.135, 0.766, 0.646, 1], atol=0.012
    )
    assert X.Smoking.mean() == pytest.approx(0.758, abs=0.005)


def test_lucas_roles_follow_the_interventions():
    natural = make_lucas(1).roles
    assert columns_with(natural, "cause") == {"Smoking", "Genetics"}
    assert columns_with(natural, "effect") == {"Coughing", "Fatigue", "Car_Accident"}
    assert columns_with(natural, "irrelevant") == {"Born_an_Even_Day"}
    assert columns_with(make_lucas(1, variant=1).roles, "effect") == {"Coughing"}
    assert make_lucas(1, variant=2).roles.value_counts().to_dict() == {"irrelevant": 9, "cause": 2}


def test_an_intervention_flows_downstream_only():
    X, y, _ = make_lucas(50_000, interventions={"Smoking": 0, "Coughing": 0.5}, random_state=0)
    assert not X.Smoking.any()
    assert y.mean() == pytest.approx(0.84047 * 0.23146 + 0.15953 * 0.86996, abs=0.01)
    assert X.Anxiety.mean() == pytest.approx(0.64277, abs=0.01)
    assert abs(X.Coughing.corr(y)) < 0.02


def test_a_manipulated_effect_loses_its_link_and_keeps_its_values():
    natural = make_five_features(random_state=0)
    X, y, roles = make_five_features(manipulated=["strong_effect"], random_state=0)
    assert natural.X.strong_effect.groupby(y).mean().tolist() == pytest.approx([-1, 2], abs=0.1)
    assert abs(X.strong_effect.corr(y)) < 0.04 and roles.strong_effect == "irrelevant"
    assert sorted(X.strong_effect) == sorted(natural.X.strong_effect)


def test_label_selection_equals_the_papers_rejection_sampling():
    X, y, _ = make_label_selection(200_000, bias_rate=0.5, random_state=0)
    agrees = X[["biased_1", "biased_2"]].eq(y, axis=0)
    keep = np.random.default_rng(1).random(len(y)) < np.where(agrees, 0.8, 0.2).prod(axis=1)
    direct = make_label_selection(50_000, bias_rate=0.8, random_state=2)
    np.testing.assert_allclose(direct.X.assign(y=direct.y).corr(), X.assign(y=y)[keep].corr(), atol=0.03)


@pytest.mark.parametrize("rate", [-2.5, 1, 2.5])
def test_feature_selection_ties_the_biased_column_to_the_signal_alone(rate):
    X, y, roles = make_feature_selection(20_000, bias_rate=rate, random_state=0)
    assert np.round(X.biased_1.corr(y)) == (0 if rate == 1 else np.sign(rate))
    assert roles.biased_1 == ("irrelevant" if rate == 1 else "proxy")
    causes = X.filter(like="cause").to_numpy()
    signal = causes @ [1, -2, 3, -1, 2] / 3 + causes[:, :3].prod(axis=1)
    chance = ndtr(signal / 0.3**0.5)
    assert abs(X.biased_1.corr(y - chance)) < 0.03


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (make_lucas, {"variant": 3}, "variant"),
        (make_lucas, {"interventions": {"Lung_Cancer": 1}}, "the columns are Smoking"),
        (make_lucas, {"interventions": {"Smoking": 2}}, "'Smoking' == 2, must be <= 1"),
        (make_five_features, {"manipulated": ["noise"]}, "'noise'"),
        (make_label_selection, {"bias_rate": 85}, "bias_rate"),
        (make_label_selection, {"n_samples": 0}, "n_samples"),
        (make_feature_selection, {"bias_rate": 0.5}, "bias_rate"),
    ],
)
def test_bad_arguments_are_named(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


def test_importing_loads_no_learning_library():
    script = "import sys, stablelearn.datasets; sys.exit(bool({'sklearn', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
