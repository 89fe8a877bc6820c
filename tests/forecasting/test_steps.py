"""Whatever the frequency, the next steps are those that pandas would give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plainnet.forecasting.layout import Roles
from plainnet.forecasting.learning import training_history
from plainnet.forecasting.questions import next_steps
from plainnet.forecasting.records import as_cells

HORIZON = 9
SEASONS = {
    "5min": 288, "30min": 48, "h": 24, "6h": 4, "bh": 8, "D": 7, "B": 5, "W-MON": 52, "W-SAT": 52, "2W": 26,
    "4W": 13, "MS": 12, "ME": 12, "QS": 4, "QE-NOV": 4, "6MS": 2, "YS": 1, "BME": 12, "BMS": 12, "YE-JUN": 1,
}  # fmt: skip


def history_of(frame, series=(), skipped="missing"):
    return training_history(as_cells(frame, "data"), Roles("time", "y", series), HORIZON, skipped)


def next_times(frame, series=()):
    return next_steps(history_of(frame, series)).frame["time"].to_list()


@pytest.mark.parametrize("alias", SEASONS)
@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1))
def test_shuffled_rows_with_skipped_dates_go_on_as_pandas_does(alias, seed):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("1995-01-01") + pd.Timedelta(days=int(rng.integers(9000)))
    times = pd.date_range(start, periods=170 + HORIZON, freq=alias)
    rows = rng.permutation([*np.flatnonzero(rng.random(169) > 0.1), 169])
    history = history_of(pd.DataFrame({"time": times[rows], "y": rows}))
    assert next_steps(history).frame["time"].to_list() == list(times[170:])
    assert history.layout.frequency.season == SEASONS[alias]


@pytest.mark.parametrize("zone", ["Europe/London", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("alias", ["h", "15min", "D", "W", "MS"])
def test_steps_cross_a_clock_change(zone, alias):
    for end in ["2024-03-10", "2024-03-31", "2024-04-07", "2024-10-27", "2024-11-03"]:
        past = pd.date_range(end=end, periods=60, freq=alias, tz=zone)
        expected = pd.date_range(past[-1], periods=HORIZON + 1, freq=alias)[1:]
        times = next_steps(history_of(pd.DataFrame({"time": past, "y": 1.0}))).frame["time"]
        assert times.dt.epoch("s").to_list() == [int(time.timestamp()) for time in expected]
        assert times.dtype.time_zone == zone


def test_days_that_were_written_with_offsets_stay_days():
    days = pd.date_range("2024-03-01", "2024-04-20", freq="D", tz="Europe/London")
    history = history_of({"time": [day.isoformat() for day in days], "y": list(range(len(days)))})
    assert str(history.layout.frequency) == "every day" and history.skipped_steps == 0


def test_the_hour_that_wall_clocks_repeat_gets_its_mean():
    times = pd.date_range("2024-10-25", "2024-10-28", freq="h", tz="Europe/Paris").tz_localize(None)
    values = np.arange(len(times), dtype=float)
    second = int(np.flatnonzero(times.duplicated())[0])
    panel = history_of(pd.DataFrame({"time": times, "y": values})).panel()
    assert panel.values[second - 2 : second + 1].tolist() == [second - 2, second - 0.5, second + 1]


def test_each_series_keeps_its_own_weekday_and_end():
    mondays, fridays = (
        pd.date_range("2024-01-01", periods=30, freq="7D"),
        pd.date_range("2023-01-06", periods=9, freq="7D"),
    )
    frame = pd.DataFrame({"id": [10] * 30 + [2] * 9, "time": [*mondays, *fridays], "y": 1.0})
    expected = [
        days[-1] + pd.Timedelta(weeks=week + 1) for days in (fridays, mondays) for week in range(HORIZON)
    ]
    assert next_times(frame, ("id",)) == expected


def test_a_week_that_a_holiday_moved_and_readings_a_little_late_keep_their_steps():
    weeks = list(pd.date_range("2024-01-05", periods=30, freq="7D"))
    moved = [*weeks[:-1], weeks[-1] - pd.Timedelta(days=1)]
    assert next_times(pd.DataFrame({"time": moved, "y": 1.0}))[0] == weeks[-1] + pd.Timedelta(days=7)
    hours = pd.date_range("2024-01-05", periods=100, freq="h")
    late = hours + pd.to_timedelta(np.random.default_rng(0).integers(-60, 60, 100), "s")
    assert next_times(pd.DataFrame({"time": late, "y": 1.0}))[0] == hours[-1] + pd.Timedelta(hours=1)


@pytest.mark.parametrize(
    ("cells", "following"),
    [
        (["2023Q2", "2023Q3", "2023Q4", "2024Q1"], "2024-04-01"),
        ([202310, 202311, 202312, 202401], "2024-02-01"),
        (["29/01/2024", "30/01/2024", "31/01/2024"], "2024-02-01"),
        ([2019, 2020, 2021], "2022"),
        ([10, 20, 30, 50], "60"),
    ],
)
def test_periods_as_planners_write_them(cells, following):
    assert str(next_times({"time": cells, "y": [1.5] * len(cells)})[0]) == following


@pytest.mark.parametrize("season", [1, 4, 7, 12, 24])
def test_numbered_steps_get_the_season_that_their_values_show(season):
    rng = np.random.default_rng(season)
    values = np.resize(3 * rng.normal(size=season), 200) + rng.normal(size=200).cumsum()
    assert history_of({"time": list(range(200)), "y": values.tolist()}).layout.frequency.season == season


@pytest.mark.parametrize(("skipped", "value"), [("zero", 0), ("missing", np.nan)])
def test_a_skipped_date_is_read_as_the_user_says_and_an_empty_cell_is_always_a_gap(skipped, value):
    frame = {"id": list("aaaabb"), "time": [1, 2, 4, 5, 1, 2], "y": [3, None, 5, 6, 7, 8]}
    panel = history_of(frame, ("id",), skipped).panel()
    np.testing.assert_array_equal(panel.values[:5], [3, np.nan, value, 5, 6])
    assert panel.lengths.tolist() == [5, 5 if skipped == "zero" else 2]


def test_skipped_dates_are_named_until_the_user_says_what_they_mean():
    with pytest.warns(UserWarning, match='2 steps with no row.*skipped="zero"'):
        history_of({"time": [1, 2, 3, 6, 7], "y": [1, 2, 3, 4, 5]}, skipped=None)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"id": list("aab"), "time": ["2024-01-02"] * 2 + ["2024-01-03"], "y": [1, 2, 3]}, "no frequency"),
        (
            {"id": list("aaa"), "time": ["2024-01-02", "2024-01-03", "2024-01-03"], "y": [1, 2, 3]},
            "id 'a' at 2024-01-03",
        ),
        ({"id": list("aaa"), "time": [202351, 202352, 202401], "y": [1, 2, 3]}, "2024-W01"),
        ({"id": list("aaa"), "time": [1, None, 3], "y": [1, 2, 3]}, "no time in 1 row"),
        ({"id": ["a", None, "a"], "time": [1, 2, 3], "y": [1, 2, 3]}, "'id'.*empty in 1 row"),
        ({"id": list("aaa"), "time": [1, 2.5, 3], "y": [1, 2, 3]}, "whole numbers"),
        ({"id": list("aaa"), "time": ["soon", "later", "never"], "y": [1, 2, 3]}, "dates or numbers"),
        ({"id": list("aaa"), "time": [1, 2, 3], "y": [1, np.inf, 3]}, "infinite"),
        (
            {
                "id": ["a"] * 24,
                "time": [f"2024-{1 + at // 2:02}-{1 + at % 2 * 14:02}" for at in range(24)],
                "y": [1] * 24,
            },
            "not evenly spaced",
        ),
    ],
)
def test_rows_that_cannot_be_placed_are_refused_by_name(frame, message):
    with pytest.raises(ValueError, match=message):
        history_of(frame, ("id",))


def test_series_that_differ_only_in_spelling_are_named():
    with pytest.warns(UserWarning, match="'Ely' differs from another series only in letter case"):
        history_of({"id": ["Ely", "Ely", "ely", "York"], "time": [1, 2, 3, 1], "y": [1, 2, 3, 4]}, ("id",))


def test_a_wrong_date_is_refused_before_it_fills_the_memory():
    times = [*pd.date_range("2024-01-01", periods=50, freq="min"), pd.Timestamp("2204-01-01")]
    with pytest.raises(ValueError, match="wrong date"):
        history_of(pd.DataFrame({"time": times, "y": 1.0})).panel()


def test_columns_get_their_roles_from_how_they_vary():
    rows = pl.DataFrame({"shop": ["NA", "EU"]}).join(pl.DataFrame({"item": [7, 8]}), how="cross")
    rows = rows.with_row_index("floor").join(pl.DataFrame({"time": range(5)}), how="cross")
    rows = rows.with_columns(y=1.5, visits=pl.col("time") % 2, same=1, row_id=pl.int_range(20) + 1000)
    history = history_of(rows, ("shop", "item"))
    assert [column.name for column in history.layout.static] == ["shop", "item", "floor"]
    assert [column.name for column in history.layout.past] == ["visits"]
    assert history.records.labels.rows() == [("EU", 7), ("EU", 8), ("NA", 7), ("NA", 8)]
