"""Figures and words: the rough reading of cells that tells data from the names and notes around it."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from plainnet.io.cells import GAPS, trimmed
from plainnet.io.grid import Row

# Loosely, a number or a date. It only has to tell such a cell from a column's name.
_FIGURE = re.compile(r"[^\w]{0,3}\d[\d\s.,:/'’+\-TZeE]*(\D{0,4})|[^\w]{0,3}\.\d+")
_LONGEST_FIGURE = 49


def is_figure(cell: str) -> bool:
    return len(cell) <= _LONGEST_FIGURE and _FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.lower() not in GAPS and not is_figure(cell)


def figures_and_words(cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """`is_figure` and `is_word` for each cell of a long column."""
    cells = trimmed(cells).fill_null("")
    figures = cells.str.contains(f"^(?:{_FIGURE.pattern})$") & (cells.str.len_chars() <= _LONGEST_FIGURE)
    words = ~figures & ~cells.str.to_lowercase().is_in(list(GAPS))
    return figures.to_numpy(), words.to_numpy()


def figure_columns(rows: Sequence[Row]) -> list[int]:
    """The positions of the columns that mostly hold numbers or dates."""
    positions = []
    for position, column in enumerate(zip(*rows, strict=True)):
        filled = [cell for cell in column if cell.lower() not in GAPS]
        if 2 * sum(map(is_figure, filled)) > len(filled):
            positions.append(position)
    return positions


def has_figure(row: Row, positions: Sequence[int]) -> bool:
    return any(is_figure(row[position]) for position in positions)


def words_among(row: Row, positions: Sequence[int]) -> int:
    return sum(is_word(row[position]) for position in positions)
