import numpy as np
import pandas as pd
import pytest

from stablelearn import discover_roles

DISMISSED = ["proxy", "irrelevant"]


def dismissed(X, y):
    roles = discover_roles(X, y)
    return set(roles.index[roles["role"].isin(DISMISSED)])


@pytest.mark.parametrize("width", [4, 60])
def test_columns_that_act_only_together_are_not_dismissed(width):
    rng = np.random.default_rng(0)
    X = rng.random((3000, width)) < 0.5
    found = dismissed(X, X[:, 0] ^ X[:, 1] ^ (rng.random(3000) < 0.1))
    assert not found & {0, 1}
    assert len(found) >= (width - 2) / 2


def test_a_link_that_no_score_follows_is_not_dismissed():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    assert dismissed(X, np.sin(8 * np.pi * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, 3000) > 0.5) == {2}


def test_a_date_that_matters_only_by_weekday_is_not_dismissed():
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1400, size=3000), "D")
    X = pd.DataFrame({"day": day, "noise": rng.normal(size=3000)})
    assert dismissed(X, rng.random(3000) < np.where(day.dayofweek > 4, 0.8, 0.3)) == {"noise"}


def test_a_weak_cause_of_a_rare_label_is_not_dismissed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 4))
    y = X[:, 0] + 0.3 * X[:, 1] + rng.logistic(size=len(X)) > 6.5
    assert not dismissed(X, y) & {0, 1}


def test_columns_that_are_each_too_weak_to_see_are_not_all_dismissed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 61))
    y = X[:, 0] + 0.06 * X[:, 1:].sum(axis=1) + rng.normal(size=4000) > 0
    assert len(dismissed(X, y)) < 40
