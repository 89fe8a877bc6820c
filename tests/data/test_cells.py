"""Numbers, dates and categories as people write them."""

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
        (["1 year", "2 years", "3 Years"], [1, 2, 3]),
        (["5 €", "EUR 6", "€7"], [5, 6, 7]),
        (["5 s", "12 s"], [5, 12]),
        (["10.50", "11.-", "12.–"], [10.5, 11, 12]),
        (["10,50 €", "11,- €"], [10.5, 11]),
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
        ["192.168.100.100", "192.168.100.101"],
        ["10 bn", "11", "12", "13 bn", "14", "15 cr", "16", "17"],
        ["10.0.0.1", "192.168.1.20"],
        ["06:00", "14:00", "22:00"] * 3,
        ["3*", "4*", "5*"] * 3,
    ],
)
def test_cells_that_only_resemble_numbers_stay_as_written(cells):
    column, table = typed(cells)
    assert column.type == "category"
    assert table.categories[0].to_list() == cells


def test_stray_words_become_gaps_with_one_warning():
    with pytest.warns(PlainnetWarning) as caught:
        _, table = typed([str(n) for n in range(50)] + ["see note", "12 or so"])
    np.testing.assert_array_equal(table.numbers[0], [*range(50), NAN, NAN])
    assert [str(each.message) for each in caught] == [
        "Column 'x': 2 cells with no number ('see note', '12 or so') read as missing."
    ]


@pytest.mark.parametrize(
    ("unit", "stray"), [("kg", "500g"), ("", "25%"), ("", "3k"), ("k", "500"), ("mW", "5MW")]
)
def test_a_cell_in_another_unit_is_never_read_as_the_columns_unit(unit, stray):
    with pytest.warns(PlainnetWarning, match=stray):
        _, table = typed([f"{n}{unit}" for n in range(30)] + [stray])
    np.testing.assert_array_equal(table.numbers[0], [*range(30), NAN])


@pytest.mark.parametrize(
    "flags", [[" p"], [" p", " e", " b", " bu"], [" s"], ["r", "p"], ["E"], [" P", " E"]]
)
@pytest.mark.parametrize("mark", ".,")
def test_a_statistical_offices_flags_are_no_part_of_its_numbers(flags, mark):
    endings = ["", *flags] * 12
    cells = [f"{n}{mark}5{flag}" for n, flag in enumerate(endings)]
    _, table = typed([*cells, ":", ": c", "…"])
    np.testing.assert_array_equal(table.numbers[0], [*(n + 0.5 for n in range(len(cells))), NAN, NAN, NAN])


@pytest.mark.parametrize(
    "cells",
    [
        ["038.9", "38.9", "008.45", "250.01"],
        ["038.9", "401.9", "V57.1", "250.0"],
        ["12E3", "1E5", "7E2", "44E1"],
        ["1E5", "7E2", "3E1", "4512"],
        ["+4412345678", "+3312345678"],
        [*map(str, [*range(300, 400)] * 2), *["V57"] * 4, *["E909"] * 3],
    ],
)
def test_codes_that_look_like_numbers_stay_as_written(cells):
    assert typed(cells)[1].categories[0].to_list() == cells


@pytest.mark.parametrize(
    "cells",
    [["005.3", "012.7", "123.4"], ["1e5", "1e6", "3e4"], ["05.3", "12.75", "7.125"], ["1.0E10", "2", "1E5"]],
)
def test_padded_and_scientific_numbers_are_no_codes(cells):
    assert typed(cells)[1].numbers[0].tolist() == list(map(float, cells))


def test_lists_of_choices_are_no_evidence_of_a_decimal_comma():
    table = infer_table(
        {"picked": ["1,2", "2,3", "1,2,3", "3"] * 5, "price": ["2.017", "3.5", "1.250", "2"] * 5}
    )
    assert table.numbers[0][0] == 2.017
    table = infer_table({"picked": ["1,2", "2,3", "1,2,3", "3"] * 5, "price": ["2.017"] * 20})
    assert table.numbers[0][0] == 2.017


def test_one_stray_cell_does_not_set_a_columns_decimal_mark():
    _, table = typed([f"47.{n}" for n in range(500, 600)] + ["2,25"])
    assert table.numbers[0][[0, -1]].tolist() == [47.5, 2.25]
    with pytest.raises(InputError, match=r"'47,500'.*two ways.*decimal="):
        typed([f"47,{n}" for n in range(500, 600)] + ["2,25"])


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


def test_dates_in_several_formats_are_read_if_each_has_one_meaning():
    cells = ["25/12/2024", "12/25/2024", "2024-12-25", "25 Dec 2024"] * 3
    assert set(typed(cells)[1].dates[0]) == {seconds(2024, 12, 25)}
    with pytest.raises(InputError, match="day-first or month-first"):
        typed([*cells, *["03/04/2024"] * 4])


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
    ],
)
def test_one_later_cell_reads_as_its_column_did(training, later, expected, as_frame):
    schema = infer_table(pl.DataFrame({"x": training})).schema
    table = conform_table(pl.DataFrame({"x": [later]}) if as_frame else {"x": later}, schema)
    assert [*table.numbers, *table.dates, *table.categories][0][0] == expected
