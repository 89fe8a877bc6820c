"""The `WorkbookParts` of an Excel 97 file."""

import io
from typing import TYPE_CHECKING

from plainnet.io.limits import check_table_size
from plainnet.io.workbook_parts import PROTECTED, Place, is_percent_format
from plainnet.support.errors import InputError, require

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


# A protected XLSX file is kept in the old kind of container, under this name.
_ENCRYPTED_PART = "EncryptedPackage".encode("utf-16-le")


class XlsParts:
    """xlrd knows the cells' formats. It is much slower than calamine, so reads a sheet only for percents."""

    def __init__(self, data: bytes) -> None:
        import xlrd

        require(_ENCRYPTED_PART not in data, PROTECTED)
        self._file_bytes = len(data)
        try:
            self._book = xlrd.open_workbook(
                file_contents=data,
                logfile=io.StringIO(),
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
                ignore_workbook_corruption=True,  # a flaw in the container, which Excel reads past
            )
        except Exception as error:  # damage is reported under many types
            damaged = f"The workbook is damaged or cut short: {error}"
            raise InputError(PROTECTED if "encrypted" in str(error) else damaged) from error

    def load_sheet(self, book: "CalamineWorkbook", name: str) -> "CalamineSheet":
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        check_table_size(sheet.total_height + 1, sheet.total_width + 1, self._file_bytes)
        return sheet

    def percent_cells(self, sheet: "CalamineSheet") -> list[Place]:
        formats = {
            key for key, form in self._book.format_map.items() if is_percent_format(form.format_str or "")
        }
        cell_styles = [style for style in self._book.xf_list if not style.is_style]
        percent_styles = {style.xf_index for style in cell_styles if style.format_key in formats}
        if not percent_styles:
            return []
        return [
            (row, column)
            for row, cells in enumerate(self._book.sheet_by_name(sheet.name).get_rows())
            for column, cell in enumerate(cells)
            if cell.xf_index in percent_styles
        ]

    def merged_cells(self, sheet: "CalamineSheet") -> list[tuple[Place, Place]]:
        return sheet.merged_cell_ranges
