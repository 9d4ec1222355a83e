import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from stablelearn._files.writing import csv_header, csv_lines, json_lines


def csv_text(frame):
    return (csv_header(frame, ",") + csv_lines(frame, ",")).decode()


def test_written_cells_stay_text():
    cells = ["=1+1", "@x", "-2+3", " =A1", "-5", "-", 'say "a,b"', "two\nlines", "a;=1", None]
    text = csv_text(pd.DataFrame({"=name": cells, "p": 1 / 3}))
    names, numbers = zip(*csv.reader(io.StringIO(text)), strict=True)
    assert names == ("'=name", "'=1+1", "'@x", "'-2+3", "' =A1", *cells[4:-1], "")
    assert float(numbers[1]) == 1 / 3
    assert '"a;=1"' in text


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "Int64", "float16", "float32", "Float32"])
def test_numbers_of_any_width_are_written_as_their_values(dtype):
    frame = pd.DataFrame({"n": pd.Series([0, 7, 100], dtype=dtype)})
    frame["n"] = frame["n"] / 8 if frame["n"].dtype.kind == "f" else frame["n"]
    assert csv_lines(frame, ",").decode().split() == [repr(value) for value in frame["n"].tolist()]


def test_written_rows_read_back_exactly():
    frame = pd.DataFrame(
        {
            "p": [1 / 3, 1e-300, 5e-324, 1e22, -0.1],
            "100%": [1, -2, 2**62, 0, 7],
            "gappy": [0.5, np.nan, 2.0, 3.0, 4.0],
            'te"xt': ["a", None, 'say "hi"\n', "%s", "é"],
            "flag": [True, False, True, True, False],
        }
    )
    back = pd.read_csv(io.StringIO(csv_text(frame)), float_precision="round_trip")
    pd.testing.assert_frame_equal(back, frame, check_exact=True)
    records = [json.loads(line) for line in json_lines(frame).splitlines()]
    pd.testing.assert_frame_equal(pd.DataFrame(records), frame, check_exact=True)
    assert records[1]["gappy"] is None


def test_dates_are_written_without_a_time_unless_one_has_it():
    days = pd.to_datetime(["2017-05-01", None])
    frame = pd.DataFrame({"day": days, "moment": days + pd.Timedelta(hours=9)})
    assert csv_lines(frame, ";") == b"2017-05-01;2017-05-01 09:00:00\n;\n"
    assert json.loads(json_lines(frame[:1]))["day"] == "2017-05-01"


def test_no_rows_give_no_lines_and_a_lone_surrogate_is_escaped():
    frame = pd.DataFrame({"text": pd.Series(["a\udc80"], dtype=object), "p": 0.5})
    assert csv_lines(frame[:0], ",") == json_lines(frame[:0]) == b""
    assert csv_lines(frame, ",") == b"a\\udc80,0.5\n"
