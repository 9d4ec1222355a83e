import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import random
import warnings
import zipfile
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from stablelearn import StableLearnWarning, read_table
from stablelearn._files import delimited, layout, streams
from stablelearn._files.reading import read_batches, read_sample, read_whole
from stablelearn._files.request import Request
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
R_TABLE = """"day" "price" "visits" "city" "member"
"1" 2024-01-31 1234.5 1200 "Zürich" TRUE
"2" 2024-02-01 0.25 3 "São Paulo" FALSE
"3" 2024-03-02 NA 45 "Zürich" FALSE
"4" 2024-03-02 7 2345 "Rome, Italy" TRUE
"""


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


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
    "write.csv": TABLE.to_csv(quoting=csv.QUOTE_NONNUMERIC, index=False).replace('""', "NA"),
    "write.table": R_TABLE,
    "write.table with tabs": TABLE.to_csv(sep="\t").removeprefix("\t"),
    "write.csv2": TABLE.to_csv(sep=";", decimal=",", na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "saved index": TABLE.to_csv(),
    "aligned": TABLE.assign(city='"' + TABLE["city"] + '"').to_string(index=False),
    "joined files": "".join([HEADER, *LINES[:2], "\ufeff", HEADER, *LINES[2:]]),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode("cp1252")),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped({"table.csv": CLEAN, "__MACOSX/._table.csv": "resource fork"}),
}
pytestmark = pytest.mark.filterwarnings("ignore:Skipped")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(layout, "BATCH_CELLS", 1)


def streamed(path, **options):
    """The file in batches, which must be the table that it gives whole."""
    batches = list(read_batches(path, Request(**options)))
    whole = read_whole(path, Request(**options))
    pd.testing.assert_frame_equal(pd.concat(batches), whole)
    assert all(batch.attrs == whole.attrs and batch.dtypes.equals(whole.dtypes) for batch in batches)
    return batches


def assert_same_as_table(frame):
    assert set(frame.columns[:-5]) <= set(Schema.infer(frame).left_out) or len(frame.columns) == 5
    frame = frame.iloc[:, -5:]
    clean, own = Schema.infer(TABLE), Schema.infer(frame)
    assert own.kinds == clean.kinds
    for schema in (clean, own):
        assert_array_equal(schema.encode(frame), clean.encode(TABLE))
        assert_array_equal(schema.encode(TABLE), clean.encode(TABLE))


@pytest.mark.parametrize("form", FORMS)
def test_text_files_as_people_save_them(saved, form):
    assert_same_as_table(read_table(path := saved(FORMS[form])))
    streamed(path)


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
    with pytest.warns(StableLearnWarning, match="line 6.*'Total 1241"):
        assert_same_as_table(read_table(saved(CLEAN + "Total,1241.75,3593,,\n")))


def test_skipped_rows_are_counted(saved):
    with pytest.warns(StableLearnWarning) as caught:
        table = read_table(saved("a,b\n1,x\n\n,\n2,y\na,b\n3,x\n"))
    assert [str(warning.message) for warning in caught] == [
        "Skipped 2 blank rows, the first at line 3.",
        "Skipped 1 repeated header row, at line 6.",
    ]
    assert table["a"].to_dict() == {2: 1, 5: 2, 7: 3}


@pytest.mark.parametrize(
    ("last", "is_data"),
    [
        ("Total,12,oil", True),
        ("Total,,oil", True),
        ("Total,60,oil", True),
        ("Total,900,fuel", True),
        ("Total,60,", False),
        ("Total,20,", False),
        ("Total,60,all", False),
    ],
)
def test_a_valid_row_is_never_a_totals_row(saved, last, is_data):
    table = read_table(saved(f"firm,sales,trade\nShell,10,oil\nBP,20,gas\nEni,30,oil\n{last}\n"))
    assert len(table) == 3 + is_data


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize("closing", ['27" screen', 'size 27"', '"', '"second', "none"])
@pytest.mark.parametrize("column", [0, 2])
def test_stray_quotes_lose_no_rows(saved, small_batches, separator, closing, column):
    notes = ["fine"] * 1500
    notes[10], notes[1400] = '"great service', closing
    rows = [["n", "plan"], *([str(n), "basic"] for n in range(1500))]
    lines = [[*row[:column], note, *row[column:]] for row, note in zip(rows, ["note", *notes], strict=True)]
    with pytest.warns(StableLearnWarning, match="quote in line 12"):
        table = pd.concat(streamed(saved("\n".join(map(separator.join, lines)))))
    assert (table["n"].tolist(), table["note"].tolist()) == (list(range(1500)), notes)


def test_quotes_as_r_escapes_them(saved):
    table = read_table(saved('"a" "b"\n"1" 5 "say \\"hi there\\""\n"2" 6 "27\\""\n"3" 7 "C:\\"\n'))
    assert table["b"].tolist() == ['say "hi there"', '27"', "C:\\"]


@pytest.mark.parametrize("seed", range(6))
def test_whatever_the_csv_module_writes_is_read_back_with_its_lines(saved, small_batches, seed):
    rng = random.Random(seed)
    pieces = ["word", "two words", ",", ";", '"', "\t", "é", "\\", "\n" if seed % 3 else "."]
    rows = [
        [f"x{''.join(rng.choices(pieces, k=rng.randrange(6)))}", n, "y"][:: 1 - seed // 3 * 2]
        for n in range(900)
    ]
    writer = csv.writer(text := io.StringIO(), delimiter=",;\t"[seed % 3], quoting=seed % 2)
    writer.writerows([["a", "b", "c"], *rows])
    batches = streamed(saved(text.getvalue()))
    table = pd.concat(batches)
    assert len(batches) > 1 and table.to_numpy().tolist() == rows
    assert_array_equal(np.diff(table.index), [1 + f"{row[0]}{row[2]}".count("\n") for row in rows[:-1]])


@pytest.mark.parametrize("cell", ["x" * 200_000, '"' + "x,\n" * 70_000 + '"'], ids=["bare", "quoted"])
def test_a_huge_cell_and_a_named_encoding_with_a_mark(saved, cell):
    table = read_table(saved(f"\ufeffa,b\n1,{cell}\n2,y\n"), encoding="utf-8")
    assert table.to_dict("list") == {"a": [1, 2], "b": [cell.strip('"'), "y"]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", range(1015, 1020))
def test_the_encoding_shows_anywhere_in_the_file(saved, monkeypatch, encoding, padding):
    monkeypatch.setattr(streams, "_SAMPLE_BYTES", 256)
    assert read_table(saved(f"town\n{'x' * (padding - 3)}\nZürich".encode(encoding))).iloc[-1, 0] == "Zürich"


@pytest.mark.parametrize(
    "text",
    [
        "1.5,x\n2.5,y\n3.5,x\n",
        "3,7,1\n4,5,0\n9,9,1\n",
        "red,1.5\nred,1.5\nblue,2.5\n",
        "1,34,56,basic\n2,45,7,plus\n",
        "red,big\nred,small\nblue,big\n",
        "2024-01-31,5\n2024-02-01,6\n",
    ],
)
def test_a_missing_header_is_noticed(saved, text):
    with pytest.raises(ValueError, match=r"no header.*--no-header"):
        read_table(saved(text))
    table = read_table(saved(text), header=False)
    assert (len(table), table.columns[1]) == (text.count("\n"), "column 2")
    assert read_table(saved(text), header=True).columns[0] == text.partition(",")[0]


@pytest.mark.parametrize(
    "header",
    ["0,1,2,label", "2019,2020,2021,kind", "400.5,401,401.5,class", "1990,2010,2015,kind", "a,2,b,x"],
)
def test_numbers_can_be_names(saved, header):
    assert ",".join(read_table(saved(f"{header}\n" + "5,3,8,x\n1,2,2,y\n" * 3)).columns) == header


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("1.234", "1.234,5", 1234),
        ("1.234", "0.5", 1.234),
        ("1,234", "7,5", 1.234),
        ("1,234", "1,234,567", 1234),
        ("01/02/1970", "13/02/1970", 31),
        ("01/02/1970", "02/13/1970", 1),
    ],
)
@pytest.mark.parametrize("same_column", [True, False])
def test_the_last_row_settles_the_notation_of_the_first(
    saved, small_batches, early, late, expected, same_column
):
    last = f"{late};{early}" if same_column else f"{early};{late}"
    first, *others = streamed(saved("a;b\n" + f"{early};{early}\n" * 2000 + last))
    training = pd.DataFrame({"a": pd.to_datetime([0, 1], unit="D") if "/" in early else [2.0, 3.0]})
    assert others and Schema.infer(training).encode(first)[0, 0] == expected


def test_a_column_of_the_other_notation_or_of_words_misleads_no_other(saved):
    table = read_table(saved('a,b,c,d\n1.234,"1,2",2.5,"7,5"\n2.345,none,3.5,"8,5"\n3.456,red,4.5,"9,5"\n'))
    assert Schema.infer(table).encode(table)[0, [0, 2, 3]].tolist() == [1.234, 2.5, 7.5]


@pytest.mark.parametrize("cell", ["007", "0x1F", "12345678901234567890123", "V57"])
def test_a_late_code_keeps_its_column_as_written(saved, small_batches, cell):
    table = pd.concat(streamed(saved("a,b\n" + "12,1\n" * 3000 + f"{cell},2\n")))
    assert table["a"].iloc[[0, -1]].tolist() == ["12", cell]


def test_a_late_fraction_makes_padded_numbers_no_codes(saved, small_batches):
    assert streamed(saved("a,b\n" + "07,1\n" * 3000 + "1.5,2\n"))[0]["a"].iloc[0] == 7


def test_a_first_row_with_gaps_is_kept_when_there_is_no_header(saved):
    assert len(read_table(saved("x,,y,,\n" + "x,y,z,u,v\n" * 3), header=False)) == 4


def test_data_that_equals_a_header_of_numbers_is_kept(saved):
    assert len(read_table(saved("0,1\n0,1\n1,1\n0,1\n"))) == 3


def test_a_header_as_numpy_writes_it(saved):
    np.savetxt(path := saved(""), [[1.5, 2], [3, 4]], header="a b")
    assert read_table(path).to_dict("list") == {"a": [1.5, 3], "b": [2, 4]}


def test_a_long_id_beside_a_gap_is_not_rounded(saved):
    with warnings.catch_warnings(action="error"):
        assert read_table(saved("id,b\n9007199254740993,1\n,2\n")).iloc[0, 0] == "9007199254740993"


def test_the_visible_sheet_and_its_mixed_cells(tmp_path):
    cells = {"dose": [4e-10, "?", 1 / 3], "at": [dt.time(6), dt.time(18), None], "code": [7, "V57", 7]}
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="xlsxwriter") as book:
        TABLE.to_excel(book, sheet_name="old", index=False)
        pd.DataFrame(cells).to_excel(book, sheet_name="new")
        book.sheets["new"].write_datetime(1, 2, dt.time(6), book.book.add_format({"num_format": "hh:mm"}))
        book.sheets["new"].activate()
        book.sheets["old"].hide()
    schema = Schema.infer(table := read_table(path))
    assert schema.kinds == ("id", "number", "time", "category")
    assert_array_equal(schema.encode(table)[:, 1:], [[4e-10, 0.25, 0], [np.nan, 0.75, 1], [1 / 3, np.nan, 0]])
    assert_same_as_table(read_table(path, sheet="old"))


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
        ("a.csv", bytes(range(256)) * 9, "not a CSV"),
        ("a.csv", 'a,b,c\n1,2,3\n1,"2\n1,2,3\n', "quote opens in line 3"),
        ("a.csv", 'a,b\n1,"x\ny\nz"\n2,x,y\n3,x\n', "line 5 has more cells"),
        ("a.csv", "id,fee\n1,12,5\n2,7,25\n", "line 2 has more cells"),
        ("a.csv", "id,fee\n1,1,200.5\n2,7,250.0\n", "line 2 has more cells"),
        ("a.tsv", "a\tb\n1.5\t2\t3\n2.5\t2\t4\n", "line 2 has more cells"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cut short"),
        ("a.zip", zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "archive of 2 files"),
        ("a.txt", "% weather\n@RELATION w\n@attribute a real\n@data\n1\n", "ARFF format is not read"),
        ("a.dta", b"\x72\x02\x01\x00", "Stata format is not read"),
        ("a.json.gz", gzip.compress(b"[]"), "JSON format is not read"),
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


def test_batches_join_up_whatever_each_one_holds(saved, small_batches):
    lines = [f"{i % 7},{i % 3}" for i in range(600)] + [""] * 600 + ["1.5,none of these", "NA,2"]
    path = saved("\n".join(["a,b", *lines]))
    streamed(path)
    table = read_table(path)
    assert table.index[-1] == 1203
    assert_array_equal(Schema.infer(table[["a"]]).encode(table)[-3:, 0], [599 % 7, 1.5, np.nan])
    with pytest.raises(ValueError, match="line 1202 holds 'none of these'"):
        Schema.infer(table)


def test_a_sample_comes_from_the_whole_file(saved, small_batches):
    sample, n_rows = read_sample(saved("\n".join(["a", *map(str, range(4000))])), Request(), 400)
    assert (n_rows, len(sample), sample["a"].is_monotonic_increasing) == (4000, 400, True)
    assert np.bincount(sample["a"] // 1000) == pytest.approx([100] * 4, abs=30)


def test_reading_options_are_checked(tmp_path):
    (path := tmp_path / "table.csv").write_text("id,x\n007,1\n008,2\n")
    assert read_table(path, verbatim="id")["id"].tolist() == ["007", "008"]
    for option, value in (("decimal", ","), ("date_order", "dayfirst")):
        with pytest.raises(ValueError, match=f"{option} must be"):
            read_table(path, **{option: value})


@pytest.mark.parametrize(("last", "n_passes"), [("7", 1), ("7.5", 1), ("", 1), ("007", 2), ("seven", 2)])
def test_a_file_is_read_again_only_if_numbers_turn_out_to_be_text(
    saved, small_batches, monkeypatch, last, n_passes
):
    path = saved("\n".join(["a,b", *(f"{k},x" for k in range(1000)), f"{last},x"]))
    whole = read_whole(path, Request())
    with mock.patch.object(delimited, "Blocks", wraps=delimited.Blocks) as passes:
        pd.testing.assert_frame_equal(pd.concat(read_batches(path, Request())), whole)
        assert passes.call_count == n_passes
        monkeypatch.setattr(delimited, "HELD_BYTES", 5_000)
        pd.testing.assert_frame_equal(pd.concat(read_batches(path, Request())), whole)
        assert passes.call_count == n_passes + 2


def test_blank_rows_below_the_table_go_unmentioned(saved):
    with pytest.warns(StableLearnWarning) as caught:
        read_table(saved("a,b\n1,2\n3,4\n5,6\n\nTotal,12\n\n"))
    assert ["a total or a note" in str(each.message) for each in caught] == [True]
