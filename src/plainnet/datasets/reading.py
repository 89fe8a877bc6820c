"""Reading a table from a file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import polars as pl

from plainnet.columns.categories import tidy_cells
from plainnet.columns.conventions import Formats, WholeFile
from plainnet.columns.dates import ISO, usable_format
from plainnet.columns.forked import require_polars
from plainnet.columns.inference import infer_columns, with_shown_decimal
from plainnet.columns.inputs import resolve_types
from plainnet.columns.layout import tabulate
from plainnet.columns.photos import FILE
from plainnet.columns.schema import Column
from plainnet.datasets.streaming import TableStream
from plainnet.io.cells import each_column, filled_count, sample_of, trimmed
from plainnet.io.formats import WORKBOOK, find_format
from plainnet.io.frames import CellTypeError, Frame, Given, from_table, from_values
from plainnet.io.notation import PLAIN, DecimalMark, Notation
from plainnet.io.noted_frame import Note, Original, with_notes
from plainnet.io.options import ReadOptions
from plainnet.io.separators import how_separated
from plainnet.io.source_file import SourceFile
from plainnet.io.sources import table_files, table_suffix
from plainnet.io.unpacking import read_bytes
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, option

_DEFAULTS = ReadOptions()
# What a float leaves out: zeros at the end, an exponent, marks of thousands, a unit.
_NOT_IN_A_FLOAT = r"\.[0-9]+0$|[0-9][^-0-9.]|[^-0-9. ] ?[0-9]"
_ONE_OF_TWO_WAYS = r"^[^.]*(\.[0-9]{3})?$"
_MOST_CODES = 500  # among a sample's cells. More different values than this are amounts


@dataclass(frozen=True)
class Cells:
    """A file's columns before typing: as text, unless the file's own format has types."""

    frame: Frame
    formats: Formats
    layout: str  # how the file was read, in words
    all_text: bool = False

    def within(self, file: WholeFile | None) -> "Cells":
        """These rows as those of a later file, whose conventions are to be settled from all of it."""
        return replace(self, formats=replace(self.formats, file=file))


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
    """Read a file, gzipped or not, as a typed Polars frame.

    It may be CSV or other delimited text, a workbook, Parquet, JSON Lines, ARFF, Stata, SPSS or SAS.
    Every option overrides something that is otherwise found from the file.

    Parameters
    ----------
    path : str or path
        Or a folder or a glob of CSV or Parquet files, which are joined in order of name.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1.
    encoding : str, optional
        Such as "cp1251".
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
        Maps a column to "number", "category", "date", "text", "image" or "ignored" (left out).

    Returns
    -------
    polars.DataFrame
        Numbers are Int64 or Float64, dates are Date or Datetime, and the rest are String. A gap is null.
        Times of day and durations are numbers of seconds. The paths of images are made absolute.
        Times with an offset are in UTC. The frame remembers how its cells were written, for `fit` to store.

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
    columns, notations, lists = {}, {}, {}
    for position, name in enumerate(cells.frame.names):
        try:
            if types.get(name) != "ignored":
                columns[name], notations[name] = cells.frame.noted_column(position)
        except CellTypeError as error:
            if (own := _as_lists(cells.frame.given(position))) is None:
                warn(f"Column {name!r} is left out: {error}.")
            else:
                lists[name] = own
    untyped = {name: given for name, given in columns.items() if given.dtype == pl.String or name in types}
    typed = list(infer_columns(untyped, types, cells.formats, notations).values())
    natural = each_column(
        lambda pair: _natural(*pair, columns[pair[0].name], pair[0].name in types), typed, cells.frame.length
    )
    values = dict(zip(untyped, map(_without_nan, natural), strict=True))
    notations |= {column.name: column.notation for column, _ in typed if column.type in ("number", "date")}
    notes = _notes(notations, untyped, values, cells.formats)
    columns = {name: _without_nan(own) for name, own in columns.items()} | values | lists
    return with_notes(
        pl.DataFrame({name: columns[name] for name in cells.frame.names if name in columns}), notes
    )


def _as_lists(cells: Given) -> pl.Series | None:
    """A column of lists of single values, such as tags. None for anything more deeply nested."""
    try:
        lists = pl.Series(cells, strict=False) if isinstance(cells, list) else cells
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        return None
    is_flat = isinstance(lists.dtype, pl.List) and not lists.dtype.inner.is_nested()
    lost = cells.count(None) != lists.null_count() if isinstance(cells, list) else False
    return lists if is_flat and not lost else None


def _notes(
    notations: Mapping[str, Notation],
    cells: Mapping[str, pl.Series],
    values: Mapping[str, pl.Series],
    formats: Formats,
) -> dict[str, Note]:
    """For each column of which its values do not say everything. `cells` are those that were typed."""
    notes = {name: Note(own) for name, own in notations.items() if _is_telling(own)}
    retyped = [name for name, own in values.items() if cells[name].dtype == pl.String and _is_converted(own)]
    kept = [name for name in retyped if name in notes or _loses_something(cells[name], values[name])]
    shown = (
        with_shown_decimal(formats, cells).decimal
        if any(values[name].dtype.is_numeric() for name in kept)
        else None
    )
    for name in kept:
        decimal = notations[name].decimal
        original = Original(cells[name], values[name], decimal if shown or decimal == "," else None)
        notes[name] = Note(notations[name], original)
    return notes


def _is_telling(notation: Notation) -> bool:
    """Whether it says more than the typed values do."""
    if notation.date_format == ISO and not notation.zoned:
        notation = replace(notation, date_format="", first_year=PLAIN.first_year, zoned=None)
    return notation != PLAIN or bool(notation.level_order)


def _is_converted(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype.is_temporal()


def _loses_something(cells: pl.Series, values: pl.Series) -> bool:
    """Whether a model may read these cells otherwise: 1.10 as a level, or 1.234 as thousands."""
    if not values.dtype.is_float():
        return False
    sample = sample_of(cells)
    if sample.str.contains(_ONE_OF_TWO_WAYS).all():
        return True
    return sample.str.contains(_NOT_IN_A_FLOAT).any() and sample.n_unique() <= _MOST_CODES


def read_images(folder: str | os.PathLike[str]) -> pl.DataFrame:
    """List the PNG, JPEG, BMP, GIF, WebP and TIFF files in a folder, at any depth. None is opened yet.

    Returns
    -------
    polars.DataFrame
        `file` is each image's absolute path. `label` is the name of the folder within `folder` that holds it,
        or null throughout if some image is in none. `fit(frame, "label")` and `predict(frame)` take it.
    """
    from plainnet.io.images.reading import list_photos

    files, labels, why_unlabelled = list_photos(path := Path(folder).expanduser().absolute())
    if labels is None and any(file.parent != path for file in files) and path.is_dir():
        warn(why_unlabelled)
    return pl.DataFrame(
        {FILE: from_values(files), "label": [None] * len(files) if labels is None else labels.tolist()},
        {FILE: pl.String, "label": pl.String},
    )


def read_cells(path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> Cells:
    require_polars()
    files = table_files(Path(path))
    if files.several:
        stream = TableStream(files, options)
        return chunk_cells(stream, pl.concat(stream.chunks(), how="vertical_relaxed"))
    try:
        return _read(Path(path).expanduser(), options)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


def chunk_cells(stream: TableStream, chunk: pl.DataFrame) -> Cells:
    """Any of a stream's rows, as if they were a file."""
    folder = Path(os.path.commonpath([path.absolute().parent for path in stream.files.paths]))
    formats = replace(_formats(stream.options, folder), doubt_points=";" in stream.separators)
    return Cells(from_table(chunk), formats, counted(len(stream.files.paths), "file"), stream.all_text)


def _formats(options: ReadOptions, folder: Path) -> Formats:
    date_format = usable_format(options.date_format) if options.date_format else ""
    return Formats(cast(DecimalMark | None, options.decimal), date_format, folder=folder)


def _read(path: Path, options: ReadOptions) -> Cells:
    formats, data, suffix = _formats(options, path.absolute().parent), read_bytes(path), table_suffix(path)
    require(data, "The file is empty.")
    form = find_format(data, suffix)
    require(
        form is WORKBOOK or options.sheet is None,
        f"{option('sheet')} is for workbooks, and this is not one.",
    )
    file = SourceFile(data, path.stat().st_size or len(data), suffix, options)
    contents = form.read(file)
    if isinstance(contents, Frame):
        return Cells(contents, formats, form.name)
    frame, header = tabulate(contents, options)
    layout = f"{form.name} {how_separated(contents.separator)}" if contents.separator else form.name
    formats = replace(formats, doubt_points=contents.separator == ";")
    return Cells(frame, formats, f"{layout}, {header}", True)


def _without_nan(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if values.dtype.is_float() and values.is_nan().any() else values


def _natural(column: Column, values: pl.Series, cells: pl.Series, declared: bool) -> pl.Series:
    """A column in the type that a user of the frame expects: whole numbers exact, and labels as written."""
    if column.type == "category":
        untouched = values is cells or cells.dtype != pl.String
        labels = values if untouched else tidy_cells(cells)
        return labels.cast(pl.Categorical) if declared else labels
    if column.type == "date":
        zone = "UTC" if column.zoned and column.zone != "UTC" else None
        days = (values / 86_400).round()
        if zone is None and (days * 86_400 == values).all():
            return days.cast(pl.Int32).cast(pl.Date)
        return (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", zone))
    if column.type == "number" and cells.dtype == pl.String:
        top = values.head(100)
        if (top == top.floor()).all() and not column.value_labels:
            whole = cells.cast(pl.Int64, strict=False)
            if filled_count(whole) < filled_count(values):
                whole = trimmed(cells).cast(pl.Int64, strict=False)
            if filled_count(whole) == filled_count(values):
                return whole
    return values
