"""Recording faults and lost values. The truth is the batch before the fault."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from stablelearn import CRLRClassifier, StableClassifier, StableLearnWarning, load, save
from stablelearn._batches.marginals import Marginal
from tests.helpers import CLASSIFIERS, brier

OLD_MODELS = Path(__file__).parents[1] / "models" / "0.1.0"
pytestmark = pytest.mark.filterwarnings("ignore:Values far outside", "error::RuntimeWarning")


def patients(n_rows, seed, season=0.0):
    """Three sizes that go together, two temperatures that follow the season, a count and two categories."""
    rng = np.random.default_rng(seed)
    build, weather = rng.normal(size=n_rows), rng.normal(season, 1, n_rows)
    sizes = (np.array([170, 90, 100]) + 8 * (build[:, None] + 0.7 * rng.normal(size=(n_rows, 3)))).round(1)
    X = pd.DataFrame(sizes, columns=["height", "waist", "hips"]).assign(
        air=(15 + 5 * weather + rng.normal(size=n_rows)).round(1),
        ground=(12 + 3 * weather + rng.normal(size=n_rows)).round(1),
        visits=rng.poisson(np.exp(0.5 + 0.4 * build)),
        plan=np.array(["basic", "plus", "full"])[np.digitize(build + rng.normal(size=n_rows), [0, 1.2])],
        region=rng.choice(["north", "south", "east"], n_rows, p=[0.5, 0.3, 0.2]),
    )
    risk = (X.waist - 90) / 7 - (X.height - 170) / 10 + (X.air - 15) / 6 + 0.4 * (X.visits - 2)
    risk += 1.5 * (X.plan == "plus") - 1.5 * (X.region == "south")
    return X, (risk + rng.logistic(size=n_rows) > 0).to_numpy(int)


@pytest.fixture(scope="module")
def stable():
    return StableClassifier(robustness=0).fit(*patients(3000, 0))


@pytest.fixture(scope="module", params=CLASSIFIERS)
def any_model(request, stable):
    return stable if request.param is StableClassifier else request.param().fit(*patients(3000, 0))


def blamed(report):
    return set(report.index[report["matters"]])


REVERSIBLE = {
    "unit": ("rescaled", lambda X: {"waist": X.waist * 10}),
    "family": ("rescaled", lambda X: {name: X[name] / 2.54 for name in ("height", "waist", "hips")}),
    "Fahrenheit": ("rescaled", lambda X: {"air": X.air * 1.8 + 32, "ground": X.ground * 1.8 + 32}),
    "exchange rate": ("rescaled", lambda X: {"visits": X.visits * 83.1}),
    "offset": ("offset", lambda X: {"visits": X.visits + 4}),
    "sign": ("negated", lambda X: {"waist": -X.waist}),
    "swap": ("swapped", lambda X: {"waist": X.hips, "hips": X.waist}),
    "swap of categories": ("swapped", lambda X: {"plan": X.region, "region": X.plan}),
    "renamed level": ("renamed", lambda X: {"plan": X.plan.replace("plus", "premium")}),
    "all levels renamed": (
        "renamed",
        lambda X: {"plan": X.plan.map({"basic": "A", "plus": "B", "full": "C"})},
    ),
}


@pytest.mark.parametrize("fault", REVERSIBLE)
def test_a_reversible_fault_is_named_and_undone_exactly(any_model, fault):
    (X, _), (status, change) = patients(1000, 1), REVERSIBLE[fault]
    faulty, struck = X.assign(**change(X)), list(change(X))
    report, adapted = any_model.check(faulty), copy.copy(any_model).adapt(faulty)
    assert (report.loc[struck, "status"] == status).all()
    assert blamed(report) <= set(struck) == set(adapted.adaptation_.actions)
    assert report.index[0] in struck and all(repr(name) in adapted.adaptation_.summary for name in struck)
    # A rounding error can take a row across a tree's threshold.
    assert np.abs(adapted.predict_proba(faulty) - any_model.predict_proba(X)).mean() < 1e-3


def test_the_estimated_cost_is_near_the_real_one(stable):
    X, y = patients(4000, 1)
    faulty = X.assign(waist=X.waist - 20)
    real = brier(stable, faulty, y) - brier(stable, X, y)
    assert stable.check(faulty).loc["waist", "cost"] == pytest.approx(real, rel=0.3)


@pytest.mark.parametrize("code", [0, -1, -999, 9999999])
def test_a_no_data_code_becomes_a_gap(stable, code):
    X, _ = patients(1000, 1)
    is_gone = X.index % 10 < 3
    faulty = X.assign(waist=X.waist.mask(is_gone, code))
    report = stable.check(faulty)
    assert blamed(report) == {"waist"} and report.loc["waist", "status"] == "no-data code"
    assert "30% of 'waist'" in report.loc["waist", "finding"]
    with_gaps = stable.predict_proba(X.assign(waist=X.waist.mask(is_gone)))
    assert_array_equal(copy.copy(stable).adapt(faulty).predict_proba(faulty), with_gaps)


def test_gaps_and_new_levels_are_reported_and_not_repaired(stable):
    X, _ = patients(1000, 1)
    faulty = X.assign(waist=X.waist.mask(X.index % 2 == 0), region=X.region.mask(X.index % 5 == 0, "abroad"))
    report = stable.check(faulty)
    assert report.loc[["waist", "region"], "status"].tolist() == ["gaps", "new levels"]
    assert report.loc["waist", "matters"] and "'abroad'" in report.loc["region", "finding"]
    assert not copy.copy(stable).adapt(faulty).adaptation_.repairs


def test_a_renamed_level_beside_new_gaps_is_not_also_called_new(stable):
    X, _ = patients(1000, 1)
    faulty = X.assign(plan=X.plan.replace("plus", "premium").mask(X.index % 10 == 0))
    finding = stable.check(faulty).loc["plan", "finding"]
    assert finding == "In 'plan', 'plus' is now 'premium'. 'plan' has lost 10% of its values to gaps."


def test_a_mark_that_is_otherwise_blank_can_be_renamed(any_model):
    (X, y), (new, _) = patients(3000, 0), patients(1000, 1)
    model = clone(any_model).fit(X.assign(tall=pd.Series("x", X.index).where(X.height > 170)), y)
    marks = pd.Series("ticked", new.index).where(new.height > 170)
    assert model.check(new.assign(tall=marks)).loc["tall", "status"] == "renamed"


def test_winter_is_no_thermometers_offset(any_model):
    winter, _ = patients(1000, 1, season=-3)
    assert not blamed(any_model.check(winter))
    assert not copy.copy(any_model).adapt(winter).adaptation_.actions
    faulty, _ = patients(1000, 1)
    assert any_model.check(faulty.assign(air=faulty.air - 15)).loc["air", "status"] == "offset"


def test_a_later_period_is_no_fault():
    (X, y), (new, _) = patients(2000, 0), patients(500, 1)
    day = np.arange(2000) // 4 + 0.5 * y
    X = X.assign(year=2023 + day // 365, day=day, date=pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D"))
    model = CRLRClassifier().fit(X, y)
    for year in (2024, 2025):
        batch = new.assign(year=year, day=500 + np.arange(500) // 16, date=pd.Timestamp("2030-01-01"))
        assert set(model.check(batch)["status"]) <= {"intact", "moved"}


def test_a_bad_join_is_found_without_roles(any_model):
    X, y = patients(2000, 1)
    faulty = X.assign(waist=X.waist.to_numpy()[::-1])
    assert blamed(any_model.check(faulty)) == {"waist"}
    assert brier(copy.copy(any_model).adapt(faulty), faulty, y) < brier(any_model, faulty, y) - 0.01


def test_columns_that_were_joined_wrongly_together_are_found_together(stable):
    X, _ = patients(3000, 1)
    faulty = X.assign(**{name: X[name].to_numpy()[::-1] for name in ("hips", "plan")})
    assert set(copy.copy(stable).adapt(faulty).adaptation_.actions) == {"hips", "plan"}


@pytest.mark.parametrize("n_rows", [1, 8, 50])
def test_a_small_batch_still_shows_plain_faults(stable, n_rows):
    X, _ = patients(n_rows, 1)
    assert set(stable.check(X)["status"]) == {"too few rows"}
    for faulty in (X.drop(columns="waist"), X.assign(waist=X.waist * 1000), X.assign(waist=-999)):
        assert blamed(stable.check(faulty)) == {"waist"}
    with pytest.warns(StableLearnWarning, match="'waist' is not in the batch"):
        assert copy.copy(stable).adapt(X.drop(columns="waist")).predict(X.drop(columns="waist")).shape == (
            n_rows,
        )


def test_repairs_are_saved_and_apply_to_later_rows_of_any_kind(any_model, tmp_path):
    polars = pytest.importorskip("polars")

    def faulty(seed):
        X, _ = patients(1000, seed)
        return X.assign(waist=X.waist * 100, plan=X.plan.replace("plus", "premium")).drop(columns="air")

    adapted = copy.copy(any_model).adapt(faulty(1))
    save(adapted, tmp_path / "model")
    loaded, later = load(tmp_path / "model"), faulty(2)
    assert loaded.adaptation_.summary == adapted.adaptation_.summary
    expected = adapted.predict_proba(later)
    assert_array_equal(loaded.predict_proba(later), expected)
    assert_allclose(loaded.predict_proba(polars.DataFrame(later.to_dict("list"))), expected)
    assert_allclose(loaded.predict_proba(later[:1]), expected[:1], atol=1e-6)
    if hasattr(loaded, "decision_function"):
        assert_allclose(loaded.decision_function(later), np.log(expected[:, 1] / expected[:, 0]), atol=1e-4)


def test_an_adapted_model_predicts_on_dask_and_on_a_device():
    xp, dask_array = pytest.importorskip("array_api_strict"), pytest.importorskip("dask.array")
    (X, y), (new, _) = patients(2000, 0), patients(1000, 1)
    X, new = (table.select_dtypes("number").to_numpy() for table in (X, new))
    new = new * [1, 10, 1, np.nan, 1, 1]
    model = CRLRClassifier().fit(X, y).adapt(new)
    assert model.adaptation_.repairs and model.adaptation_.correction
    expected = model.predict_proba(new)
    assert_allclose(model.predict_proba(dask_array.from_array(new, (400, 6))).compute(), expected, atol=1e-6)
    assert_allclose(np.from_dlpack(model.predict_proba(xp.asarray(new))), expected, atol=1e-6)


def test_a_wide_sparse_table_is_repaired_and_stays_sparse():
    rng = np.random.default_rng(0)
    amounts = rng.integers(1, 30, (3000, 3)) * (rng.random((3000, 3)) < 0.4)
    y = amounts.sum(axis=1) + 4 * rng.normal(size=3000) > 18
    X = sparse.csr_array(np.c_[amounts, rng.random((3000, 1000)) < 0.01].astype(float))
    model, factors = CRLRClassifier().fit(X[:2000], y[:2000]), np.r_[100.0, np.ones(1002)]
    assert not blamed(model.check(X[2000:]))
    faulty = X[2000:] @ sparse.diags_array(factors)
    assert blamed(model.check(faulty)) == {0}
    assert_allclose(copy.copy(model).adapt(faulty).predict_proba(faulty), model.predict_proba(X[2000:]))


@pytest.mark.parametrize("name", ["stable", "crlr", "crlvq", "two-step", "logistic", "boosting"])
def test_a_format_1_model_does_what_its_summaries_allow(name):
    model, X = load(OLD_MODELS / f"{name}.model"), pd.read_csv(OLD_MODELS / "rows.csv")
    X = pd.concat([X] * (200 // len(X) + 1), ignore_index=True)
    report = model.check(X)
    number = next(
        n
        for n in report.index
        if (X[n].dtype.kind == "f" and report.status[n] != "not checked") or name == "boosting"
    )
    assert model.check(X.drop(columns=number)).loc[number, "status"] == "missing"
    if name != "boosting":
        faulty = X.assign(**{number: X[number] * 1000})
        assert [repair.factor for repair in model.adapt(faulty).adaptation_.repairs] == [1000]


def test_a_step_is_found_despite_rounding_errors_and_an_odd_value():
    values = np.random.default_rng(0).integers(500, size=2000) * 0.05 + 1000
    assert Marginal.of(np.sort(np.r_[values, 1012.3456])).step == 0.05
    assert Marginal.of(np.sort(np.random.default_rng(0).normal(size=2000))).step == 0


def test_a_repair_that_later_rows_no_longer_need_is_pointed_out(stable, recwarn):
    X, _ = patients(500, 1)
    adapted = copy.deepcopy(stable).adapt(faulty := X.assign(waist=X.waist * 10))
    adapted.predict(faulty)
    assert not recwarn
    with pytest.warns(StableLearnWarning, match="'waist' looks as in training"):
        adapted.predict(X)
