"""From a grid to named columns: every row is data, or is counted as empty, or is reported as bad."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import get_args

import numpy as np
import polars as pl

from plainnet.columns.header import figure_columns, find_header, header_at, is_figure, is_word, words_among
from plainnet.columns.inference import figures_in
from plainnet.io.cells import PADDING, trimmed
from plainnet.io.grid import TOP_ROWS, Grid, report_bad_rows
from plainnet.io.names import plain, usable_names
from plainnet.io.notation import DecimalMark
from plainnet.io.options import ReadOptions
from plainnet.support.errors import InputError, notice
from plainnet.support.wording import counted, listed, option

_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|suma|gesamt"
    r"|average|mean|итого|tổng( cộng)?|合计|合計)\W*",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].+[)\]]|[%‰$€£¥]|°[CF]?|[kcmµn]?[gmlLs][²³23]?|\w{1,4}/\w{1,4}[²³]?|k?(W|Wh|Pa|Hz)|lbs?|ft|mph|min|h"
    r"|USD|EUR|GBP|(year|month|day|hour|minute|second)s"
)
_DASHES = re.compile("[-–—]*")
_LAST_ROWS = 5
_MOST_EXTRA_HEADERS = 4

BadRow = tuple[int, str]  # its place in the grid, and what is wrong with it


@dataclass(frozen=True)
class Heading:
    given: list[str]  # a name or "" for each of the grid's columns
    width: int  # the cells that a row should have
    start: int  # the grid's first row of data
    where: str  # in words
    absent: bool  # the file has no names


@dataclass(frozen=True)
class Body:
    cells: pl.DataFrame  # the rows that are data
    empty_rows: int
    bad_rows: dict[str, str]  # each one's place, and what is wrong with it


def tabulate(grid: Grid, options: ReadOptions) -> tuple[pl.DataFrame, str]:
    """The data rows under their names, and a few words on where the names were."""
    heading = find_heading(grid, options)
    body = read_body(grid, heading)
    report_empty_rows(body.empty_rows)
    report_bad_rows(body.bad_rows, options.skip_bad_rows)
    columns = {name: body.cells.to_series(at) for name, at in name_columns(heading, body.cells).items()}
    return pl.DataFrame(columns), heading.where


def find_heading(grid: Grid, options: ReadOptions) -> Heading:
    empty = _empty_rows(grid)
    if empty.all():
        raise InputError("The file is empty.")
    if options.no_header:
        width = int(np.bincount(grid.widths[~empty][:TOP_ROWS]).argmax())
        return Heading([""] * grid.cells.width, width, int(np.argmin(empty)), "no header", absent=True)
    header = find_header(grid) if options.header_row is None else header_at(grid, options.header_row)
    if options.header_row is None and (titles := np.flatnonzero(~empty[:header])).size:
        notice(
            f"The column names are on {grid.place(header)}; {counted(len(titles), grid.line_word)} above "
            f"them ({listed([next(filter(None, grid.rows(int(titles[0]), 1)[0]))])}) passed over. "
            f"{option('header_row')} changes that."
        )
    where = f"header on {grid.place(header)}"
    return Heading(grid.rows(header, 1)[0], int(grid.widths[header]), header + 1, where, absent=False)


def read_body(grid: Grid, heading: Heading, top: bool = True, bottom: bool = True) -> Body:
    """`top` and `bottom` say whether the grid holds those ends of the file."""
    empty, start = _empty_rows(grid), heading.start if top else 0
    keep, gaps, bad = ~empty, 0, dict[int, str]()
    keep[:start] = False
    last = len(keep) - int(np.argmax(keep[::-1])) if keep.any() else start
    inside = slice(start, last if bottom else None)
    if heading.width == 1:  # an empty line is this column's gap, and still gets its prediction
        keep[inside] = True
    else:
        gaps = int(empty[inside].sum())
    if keep.any():
        bad = dict(_ragged_rows(grid, keep, heading.given, heading.width, heading.absent))
        bad |= dict(_headers_and_totals(grid, keep, heading.given, top, bottom))
        keep[list(bad)] = False
    rows = np.flatnonzero(keep)
    unbroken = len(rows) > 0 and rows[-1] - rows[0] == len(rows) - 1
    cells = grid.cells.slice(int(rows[0]), len(rows)) if unbroken else grid.cells.filter(keep)
    return Body(cells, gaps, {grid.place(row): bad[row] for row in sorted(bad)})


def name_columns(heading: Heading, cells: pl.DataFrame) -> dict[str, int]:
    """The position of each column that has a name or a value."""
    given = heading.given
    used = [at for at in range(heading.width) if given[at] or not is_blank(cells.to_series(at)).all()]
    names = [f"column_{n}" for n in range(1, len(used) + 1)] if heading.absent else [given[at] for at in used]
    return dict(zip(usable_names(names), used, strict=True))


def report_empty_rows(count: int, where: str = "") -> None:
    if count:
        notice(f"{counted(count, 'empty row')} passed over{where}.")


def is_blank(cells: pl.Series) -> pl.Series:
    return trimmed(cells).fill_null("") == ""


def _empty_rows(grid: Grid) -> np.ndarray:
    rows = is_blank(grid.cells.to_series(0)).arg_true()
    for column in grid.cells.get_columns()[1:]:
        if rows.is_empty():
            break
        rows = rows.filter(is_blank(column.gather(rows)))
    empty = np.zeros(grid.cells.height, dtype=bool)
    empty[rows.to_numpy()] = True
    return empty


def _ragged_rows(
    grid: Grid, keep: np.ndarray, names: list[str], width: int, no_header: bool
) -> Iterator[BadRow]:
    ragged = keep & (grid.widths != width)
    if not ragged.any():
        return
    # Most rows may have an empty cell too many or too few: after a trailing separator, or where Excel has
    # stopped writing a last column that is empty throughout. No value can have shifted in either case.
    usual = int(np.bincount(grid.widths[keep]).argmax())
    alike = grid.widths == usual
    if width < usual <= grid.cells.width:
        for position in range(width, usual):
            alike &= is_blank(grid.cells.to_series(position)).to_numpy()
        ragged &= ~alike
    elif usual < width:
        lacking = (grid.cells.to_series(position).filter(keep) for position in range(usual, width))
        if (not any(names[usual:]) or (keep & ~ragged).any()) and all(is_blank(c).all() for c in lacking):
            ragged &= ~alike
    rest = "the other rows have" if no_header else "the header has"
    doubt = f" (is {option('separator')} or {option('header_row')} needed?)" * bool(
        2 * ragged.sum() > keep.sum()
    )
    for row in np.flatnonzero(ragged).tolist():
        yield row, f"has {counted(int(grid.widths[row]), 'cell')} where {rest} {width}{doubt}"


def _headers_and_totals(
    grid: Grid, keep: np.ndarray, names: list[str], at_top: bool, at_bottom: bool
) -> Iterator[BadRow]:
    rows = np.flatnonzero(keep)
    top = [[(cell or "").strip(PADDING) for cell in row] for row in grid.cells[rows[:20]].rows()]
    for row in rows[: _extra_headers(top)].tolist() if at_top and any(names) else ():
        yield (
            row,
            f"looks like a second header or a row of units (or is {option('header_row', grid.lines[row])})",
        )
    if grid.cells.width == 1:
        return

    figures = figure_columns(top)
    lead = next((at for at, name in enumerate(names) if name), 0)
    labels = trimmed(grid.cells.to_series(lead))
    for row in (labels.eq_missing(names[lead]) | labels.eq_missing("Subtotal")).arg_true().to_list():
        cells = grid.rows(row, 1)[0] if keep[row] else []
        same = sum(
            bool(name) and plain(name) == plain(cell) for name, cell in zip(names, cells, strict=False)
        )
        if same > 1 and 2 * same > sum(map(bool, names)):
            yield row, "repeats the header"
        elif cells[lead:][:1] == ["Subtotal"] and _only_figures(cells, lead):
            yield row, "looks like a totals row"

    for row in rows[2:][-_LAST_ROWS:].tolist() if at_bottom else ():
        cells = grid.rows(row, 1)[0]
        filled = [at for at, cell in enumerate(cells) if cell]
        alone = len(filled) == 1 and is_word(cells[filled[0]])
        if alone and filled[0] <= lead and (filled[0] in figures or (figures and not keep[row - 1])):
            yield row, f"looks like a note under the table ({listed([cells[filled[0]]])})"
        elif filled and _is_total(grid, rows[rows < row], cells, figures):
            yield row, "looks like a totals row"


def _extra_headers(top: list[list[str]]) -> int:
    """How many of the first rows have words, units or dashes over the figures of the rows below."""
    first_figure = next((at for at, row in enumerate(top) if any(map(is_figure, row))), 0)
    figures = figure_columns(top[max(1, min(first_figure, _MOST_EXTRA_HEADERS)) :])

    def is_heading(row: list[str]) -> bool:
        filled = [row[at] for at in figures if not _DASHES.fullmatch(row[at])]
        words = [cell for cell in filled if is_word(cell)]
        if len(words) >= 2 and 3 * len(words) >= 2 * len(filled):
            return True
        others = (cell for at, cell in enumerate(row) if at not in figures)
        alone = len(row) > 1 and all(map(_DASHES.fullmatch, others))
        return words == filled and (alone or any(map(_UNIT.fullmatch, words)))

    count = len(list(takewhile(is_heading, top))) if figures else 0
    headings = [[row[at] for at in figures] for row in top[:count]]
    recurs = (words_among(row, figures) > 1 or [row[at] for at in figures] in headings for row in top[count:])
    return count if 0 < count <= min(len(top) - 1, _MOST_EXTRA_HEADERS) and not any(recurs) else 0


def _only_figures(cells: list[str], label: int) -> bool:
    return not any(is_word(cell) for at, cell in enumerate(cells) if at != label)


def _is_total(grid: Grid, above: np.ndarray, cells: list[str], figures: list[int]) -> bool:
    """Whether a row's figures sum up those above. A label such as Total lowers the proof that this takes."""
    words = [at for at, cell in enumerate(cells) if is_word(cell)]
    summed = [at for at in figures if cells[at] and at not in words]
    if len(words) > 1 or not summed:
        return False

    def claim_and_column(at: int, rows: np.ndarray, decimal: DecimalMark) -> tuple[float, np.ndarray]:
        column = pl.concat([grid.cells.to_series(at).gather(rows).alias(""), pl.Series([cells[at]])])
        values = figures_in(column, decimal).fill_null(0).to_numpy()
        return values[-1], values[:-1]

    if words and _TOTAL.fullmatch(cells[words[0]]):
        if words[0] in figures:
            return True
        if cells[words[0]] in grid.cells.to_series(words[0]).gather(above):
            return False
        readings = (claim_and_column(at, above, mark) for at in summed for mark in get_args(DecimalMark))
        return any(
            abs(claim) >= 0.98 * abs(values.sum()) > 0 or math.isclose(claim, values.mean(), rel_tol=0.01)
            for claim, values in readings
        )
    # With no label, it takes a blank cell and two sums to rule out chance.
    if len(summed) < 2 or len(above) < 3 or (not words and all(cells[: max(figures)])):
        return False
    for at in summed:
        claim, values = claim_and_column(at, above[:TOP_ROWS], ".")
        if len(above) > TOP_ROWS and abs(claim) > abs(values.sum()):  # only then is the whole column read
            claim, values = claim_and_column(at, above, ".")
        if np.count_nonzero(values) < 3 or not claim or not math.isclose(values.sum(), claim, rel_tol=1e-4):
            return False
    return True
