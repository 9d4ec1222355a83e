import copy
import importlib.util
import inspect
import json
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from stablelearn import StableClassifier, audit, datasets, load, save, shifts
from stablelearn._audit.candidates import default_estimators, is_ordinary
from stablelearn._audit.influence import influential_columns
from stablelearn._audit.panel import Panel
from stablelearn._audit.sample import Sample
from stablelearn._audit.stress import Link
from stablelearn._audit.what_if import HeldRows, stress
from stablelearn._core.progress import watching
from stablelearn._estimators.plain import PlainLogistic
from stablelearn._tables.target import Classes

PLAIN = {"plain": PlainLogistic()}


@pytest.fixture(scope="module")
def lucas():
    return audit(*datasets.make_lucas(4000, random_state=0)[:2])


def draw(X, y, **given):
    """The sample of `audit(X, y)`."""
    rng = np.random.default_rng(0)
    rng.integers(2**31)
    return Sample.draw(X, y, rng, max_rows=50_000, **given)


def independent_causes(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return X, (X @ [1.5, -1, 1, 0.7] + rng.logistic(size=n_rows) > 0).to_numpy(int)


def test_on_lucas_coughing_is_fragile_and_the_stable_model_is_recommended(lucas):
    assert lucas.fragile[0] == lucas.fragility.index[0] == "Coughing"
    assert not {"Smoking", "Genetics"} & set(lucas.fragile)
    assert isinstance(lucas.estimator, StableClassifier)
    assert lucas.verdict.startswith("Use the stable model")
    assert "'Coughing'" in lucas.verdict


def test_the_simulated_cut_costs_what_the_real_intervention_does(lucas):
    X, y, _ = datasets.make_lucas(20_000, random_state=1)
    cut_X, cut_y, _ = datasets.make_lucas(
        20_000, interventions={"Coughing": X["Coughing"].mean()}, random_state=2
    )
    real = brier_score_loss(cut_y, PlainLogistic().fit(X, y).predict_proba(cut_X)[:, 1])
    simulated = lucas.shifts["logistic regression"].xs(("cut loose", "Coughing"), level=["kind", "column"])
    assert simulated.item() == pytest.approx(real, abs=0.025)


def test_the_recommended_estimator_is_the_model_that_was_scored_and_can_be_saved(lucas, tmp_path):
    assert lucas.recommended == "stable with adapt" and "predict --adapt" in lucas.verdict
    X, y, _ = datasets.make_lucas(2000, random_state=1)
    batch = datasets.make_lucas(1000, variant=2, random_state=2).X
    save(copy.deepcopy(lucas.estimator).fit(X, y), tmp_path / "model")
    model, by_hand = load(tmp_path / "model"), StableClassifier(**lucas.estimator.get_params()).fit(X, y)
    unadapted = by_hand.predict_proba(batch)
    np.testing.assert_allclose(model.predict_proba(batch), by_hand.adapt(batch).predict_proba(batch))
    assert np.abs(by_hand.predict_proba(batch) - unadapted).mean() > 0.02
    np.testing.assert_array_equal(model.predict(batch), by_hand.predict(batch))
    np.testing.assert_allclose(model.predict_proba(batch[:5]), unadapted[:5])
    np.testing.assert_allclose(model.adapt(batch).predict_proba(X), by_hand.predict_proba(X))


def test_every_column_gets_the_same_shifts_and_its_role_weighs_them(lucas):
    kinds = lucas.shifts.reset_index().groupby("column")["kind"].agg(frozenset)
    assert kinds["Smoking"] == kinds["Coughing"]
    plausibility = lucas.plausibility.groupby(["kind", "column"]).first()
    for column in ("Smoking", "Coughing"):
        assert plausibility["cut loose", column] == lucas.roles.loc[column, "breaking"]
        assert plausibility["reversed", column] == pytest.approx(lucas.roles.loc[column, "effect"], abs=0.02)
    assert plausibility["reversed", "Smoking"] < 0.2 < 0.8 < plausibility["reversed", "Coughing"]


def test_the_tables_and_the_verdict_agree(lucas):
    mean = np.average(lucas.shifts, axis=0, weights=lucas.plausibility)
    np.testing.assert_allclose(lucas.scores["mean"], mean, atol=1e-3)
    certain, counted = (lucas.shifts[lucas.plausibility >= least].max() for least in (1, 1e-9))
    assert lucas.scores["worst"].between(certain - 1e-6, counted + 1e-6).all()
    for level, name in {0: "stable at robustness 0", 0.5: "stable", 1: "stable at robustness 1"}.items():
        np.testing.assert_allclose(lucas.trade_off.loc[level, "worst"], lucas.scores.loc[name, "worst"])
    assert f"{lucas.scores.loc[lucas.recommended, 'worst']:.3f}" in lucas.verdict
    assert lucas.bias_curve["logistic regression"].is_monotonic_decreasing


def test_weighted_scores_are_scikit_learns_for_a_weighted_fit():
    X, y = independent_causes(600)
    weight = np.random.default_rng(1).lognormal(size=600) * np.where(y, 5, 1)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    own = {"pipeline": pipeline, "neighbours": KNeighborsClassifier()}
    result = audit(X.assign(w=weight), y, sample_weight="w", estimators=own)
    held = draw(X, y, sample_weight=weight).held
    pipeline.fit(X[~held], y[~held], logisticregression__sample_weight=weight[~held])
    chances = {
        "pipeline": pipeline.predict_proba(X[held])[:, 1],
        "base rate": np.full(held.sum(), np.average(y[~held], weights=weight[~held])),
    }
    for name, chance in chances.items():
        expected = [f(y[held], chance, sample_weight=weight[held]) for f in (brier_score_loss, roc_auc_score)]
        assert result.scores.loc[name, ["unshifted", "auc"]].tolist() == pytest.approx(expected, abs=1e-5)
    assert "w" not in result.roles.index
    assert any("without the weights" in note and "'neighbours'" in note for note in result.warnings)


def test_rows_of_no_weight_change_nothing():
    X, y = independent_causes(400)
    junk = audit(pd.concat([X, -X]), np.r_[y, y], sample_weight=np.repeat([1, 0], 400), estimators=PLAIN)
    assert junk.to_dict() == audit(X, y, estimators=PLAIN).to_dict()


def test_independent_causes_get_the_ordinary_model():
    result = audit(*independent_causes(2000))
    assert result.verdict.startswith("Use the ordinary model")
    assert is_ordinary(result.estimator)
    assert result.fragile == []


def test_shuffled_labels_give_chance():
    X, y = independent_causes(1500)
    y = np.random.default_rng(1).permutation(y)
    memoriser = {"memoriser": KNeighborsClassifier(1)}
    for result in (audit(X, y), audit(X, y, estimators=memoriser, environment=np.arange(1500) % 2)):
        assert result.scores["unshifted_error"].between(0.43, 0.57).all()
        assert (result.scores["unshifted"] > 0.24).all()
        assert "expect little" in result.verdict
    assert (result.environments["memoriser"] > 0.43).all()


class Spy(DummyClassifier):
    """Certain of the wrong class on any row whose first column it has seen."""

    fitted: ClassVar[list] = []

    def fit(self, X, y):
        self.seen_ = dict(zip(X["a"], y, strict=True))
        self.fitted.append(set(X["a"]))
        return super().fit(X, y)

    def predict_proba(self, X):
        wrong = np.array([1 - self.seen_.get(value, 0.5) for value in X["a"]])
        return np.c_[1 - wrong, wrong]


def test_no_row_that_was_fitted_or_searched_is_scored(monkeypatch):
    X, y = independent_causes(300)
    searched = []

    def fit(model, X, y, environment, fit=StableClassifier.fit):
        searched.append(set(X["a"]))
        return fit(model, X, y, environment=environment)

    monkeypatch.setattr(StableClassifier, "fit", fit)
    monkeypatch.setattr(Spy, "fitted", [])
    result = audit(X, y, estimators=[Spy()], environment=np.arange(300) % 3)
    assert searched == Spy.fitted[:1]
    for scores in (result.shifts["Spy"], result.environments["Spy"], result.scores.loc["Spy", "unshifted"]):
        assert scores.size
        np.testing.assert_allclose(scores, 0.25)


def test_held_out_environments_are_kept_apart_and_decide_the_verdict():
    parts = [
        datasets.make_label_selection(600, bias_rate=r, n_noise=12, random_state=i)
        for i, r in enumerate((0.95, 0.85, 0.3))
    ]
    X = pd.concat([part.X.assign(site=site) for part, site in zip(parts, "ABC", strict=True)])
    y = pd.concat([part.y for part in parts])
    result = audit(X, y, environment="site", estimators={**PLAIN, "ours": StableClassifier()})
    assert "site" not in result.roles.index
    away = (X.pop("site") == "C").to_numpy()
    by_hand = brier_score_loss(y[away], PlainLogistic().fit(X[~away], y[~away]).predict_proba(X[away])[:, 1])
    assert result.environments.loc["C", "plain"] == pytest.approx(by_hand)
    assert result.environment_scores.loc["plain", "worst"] == pytest.approx(by_hand)
    assert result.recommended == "ours"
    np.testing.assert_allclose(
        result.environment_scores["unshifted_low"], result.scores["unshifted_low"], atol=1e-6
    )
    assert "held-out environment" in result.verdict


def test_the_brier_score_is_the_formulas_for_several_classes_and_one_that_a_model_never_saw():
    X, y = independent_causes(200)
    labels = np.array(["x", "y", "z"])[y + (X["a"] > 1)]
    model, target = LogisticRegression().fit(X[labels != "x"], labels[labels != "x"]), Classes.of(labels)
    panel = Panel({"model": model}, target, np.full(3, 1 / 3))
    expected = ((np.c_[np.zeros(200), model.predict_proba(X)] - pd.get_dummies(labels)) ** 2).sum(
        axis=1
    ).mean() / 2
    losses = panel.losses(panel.predict(X), target.encode(labels))
    assert losses[0].mean(axis=1) == pytest.approx([expected, 1 - model.score(X, labels)])


def test_the_shortcuts_to_fits_and_predictions_equal_the_models_own():
    X, y, _ = datasets.make_lucas(800, random_state=0)
    X["Allergy"] = np.where(X["Allergy"], "pollen", np.where(X["Anxiety"], "nuts", "none"))
    candidates, batch = default_estimators(0), shifts.cut_loose(X, "Coughing", random_state=0)
    batch.loc[::2, "Allergy"] = None
    panel, encoded = Panel.fit(candidates, X, draw(X, y), np.arange(800)).encoded_once(batch)
    for quick, estimator in zip(
        panel.predict(encoded), [*candidates.values(), DummyClassifier()], strict=True
    ):
        np.testing.assert_allclose(quick, estimator.fit(X, y).predict_proba(batch), atol=1e-6)


def test_setting_a_column_scores_as_the_public_shift_does():
    X, y, _ = datasets.make_lucas(400, random_state=0)
    sample, model = draw(X, y), PlainLogistic().fit(X, y)
    held = HeldRows(Panel({"m": model}, sample.target, np.full(2, 0.5)), X[sample.held], sample)
    roles = pd.DataFrame({"breaking": 1, "effect": 1}, X.columns)
    table = stress(held, [X.columns.get_loc("Coughing")], roles, np.random.default_rng(0)).table()
    chances = [model.predict_proba(shifts.set_column(X[sample.held], "Coughing", v))[:, 1] for v in (1, 0)]
    expected = [brier_score_loss(y[sample.held], chance) for chance in chances]
    assert table.xs("set")["m"].tolist() == pytest.approx(expected)


def test_selection_reaches_its_rate_and_at_the_rows_own_rate_changes_nothing():
    rng = np.random.default_rng(0)
    is_favoured, weight = rng.random(2000) < 0.25, rng.exponential(size=2000)
    is_high = rng.random(2000) < np.where(is_favoured, 0.3, 0.05)
    link = Link(0.6, is_high.astype(int), is_high, is_favoured, weight)

    def rate(weight):
        sides = (is_favoured, ~is_favoured)
        return np.mean([np.average((is_high == is_favoured)[side], weights=weight[side]) for side in sides])

    np.testing.assert_allclose(link.factors(rate(weight)), 1)
    for wanted in (0.1, 0.5, 0.9):
        selected = weight * link.factors(wanted)
        assert (rate(selected), selected @ is_favoured) == pytest.approx((wanted, weight @ is_favoured))


def test_influential_columns_are_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 700))
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    model.coef_[:] = 0
    model.coef_[0, [613, 5, 288]] = 3, -2, 1
    panel = Panel({"m": model}, Classes(model.classes_), np.full(2, 0.5))
    assert influential_columns(panel, X, list(range(700)), 0.25, rng) == [613, 5, 288]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_every_kind_of_table_gives_the_same_scores(convert):
    X, y = independent_causes(400)
    own = [LogisticRegression()]
    result = audit(convert(X), y, estimators=own)
    # The roles of a sparse table differ a little, and with them the plausibilities.
    np.testing.assert_allclose(result.scores, audit(X, y, estimators=own).scores, atol=0.005)
    assert "Verdict" in result.to_html()


def test_several_classes_dates_gaps_and_a_named_environment_in_a_polars_frame():
    X, y = independent_causes(450)
    labels = np.array(["low", "mid", "high"])[y + (X["a"] > 1)]
    cells = X.to_dict("list") | {
        "b": (np.datetime64("2024-06-01") + (30 * X["b"].to_numpy()).astype(int)).tolist(),
        "site": ["north", "south", None] * 150,
    }
    result = audit(pl.DataFrame(cells), labels, environment="site")
    assert set(result.environments.index) == {"north", "south"}
    assert {"a", "b"} <= set(result.fragility.index)
    assert (result.scores["unshifted_error"].drop("base rate") < 0.4).all()
    assert "Real evidence" in result.to_html()


def test_a_model_that_reads_no_column_still_gets_a_report():
    result = audit(*independent_causes(100), estimators=[DummyClassifier()])
    assert result.shifts.empty
    assert (result.scores["worst"] == result.scores["unshifted"]).all()
    assert "expect little" in result.to_html() and result.to_dict()["bias_curve"] is None


def test_a_table_saved_as_text_gives_the_same_result_as_a_clean_one():
    X, y = independent_causes(300)
    X = X.round(2).assign(c=np.where(X["c"] > 0, "north", "south"))
    text = X.astype(str).replace(r"\.", ",", regex=True).assign(id=[f"r{i}" for i in range(300)])
    result = audit(text, y)
    np.testing.assert_allclose(result.scores, audit(X, y).scores, atol=1e-6)
    assert "Left out (id): 'id'." in result.warnings


def test_an_estimator_that_refuses_gaps_is_reported_and_not_fatal():
    result = audit(*independent_causes(300), estimators=[LogisticRegression(), PlainLogistic()])
    missing = result.shifts.xs("missing")
    assert missing["LogisticRegression"].isna().all() and missing["PlainLogistic"].notna().all()
    assert result.scores.notna().all(axis=None)
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_large_table_is_sampled_with_every_class_and_says_so():
    X, y = independent_causes(3000)
    y[:1] = 2
    result = audit(X, y, estimators=PLAIN, max_rows=1000)
    assert result.n_fitted + result.n_scored == pytest.approx(1000, abs=2)
    assert "of the 3,000 rows" in str(result)
    assert any("say little about 2" in warning for warning in result.warnings)


def test_leakage_gaps_and_copied_rows_are_warned_of():
    X, y = independent_causes(200)
    X = X.assign(outcome=y, d=X["d"].mask(X["a"] > 0))
    text = " ".join(audit(pd.concat([X, X]), np.r_[y, y], estimators=PLAIN).warnings)
    assert "'outcome' equals the label" in text
    assert "empty in 'd'" in text
    assert "50% of the rows repeat" in text


@pytest.mark.parametrize("n_rows, columns", [(30, list("abcd")), (200, ["a"])])
def test_the_smallest_tables_give_a_whole_report(n_rows, columns):
    X, y = independent_causes(n_rows)
    result = audit(X[columns], y)
    assert result.recommended == "stable" or is_ordinary(result.estimator)
    assert "rows could be held out" in result.to_html()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"max_rows": 10}, "at least 30 rows"),
        ({"estimators": [LinearSVC()]}, "'LinearSVC' has no predict_proba"),
        ({"estimators": {"base rate": PlainLogistic()}}, "another name"),
        ({"sample_weight": [1, 2]}, "sample_weight has shape"),
        ({"groups": "person"}, "no column 'person'"),
        ({"groups": ["everyone"] * 100}, "Too few separate rows or groups"),
        ({"estimators": []}, "estimators is empty"),
        ({"environment": "site"}, "no column 'site'"),
        ({"environment": ["here"] * 100}, "two or more"),
        ({"environment": ["here", "there"]}, "inconsistent numbers"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        audit(*independent_causes(100), **options)


def test_the_result_as_text_data_and_notebook_html(lucas):
    worst = lucas.scores.loc[lucas.recommended, "worst"]
    (line,) = (line for line in str(lucas).splitlines() if line.startswith("* "))
    assert f"{worst:.3f}" in line
    plain = json.loads(json.dumps(lucas.to_dict(), allow_nan=False))
    assert {row["model"]: row["worst"] for row in plain["scores"]}[plain["recommended"]] == worst
    assert plain["fragility"][0] == {"column": "Coughing", "brier": lucas.fragility.iloc[0].to_dict()}
    assert f"{worst:.3f}" in lucas._repr_html_()


def test_names_stay_text_in_a_terminal_and_a_notebook():
    X, y, _ = datasets.make_lucas(1000, random_state=0)
    result = audit(X.rename(columns={"Coughing": "\x1b[2J<b>"}), y, estimators={"\a<i>": PlainLogistic()})
    assert r"\x1b[2J<b>" in str(result) and not {"\x1b", "\a"} & set(str(result))
    assert "&lt;b&gt;" in result._repr_html_() and "<i>" not in result._repr_html_()


def test_the_same_seed_gives_the_same_audit_and_progress_is_shown():
    X, y = independent_causes(200)
    tasks = []
    with watching(lambda steps, task, total: tasks.append(task) or steps):
        first = audit(X, y, estimators=PLAIN, random_state=3)
    assert first.to_dict() == audit(X, y, estimators=PLAIN, random_state=3).to_dict()
    assert {"Fitting models", "Shifting columns"} <= set(tasks)


def test_no_module_can_shadow_the_function():
    assert importlib.util.find_spec("stablelearn.audit") is None
    assert inspect.isfunction(audit)
