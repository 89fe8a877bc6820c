"""Everything that may be passed as X."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frame_kinds import every_frame_kind
from scipy import sparse

from plainnet.columns.conforming import conform_dicts
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.columns.schema import Schema
from plainnet.io.names import looks_like_id
from plainnet.support.errors import InputError, PlainnetWarning

COLUMNS = {
    "customerID": [f"c{n}" for n in range(6)],
    "age": [20, 30, None, 50, 60, 70],
    "charge": ["1.5", " ", "3", "4", "5", "6"],
    "plan": ["a", "b", None, "a", "b", "a"],
    "active": [True, False, None, True, True, False],
    "joined": [datetime(2024, 1, day) for day in range(1, 7)],
    "note": [f"caller number {n} asked about the bill again today" for n in range(6)],
    "unused": [None] * 6,
}


def contents(table):
    floats = [[None if math.isnan(v) else v for v in column] for column in [*table.numbers, *table.dates]]
    return floats + [list(cells) for cells in [*table.categories, *table.texts]]


def types(schema):
    return [column.type for column in schema.columns]


@every_frame_kind
def test_frames_are_typed_alike(frame):
    table = infer_table(frame(COLUMNS))
    schema = table.schema
    assert types(schema) == ["ignored", "number", "number", "category", "category", "date", "text", "ignored"]
    assert contents(table) == [
        COLUMNS["age"],
        [1.5, None, 3, 4, 5, 6],
        [datetime(2024, 1, day, tzinfo=UTC).timestamp() for day in range(1, 7)],
        COLUMNS["plan"],
        ["true", "false", None, "true", "true", "false"],
        COLUMNS["note"],
    ]


def test_dicts_columns_and_positions_all_reach_the_same_table():
    frame = pd.DataFrame(COLUMNS)
    table = infer_table(frame)
    schema = table.schema
    renamed = frame.rename(columns={"age": " AGE", "plan": "Plan"}).drop(columns=["customerID", "unused"])
    for same in (frame.to_dict("records"), COLUMNS, frame.to_numpy(), renamed, pl.LazyFrame(COLUMNS)):
        assert contents(conform_table(same, schema)) == contents(table)
    assert infer_table(frame.to_dict("records")).schema.names("number") == ["age", "charge"]


def test_pandas_own_types():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], dtype="Int64"),
            "share": pd.array([0.5, None], dtype="Float32"),
            "wait": [timedelta(minutes=1), None],
            "price": [Decimal("1.25"), None],
            "at": pd.to_datetime(["2024-01-01 01:00", None]).tz_localize("Europe/Paris"),
            "code": pd.Categorical([2.0, None]),
            "flag": pd.array([True, None], dtype="boolean"),
            "name": pd.array(["x", None], dtype="string[python]"),
            "mixed": ["x", 3],
        }
    )
    first = [1, 0.5, 60, 1.25, datetime(2024, 1, 1, tzinfo=UTC).timestamp(), "2", "true", "x"]
    assert contents(infer_table(frame)) == [[value, None] for value in first] + [["x", "3"]]


def test_declared_categories_stay_categories():
    arrow = pa.table({"zip": pa.array(["10", "20"]).dictionary_encode()})
    for frame in (arrow, pl.DataFrame({"zip": pl.Series(["10", "20"], dtype=pl.Categorical)})):
        assert contents(infer_table(frame)) == [["10", "20"]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_are_neither_copied_nor_thinned(dtype):
    X = np.column_stack([np.arange(9), np.full(9, np.nan), np.ones(9)]).astype(dtype)
    X.flags.writeable = False
    table = infer_table(X)
    schema = table.schema
    assert types(schema) == ["number"] * 3
    assert np.shares_memory(table.numbers, X)
    assert np.shares_memory(conform_table(X, schema).numbers, X)


def test_float_columns_of_frames_are_not_copied():
    for frame in (pd.DataFrame({"x": np.arange(9.0)}), pl.DataFrame({"x": np.arange(9.0)})):
        assert np.shares_memory(infer_table(frame).numbers[0], frame["x"].to_numpy())


def test_infinity_becomes_a_gap_in_a_copy():
    X = np.array([[1.0, np.inf], [-np.inf, 2.0]])
    with pytest.warns(PlainnetWarning, match="2 infinite values"):
        assert contents(infer_table(X)) == [[1, None], [None, 2]]
    assert np.isinf(X).sum() == 2


def test_column_types_override_by_name_or_position():
    frame = pl.DataFrame(
        {"Zip Code": [10, 20], "size": ["1", "big"], "id": [1, 2], "day": [20240304, 20240305]}
    )
    table = infer_table(frame, {"zipcode": "category", 1: "number", "id": "ignored", "day": "date"})
    schema = table.schema
    assert types(schema) == ["category", "number", "ignored", "date"]
    assert contents(table)[:2] == [[1, None], [datetime(2024, 3, d, tzinfo=UTC).timestamp() for d in (4, 5)]]
    with pytest.raises(InputError, match="Did you mean 'size'"):
        infer_table(frame, {"sise": "number"})
    with pytest.raises(InputError, match="The types are 'number'"):
        infer_table(frame, {"size": "float"})


def test_a_missing_column_is_named_with_its_near_miss():
    schema = infer_table(pl.DataFrame({"income": [1], "age": [2]})).schema
    with pytest.raises(InputError, match=r"no column 'income'. Did you mean 'incom'"):
        conform_table({"incom": 1, "age": 2}, schema)


@pytest.mark.parametrize(
    "name", ["id", "ID", "PassengerId", "CUSTOMERID", "laptop_ID", "No", "Unnamed: 0", "uuid"]
)
def test_id_names(name):
    assert looks_like_id(name)


@pytest.mark.parametrize(
    "name", ["amount paid", "citric acid", "valid", "refractive index", "width", "idle", "bid"]
)
def test_names_that_are_no_id(name):
    assert not looks_like_id(name)


def test_an_id_name_alone_drops_nothing():
    frame = pl.DataFrame({"store_id": [1, 1, 2, 3, 4], "id": [0.5, 1.5, 2.5, 3.5, 4.5], "year": range(5)})
    assert types(infer_table(frame).schema) == ["number"] * 3


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"Braund, Mr. Owen the {n}th" for n in range(40)], "text"),
        ([f"这家餐厅的菜非常好吃服务也很周到{n}" for n in range(40)], "text"),
        (["Department of Police Records", "Office of the County Attorney"] * 20, "category"),
        ([f"SKU-{n}" for n in range(40)], "category"),
    ],
)
def test_free_text_is_told_from_categories(cells, expected):
    assert types(infer_table(pl.DataFrame({"x": cells})).schema) == [expected]


@pytest.mark.parametrize("kind", [list, tuple, pd.Series, pl.Series, pa.array, lambda v: np.array(v, object)])
def test_a_sequence_of_strings_is_one_text(kind):
    table = infer_table(kind(["good", "", None, "12"]))
    schema = table.schema
    assert schema.kind == "strings"
    assert contents(table) == [["good", None, None, "12"]]
    assert conform_table([], schema).length == 0


def test_sparse_input_stays_sparse_and_unchanged():
    X = sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3, 3]), shape=(2, 3))
    table = infer_table(X)
    schema = table.schema
    assert schema == Schema("sparse", width=3)
    assert table.sparse.toarray().tolist() == [[2, 4, 0], [0, 0, 0]]
    assert X.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (np.ones((3, 0)), r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required"),
        (np.ones((0, 3)), r"0 sample\(s\)"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (np.array([[{"a": 1}, 1]], object), "argument must be a string.*number"),
        ([[1, 2], [3]], "differ in length"),
        ("data.csv", "read_table"),
        (pl.DataFrame({"x": [None, None]}), "No column is left"),
        (pl.DataFrame({"x": ["x" * 1_000_001]}), "limit is 1,000,000"),
    ],
)
def test_unusable_input_is_explained(X, message):
    with pytest.raises(InputError, match=message):
        infer_table(X)


def test_the_wrong_width_is_explained_in_scikit_learns_words():
    schema = infer_table(np.ones((2, 3))).schema
    with pytest.raises(InputError, match="X has 2 features, but MLP is expecting 3 features as input"):
        conform_table(np.ones((2, 2)), schema, "MLP")


def test_ordinary_dicts_take_the_quick_path():
    schema = infer_table(pd.DataFrame(COLUMNS)).schema
    assert conform_dicts(pd.DataFrame(COLUMNS).to_dict("records"), schema) is not None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bike_sharing", {"dteday": "date"}),
        ("telco_churn", {"TotalCharges": "number", "customerID": "ignored", "PaymentMethod": "category"}),
        ("employee_salaries", {"date_first_hired": "date", "division": "category"}),
        ("coffee_reviews", {"desc_1": "text", "desc_3": "text", "roaster": "category"}),
        ("titanic", {"PassengerId": "ignored", "Ticket": "category", "Age": "number"}),
        ("adult", {"workclass": "category", "education": "category"}),
    ],
)
def test_real_tables_as_pandas_loads_them(shared_data, manifest, name, expected):
    schema = infer_table(pd.read_csv(shared_data / manifest[name]["file"])).schema
    assert {column.name: column.type for column in schema.columns if column.name in expected} == expected
