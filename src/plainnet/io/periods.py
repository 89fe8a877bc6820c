"""pandas' periods as Arrow stores them: a frequency, and a count of its steps since 1970."""

import re

import polars as pl

_MONTH_NAMES = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_DAY_NAMES = "SUN MON TUE WED THU FRI SAT"
_MONTHS = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_NUMPY_UNITS = {"min": "m", "H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_FREQUENCY = re.compile(r'"freq": *"\d*([YAQMWDHTSLUNh]|min|[mun]?s)(?:-([A-Z]{3}))?"')


def period_starts(steps: pl.Series, metadata: str) -> pl.Series | None:
    """When each period starts, or None for a frequency such as business days."""
    if (found := _FREQUENCY.search(metadata)) is None:
        return None
    unit, end = found.groups()
    if unit in _MONTHS:  # a fiscal year is numbered for the calendar year in which it ends
        steps, unit = steps * _MONTHS[unit] + _MONTH_NAMES.find(end or "DEC") // 4 - 11, "M"
    elif unit == "W":  # week 0 of those that end on a Sunday starts ten days before 1970
        steps, unit = steps * 7 + _DAY_NAMES.find(end or "SUN") // 4 - 10, "D"
    starts = steps.fill_null(0).to_numpy().astype(f"M8[{_NUMPY_UNITS.get(unit, unit)}]").astype("M8[us]")
    return pl.Series(starts).scatter(steps.is_null().arg_true(), None)
