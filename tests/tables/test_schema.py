import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from stablelearn._files.labels import read_labels
from stablelearn._tables.cells import read_numbers
from stablelearn._tables.schema import Schema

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
        mixed.astype(str),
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
        (["12.3%", "1e-3", "+2"], [0.123, 0.001, 2]),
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
            *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%dT000000", "%Y-%m-%dT02:00:00+02:00", "%d/%m/%Y", "%m/%d/%Y"),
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
    st.lists(st.from_regex(r"[-($]?[0-9]{0,4}([., ][0-9]{1,3}){0,5}[%)e]?[0-9]?", fullmatch=True), max_size=9)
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


def test_labels_keep_the_users_commonest_spelling():
    assert read_labels(pd.Series(["Yes", "YES ", "Yes", "no"])).tolist() == ["Yes", "Yes", "Yes", "no"]
    assert read_labels(pd.Series(["yes", "Y", "yes", "no"])).tolist() == ["yes", "yes", "yes", "no"]
    assert read_labels(pd.Series(["3", "10"])).tolist() == [3, 10]
    assert read_labels(pd.Series(["01", "02"])).tolist() == ["01", "02"]
    assert read_labels(pd.Series(["a", "A"])).tolist() == ["a", "A"]
    with pytest.raises(ValueError, match="'y' is missing in row 1"):
        read_labels(pd.Series(["a", "N/A", "b"], name="y"))
    with pytest.raises(ValueError, match="continuous"):
        read_labels(pd.Series(["1,5", "2"]))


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
