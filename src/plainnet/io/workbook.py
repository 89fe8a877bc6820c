"""One sheet of an Excel workbook as a grid."""

import io
import re
import zipfile
import zlib

import fastexcel
import numpy as np
import polars as pl

from plainnet.io.grid import Grid
from plainnet.io.limits import check_table_size, check_unpacked_size
from plainnet.io.names import find_name
from plainnet.support.errors import InputError, notice, require
from plainnet.support.wording import listed, option

_CELL_ADDRESS = re.compile(rb"""\br\s*=\s*["']([A-Za-z]{0,7})([0-9]{1,12})["']""")


def read_workbook(data: bytes, sheet: str | int | None) -> Grid:
    try:
        _check_sizes(data)
        book = fastexcel.read_excel(data)
        name = _choose_sheet(book, sheet)
        texts = _load(book, name, "string").to_polars()
        require(texts.width, f"The sheet {name!r} is empty.")
        floats = _load(book, name, "float").to_polars()
        truths = _load(book, name, "boolean").to_polars()  # null for a text cell, whatever it spells
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"The workbook is damaged or cut short: {str(error).splitlines()[0]}") from error
    cells = pl.DataFrame([_exact(text, floats[text.name], truths[text.name].is_not_null()) for text in texts])
    return Grid(cells, np.arange(1, cells.height + 1), np.full(cells.height, cells.width), "row")


def _load(book: fastexcel.ExcelReader, name: str, dtype: "fastexcel.DType") -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _exact(texts: pl.Series, floats: pl.Series, numeric: pl.Series) -> pl.Series:
    """Number cells as text that can be read in only one way."""
    # fastexcel writes nine decimals, which would turn 1e-12 into 0.
    rounded = (texts.cast(pl.Float64, strict=False) != floats).fill_null(False)
    texts = floats.cast(pl.String).zip_with(numeric & rounded, texts)
    # A fourth decimal keeps 1.234 from being read as 1234 beside text cells with decimal commas.
    unclear = texts.str.contains(r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$").fill_null(False)
    return (texts + "0").zip_with(numeric & unclear, texts)


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | int | None) -> str:
    names = book.sheet_names
    if wanted is not None:
        if str(wanted) not in names and str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        return find_name(str(wanted), names, "sheet")
    require(names, "The workbook has no sheets.")
    if len(names) == 1:
        return names[0]
    sheets = (_load(book, name, "string") for name in names)
    tables = (s.name for s in sheets if s.visible == "visible" and s.width > 1 and s.height > 1)
    chosen = next(tables, names[0])
    others = [name for name in names if name != chosen]
    notice(f"Reading the sheet {chosen!r}, not {listed(others)}. Choose another with {option('sheet')}.")
    return chosen


def _check_sizes(data: bytes) -> None:
    """The reader sets aside memory for a sheet's whole rectangle, however few cells are filled."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require(
            "xl/workbook.xml" in archive.namelist(), "This is a zip archive but no XLSX workbook. Unzip it."
        )
        check_unpacked_size(sum(member.file_size for member in archive.infolist()), len(data))
        for member in archive.namelist():
            if "worksheets/" in member and member.endswith(".xml"):
                rows, letters = 0, b""
                with archive.open(member) as sheet:
                    block = b""
                    while more := sheet.read(1 << 22):
                        block = block[-40:] + more
                        addresses = [found for found in _CELL_ADDRESS.findall(block) if found[0]]
                        rows = max([rows, *map(int, {row for _, row in addresses})])
                        letters = max(
                            {letters, *(c.upper() for c, _ in addresses)}, key=lambda c: (len(c), c)
                        )
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
                check_table_size(rows, columns, len(data))
