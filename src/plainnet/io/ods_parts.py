"""The `WorkbookParts` of an OpenDocument spreadsheet."""

from typing import TYPE_CHECKING

import polars as pl

from plainnet.io.limits import check_table_size, check_unpacked_size
from plainnet.io.workbook_parts import Archive, Place

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ATTRIBUTES = r"""(\s([^>"'/]|"[^"]*"|'[^']*')*)?"""
_CELL = "table:(covered-)?table-cell"
# The tag that opens a sheet or a row, or a whole cell.
_ELEMENT = rf"<table:table(-row)?{_ATTRIBUTES}/?>|<{_CELL}{_ATTRIBUTES}(/>|>(?s:.*?)</{_CELL}\s*>)"
_COUNT = r"""\s*=\s*["']\+?([0-9]+)"""
_RUN_OF_SPACES = rf"text:c{_COUNT}"


class OdsParts:
    """Calamine expands every sheet as it opens the file, so all are measured first."""

    def __init__(self, archive: Archive) -> None:
        self._cells = _filled_cells(archive.find_all("content.xml", _ELEMENT))
        self._names: list[str] = []
        self._check_size(archive.packed_bytes)

    def load_sheet(self, book: "CalamineWorkbook", name: str) -> "CalamineSheet":
        self._names = book.sheet_names
        return book.get_sheet_by_name(name, load_merged_cells=False)

    def percent_cells(self, sheet: "CalamineSheet") -> list[Place]:
        runs = self._cells_of(sheet).filter("percent").select("row", "rows", "column", "columns")
        return [
            (row, column)
            for top, height, left, width in runs.cast(pl.Int64).rows()
            for row in range(top, top + height)
            for column in range(left, left + width)
        ]

    def merged_cells(self, sheet: "CalamineSheet") -> list[tuple[Place, Place]]:
        merged = self._cells_of(sheet).filter(pl.col("rows_spanned") > 1)
        starts = merged.select("row", "column", "rows_spanned").rows()
        return [((int(top), int(left)), (int(top + rows) - 1, int(left))) for top, left, rows in starts]

    def _cells_of(self, sheet: "CalamineSheet") -> pl.DataFrame:
        return self._cells.filter(pl.col("sheet") == self._names.index(sheet.name))

    def _check_size(self, packed_bytes: int) -> None:
        """A cell or a row may be declared once and repeated any number of times."""
        extents = self._cells.group_by("sheet", maintain_order=True).agg(
            height=(pl.col("row") + pl.col("rows")).max(), width=(pl.col("column") + pl.col("columns")).max()
        )
        sizes = [(int(height), int(width)) for height, width in extents.select("height", "width").rows()]
        for height, width in sizes:
            check_table_size(height, width, packed_bytes)
        if len(sizes) > 1:  # together, as if they were stacked
            widest = max(width for _, width in sizes)
            check_table_size(sum(height * width for height, width in sizes) // widest, widest, packed_bytes)
        text_bytes = self._cells.select((pl.col("text_bytes") * pl.col("rows") * pl.col("columns")).sum())
        check_unpacked_size(int(text_bytes.item()), packed_bytes)


def _filled_cells(elements: pl.Series) -> pl.DataFrame:
    """For each cell with a value: its sheet, its first row and column, and how many of each it fills."""
    xml = pl.col("xml")
    is_sheet, is_row = xml.str.contains(r"^<table:table[\s/>]"), xml.str.starts_with("<table:table-row")

    def declared(attribute: str) -> pl.Expr:
        return _count(xml.str.extract(rf"table:{attribute}{_COUNT}")).fill_null(1)

    def place(size: str, within: str) -> pl.Expr:
        return (pl.col(size).cum_sum() - pl.col(size)).over(within)

    spaces = xml.str.extract_all(_RUN_OF_SPACES).list.eval(_count(pl.element().str.extract(_RUN_OF_SPACES)))
    text = xml.str.replace_all(r"""<[^>]*office:string-value\s*=|<[^>]*>""", "")
    return (
        elements.to_frame("xml")
        .lazy()
        .with_columns(
            sheet=is_sheet.cum_sum().cast(pl.Int64) - 1,
            row_element=(is_sheet | is_row).cum_sum(),
            rows=pl.when(is_row).then(declared("number-rows-repeated")).otherwise(0),
            columns=pl.when(is_sheet | is_row).then(0).otherwise(declared("number-columns-repeated")),
        )
        .with_columns(row=place("rows", within="sheet"), column=place("columns", within="row_element"))
        .with_columns(pl.col("row", "rows").first().over("row_element"))
        .filter(pl.col("columns") > 0, xml.str.contains(r"office:([a-z]+-)?value|table:formula"))
        .select(
            *("sheet", "row", "rows", "column", "columns"),
            rows_spanned=declared("number-rows-spanned"),
            percent=xml.str.contains(r"""office:value-type\s*=\s*["']percentage"""),
            text_bytes=text.str.len_bytes() + spaces.list.sum(),
        )
        .collect()
    )


def _count(digits: pl.Expr) -> pl.Expr:
    """As floats, since a product of declared counts can overflow any whole number."""
    return digits.cast(pl.Float64).clip(0, 1e15)
