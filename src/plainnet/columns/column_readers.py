"""A column's values. Polars reads the usual cells in bulk, and `cell_readers` reads the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text, read_levels, read_texts
from plainnet.columns.cell_readers import CELL_READERS
from plainnet.columns.date_layouts import read_usual_dates
from plainnet.columns.dates import native_seconds
from plainnet.columns.numbers import read_usual_numbers
from plainnet.columns.schema import Column
from plainnet.columns.unreadable import Unreadable, UnreadableCells
from plainnet.io.frames import Given, as_series
from plainnet.io.limits import check_cell_length

_NO_ROWS = np.empty(0, np.intp)
_GAP_TYPES = ("NoneType", "NAType", "NaTType")


@dataclass(frozen=True)
class Reading:
    """Numbers, Unix seconds or strings. A gap and a cell that cannot be read are both null, None or NaN."""

    values: Given
    bad_rows: np.ndarray = field(default_factory=lambda: _NO_ROWS)  # of the cells that cannot be read
    bad_cells: Sequence[str] = ()  # as text
    advice: str = ""  # about the first of them

    def unreadable(self, column: Column) -> UnreadableCells | None:
        if not len(self.bad_rows):
            return None
        kind = f"number in {column.unit}" if column.type == "number" and column.unit else column.type
        examples = list(dict.fromkeys(self.bad_cells))[:3]
        count, first_row = len(self.bad_rows), int(self.bad_rows[0])
        return UnreadableCells(column.name, kind, count, examples, first_row, self.advice, column.tolerance)


def read_column(cells: Given, column: Column) -> Reading:
    """The values of a column of any type but "image"."""
    if isinstance(cells, list) and not _are_of_one_kind(cells, column):
        return read_one_by_one(cells, column)
    return read_series(as_series(cells), column)


def read_one_by_one(cells: list[Any], column: Column) -> Reading:
    """Each cell by its column's cell reader, as a list. It needs no Polars, so a forked child can call it."""
    read, values, advice = CELL_READERS[column.type], [], {}
    for row, cell in enumerate(cells):
        try:
            values.append(read(cell, column))
        except Unreadable as fault:
            values.append(np.nan)
            advice[row] = str(fault)
    if not advice:
        return Reading(values)
    return Reading(values, np.array(list(advice)), [str(cells[row]) for row in advice], advice[min(advice)])


def read_series(cells: pl.Series, column: Column) -> Reading:
    """As `read_column`, for the series of `Frame.column`. The values are a series too."""
    if cells.dtype == pl.Object:
        return read_one_by_one(cells.to_list(), column)
    if column.type in ("category", "text"):
        check_cell_length(column.name, cells)
        return Reading(read_levels(cells, column) if column.type == "category" else read_texts(cells))
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = as_text(cells)
    values = _read_usual(cells, column)
    if values.null_count() == cells.null_count():
        return Reading(values)
    rows = (values.is_null() & cells.is_not_null()).arg_true()
    rest = _read_each_distinct(cells.gather(rows), column)
    return Reading(
        values.scatter(rows, rest.values), rows.to_numpy()[rest.bad_rows], rest.bad_cells, rest.advice
    )


def _read_usual(cells: pl.Series, column: Column) -> pl.Series:
    """The numbers or seconds that take no thought, and null for the other cells."""
    if column.type == "number":
        if cells.dtype.is_numeric():
            return cells
        if cells.dtype == pl.String and not column.value_labels:
            return read_usual_numbers(cells, column)
    elif cells.dtype == pl.String:
        return read_usual_dates(cells, column)
    elif cells.dtype.is_temporal():
        has_zone = getattr(cells.dtype, "time_zone", None) is not None
        if has_zone or column.zone == "UTC" or not column.zoned:
            return native_seconds(cells)
    return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))


def _read_each_distinct(cells: pl.Series, column: Column) -> Reading:
    distinct = cells.unique(maintain_order=True)
    check_cell_length(column.name, distinct)
    each = read_one_by_one(distinct.to_list(), column)
    positions = cells.replace_strict(distinct, pl.Series(np.arange(len(distinct)))).to_numpy()
    values = pl.Series(np.array(each.values, np.float64)[positions], nan_to_null=True)
    bad_rows = np.flatnonzero(np.isin(positions, each.bad_rows))
    text_of = dict(zip(each.bad_rows.tolist(), each.bad_cells, strict=True))
    return Reading(values, bad_rows, [text_of[at] for at in positions[bad_rows].tolist()], each.advice)


def _are_of_one_kind(cells: list[Any], column: Column) -> bool:
    """Whether a series can hold these cells without changing one to suit the others."""
    kinds = {kind for kind in set(map(type, cells)) if kind.__name__ not in _GAP_TYPES}
    if kinds == {str, float}:  # pandas writes a gap among strings as NaN
        return not any(type(cell) is float and cell == cell for cell in cells)
    if column.type == "number" and kinds == {int, float}:
        return True
    return len(kinds) <= 1 and kinds <= {str, int, float, bool}
