import numpy as np
import pandas as pd
import pytest

from stablelearn import StableClassifier, datasets, shifts
from stablelearn._core.losses import LogLoss
from stablelearn._hedge.breaks import Breaks
from stablelearn._hedge.mixture import mix
from stablelearn._hedge.weight import minimax_weight, prior_weight
from tests.helpers import brier


def test_mixture_is_bayes_rule_over_two_worlds():
    cause, label, effect, share = (
        np.array([0.3, 0.7]),
        np.array([[0.8, 0.2], [0.1, 0.9]]),
        np.array([[0.9, 0.1], [0.3, 0.7]]),
        0.3,
    )
    natural = np.einsum("c,cy,ye->cey", cause, label, effect)
    broken = np.einsum("c,cy,e->cey", cause, label, natural.sum(axis=(0, 2)))

    def given_columns(joint):
        return (joint / joint.sum(axis=2, keepdims=True)).reshape(4, 2)

    mixed = mix(
        given_columns(natural), given_columns(broken), natural.sum(axis=(0, 1)), share, (LogLoss(1),) * 2
    )
    np.testing.assert_allclose(mixed, given_columns((1 - share) * natural + share * broken), atol=1e-5)


def causes_and_effects(n, seed):
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(n, 3))
    y = causes.sum(axis=1) + 2 * rng.normal(size=n) > 0
    effects = 1.5 * y[:, None] + rng.normal(size=(n, 3))
    return pd.DataFrame(np.c_[causes, effects, rng.normal(size=n)], columns=list("abcxyzn")), y


@pytest.fixture(scope="module")
def model():
    return StableClassifier().fit(*causes_and_effects(4000, 0))


def test_when_one_effect_breaks_the_others_are_still_used(model):
    X, y = causes_and_effects(5000, 1)
    X = shifts.cut_loose(X, ["x"], random_state=0)
    assert brier(model.set_params(robustness=0.5), X, y) < brier(model.set_params(robustness=1), X, y) - 0.04


def test_the_default_keeps_most_of_what_strong_effects_give(model):
    X, y = causes_and_effects(5000, 1)
    ordinary, trusted, default = (brier(model.set_params(robustness=r), X, y) for r in (0, 1, 0.5))
    assert default - ordinary < (trusted - ordinary) / 3


def test_a_dismissed_column_has_no_importance(model):
    assert model.roles_.loc["n", "role"] == "irrelevant"
    assert model.set_params(robustness=0.5).importances_["n"] == 0
    assert model.importances_.drop("n").min() > 0.01


def test_an_artefact_of_selection_is_hedged_more_than_a_true_effect():
    X, y, _ = datasets.make_label_selection(2000, random_state=0)
    lucas = StableClassifier().fit(*datasets.make_lucas(2000, random_state=0)[:2])
    assert StableClassifier().fit(X, y).hedge_.mixture_weight > lucas.hedge_.mixture_weight


def test_effects_are_kept_when_there_is_no_cause_to_fall_back_on():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    X = y[:, None] + rng.normal(size=(1500, 8))
    assert StableClassifier(robustness=1).fit(X, y).score(X, y) > 0.9


def test_the_weight_has_the_least_regret_in_the_worst_environment():
    environment = np.repeat([0, 1], 50)
    best, floor = np.array([0.21, 0.61])[environment], np.array([0, 5])[environment]
    assert minimax_weight(lambda w: (w - best) ** 2 + floor, np.ones(100), environment) == pytest.approx(0.41)


def test_many_suspects_of_a_dense_table_are_less_likely_to_break_at_once():
    def weight(n_suspects, dense):
        ones = np.ones(n_suspects)
        breaks = Breaks(probability=ones, artefact=0 * ones, hedged_shares=ones / 10, trusted_shares=ones)
        return prior_weight(
            breaks, ones, lambda w: np.array([[0.5 - w / 100, 0.5 + w / 100]]), np.ones(1), dense
        )

    assert weight(1, dense=1) == pytest.approx(weight(1, dense=0)) == weight(4, dense=0)
    assert weight(4, dense=1) == pytest.approx(weight(4, dense=0) / 4)
