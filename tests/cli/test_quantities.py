import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import stablelearn
from tests.helpers import rents


def write(name, n_rows, seed, **changes):
    X, y = rents(n_rows, seed, **changes)
    table = X.assign(rent=y.round(2), month=np.arange(n_rows) * 3 // n_rows)
    table.to_csv(name, index=False)
    return table


@pytest.mark.parametrize("method", ["stable", "crlr"])
def test_every_command_takes_a_quantity(run, method):
    write("train.csv", 1500, 0)
    new = write("new.csv", 1200, 1, link=0)
    printed = run(
        "fit", "train.csv", "--target", "rent", "--drop", "month", "--method", method, "--output", "m"
    )
    assert "task is regression" in printed.err and "Regressor" in printed.out
    scores = pd.read_csv(io.StringIO(run("predict", "m", "new.csv", "--explain", 1).out))
    assert_allclose(scores["prediction"], stablelearn.load("m").predict(new), rtol=1e-5)
    assert ("lower" in scores) == (method == "stable")

    result = json.loads(run("evaluate", "m", "new.csv", "--adapt", "--json").out)
    for name, score in {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}.items():
        assert result[name] == pytest.approx(score(new["rent"], scores["prediction"]), rel=1e-4)
    assert result["base_rate"]["rmse"] == pytest.approx(new["rent"].std(), rel=0.01)
    assert result["adapted"]["rmse"] < result["rmse"]
    assert "RMSE" in run("evaluate", "m", "new.csv", "--by", "month", "--adapt").out

    checked = json.loads(run("check", "m", "new.csv", "--json", status=1).out)
    assert checked["broken"] == ["deposit"]
    assert checked["expected_scores"]["rmse"] == pytest.approx(result["rmse"], rel=0.15)
    assert "RMSE" in run("check", "m", "new.csv", "--by", "month", "--report", "page.html", status=1).out
    assert "labels" in run("predict", "m", "new.csv", "--adapt", "--target", "rent").err
    assert "predicts a quantity" in run("predict", "m", "new.csv", "--threshold", 0.3, status=2).err


def test_the_task_follows_the_target_unless_it_is_named(run):
    table = write("train.csv", 300, 0)

    def fit(labels, *options, status=0):
        table.assign(rent=labels).to_csv("train.csv", index=False)
        printed = run("fit", "train.csv", "--target", "rent", "--json", *options, status=status)
        return printed.err if status else json.loads(printed.out)["task"]

    few, many = (table["rent"] / 100).round(), (table["rent"] / 20).round()
    assert [fit(few), fit(few, "--task", "regression")] == ["classification", "regression"]
    assert [fit(many), fit(many, "--task", "classification")] == ["regression", "classification"]
    assert fit([f"${rent:,.2f}" for rent in table["rent"]]) == "regression"
    assert "holds 'ask'" in fit(["ask", *table["rent"][1:]], status=2)
    assert "missing in line 2" in fit(["n/a", *table["rent"][1:]], status=2)
    assert "predicts classes" in fit(many, "--method", "crlvq", status=2)


def test_audit_of_a_quantity(run, tmp_path):
    write("train.csv", 1500, 0)
    options = "--target", "rent", "--drop", "month", "--report", "audit.html", "--json"
    result = json.loads(run("audit", "train.csv", *options).out)
    scores = pd.DataFrame(result["scores"]).set_index("model")
    assert set(result["fragile"]) == {"deposit", "fee"} and result["recommended"].startswith("stable")
    # The label's variance is 2.07, of which the causes leave 0.36, and with both effects 0.12.
    expected = {"ridge regression": 0.12 / 2.07, "stable at robustness 1": 0.36 / 2.07, "base rate": 1}
    assert_allclose(scores.loc[[*expected], "unshifted"], [*expected.values()], rtol=0.2)
    assert "Brier" not in (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_an_audit_takes_its_task_from_the_estimators():
    X, y = rents(400, 0)
    found = stablelearn.audit(X.drop(columns="town"), (y / 100).round(), estimators=[Ridge()])
    assert found.score_name == "relative squared error" and found.scores.loc["Ridge", "unshifted"] < 0.2
