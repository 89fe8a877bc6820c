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
def test_a_two_digit_year_that_may_come_first_is_refused(read, mark):
    form = mark.join(["%y", "%m", "%d"])
    text = column(day.strftime(form) for day in DAYS if day.day < 29)
    with pytest.raises(InputError, match=f'year-first.*date_format="{form}"'):
        read(text)
    assert read(text, date_format=form)["x"][1] == DAYS[1]


def test_a_year_that_can_only_come_first_does(read):
    days = [day.replace(year=day.year - 23) for day in DAYS]
    assert read(column(f"{day:%y-%m-%d}" for day in days))["x"].to_list() == days


def test_day_first_dates_stay_so_despite_a_slip(read):
    cells = [f"{day:%d/%m/%y}" for day in DAYS]
    assert read(column(cells))["x"].to_list() == DAYS
    with pytest.warns(PlainnetWarning, match="31/02/22"):
        assert read(column([*cells, "31/02/22"]))["x"].to_list() == [*DAYS, None]


def test_all_three_orders_are_offered(read):
    with pytest.raises(InputError, match=r"%d-%m-%y.*%m-%d-%y.*%y-%m-%d"):
        read(column(["05-03-17", "06-04-18"]))


@pytest.mark.parametrize(
    "years", [range(1930, 1961), range(1941, 2006), range(2021, 2024), range(2027, 2057)]
)
def test_two_digit_years_are_put_close_together(read, years):
    days = [date(year, 12, 13 + year % 19) for year in years]
    assert read(column(f"{day:%d/%m/%y}" for day in days))["x"].to_list() == days


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d/%m/%Y", None], ids=str)
@pytest.mark.parametrize(("years", "later"), [(range(1970, 2000), 1940), (range(2015, 2025), 2040)])
def test_a_later_two_digit_year_is_the_one_nearest_to_training(read, form, years, later):
    days = [date(year, 12, 13 + year % 19) for year in years]
    schema = infer_table({"x": [day.strftime(form) for day in days] if form else days}).schema
    for rows in ({"x": "25/12/40"}, read(column(["25/12/40"]))):
        assert conform_table(rows, schema).dates[0][0] == seconds(later, 12, 25)


@pytest.mark.parametrize(
    ("form", "hours_east"),
    [
        ("%Y/%m/%d %I:%M:%S %p GMT+5:30", 5.5),
        ("%Y/%m/%d %I:%M:%S %p PST", -8),
        ("%m/%d/%Y %I:%M:%S %p(-07:00)", -7),
        ("%d/%m/%Y %H:%M:%S UTC+2", 2),
        ("%Y-%m-%d %H:%M:%S +0900 JST", 9),
        ("%Y-%m-%d %H:%M:%S Asia/Tokyo", 9),
        ("%Y-%m-%dT%H:%M:%S+09:00[Asia/Tokyo]", 9),
        ("%a, %d %b %Y %H:%M:%S GMT", 0),
        ("%a %b %d %Y %H:%M:%S GMT+0900 (Japan Standard Time)", 9),
        ("%a %b %d %H:%M:%S +0000 %Y", 0),
        ("%a %b %d %H:%M:%S CET %Y", 1),
        ("%A, %B %d, %Y at %I:%M:%S %p", 0),
        ("%B %dth, %Y, %I:%M:%S%p", 0),
        ("%d/%b/%Y:%H:%M:%S -0500", -5),
        ("%d%b%Y:%H:%M:%S", 0),
        ("%Y:%m:%d %H:%M:%S", 0),
        ("%Y-%m-%d %H:%M:%S,000", 0),
        ("%Y-%m-%d %H:%M:%S.0000000", 0),
        ("%Y-%m-%d_%H-%M-%S", 0),
        ("%d.%m.%Y %H.%M.%S", 0),
        ("%d/%m/%Y %Hh%M:%S", 0),
        ("%H:%M:%S %d/%m/%Y", 0),
        ("%m/%d/%y\u202f%I:%M:%S\u202f%p", 0),
    ],
)
def test_times_from_forms_and_instruments(form, hours_east):
    moments = [datetime(2023, 8, 8) + timedelta(seconds=40_007 * step) for step in range(400)]
    cells = [moment.strftime(form) for moment in moments]
    right = [moment.replace(tzinfo=UTC).timestamp() - 3600 * hours_east for moment in moments]
    table = infer_table({"x": cells})
    assert table.dates[0].tolist() == right
    assert [conform_table({"x": cell}, table.schema).dates[0][0] for cell in cells] == right


@pytest.mark.parametrize(
    "cell",
    ["2024. 3. 4. 오후 5:06:00", "2024/3/4 下午 5:06", "4 mars 2024 à 17h06", "4. März 2024 um 17:06 Uhr"],
)
def test_times_in_other_languages(cell):
    assert infer_table({"x": [cell]}).dates[0][0] == seconds(2024, 3, 4, 17, 6)


QUARTERS = pd.period_range("1995Q1", periods=60, freq="Q")
MONTHS = pd.period_range("1995-01", periods=150, freq="M")
WEEKS = pd.period_range("2015-11-02", periods=120, freq="W")
EACH_DAY = pd.period_range("2019-11-02", periods=400, freq="D")


@pytest.mark.parametrize(
    ("periods", "form"),
    [
        *((QUARTERS, form) for form in ("%YQ%q", "%Y-Q%q", "%Y Q%q", "Q%q %Y", "Q%q/%y", "%qQ%y", "%YT%q")),
        *(
            (MONTHS, form)
            for form in ("%YM%m", "%Y-M%m", "%b-%y", "%B %Y", "%Y %b", "%m/%Y", "%Y/%m", "%Y%m", "%m%Y")
        ),
        *((WEEKS, form) for form in ("%G-W%V", "%GW%V", "W%V %G", "%G-W%V-1", "Week %V %G", None)),
        *((EACH_DAY, form) for form in ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m%d0000")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_periods_and_digits_are_read_where_a_time_is_asked_for(periods, form):
    by_start = periods.start_time if periods is WEEKS else periods
    cells = list(by_start.strftime(form)) if form else list(map(str, periods))
    right = [start.timestamp() for start in periods.start_time]
    spellings = [cells, list(map(int, cells)), list(map(float, cells))] if cells[0].isdigit() else [cells]
    for given in spellings:
        for table in (infer_table({"x": given}, time="x"), infer_table({"x": given}, {"x": "date"})):
            assert table.dates[0].tolist() == right
            assert conform_table({"x": given[7]}, table.schema).dates[0][0] == right[7]


@pytest.mark.parametrize(
    "steps", [range(1990, 2020), range(1, 500), range(100_001, 100_500), range(201_601, 201_653)]
)
def test_other_numbers_stay_numbers_as_the_column_of_time(steps):
    assert infer_table({"x": list(steps)}, time="x").numbers[0].tolist() == list(steps)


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
    assert conform_table({"x": "08:15"}, native).numbers[0][0] == 29_700
    with pytest.raises(InputError, match="needs a number, not '08:15'"):
        conform_table({"x": "08:15"}, infer_table({"x": [30, 45]}).schema)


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
def test_a_time_with_a_zone_is_refused_where_training_had_none(form):
    plain, zoned = infer_table(PLAIN[form]).schema, infer_table(ZONED[form]).schema
    for without, with_zone in zip(PLAIN, ZONED, strict=True):
        assert conform_table(without, plain).dates[0][0] == seconds(2024, 3, 4, 9)
        assert conform_table(with_zone, zoned).dates[0][0] == seconds(2024, 3, 4, 3, 30)
        with pytest.raises(InputError, match="had no zone in training"):
            conform_table(with_zone, plain)


def test_a_time_with_no_zone_is_in_that_of_training(read):
    for training in (*ZONED[:1], *ZONED[3:], read(column(["2024-03-04 09:00+05:30"]))[["x"]]):
        for rows in PLAIN:
            assert conform_table(rows, infer_table(training).schema).dates[0][0] == seconds(2024, 3, 4, 3, 30)
    paris = infer_table(pd.DataFrame({"x": [pd.Timestamp("2024-01-01", tz="Europe/Paris")]})).schema
    later = conform_table({"x": ["2024-01-04 09:00", "2024-07-04 09:00"] * 200}, paris)
    assert later.dates[0][:2].tolist() == [seconds(2024, 1, 4, 8), seconds(2024, 7, 4, 7)]


def test_a_time_with_no_zone_is_refused_where_training_had_several():
    schema = infer_table({"x": ["2024-01-04 09:00+01:00", "2024-07-04 09:00+09:00"]}).schema
    with pytest.raises(InputError, match="each time needs its own"):
        conform_table({"x": "2024-01-04 09:00"}, schema)


def test_read_tables_times_keep_their_zone_on_the_way_to_a_model(read):
    later = read(column(["2024-03-04 09:00+05:30"]))
    with pytest.raises(InputError, match="had no zone in training"):
        conform_table(later, infer_table(PLAIN[0]).schema)
    older = Schema("frame", (Column("x", "date", zoned=False),))  # perhaps fitted on such a table, in UTC
    assert conform_table(later, older).dates[0][0] == seconds(2024, 3, 4, 3, 30)


def test_text_in_utc_goes_with_either():
    schema = infer_table([{"x": "2024-03-04T09:00:00Z"}]).schema
    with warnings.catch_warnings(record=True, action="always") as caught:
        for rows in PLAIN + ZONED:
            conform_table(rows, schema)
    assert not caught


def test_zoned_times_as_a_category_are_spelled_in_utc():
    assert infer_table(ZONED[0], {"x": "category"}).categories[0][0] == "2024-03-04 03:30:00.000000"
