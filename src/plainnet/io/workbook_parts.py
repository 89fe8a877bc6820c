"""What Calamine does not tell of a workbook: how large a sheet will be, and which cells show a percent."""

import io
import posixpath
import re
import zipfile
from xml.etree.ElementTree import Element, fromstring

import polars as pl

from plainnet.io.limits import check_table_size, check_unpacked_size
from plainnet.support.errors import require

_CELL = r"<(\w+:)?c(\s[^>]*[^/>])?>(?s:.*?)</(\w+:)?c>"
_SHARED_STRING = r"<(\w+:)?si\s*(/>|>(?s:.*?)</(\w+:)?si>)"
_BUILT_IN_PERCENTS = {"9", "10"}
_LITERAL = re.compile(r'"[^"]*"|\\.')


class WorkbookParts:
    def __init__(self, data: bytes) -> None:
        self._archive, self._file_bytes = zipfile.ZipFile(io.BytesIO(data)), len(data)
        self._members = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}
        require("xl/workbook.xml" in self._members, "This is a zip archive but no XLSX workbook. Unzip it.")
        check_unpacked_size(sum(member.file_size for member in self._archive.infolist()), len(data))
        links = {link.get("Id"): link.get("Target", "") for link in self._xml("xl/_rels/workbook.xml.rels")}
        self._sheets = {
            sheet.get("name"): posixpath.join("xl", links[link].removeprefix("xl/")).lstrip("/").lower()
            for sheet in self._xml("xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id") and link in links
        }

    def check_size(self, sheet: str) -> None:
        """Calamine fills a sheet's whole rectangle, and copies a shared string to each cell that uses it."""
        cells = self._filled_cells(sheet)
        rows, columns = cells.select(pl.col("row", "column").max().fill_null(0) + 1).row(0)
        check_table_size(rows, columns, self._file_bytes)
        lengths = (
            self._elements("xl/sharedstrings.xml", _SHARED_STRING)
            .str.replace_all("<[^>]*>", "")
            .str.len_bytes()
        )
        shared = cells["xml"].filter(cells["xml"].str.contains(r"""\st\s*=\s*["']s["']"""))
        used = shared.str.extract(r"v>\s*([0-9]+)").cast(pl.Int64, strict=False)
        check_unpacked_size(
            int(lengths.cast(pl.Int64).gather(used.filter(used < len(lengths))).sum()), self._file_bytes
        )

    def percent_cells(self, sheet: str) -> list[tuple[int, int]]:
        """Each one's row and column, from 0."""
        if "xl/styles.xml" not in self._members:
            return []
        styles = self._xml("xl/styles.xml")
        formats = _BUILT_IN_PERCENTS | {
            form.get("numFmtId", "")
            for form in styles.iterfind("{*}numFmts/{*}numFmt")
            if "%" in _LITERAL.sub("", form.get("formatCode", ""))
        }
        percent = [
            str(at)
            for at, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
            if style.get("numFmtId") in formats
        ]
        style = pl.col("xml").str.extract(r"""^[^>]*\ss\s*=\s*["']([0-9]+)""")
        return (
            self._filled_cells(sheet).filter(style.is_in(percent)).select("row", "column").drop_nulls().rows()
        )

    def _filled_cells(self, sheet: str) -> pl.DataFrame:
        xml = self._elements(self._sheets[sheet], _CELL)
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

    def _elements(self, member: str, pattern: str) -> pl.Series:
        """A pattern finds these many times faster than an XML parser would."""
        text = (
            self._archive.read(self._members[member]).decode(errors="replace")
            if member in self._members
            else ""
        )
        return pl.Series([text]).str.extract_all(pattern)[0]

    def _xml(self, member: str) -> Element:
        return fromstring(self._archive.read(self._members[member]))
