"""Times of day and durations as numbers of seconds: 08:15, 1:05:09 PM, 39:30:00, 2 days 01:30:00."""

import re

import polars as pl

from plainnet.io.cells import without_gaps

# A column's unit says what a cell of two fields is, such as 12:30.
HOURS, MINUTES = CLOCK_UNITS = ("h:mm:ss", "m:ss")

_PATTERN = (
    r"(?i)^(?:(-?[0-9]{1,6}) days?,? )?([+-]?)([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9]))?"
    r"([.,][0-9]{1,9})? ?(?:([ap])\.?m\.?)?$"
)
_CLOCK = re.compile(_PATTERN)
_TWO_FIELDS = r"^[+-]?([0-9]{1,6}):[0-9]{2}([.,][0-9]+)?$"


def seem_clocks(sample: pl.Series) -> bool:
    return 2 * sample.str.contains(_PATTERN).sum() > len(sample)


def clock_unit(cells: pl.Series) -> tuple[str, str | None]:
    """The column's unit, and a cell such as 12:30 if longer ones beside it leave its meaning open."""
    cells = without_gaps(cells.unique(maintain_order=True))
    short = cells.filter(cells.str.contains(_TWO_FIELDS))
    if short.str.contains("[.,]").any():
        return MINUTES, None
    if short.is_empty() or not cells.str.contains(":[0-9]{2}:").any():
        return HOURS, None
    # Race times drop the hours, and times of day the seconds.
    return (
        (MINUTES, None) if (short.str.extract(_TWO_FIELDS).cast(pl.Int64) > 24).any() else (HOURS, short[0])
    )


def read_clocks(cells: pl.Series, unit: str) -> tuple[pl.Series, pl.Series]:
    """The seconds, and the cells that are neither times nor gaps."""
    cells = without_gaps(cells)
    distinct = cells.drop_nulls().unique()
    seconds = pl.Series([read_clock(cell, unit) for cell in distinct], dtype=pl.Float64)
    values = cells.replace_strict(distinct, seconds, default=None, return_dtype=pl.Float64)
    return values, cells.filter(values.is_null()).drop_nulls()


def read_clock(cell: str, unit: str) -> float | None:
    if (found := _CLOCK.fullmatch(cell)) is None:
        return None
    days, sign, first, second, third, fraction, half = found.groups("")
    hours, minutes, seconds = int(first), int(second), int(third or 0)
    if half:
        if hours > 12:
            return None
        hours = hours % 12 + 12 * (half in "pP")
    elif not third and (unit == MINUTES or fraction):
        hours, minutes, seconds = 0, hours, minutes
    time = 3600 * hours + 60 * minutes + seconds + float(f"0.{fraction[1:]}")
    return 86_400 * int(days or 0) + (-time if sign == "-" else time)
