"""Dates, with or without a time: one format for a whole column. A time with no zone is taken as UTC."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from plainnet.io.cells import filled_count, null_where, sample_of, without_gaps
from plainnet.support.errors import InputError, warn
from plainnet.support.wording import either, option

ISO = "%Y-%m-%d"
_COMPACT = "%Y%m%d"

# The shape of a cell, and the formats that it could be. Only the day is named: the time is read apart.
_SHAPES = {
    r"\d{4}-\d\d?-\d\d?": [ISO],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d{4}\.\d\d?\.\d\d?": ["%Y.%m.%d"],
    r"\d{4}年\d\d?月\d\d?日": ["%Y年%m月%d日"],
    r"(19|20)\d\d-\d\d": ["%Y-%m"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%y", "%m/%d/%y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d-\d\d-\d\d": ["%d-%m-%y", "%m-%d-%y"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d\.\d\d\.\d\d": ["%d.%m.%y"],
    r"\d\d? [A-Za-z]+ \d{4}": ["%d %B %Y"],
    r"\d\d?-[A-Za-z]+-\d{4}": ["%d-%B-%Y"],
    r"\d\d?-[A-Za-z]+-\d\d": ["%d-%B-%y"],
    r"[A-Za-z]+ \d\d?, \d{4}": ["%B %d, %Y"],
    r"[A-Za-z]+ \d\d? \d{4}": ["%B %d %Y"],
    r"[A-Za-z]+ \d{4}": ["%B %Y"],
}
_ANY_SHAPE = "^(?:" + "|".join(_SHAPES) + r"|(19|20)\d{6}(T\d{4}|[T _]\d{6}|[T ]\d\d:))"
_SHAPES[r"(19|20)\d{6}"] = [_COMPACT]  # with no time after it, only in a column that is known to hold dates
_YEAR_FIRST = {"%d/%m/%y": "%y/%m/%d", "%d-%m-%y": "%y-%m-%d", "%d.%m.%y": "%y.%m.%d"}
_COMPACT_TIME = r"^([0-9]{8})[T _]?([0-9]{2})([0-9]{2})([0-9]{2})?"
_OFFSET = r"[0-9]{2} ?(?i:[ap]m)? ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]([0-9]{2}:?(?:[0-9]{2})?))$"
_DAY_AND_TIME = (
    r"^(?<day>.+?)(?:(?:T|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zone_hours>[0-9]{2}):?(?<zone_minutes>[0-9]{2})?)?)?$"
)
_TIME_DIRECTIVE = re.compile("%-?[HITRs]")
_PLAIN_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_PLAIN_COMPACT = re.compile(r"[12]\d{7}T([01]\d|2[0-3])\d{4}", re.ASCII)
_ISO_BY_LENGTH = {10: ISO, 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S"}
_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC).timestamp()  # %Y would take the 11 of 1/1/11 as a year
_DOUBTFUL_CENTURY = datetime(2050, 1, 1, tzinfo=UTC).timestamp()


class AmbiguousDateError(InputError):
    """Day-first and month-first both fit every cell."""


@dataclass(frozen=True)
class Dates:
    """A column read as dates."""

    values: pl.Series  # Float64 Unix seconds; null for a gap or a stray
    unreadable: pl.Series  # the cells that are neither dates nor gaps
    format: str
    zoned: bool | None = False  # as in `Column`


def could_be_dates(sample: pl.Series) -> bool:
    return 2 * sample.str.contains(_ANY_SHAPE).sum() > len(sample)


def read_dates(name: str, cells: pl.Series, preferred: str = "") -> Dates:
    """Read text cells in the format that fits most of them. A tie goes to `preferred`, or to its order."""
    best = _read_as(cells, preferred) if preferred else None
    if best is not None and best.unreadable.is_empty():
        return best
    sample = without_gaps(sample_of(cells if best is None else best.unreadable))
    days = _day_and_time(sample)["day"]
    shape = max(_SHAPES, key=lambda shape: days.str.contains(f"^{shape}$").sum())
    first, *others = sorted(
        (_read_as(cells, form) for form in _SHAPES[shape]), key=lambda d: len(d.unreadable)
    )
    year_first = None
    if form := _YEAR_FIRST.get(_SHAPES[shape][0]):
        year_first = _read_as(cells, form) if days.str.contains(r"^\d\D").not_().all() else None
    # A slip such as 31/02/24 also fits the year first, so that must be the likelier reading as well.
    if (
        year_first is not None
        and len(year_first.unreadable) < len(first.unreadable)
        and (_span(year_first) < _span(first) or 2 * len(first.unreadable) > filled_count(first.values))
    ):
        first, others, year_first = year_first, [], None
    if best is not None and len(best.unreadable) <= len(first.unreadable):
        return best
    if year_first is not None and len(year_first.unreadable) > len(first.unreadable):
        year_first = None
    for second in others:
        if len(second.unreadable) == len(first.unreadable) and not second.values.equals(first.values):
            if _has_order(preferred):
                return first if preferred[:2] == first.format[:2] else second
            example = cells.filter(first.values.ne_missing(second.values))[0]
            third = f" or {option('date_format', year_first.format)} (year-first)" if year_first else ""
            raise AmbiguousDateError(
                f"The dates in column {name!r}, such as {example!r}, could be day-first or month-first. "
                f"Say which with {option('date_format', first.format, of='read_table')} or "
                f"{option('date_format', second.format)}{third}{either(', or pass real dates.', '')}"
            )
    if year_first is not None and _span(year_first) < _span(first):
        warn(
            f"Column {name!r} is read as {first.format}, but its dates, such as {sample.drop_nulls()[0]!r}, "
            f"lie closer together with the year first. If that is meant, pass "
            f"{option('date_format', year_first.format, of='read_table')}."
        )
    return first


def question_century(name: str, cells: pl.Series, dates: Dates) -> None:
    if "%y" in dates.format and len(late := cells.filter(dates.values >= _DOUBTFUL_CENTURY)):
        warn(
            f"Column {name!r}: {late[0]!r} is read as after 2049, like every two-digit year from 50 to 69. "
            "If these are years of the 1900s, write them with four digits."
        )


def read_date(cell: str, form: str) -> datetime | None:
    """One cell in ISO or exactly the given format, quickly. None leaves the cell to `read_dates`."""
    try:
        if (form in ("", ISO) and _PLAIN_ISO.fullmatch(cell)) or (
            form == _COMPACT and _PLAIN_COMPACT.fullmatch(cell)
        ):
            return datetime.fromisoformat(cell)
        moment = datetime.strptime(cell, form)
    except (ValueError, re.error):
        return None
    # Python and Polars put the two-digit year 69 in different centuries.
    return None if moment.year < 1000 or moment.year == 1969 else moment


def unix_seconds(moment: datetime) -> float:
    return datetime.timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def native_seconds(cells: pl.Series) -> pl.Series:
    """Unix seconds of a Date or Datetime column."""
    microseconds = cells.dt.epoch("us")
    return (microseconds // 1_000_000).cast(pl.Float64) + (microseconds % 1_000_000) / 1e6


def native_zoned(cells: pl.Series) -> bool:
    return getattr(cells.dtype, "time_zone", None) is not None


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
    if _parse(pl.Series([probe.strftime(spelled)]), spelled).null_count():
        raise InputError(f"{form!r} is not a date format. Write it like %d/%m/%Y or %m/%d/%y.")
    return spelled


def fits_format(sample: pl.Series, form: str) -> bool:
    return 2 * filled_count(_read_as(sample, form).values) > len(sample)


def _span(dates: Dates) -> float:
    seconds = dates.values.drop_nulls().to_numpy()
    return seconds.max() - seconds.min() if len(seconds) else math.inf


def _has_order(form: str) -> bool:
    return form[:2] in ("%d", "%m") and "%m" in form and "%d" in form


def _read_as(cells: pl.Series, form: str) -> Dates:
    # Most columns are one fixed layout throughout, which Polars reads many times faster than the pattern.
    quick = form
    if form == ISO and filled_count(cells):
        first = cells.drop_nulls()[0]
        quick = _ISO_BY_LENGTH.get(len(first), ISO).replace(" ", "T" if "T" in first else " ")
    elif form == _COMPACT and filled_count(cells) and "T" in cells.drop_nulls()[0]:
        quick = "%Y%m%dT%H%M%S"
    values = _parse(cells, quick)
    left = (values.is_null() & cells.is_not_null()).arg_true()
    names_zone = re.search("%[:#]*z", form) is not None
    if left.is_empty():
        return Dates(values, cells.clear(), form, _zoned(cells) if names_zone else False)
    rest = without_gaps(cells.gather(left))
    found = _parse(rest, form) if _TIME_DIRECTIVE.search(form) else _parse_with_time(rest, form)
    zoned = _zoned(cells if names_zone else rest.filter(found.is_not_null()))
    return Dates(values.scatter(left, found), rest.filter(found.is_null()).drop_nulls(), form, zoned)


def _zoned(cells: pl.Series) -> bool | None:
    sample = sample_of(cells)
    offsets = sample.filter(sample.str.contains(f"[:T].*{_OFFSET}")).str.extract(_OFFSET)
    return False if offsets.is_empty() else offsets.str.contains("[1-9]").any() or None


def _day_and_time(cells: pl.Series) -> pl.DataFrame:
    if sample_of(cells, 100).str.contains(_COMPACT_TIME).any():
        cells = cells.str.replace(_COMPACT_TIME, "${1}T$2:$3:$4").str.replace(":([^0-9]|$)", "$1")
    return cells.str.extract_groups(_DAY_AND_TIME).struct.unnest()


def _parse(cells: pl.Series, form: str) -> pl.Series:
    try:
        moments = cells.str.to_datetime(form.replace(".%f", "%.f"), time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{form!r} is not a date format. Write it like %d/%m/%Y or %m/%d/%y.") from error
    seconds = native_seconds(moments)
    return null_where(seconds, seconds < _EARLIEST)


def _parse_with_time(cells: pl.Series, form: str) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    parts = _day_and_time(cells)
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = (3600 * number("zone_hours") + 60 * number("zone_minutes")) * (
        1 - 2 * pl.col("sign").eq_missing("-")
    )
    time = pl.when(number("hour") <= 24).then(3600 * hour + 60 * number("minute") + number("second") - zone)
    return _parse(parts["day"], form) + parts.select(time).to_series()
