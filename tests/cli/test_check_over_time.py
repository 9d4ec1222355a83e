"""`check --by`, `--ignore` and `--report`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stablelearn
from tests.audit.test_report import CHROMIUM, HOSTILE, browser  # noqa: F401
from tests.helpers import orders

NAMES = dict(zip(["price", "items", "channel", "-", "weight"], HOSTILE.values(), strict=True))
PRICE = NAMES["price"]


def table(n_rows, seed):
    X, y = orders(n_rows, seed)
    X["channel"] = X["channel"].replace("web", "<i>web</i>")
    return X.rename(columns=NAMES), pd.Series(np.array(["<u>no", "yes"])[y], name="</title><i>")


@pytest.fixture(scope="module")
def model():
    return stablelearn.StableClassifier().fit(*table(2000, 0))


def months(model, n_periods, size):
    """Saves the model, and shuffled rows whose last month has prices in cents and lost channels."""
    stablelearn.save(model, "m")
    X, _ = table(n_periods * size, 1)
    X["day"] = np.repeat(pd.date_range("2001-01-09", periods=n_periods, freq="MS"), size)
    X.loc[X.index[-size:], PRICE] *= 100
    X.loc[X.index[-size // 2 :], NAMES["channel"]] = None
    X[NAMES["weight"]] += 1
    X.sample(frac=1, random_state=0).to_csv("new.csv", index=False)
    return X


def test_each_period_is_checked_as_a_batch_and_a_known_fault_can_be_ignored(run, model):
    X = months(model, 3, 400)
    result = json.loads(
        run("check", "m", "new.csv", "--by", "day", "--every", "month", "--json", status=1).out
    )
    assert [period["value"] for period in result["by"]] == ["2001-02", "2001-03", "2001-04"]
    assert [PRICE in period["broken"] for period in result["by"]] == [False, False, True]
    with pytest.warns(stablelearn.StableLearnWarning, match="population"):
        assert result["by"][0]["expected_scores"] == pytest.approx(model.expected_scores(X[:400]))
    last = result["by"][-1]
    assert last["expected_scores_adapted"]["brier"] < last["expected_scores"]["brier"] - 0.02
    assert "Broken in 1 of 3" in run("check", "m", "new.csv", "--by", "day", status=1).out
    known = run("check", "m", "new.csv", "--by", "day", "--ignore", *result["broken"]).out
    assert "Nothing that matters" in known and "(rescaled)" in known


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by month", "no column 'month'"),
        ("--ignore age", "no column 'age'"),
        ("--by day --every year --report new.csv", "is an input"),
    ],
)
def test_a_mistake_gets_one_line_and_no_report(run, model, options, message):
    months(model, 1, 50)
    report = [] if "--report" in options else ["--report", "r.html"]
    (error,) = run("check", "m", "new.csv", *options.split(), *report, status=2).err.splitlines()
    assert message in error and not Path("r.html").exists()


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
@pytest.mark.parametrize(("n_periods", "size"), [(1, 300), (12, 150), (200, 20)])
def test_the_page_is_silent_self_contained_fits_and_keeps_text_as_text(run, model, browser, n_periods, size):  # noqa: F811
    months(model, n_periods, size)
    by = ["--by", "day", "--every", "month"] if n_periods > 1 else []
    run("check", "m", "new.csv", *by, "--report", "r.html", status=1)
    for width in (1200, 360):
        assert browser.open(Path("r.html").resolve(), width) == ([], [])
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert browser.evaluate("document.querySelectorAll('script, img, i, u').length") == 0
    assert browser.evaluate("document.title") == "Batch check: </title><i>"
    assert browser.evaluate("document.querySelectorAll('#periods tbody tr').length") == n_periods
    text = browser.evaluate("document.querySelector('#columns').innerText")
    assert PRICE in text and "<i>web</i>" in text
    # The last month's prices are drawn far above training's.
    script = (
        "[...document.querySelectorAll('#columns .chart')[0].querySelectorAll('g')].map(g => g.getBBox().y)"
    )
    training, *_, last = browser.evaluate(script)
    assert training > 0.9 and last < 0.5
