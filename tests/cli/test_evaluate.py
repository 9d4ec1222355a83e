"""`evaluate`, and the options of `fit` and `predict` that come after a first prediction."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import stablelearn
from stablelearn._cli import inputs
from stablelearn._cli.periods import split_rows

DATA = Path(__file__).parents[2] / "examples" / "data"
TRAIN, NEW = pd.read_csv(DATA / "churn.csv"), pd.read_csv(DATA / "next_month.csv")
NEW = NEW.assign(w=np.random.default_rng(0).exponential(500, len(NEW)))
CHURNED = NEW["churn"] == "yes"


@pytest.fixture(scope="module")
def fitted():
    return stablelearn.StableClassifier().fit(TRAIN.drop(columns="churn"), TRAIN["churn"])


@pytest.fixture
def model(fitted, run):
    """Also saves it as m, and the new rows as new.csv."""
    stablelearn.save(fitted, "m")
    NEW.to_csv("new.csv", index=False)
    return stablelearn.load("m")


def test_evaluate_scores_the_whole_and_each_group_as_fitted_and_adapted(run, model):
    result = json.loads(
        run("evaluate", "m", "new.csv", "--weight", "w", "--by", "region", "--adapt", "--json").out
    )
    chances = model.predict_proba(NEW)[:, 1]
    assert result["rows"] == len(NEW) and model.expected_scores(NEW).keys() <= result.keys()
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(CHURNED, chances, sample_weight=NEW["w"]))
    rate = np.mean(TRAIN["churn"] == "yes")
    assert result["base_rate"]["brier"] == pytest.approx(np.average((rate - CHURNED) ** 2, weights=NEW["w"]))
    low, high = result["adapted"]["change_intervals"]["brier"]
    assert low < result["adapted"]["brier"] - result["brier"] < high
    assert high - low < np.ptp(result["intervals"]["brier"])  # it is paired
    for part in result["by"]:
        rows = NEW[NEW["region"] == part["value"]]
        adapted = model.adapt(rows).predict_proba(rows)[:, 1]
        expected = metrics.brier_score_loss(CHURNED[rows.index], adapted, sample_weight=rows["w"])
        assert (part["rows"], part["adapted"]["brier"]) == (len(rows), pytest.approx(expected))
    assert (
        "Brier score" in run("evaluate", "m", "new.csv", "--by", "region", "--adapt", "--cost-ratio", 3).out
    )


def test_predict_at_the_best_threshold_costs_what_evaluate_said(run, model):
    costs = json.loads(run("evaluate", "m", "new.csv", "--cost-ratio", 5, "--json").out)["costs"]
    scores = pd.read_csv(
        io.StringIO(run("predict", "m", "new.csv", "--threshold", costs["best_threshold"]).out)
    )
    flagged = scores["prediction"] == "yes"
    assert flagged.equals(scores["probability_yes"] >= costs["best_threshold"])
    assert np.mean(np.where(CHURNED, 5 * ~flagged, flagged)) == pytest.approx(costs["cost_at_best"])


def test_labels_may_be_respelled_renamed_or_missing(run, model):
    clean = json.loads(run("evaluate", "m", "new.csv", "--json").out)
    more = pd.concat(
        [NEW.assign(churn=CHURNED.map({True: "TRUE ", False: "false"})), NEW[:9].assign(churn="N/A")]
    )
    more.rename(columns={"churn": "left"}).to_csv("more.csv", index=False)
    printed = run("evaluate", "m", "more.csv", "--target", "Left", "--skip-unlabelled", "--json")
    assert json.loads(printed.out) == clean and "Skipped 9 of 1,009 rows" in printed.err


def test_predict_gives_the_main_reasons_after_adapting_to_a_few_labels(run, model):
    few = NEW.assign(churn=NEW["churn"].where(NEW.index % 5 == 0))
    few.to_csv("few.csv", index=False)
    printed = run("predict", "m", "few.csv", "--adapt", "--target", "churn", "--explain", 2)
    scores, parts = pd.read_csv(io.StringIO(printed.out)), model.adapt(few, few["churn"]).explain(few)
    assert "200 labels" in printed.err
    assert_allclose(scores["probability_yes"], model.predict_proba(few)[:, 1])
    assert scores["reason_1"].tolist() == parts.abs().idxmax(axis=1).tolist()
    assert_allclose(scores["contribution_2"].abs(), np.sort(parts.abs())[:, -2])
    assert scores["role_2"].tolist() == model.roles_["role"][scores["reason_2"]].tolist()


def test_the_few_labels_of_a_long_file_are_all_used(run, model, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_ROWS", 300)
    NEW.assign(churn=NEW["churn"].where(NEW.index >= 950)).to_csv("few.csv", index=False)
    assert "50 labels" in run("predict", "m", "few.csv", "--adapt", "--target", "churn").err


@pytest.mark.parametrize("method", ["stable", "crlr"])
def test_fit_takes_weights_and_groups(run, method):
    table = TRAIN.assign(w=np.where(TRAIN["churn"] == "yes", 4000, 1000), home=TRAIN.index // 2)
    table.to_csv("train.csv", index=False)
    options = "--weight", "w", "--group", "home", "--method", method, "--output", "m"
    printed = run("fit", "train.csv", "--target", "churn", *options)
    assert method == "stable" or "of 2,000 rows" in " ".join(printed.out.split())
    model = stablelearn.load("m")
    assert not {"w", "home"} & set(model.feature_names_in_)
    assert model.predict_proba(TRAIN)[:, 1].mean() > np.mean(TRAIN["churn"] == "yes") + 0.04


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate m new.csv --target region", "is 'north' in line 2, but the model's classes are 'no' and"),
        ("evaluate m new.csv --target chrun", "--target: There is no column 'chrun'. Did you mean 'churn'?"),
        ("evaluate m new.csv --weight region", "must be a number of 0 or more, but line 2 holds 'north'"),
        ("evaluate m new.csv --by region --every week", "--every needs dates"),
        ("evaluate m new.csv --every week", "named with --by"),
        ("evaluate m new.csv --cost-ratio 0", "above 0"),
        ("evaluate m gaps.csv", "missing in line 3. Fill it in, or leave such rows out"),
        ("evaluate m gaps.csv --skip-unlabelled --by w", "limit of 1,000"),
        ("predict m new.csv --threshold 30 --output out.csv", "from 0 to 1, not 30"),
        ("predict m new.csv --threshold nan --output out.csv", "from 0 to 1, not nan"),
        ("predict m new.csv --explain 0 --output out.csv", "from 1 up"),
        ("predict m new.csv --target churn --output out.csv", "gives labels to --adapt"),
        ("predict m new.csv --adapt --target region --output out.csv", "the model's classes are"),
    ],
)
def test_a_mistake_gets_one_line(run, model, arguments, message):
    gaps = pd.concat([NEW.assign(churn=NEW["churn"].mask(NEW.index == 1)), NEW.assign(w=NEW["w"] + 1)])
    gaps.to_csv("gaps.csv", index=False)
    errors = [line for line in run(*arguments.split(), status=2).err.splitlines() if "Skipped" not in line]
    assert len(errors) == 1 and message in errors[0]
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("cells", "every", "names"),
    [
        (["10", "9", "", "9"], None, ["9", "10", "(empty)"]),
        (["Mar", "jan", "Feb", "Jan ", "jan"], None, ["jan", "Feb", "Mar"]),
        (["2024 W10", "2023 W52", "2024 W9"], None, ["2023 W52", "2024 W9", "2024 W10"]),
        (["west", "east", "west"], None, ["west", "east"]),
        (["13/02/2024", "01/02/2024", "31/01/2024"], "month", ["2024-01", "2024-02"]),
        (["2024-01-03 23:00", "2024-01-07 08:00", "2024-01-08 00:00"], "week", ["2024-01-01", "2024-01-08"]),
        (pd.date_range("2024", periods=800, freq="2h").astype(str), None, ["2024-01", "2024-02", "2024-03"]),
    ],
)
def test_periods_are_named_and_ordered(cells, every, names):
    periods = split_rows(pd.Series(cells, name="when", dtype=object), every)
    assert list(periods) == names
    assert sorted(np.concatenate(list(periods.values()))) == list(range(len(cells)))
