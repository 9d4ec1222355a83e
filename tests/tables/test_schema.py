import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from stablelearn import StableLearnWarning, declare
from stablelearn._tables.cells import read_numbers
from stablelearn._tables.columns import Column
from stablelearn._tables.schema import Schema
from stablelearn._tables.tally import Tally

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
NAN = np.nan


def column(cells):
    return pd.DataFrame({"x": pd.Series(cells, dtype=object)})


def read(cells):
    frame = column(cells)
    return Schema.infer(frame).encode(frame)[:, 0]


def kind(cells, name="x"):
    frame = pd.DataFrame({name: cells, "other": np.random.default_rng(0).normal(size=len(cells))})
    return Schema.infer(frame).kinds[0]


@pytest.fixture
def mixed():
    return pd.DataFrame(
        {
            "size": [1.5, NAN, -2.0, 4.0],
            "member": [True, False, True, True],
            "city": ["Bern", "Oslo", "oslo ", None],
            "since": pd.to_datetime(["1970-01-02", "1970-01-03", None, "1969-12-31"]),
            "same": 7,
            "empty": None,
        }
    )


def test_every_kind_of_column_is_encoded(mixed):
    schema = Schema.infer(mixed)
    assert schema.left_out == {"same": "constant", "empty": "all gaps"}
    assert schema.n_levels.tolist() == [0, 2, 2, 0, 0, 0]
    assert schema.levels(2) == ("Oslo", "Bern")
    expected = [[1.5, 1, 1, 1], [NAN, 0, 0, 2], [-2, 1, 0, NAN], [4, 1, NAN, -1]]
    assert_array_equal(schema.encode(mixed)[:, :4], expected)


def test_polars_text_nullable_and_object_tables_equal_pandas(mixed):
    schema = Schema.infer(mixed)
    cells = mixed.astype(object).where(mixed.notna(), None)
    for table in (
        pl.DataFrame(cells.to_dict("list")),
        mixed.astype(str).where(mixed.notna()),
        mixed.convert_dtypes(),
        cells.to_numpy(),
    ):
        other = Schema.infer(table)
        assert other.kinds == schema.kinds
        for reader in (schema, other):
            assert_array_equal(reader.encode(table)[:, :4], schema.encode(mixed)[:, :4])


def test_columns_are_matched_by_name(mixed):
    schema = Schema.infer(mixed)
    new = mixed[["since", "city", "member", "size"]].assign(extra="?").rename(columns={"city": " CITY"})
    assert_array_equal(schema.encode(new)[:, :4], schema.encode(mixed)[:, :4])
    without = mixed.drop(columns="city")
    with pytest.raises(ValueError, match="missing: 'city'"):
        schema.encode(without)
    assert np.isnan(schema.encode(without, absent_ok=True)[:, 2]).all()
    assert np.isnan(schema.encode(without, absent_ok=np.arange(6) == 2)[:, 2]).all()
    assert schema.absent(without).tolist() == [False, False, True, False, False, False]


def test_a_column_never_stands_in_for_its_twin_in_another_case():
    frame = pd.DataFrame({"g": [1.0, 2.0], "G": [5.0, 3.0]})
    with pytest.raises(ValueError, match="missing: 'G'"):
        Schema.infer(frame).encode(frame[["g"]])


def test_float_arrays_are_not_copied_and_sparse_stays_sparse():
    X = np.random.default_rng(0).random((5, 3), dtype=np.float32)
    assert Schema.infer(X).encode(X) is X
    counts = sparse.csr_array([[0, 2, 1], [0, 0, 1]])
    schema = Schema.infer(counts)
    assert schema.used.tolist() == [False, True, False]
    assert schema.encode(counts).format == "csr"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "1.234,25", "-3"], [1.5, 1234.25, -3]),
        (["1,234.5", "2,000", ".5"], [1234.5, 2000, 0.5]),
        (["1\N{NO-BREAK SPACE}234,5", "1'000", "\N{MINUS SIGN}2"], [1234.5, 1000, -2]),
        (["$1,200", "(30)", "-$4", "5 €", "1,23,456"], [1200, -30, -4, 5, 123456]),
        (["12.3%", "1e-3", "+2", "3.5-"], [0.123, 0.001, 2, -3.5]),
        (["1", "NA", "n/a", " ? ", "", "None", "-", "2"], [1, *[NAN] * 6, 2]),
        ([1.234, "2,5", Decimal("0.1")], [1.234, 2.5, 0.1]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert_array_equal(read(cells), numbers)


@seeded
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=2, max_size=15, unique=True),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")]),
)
def test_any_notation_gives_back_the_numbers(cents, marks):
    numbers = [cent / 100 for cent in cents]
    table = str.maketrans({",": marks[0], ".": marks[1]})
    texts = [f"{number:,.2f}".translate(table) for number in numbers]
    assert_array_equal(read(texts), numbers)
    assert_array_equal(Schema.infer(pd.DataFrame({"x": numbers})).encode(column(texts))[:, 0], numbers)


@seeded
@given(
    st.lists(st.dates(dt.date(1970, 1, 1), dt.date(2060, 1, 1)), min_size=1, max_size=8),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%dT000000", "%Y-%m-%dT00:00:00+02:00", "%d/%m/%Y", "%m/%d/%Y"),
            *("%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y 12:00 AM", "%d %b %Y", "%B %d, %Y", "%d-%b-%Y"),
        ]
    ),
)
def test_any_spelling_gives_back_the_dates(dates, spelling):
    dates = [*dates, dt.date(1969, 12, 31)]
    days = [(date - dt.date(1970, 1, 1)).days for date in dates]
    assert_array_equal(read([date.strftime(spelling) for date in dates]), days)
    assert_array_equal(read(dates), days)


@seeded
@given(
    st.lists(
        st.from_regex(r"[-($]?[0-9]{0,4}([., ][0-9]{1,3}){0,5}[-%)e]?[0-9]?", fullmatch=True), max_size=9
    )
)
def test_many_numbers_at_once_equal_a_few(texts):
    for mark in ".,":
        few, many = read_numbers(texts, mark), read_numbers(texts * 60, mark)
        assert_array_equal(many.values, np.tile(few.values, 60))


def test_one_column_settles_the_decimal_mark_for_another():
    german, numbers = pd.DataFrame({"a": ["1.234", "5"], "b": ["2,5", "1"]}), [[1234, 2.5], [5, 1]]
    for training in (german, pd.DataFrame(numbers, columns=["a", "b"])):
        assert_array_equal(Schema.infer(training).encode(german), numbers)


def test_an_ambiguous_date_is_refused_unless_training_settled_it():
    doubtful = column(["01/02/1970", "01/03/1970"])
    with pytest.raises(ValueError, match="'01/02/1970', which may be day-first or month-first"):
        Schema.infer(doubtful)
    assert Schema.infer(column(["13/01/1970", "14/01/1970"])).encode(doubtful)[0, 0] == 31
    assert Schema.infer(column(["01/13/1970", "01/14/1970"])).encode(doubtful)[0, 0] == 1


@seeded
@given(
    st.lists(st.sampled_from(["são paulo", "oslo", "new york", "7"]), min_size=4, max_size=30), st.randoms()
)
def test_spelling_and_row_order_never_change_a_code(cities, random):
    cities = [*cities, "oslo", "oslo", "new york", "new york", "new york", *["são paulo"] * 30]
    others = {
        "são paulo": "SA\N{COMBINING TILDE}O PAULO",
        "new york": " New  York",
        "oslo": "Oslo ",
        "7": "7.0",
    }
    respelled = [random.choice([city, others[city]]) for city in cities]
    assert_array_equal(read(respelled[::-1])[::-1], read(cities))


@seeded
@given(st.lists(st.none() | st.booleans() | st.floats() | st.text("019.,-/:e% aN(", max_size=11), min_size=1))
def test_any_cells_give_finite_numbers_or_an_error_that_names_the_column(cells):
    try:
        encoded = read(cells)
    except ValueError as error:
        assert str(error).startswith("Column 'x' ")
    else:
        assert encoded.shape == (len(cells),) and not np.isinf(encoded).any()


def test_truth_is_read_in_any_spelling():
    spellings = [["no", "Yes"], [False, True], [0, 1], ["FALSE", "true"], ["N", "y"]]
    for trained in spellings:
        for new in spellings:
            assert Schema.infer(pd.DataFrame({"x": trained})).encode(pd.DataFrame({"x": new})).tolist() == [
                [0],
                [1],
            ]


def test_an_unseen_level_is_a_gap_and_a_numeric_level_is_found():
    schema = Schema.infer(column(["V57", "V57", "250.1", "007"]))
    assert_array_equal(schema.encode(pd.DataFrame({"x": [7, 250.1, 3]}))[:, 0], [2, 1, NAN])


@pytest.mark.parametrize("values", [np.arange(60) % 2, np.arange(60) * 1.5])
def test_text_among_numbers_names_column_row_and_value(values):
    cells = values.astype(object)
    cells[14] = "about 300"
    message = "Column 'x' is numeric, but row 14 holds 'about 300'"
    with pytest.raises(ValueError, match=message):
        Schema.infer(column(cells))
    with pytest.raises(ValueError, match=message):
        Schema.infer(column(values)).encode(column(cells))


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array])
def test_infinity_is_refused(container):
    X = np.array([[0.0, 1], [1, 2], [2, 3]])
    schema = Schema.infer(X)
    X[2, 1] = np.inf
    with pytest.raises(ValueError, match=r"Column 1 .*holds inf.* row 2"):
        schema.encode(container(X))


def test_ids_are_left_out_but_measurements_and_codes_are_not():
    rng = np.random.default_rng(0)
    assert kind(np.arange(30) + 1000) == "id"
    assert kind(rng.permutation(5000)[:500]) == "id"
    assert kind(rng.choice(10**6, 300), name="Unnamed: 0") == "id"
    assert kind([f"C{i}" for i in range(30)]) == "id"
    assert kind(rng.integers(10**9, size=100), name="customer_id") == "id"
    assert kind([f"called on day {i}" for i in range(30)]) == "free text"
    assert kind([[i] for i in range(30)]) == "nested values"
    assert kind(rng.choice(10**6, 300, replace=False)) == "number"
    assert kind([f"shop {i}" for i in rng.integers(500, size=1000)]) == "category"
    assert kind([*map(str, range(300, 400)), "V57"] * 2) == "category"
    assert kind(["21", "26", "31", "below21"] * 20) == "category"
    assert kind(["18_25", "26_35"] * 20) == "category"
    assert kind(pd.Categorical([1, 2, 3] * 9)) == "category"
    assert kind(["x", None] * 20) == "category"
    assert Schema.infer(np.arange(50.0)[:, None]).used.all()


@pytest.mark.parametrize(
    "levels",
    [
        *(["N", "F"], ["T", "F", "N"], ["Y", "T"], ["yes", "no", "0"], ["3.1", "3.10", "V57"]),
        *(["01", "001", "x"], ["250", "250.0", "250.1", "V57"], ["AA", "Aa", "aa"], ["mW", "MW"]),
    ],
    ids=" ".join,
)
def test_distinct_levels_stay_distinct(levels):
    schema = Schema.infer(frame := declare(column(levels * 10), categories=["x"]))
    assert schema.decode(schema.encode(frame))["x"].tolist() == levels * 10


@pytest.mark.parametrize(
    ("cells", "n_levels"),
    [(["Y", "yes", "n", "No"], 2), (["M"] * 20 + ["m", "F"], 2), (["7", "7.0", "x", "X1", "x1"], 3)],
)
def test_spellings_that_surely_mean_the_same_are_one_level(cells, n_levels):
    assert Schema.infer(column(cells)).n_levels[0] == n_levels


def test_a_new_cell_takes_no_level_that_it_may_not_mean():
    def codes(trained, new):
        return Schema.infer(column(trained)).encode(column(new))[:, 0]

    assert_array_equal(codes(["T", "F"], ["T", "F", "N"]), [1, 0, NAN])
    assert_array_equal(codes(["3.1", "V57"], ["3.1", "3.10", 3.1]), [0, NAN, 0])
    assert_array_equal(codes(["01", "V57"], ["1", "001"]), [0, NAN])
    with pytest.raises(ValueError, match=r"Column 'x'.*'3\.1' or '3\.10'"):
        codes(["3.1", "3.10", "V57"], [3.1])


def test_declared_columns():
    postcodes = [*map(str, range(10_000, 10_030)), "SW1A 1AA", "unknown"] * 3
    frame = pd.DataFrame({"code": postcodes, "week": np.arange(96), "shop": np.arange(96) % 3})
    with pytest.raises(ValueError, match="declare the column a category"):
        Schema.infer(frame)
    schema = Schema.infer(declare(frame, categories=["Code", "shop"], numbers=["week"])[:90])
    assert (schema.kinds, schema.n_levels.tolist()) == (("category", "number", "category"), [32, 0, 3])
    with pytest.warns(StableLearnWarning, match="'SW1A 1AA' is a gap"):
        schema = Schema.infer(declare(frame, numbers="code"))
    assert_array_equal(schema.encode(frame)[29:32, 0], [10_029, NAN, NAN])
    assert not frame.attrs
    with pytest.raises(ValueError, match="both a category and a number"):
        declare(frame, categories="code", numbers="code")


@pytest.mark.parametrize(
    ("cells", "expected", "hours"),
    [
        (["06:00", "6:30 PM", "12:00 am", "23:59:24", "-"], "time", [6, 18.5, 0, 23.99, NAN]),
        ([dt.time(6), dt.time(18, 30), None], "time", [6, 18.5, NAN]),
        (["25:30", "-1:15", "0:06"], "number", [25.5, -1.25, 0.1]),
        (["0 days 06:00:00", "2 days", "-1 days +23:00:00", "1 day, 1:00:00"], "number", [6, 48, -1, 25]),
        ([dt.timedelta(hours=6), "PT1H30M"], "number", [6, 1.5]),
        (["45:00", "1:06:00"], "number", [0.75, 1.1]),
    ],
)
def test_times_of_day_and_durations_are_days(cells, expected, hours):
    schema = Schema.infer(frame := column(cells))
    assert schema.kinds == (expected,)
    assert_allclose(encoded := schema.encode(frame), np.array(hours)[:, None] / 24)
    assert Schema.infer(schema.decode(encoded)).kinds == (expected,)


def test_a_duration_is_found_in_text_but_a_time_among_numbers_is_an_error():
    waits = pd.DataFrame({"x": pd.to_timedelta([6, 36], unit="h")})
    assert_array_equal(Schema.infer(waits).encode(waits.astype(str))[:, 0], [0.25, 1.5])
    with pytest.raises(ValueError, match="is numeric, but row 0 holds '06:00'"):
        Schema.infer(column([2.5, 3.5])).encode(column(["06:00"]))


def test_a_date_keeps_its_local_clock_time():
    moments = pd.Series(pd.to_datetime(["1970-01-01 06:00", "1970-07-01 18:00"])).dt.tz_localize(
        "America/New_York"
    )
    frame, days = moments.to_frame("x"), [[0.25], [181.75]]
    in_utc = moments.dt.tz_convert("UTC").to_frame("x")
    for table in (frame, frame.astype(str), in_utc, in_utc.astype(str), pl.from_pandas(frame)):
        assert_array_equal(Schema.infer(frame).encode(table), days)
    assert_array_equal(Schema.infer(frame.astype(str)).encode(frame), days)
    assert_array_equal(Column("date").encode(moments), [11 / 24, 181 + 22 / 24])


def test_arrow_dates_and_wide_integers():
    dates = pd.DataFrame({"x": pd.array([dt.date(1970, 1, 2), None, dt.date(1970, 1, 5)], "date32[pyarrow]")})
    wide = pl.DataFrame({"x": pl.Series([1, None, 4], dtype=pl.Int128)})
    for table in (dates, wide):
        assert_array_equal(Schema.infer(table).encode(table)[:, 0], [1, NAN, 4])


def test_many_amounts_in_one_unit_are_numbers():
    weights = np.arange(30) * 2.5
    schema = Schema.infer(frame := column([f"{weight} kg" for weight in weights]))
    assert_array_equal(schema.encode(frame)[:, 0], weights)
    assert_array_equal(schema.encode(column(["4KG", "5"]))[:, 0], [4, 5])
    with pytest.raises(ValueError, match="holds '4 lb'"):
        schema.encode(column(["4 lb"]))


def test_tallies_add_up():
    schema = Schema.infer(pd.DataFrame({"plan": ["basic", "plus"], "fee": [2.5, 4.0], "age": [30.0, 40.0]}))
    new = pd.DataFrame({"plan": ["basic"] * 8 + ["NA", "BSC"], "fee": "n/a", "age": [NAN] * 9 + [30]})
    total = Tally.of(schema, new[:5]) + Tally.of(schema, new[5:])
    empty, recoded = total.warnings(schema)
    assert "All 10 rows have a gap in 'fee'," in empty
    assert "In 1 of 10 rows, column 'plan'" in recoded and "'BSC'" in recoded


def test_a_full_stop_after_a_word_makes_no_new_level():
    X = pd.DataFrame({"plan": ["basic", "plus", "full", "basic.", "n.a."] * 4})
    codes = Schema.infer(X).encode(X)[:5, 0]
    assert codes[0] == codes[3] != codes[1]
    assert np.isnan(codes[4])


def test_an_underscore_in_a_name_is_a_space_unless_both_spellings_are_there():
    frame = pd.DataFrame({"support_calls": [1.0, 2.0], "fee": [5.0, 7.0]})
    schema = Schema.infer(frame)
    assert schema.encode(frame.set_axis(["Support Calls", "FEE"], axis=1)).tolist() == [[1, 5], [2, 7]]
    assert schema.encode(frame.assign(**{"Support Calls": 9.0})).tolist() == [[1, 5], [2, 7]]
    with pytest.raises(ValueError, match="Two columns"):
        schema.encode(pd.DataFrame({"Support Calls": [1], "SUPPORT_CALLS": [2], "fee": [3]}))


def test_one_new_column_never_stands_in_for_two():
    schema = Schema.infer(pd.DataFrame({"a_b": [1.0, 2.0], "A B": [5.0, 7.0]}))
    with pytest.raises(ValueError, match="missing: 'a_b' and 'A B'"):
        schema.encode(pd.DataFrame({"a b": [1.0]}))
