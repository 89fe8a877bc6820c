"""Where a time lies in the day, the week, the month and the year: categories that a network embeds."""

from typing import Literal

import numpy as np
import polars as pl
from dateutil.easter import easter

from plainnet.forecasting.clock import wall_clock
from plainnet.forecasting.frequency import DAY, HOUR, Frequency, months_of
from plainnet.forecasting.panel import Panel

Cycle = Literal["hour", "weekday", "day of month", "week of year", "day of year", "day of Easter", "month"]

_YEAR = 365 * DAY
_EASTER_DAYS = 10  # on either side, which are told apart
_ROUNDS = 1.5  # of a year. Over less, a day of the year would only name a date


def choose_cycles(panel: Panel) -> tuple[Cycle, ...]:
    """The cycles that steps of this frequency move through, and that the history has been round."""
    frequency = panel.timeline.frequency
    if frequency.unit == "number":
        return ()
    if frequency.unit == "month":
        return ("month",) if frequency.size < 12 else ()
    first, last = panel.timeline.times(np.zeros(2, int), np.array([0, panel.lengths.max()]))
    spans_years = last - first > _ROUNDS * _YEAR
    wanted: dict[Cycle, bool] = {
        "hour": frequency.unit == "second",
        "weekday": frequency.slots_a_week > 0,
        "day of month": frequency.unit == "day" and last - first > _YEAR,
        "week of year": spans_years,
        "day of year": spans_years and frequency.slots_a_week > 0,  # for holidays of a fixed date
        "day of Easter": last - first > _YEAR and frequency.slots_a_week > 0,
    }
    return tuple(cycle for cycle, is_wanted in wanted.items() if is_wanted)


def calendar_columns(
    times: np.ndarray, cycles: tuple[Cycle, ...], frequency: Frequency, zone: str
) -> dict[str, pl.Series]:
    """Each cycle's level at these (rows,) times of a timeline."""
    wall = wall_clock(times, zone) if frequency.is_elapsed_time else times
    distinct, rows = np.unique(wall, return_inverse=True)  # many series share few dates
    return {cycle: pl.Series(_places(distinct, cycle)).cast(pl.String).gather(rows) for cycle in cycles}


def yearly_events(panel: Panel, steps: np.ndarray) -> list[np.ndarray]:
    """For each step, as int32: its day of Easter, or -1 if that is far; and its day of the year."""
    times = panel.timeline.times(np.zeros(1, np.int64), steps)
    wall = wall_clock(times, panel.zone) if panel.timeline.frequency.is_elapsed_time else times
    of_easter = _places(wall, "day of Easter")
    of_easter = np.where(of_easter <= _EASTER_DAYS, of_easter + _EASTER_DAYS, -1)
    return [of_easter.astype(np.int32), _places(wall, "day of year").astype(np.int32)]


def _places(wall: np.ndarray, cycle: Cycle) -> np.ndarray:
    days = (wall // DAY).astype("datetime64[D]")
    day_of_month = (days - days.astype("datetime64[M]")).astype(np.int64)
    day_of_year = (days - days.astype("datetime64[Y]")).astype(np.int64)
    month = months_of(wall) % 12
    return {
        "hour": wall % DAY // HOUR,
        "weekday": wall // DAY % 7,
        "day of month": day_of_month,
        "week of year": np.minimum(day_of_year // 7, 51),
        "day of year": 31 * month + day_of_month,  # which a leap year does not shift
        "day of Easter": _days_after_easter(days),
        "month": month,
    }[cycle]


def _days_after_easter(days: np.ndarray) -> np.ndarray:
    """The Western one, which moves by a month from year to year. All distant days get one number."""
    years, year_of_day = np.unique(days.astype("datetime64[Y]").astype(np.int64) + 1970, return_inverse=True)
    sundays = np.array([easter(year) for year in years.clip(1, 9999).tolist()], "datetime64[D]")
    distances = (days - sundays[year_of_day]).astype(np.int64)
    return np.where(np.abs(distances) <= _EASTER_DAYS, distances, _EASTER_DAYS + 1)
