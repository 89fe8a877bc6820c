"""One sheet of an Excel workbook as a grid."""

import io
import re
import zipfile
import zlib
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from plainnet.io.grid import Grid
from plainnet.io.limits import check_unpacked_size
from plainnet.io.names import find_name
from plainnet.io.source_file import SourceFile
from plainnet.io.workbook_parts import WorkbookParts
from plainnet.support.errors import InputError, notice, require
from plainnet.support.wording import listed, option

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

ZIP_START, OLD_EXCEL_START = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_TYPED_PERCENT = re.compile(r"\s*[+\-−]?[0-9.,]+\s*%\s*")

Columns = list[list[Any]]  # from cell A1, with "" for an empty cell


def read_workbook(file: SourceFile) -> Grid:
    from python_calamine import CalamineError, load_workbook

    require(
        not file.data.startswith(OLD_EXCEL_START),
        "This is an old or password-protected Excel file. Save it as XLSX or CSV, with no password.",
    )
    require(
        file.data.startswith(ZIP_START),
        "The file is not an XLSX workbook. If it is text, rename it to end in .csv.",
    )
    try:
        parts = WorkbookParts(file.data)
        sheet = _choose_sheet(load_workbook(io.BytesIO(file.data)), parts, file.options.sheet)
        require(sheet.start, f"The sheet {sheet.name!r} is empty.")
        columns: Columns = list(map(list, zip(*sheet.to_python(skip_empty_area=False), strict=True)))
        _match_typed_percents(columns, parts, sheet.name)
        _fill_merged(columns, sheet, file.size)
    except InputError:
        raise
    except (
        *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError, pl.exceptions.PolarsError),
        *(EOFError, RuntimeError, LookupError, ValueError, OverflowError),
    ) as error:
        raise InputError(f"The workbook is damaged or cut short: {error}") from error
    used = columns[sheet.start[1] if sheet.start else 0 :]
    cells = pl.DataFrame([pl.Series(str(at), list(map(_text, c)), pl.String) for at, c in enumerate(used)])
    return Grid(cells, np.arange(1, cells.height + 1), np.full(cells.height, cells.width), "row")


def _choose_sheet(
    book: "CalamineWorkbook", parts: WorkbookParts, wanted: str | int | None
) -> "CalamineSheet":
    from python_calamine import SheetVisibleEnum

    def load(name: str) -> "CalamineSheet":
        parts.check_size(name)
        return book.get_sheet_by_name(name)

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


def _match_typed_percents(columns: Columns, parts: WorkbookParts, sheet: str) -> None:
    """A cell that shows 25% holds 0.25. Among cells with the text 25%, it is read as it shows."""
    mixed = set()
    for at, cells in enumerate(columns):
        if float in map(type, cells):
            texts = [cell for cell in cells if type(cell) is str and cell]
            if any(map(_TYPED_PERCENT.fullmatch, texts[1:])):  # the first is a name
                mixed.add(at)
    for row, at in parts.percent_cells(sheet) if mixed else ():
        if at in mixed and type(share := columns[at][row]) is float:
            columns[at][row] = f"{_text(float(f'{100 * share:.15g}'))}%"


def _fill_merged(columns: Columns, sheet: "CalamineSheet", file_bytes: int) -> None:
    """A merged cell's value goes down its first column, to each row that has cells of its own."""
    if not (merged := sheet.merged_cell_ranges):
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
        return f"{'-' * (cell.days < 0)}{hours}{str(rest)[1:]}"
    return str(cell).lower()
