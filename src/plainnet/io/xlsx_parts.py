"""The `WorkbookParts` of an XLSX or XLSM file."""

import posixpath
from typing import TYPE_CHECKING

import polars as pl

from plainnet.io.limits import check_table_size, check_unpacked_size
from plainnet.io.workbook_parts import Archive, Place, is_percent_format

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_CELL = r"<(\w+:)?c(\s[^>]*[^/>])?>(?s:.*?)</(\w+:)?c>"
_SHARED_STRING = r"<(\w+:)?si\s*(/>|>(?s:.*?)</(\w+:)?si>)"
_BUILT_IN_PERCENTS = {"9", "10"}


class XlsxParts:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        links = {
            link.get("Id"): link.get("Target", "") for link in archive.tree("xl/_rels/workbook.xml.rels")
        }
        self._sheets = {
            sheet.get("name"): posixpath.join("xl", links[link].removeprefix("xl/")).lstrip("/").lower()
            for sheet in archive.tree("xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id") and link in links
        }
        self._percent_styles = _percent_styles(archive)
        self._percent_cells: dict[str, list[Place]] = {}  # of the sheets loaded so far

    def load_sheet(self, book: "CalamineWorkbook", name: str) -> "CalamineSheet":
        cells = self._filled_cells(name)
        self._check_size(cells)
        if self._percent_styles:
            style = pl.col("xml").str.extract(r"""^[^>]*\ss\s*=\s*["']([0-9]+)""")
            percents = cells.filter(style.is_in(self._percent_styles))
            self._percent_cells[name] = percents.select("row", "column").drop_nulls().rows()
        return book.get_sheet_by_name(name, load_merged_cells=True)

    def percent_cells(self, sheet: "CalamineSheet") -> list[Place]:
        return self._percent_cells.get(sheet.name, [])

    def merged_cells(self, sheet: "CalamineSheet") -> list[tuple[Place, Place]]:
        return sheet.merged_cell_ranges

    def _check_size(self, cells: pl.DataFrame) -> None:
        """Calamine fills a sheet's whole rectangle, and copies a shared string to each cell that uses it."""
        rows, columns = cells.select(pl.col("row", "column").max().fill_null(0) + 1).row(0)
        check_table_size(rows, columns, self._archive.packed_bytes)
        strings = self._archive.find_all("xl/sharedstrings.xml", _SHARED_STRING)
        lengths = strings.str.replace_all("<[^>]*>", "").str.len_bytes().cast(pl.Int64)
        shared = cells["xml"].filter(cells["xml"].str.contains(r"""\st\s*=\s*["']s["']"""))
        used = shared.str.extract(r"v>\s*([0-9]+)").cast(pl.Int64, strict=False)
        text_bytes = int(lengths.gather(used.filter(used < len(lengths))).sum())
        check_unpacked_size(text_bytes, self._archive.packed_bytes)

    def _filled_cells(self, sheet: str) -> pl.DataFrame:
        xml = self._archive.find_all(self._sheets[sheet], _CELL)
        xml = xml.filter(xml.str.contains(r"[<:](v|is)[\s>]"))
        letters, rows = xml.str.extract_groups(
            r"""\sr\s*=\s*["']([A-Za-z]{1,7})([0-9]{1,12})"""
        ).struct.unnest()
        numbers = {
            name: sum((ord(letter) - 64) * 26**place for place, letter in enumerate(name.upper()[::-1])) - 1
            for name in letters.drop_nulls().unique()
        }
        columns = letters.replace_strict(numbers, default=None, return_dtype=pl.Int64)
        return pl.DataFrame({"xml": xml, "row": rows.cast(pl.Int64) - 1, "column": columns})


def _percent_styles(archive: Archive) -> list[str]:
    """The numbers of the cell styles that show a percent."""
    if "xl/styles.xml" not in archive:
        return []
    styles = archive.tree("xl/styles.xml")
    formats = _BUILT_IN_PERCENTS | {
        form.get("numFmtId", "")
        for form in styles.iterfind("{*}numFmts/{*}numFmt")
        if is_percent_format(form.get("formatCode", ""))
    }
    cell_styles = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return [str(at) for at, style in cell_styles if style.get("numFmtId") in formats]
