"""One cell's value, given its column. Nothing else bears on it, and every way in ends here.

A cell is text or any Python value. A reader gives NaN or None for a gap, and raises `Unreadable`.
"""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from plainnet.columns.categories import TRUTH_WORDS, level
from plainnet.columns.clocks import read_clock
from plainnet.columns.dates import ISO, read_date, read_moment
from plainnet.columns.numbers import read_number
from plainnet.columns.schema import Column, ColumnType
from plainnet.columns.unreadable import Unreadable
from plainnet.io.cells import PADDING, is_gap
from plainnet.io.frames import is_image, plain_value
from plainnet.io.limits import MAX_CELL_BYTES, check_text_length
from plainnet.io.notation import CLOCK_UNITS, HOURS
from plainnet.support.errors import require

# Most levels are like this, and need no tidying.
_PLAIN_WORDS = re.compile(r"(?!(?i:true|false|nan|null|n/a)$)[A-Za-z]([ -~]{0,200}[!-~])?")
_DAY = 86_400
_EXCEL_DAY_ZERO = (date(1899, 12, 31) - date(1970, 1, 1)).days * _DAY


def number_in(cell: Any, column: Column) -> float:
    kind = type(cell)
    if kind is float:
        return cell
    if kind is str:
        return _number_in_text(cell, column)
    if kind is not int:
        cell = float(cell) if isinstance(cell, np.floating) else _single_value(cell, column)
        if cell is None or isinstance(cell, str):
            return math.nan if cell is None else _number_in_text(cell, column)
        if isinstance(cell, date) or (isinstance(cell, bool) and column.extent not in ("", "binary")):
            raise Unreadable
    try:
        return float(cell)
    except OverflowError:
        raise Unreadable from None


def _number_in_text(cell: str, column: Column) -> float:
    if column.value_labels:
        cell = column.code_of_label.get(cell.strip(PADDING).casefold(), cell)
    if column.unit in CLOCK_UNITS and (seconds := read_clock(cell, column.unit)) is not None:
        return seconds
    try:
        return read_number(cell, column)
    except Unreadable:
        if is_gap(cell, column.gap_words):
            return math.nan
        if (
            column.extent == "binary"
            and (truth := TRUTH_WORDS.get(cell.strip(PADDING).casefold())) is not None
        ):
            return float(truth)
        raise


def date_in(cell: Any, column: Column) -> float:
    if type(cell) is not str:
        if isinstance(cell, datetime) and cell == cell:  # unlike pandas' NaT
            return read_moment(cell, column)
        if isinstance(cell, time | timedelta):
            raise Unreadable
        if (cell := _single_value(cell, column)) is None:
            return math.nan
        if isinstance(cell, date):
            return read_moment(datetime(cell.year, cell.month, cell.day), column)
        cell = str(cell).removesuffix(".0")  # digits, as in 20240304
    try:
        return read_date(cell, column)
    except Unreadable:
        if is_gap(cell, column.gap_words):
            return math.nan
        if (
            column.zoned is None
            and column.date_format == ISO
            and (seconds := read_clock(cell, HOURS)) is not None
        ):
            # Format 1 holds a workbook's times as dates of Excel's calendar, which has a 29 February 1900.
            return _EXCEL_DAY_ZERO + seconds - (_DAY if seconds >= 60 * _DAY else 0)
        raise


def level_in(cell: Any, column: Column) -> str | None:
    if type(cell) is str and _PLAIN_WORDS.fullmatch(cell) and not column.value_labels:
        return cell
    text = _as_text(cell, column)
    return None if text is None else level(text, column)


def text_in(cell: Any, column: Column) -> str | None:
    text = _as_text(cell, column)
    return None if text is None else text.strip(PADDING) or None


def _as_text(cell: Any, column: Column) -> str | None:
    if type(cell) is not str:
        if (cell := _single_value(cell, column)) is None:
            return None
        cell = str(cell)
    if not cell.isascii() or len(cell) > MAX_CELL_BYTES:
        check_text_length(column.name, cell)
    return cell


def _single_value(cell: Any, column: Column) -> Any:
    """None, text, a number, a boolean or a date."""
    value = plain_value(cell)
    if type(value) not in (int, float, bool, str):
        require(
            not is_image(value),
            f"Column {column.name!r} holds images, and in training it was a {column.type}.",
        )
    return value


# Images are opened only when they are encoded.
CELL_READERS: dict[ColumnType, Callable[[Any, Column], Any]] = {
    "number": number_in,
    "date": date_in,
    "category": level_in,
    "text": text_in,
}
