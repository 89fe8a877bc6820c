"""Deciding each column's type and format from its cells."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from plainnet.columns.categories import as_text, is_free_text, learn_levels, read_texts
from plainnet.columns.clocks import clock_unit, read_clocks, seem_clocks
from plainnet.columns.dates import (
    AmbiguousDateError,
    could_be_dates,
    fits_format,
    native_seconds,
    native_zoned,
    question_century,
    read_dates,
)
from plainnet.columns.numbers import doubtful_cell, read_numbers, shown_decimal
from plainnet.columns.photos import read_photos, seem_photos
from plainnet.columns.schema import Column, ColumnType, DecimalMark
from plainnet.columns.unreadable import UnreadableCells, report_unreadable
from plainnet.io.cells import SAMPLE_SIZE, each_column, filled_count, sample_of, without_gaps
from plainnet.io.limits import check_cell_length
from plainnet.io.names import looks_like_id
from plainnet.support.errors import notice, require, warn
from plainnet.support.wording import counted, either, listed, option

# A column's description and its values: numbers, Unix seconds or strings.
Typed = tuple[Column, pl.Series]


@dataclass(frozen=True)
class Formats:
    """What is known, from outside a column, of how its cells are written."""

    decimal: DecimalMark | None = None
    date_format: str = ""
    doubt_points: bool = False  # 1.234 may well mean 1234, as in a file of semicolons or of mixed marks
    folder: Path | None = None  # that relative paths start from, if not the working directory


def infer_columns(
    columns: Mapping[str, pl.Series], types: Mapping[str, ColumnType], formats: Formats
) -> dict[str, Typed]:
    """Type every column. One whose own cells leave its format open follows the others."""
    formats = with_shown_decimal(formats, columns)
    typed: dict[str, Typed] = {}

    def attempt(name: str) -> None:
        with suppress(AmbiguousDateError):
            typed[name] = infer_column(name, columns[name], types.get(name), formats)

    each_column(attempt, list(columns), max(map(len, columns.values()), default=0))
    undecided = [name for name in columns if name not in typed]
    ordered = {c.date_format for c, _ in typed.values() if c.date_format[:2] in ("%d", "%m")}
    if len(ordered) == 1:
        formats = replace(formats, date_format=ordered.pop())
    for name in undecided:
        typed[name] = infer_column(name, columns[name], types.get(name), formats)
    return {name: typed[name] for name in columns}


def with_shown_decimal(formats: Formats, columns: Mapping[str, pl.Series]) -> Formats:
    if formats.decimal is not None:
        return formats
    shown = {shown_decimal(cells) for cells in columns.values() if cells.dtype == pl.String} - {None}
    if len(shown) == 1:
        return replace(formats, decimal=shown.pop())
    return replace(formats, doubt_points=True) if shown else formats


def infer_column(name: str, cells: pl.Series, wanted: ColumnType | None, formats: Formats) -> Typed:
    if wanted == "ignored":
        return Column(name, "ignored"), cells
    if cells.dtype == pl.String:
        check_cell_length(name, cells)
    if wanted == "image" or cells.dtype == pl.Object:
        require(wanted in (None, "image"), f"Column {name!r} holds images, so it cannot be a {wanted}.")
        return Column(name, "image"), read_photos(cells, formats.folder)
    declared = cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum)
    if wanted == "category" or (wanted is None and declared):
        return learn_levels(name, cells)
    if wanted == "text":
        return Column(name, "text"), read_texts(cells)
    if cells.dtype.is_temporal():
        return Column(name, wanted or "date", zoned=native_zoned(cells)), native_seconds(cells)
    if (cells.dtype.is_numeric() or cells.dtype == pl.Boolean) and wanted != "date":
        return Column(name, "number"), cells
    cells = as_text(cells)
    sample = sample_of(cells)
    if sample.cast(pl.Float64, strict=False).has_nulls() or len(sample) == 0:
        sample = without_gaps(sample).drop_nulls()
    if len(sample) < SAMPLE_SIZE // 10 and len(cells) > SAMPLE_SIZE:  # mostly gaps: look at what there is
        sample = sample_of(without_gaps(cells))
    if wanted is None and seem_photos(name, sample, formats.folder):
        return Column(name, "image"), read_photos(cells, formats.folder)
    has_digits = sample.str.contains("[0-9]").any()
    if wanted == "date" or (wanted is None and has_digits and _seems_dates(sample, formats)):
        dates = _as_dates(name, cells, formats, forced=wanted is not None)
        if dates is not None:
            return dates
    typed, forced = None, wanted is not None
    if has_digits and _seems_numbers(sample):
        typed = _as_numbers(name, cells, formats, forced)
    elif has_digits and seem_clocks(sample):
        typed = _as_clocks(name, cells, forced)
    elif forced:
        typed = _as_numbers(name, cells, formats, forced)
    if typed is not None:
        return typed
    if is_free_text(sample):
        return Column(name, "text"), read_texts(cells)
    return learn_levels(name, cells)


def reason_to_ignore(column: Column, values: pl.Series) -> str | None:
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if filled_count(values) == 0:
        return "is empty"
    if len(values) >= 5 and column.type not in ("date", "image") and looks_like_id(column.name):
        fractions = values.dtype.is_float() and (values != values.floor()).any()
        if not fractions and values.n_unique() == len(values):
            return "looks like an id (it differs in every row)"
    return None


def _seems_dates(sample: pl.Series, formats: Formats) -> bool:
    return could_be_dates(sample) or (bool(formats.date_format) and fits_format(sample, formats.date_format))


def _seems_numbers(sample: pl.Series) -> bool:
    if 2 * sample.str.contains(r"^.{0,6}[0-9]").sum() <= len(sample):
        return False
    # 007 and 02134 are codes, but 01 to 12 are more likely months.
    padded_codes = sample.str.contains("^0[0-9]{2,}$").any() and sample.str.contains("^[0-9]+$").all()
    return not padded_codes and 2 * len(read_numbers(sample).unreadable) < len(sample)


def _as_dates(name: str, cells: pl.Series, formats: Formats, forced: bool) -> Typed | None:
    dates = read_dates(name, cells, formats.date_format)
    found = filled_count(dates.values)
    if forced:
        require(
            found or dates.unreadable.is_empty(),
            f"Column {name!r} holds no readable dates, only {listed(dates.unreadable.head(3).to_list())}. "
            f"Name their format with {option('date_format', of='read_table')}.",
        )
    elif not found or not _are_few(dates.unreadable, dates.values):
        if found and could_be_dates(dates.unreadable):
            warn(
                f"Column {name!r} is not read as dates, because no one format fits it: {dates.format} "
                f"leaves out {listed(dates.unreadable.head(3).to_list())}. Write them all the same way."
            )
        return None
    if dates.format[:2] in ("%d", "%m") and formats.date_format[:2] in {"%d", "%m"} - {dates.format[:2]}:
        warn(f"Column {name!r} is read as {dates.format}, since {formats.date_format} does not fit it.")
    if len(dates.unreadable):
        report_unreadable(UnreadableCells.among(name, dates.unreadable, f"date like {dates.format}"), notice)
    question_century(name, cells, dates)
    return Column(name, "date", date_format=dates.format, zoned=dates.zoned), dates.values


def _as_clocks(name: str, cells: pl.Series, forced: bool) -> Typed | None:
    unit, doubtful = clock_unit(cells)
    values, unreadable = read_clocks(cells, unit)
    if not forced and (_are_levels(values) or not _are_few(unreadable, values)):
        return None
    if len(unreadable):
        report_unreadable(UnreadableCells.among(name, unreadable, f"number in {unit}"), notice)
    if doubtful:
        warn(
            f"Column {name!r}: {doubtful!r} is read as hours and minutes. "
            "If it is minutes and seconds, write every cell with its hours."
        )
    return Column(name, "number", unit=unit), values


def _as_numbers(name: str, cells: pl.Series, formats: Formats, forced: bool) -> Typed | None:
    numbers = read_numbers(cells, formats.decimal or ".")
    examples = listed(numbers.unreadable.head(3).to_list())
    if forced:
        require(
            filled_count(numbers.values) or numbers.unreadable.is_empty(),
            f"Column {name!r} holds no numbers, only {examples}.",
        )
    elif not _are_few(numbers.unreadable, numbers.values):
        if numbers.values.n_unique() > 10:
            notice(
                f"Column {name!r} is not read as numbers, because of "
                f"{counted(len(numbers.unreadable), 'cell')} "
                f"such as {examples}. "
                f"With {either('column_types', '--numeric')} those become missing."
            )
        return None
    if numbers.marked is not None and len(numbers.marked):
        if not forced and _are_levels(numbers.values) and not _are_few(numbers.marked, numbers.values):
            return None  # such as hotels of 3* and 4*
        notice(
            f"Column {name!r}: the marks beside {counted(len(numbers.marked), 'number')} "
            f"({listed(numbers.marked.head(3).to_list())}) are left out."
        )
    if len(numbers.unreadable):
        kind = f"number in {numbers.unit}" if numbers.unit else "number"
        report_unreadable(UnreadableCells.among(name, numbers.unreadable, kind), notice)
    if formats.decimal is None:
        doubtful = numbers.doubtful or (doubtful_cell(cells) if formats.doubt_points else None)
        if doubtful and ("," in doubtful or formats.doubt_points):
            warn(
                f"Column {name!r}: {doubtful!r} is read as {doubtful.replace(',', '')}. If the file has "
                f"decimal commas, pass {option('decimal', ',', of='read_table')} to read them."
            )
    return Column(name, "number", decimal=numbers.decimal, unit=numbers.unit), numbers.values


def _are_levels(values: pl.Series) -> bool:
    """Whether a few values repeat, as the start times of three shifts do."""
    distinct = values.drop_nulls().n_unique()
    return distinct <= 10 and filled_count(values) > 2 * distinct


def _are_few(unreadable: pl.Series, values: pl.Series) -> bool:
    """Whether the cells that could not be read are slips, and not values of a category."""
    if unreadable.is_empty():
        return True
    share = len(unreadable) / (len(unreadable) + filled_count(values))
    words, distinct = unreadable.n_unique(), values.drop_nulls().n_unique()
    if distinct <= 10 and len(unreadable) > 2 * words and share > 0.01:  # 0, 1, 2, 3+
        return False
    one_placeholder = (
        words <= 3 and distinct > 20 and share < 0.5 and not unreadable.str.contains("[0-9]").any()
    )
    return share <= 0.05 or (len(unreadable) <= 3 and share <= 0.25) or one_placeholder
