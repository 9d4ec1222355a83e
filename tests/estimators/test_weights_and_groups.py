import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TunedThresholdClassifierCV

from stablelearn import CRLRClassifier, StableClassifier, TwoStepClassifier
from stablelearn._tables.splits import make_folds
from stablelearn._tables.training import training_set
from tests.helpers import CLASSIFIERS, brier, orders

X, y = orders(800)


@pytest.mark.parametrize("kind", [CRLRClassifier, TwoStepClassifier])
def test_a_class_weight_is_a_sample_weight_in_memory_and_on_dask(kind):
    expected = kind().fit(X, y, 1 + 2 * y).predict_proba(X)
    assert_allclose(kind(class_weight={1: 3}).fit(X, y).predict_proba(X), expected)
    dd = pytest.importorskip("dask.dataframe")
    table = dd.from_pandas(X.assign(y=y, home=X.index), 3)
    model = kind(class_weight={1: 3}).fit(table.drop(columns="y"), table["y"], groups="home")
    assert_allclose(model.predict_proba(X), expected, atol=5e-3)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_class_weight_survives_adapting_to_a_new_class_mix(kind):
    new, labels = orders(4000, 1)
    new = new[(labels == 0) | (new.index % 4 == 0)]
    plain, weighted = (kind(class_weight=given).fit(X, y) for given in (None, {1: 4}))
    for _ in ("as fitted", "adapted"):
        odds = [np.diff(np.log(model.predict_proba(new))) for model in (weighted, plain)]
        assert np.mean(odds[0] - odds[1]) == pytest.approx(np.log(4), abs=0.45)
        assert plain.adapt(new).adaptation_.rate is not None
        weighted.adapt(new)


@pytest.mark.parametrize("kind", [StableClassifier, CRLRClassifier])
def test_a_wrong_class_weight_is_refused(kind):
    for given, message in [({"yes": 2}, "names the class 'yes'"), ("even", "a mapping"), ({0: -1}, "-1")]:
        with pytest.raises(ValueError, match=message):
            kind(class_weight=given).fit(X, y)


def test_a_balance_report_counts_real_rows():
    balance = CRLRClassifier().fit(X, y, np.random.default_rng(0).uniform(500, 900, len(y))).balance_
    assert balance.classes["rows"].tolist() == np.bincount(y).tolist()
    assert 400 < balance.effective_size < balance.n_rows == len(y)


def visits(n_people, seed):
    """Ten rows for each person, who has one label and nearly the same cells in all of them."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_people), 10)
    cells = rng.normal(size=(n_people, 6))[person] + rng.normal(0, 0.02, (len(person), 6))
    return pd.DataFrame(cells).add_prefix("x").assign(person=person), rng.integers(2, size=n_people)[person]


def test_groups_keep_a_model_from_finding_links_in_noise():
    (table, labels), new = visits(150, 0), visits(300, 1)
    cells = table.drop(columns="person")
    assert brier(StableClassifier().fit(cells, labels), *new) > 0.3
    assert brier(StableClassifier().fit(table, labels, groups="person"), *new) < 0.265
    p_values = [
        TwoStepClassifier().fit(cells, labels, groups=g).effects_["p_value"] for g in (None, table["person"])
    ]
    assert p_values[0].min() < 0.001 and p_values[1].min() > 0.05


def test_the_design_effect_runs_from_one_to_the_size_of_a_group():
    table, labels = visits(150, 0)
    cells, person = table.drop(columns="person"), table["person"]
    assert training_set(cells, labels, groups=person).design_effect() == pytest.approx(10, abs=0.1)
    assert (
        training_set(cells, labels, groups=person[::-1].sample(frac=1, random_state=0)).design_effect() < 1.2
    )
    assert training_set(cells, labels, groups=[None] * len(labels)).design_effect() == 1


@pytest.mark.parametrize("seed", range(20))
def test_folds_split_no_group_and_train_on_every_class(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(rng.integers(8, 40), size=120)
    strata = np.where(groups == groups[0], 2, rng.integers(2, size=120))
    for training, held in make_folds(strata, rng, groups):
        assert held.size and not set(groups[training]) & set(groups[held])
        assert set(strata[training]) == {0, 1, 2}


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_dict_is_a_row_and_a_threshold_can_be_tuned(kind):
    model = kind().fit(X, y)
    expected, rows = model.predict_proba(X[:3]), X[:3].to_dict("records")
    assert_allclose(model.predict_proba(rows[0]), expected[:1])
    assert_allclose(model.predict_proba(rows), expected)
    assert_allclose(model.predict_proba(X[:3].to_dict("list")), expected)
    assert_allclose(
        model.predict_proba(rows[0] | {"price": None}), model.predict_proba(X[:1].assign(price=np.nan))
    )
    tuned = TunedThresholdClassifierCV(model, cv="prefit", refit=False, response_method="predict_proba").fit(
        X, y
    )
    assert np.array_equal(tuned.predict(X), model.predict_proba(X)[:, 1] >= tuned.best_threshold_)
