import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stablelearn import StableLearnWarning, read_table
from stablelearn._files.reading import read_batches
from stablelearn._files.request import Request
from stablelearn._tables.schema import Schema

TABLE = pd.DataFrame({"fee": [1.5, 2.5, 3.5, 4.5], "plan": ["a/b", "a/b", "pro", None]})


def test_every_type_means_what_it_means_in_pandas(tmp_path):
    table = TABLE.assign(
        wait=pd.to_timedelta([1, 2, None, 50], unit="h"),
        at=[dt.time(6), dt.time(18), None, dt.time(0)],
        day=[dt.date(2024, 1, day) for day in (1, 2, 3, 5)],
        seen=pd.date_range("2024-03-30", periods=4, tz="Europe/Oslo"),
        price=[Decimal("0.10"), Decimal("7.25"), None, Decimal(3)],
        shop=pd.Categorical(["1", "2", "1", "10"]),
        n=pd.array([2**60 + 1, None, 3, 4], "Int64"),
        ok=pd.array([True, None, False, True]),
    )
    table.to_parquet(path := tmp_path / "table")
    schema = Schema.infer(table)
    for frame in (read_table(path), *read_batches(path, Request())):
        assert Schema.infer(frame) == schema
        assert_array_equal(schema.encode(frame), schema.encode(table))
        assert frame["n"].iloc[0] == 2**60 + 1


def test_only_folders_below_the_named_one_are_columns(tmp_path):
    TABLE.to_parquet(folder := tmp_path / "fee=9" / "table", partition_cols=["plan"])
    for hidden in ("_temporary", ".staging"):
        (folder / hidden).mkdir()
        TABLE.to_parquet(folder / hidden / "part.parquet")
    (folder / "_SUCCESS").touch()
    table = read_table(folder).sort_values("fee", ignore_index=True)
    pd.testing.assert_frame_equal(table.astype({"plan": TABLE["plan"].dtype}), TABLE)
    assert read_table(folder / "plan=pro").to_dict("list") == {"fee": [3.5]}


def test_a_saved_index_is_a_column_only_on_request(tmp_path):
    TABLE.set_axis(pd.Index([9, 3, 7, 5], name="customer")).to_parquet(path := tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(read_table(path), pd.read_parquet(path))
    assert read_table(path, verbatim="customer")["customer"].tolist() == [9, 3, 7, 5]


def test_files_whose_columns_differ(tmp_path):
    pd.DataFrame({"fee": [1], "plan": ["pro"], "code": [7]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"code": ["V57"], "extra": [1], "fee": [2.5]}).to_parquet(tmp_path / "2.parquet")
    with pytest.warns(StableLearnWarning, match="Ignored 'extra'"):
        table = read_table(tmp_path)
    expected = {"fee": [1, 2.5], "plan": ["pro", np.nan], "code": ["7", "V57"]}
    pd.testing.assert_frame_equal(table.reset_index(drop=True), pd.DataFrame(expected))
