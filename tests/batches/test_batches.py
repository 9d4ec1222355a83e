import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from stablelearn import CRLRClassifier, StableClassifier, StableLearnWarning, load, save
from stablelearn.datasets import make_label_selection


def draw(n, seed, link=1.0, dose=0.0):
    """Three causes, and a number and a category that follow the label."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(n, 2)) + np.array([dose, 0])
    plan = rng.integers(3, size=n)
    y = causes.sum(axis=1) + plan - 1 + rng.normal(size=n) > 0
    mood = np.where(rng.random(n) < 0.6, 2 * y, rng.integers(3, size=n))
    columns = {
        "dose": causes[:, 0],
        "age": causes[:, 1],
        "plan": np.array(["basic", "plus", "full"])[plan],
        "fever": link * 2 * (y - 0.5) + rng.normal(size=n),
        "mood": np.array(["calm", "unsure", "angry"])[mood],
        "noise": rng.normal(size=n),
    }
    return pd.DataFrame(columns), y


def brier(chances, y):
    return np.mean((chances[:, 1] - y) ** 2)


@pytest.fixture(scope="module")
def fitted():
    return StableClassifier().fit(*draw(8000, 0))


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


@pytest.mark.parametrize("n", [200, 2000, 30_000])
def test_unshifted_batches_raise_no_alarm(model, n):
    reports = [model.check(draw(n, seed)[0]) for seed in range(1, 21 if n < 5000 else 3)]
    assert np.mean([(report["status"] != "intact").any() for report in reports]) <= 0.05


@pytest.mark.parametrize(("link", "status"), [(0, "link lost"), (-1, "link reversed")])
def test_a_broken_link_is_named_first_and_measured(model, link, status):
    report = model.check(draw(3000, 1, link=link)[0])
    assert report.index[report["matters"]].tolist() == [report.index[0]] == ["fever"]
    assert report.loc["fever", "status"] == status
    assert report.loc["fever", "link"] == pytest.approx(link, abs=0.15)
    assert (report.drop("fever")["status"] == "intact").all()


def test_a_moved_cause_is_reported_and_kept(model):
    X, y = draw(3000, 1, dose=1)
    report = model.check(X)
    assert report.loc["dose", "status"] == "moved"
    assert report.loc["dose", "impact"] > 0.02
    assert not report["matters"].any()
    assert not model.adapt(X).adaptation_.ignored.size
    assert brier(model.predict_proba(X), y) < 0.08


@pytest.mark.parametrize("lose", [lambda X: X.drop(columns="fever"), lambda X: X.assign(fever=np.nan)])
def test_a_missing_column_is_reported_and_worked_around(model, lose):
    X, y = draw(1000, 1)
    assert model.check(lose(X)).loc["fever", ["status", "matters"]].tolist() == ["missing", True]
    assert brier(model.adapt(lose(X)).predict_proba(lose(X)), y) < 0.11
    with pytest.raises(ValueError, match="'age'"):
        model.predict(X.drop(columns="age"))


@pytest.mark.parametrize("column", ["fever", "mood"])
def test_averaging_a_column_out_is_nearly_as_good_as_refitting_without_it(model, column):
    (X, y), (X_new, y_new) = draw(8000, 0), draw(4000, 1)
    refitted = StableClassifier(robustness=0).fit(X.drop(columns=column), y).predict_proba(X_new)
    X_new[column] = X_new[column].to_numpy()[::-1]
    averaged = model.set_params(robustness=0).predict_proba(X_new, manipulated=[column])
    assert brier(averaged, y_new) < brier(refitted, y_new) + 0.004
    np.testing.assert_array_equal(
        averaged, model.predict_proba(X_new.drop(columns=column), manipulated=column)
    )
    np.testing.assert_allclose(averaged[:1], model.predict_proba(X_new[:1], manipulated=[column]), atol=1e-6)


def test_an_undecided_column_that_only_moved_is_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1))
    model = StableClassifier().fit(X, X[:, 0] + rng.normal(size=500) > 0)
    assert model.check(X + 2).loc[0, ["status", "matters"]].tolist() == ["moved", False]


def test_an_unrelated_table_is_refused(model):
    with pytest.raises(ValueError, match="missing: 'dose'"):
        model.adapt(pd.DataFrame({"other": range(500)}))


def test_a_manipulated_cause_is_still_used(model):
    X, _ = draw(100, 1)
    np.testing.assert_array_equal(model.predict_proba(X, manipulated=["dose"]), model.predict_proba(X))


def test_adapt_gives_the_ordinary_model_when_nothing_changed(model):
    X, _ = draw(2000, 1)
    ordinary = copy.copy(model).set_params(robustness=0).predict_proba(X)
    assert model.adapt(X) is model
    np.testing.assert_array_equal(model.predict_proba(X), ordinary)


def test_adapt_beats_the_causes_alone_when_one_effect_broke(model):
    X, y = draw(3000, 1, link=-1)
    causes_only = brier(copy.copy(model).set_params(robustness=1).predict_proba(X), y)
    assert brier(model.adapt(X).predict_proba(X), y) < causes_only - 0.01


@pytest.mark.parametrize("link", [-1, 0.3])
def test_a_changed_link_is_learned_nearly_as_well_as_from_labels(model, link):
    X, y = draw(4000, 1, link=link)
    retrained = StableClassifier(robustness=0).fit(*draw(4000, 2, link=link))
    assert brier(model.adapt(X).predict_proba(X), y) < brier(retrained.predict_proba(X), y) + 0.008
    assert "learned anew" in model.adaptation_.actions["fever"]


def test_an_adapted_model_runs_its_learner_once(model, monkeypatch):
    X, _ = draw(1000, 1, link=-1)
    model.adapt(X)
    calls, predict = [], type(model.hedge_.ordinary).predict
    monkeypatch.setattr(
        type(model.hedge_.ordinary), "predict", lambda *args: calls.append(1) or predict(*args)
    )
    model.predict_proba(X)
    assert len(calls) == 1


def test_the_users_word_holds_after_adapt():
    (X, y), (new, _) = draw(2000, 0), draw(2000, 1, link=-1)
    model = StableClassifier(robustness=1, unstable=["fever"]).fit(X, y).adapt(new)
    np.testing.assert_allclose(model.predict_proba(new), model.predict_proba(new.assign(fever=0)))
    model.set_params(robustness=0.5).adapt(draw(2000, 1)[0]).set_params(robustness=1)
    np.testing.assert_allclose(model.predict_proba(new), model.predict_proba(new.assign(fever=0)))
    assert "fever" not in StableClassifier(stable=["fever"]).fit(X, y).adapt(new).adaptation_.actions


def three_classes(n, seed, shares, link=1.0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=shares)
    means = np.array([[0, 0, 0, 0, 0], [1.2, 0, 1, 0.8, 2 * link], [0, 1.2, 1, -0.8, -2 * link]])
    return means[y] + rng.normal(size=(n, 5)), y


@pytest.mark.parametrize("make", [StableClassifier, CRLRClassifier])
def test_a_new_mix_of_three_classes_is_estimated_and_followed(make):
    model, shares = make().fit(*three_classes(4000, 0, [1 / 3] * 3)), np.array([0.7, 0.2, 0.1])
    X, y = three_classes(3000, 1, shares)
    report, before = model.check(X), model.score(X, y)
    assert not report["matters"].any() and report.attrs["summary"].startswith(
        "The class mix seems to have moved"
    )
    np.testing.assert_allclose(model.adapt(X).adaptation_.rate, shares, atol=0.06)
    assert model.score(X, y) > before + 0.02


def test_a_reversed_link_with_three_classes_is_learned_anew():
    model = StableClassifier().fit(*three_classes(4000, 0, [1 / 3] * 3))
    (X, y), intact = three_classes(3000, 1, [1 / 3] * 3, link=-1), three_classes(3000, 1, [1 / 3] * 3)
    assert model.check(X).index[0] == 4
    assert copy.copy(model).adapt(X).score(X, y) > model.score(*intact) - 0.04


def test_batches_do_not_compound(model):
    broken, other = draw(1000, 1, link=0)[0], draw(1000, 2)[0]
    alone = copy.copy(model).adapt(other).predict_proba(other)
    np.testing.assert_array_equal(model.adapt(broken).adapt(other).predict_proba(other), alone)


def test_a_small_batch_changes_nothing_and_says_so(model):
    X, _ = draw(30, 1, link=-1)
    before = model.predict_proba(X)
    with pytest.warns(StableLearnWarning, match="too few"):
        model.adapt(X)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert set(model.check(X)["status"]) == {"too few rows"}


def test_a_loaded_model_checks_and_adapts_alike(model, tmp_path):
    X, _ = draw(1000, 1, link=0)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.check(X), model.check(X))
    save(loaded.adapt(X), tmp_path / "adapted")
    np.testing.assert_array_equal(
        load(tmp_path / "adapted").predict_proba(X), model.adapt(X).predict_proba(X)
    )


def sensors(n, seed, gain=1.0):
    rng = np.random.default_rng(seed)
    lamps = rng.normal(3, 1, size=(n, 3))
    light = lamps.sum(axis=1) + 0.3 * rng.normal(size=n)
    readings = light[:, None] + 0.15 * rng.normal(size=(n, 3))
    readings[:, 0] *= gain
    return np.c_[lamps, readings], light > 9


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_rescaled_sensor_is_named_and_outvoted(convert):
    (X, y), (X_new, y_new) = sensors(3000, 0), sensors(1000, 1, gain=0.5)
    model, X_new = StableClassifier(robustness=0).fit(convert(X), y), convert(X_new)
    before, report = model.score(X_new, y_new), model.check(X_new)
    assert report.index[report["matters"]].tolist() == [3]
    assert before < 0.85 < 0.95 < model.adapt(X_new).score(X_new, y_new)


def test_a_column_that_was_not_checked_gets_no_figures():
    X, y, _ = make_label_selection(1200, n_noise=290, random_state=0)
    report = StableClassifier().fit(X[:800], y[:800]).check(X[800:])
    unchecked = report["status"] == "not checked"
    assert unchecked.sum() == 300 - 256 and unchecked.is_monotonic_increasing
    assert report[["change", "impact"]].isna().eq(unchecked, axis=0).all(axis=None)
