"""Reading later rows as the training rows were read. No row has a say in how another is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.cell_readers import CELL_READERS
from plainnet.columns.column_readers import Reading, read_column, read_one_by_one
from plainnet.columns.conventions import Formats
from plainnet.columns.dates import NO_ZONE_ADVICE, convention_of
from plainnet.columns.days import KNOWN_FIELDS, fields_of
from plainnet.columns.forked import is_forked
from plainnet.columns.photos import locate_photos
from plainnet.columns.schema import Column, Schema
from plainnet.columns.table import Table
from plainnet.columns.units import is_same_unit
from plainnet.columns.unreadable import Unreadable, report_unreadable
from plainnet.io.frames import CONVERTED_ZONE, Frame, Given, naming_column, plain_value
from plainnet.io.notation import CLOCK_UNITS, PLAIN, Notation
from plainnet.io.noted_frame import Original
from plainnet.support.errors import InputError, require

FEW_ROWS = 32  # that Python reads in less time than Polars takes to start
_CELLS_FOR_PERCENTS = 2_000

# The types of series whose cells lose nothing when they become Python values.
_SIMPLE_TYPES = (pl.String, pl.Float64, pl.Int64, pl.Boolean)


def conform_columns(
    columns: Sequence[Column], frame: Frame, positions: Sequence[int], formats: Formats
) -> list[Given]:
    """The numbers, Unix seconds, strings or images of each column, from the frame's cells at its position."""
    names = [frame.names[position] for position in positions]
    if formats.file is not None:
        by_name = formats.file.as_written(dict(zip(names, columns, strict=True)), frame, formats)
        columns = [by_name[name] for name in names]
    values = []
    for column, position, name in zip(columns, positions, names, strict=True):
        with naming_column(name):
            cells, declared = frame.given(position), frame.notations.get(name, PLAIN)
            if column.rereads and (text := frame.as_in_file(position)) is not None:
                cells, column = text, _in_files_convention(column, declared, frame.originals[name])
                declared = declared if declared.shares else PLAIN
            if _could_be_given_shares(column) and not declared.unit:
                _require_percent_signs(formats.file.first_rows(name) if formats.file else cells, column)
            values.append(_conform(cells, column, declared, formats))
    return values


def _in_files_convention(column: Column, declared: Notation, original: Original) -> Column:
    """The column with the decimal mark and the order of dates that `read_table` settled for its file."""
    is_own_order = convention_of(declared.date_format) or declared.date_format.startswith("%y")
    is_unusual = declared.date_format and fields_of(declared.date_format) not in KNOWN_FIELDS
    form = declared.date_format if is_own_order or is_unusual else column.date_format
    return replace(column, decimal=original.decimal or column.decimal, date_format=form)


def conform_column(column: Column, cells: pl.Series, formats: Formats) -> pl.Series:
    """One column that is no feature, such as a target. A gap is null."""
    (values,) = conform_columns([column], Frame([column.name], len(cells), lambda _: cells), [0], formats)
    if isinstance(values, pl.Series):
        return values
    if column.type in ("number", "date"):
        return pl.Series(_floats(values), nan_to_null=True)
    return pl.Series(values, dtype=pl.String)


def conform_dicts(rows: Sequence[Mapping[Any, Any]], schema: Schema) -> Table | None:
    """The table of a few dicts, made without the fixed cost of a frame.

    None if a key is missing, a cell is unreadable or infinite, or the model reads images. The caller then
    makes a frame, which matches names loosely and gives the warnings and errors.
    """
    # Each type's cells, column after column.
    cells: dict[str, list[Any]] = {"number": [], "date": [], "category": [], "text": []}
    try:
        for column in schema.used:
            read, own = CELL_READERS[column.type], cells[column.type]
            for row in rows:
                own.append(read(row[column.name], column))
            if column.unit and _could_be_given_shares(column):
                _require_percent_signs([row[column.name] for row in rows], column)
    except (KeyError, TypeError, Unreadable, InputError):  # a column of images has no reader here
        return None
    numbers, dates, count = cells["number"], cells["date"], len(rows)
    if math.inf in numbers or -math.inf in numbers:
        return None
    return Table(
        schema,
        length=count,
        numbers=np.array(numbers).reshape(-1, count) if numbers else (),
        dates=np.array(dates).reshape(-1, count) if dates else (),
        categories=_in_columns(cells["category"], count),
        texts=_in_columns(cells["text"], count),
    )


def _in_columns(cells: list[Any], rows: int) -> list[list[Any]]:
    return [cells[start : start + rows] for start in range(0, len(cells), rows)]


def _conform(cells: Given, column: Column, declared: Notation, formats: Formats) -> Given:
    if column.type == "image":
        given = cells if isinstance(cells, list) else cells.to_list()
        return locate_photos(list(map(plain_value, given)), formats.folder)
    if declared.value_labels:
        column = replace(column, value_labels=declared.value_labels)
    if column.type == "date" and isinstance(cells, pl.Series) and isinstance(cells.dtype, pl.Datetime):
        _check_zone(cells, cells.dtype.time_zone, column, declared)
    reading = _read(cells, column)
    if unreadable := reading.unreadable(column):
        report_unreadable(unreadable, len(cells))
    if column.type == "number":
        return _in_training_unit(reading.values, column, declared)
    return reading.values


def _read(cells: Given, column: Column) -> Reading:
    is_small = len(cells) <= FEW_ROWS and (isinstance(cells, list) or cells.dtype in _SIMPLE_TYPES)
    if is_small or (isinstance(cells, list) and is_forked()):
        return read_one_by_one(cells if isinstance(cells, list) else cells.to_list(), column)
    return read_column(cells, column)


def _check_zone(cells: pl.Series, zone: str | None, column: Column, declared: Notation) -> None:
    """Refuse a column of times in a zone, where training had none. UTC goes with either."""
    if zone is None or column.zoned is not False or cells.null_count() == len(cells):
        return
    own = declared.zone if zone == CONVERTED_ZONE else zone
    row = cells.is_not_null().arg_max()
    require(
        own == "UTC", f"Column {column.name!r} has times with a zone, from row {row} on. {NO_ZONE_ADVICE}"
    )


def _in_training_unit(values: Given, column: Column, declared: Notation) -> Given:
    """The values of a source that declares their unit, as a workbook does with its percent format."""
    if not (declared.unit and column.unit):
        return values
    require(
        is_same_unit(declared.unit, column.unit) or {declared.unit, column.unit} == set(CLOCK_UNITS),
        f"Column {column.name!r} is in {declared.unit}, and in training it was in {column.unit}. "
        "Units are not converted.",
    )
    if declared.shares == column.shares:
        return values
    floats = _floats(values)
    return _like(values, (floats * 100).round(12) if declared.shares else floats / 100)


def _require_percent_signs(cells: Given, column: Column) -> None:
    """Refuse text such as 0.25 where training had 25%, if no cell has the sign or is over 1."""
    texts = [cell for cell in cells[:_CELLS_FOR_PERCENTS] if isinstance(cell, str)]
    if any(map(_has_percent_sign, texts)):
        return
    sizes = np.abs(_floats(read_one_by_one(texts, column).values))
    require(
        (sizes > 1).any() or not ((sizes > 0) & (sizes < 1)).any(),
        f"Column {column.name!r} had percent signs in training, and now has none, so 0.25 could mean 25% or "
        "0.25%. Write its cells with the sign.",
    )


def _could_be_given_shares(column: Column) -> bool:
    """Whether training had percents as text, and some over 1%, so that 0.25 would be an unusual one."""
    return column.unit == "%" and not column.shares and column.extent in ("whole", "any")


def _has_percent_sign(cell: str) -> bool:
    return "%" in cell or "％" in cell


def _like(values: Given, floats: np.ndarray) -> Given:
    return floats.tolist() if isinstance(values, list) else pl.Series(floats)


def _floats(values: Given) -> np.ndarray:
    return np.array(values, np.float64) if isinstance(values, list) else values.cast(pl.Float64).to_numpy()
