import json
from pathlib import Path

import pandas as pd
import pytest

from stablelearn._cli import main

TRAIN = Path(__file__).parents[2] / "examples" / "data" / "churn.csv"


@pytest.mark.parametrize("method", ["stable", "crlr"])
def test_check_names_a_fault_and_predict_says_that_it_undoes_it(method, tmp_path, capsys):
    def run(*words):
        status = main(list(map(str, words)))
        printed = capsys.readouterr()
        return status, " ".join((printed.out + printed.err).split())

    model, cents, table = tmp_path / "model", tmp_path / "cents.csv", pd.read_csv(TRAIN)
    table.assign(fee=table["fee"] * 100).to_csv(cents, index=False)
    run("fit", TRAIN, "--target", "churn", "--method", method, "--output", model)
    status, text = run("check", model, TRAIN)
    assert status == 0 and "Nothing that matters has broken." in text
    status, text = run("check", model, cents)
    assert status == 1 and "'fee' is 100 times larger" in text and "cost: what the change" in text
    result = json.loads(run("check", model, cents, "--json")[1])
    assert result["broken"] == ["fee"] and result["columns"][0]["status"] == "rescaled"
    _, text = run("predict", model, cents, "--adapt", "--output", tmp_path / "scores.csv")
    assert "'fee' is 100 times larger than in training, so that is undone." in text
