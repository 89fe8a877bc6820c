"""Numbers, dates and categories as people write them."""

import logging
import math
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from plainnet.columns.inputs import conform_table, infer_table
from plainnet.support.errors import InputError, PlainnetWarning

NAN = math.nan


def typed(cells, name="x", **column_types):
    table = infer_table(pl.DataFrame({name: cells, "other": [1.5] * len(cells)}), column_types)
    schema = table.schema
    return schema.columns[0], table


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1 234", "12\u00a0345,5", "1\u202f000"], [1234, 12345.5, 1000]),
        (["4,25,000", "12,50,00,000.5"], [425000, 125000000.5]),
        (["1'234.50", "7"], [1234.5, 7]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "$ 6"], [1200.5, -3, -4, -5, 6]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["USD 5", "USD 7.5"], [5, 7.5]),
        (["12%", "0.5 %", "3"], [12, 0.5, 3]),
        (["1.37kg", "2 kg", "3KG"], [1.37, 2, 3]),
        (["80 m²", "21 m²"], [80, 21]),
        (["−4", "5-", "(6)", "+7"], [-4, -5, -6, 7]),
        (["1.5E+03", "2e-2", ".5", "5."], [1500, 0.02, 0.5, 5]),
        (["1,5E+03", "2,25"], [1500, 2.25]),
        (["１２", " 3 "], [12, 3]),
        (["01", "02", "12"], [1, 2, 12]),
        (["1", "?", "NA", "n/a", "#DIV/0!", "", " ", "-", "None", "NaN", None, "2"], [1, *[NAN] * 10, 2]),
    ],
)
def test_written_numbers(cells, values):
    column, table = typed(cells)
    assert column.type == "number"
    np.testing.assert_array_equal(table.numbers[0], values)


@pytest.mark.parametrize(
    "cells",
    [
        ["1kg", "500g", "2kg", "250g"],
        ["$5", "€6", "$7", "€8"],
        ["1st", "2nd", "3rd", "4th"],
        ["11", "12A", "13", "14B", "12A"],
        ["007", "120", "020"],
        ["0", "1", "2", "3+"] * 5 + ["0"] * 80,
        ["1-5", "6-10", "11-20"],
        ["1.2.3", "1.4.10", "2.0.1"],
        ["10.0.0.1", "192.168.1.20"],
        ["06:00", "14:00", "22:00"] * 3,
        ["3*", "4*", "5*"] * 3,
    ],
)
def test_cells_that_only_resemble_numbers_stay_as_written(cells):
    column, table = typed(cells)
    assert column.type == "category"
    assert table.categories[0].to_list() == cells


def test_stray_words_become_gaps_and_are_counted(caplog):
    caplog.set_level(logging.INFO, "plainnet")
    _, table = typed([str(n) for n in range(50)] + ["see note", "12 or so"])
    np.testing.assert_array_equal(table.numbers[0], [*range(50), NAN, NAN])
    assert "2 cells with no number ('see note', '12 or so')" in caplog.text


def test_a_cell_in_another_unit_is_never_read_as_the_columns_unit():
    _, table = typed([f"{n}kg" for n in range(30)] + ["500g"])
    assert np.isnan(table.numbers[0][-1])


def test_an_unclear_comma_follows_the_other_columns_or_is_questioned():
    table = infer_table(pl.DataFrame({"a": ["1,234", "5,678"], "b": ["1,5", "2,25"]}))
    assert table.numbers[0].tolist() == [1.234, 5.678]
    with pytest.warns(PlainnetWarning, match="'a'.*read as 1234.*decimal="):
        table = infer_table(pl.DataFrame({"a": ["1,234", "5,678"]}))
    assert table.numbers[0].tolist() == [1234, 5678]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-04", "2024-12-25"],
        ["2024/3/4", "2024/12/25"],
        ["04/03/2024", "25/12/2024"],
        ["3/4/24", "12/25/24"],
        ["04.03.2024", "25.12.2024"],
        ["4 March 2024", "25 Dec 2024"],
        ["04-MAR-24", "25-Dec-24"],
        ["March 4, 2024", "Dec 25, 2024"],
        ["2024年3月4日", "2024年12月25日"],
        [" 2024-03-04 00:00", "2024-12-25"],
        ["3/4/2024 12:00 AM", "12/25/2024 0:00"],
        ["2024-03-04T05:30:00+05:30", "2024-12-24T19:00:00.000-0500"],
        ["2024-03-04T00:00:00Z", "2024-12-25 00:00:00 UTC"],
        [date(2024, 3, 4), date(2024, 12, 25)],
    ],
)
def test_written_dates(cells):
    column, table = typed(cells)
    assert column.type == "date"
    assert table.dates[0].tolist() == [seconds(2024, 3, 4), seconds(2024, 12, 25)]


def test_times_of_day():
    _, table = typed(["1/13/2024 1:05:09 PM", "1/13/2024 12:30 pm", "NA"])
    np.testing.assert_array_equal(
        table.dates[0], [seconds(2024, 1, 13, 13, 5, 9), seconds(2024, 1, 13, 12, 30), NAN]
    )


def test_dates_that_read_two_ways_are_refused_unless_another_column_settles_them():
    unclear = ["03/04/2024", "05/06/2024"]
    with pytest.raises(InputError, match=r"'sent'.*'03/04/2024'.*date_format=.%d/%m/%Y"):
        typed(unclear, "sent")
    table = infer_table(pl.DataFrame({"sent": unclear, "due": ["01/31/2024", "02/01/2024"]}))
    assert table.dates[0][0] == seconds(2024, 3, 4)


def test_dates_in_several_formats_are_not_half_read():
    with pytest.warns(PlainnetWarning, match="no one format fits"):
        column, _ = typed(["25/12/2024", "12/26/2024", "2024-01-05", "2024-01-06"] * 3)
    assert column.type == "category"


def test_na_and_none_are_values_in_a_category():
    _, table = typed(["NA", "None", " US ", "?", "", "n/a", "Cafe\u0301"])
    assert table.categories[0].to_list() == ["NA", "None", "US", None, None, None, "Café"]


@pytest.mark.parametrize("as_frame", [False, True], ids=["dict", "frame"])
@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        (["1,5", "2,25"], "1,234", 1.234),
        (["1,5", "2,25"], "1.234", 1234),
        (["1,5", "2,25"], 1.234, 1.234),
        (["1,5", "2,25"], "1,234.5", 1234.5),
        (["1,234.5", "2"], "1,234", 1234),
        ([1.5, 2.0], "2,5", 2.5),
        (["1.5kg", "2kg"], "3 kg", 3),
        (["$1.5", "$2"], "$3", 3),
        (["25/12/2024", "01/02/2024"], "03/04/2024", seconds(2024, 4, 3)),
        (["12/25/2024", "01/02/2024"], "03/04/2024", seconds(2024, 3, 4)),
        (["25/12/2024", "01/02/2024"], "3/4/24", seconds(2024, 4, 3)),
        (["25/12/2024", "01/02/2024"], "2024-03-04", seconds(2024, 3, 4)),
        (["25/12/2024", "01/02/2024"], date(2024, 3, 4), seconds(2024, 3, 4)),
        (["2024-12-25", "2024-01-02"], "25/12/2024", seconds(2024, 12, 25)),
        (["007", "120"], "007", "007"),
        (["007", "120"], 7, "007"),
        (["A", "2"], 2.0, "2"),
        (["A", "2"], "2.0", "2"),
        ([True, False], "TRUE", "true"),
        ([True, False], 0, "false"),
    ],
)
def test_one_later_cell_reads_as_its_column_did(training, later, expected, as_frame):
    schema = infer_table(pl.DataFrame({"x": training})).schema
    table = conform_table(pl.DataFrame({"x": [later]}) if as_frame else {"x": later}, schema)
    assert [*table.numbers, *table.dates, *table.categories][0][0] == expected


def test_a_later_file_that_shows_another_decimal_mark_is_read_with_it_throughout():
    schema = infer_table(pl.DataFrame({"a": ["1,5"], "b": ["2,5"]})).schema
    table = conform_table(pl.DataFrame({"a": ["1.234"], "b": ["2.5"]}), schema)
    assert [column[0] for column in table.numbers] == [1.234, 2.5]


def test_later_cells_that_cannot_be_read_are_reported():
    schema = infer_table(pl.DataFrame({"weight": ["1.5kg", "2kg"], "day": ["2024-01-01"] * 2})).schema
    with pytest.warns(PlainnetWarning, match="'weight'.*'3lb'"):
        assert np.isnan(conform_table({"weight": "3lb", "day": None}, schema).numbers[0][0])
    with pytest.raises(InputError, match="'weight' needs a number"):
        conform_table(pl.DataFrame({"weight": list("abcd"), "day": None}), schema)
    with pytest.raises(InputError, match="day-first or month-first"):
        conform_table({"weight": 1, "day": "03/04/2024"}, schema)
