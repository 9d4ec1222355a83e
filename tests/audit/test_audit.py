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
from sklearn.metrics import brier_score_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from stablelearn import StableClassifier, audit, datasets, shifts
from stablelearn._audit.candidates import (
    at_robustness,
    default_estimators,
    encoded_once,
    fit_all,
    predict_all,
)
from stablelearn._audit.influence import influential_columns
from stablelearn._audit.sample import Sample
from stablelearn._audit.scoring import Evidence, Trial, row_losses
from stablelearn._audit.verdict import choose
from stablelearn._audit.what_if import stress
from stablelearn._core.progress import watching
from stablelearn._estimators.plain import PlainLogistic

PLAIN = {"plain": PlainLogistic()}


@pytest.fixture(scope="module")
def lucas():
    return audit(*datasets.make_lucas(4000, random_state=0)[:2])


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


def test_trusted_columns_are_stressed_too_and_their_cost_to_our_model_is_shown(lucas):
    kinds = lucas.shifts.reset_index().groupby("column")["kind"].agg(frozenset)
    assert kinds["Smoking"] == kinds["Coughing"]
    assert lucas.fragility.loc["Smoking", "stable"] > lucas.fragility.loc["Smoking", "logistic regression"]
    counted = lucas.shifts.xs(True, level="counted")
    assert set(counted.xs("Smoking", level="column").index.get_level_values("kind")) == {"moved"}


def test_the_tables_and_the_verdict_agree(lucas):
    counted = lucas.shifts.xs(True, level="counted")
    np.testing.assert_allclose(lucas.scores["worst"], counted.max())
    np.testing.assert_allclose(lucas.scores["mean"], counted.mean())
    np.testing.assert_allclose(lucas.trade_off.loc[0.5, "worst"], lucas.scores.loc["stable", "worst"])
    assert f"{lucas.scores.loc[lucas.recommended, 'worst']:.3f}" in lucas.verdict
    assert lucas.bias_curve["logistic regression"].is_monotonic_decreasing


def test_independent_causes_get_the_ordinary_model():
    result = audit(*independent_causes(2000))
    assert result.verdict.startswith("Use the ordinary model")
    assert result.recommended in ("logistic regression", "boosted trees")
    assert result.fragile == []


def test_shuffled_labels_give_chance():
    X, y = independent_causes(1500)
    y = np.random.default_rng(1).permutation(y)
    memoriser = {"memoriser": KNeighborsClassifier(1)}
    for result in (audit(X, y), audit(X, y, estimators=memoriser, environment=np.arange(1500) % 2)):
        assert result.scores["unshifted_error"].between(0.43, 0.57).all()
        assert (result.scores["unshifted"] > 0.24).all()
    assert (result.environments > 0.43).all(axis=None)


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

    def discover_roles(X, y, **_):
        searched.append(set(X["a"]))
        return pd.DataFrame({"role": "undecided"}, X.columns)

    monkeypatch.setattr("stablelearn._audit.run.discover_roles", discover_roles)
    monkeypatch.setattr(Spy, "fitted", [])
    result = audit(X, y, estimators=[Spy()], environment=np.arange(300) % 3)
    assert searched == Spy.fitted[:1]
    for scores in (result.shifts, result.environments, result.scores[["unshifted"]]):
        assert scores.size
        np.testing.assert_allclose(scores, 0.25)


def test_held_out_environments_are_kept_apart_and_decide_the_verdict():
    parts = [
        datasets.make_label_selection(600, bias_rate=r, n_noise=0, random_state=i)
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


def test_the_brier_score_is_scikit_learns_for_any_number_of_classes():
    X, y = independent_causes(200)
    for labels in (y, np.array(["x", "y", "z"])[y + (X["a"] > 1)]):
        model = LogisticRegression().fit(X, labels)
        expected = brier_score_loss(labels, model.predict_proba(X), scale_by_half=True)
        assert row_losses([model], X, labels)[0].mean(axis=1) == pytest.approx(
            [expected, 1 - model.score(X, labels)]
        )


def test_the_shortcuts_to_predictions_equal_the_models_own():
    X, y, _ = datasets.make_lucas(800, random_state=0)
    X["Allergy"] = np.where(X["Allergy"], "pollen", np.where(X["Anxiety"], "nuts", "none"))
    models = fit_all(default_estimators(0), X, y, None)
    models += [at_robustness(models[-1], level) for level in (0, 0.3, 1)]
    for quick, model in zip(predict_all(*encoded_once(models, X)), models, strict=True):
        np.testing.assert_allclose(quick, model.predict_proba(X), atol=1e-6)


def test_setting_a_column_scores_as_the_public_shift_does():
    X, y, _ = datasets.make_lucas(400, random_state=0)
    sample = Sample.draw(X, y, None, 400, rng := np.random.default_rng(0))
    model = PlainLogistic().fit(X, y)
    table = stress({"m": model}, X, sample, [X.columns.get_loc("Coughing")], set(), rng).table()
    chances = [model.predict_proba(shifts.set_column(X[sample.held], "Coughing", v))[:, 1] for v in (1, 0)]
    expected = [brier_score_loss(y[sample.held], chance) for chance in chances]
    assert table.xs("set")["m"].tolist() == pytest.approx(expected)


def test_an_interval_is_two_standard_errors_each_way():
    losses = np.random.default_rng(0).random((1, 2, 2000))
    trial = Trial(np.arange(2000), np.ones(2000), losses)
    scores = Evidence.gather(pd.Index(["m"]), trial, [], seed=0).scores.loc["m"]
    assert scores["unshifted_high"] - scores["unshifted_low"] == pytest.approx(
        2 * 1.96 / (12 * 2000) ** 0.5, rel=0.15
    )


def test_influential_columns_are_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 700))
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    model.coef_[:] = 0
    model.coef_[0, [613, 5, 288]] = 3, -2, 1
    assert influential_columns([model], X, list(range(700)), rng) == [613, 5, 288]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_every_kind_of_table_gives_the_same_scores(convert):
    X, y = independent_causes(400)
    own = [LogisticRegression()]
    result = audit(convert(X), y, estimators=own)
    np.testing.assert_allclose(result.scores, audit(X, y, estimators=own).scores, atol=1e-4)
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
    assert (result.scores["unshifted_error"] < 0.4).all()
    assert "Real evidence" in result.to_html()


def test_a_model_that_reads_no_column_still_gets_a_report():
    result = audit(*independent_causes(100), estimators=[DummyClassifier()])
    assert result.shifts.empty
    assert result.scores["worst"].item() == result.scores["unshifted"].item()
    assert result.verdict in result.to_html() and result.to_dict()["bias_curve"] is None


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
    assert result.verdict.startswith("Use the ordinary model")
    assert "rows could be held out" in result.to_html()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"max_rows": 10}, "at least 30 rows"),
        ({"estimators": [LinearSVC()]}, "'LinearSVC' has no predict_proba"),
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


@pytest.mark.parametrize(
    "rivals, expected",
    [
        ({"safe": (0.12, 0.15)}, "safe"),
        ({"barely": (0.12, 0.29)}, "plain"),
        ({"safest": (0.14, 0.15), "cheap": (0.11, 0.16)}, "cheap"),
        ({"safest": (0.14, 0.15), "cheap": (0.11, 0.22)}, "safest"),
    ],
)
def test_a_model_is_recommended_for_a_real_saving_and_near_ties_go_to_the_cheaper(rivals, expected):
    scores = pd.DataFrame({"plain": (0.1, 0.3), **rivals}, index=["unshifted", "worst"]).T
    certain = pd.DataFrame([scores["worst"]] * 10)
    assert choose(Evidence(scores, certain), ["plain"])[0] == expected
    doubtful = certain.assign(plain=[0.1, 0.5] * 5)
    assert choose(Evidence(scores, doubtful), ["plain"])[0] == "plain"
