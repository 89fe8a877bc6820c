"""Finding the row that names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from plainnet.io.cells import GAPS
from plainnet.io.grid import TOP_ROWS, Grid
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import listed, option

# Loosely, a number or a date. It only has to tell such a cell from a column's name.
_FIGURE = re.compile(r"[^\w]{0,3}\d[\d\s.,:/'’+\-TZeE]*(\D{0,4})|[^\w]{0,3}\.\d+")
_NAME_LIKE = re.compile(r"^\d+[A-Za-z]+$")  # 1st, 3D, 24h
_MOST_TITLE_ROWS = 30

Row = Sequence[str]


def figure_columns(rows: Sequence[Row]) -> list[int]:
    """The positions of the columns that mostly hold numbers or dates."""
    positions = []
    for position, column in enumerate(zip(*rows, strict=True)):
        filled = [cell for cell in column if cell.lower() not in GAPS]
        if 2 * sum(map(is_figure, filled)) > len(filled):
            positions.append(position)
    return positions


def is_figure(cell: str) -> bool:
    return len(cell) < 50 and _FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.lower() not in GAPS and not is_figure(cell)


def words_among(row: Row, positions: Sequence[int]) -> int:
    return sum(is_word(row[position]) for position in positions)


def header_at(grid: Grid, line: int) -> int:
    found = np.flatnonzero(grid.lines == line)
    require(len(found), f"{option('header_row', line)}: no row starts on that {grid.line_word}.")
    require(
        any(grid.rows(int(found[0]), 1)[0]), f"{option('header_row', line)}: that {grid.line_word} is empty."
    )
    return int(found[0])


def find_header(grid: Grid) -> int:
    """The first row that spans the table, unless a fuller row of words follows before the data starts."""
    rows = grid.rows(0, max(10, min(TOP_ROWS, 50_000 // grid.cells.width)))
    filled = [sum(map(bool, row)) for row in rows]
    occupied = [at for at, count in enumerate(filled) if count]
    require(
        occupied,
        f"The first {len(rows)} {grid.line_word}s are empty. Name the header with {option('header_row')}.",
    )
    if max(filled) == 1:
        return occupied[0]
    wide = [at for at in occupied if filled[at] > 1]
    body = wide[len(wide) // 2 :]
    figures = figure_columns([rows[at] for at in body])
    in_use = sum(map(any, zip(*(rows[at] for at in body), strict=True)))
    usual_width = Counter(grid.widths[body].tolist()).most_common(1)[0][0]

    def wordy(at: int) -> bool:
        return 2 * words_among(rows[at], figures) > len(figures) or (not figures and filled[at] >= in_use)

    spanning = [at for at in wide if 2 * filled[at] > in_use] or wide
    # A single name can be a header too, as in the ",value" that pandas writes over an index.
    first = occupied[0]
    if in_use == 2 and not rows[first][0] and grid.widths[first] == 2 and is_word(rows[first][1]) and figures:
        return first
    header = next((at for at in spanning if wordy(at) or grid.widths[at] >= usual_width), spanning[0])
    above = header - 1
    if figures and not wordy(header) and above >= 0 and 1 < filled[above] == usual_width - 1:
        header = above if not any(map(is_figure, rows[above])) else header  # one name short: rows are ragged
    # Lines such as "Exported by, Ann" can span a narrow table. The names then follow, wider or set apart.
    for later in range(header + 1, min(len(rows), _MOST_TITLE_ROWS)):
        if rows[later] == rows[header] or (filled[later] > 2 and _is_data(rows[later], figures)):
            break
        if (
            wordy(header)
            and filled[header] >= in_use
            and _is_data(rows[later], figures)
            and later > header + 3
        ):
            break
        wider = all(filled[at] < filled[later] for at in range(header, later))
        set_apart = filled[later - 1] == 0
        if wordy(later) and filled[later] >= in_use and wider + set_apart >= (1 if figures else 2):
            header = later
            break
    _check_is_header(grid, header, rows[header], figures)
    return header


def _is_data(row: Row, figures: Sequence[int]) -> bool:
    return any(is_figure(row[position]) for position in figures)


def _check_is_header(grid: Grid, header: int, row: Row, figures: Sequence[int]) -> None:
    names = [row[position] for position in figures if row[position]]
    if (
        not names
        or any(_NAME_LIKE.search(name) or is_word(name) for name in names)
        or not any(map(is_figure, names))
    ):
        return
    if grid.cells.height > header + 1 and all(name.isdecimal() for name in names) and len(names) > 1:
        steps = {int(after) - int(before) for before, after in pairwise(names)}
        if steps == {1} and (
            len(names) > 2 or names[0] == "0" or len(names[0]) == 4
        ):  # 0, 1, 2 or 2021, 2022, 2023
            warn(
                f"{listed(names)} are taken as column names. "
                f"If they are data, pass {option('no_header', True)}."
            )
            return
    raise InputError(
        f"{grid.place(header).capitalize()} looks like data ({listed(names, 3)}), not column names. Pass "
        f"{option('no_header', True)} if the file has none, or "
        f"{option('header_row', grid.lines[header])} if these are the names."
    )
