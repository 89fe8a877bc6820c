"""Reading a table from a file."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import polars as pl

from plainnet.columns.categories import tidy_cells
from plainnet.columns.dates import usable_format
from plainnet.columns.inference import Formats, infer_columns
from plainnet.columns.inputs import resolve_types
from plainnet.columns.layout import tabulate
from plainnet.columns.schema import Column, DecimalMark
from plainnet.datasets.streaming import TableStream, naming_parquet_faults
from plainnet.io.cells import each_column, filled_count, trimmed
from plainnet.io.delimited import SEPARATORS, read_delimited
from plainnet.io.frames import CellTypeError, Frame, simplified
from plainnet.io.json_lines import read_json_lines
from plainnet.io.limits import check_table_size
from plainnet.io.names import usable_names
from plainnet.io.options import ReadOptions
from plainnet.io.sources import JSON_SUFFIXES, PARQUET_SUFFIXES, TAB_SUFFIXES, table_files, table_suffix
from plainnet.io.unpacking import read_bytes, to_utf8
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, option

_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Cells:
    """A file's columns before typing: as text, unless the file's own format has types."""

    frame: Frame
    formats: Formats
    layout: str  # how the file was read, in words
    all_text: bool = False


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    decimal: str | None = None,
    date_format: str | None = None,
    skip_bad_rows: bool = False,
    column_types: Mapping[str | int, str] | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, XLSX, Parquet or JSON Lines file, gzipped or not, as a typed Polars frame.

    Every option overrides something that is otherwise found from the file.

    Parameters
    ----------
    path : str or path
        Or a folder or a glob of CSV or Parquet files, which are joined in order of name.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1.
    encoding : str, optional
        Needed for anything but UTF-8, UTF-16 and Windows-1252.
    separator : str, optional
    header_row : int, optional
        The line that names the columns, counted from 1.
    no_header : bool
        Name the columns column_1, column_2 and so on.
    decimal : {".", ","}, optional
        Settles cells such as 1,234.
    date_format : str, optional
        Settles cells such as 03/04/2024, as in "%d/%m/%Y".
    skip_bad_rows : bool
        Leave out ragged rows, repeated headers and totals, with a warning that counts them.
    column_types : dict, optional
        Maps a column to "number", "category", "date", "text" or "ignored" (left out).

    Returns
    -------
    polars.DataFrame
        Numbers are Int64 or Float64, dates are Date or Datetime, and the rest are String. A gap is null.

    Raises
    ------
    ValueError
        If the file cannot be read, or can be read in two ways. The message says what settles it.
    """
    options = ReadOptions(
        sheet, encoding, separator, header_row, no_header, decimal, date_format, skip_bad_rows
    )
    cells = read_cells(path, options)
    types = resolve_types(column_types, cells.frame.names)
    columns = {}
    for position, name in enumerate(cells.frame.names):
        try:
            if types.get(name) != "ignored":
                columns[name] = cells.frame.column(position)
        except CellTypeError as error:
            warn(f"Column {name!r} is left out: {error}.")
    untyped = {name: given for name, given in columns.items() if given.dtype == pl.String or name in types}
    typed = list(infer_columns(untyped, types, cells.formats).values())
    natural = each_column(
        lambda pair: _natural(*pair, columns[pair[0].name], pair[0].name in types), typed, cells.frame.length
    )
    columns |= dict(zip(untyped, natural, strict=True))
    return pl.DataFrame({name: c.fill_nan(None) if _has_nan(c) else c for name, c in columns.items()})


def read_cells(path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> Cells:
    files = table_files(Path(path))
    if files.several:
        stream = TableStream(files, options)
        return chunk_cells(stream, pl.concat(stream.chunks(), how="vertical_relaxed"))
    try:
        return _read(Path(path).expanduser(), options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def chunk_cells(stream: TableStream, chunk: pl.DataFrame) -> Cells:
    """Any of a stream's rows, as if they were a file."""
    formats = replace(_formats(stream.options), doubt_points=";" in stream.separators)
    return Cells(_frame(chunk), formats, counted(len(stream.files.paths), "file"), stream.all_text)


def _formats(options: ReadOptions) -> Formats:
    date_format = usable_format(options.date_format) if options.date_format else ""
    return Formats(cast(DecimalMark | None, options.decimal), date_format)


def _read(path: Path, options: ReadOptions) -> Cells:
    formats = _formats(options)
    data = read_bytes(path)
    packed_size = path.stat().st_size or len(data)
    suffix = table_suffix(path)
    require(data, "The file is empty.")
    if data.startswith(b"PK\x03\x04"):
        from plainnet.io.workbook import read_workbook

        table, header = tabulate(read_workbook(data, options.sheet), options)
        return Cells(_frame(table), formats, f"XLSX, {header}", True)
    require(
        not data.startswith(b"\xd0\xcf\x11\xe0"),
        "This is an old or password-protected Excel file. Save it as XLSX or CSV, with no password.",
    )
    require(suffix != ".xlsx", "The file is not an XLSX workbook. If it is text, rename it to end in .csv.")
    require(options.sheet is None, f"{option('sheet')} is for XLSX workbooks, and this is not one.")
    if suffix in PARQUET_SUFFIXES or data[:4] == data[-4:] == b"PAR1":
        return Cells(_frame(_read_parquet(data, packed_size)), formats, "Parquet")
    data = to_utf8(data, options.encoding)
    if suffix in JSON_SUFFIXES:
        return Cells(read_json_lines(data, options.skip_bad_rows, packed_size), formats, "JSON Lines")
    grid, separator = read_delimited(data, options, packed_size, tabs=suffix in TAB_SUFFIXES)
    table, header = tabulate(grid, options)
    split = f"separated by {separator!r}" if separator in SEPARATORS or options.separator else "in one column"
    return Cells(
        _frame(table), replace(formats, doubt_points=separator == ";"), f"text {split}, {header}", True
    )


def _frame(table: pl.DataFrame) -> Frame:
    return Frame(usable_names(table.columns), table.height, lambda at: simplified(table.to_series(at)))


def _read_parquet(data: bytes, packed_size: int) -> pl.DataFrame:
    with naming_parquet_faults():
        scan = pl.scan_parquet(io.BytesIO(data))
        check_table_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), packed_size)
        return scan.collect()


def _has_nan(values: pl.Series) -> bool:
    return values.dtype.is_float() and values.is_nan().any()


def _natural(column: Column, values: pl.Series, cells: pl.Series, declared: bool) -> pl.Series:
    """A column in the type that a user of the frame expects: whole numbers exact, and labels as written."""
    if column.type == "category":
        untouched = values is cells or cells.dtype != pl.String
        labels = values if untouched else tidy_cells(cells)
        return labels.cast(pl.Categorical) if declared else labels
    if column.type == "date":
        days = (values / 86_400).round()
        if (days * 86_400 == values).all():
            return days.cast(pl.Int32).cast(pl.Date)
        return (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    if column.type == "number" and cells.dtype == pl.String:
        top = values.head(100)
        if (top == top.floor()).all():
            whole = cells.cast(pl.Int64, strict=False)
            if filled_count(whole) < filled_count(values):
                whole = trimmed(cells).cast(pl.Int64, strict=False)
            if filled_count(whole) == filled_count(values):
                return whole
    return values
