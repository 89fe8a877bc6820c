"""Rows of names or units that are not the header: those right under it, and its repeats further down."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from plainnet.columns.figures import figure_columns, is_figure, is_word, words_among
from plainnet.columns.heading import Heading
from plainnet.io.grid import BadRow, Grid, Row
from plainnet.io.names import plain
from plainnet.support.wording import option

_UNIT = re.compile(
    r"[(\[].+[)\]]|[%‰$€£¥]|°[CF]?|[kcmµn]?[gmlLs][²³23]?|\w{1,4}/\w{1,4}[²³]?|k?(W|Wh|Pa|Hz)|lbs?|ft|mph|min|h"
    r"|USD|EUR|GBP|(year|month|day|hour|minute|second)s"
)
_DASHES = re.compile("[-–—]*")
_MOST_EXTRA_HEADERS = 4
_ROWS_COMPARED = 20


def second_headers(grid: Grid, rows: np.ndarray, heading: Heading) -> Iterator[BadRow]:
    """Those of the body's first `rows` that hold more names, or units."""
    if any(heading.names):
        for row in rows[: _count_headings(heading.first_rows[: min(len(rows), _ROWS_COMPARED)])].tolist():
            names_there = option("header_row", grid.lines[row])
            yield row, f"looks like a second header or a row of units (or is {names_there})"


def repeated_headers(grid: Grid, keep: np.ndarray, heading: Heading) -> Iterator[BadRow]:
    """The rows that repeat most of the names, among those that `keep` marks."""
    names = {at: plain(name) for at, name in enumerate(heading.names) if name}
    if len(names) < 2:
        return
    alike = grid.trimmed(heading.lead).eq_missing(heading.names[heading.lead])
    for row in np.flatnonzero(alike.to_numpy() & keep).tolist():
        cells = grid.row(row)
        if 2 * sum(plain(cells[at]) == name for at, name in names.items()) > len(names):
            yield row, "repeats the header"


def _count_headings(top: list[Row]) -> int:
    """How many of the first rows have words, units or dashes over the figures of the rows below."""
    first_figure = next((at for at, row in enumerate(top) if any(map(is_figure, row))), 0)
    figures = figure_columns(top[max(1, min(first_figure, _MOST_EXTRA_HEADERS)) :])

    def is_heading(row: Row) -> bool:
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
