"""Reading later cells as their column was read in training."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text, level, read_levels, read_texts
from plainnet.columns.clocks import CLOCK_UNITS, HOURS, clock_unit, read_clock, read_clocks, seem_clocks
from plainnet.columns.dates import ISO, native_seconds, native_zoned, read_date, read_dates, unix_seconds
from plainnet.columns.inference import Formats
from plainnet.columns.numbers import read_number, read_numbers, shown_decimal
from plainnet.columns.photos import as_photo, read_photos
from plainnet.columns.schema import Column, DecimalMark, Schema
from plainnet.columns.table import Table
from plainnet.columns.unreadable import UnreadableCells, report_unreadable
from plainnet.io.cells import GAPS, PADDING, filled_count
from plainnet.io.frames import is_image
from plainnet.io.limits import MAX_CELL_BYTES, check_cell_length
from plainnet.support.errors import InputError, notice, require, warn
from plainnet.support.wording import listed, option

FEW_ROWS = 32

_UNUSUAL: Any = object()
_DAY = 86_400
_EXCEL_DAY_ZERO = unix_seconds(datetime(1899, 12, 31))


def conform_columns(
    columns: Sequence[Column], cells: Sequence[pl.Series], formats: Formats
) -> list[pl.Series]:
    """Each column's values: numbers, Unix seconds or strings."""
    decimal = formats.decimal or _changed_decimal(columns, cells)
    values = []
    for column, given in zip(columns, cells, strict=True):
        if given.dtype == pl.String:
            check_cell_length(column.name, given)
        require(
            given.dtype != pl.Object or column.type == "image",
            f"Column {column.name!r} holds images, and in training it was a {column.type}.",
        )
        if column.type == "image":
            values.append(read_photos(given, formats.folder))
        elif column.type == "number":
            values.append(_numbers(column, given, decimal or column.decimal))
        elif column.type == "date":
            values.append(_dates(column, given, formats.date_format or column.date_format))
        else:
            values.append(read_levels(given, column) if column.type == "category" else read_texts(given))
    return values


def conform_few(rows: Sequence[Mapping[Any, Any]], schema: Schema) -> Table | None:
    """A few dicts, without the fixed cost of a frame. None if anything in them needs the full treatment."""
    values: dict[str, list[list[Any]]] = {"number": [], "date": [], "category": [], "text": [], "image": []}
    try:
        for column in schema.used:
            read, name = _CELL_READERS[column.type], column.name
            cells = []
            for row in rows:
                cell = read(row[name], column)
                if cell is _UNUSUAL:
                    return None
                cells.append(cell)
            values[column.type].append(cells)
    except (KeyError, TypeError):
        return None
    return Table(
        schema,
        length=len(rows),
        numbers=np.array(values["number"], dtype=np.float64) if values["number"] else (),
        dates=[np.array(seconds) for seconds in values["date"]],
        categories=values["category"],
        texts=values["text"],
        photos=values["image"],
    )


def _changed_decimal(columns: Sequence[Column], cells: Sequence[pl.Series]) -> DecimalMark | None:
    """The new decimal mark, if the columns agree that it has changed since training."""
    shown = {
        (mark, mark != column.decimal)
        for column, given in zip(columns, cells, strict=True)
        if column.type == "number" and given.dtype == pl.String and (mark := shown_decimal(given))
    }
    marks = {mark for mark, _ in shown}
    return marks.pop() if len(marks) == 1 and any(changed for _, changed in shown) else None


def _numbers(column: Column, cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells
    cells = as_text(cells)
    numbers = read_numbers(cells, decimal, column.unit)
    values, unreadable, unit = numbers.values, numbers.unreadable, numbers.unit
    if column.unit in CLOCK_UNITS and unreadable.str.contains(":").any():
        values, unreadable = read_clocks(cells, column.unit)
    elif not column.unit and not filled_count(values) and seem_clocks(unreadable):
        values, unreadable = read_clocks(cells, clock_unit(cells)[0])
        warn(f"Column {column.name!r} held plain numbers in training, so its times are read as seconds.")
    _report_unreadable(column, unreadable, values, f"number in {column.unit}" if column.unit else "number")
    if unit != column.unit:
        warn(f"Column {column.name!r} had no unit in training, so its {unit!r} is ignored.")
    if column.unit == "%" and _seem_shares(cells, values):
        warn(
            f"Column {column.name!r} had percent signs in training, and now has none: 0.25 is read as 0.25%. "
            "If it means 25%, as in a workbook's percent format, save the sheet as CSV."
        )
    return values


def _seem_shares(cells: pl.Series, values: pl.Series) -> bool:
    largest = values.abs().fill_null(0).to_numpy().max(initial=0)
    return 0 < largest <= 1 and not cells.str.contains("[%％]").any()


def _dates(column: Column, cells: pl.Series, form: str) -> pl.Series:
    if cells.dtype.is_temporal():
        _question_zone(column, native_zoned(cells))
        return native_seconds(cells)
    dates = read_dates(column.name, cells := as_text(cells), form)
    if (
        column.zoned is None
        and form == ISO
        and seem_clocks(dates.unreadable)
        and not filled_count(dates.values)
    ):
        # Older models hold a workbook's times as dates of Excel's calendar, which has a 29 February 1900.
        seconds, _ = read_clocks(cells, HOURS)
        return _EXCEL_DAY_ZERO + seconds - _DAY * (seconds >= 60 * _DAY).cast(pl.Float64)
    _report_unreadable(column, dates.unreadable, dates.values, "date")
    if filled_count(dates.values):
        _question_zone(column, dates.zoned)
    if form and dates.format != form:
        notice(f"Column {column.name!r} is read as {dates.format}, since {form} does not fit it.")
    return dates.values


def _question_zone(column: Column, zoned: bool | None) -> None:
    if {column.zoned, zoned} == {True, False}:
        warn(
            f"Column {column.name!r} had no time zone in training. These times have one, so they are "
            "converted to UTC. If the training times were local, remove the zone."
            if zoned
            else f"Column {column.name!r} had a time zone in training. These times have none, so they are "
            "taken as UTC. If they are local times, give them their zone."
        )


def _report_unreadable(column: Column, unreadable: pl.Series, values: pl.Series, kind: str) -> None:
    if unreadable.is_empty():
        return
    distinct = unreadable.unique(maintain_order=True)
    if len(unreadable) > filled_count(values) and len(distinct) > 3:
        advice = f" Name their format with {option('date_format', of='read_table')}." * (
            column.type == "date"
        )
        raise InputError(
            f"Column {column.name!r} needs a {kind} in each cell, as in training, but most are like "
            f"{listed(distinct.head(3).to_list())}.{advice}"
        )
    report_unreadable(UnreadableCells.among(column.name, unreadable, kind))


def _number_cell(cell: Any, column: Column) -> Any:
    kind = type(cell)
    if kind is str:
        unit = column.unit
        cell = read_clock(cell, unit) if unit in CLOCK_UNITS else read_number(cell, column.decimal, unit)
        if cell is None:
            return _UNUSUAL
    elif cell is None:
        return math.nan
    elif kind is not float and kind is not int and kind is not np.float64 and kind is not np.int64:
        return math.nan if kind.__name__ == "NAType" else _UNUSUAL
    return _UNUSUAL if abs(cell) > 1e300 else cell


def _date_cell(cell: Any, column: Column) -> Any:
    if type(cell) is str:
        if cell.strip(" ").lower() in GAPS:
            return math.nan
        cell = read_date(cell, column.date_format)
    elif type(cell) is date:
        cell = datetime(cell.year, cell.month, cell.day)
    elif cell is None or (isinstance(cell, float | datetime) and cell != cell):
        return math.nan
    if not isinstance(cell, datetime):
        return _UNUSUAL
    offset = cell.utcoffset()
    zoned = False if offset is None else bool(offset) or None
    return _UNUSUAL if {column.zoned, zoned} == {True, False} else unix_seconds(cell)


def _category_cell(cell: Any, column: Column) -> Any:
    kind = type(cell)
    if kind is str:
        return level(cell, column) if 4 * len(cell) <= MAX_CELL_BYTES else _UNUSUAL
    if cell is None or (kind is float and cell != cell) or kind.__name__ == "NAType":
        return None
    if kind is int or kind is bool or (kind is float and cell.is_integer() and abs(cell) < 1e15):
        return level(str(cell), column)
    return _UNUSUAL


def _text_cell(cell: Any, column: Column) -> Any:
    if type(cell) is str and 4 * len(cell) <= MAX_CELL_BYTES:
        return cell.strip(PADDING) or None
    return None if cell is None or (type(cell) is float and cell != cell) else _UNUSUAL


def _image_cell(cell: Any, column: Column) -> Any:
    return as_photo(column.name, cell) if cell is None or is_image(cell) else _UNUSUAL


_CELL_READERS = {
    "number": _number_cell,
    "date": _date_cell,
    "category": _category_cell,
    "text": _text_cell,
    "image": _image_cell,
}
