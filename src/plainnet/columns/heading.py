"""What the top of a file says of its table: the names, and what a row of data looks like."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainnet.columns.figures import figure_columns, has_figure
from plainnet.columns.header import find_header, header_at
from plainnet.io.grid import Grid, Row
from plainnet.io.options import ReadOptions
from plainnet.support.errors import notice, require
from plainnet.support.wording import counted, listed, option

_MOST_ROWS_FOR_FIGURES = 20


@dataclass(frozen=True)
class Heading:
    """Each row is judged by this, so that a file reads the same whole or in blocks."""

    names: Row  # one for each of the grid's columns; all are empty if the file has no header
    width: int  # the header's count of cells, or else the usual row's
    start: int  # the grid's first row of data
    where: str  # in words
    first_rows: list[Row]  # those under the header that are not empty
    first_widths: list[int]  # their counts of cells
    padded: bool  # whether a space follows each separator

    @cached_property
    def named_width(self) -> int:
        """The count of columns up to the last that has a name."""
        return max((at + 1 for at, name in enumerate(self.names) if name), default=self.width)

    @cached_property
    def row_width(self) -> int:
        """The cells that a whole row has: one for each name, and any that most rows have beyond those."""
        whole = Counter(width for width in self.first_widths if width >= self.named_width)
        return whole.most_common(1)[0][0] if whole else self.named_width

    @cached_property
    def lead(self) -> int:
        """The first column that has a name."""
        return next((at for at, name in enumerate(self.names) if name), 0)

    @cached_property
    def figures(self) -> list[int]:
        """The columns of numbers or dates. The later rows of a short file may be notes, and do not count."""
        count = min(_MOST_ROWS_FOR_FIGURES, 1 + len(self.first_rows) // 2)
        return figure_columns(self.first_rows[:count])

    @cached_property
    def records(self) -> list[Row]:
        """The first rows that are surely data."""
        if figures := [at for at in self.figures if at != self.lead] or self.figures:
            return [row for row in self.first_rows if has_figure(row, figures)]
        widths = zip(self.first_rows, self.first_widths, strict=True)
        return [row for row, width in widths if width == self.row_width and sum(map(bool, row)) > 1]


def find_heading(grid: Grid, options: ReadOptions) -> Heading:
    occupied = np.flatnonzero(~grid.empty_rows())
    require(len(occupied), "The file is empty.")
    if options.no_header:
        start, where, names = int(occupied[0]), "no header", [""] * grid.cells.width
        width = int(np.bincount(grid.widths[occupied[: grid.top_count]]).argmax())
    else:
        header = find_header(grid) if options.header_row is None else header_at(grid, options.header_row)
        if options.header_row is None:
            _report_titles(grid, occupied[occupied < header], header)
        start, where, names = header + 1, f"header on {grid.place(header)}", grid.row(header)
        width = int(grid.widths[header])
    end = grid.top_count + (options.header_row or 0)
    first = [at for at in occupied[:end].tolist() if start <= at < end]
    rows = grid.rows(0, end)
    padded = bool(first) and any((cell or "").startswith(" ") for cell in grid.cells.row(first[0])[1:2])
    return Heading(
        names, width, start, where, [rows[at] for at in first], grid.widths[first].tolist(), padded
    )


def _report_titles(grid: Grid, titles: np.ndarray, header: int) -> None:
    if len(titles):
        title = next(filter(None, grid.row(int(titles[0]))))
        notice(
            f"The column names are on {grid.place(header)}; {counted(len(titles), grid.line_word)} above "
            f"them ({listed([title])}) passed over. {option('header_row')} changes that."
        )
