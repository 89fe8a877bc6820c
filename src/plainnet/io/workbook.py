"""One sheet of an Excel or OpenDocument workbook as a grid."""

import io
import re
import struct
import zipfile
import zlib
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from plainnet.io.grid import Grid
from plainnet.io.limits import check_unpacked_size
from plainnet.io.names import find_name
from plainnet.io.notation import Notation
from plainnet.io.ods_parts import OdsParts
from plainnet.io.source_file import SourceFile
from plainnet.io.workbook_parts import PROTECTED, Archive, Place, WorkbookParts
from plainnet.io.xls_parts import XlsParts
from plainnet.io.xlsx_parts import XlsxParts
from plainnet.support.errors import InputError, notice, require
from plainnet.support.wording import listed, option

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

ZIP_START, OLD_EXCEL_START = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_TYPED_PERCENT = re.compile(r"\s*[+\-−]?[0-9.,]+\s*%\s*")
_SHARES = Notation(unit="%", shares=True)
# Calamine leaves an OpenDocument duration of a day or more as text.
_ISO_DURATION = re.compile(r"(-?)PT([0-9]+)H([0-9]{2})M([0-9]{2}(?:\.[0-9]+)?)S")

Columns = list[list[Any]]  # from cell A1, with "" for an empty cell


def read_workbook(file: SourceFile) -> Grid:
    from python_calamine import CalamineError, load_workbook
    from xlrd import XLRDError

    try:
        parts = _open_parts(file.data)
        sheet = _choose_sheet(load_workbook(io.BytesIO(file.data)), parts, file.options.sheet)
        require(sheet.start, f"The sheet {sheet.name!r} is empty.")
        columns: Columns = list(map(list, zip(*sheet.to_python(skip_empty_area=False), strict=True)))
        shares = _settle_percents(columns, parts.percent_cells(sheet))
        _fill_merged(columns, parts.merged_cells(sheet), file.size)
    except InputError:
        raise
    except (
        *(CalamineError, XLRDError, zipfile.BadZipFile, zlib.error, struct.error, ParseError),
        *(pl.exceptions.PolarsError, EOFError, RuntimeError, LookupError, ValueError, OverflowError),
        AssertionError,  # with which xlrd checks a sheet's records
    ) as error:
        raise InputError(f"The workbook is damaged or cut short: {error}") from error
    left = sheet.start[1] if sheet.start else 0
    cells = pl.DataFrame(
        [pl.Series(str(at), list(map(_text, column)), pl.String) for at, column in enumerate(columns[left:])]
    )
    lines, widths = np.arange(1, cells.height + 1), np.full(cells.height, cells.width)
    return Grid(cells, lines, widths, "row", notations={at - left: _SHARES for at in shares})


def _open_parts(data: bytes) -> WorkbookParts:
    if data.startswith(OLD_EXCEL_START):
        return XlsParts(data)
    require(
        data.startswith(ZIP_START),
        "The file is not an XLSX workbook, nor an ODS one. If it is text, rename it to end in .csv.",
    )
    archive = Archive(data)
    if "xl/workbook.xml" in archive:
        return XlsxParts(archive)
    # Calamine could read one, but nothing could measure its sheets first, or find its percents.
    require("xl/workbook.bin" not in archive, "This is a binary XLSB workbook. Save it as XLSX or CSV.")
    require(archive.find_all("meta-inf/manifest.xml", "encryption-data").is_empty(), PROTECTED)
    require("content.xml" in archive, "This is a zip archive but no workbook. Unzip it.")
    return OdsParts(archive)


def _choose_sheet(
    book: "CalamineWorkbook", parts: WorkbookParts, wanted: str | int | None
) -> "CalamineSheet":
    from python_calamine import SheetVisibleEnum

    def load(name: str) -> "CalamineSheet":
        return parts.load_sheet(book, name)

    names = book.sheet_names
    if wanted is not None:
        if str(wanted) not in names and str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return load(names[int(wanted) - 1])
        return load(find_name(str(wanted), names, "sheet"))
    require(names, "The workbook has no sheets.")
    if len(names) == 1:
        return load(names[0])
    visible = (
        load(about.name) for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible
    )
    chosen = next((sheet for sheet in visible if sheet.width > 1 and sheet.height > 1), None) or load(
        names[0]
    )
    others = [name for name in names if name != chosen.name]
    notice(f"Reading the sheet {chosen.name!r}, not {listed(others)}. Choose another with {option('sheet')}.")
    return chosen


def _settle_percents(columns: Columns, percent_cells: list[Place]) -> list[int]:
    """The columns whose numbers are mostly shares, shown as percents.

    A cell that shows 25% holds 0.25. Among cells with the text 25%, it is changed to what it shows.
    """
    percent_rows = defaultdict(list)
    for row, at in percent_cells:
        if at < len(columns) and row < len(columns[at]) and _is_number(columns[at][row]):
            percent_rows[at].append(row)
    shares = []
    for at, rows in percent_rows.items():
        cells = columns[at]
        texts = [cell for cell in cells if type(cell) is str and cell]
        if any(map(_TYPED_PERCENT.fullmatch, texts[1:])):  # the first is a name
            for row in rows:
                cells[row] = f"{_text(float(f'{100 * cells[row]:.15g}'))}%"
        elif 2 * len(rows) > sum(map(_is_number, cells)):
            shares.append(at)
    return shares


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)


def _fill_merged(columns: Columns, merged: list[tuple[Place, Place]], file_bytes: int) -> None:
    """A merged cell's value goes down its first column, to each row that has cells of its own."""
    if not merged:
        return
    in_use, copied_bytes = [any(cell != "" for cell in row) for row in zip(*columns, strict=True)], 0
    for (top, left), (bottom, _) in merged:
        if top < len(in_use) and left < len(columns):
            value, rows = columns[left][top], range(top + 1, min(bottom + 1, len(in_use)))
            check_unpacked_size(copied_bytes := copied_bytes + len(rows) * (16 + len(str(value))), file_bytes)
            for row in rows:
                columns[left][row] = value if in_use[row] else ""


def _text(cell: Any) -> str | None:
    """A cell as text that can be read in only one way."""
    kind = type(cell)
    if kind is str:
        if cell.startswith(("PT", "-PT")) and (duration := _ISO_DURATION.fullmatch(cell)):
            return duration.expand(r"\1\2:\3:\4")
        return cell or None
    if kind is float:
        text = str(int(cell)) if cell.is_integer() else repr(cell)
        # A fourth decimal keeps 1.234 from being read as 1234 beside text cells with decimal commas.
        return text + "0" if text[-4:-3] == "." and 1 <= abs(cell) < 1000 else text
    if kind is date:
        return f"{cell} 00:00:00"
    if kind is datetime or kind is time:
        return cell.isoformat(timespec="milliseconds").replace("T", " ").removesuffix(".000")
    if kind is timedelta:
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        sign = "-" if cell.days < 0 else ""
        return f"{sign}{hours}{str(rest)[1:]}"
    return str(cell).lower()
