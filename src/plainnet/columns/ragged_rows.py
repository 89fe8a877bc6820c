"""Rows with too few or too many cells: those that differ only by empty ones, and those that are damaged."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from plainnet.columns.figures import figures_and_words, is_figure, is_word
from plainnet.columns.footnotes import find_footnotes
from plainnet.columns.heading import Heading
from plainnet.io.aligned import SPACINGS
from plainnet.io.grid import BadRow, Grid, Row
from plainnet.support.wording import counted, option

# Excel leaves out the empty cells at the end of 16 rows at a time.
_HABITUAL_ROWS, _HABITUAL_SHARE = 16, 0.05
_POINT_DECIMAL = r"^\s*-?[0-9]*\.[0-9]{1,2}\s*$"
_LEADING_ZERO = re.compile("0[0-9]+")


def writer_drops_cells(heading: Heading, blocks: Iterable[tuple[Grid, bool]]) -> bool:
    """Whether a file has so many short rows that they are a habit and no accident.

    Each of its blocks comes with whether it is the last. Some row must be whole, or nothing shows that the
    names are over the right columns.
    """
    short = whole = 0
    start = heading.start
    for grid, is_last in blocks:
        occupied = start + np.flatnonzero(~grid.empty_rows()[start:])
        if is_last:
            occupied = np.setdiff1d(occupied, find_footnotes(grid, occupied, heading), assume_unique=True)
        is_short = grid.widths[occupied] < heading.row_width
        short += int(np.count_nonzero(is_short))
        whole += int(np.count_nonzero(~is_short))
        start = 0
        if whole and short >= _HABITUAL_ROWS:
            return True
    return whole > 0 and short > max(1, _HABITUAL_SHARE * (short + whole))


def ragged_rows(
    grid: Grid, rows: np.ndarray, heading: Heading, drops_cells: Callable[[], bool]
) -> Iterator[BadRow]:
    """Those of `rows` whose values may be in the wrong columns, or lost.

    `drops_cells` gives `writer_drops_cells` for the whole file. It is called only if that matters.
    """
    widths = grid.widths[rows]
    short, long = rows[widths < heading.row_width], rows[widths > heading.width]
    short = short[~_lack_only_empty_cells(grid, short, heading, drops_cells)]
    long = long[~_add_only_empty_cells(grid, long, heading)]
    ragged = np.union1d(short, long).tolist()
    all_ragged = heading.width not in heading.first_widths
    for row in ragged:
        yield row, _count_of_cells(grid, row, heading) + _likely_cause(grid, row, all_ragged)
    for row in _spilled(grid, np.setdiff1d(rows, ragged, assume_unique=True) if ragged else rows, heading):
        yield (
            row,
            "has values past the last named column, as when decimal commas split numbers in two; "
            "save the file with semicolons or, if that column is real, give it a name",
        )


def _count_of_cells(grid: Grid, row: int, heading: Heading) -> str:
    width = int(grid.widths[row])
    by_header = any(heading.names) and width != heading.width
    expected = f"the header has {heading.width}" if by_header else f"the other rows have {heading.row_width}"
    return f"has {counted(width, 'cell')} where {expected}"


def _likely_cause(grid: Grid, row: int, all_ragged: bool) -> str:
    is_last = row + 1 == len(grid.lines)
    last_line = grid.last_line if is_last else grid.lines[row + 1] - 1
    if last_line > grid.lines[row]:
        return f" (a quote on it closes only on line {last_line})"
    if is_last and grid.ends_within_line and not all_ragged:
        return " (is the file cut short?)"
    return f" (is {option('separator')} or {option('header_row')} needed?)" if all_ragged else ""


def _lack_only_empty_cells(
    grid: Grid, short: np.ndarray, heading: Heading, drops_cells: Callable[[], bool]
) -> np.ndarray:
    """For each short row, whether its cells fit their columns, and there is reason for it to end early."""
    if not len(short) or grid.separator in SPACINGS:  # between spaces, an empty cell leaves no trace
        return np.zeros(len(short), dtype=bool)
    widths = grid.widths[short]
    fit = ~_misplaced(grid, short, heading.records, shift=-1)
    # A row that kept its trailing separator, and is short all the same, has lost a cell further left.
    reason = (widths >= _usually_filled(heading)) & ~_end_empty(grid, short)
    if (fit & ~reason).any() and drops_cells():
        cut_off = grid.ends_within_line & (short == grid.cells.height - 1)
        reason |= ~cut_off | (widths >= min(map(_last_filled, heading.records), default=0))
    return fit & reason


def _usually_filled(heading: Heading) -> int:
    """The count of columns up to the last one that at least half of the rows fill, or else of the names."""
    ends = sorted(map(_last_filled, heading.records))
    lined_up = any(width >= heading.named_width for width in heading.first_widths)
    return ends[len(ends) // 2] if ends and lined_up else heading.named_width


def _last_filled(row: Row) -> int:
    return max(at + 1 for at, cell in enumerate(row) if cell)


def _end_empty(grid: Grid, rows: np.ndarray) -> np.ndarray:
    widths, empty = grid.widths[rows], np.zeros(len(rows), dtype=bool)
    for width in np.unique(widths[widths <= grid.cells.width]).tolist():
        empty[widths == width] = grid.blank(width - 1, rows[widths == width])
    return empty


def _add_only_empty_cells(grid: Grid, long: np.ndarray, heading: Heading) -> np.ndarray:
    """For each row that is longer than the header, whether that is only for a trailing separator."""
    widths = grid.widths[long]
    # Where the last column has gaps, an empty cell past it may be such a gap, pushed along.
    last_is_filled = all(row[heading.named_width - 1] for row in heading.records)
    harmless = widths <= (heading.row_width + 1 if last_is_filled else heading.row_width)
    for column in range(heading.width, grid.cells.width):
        harmless &= grid.blank(column, long)
    return harmless


def _misplaced(grid: Grid, rows: np.ndarray, records: list[Row], shift: int) -> np.ndarray:
    """For each row, whether it shows signs that its values have moved by `shift` columns.

    Those are a word where `records` have only figures, and a figure among the words beside such a column.
    """
    columns = list(zip(*records, strict=True))
    of_figures = [any(map(is_figure, cells)) and not any(map(is_word, cells)) for cells in columns]
    of_words = [any(map(is_word, cells)) and not any(map(is_figure, cells)) for cells in columns]
    misplaced = np.zeros(len(rows), dtype=bool)
    for at in range(len(columns)):
        beside_figures = of_words[at] and 0 <= at - shift < len(columns) and of_figures[at - shift]
        if of_figures[at] or beside_figures:
            figures, words = figures_and_words(grid.cells.to_series(at).gather(rows))
            misplaced |= words if of_figures[at] else figures
    return misplaced


def _spilled(grid: Grid, rows: np.ndarray, heading: Heading) -> list[int]:
    """The rows in which numbers, split at their commas, have pushed values under the header's empty end."""
    spare = heading.named_width
    if grid.separator != "," or spare == heading.width or _is_unnamed_column(heading):
        return []
    rows = rows[~grid.blank(spare, rows)]
    if not len(rows):
        return []
    cells = grid.cells[rows]
    has_points = cells.select(pl.any_horizontal(pl.all().str.contains(_POINT_DECIMAL).fill_null(False)))
    is_split = (
        pl.nth(at).str.contains(r"[0-9]$") & pl.nth(at + 1).str.contains("^[0-9]") for at in range(spare)
    )
    has_split = cells.select(pl.any_horizontal(is_split).fill_null(False))
    figures, _ = figures_and_words(cells.to_series(spare))
    # A word there may be a remark, unless the rest of its row has moved too.
    moved = figures | _misplaced(grid, rows, [row for row in heading.records if not row[spare]], shift=1)
    return rows[moved & has_split.to_series().to_numpy() & ~has_points.to_series().to_numpy()].tolist()


def _is_unnamed_column(heading: Heading) -> bool:
    """Whether the header ends in one blank name, over a column that is as full and plain as any other."""
    cells = [row[heading.named_width] for row in heading.records]
    return (
        heading.width == heading.named_width + 1 and all(cells) and not any(map(_LEADING_ZERO.match, cells))
    )
