"""What calamine does not tell of a workbook: how large a sheet will be, and which cells show a percent."""

import io
import re
import zipfile
from typing import TYPE_CHECKING, Protocol
from xml.etree.ElementTree import Element, fromstring

import polars as pl

from plainnet.io.limits import check_unpacked_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

Place = tuple[int, int]  # a cell's row and column, from 0

PROTECTED = "The workbook is protected by a password. Open it, and save a copy with none."

_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].')


class WorkbookParts(Protocol):
    """Each kind of workbook has a class for these."""

    def load_sheet(self, book: "CalamineWorkbook", name: str) -> "CalamineSheet":
        """The sheet, if it is within the limits."""

    def percent_cells(self, sheet: "CalamineSheet") -> list[Place]:
        """The cells that are formatted as percents."""

    def merged_cells(self, sheet: "CalamineSheet") -> list[tuple[Place, Place]]:
        """The first and last cell of each merged range."""


class Archive:
    """The XML files in a zipped workbook, named in lower case."""

    def __init__(self, data: bytes) -> None:
        self.packed_bytes = len(data)
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members = {name.lower().replace("\\", "/"): name for name in self._zip.namelist()}
        check_unpacked_size(sum(member.file_size for member in self._zip.infolist()), len(data))

    def __contains__(self, member: str) -> bool:
        return member in self._members

    def tree(self, member: str) -> Element:
        return fromstring(self._zip.read(self._members[member]))

    def find_all(self, member: str, pattern: str) -> pl.Series:
        """Its text that matches, or none if it is absent. This is many times faster than an XML parser."""
        text = self._zip.read(self._members[member]).decode(errors="replace") if member in self else ""
        return pl.Series([text]).str.extract_all(pattern)[0]


def is_percent_format(code: str) -> bool:
    """Whether one of Excel's number formats multiplies by 100. A sign in quotes does not."""
    return "%" in _LITERAL.sub("", code)
