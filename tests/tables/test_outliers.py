import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from stablelearn import CRLRClassifier, StableLearnWarning, save
from stablelearn._cli import main
from stablelearn._files import layout
from tests.helpers import CLASSIFIERS, brier, orders

X, y = orders(600)
NEW, TRUTH = orders(1000, 1)


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_a_wild_value_is_a_gap_and_is_counted(make):
    model, some = make().fit(X, y), NEW.index % 4 == 0
    for code in (99999999, -9999):
        with pytest.warns(StableLearnWarning, match=r"'weight' \(250 of 1,000 rows\)"):
            wild = model.predict_proba(NEW.assign(weight=NEW["weight"].mask(some, code)))
        assert_allclose(wild, model.predict_proba(NEW.assign(weight=NEW["weight"].mask(some))))


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_a_wild_value_in_training_does_not_flatten_its_column(make):
    with pytest.warns(StableLearnWarning, match=r"'price' \(1 of 600 rows\)"):
        model = make().fit(X.assign(price=X["price"].mask(X.index == 7, 1e9)), y)
    assert brier(model, NEW, TRUTH) < brier(make().fit(X, y), NEW, TRUTH) + 0.005


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_a_common_code_is_a_gap_in_training_if_it_is_absurd(share):
    coded = X.index < share * len(X)
    with pytest.warns(StableLearnWarning, match="'price'"):
        model = CRLRClassifier().fit(X.assign(price=X["price"].mask(coded, -99999999)), y)
    assert_allclose(model.coef_, CRLRClassifier().fit(X.assign(price=X["price"].mask(coded)), y).coef_)


@pytest.mark.filterwarnings("error")
def test_values_a_few_ranges_out_are_used():
    model = CRLRClassifier().fit(X, y)
    far = NEW.assign(price=X["price"].max() + 8 * np.ptp(X["price"]))
    rise = model.decision_function(far) - model.decision_function(NEW)
    assert_allclose(rise, model.coef_[0, 0] * (far["price"] - NEW["price"]))


@pytest.mark.parametrize("kind", ["lognormal", "mostly zero", "common code"])
def test_skewed_columns_and_common_codes_are_not_wild_in_training(kind, recwarn):
    rng = np.random.default_rng(0)
    values = {
        "lognormal": rng.lognormal(0, 2, len(X)),
        "mostly zero": rng.lognormal(5, 1, len(X)) * (rng.random(len(X)) < 0.03),
        "common code": np.where(rng.random(len(X)) < 0.3, 9999, rng.integers(30, size=len(X))),
    }
    CRLRClassifier().fit(X.assign(other=values[kind]), y)
    assert not [warning for warning in recwarn if "far outside" in str(warning.message)]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_matrix_is_left_as_it_was(container):
    cells = X.drop(columns="channel").to_numpy()
    model = CRLRClassifier().fit(container(cells), y)
    cells[0, 2] = 1e12
    given = container(cells)
    with pytest.warns(StableLearnWarning, match=r"2 \(1 of 600"):
        assert 0.001 < model.predict_proba(given)[0, 1] < 0.999
    assert_array_equal(sparse.csr_array(given).toarray(), cells)


def test_a_placeholder_date_is_wild_and_a_later_year_is_not():
    dated = X.assign(day=pd.Timestamp("2024-03-01") + pd.to_timedelta(X.index % 20, unit="D"))
    model = CRLRClassifier().fit(dated, y)
    with pytest.warns(StableLearnWarning, match=r"'day' \(1 of 2 rows\)"):
        model.predict(NEW[:2].assign(day=["1900-01-01", "2040-01-01"]))


def test_the_command_line_counts_the_whole_file(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(layout, "BATCH_CELLS", 1)
    save(CRLRClassifier().fit(X, y), tmp_path / "m")
    NEW.assign(items=NEW["items"].mask(NEW.index % 100 == 99, 99999)).to_csv(
        tmp_path / "new.csv", index=False
    )
    assert main(["predict", str(tmp_path / "m"), str(tmp_path / "new.csv")]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "'items' (10 of 1,000 rows)" in line
