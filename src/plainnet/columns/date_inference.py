"""Learning how a column's dates are written: the format, the century and the zone."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_low

import polars as pl

from plainnet.columns.dates import convention_of, has_format, is_terse, is_two_way
from plainnet.columns.days import DayReading, day_readings, fields_of, in_century
from plainnet.columns.times import split_time, zone_name
from plainnet.columns.unreadable import are_few
from plainnet.io.cells import sample_of
from plainnet.io.frames import CONVERTED_ZONE
from plainnet.io.notation import Notation
from plainnet.support.errors import InputError
from plainnet.support.wording import either, option

_CELLS_TO_RECOGNISE, _CELLS_TO_LEARN = 30, 200
_EARLIEST_MEDIAN_YEAR = 1945  # of years with two digits
_MONTH_IN_NUMBERS = re.compile(r"(19|20)\d\d-\d\d")
_VERSION = re.compile(r"(\d[-.]\d\d?|\d\d[-.]\d)[-.]\d\d")  # such as 1.4.10


def seem_dates(sample: pl.Series, told_format: str) -> bool:
    """Whether most of these cells, which have no gaps, are plainly dates, or have the user's format."""
    cells = sample_of(sample, _CELLS_TO_RECOGNISE).to_list()
    return 2 * sum(map(_is_plainly_a_date, cells)) > len(cells) or _mostly_have(cells, told_format)


def could_be_times(sample: pl.Series) -> bool:
    """Whether nearly all these cells can be read as dates or periods, other than bare years."""
    cells = sample_of(sample, _CELLS_TO_LEARN).to_list()
    others = [cell for cell in cells if (len(cell) <= 4 and cell.isdigit()) or not _readings_of(cell)]
    return bool(cells) and are_few(len(others), len(cells))


def _readings_of(cell: str) -> tuple[DayReading, ...]:
    return day_readings(split_time(cell)[0])


def _is_plainly_a_date(cell: str) -> bool:
    """Whether the cell is a date in any column. 20240304 and 2016Q4 are dates only where one is asked for."""
    text, time = split_time(cell)
    for reading in day_readings(text):
        if reading.fields == "BY" or _MONTH_IN_NUMBERS.fullmatch(text):
            return True
        if "d" in reading.fields and not is_terse(reading) and not _VERSION.fullmatch(text):
            has_marks = re.search("[-/.年년]|%B", reading.format) is not None
            return has_marks or (time is not None and not cell.isdigit())
    return False


def _mostly_have(cells: Sequence[str], form: str) -> bool:
    return bool(form) and 2 * sum(has_format(cell, form) for cell in cells) > len(cells)


def learn_dates(name: str, sample: pl.Series, convention: str | None, told_format: str) -> Notation:
    """The notation of a sample with no gaps. `convention` is the order of day and month, if it is known."""
    cells = sample_of(sample, _CELLS_TO_LEARN).to_list()
    days, times = zip(*map(split_time, cells), strict=True) if cells else ((), ())
    if convention_of(told_format) in (None, convention) and _mostly_have(cells, told_format):
        form = told_format
    else:
        form = _find_format(name, days, convention, may_ask=not told_format)
    if "%y" in form:  # the century takes more cells to see
        days = tuple(split_time(cell)[0] for cell in sample)
    fields = fields_of(form)
    years = [reading.year for text in days for reading in day_readings(text) if reading.fields == fields]
    zones = [time.zone for time in times if time and time.zone]
    zoned = bool(zones) and (set(zones) == {"UTC"} or not are_few(len(zones), len(cells)))
    return Notation(
        date_format=form,
        first_year=_first_year(_in_one_century(years) if "%y" in form else years),
        zoned=zoned,
        zone=zones[0] if zoned and len(set(zones)) == 1 else "",
    )


def learn_native_dates(cells: pl.Series, declared: Notation) -> Notation:
    """The notation of a Date or Datetime column. `declared` is what its source says of it."""
    zone = getattr(cells.dtype, "time_zone", None)
    own_zone = "" if zone in (None, CONVERTED_ZONE) else str(zone)
    return Notation(
        date_format=declared.date_format,
        first_year=_first_year(sample_of(cells).dt.year().to_list()),
        zoned=zone is not None,
        zone=zone_name(declared.zone if zone and declared.zoned else own_zone),
        gap_words=declared.gap_words,
        tolerance=declared.tolerance,
    )


def _find_format(name: str, days: Sequence[str], convention: str | None, may_ask: bool) -> str:
    """The commonest format of these texts, or the commonest that holds their order of day and month."""
    by_fields: dict[str, list[DayReading]] = defaultdict(list)
    for text in days:
        for reading in day_readings(text):
            by_fields[reading.fields].append(reading)
    year_first = by_fields.pop("ymd", []) or by_fields.pop("yBd", [])
    best = max(by_fields.values(), key=lambda own: (len(own), "Y" in own[0].fields), default=[])
    if len(year_first) > len(best) and not are_few(len(year_first) - len(best), len(year_first)):
        return _commonest(year_first)
    if not best or best[0].format in ("%Y%m", "%m%Y"):
        return _commonest(best)

    two_way = [text for text in days if is_two_way(text)]
    if convention is None and not are_few(len(two_way), len(days)):
        raise _ambiguity(name, two_way[0], "day-first or month-first")
    if may_ask and len(year_first) >= len(best) and 2 * _span(year_first) < _span(best):
        example = next(text for text in days if len(day_readings(text)) > 1)
        raise _ambiguity(name, example, "year-first, which puts them closer together")
    ordered = [each for own in by_fields.values() for each in own if convention_of(each.format) == convention]
    return _commonest(ordered if convention and ordered else best)


def _commonest(readings: Sequence[DayReading]) -> str:
    return Counter(reading.format for reading in readings).most_common(1)[0][0] if readings else ""


def _ambiguity(name: str, example: str, orders: str) -> InputError:
    first, *others = [reading.format for reading in day_readings(example)]
    options = [
        option("date_format", first, of="read_table"),
        *(option("date_format", form) for form in others),
    ]
    return InputError(
        f"The dates in column {name!r}, such as {example!r}, could be {orders}. "
        f"Say which with {' or '.join(options)}{either(', or pass real dates.', '')}"
    )


def _span(readings: Sequence[DayReading]) -> int:
    """About how many days lie between the first and the last, whose years have two digits."""
    years = _in_one_century([reading.year for reading in readings])
    days = [365 * year + 30 * each.month + each.day for year, each in zip(years, readings, strict=True)]
    return max(days) - min(days)


def _in_one_century(short_years: Sequence[int]) -> list[int]:
    """Years of two digits in full: as close together as they can be, with a median from 1945 to 2044."""
    if not short_years:
        return []
    counts = Counter(year % 100 for year in short_years)
    distinct = sorted(counts)
    # They start after the longest run of years that have no cell or, failing that, after the rarest year.
    _, _, start = max(
        ((year - before - 1) % 100, -counts[before], year)
        for before, year in zip([distinct[-1], *distinct[:-1]], distinct, strict=True)
    )
    years = [in_century(year, start) for year in short_years]
    middle = median_low(years)
    return [year + in_century(middle, _EARLIEST_MEDIAN_YEAR) - middle for year in years]


def _first_year(years: Sequence[int]) -> int:
    """The first of the hundred years that lie about these."""
    if not years:
        return Notation.first_year
    first = median_low(years) - 50
    if max(years) - min(years) < 100:
        first = min(max(first, max(years) - 99), min(years))
    return min(max(first, 1000), 9800)
