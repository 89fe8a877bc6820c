"""A later cell has one meaning, which only its column's training decides."""

import math
import pickle
import warnings
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plainnet import LinearRegression
from plainnet.columns import date_layouts
from plainnet.columns.column_readers import read_column, read_one_by_one
from plainnet.columns.conventions import Formats
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.columns.schema import Column, Schema
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("error::plainnet.support.errors.PlainnetWarning")


def value(training, later):
    table = conform_table({"x": later}, infer_table({"x": training}).schema)
    return table.column("x")[0]


@pytest.mark.parametrize(
    "cell", ["5o", "33x2", "3k", "25%", "5 s", "12 kg", "1-2", "3/4", "1:30", "no", True, date(2024, 3, 4)]
)
def test_a_cell_that_is_no_plain_number_is_refused_where_training_had_those(cell):
    with pytest.raises(InputError, match="Column 'x' needs a number, not"):
        value([1.5, 20], cell)


@pytest.mark.parametrize(
    "cell", ["2024", 12, "Mar-04", "31/02/24", "2024-13-01", "25:00", time(8), "soon", "240304"]
)
def test_a_cell_that_is_no_day_is_refused_where_training_had_days(cell):
    with pytest.raises(InputError, match="Column 'x' needs a date, not"):
        value(["25/12/2024", "01/02/2024"], cell)


@pytest.mark.parametrize(
    "cell",
    ["1234.5", "1,234.50", "1.234,5", "1 234,5", "$1,234.5", "1.2345e3", " 1234.5 p", Decimal("1234.5")],
)
@pytest.mark.parametrize("training", [[1.5, 20], ["1,5", "20"]], ids=["points", "commas"])
def test_a_number_with_one_meaning_is_read_however_it_is_written(training, cell):
    assert value(training, cell) == 1234.5


@pytest.mark.parametrize(
    "cell", ["25/12/2024", "12/25/24", "25.12.2024", "Dec 25th, 2024", 20241225, np.datetime64("2024-12-25")]
)
@pytest.mark.parametrize("training", ["13/01/2024", "01/13/2024", "2024-01-13", date(2024, 1, 13)])
def test_a_date_with_one_meaning_is_read_however_it_is_written(training, cell):
    assert value([training], cell) == datetime(2024, 12, 25, tzinfo=UTC).timestamp()


def test_points_are_not_read_month_first_for_a_model_of_slashes():
    with pytest.raises(InputError, match="day-first or month-first"):
        value(["12/25/2024"], "04.05.2023")


def test_other_rows_do_not_settle_a_date_for_a_model_that_knows_no_order():
    schema = infer_table({"x": ["2024-01-13"]}).schema
    with pytest.raises(InputError, match=r"'03/04/2024' in row 1 .*day-first or month-first"):
        conform_table(pl.DataFrame({"x": ["25/12/2024", "03/04/2024", "26/12/2024"]}), schema)


def test_a_few_unreadable_cells_are_gaps_and_more_are_refused():
    schema = infer_table({"x": ["1.5kg", "2kg"]}).schema
    with pytest.warns(PlainnetWarning, match=r"'x': 5 cells with no number in kg \('3lb'\)") as caught:
        table = conform_table(pd.DataFrame({"x": ["3kg"] * 95 + ["3lb"] * 5}), schema)
    assert (len(caught), np.isnan(table.numbers[0]).sum()) == (1, 5)
    with pytest.raises(InputError, match=r"not '3lb' in row 94 \(counting from 0\), and 5 more of its 100"):
        conform_table(pd.DataFrame({"x": ["3kg"] * 94 + ["3lb"] * 6}), schema)


@pytest.mark.parametrize(
    "strays", [["Unknown"] * 30, [f"lost {n}" for n in range(30)]], ids=["a word", "many"]
)
def test_a_model_takes_the_rows_that_it_was_trained_on(strays):
    rows = {"x": [*map(str, range(70)), *strays]}
    with warnings.catch_warnings(action="ignore"):
        trained = infer_table(rows, {"x": "number"})
        np.testing.assert_array_equal(conform_table(rows, trained.schema).numbers, trained.numbers)


def test_a_columns_own_word_for_a_gap_stays_one():
    with pytest.warns(PlainnetWarning, match="30 cells with no number"):
        schema = infer_table({"x": [*map(str, range(70)), *["Unknown"] * 30]}).schema
    assert math.isnan(conform_table({"x": "unknown "}, schema).numbers[0][0])


def test_a_model_saved_without_such_words_takes_them_as_it_did():
    with pytest.warns(PlainnetWarning, match="30 cells"):
        conform_table({"x": ["1"] * 70 + ["unknown"] * 30}, Schema("frame", (Column("x", "number"),)))


def predictions(levels, later):
    """Each level's target is its position, so a prediction says which level a cell was taken for."""
    model = LinearRegression().fit({"x": levels * 3}, list(range(len(levels))) * 3)
    alone = [model.predict({"x": cell})[0] for cell in later]
    with warnings.catch_warnings(action="ignore"):
        together = model.predict(pd.DataFrame({"x": later * 40}))[: len(later)]
    np.testing.assert_allclose(alone, together, atol=1e-9)
    return np.round(alone).astype(int).tolist()


def test_case_and_spacing_make_no_new_level_unless_training_had_both():
    levels = ["Bath", "New York", "Straße", "ely", "ELY"]
    assert predictions(levels, ["new  york", " NEWYORK", "STRASSE", "ely", "ELY"]) == [1, 1, 2, 3, 4]
    assert predictions(levels, ["Ely"]) == predictions(levels, ["Leeds"])


@pytest.mark.parametrize(
    "levels",
    [["no", "yes"], ["N", "Y"], [False, True], ["FAUX", "VRAI"], [0, 1], ["No", "Yes", "No phone"]],
    ids=str,
)
def test_every_spelling_of_true_and_false_is_trainings(levels):
    assert predictions(levels, [True, "TRUE", "yes", "Y", 1, 1.0, "1"]) == [1] * 7
    assert predictions(levels, [False, "false", "No", "n", 0, 0.0, "0"]) == [0] * 7


def test_letters_are_no_truths_in_a_column_of_letters():
    letters = list("AFNTYZ")
    assert predictions(letters, [True, "no"]) == predictions(letters, ["?", "?"])
    assert predictions(["M", "F"], [False]) == predictions(["M", "F"], ["X"])


def test_keys_that_differ_in_case_between_dicts_are_one_column():
    schema = infer_table({"age": [20, 30]}).schema
    assert conform_table([{"age": 1}, {"Age": 2}], schema).numbers[0].tolist() == [1, 2]


FRENCH = "day;weight;rate;y\n25/12/2024;1,5kg;25%;1\n01/02/2024;2,25kg;50%;2\n03/02/2024;3kg;75%;3\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.drop("y"),
        lambda table: table.select(pl.exclude("y"))[1:].sort("rate"),
        lambda table: table.filter(pl.col("y") > 1).with_columns(pl.col("y") + 1).drop("y"),
        lambda table: pickle.loads(pickle.dumps(table)).head(2).drop("y"),
    ],
)
def test_how_a_file_is_written_reaches_the_model_through_read_table(read, change):
    schema = infer_table(change(read(FRENCH))).schema
    table = conform_table({"day": "03/04/2024", "weight": "1,250 kg", "rate": "30%"}, schema)
    assert [column[0] for column in table.numbers] == [1.25, 30]
    assert table.dates[0][0] == datetime(2024, 4, 3, tzinfo=UTC).timestamp()


def test_a_column_that_is_computed_anew_loses_its_unit(read):
    schema = infer_table(read(FRENCH).with_columns(pl.col("rate") / 100)[["rate"]]).schema
    with pytest.raises(InputError, match="not '30%'"):
        conform_table({"rate": "30%"}, schema)
    with pytest.raises(InputError, match="not '25%'"):
        conform_table(read(FRENCH), schema)


def test_read_tables_numbers_in_another_unit_are_refused(read):
    schema = infer_table(read(FRENCH)[["weight"]]).schema
    with pytest.raises(InputError, match="'weight' needs a number in kg, not '1500g'"):
        conform_table(read("weight,y\n1500g,1\n"), schema)


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["58:00", "1:02:00", "45:10"], ["10:30", "12:30", "23:30"]),
        (["1.10", "1.1", "beta"], ["1.10", "1.1", "1.10"]),
        (["2024-03", "12kg", "50%", "1,5", "other"], ["2024-03"] * 3),
        (["2024-03", "12kg", "50%", "1,5", "other"], ["1,5"] * 3),
        (["1,5", "2,25", "3"], ["1.234", "2.500", "3"]),
        (["25/06/75", "13/06/85", "19/06/95"], ["25/06/40", "13/01/41", "30/01/42"]),
    ],
)
def test_a_model_reads_the_files_own_text_behind_read_tables_values(read, training, later):
    schema = infer_table({"x": training}).schema
    with warnings.catch_warnings(action="ignore"):
        table = read("x\ty\n" + "".join(f"{cell}\t1\n" for cell in later))
    alone = [conform_table({"x": cell}, schema).column("x")[0] for cell in later]
    assert list(conform_table(table, schema).column("x")) == alone
    assert list(conform_table(table.fill_null(0)[2:], schema).column("x")) == alone[2:]


@pytest.mark.parametrize("unit", ["k", "%", " kg", ":10"])
def test_read_tables_numbers_with_a_unit_are_refused_where_training_had_none(read, unit):
    table = read("x,y\n" + "".join(f"{step}{unit},1\n" for step in range(20)))
    with pytest.raises(InputError, match="'x' needs a number, not"):
        conform_table(table, infer_table({"x": [1.5, 20]}).schema)


def test_a_month_after_a_point_keeps_its_zero_through_read_table(read):
    table = read("x,y\n" + "".join(f"2012.{month:02},1\n" for month in range(1, 13)))
    trained = infer_table(table[["x"]], time="x")
    assert trained.dates[0][9] == datetime(2012, 10, 1, tzinfo=UTC).timestamp()
    assert conform_table(table, trained.schema).dates[0].tolist() == trained.dates[0].tolist()


def test_a_file_of_plain_cells_gives_a_plain_frame(read):
    assert type(read("day,size,town\n2024-12-25,1.5,Ely\n")) is pl.DataFrame


def pieces(*choices):
    return st.tuples(*(st.sampled_from(each) if isinstance(each, list) else each for each in choices)).map(
        "".join
    )


DIGITS = st.from_regex(r"[0-9]{0,4}([.,' \u202f][0-9]{1,4}){0,2}\.?([eE][+-]?[0-9])?", fullmatch=True)
NUMBERS = pieces(
    ["", "", " ", "-", "+", "$", "-$", "$-", "("],
    DIGITS,
    ["", "", " ", "kg", " kg", "%", "$", " p", "k", ")"],
)
NUMBERS |= st.sampled_from(
    [
        "NA",
        "nan",
        "-NaN",
        "inf",
        "-Infinity",
        "",
        "1e999",
        "1_000",
        "0x10",
        "(5)",
        "($1,200.5)",
        "(-5)",
        "(5kg)",
    ]
)
LAYOUTS = [
    f"{day}{clock}{zone}"
    for day in (
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%m.%d.%Y",
        "%y-%m-%d",
        "%d %b %y",
        "%Y%m%d",
        "%a %B %d, %Y",
    )
    for clock, zone in (
        ("", ""),
        (" %H:%M", ""),
        ("T%H:%M:%S.%f", "Z"),
        (" %I:%M:%S %p", " EST"),
        (" %H:%M", "+05:30"),
    )
]
MOMENTS = st.datetimes(datetime(1920, 1, 1), datetime(2080, 1, 1))


@st.composite
def written_dates(draw):
    layouts = draw(st.lists(st.sampled_from(LAYOUTS), min_size=1, max_size=2))
    cells = [
        moment.strftime(draw(st.sampled_from(layouts)))
        for moment in draw(st.lists(MOMENTS, min_size=6, max_size=12))
    ]
    slips = [cell.replace("0", draw(st.sampled_from(["", " ", "9", "00"])), 1) for cell in cells[:3]]
    return draw(st.permutations([*cells, *slips]))


def assert_bulk_agrees(cells, column):
    one_by_one = read_one_by_one(cells, column)
    for together in (read_column(pl.Series(cells), column), read_column(cells * 40, column)):
        np.testing.assert_array_equal(np.array(list(together.values), float)[: len(cells)], one_by_one.values)
        assert [row for row in together.bad_rows if row < len(cells)] == list(one_by_one.bad_rows)


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("unit", ["", "kg", "$", "%", "k"])
@settings(max_examples=40)
@given(cells=st.lists(NUMBERS | st.none(), min_size=1, max_size=20), shares=st.booleans())
def test_polars_reads_numbers_as_python_does(decimal, unit, cells, shares):
    column = Column("x", "number", decimal=decimal, unit=unit, shares=shares and unit == "%")
    assert_bulk_agrees([*cells, "1"], column)


@pytest.mark.parametrize("form", ["", "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%m.%d.%Y", "%y-%m-%d", "%Y-%d-%m"])
@settings(max_examples=40)
@given(
    cells=written_dates(),
    zone=st.sampled_from([(False, ""), (True, "+09:00"), (True, "Europe/Paris"), (True, ""), (None, "")]),
    first_year=st.sampled_from([1925, 1970, 1999]),
)
def test_polars_reads_dates_as_python_does(form, cells, zone, first_year):
    column = Column("x", "date", date_format=form, zoned=zone[0], zone=zone[1], first_year=first_year)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(date_layouts, "_FEWEST_CELLS", 1)
        assert_bulk_agrees(cells, column)


def test_the_usual_layouts_of_dates_are_read_in_bulk():
    moments = [datetime(2023, 8, 8) + timedelta(seconds=40_007 * step) for step in range(400)]
    for layout in LAYOUTS:
        cells = pl.Series([moment.strftime(layout) for moment in moments])
        with warnings.catch_warnings(action="ignore"):
            formats = Formats(date_format="%y-%m-%d" if layout.startswith("%y") else "")
            (column,) = infer_table({"x": cells}, {"x": "date"}, formats).schema.columns
        assert date_layouts.read_usual_dates(cells, column).null_count() == 0, layout
