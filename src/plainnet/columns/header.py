"""Finding the row that names the columns."""

import re
from itertools import pairwise

import numpy as np

from plainnet.columns.figures import figure_columns, has_figure, is_figure, is_word, words_among
from plainnet.io.grid import Grid, Row
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import listed, option

_NAME_LIKE = re.compile(r"\d+[A-Za-z]+")  # 1st, 3D, 24h
_MOST_TITLE_ROWS = 30
_MOST_DETAILS = 4  # lines such as "Rows,120" that may come above the names


def header_at(grid: Grid, line: int) -> int:
    found = np.flatnonzero(grid.lines == line)
    require(len(found), f"{option('header_row', line)}: no row starts on that {grid.line_word}.")
    require(any(grid.row(int(found[0]))), f"{option('header_row', line)}: that {grid.line_word} is empty.")
    return int(found[0])


def find_header(grid: Grid) -> int:
    """The first row that spans the table, unless a better row of names follows before the data starts."""
    rows = grid.rows(0, grid.top_count)
    occupied = [at for at, row in enumerate(rows) if any(row)]
    require(
        occupied,
        f"The first {len(rows)} {grid.line_word}s are empty. Name the header with {option('header_row')}.",
    )
    wide = [row for row in rows if _filled(row) > 1]
    if not wide:
        return occupied[0]
    body = wide[len(wide) // 2 :]
    figures = figure_columns(body)
    in_use = [at for at, column in enumerate(zip(*body, strict=True)) if any(column)]
    first = next(at for at in occupied if _spans(rows[at], in_use) or rows[at] is body[0])
    header = _later_names(rows, first, figures, len(in_use)) or first
    names = [rows[header][at] for at in figures if rows[header][at]]
    if not any(map(is_figure, names)) or any(_NAME_LIKE.fullmatch(name) or is_word(name) for name in names):
        return header
    if grid.cells.height > header + 1 and _are_numbered(names):
        warn(
            f"{listed(names)} are taken as column names. If they are data, pass {option('no_header', True)}."
        )
        return header
    # Too few names, as over numbers that are split at their decimal commas. The rows are then at fault.
    if header and sum(map(is_word, rows[header - 1])) > 1:
        return header - 1
    raise InputError(
        f"{grid.place(header).capitalize()} looks like data ({listed(names, 3)}), not column names. Pass "
        f"{option('no_header', True)} if the file has none, or "
        f"{option('header_row', grid.lines[header])} if these are the names."
    )


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _spans(row: Row, in_use: list[int]) -> bool:
    """Whether it fills most of the table's columns, or all but the first, as pandas does over an index."""
    return 2 * _filled(row) > len(in_use) or (not row[in_use[0]] and all(row[at] for at in in_use[1:]))


def _later_names(rows: list[Row], first: int, figures: list[int], columns: int) -> int | None:
    """Lines such as "Exported by,Ann" can span a narrow table. Its names then follow, fuller or set apart."""

    def is_wordy(row: Row) -> bool:
        return 2 * words_among(row, figures) > len(figures)

    is_data = [has_figure(row, figures) if figures else _filled(row) > 1 for row in rows]
    for at in range(first + 1, min(len(rows), _MOST_TITLE_ROWS)):
        row = rows[at]
        data_above, data_below = sum(is_data[first + 1 : at]), sum(is_data[at + 1 :])
        if row == rows[first] or not data_below or data_above > min(data_below, _MOST_DETAILS):
            break
        fuller = all(_filled(earlier) < _filled(row) for earlier in rows[first:at])
        set_apart = not any(rows[at - 1])
        if figures:
            numbered = _are_numbered([row[position] for position in figures]) and not is_wordy(rows[first])
            better = (is_wordy(row) or numbered) and (fuller or set_apart)
        else:  # in a table of words, any row could be names
            better = fuller and set_apart
        if better and _filled(row) >= columns:
            return at
        if _filled(row) > 2 and has_figure(row, figures):
            break
    return None


def _are_numbered(names: list[str]) -> bool:
    """Whether they count up by one, as 0, 1 or 2021, 2022 or 7, 8, 9 do."""
    if len(names) < 2 or not all(name.isdecimal() for name in names):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(names)}
    return steps == {1} and (len(names) > 2 or names[0] == "0" or len(names[0]) == 4)
