import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stablelearn import StableLearnWarning, read_table
from stablelearn._files import layout
from stablelearn._files.reading import read_batches, read_sample
from stablelearn._files.writing import csv_text, json_lines
from stablelearn._tables.schema import Schema

TABLE = pd.DataFrame(
    {
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-02", "2024-03-02"]),
        "price": [1234.5, 0.25, np.nan, 7.0],
        "visits": [1200, 3, 45, 2345],
        "city": ["Zürich", "São Paulo", "Zürich", "Rome, Italy"],
        "member": [True, False, False, True],
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines(keepends=True)
GERMAN = """day;price;visits;city;member
31.01.2024;1.234,5;1.200;Zürich;yes
01.02.2024;0,25;3;São Paulo;no
02.03.2024;NA;45;ZÜRICH;no
02.03.2024;7;2.345;Rome, Italy;YES
"""
AMERICAN = """Day, Price, Visits, City, Member
1/31/2024, "1,234.50", "1,200", Zürich, TRUE
2/1/2024, 0.25, 3, São Paulo , FALSE
3/2/2024, ?, 45, Zürich, FALSE
3/2/2024, 7.00, "2,345", "Rome, Italy", TRUE
"""
FORMS = {
    **{code: CLEAN.encode(code) for code in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "all quoted": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "blank rows": "".join(["\n", HEADER, LINES[0], "  \n,,,,\n", *LINES[1:], "\n\n"]),
    "title": f"Sales, by day\n\n{CLEAN}",
    "padded title": f"Sales,,,,\nFrom:,May,,,\n,,,,\n{CLEAN}",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "german": GERMAN,
    "german title": f"sep=;\nUmsatz, Mai\n{GERMAN}",
    "american": AMERICAN,
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def assert_same_as_table(frame):
    clean, own = Schema.infer(TABLE), Schema.infer(frame)
    assert own.kinds == clean.kinds
    for schema in (clean, own):
        assert_array_equal(schema.encode(frame), clean.encode(TABLE))
        assert_array_equal(schema.encode(TABLE), clean.encode(TABLE))


@pytest.mark.parametrize("form", FORMS)
def test_text_files_as_people_save_them(saved, form):
    assert_same_as_table(read_table(saved(FORMS[form])))


def test_workbooks_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.XLSX", engine="xlsxwriter") as book:
        book.book.add_worksheet("Cover").write(0, 0, "Exported today")
        TABLE.to_excel(book, sheet_name="May", index=False, startrow=2, startcol=1)
        book.sheets["May"].write(0, 1, "Sales")
        TABLE.head(1).to_excel(book, sheet_name="June", index=False)
    sheet = read_table(tmp_path / "book.XLSX")
    assert_same_as_table(sheet)
    assert sheet.index.tolist() == [4, 5, 6, 7]
    assert len(read_table(tmp_path / "book.XLSX", sheet="June")) == 1
    with pytest.raises(ValueError, match="no sheet 'July', only 'Cover', 'May' and 'June'"):
        read_table(tmp_path / "book.XLSX", sheet="July")

    (folder := tmp_path / "parts [1]").mkdir()
    TABLE[:1].to_parquet(folder / "part.2.parquet")
    TABLE.iloc[[1, 2, 3], ::-1].to_parquet(folder / "part.10.parquet", index=True)
    assert_same_as_table(read_table(folder))


def test_a_totals_row_is_skipped_aloud(saved):
    with pytest.warns(StableLearnWarning, match="line 6.*'Total'"):
        assert_same_as_table(read_table(saved(CLEAN + "Total,1241.75,3593,,\n")))


def test_a_row_of_gaps_is_a_row_and_ids_stay_as_written(saved):
    table = read_table(saved("a,id\nNA,\n1,007\n2,NA\n"), verbatim=["ID"])
    assert table["id"].tolist()[1:] == ["007", "NA"]
    assert table.index.tolist() == [2, 3, 4]


def test_ambiguity_names_the_option_that_settles_it(saved):
    def first(text, **options):
        table = read_table(saved(text), **options)
        return Schema.infer(table).encode(table)[0, 0]

    numbers, dates = "a;b\n1.234;x\n2.345;y\n", "a,b\n01/02/1970,x\n01/03/1970,y\n"
    with pytest.raises(ValueError, match=r"line 2 holds '1\.234'.*--decimal"):
        first(numbers)
    assert (first(numbers, decimal="point"), first(numbers, decimal="comma")) == (1.234, 1234)
    assert first("a;b\n1.230;x\n567;y\n") == 1230
    with pytest.raises(ValueError, match=r"line 2 holds '01/02/1970'.*--date-order"):
        first(dates)
    assert (first(dates, date_order="day-first"), first(dates, date_order="month-first")) == (31, 1)
    assert first("a,b\n01/02/1970,13/02/1970\n01/03/1970,14/02/1970\n") == 31


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "a,b\n\n", "no rows"),
        ("a.csv", "a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        ("a.csv", "a,b\n1,2\n1,234,5\n1,2\n", "line 3 has more cells"),
        ("a.csv", "a,b\nu,v\nw,x,y,z\nu,v\n", "line 3 has more cells"),
        ("a.csv", 'a,b\n1,2\n1,"2\n1,2\n', "quote opens in line 3"),
        ("a.csv", bytes(range(256)) * 9, "not a CSV"),
        ("a.xlsx", CLEAN, "not a workbook"),
        ("a.parquet", CLEAN, "not Parquet"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_names_the_cause(saved, name, content, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(saved(content, name))


def test_another_encoding_is_read_by_name(saved):
    path = saved("a,b\nМосква,1\n".encode("cp1251"))  # noqa: RUF001
    assert read_table(path, encoding="cp1251").iloc[0, 0] == "Москва"
    with pytest.raises(ValueError, match="--encoding"):
        read_table(path, encoding="utf-8")


def test_batches_join_up_whatever_each_one_holds(saved, monkeypatch):
    monkeypatch.setattr(layout, "BATCH_CELLS", 1)
    lines = [f"{i % 7},{i % 3}" for i in range(600)] + [""] * 600 + ["1.5,none of these", "NA,2"]
    path = saved("\n".join(["a,b", *lines]))
    assert max(map(len, read_batches(path))) == 256
    table = read_table(path)
    assert table.index[-1] == 1203
    assert_array_equal(Schema.infer(table[["a"]]).encode(table)[-3:, 0], [599 % 7, 1.5, np.nan])
    with pytest.raises(ValueError, match="line 1202 holds 'none of these'"):
        Schema.infer(table)


def test_a_sample_comes_from_the_whole_file(saved, monkeypatch):
    monkeypatch.setattr(layout, "BATCH_CELLS", 1)
    sample, n_rows = read_sample(saved("\n".join(["a", *map(str, range(4000))])), 400)
    assert (n_rows, len(sample), sample["a"].is_monotonic_increasing) == (4000, 400, True)
    assert np.bincount(sample["a"] // 1000) == pytest.approx([100] * 4, abs=30)


def test_written_cells_stay_text():
    cells = ["=1+1", "@x", "-2+3", " =A1", "-5", "-", 'say "a,b"', "two\nlines", "a;=1", None]
    text = csv_text(pd.DataFrame({"=name": cells, "p": 1 / 3}), ",", header=True)
    names, numbers = zip(*csv.reader(io.StringIO(text)), strict=True)
    assert names == ("'=name", "'=1+1", "'@x", "'-2+3", "' =A1", *cells[4:-1], "")
    assert float(numbers[1]) == 1 / 3
    assert '"a;=1"' in text


def test_reading_options_are_checked(tmp_path):
    (path := tmp_path / "table.csv").write_text("id,x\n007,1\n008,2\n")
    assert read_table(path, verbatim="id")["id"].tolist() == ["007", "008"]
    for option, value in (("decimal", ","), ("date_order", "dayfirst")):
        with pytest.raises(ValueError, match=f"{option} must be"):
            read_table(path, **{option: value})


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "Int64", "float16", "float32", "Float32"])
def test_numbers_of_any_width_are_written_as_their_values(dtype):
    frame = pd.DataFrame({"n": pd.Series([0, 7, 100], dtype=dtype)})
    frame["n"] = frame["n"] / 8 if frame["n"].dtype.kind == "f" else frame["n"]
    assert csv_text(frame, ",", header=False).split() == [repr(value) for value in frame["n"].tolist()]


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
    back = pd.read_csv(io.StringIO(csv_text(frame, ",", header=True)), float_precision="round_trip")
    pd.testing.assert_frame_equal(back, frame, check_exact=True)
    records = [json.loads(line) for line in json_lines(frame).splitlines()]
    pd.testing.assert_frame_equal(pd.DataFrame(records), frame, check_exact=True)
    assert records[1]["gappy"] is None
