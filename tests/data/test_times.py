"""Two-digit years, compact stamps, clocks and zones."""

import warnings
from datetime import UTC, date, datetime, time, timedelta, timezone

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from plainnet.columns.inputs import conform_table, infer_table
from plainnet.columns.schema import Column, Schema
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("error::plainnet.support.errors.PlainnetWarning")

DAYS = [date(2021, 1, 1) + timedelta(days=11 * step) for step in range(90)]
INDIA = timezone(timedelta(hours=5, minutes=30))


def column(cells):
    return "x,n\n" + "".join(f'"{cell}",1\n' for cell in cells)


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("mark", "-/.")
def test_a_two_digit_year_that_may_come_first_is_questioned(read, mark):
    form = mark.join(["%y", "%m", "%d"])
    text = column(day.strftime(form) for day in DAYS if day.day < 29)
    with pytest.warns(PlainnetWarning, match=f'year first.*date_format="{form}"'):
        read(text)
    assert read(text, date_format=form)["x"][1] == DAYS[1]


def test_a_year_that_can_only_come_first_does(read):
    days = [day.replace(year=day.year - 23) for day in DAYS]
    assert read(column(f"{day:%y-%m-%d}" for day in days))["x"].to_list() == days


def test_day_first_dates_stay_so_despite_a_slip(read):
    cells = [f"{day:%d/%m/%y}" for day in DAYS]
    assert read(column(cells))["x"].to_list() == DAYS
    assert read(column([*cells, "31/02/22"]))["x"].to_list() == [*DAYS, None]


def test_all_three_orders_are_offered(read):
    with pytest.raises(InputError, match=r"%d-%m-%y.*%m-%d-%y.*%y-%m-%d"):
        read(column(["05-03-17", "06-04-18"]))


def test_birth_dates_read_as_the_future_are_questioned(read):
    with pytest.warns(PlainnetWarning, match="'25/12/58' is read as after 2049"):
        read(column(["25/12/58", "13/01/84"]))


@pytest.mark.parametrize(
    "cell",
    [
        "20240304T050600",
        "20240304T0506",
        "20240304 050600",
        "20240304_050600",
        "20240304 05:06",
        "20240304T050600Z",
        "20240304T103600.000+0530",
    ],
)
def test_compact_stamps(cell):
    table = infer_table(pl.DataFrame({"x": [cell, None]}))
    assert (
        table.dates[0][0] == conform_table({"x": cell}, table.schema).dates[0][0] == seconds(2024, 3, 4, 5, 6)
    )


def test_digits_alone_are_a_date_only_on_request(read):
    assert read(column(["20240304050600"]))["x"][0] == 20240304050600
    assert read(column(["20240304050600"]), column_types={"x": "date"})["x"][0] == datetime(2024, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["08:15", "23:59", "n/a"], [29_700, 86_340, None]),
        (["12:00:30 AM", "1:05:00 pm", "12:30:00 p.m."], [30, 47_100, 45_000]),
        (["39:30:00", "-0:00:01.5"], [142_200, -1.5]),
        (["2 days 01:00:00", "1 day, 0:00:05", "-1 days +23:00:00"], [176_400, 86_405, -3600]),
        (["58:30", "1:02:10"], [3510, 3730]),
        (["1:23.5", "0:59,25"], [83.5, 59.25]),
    ],
)
def test_times_and_durations_are_seconds(read, cells, values):
    assert read(column(cells))["x"].to_list() == values
    schema = infer_table(pl.DataFrame({"x": cells})).schema
    assert conform_table({"x": cells[0]}, schema).numbers[0][0] == values[0]
    assert conform_table(pl.DataFrame({"x": cells[:2]}), schema).numbers[0].tolist() == values[:2]


def test_two_fields_beside_three_are_questioned(read):
    with pytest.warns(PlainnetWarning, match="'4:13' is read as hours and minutes"):
        assert read(column(["4:13", "1:02:10"]))["x"][0] == 15_180


def test_written_and_native_times_go_together():
    written = infer_table(pl.DataFrame({"x": ["08:15", "09:00"]})).schema
    assert conform_table({"x": time(8, 15)}, written).numbers[0][0] == 29_700
    native = infer_table(pl.DataFrame({"x": [time(8, 15), time(9)]})).schema
    with pytest.warns(PlainnetWarning, match="read as seconds"):
        assert conform_table({"x": "08:15"}, native).numbers[0][0] == 29_700


def test_an_older_model_still_gets_a_workbooks_times_as_dates():
    schema = Schema("frame", (Column("x", "date", date_format="%Y-%m-%d"),))
    table = conform_table(pl.DataFrame({"x": ["01:30:00", "2400:00:00"]}), schema)
    assert table.dates[0].tolist() == [seconds(1899, 12, 31, 1, 30), seconds(1900, 4, 9)]


def forms_of(moment):
    return [
        pd.DataFrame({"x": [moment]}),
        pa.table({"x": [moment]}),
        pa.table({"x": [moment]}).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"x": [moment.isoformat()]}),
        [{"x": moment}],
        [{"x": moment.isoformat()}],
    ]


PLAIN, ZONED = forms_of(datetime(2024, 3, 4, 9)), forms_of(datetime(2024, 3, 4, 9, tzinfo=INDIA))


@pytest.mark.parametrize("form", range(len(PLAIN)))
def test_a_zone_that_comes_or_goes_after_training_is_named(form):
    plain, zoned = infer_table(PLAIN[form]).schema, infer_table(ZONED[form]).schema
    for without, with_zone in zip(PLAIN, ZONED, strict=True):
        assert conform_table(without, plain).dates[0][0] == seconds(2024, 3, 4, 9)
        assert conform_table(with_zone, zoned).dates[0][0] == seconds(2024, 3, 4, 3, 30)
        with pytest.warns(PlainnetWarning, match="had a time zone in training"):
            conform_table(without, zoned)
        with pytest.warns(PlainnetWarning, match="had no time zone in training"):
            conform_table(with_zone, plain)


def test_text_in_utc_goes_with_either():
    schema = infer_table([{"x": "2024-03-04T09:00:00Z"}]).schema
    with warnings.catch_warnings(record=True, action="always") as caught:
        for rows in PLAIN + ZONED:
            conform_table(rows, schema)
    assert not caught


def test_zoned_times_as_a_category_are_spelled_in_utc():
    assert infer_table(ZONED[0], {"x": "category"}).categories[0][0] == "2024-03-04 03:30:00.000000"
