"""Reading many dates at once. Cells laid out like one that `read_date` has read are left to Polars."""

import re
from datetime import UTC, datetime

import polars as pl

from plainnet.columns.dates import ISO, choose_reading, native_seconds, read_date
from plainnet.columns.days import YEAR_IN_DIGITS, day_readings, with_directives
from plainnet.columns.times import split_time
from plainnet.columns.unreadable import Unreadable
from plainnet.io.cells import null_where
from plainnet.io.notation import Notation

_MOST_LAYOUTS = 6  # such as summer's and winter's zone, each with and without fractions of a second
_YEAR_1000 = datetime(1000, 1, 1, tzinfo=UTC).timestamp()
_FEWEST_CELLS = 200  # that are worth a layout

# Polars is more lenient than `read_date`, so it gets only the cells that these patterns fit.
_PATTERNS = {
    "%Y": "[1-9][0-9]{3}",
    "%y": "[0-9]{2}",
    **dict.fromkeys(("%m", "%d", "%H", "%I"), "[0-9]{1,2}"),
    **dict.fromkeys(("%M", "%S"), "[0-5][0-9]"),
    **dict.fromkeys(("%A", "%B"), "[A-Za-z]+"),
    "%.f": r"(?:\.[0-9]{1,6})?",
    "%p": "[AaPp][Mm]",
    "%z": "[+-](?:0[0-9]|1[0-4]):?[0-5][0-9]",
}
_DIRECTIVE = re.compile(r"(%\.f|%[-:#]?.)")


def read_usual_dates(cells: pl.Series, notation: Notation) -> pl.Series:
    """What `read_date` gives for the cells of the commonest layouts. The rest are null."""
    values = pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    left = cells.is_not_null().arg_true()
    for attempt in range(_MOST_LAYOUTS):
        if len(left) < _FEWEST_CELLS:
            break
        # Another example each time, since one that is a gap or a slip gives no layout.
        layout = _layout_of(cells[left[attempt * len(left) // _MOST_LAYOUTS]], notation)
        if layout is None or (shift := _shift(layout, notation)) is None:
            continue
        if len(left) == len(cells):
            values = _parse(cells, layout, notation) + shift
        else:
            values = values.scatter(left, _parse(cells.gather(left), layout, notation) + shift)
        if values.null_count() == cells.null_count():
            break
        left = (values.is_null() & cells.is_not_null()).arg_true()
    return values


def _layout_of(cell: str, notation: Notation) -> str | None:
    """The cell's format, with a zone's name left as it is written. None if a place's clock changes apply."""
    text, time = split_time(cell)
    zone = time.zone if time and time.zone else notation.zone
    if "/" in zone or "%" in cell:
        return None
    if not day_readings(text):
        return notation.date_format or None
    try:
        day_format = choose_reading(text, notation.date_format).format
    except Unreadable:
        return None
    if not cell.startswith(text) or (time and len(time.match.string) != len(cell)):
        return None
    directives = {(0, len(text)): day_format}
    if time is not None:
        parts = time.match.groupdict()
        fields = {"hour": "%I" if parts["half"] else "%H", "minute": "%M", "second": "%S"}
        fields |= {"fraction": "%.f", "half": "%p"}
        if notation.zoned and re.fullmatch(_PATTERNS["%z"], parts["offset"] or ""):
            fields["offset"] = "%z"
        directives |= {time.match.span(name): field for name, field in fields.items() if parts.get(name)}
    return with_directives(cell, directives)


def _shift(layout: str, notation: Notation) -> float | None:
    """The seconds that a zone adds to what Polars reads. None if the two would differ in any other way."""
    # A day that can be read in each order, and a year that Polars puts in the same century.
    year = min(max(notation.first_year, 2005), notation.first_year + 99)
    probes = [datetime(year, 2, 3, hour, 5, 6, tzinfo=UTC) for hour in (4, 16)]
    try:
        cells = [probe.strftime(layout.replace("%.f", ".5")) for probe in probes]
        ours = pl.Series([read_date(cell, notation) for cell in cells], dtype=pl.Float64)
        first, second = (ours - _parse(pl.Series(cells), layout, notation)).to_list()
    except (Unreadable, ValueError, pl.exceptions.PolarsError):
        return None
    has_zone = bool(notation.zoned) or notation.zoned is None
    fits = first is not None and first == second and (first == 0 or (has_zone and abs(first) <= 15 * 3600))
    return first if fits else None


def _parse(cells: pl.Series, layout: str, notation: Notation) -> pl.Series:
    seconds = native_seconds(cells.str.to_datetime(layout, time_unit="us", strict=False))
    if layout == ISO:  # the commonest layout has a quicker test
        return null_where(seconds, (cells.str.len_bytes() != len("2024-12-25")) | (seconds < _YEAR_1000))
    unlike = ~cells.str.contains(_pattern(layout))
    if "%y" in layout:  # a day's margin allows for a zone
        start, end = (datetime(notation.first_year + years, 1, 1, tzinfo=UTC) for years in (0, 100))
        unlike |= ~seconds.is_between(start.timestamp() + 86_400, end.timestamp() - 86_400)
    return null_where(seconds, unlike)


def _pattern(layout: str) -> str:
    pieces = _DIRECTIVE.split(layout)  # literal text and directives, in turn
    patterns = [
        _PATTERNS.get(piece, ".+") if at % 2 else pl.escape_regex(piece) for at, piece in enumerate(pieces)
    ]
    pattern = "".join(patterns)
    if re.search("%[Yymd]%[Yymd]|%H%M", layout):  # with nothing between them, fields have their full widths
        pattern = pattern.replace("{1,2}", "{2}").replace(_PATTERNS["%Y"], YEAR_IN_DIGITS)
    return f"^{pattern}$"
