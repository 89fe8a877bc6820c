"""Times of day and durations as numbers of seconds: 08:15, 1:05:09 PM, 39:30:00, 2 days 01:30:00."""

import re

import polars as pl

from plainnet.io.cells import PADDING, without_gaps
from plainnet.io.notation import HOURS, MINUTES
from plainnet.io.unicode import normalised
from plainnet.support.errors import warn

_PATTERN = (
    r"(?i)^(?:(-?[0-9]{1,6}) days?,? )?([+-]?)([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9]))?"
    r"([.,][0-9]{1,9})? ?(?:([ap])\.?m\.?)?$"
)
_CLOCK = re.compile(_PATTERN)
_TWO_FIELDS = r"^[+-]?([0-9]{1,6}):[0-9]{2}([.,][0-9]+)?$"


def seem_clocks(sample: pl.Series) -> bool:
    return 2 * sample.str.contains(_PATTERN).sum() > len(sample)


def clock_unit(name: str, cells: pl.Series) -> str:
    """What a cell of two fields is in this column. It warns if longer cells beside it leave that open."""
    cells = without_gaps(cells.unique(maintain_order=True))
    short = cells.filter(cells.str.contains(_TWO_FIELDS))
    if short.str.contains("[.,]").any():
        return MINUTES
    if short.is_empty() or not cells.str.contains(":[0-9]{2}:").any():
        return HOURS
    # Race times drop the hours, and times of day the seconds.
    if (short.str.extract(_TWO_FIELDS).cast(pl.Int64) > 24).any():
        return MINUTES
    warn(
        f"Column {name!r}: {short[0]!r} is read as hours and minutes. "
        "If it is minutes and seconds, write every cell with its hours."
    )
    return HOURS


def read_clock(cell: str, unit: str) -> float | None:
    """The seconds, or None if the cell is no time."""
    if (found := _CLOCK.fullmatch(normalised("NFKC", cell).strip(PADDING))) is None:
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
