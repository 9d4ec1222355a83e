"""The rule and its words, on evidence whose right answer is plain."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from stablelearn._audit import captions
from stablelearn._audit.candidates import default_estimators
from stablelearn._audit.choice import Choice
from stablelearn._audit.evidence import Evidence, Trial
from stablelearn._audit.verdict import judge

PLAIN, STABLE, FULL, ADAPT = "logistic regression", "stable", "stable at robustness 1", "stable with adapt"
NO_COLUMNS = pd.Series(dtype=float)


def choice(models, is_expected=False, noise=0.0):
    """From each model's score today, its worst score and its AUC. The base rate scores 0.25."""
    rows = models | {"base rate": (0.25, 0.25, 0.5)}
    scores = pd.DataFrame(rows, ["unshifted", "worst", "auc"]).T.assign(base_rate_at_worst=0.25)
    scores["regret"] = scores["worst"] - scores["worst"].min()
    luck = noise * np.random.default_rng(0).normal(size=(300, len(scores)))
    resampled = {
        k: pd.DataFrame(scores[k].to_numpy() + luck * (k != "auc"), columns=scores.index) for k in scores
    }
    candidates = {name: default_estimators(0)[name] for name in models}
    return Choice(Evidence(scores, resampled, 1000), candidates, is_expected)


def test_the_worst_case_is_the_mean_over_worlds_of_each_ones_worst():
    by_trial = [(0.1, 0.25), (0.2, 0.26), (0.5, 0.3)]
    trials = [Trial(np.arange(4), np.ones(4), np.tile(np.reshape(s, (2, 1, 1)), (2, 4))) for s in by_trial]
    possible = np.array([[0, 0], [1, 0], [1, 0], [1, 1]], dtype=bool)
    scores = Evidence.gather(pd.Index(["m", "base rate"]), trials, possible, np.arange(4), 0).scores.loc["m"]
    assert scores["worst"] == pytest.approx((0.1 + 0.2 + 0.2 + 0.5) / 4)
    assert scores["regret"] == pytest.approx((0.5 - 0.3) / 4)
    assert scores["mean"] == pytest.approx((3 * 0.2 + 0.5) / 4)
    assert scores["base_rate_at_worst"] == pytest.approx((0.25 + 0.26 + 0.26 + 0.3) / 4)


@pytest.mark.parametrize(
    "today, worst, expected",
    [(0.11, 0.15, STABLE), (0.1, 0.198, PLAIN), (0.14, 0.17, PLAIN)],
    ids=["a real saving", "a trifle", "less than it costs"],
)
def test_a_hedge_must_save_clearly_more_than_it_costs(today, worst, expected):
    assert choice({PLAIN: (0.1, 0.2, 0.9), STABLE: (today, worst, 0.9)}).best() == expected


def test_a_shift_that_only_makes_the_rows_harder_does_not_hide_a_models_protection():
    # The trials are no shift, harder rows and a cut; the models are plain, stable and the base rate.
    by_trial = [(0.1, 0.1, 0.25), (0.2, 0.2, 0.3), (0.18, 0.12, 0.25)]
    trials = [Trial(np.arange(40), np.ones(40), np.tile(np.reshape(s, (3, 1, 1)), (2, 40))) for s in by_trial]
    names = pd.Index([PLAIN, STABLE, "base rate"])
    evidence = Evidence.gather(names, trials, np.ones((1, 2), dtype=bool), np.arange(40), 0)
    hidden = Choice(evidence, {name: default_estimators(0)[name] for name in names[:2]}, is_expected=True)
    chosen, verdict = judge("Brier score", hidden, None, [], NO_COLUMNS)
    assert chosen == STABLE and "is 0.000 against 0.060" in verdict


def test_a_lead_that_may_be_luck_does_not_move_the_advice_from_the_default_model():
    models = {PLAIN: (0.09, 0.14, 0.9), STABLE: (0.1, 0.15, 0.9)}
    assert (choice(models).best(), choice(models, noise=0.02).best()) == (PLAIN, STABLE)


def test_the_advice_is_to_adapt_unless_a_fixed_model_is_surely_better():
    models = {PLAIN: (0.1, 0.4, 0.9), STABLE: (0.1, 0.14, 0.9), ADAPT: (0.1, 0.15, 0.9)}
    assert (choice(models).best(), choice(models, noise=0.02).best()) == (STABLE, ADAPT)


def test_nothing_is_paid_for_a_worst_case_that_the_base_rate_beats():
    chosen, verdict = judge(
        "Brier score", choice({PLAIN: (0.1, 0.6, 0.9), STABLE: (0.12, 0.27, 0.9)}), None, [], NO_COLUMNS
    )
    assert chosen == PLAIN
    assert "not safe" in verdict and "0.250" in verdict and "No model here is" in verdict


def test_auc_is_given_up_only_for_a_shift_that_is_expected():
    models = {PLAIN: (0.1, 0.4, 0.9), STABLE: (0.1, 0.24, 0.9), FULL: (0.13, 0.13, 0.85)}
    chosen, verdict = judge("Brier score", choice(models), None, [], NO_COLUMNS)
    assert chosen == STABLE and "may give up 0.050 of AUC" in verdict
    assert choice(models, is_expected=True).best() == FULL


def test_an_ordinary_model_that_gives_up_auc_is_no_last_resort():
    assert choice({PLAIN: (0.1, 0.3, 0.85), STABLE: (0.11, 0.3, 0.9)}).best() == STABLE


def test_a_lucky_auc_of_the_default_model_does_not_rule_out_its_own_adapting_form():
    models = {"stable at robustness 0": (0.1, 0.4, 0.9), STABLE: (0.11, 0.24, 0.92), ADAPT: (0.1, 0.13, 0.9)}
    assert choice(models).best() == ADAPT


def test_advice_to_adapt_names_a_model_for_single_rows():
    models = {PLAIN: (0.1, 0.4, 0.9), STABLE: (0.11, 0.2, 0.9), ADAPT: (0.1, 0.13, 0.9)}
    chosen, verdict = judge("Brier score", choice(models), None, [], NO_COLUMNS)
    assert chosen == ADAPT and "for single rows, use the stable model, at 0.110 and 0.200" in verdict


@pytest.mark.parametrize(
    "worst, words",
    [
        ([0.3, 0.3, 0.3], "makes no difference"),
        ([0.3, 0.31, 0.32], "costs 0.020 at worst. No setting does much better"),
        ([0.3, 0.2, 0.25], "saves 0.050 at worst. The worst case is lowest at 0.5"),
    ],
)
def test_the_robustness_curve_is_described_as_it_is(worst, words):
    curve = pd.DataFrame({"unshifted": 0.1, "mean": 0.2, "worst": worst}, [0, 0.5, 1])
    assert words in captions.trade_off(SimpleNamespace(trade_off=curve, scores=choice({}).scores))
