"""Between instants and the wall clock of a zone. Both are whole seconds since 1970."""

from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from plainnet.columns.schema import Column
from plainnet.columns.times import time_zone
from plainnet.forecasting.frequency import DAY, HOUR, Frequency, months_of
from plainnet.io.frames import CONVERTED_ZONE

_SUNDAY = 3  # in days after a Thursday
_MONTHS_OF_CLOCK_CHANGES = (2, 3, 8, 9, 10)  # from 0: autumn, in either half of the world


def wall_clock(instants: np.ndarray, zone: str) -> np.ndarray:
    """What clocks in the zone show at these instants. Without a zone, the same times."""
    if not isinstance(time_zone(zone), ZoneInfo):
        return instants + _fixed_offset(zone)
    local = _as_datetimes(instants).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return local.dt.replace_time_zone(None).dt.epoch("s").to_numpy().reshape(instants.shape)


def instants_of(wall: np.ndarray, zone: str) -> np.ndarray:
    """The inverse of `wall_clock`. A repeated time is the earlier one, and a skipped time an hour later."""
    if not isinstance(time_zone(zone), ZoneInfo):
        return wall - _fixed_offset(zone)

    def placed(times: np.ndarray) -> pl.Series:
        return _as_datetimes(times).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

    return placed(wall).fill_null(placed(wall + HOUR)).dt.epoch("s").to_numpy()


def on_the_timeline(times: np.ndarray, column: Column, frequency: Frequency) -> np.ndarray:
    """A column's Unix seconds or numbers, as a `Timeline` of this frequency takes them."""
    if not column.zoned or frequency.is_elapsed_time:
        return times
    if column.zone or frequency.unit == "second":
        return wall_clock(times, column.zone)
    # Only the offsets were written, so summer time shows as an hour's difference from the latest time of day.
    off_by = (times - times.max()) % DAY
    return times - HOUR * (off_by == HOUR) + HOUR * (off_by == DAY - HOUR)


def as_user_times(times: np.ndarray, column: Column, frequency: Frequency, given: pl.DataType) -> pl.Series:
    """The inverse of `on_the_timeline`: dates or numbers, in the `given` type if that was one of those."""
    if column.type == "number":
        return pl.Series(column.name, times).cast(given if given in (pl.Int32, pl.UInt32) else pl.Int64)
    if column.zoned:
        instants = times if frequency.is_elapsed_time else instants_of(times, column.zone)
        named_zone = column.zone if isinstance(time_zone(column.zone), ZoneInfo) else "UTC"
        given_zone = getattr(given, "time_zone", None)
        zone = given_zone if given_zone and given_zone != CONVERTED_ZONE else named_zone
        moments = _as_datetimes(instants).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    else:
        moments = _as_datetimes(times)
        if not isinstance(given, pl.Datetime) and frequency.unit != "second" and not (times % DAY).any():
            return moments.dt.date().alias(column.name)
    return moments.dt.cast_time_unit(getattr(given, "time_unit", "us")).alias(column.name)


def may_be_repeated(wall: np.ndarray) -> np.ndarray:
    """A mask of the times that some country's clocks show twice, as summer time ends."""
    hours = wall % DAY // HOUR
    is_sunday = wall // DAY % 7 == _SUNDAY
    return is_sunday & (hours >= 1) & (hours <= 3) & np.isin(months_of(wall) % 12, _MONTHS_OF_CLOCK_CHANGES)


def _fixed_offset(zone: str) -> int:
    fixed = time_zone(zone)
    offset = fixed.utcoffset(None) if fixed else None
    return int(offset.total_seconds()) if offset else 0


def _as_datetimes(seconds: np.ndarray) -> pl.Series:
    return pl.Series(seconds.ravel() * 1000).cast(pl.Datetime("ms"))
