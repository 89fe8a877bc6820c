"""A date, with or without a time, as Unix seconds."""

import re
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

import polars as pl

from plainnet.columns.days import KNOWN_FIELDS, DayReading, day_readings, fields_of, in_century
from plainnet.columns.evidence import Evidence
from plainnet.columns.times import TimeOfDay, split_time, time_zone
from plainnet.columns.unreadable import Unreadable
from plainnet.io.cells import PADDING, filled_count
from plainnet.io.notation import Notation
from plainnet.support.errors import InputError
from plainnet.support.wording import option

ISO = "%Y-%m-%d"
# The conventions for a day in numbers. Points mean day-first unless a column shows otherwise.
DAY_FIRST, MONTH_FIRST, MONTH_FIRST_WITH_POINTS = "%d/%m/%Y", "%m/%d/%Y", "%m.%d.%Y"
NO_ZONE_ADVICE = "The column's times had no zone in training, so give the local time with none."

_EPOCH = datetime(1970, 1, 1)
_PLAIN_ISO = re.compile(
    r"[12]\d{3}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d)?Z?)?|(19|20)\d{6}T([01]\d|2[0-3])\d{4}", re.ASCII
)
_DAY_IN_NUMBERS = r"(?:^|[^0-9])([0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,4}|[0-9]{6,8}$)"
# Directives that Python writes and does not read.
_SHORTHANDS = {
    "%F": ISO,
    "%D": "%m/%d/%y",
    "%T": "%H:%M:%S",
    "%R": "%H:%M",
    "%e": "%d",
    "%-": "%",
    "%.f": ".%f",
}


def read_date(cell: str, notation: Notation) -> float:
    """The moment in a cell that is no gap. Raises `Unreadable`."""
    form = notation.date_format
    if form in ("", ISO, "%Y%m%d") and _PLAIN_ISO.fullmatch(cell):
        try:
            return read_moment(datetime.fromisoformat(cell), notation)
        except ValueError:
            raise Unreadable from None
    text, time = split_time(cell)
    try:
        if form and not (fields_of(form) in KNOWN_FIELDS and day_readings(text)):
            if (moment := _by_format(cell, notation)) is not None:
                return read_moment(moment, notation)
            if (moment := _by_format(text, notation)) is not None:
                return _read_day_and_time(moment.date(), time, notation)
        return _read_day_and_time(choose_reading(text, form).date(notation.first_year), time, notation)
    except (ValueError, OverflowError):
        raise Unreadable from None


def read_moment(moment: datetime, notation: Notation) -> float:
    """A moment's Unix seconds. One with no zone is in the column's. Raises `Unreadable`."""
    offset = moment.utcoffset()
    if offset is None and notation.zoned:
        zone = time_zone(notation.zone)
        if zone is None:
            raise Unreadable("The column's times have zones, so each time needs its own, such as +01:00.")
        offset = moment.replace(tzinfo=zone).utcoffset()
    elif offset and notation.zoned is False:
        raise Unreadable(NO_ZONE_ADVICE)
    days = moment.toordinal() - _EPOCH.toordinal()
    seconds = 86_400 * days + 3600 * moment.hour + 60 * moment.minute + moment.second
    return seconds - (offset.total_seconds() if offset else 0) + moment.microsecond / 1e6


def _read_day_and_time(day: date, time: TimeOfDay | None, notation: Notation) -> float:
    moment = datetime(day.year, day.month, day.day)
    if time is not None:
        moment += timedelta(seconds=time.seconds, microseconds=int(time.fraction * 1e6 + 1e-4))
        moment = moment.replace(tzinfo=time_zone(time.zone))
    return read_moment(moment, notation)


@lru_cache(maxsize=1 << 16)
def choose_reading(text: str, form: str) -> DayReading:
    """The one meaning of a day's text, in a column of that format. Raises `Unreadable`."""
    readings = day_readings(text)
    if own := [reading for reading in readings if reading.fields == fields_of(form) and is_terse(reading)]:
        return own[0]
    readings = tuple(reading for reading in readings if not is_terse(reading))
    if year_first := [reading for reading in readings if reading.fields[0] == "y"]:
        # A slip such as 31/02/24 also fits the year first, but a day of 98 is no slip.
        if fields_of(form).startswith("y") or year_first[0].year > 31:
            return year_first[0]
        if year_first[0].format == "%y-%m-%d" and convention_of(form) is None:
            raise Unreadable("It could be day-first or year-first. Write the year with four digits.")
        readings = tuple(reading for reading in readings if reading not in year_first)
    if not readings:
        raise Unreadable
    if not _differ(readings):
        return readings[0]
    day_first, month_first = readings
    convention = convention_of(form)
    has_points = day_first.format.startswith("%d.")
    if has_points and convention != MONTH_FIRST:
        return month_first if convention == MONTH_FIRST_WITH_POINTS else day_first
    if convention is None or has_points:
        raise Unreadable(
            "It could be day-first or month-first. Write it like 2024-12-25, or open its file with "
            f"{option('date_format')}."
        )
    return day_first if convention == DAY_FIRST else month_first


def is_terse(reading: DayReading) -> bool:
    """Whether it is so short that it is a date only in a column of just such cells: 2016, 201610, Oct-16."""
    is_period_of_short_year = "y" in reading.fields and "d" not in reading.fields
    is_digits = reading.format.replace("%", "") == reading.fields
    return is_period_of_short_year or (is_digits and not {"Y", "d"} <= set(reading.fields))


def convention_of(form: str) -> str | None:
    """DAY_FIRST, MONTH_FIRST or MONTH_FIRST_WITH_POINTS: the order in which a format has its day and month.

    None if it starts with the year, or has the month in words.
    """
    first_fields = fields_of(form)[:2]
    if first_fields == "md":
        return MONTH_FIRST_WITH_POINTS if "%m." in form else MONTH_FIRST
    return DAY_FIRST if first_fields == "dm" else None


def may_have_order(cells: pl.Series) -> bool:
    """False for dates that all have the year first, or the month in words."""
    has_order = cells.str.contains(r"(?:^|[^-0-9/.])[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.]|^[0-9]{6,8}$")
    return bool(has_order.any()) or not cells.str.contains("[0-9]").any()


def order_evidence(cells: pl.Series) -> Evidence:
    """What text cells show of the order of their days and months."""
    filled = filled_count(cells)
    cells = cells.filter(~cells.str.contains("^[0-9]{4}[-/.]"))
    days = cells.str.extract(_DAY_IN_NUMBERS).drop_nulls()
    proofs, two_way = Counter[str](), []
    for text, count in days.alias("day").to_frame().group_by("day", maintain_order=True).len().rows():
        conventions = {convention_of(reading.format) for reading in day_readings(text)} - {None}
        if len(conventions) == 1:
            proofs[str(conventions.pop())] += count
        elif is_two_way(text):
            two_way.append((text, count))
    counts = +Counter({"": sum(count for _, count in two_way)})
    return Evidence(filled, proofs, counts, two_way[0][0] if two_way else "")


def is_two_way(text: str) -> bool:
    """Whether a day's text names one day if the day comes first, and another if the month does."""
    readings = {convention_of(reading.format): reading for reading in day_readings(text)}
    return {DAY_FIRST, MONTH_FIRST} <= set(readings) and _differ((readings[DAY_FIRST], readings[MONTH_FIRST]))


def has_format(cell: str, form: str) -> bool:
    """Whether the cell, or the day in it, is written in just this format."""
    notation = Notation(date_format=form)
    text = split_time(cell)[0]
    by_fields = any(
        reading.format.replace("%B", "%b") == form.replace("%B", "%b") for reading in day_readings(text)
    )
    return by_fields or any(_by_format(each, notation) for each in (cell, text))


def _differ(readings: tuple[DayReading, ...]) -> bool:
    return len({(reading.year, reading.month, reading.day) for reading in readings}) > 1


def _by_format(text: str, notation: Notation) -> datetime | None:
    """The text in a format that the user has named, or None if it does not fit."""
    form = re.sub("%[:#]z", "%z", notation.date_format)
    for shorthand, in_full in _SHORTHANDS.items():
        form = form.replace(shorthand, in_full)
    try:
        if form == "%s":
            return _EPOCH + timedelta(seconds=int(text))
        moment = datetime.strptime(text.strip(PADDING), form)
        if "%y" in form:
            return moment.replace(year=in_century(moment.year, notation.first_year))
    except (ValueError, OverflowError, re.error):
        return None
    # With nothing between its fields, strptime would read 123411 as the first of January 1234.
    is_cut_short = text.isdigit() and form.count("%") > 1 and len(text) != len(moment.strftime(form))
    return None if moment.year < 1000 or is_cut_short else moment


def native_seconds(cells: pl.Series) -> pl.Series:
    """Unix seconds of a Date or Datetime column."""
    microseconds = cells.dt.epoch("us")
    return (microseconds // 1_000_000).cast(pl.Float64) + (microseconds % 1_000_000) / 1e6


def usable_format(form: str) -> str:
    """Check a user's format, which may also be spelled like DD/MM/YYYY."""
    spelled = form
    if "%" not in form:
        for letters, directive in (
            ("y{4}", "%Y"),
            ("yy", "%y"),
            ("m{3,}", "%B"),
            ("mm?", "%m"),
            ("dd?", "%d"),
        ):
            spelled = re.sub(f"(?<!%){letters}", directive, spelled, count=1, flags=re.IGNORECASE)
    probe = datetime(2013, 11, 25, tzinfo=UTC)
    names_year = spelled == "%s" or re.search("%[YyGFDc]", spelled)
    try:
        written = (
            "0" if spelled == "%s" else probe.strftime(spelled.replace("%:z", "%z").replace("%.f", ".%f"))
        )
    except ValueError:
        written = ""
    if not (names_year and (_by_format(written, Notation(date_format=spelled)) or day_readings(written))):
        raise InputError(f"{form!r} is not a date format. Write it like %d/%m/%Y or %m/%d/%y.")
    return spelled
