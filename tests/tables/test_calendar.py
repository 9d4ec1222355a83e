import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from stablelearn import CRLRClassifier
from stablelearn._tables.calendar import HOUR, MONTH, WEEKDAY, phase
from tests.helpers import CLASSIFIERS

rng = np.random.default_rng(0)


def moments(start, days, size):
    return pd.Timestamp(start) + pd.to_timedelta(rng.integers(days * 24, size=size), unit="h")


def test_phases_are_those_of_pandas():
    when = moments("1950-01-01", 40_000, 5000)
    days = np.asarray((when - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1))
    for cycle, expected in ((HOUR, when.hour), (WEEKDAY, when.dayofweek), (MONTH, when.month - 1)):
        assert_array_equal(phase(np.r_[days, np.nan], cycle), np.r_[expected, np.nan])


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_weekday_hour_and_season_carry_over_to_later_years(make):
    def table(start, size):
        when = moments(start, 730, size)
        margin = 2 * (when.dayofweek > 4) + 2 * (when.hour > 17) + 2 * when.month.isin([6, 7, 8]) - 2
        return (
            pd.DataFrame({"when": when, "other": rng.normal(size=size)}),
            margin,
            margin + rng.logistic(size=size) > 0,
        )

    (X, _, y), (later, margin, truth) = table("2020-01-01", 3000), table("2025-01-01", 2000)
    model = make().fit(X, y)
    assert roc_auc_score(truth, model.predict_proba(later)[:, 1]) > roc_auc_score(truth, margin) - 0.03
    assert model.importances_.idxmax() == "when"


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_a_later_date_continues_no_trend(make):
    X = pd.DataFrame({"day": moments("2024-01-01", 60, 800).floor("D"), "other": rng.normal(size=800)})
    model = make().fit(X, X["day"].dt.dayofyear / 15 - 2 + rng.logistic(size=800) > 0)
    last = X.assign(day=X["day"].max())
    assert_allclose(
        model.predict_proba(last.assign(day=last["day"] + pd.Timedelta(weeks=150))), model.predict_proba(last)
    )


def test_only_covered_cycles_get_coefficients():
    def cycles(column):
        names = CRLRClassifier().fit(pd.DataFrame({"at": column}), rng.integers(2, size=500)).coef_names_
        return {name.split()[1].partition("=")[0] for name in names if "=" in name}

    assert cycles(moments("2024-01-01", 3, 500)) == cycles(moments("2024-01-01", 3, 500).time) == {"hour"}
    assert cycles(moments("2024-01-01", 200, 500).floor("D")) == {"weekday"}
    assert cycles(moments("2024-01-01", 400, 500)) == {"hour", "weekday", "month"}
