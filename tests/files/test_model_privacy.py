import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stablelearn import save
from stablelearn._files.model.values import Record, decode
from stablelearn._tables.quantiles import anonymous_order_statistics
from tests.helpers import CLASSIFIERS, orders


def numbers_in(value):
    if isinstance(value, Record | dict):
        value = list((value.fields if isinstance(value, Record) else value).values())
    if isinstance(value, list | tuple):
        return np.concatenate([[], *map(numbers_in, value)])
    is_float = isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")
    return np.ravel(value) if is_float else []


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_a_file_holds_no_rare_text_and_no_rows_own_number(make, tmp_path):
    X, y = orders(400)
    towns = [f"hamlet {i // 2}" if i < 80 else f"city {i % 5}" for i in range(400)]
    seconds = np.random.default_rng(0).integers(10**8, size=400)
    X = X.assign(town=towns, born=pd.Timestamp("1990-01-01") + pd.to_timedelta(seconds, unit="s"))
    # Copies of the first rows are no more people.
    rows = np.r_[np.arange(400), np.tile(np.arange(40), 3)]
    model = make().fit(X.iloc[rows], y[rows])
    save(model, tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        text = archive.read("model.json").decode()
        stored = numbers_in(decode(json.loads(text)["model"], archive.read))
    assert "city 3" in text and "hamlet" not in text
    own = model.schema_.encode(X[["price", "weight", "born"]], absent_ok=True).ravel()
    assert len(stored) > 50 and not np.isin(own, stored).any()


def test_order_statistics_keep_shared_values_and_follow_negation():
    ranked = np.r_[1.0, 2, 3, 5, 5, 5, 7, 8, 9, 30]
    found = anonymous_order_statistics(ranked, np.arange(10))
    assert (found[3:6] == 5).all() and not np.isin(np.delete(found, [3, 4, 5]), ranked).any()
    assert_allclose(anonymous_order_statistics(-ranked[::-1], np.arange(10)), -found[::-1])
