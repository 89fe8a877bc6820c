"""A file's cells before anything is known of their meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import polars as pl

from plainnet.io.cells import PADDING, trimmed
from plainnet.io.notation import Notation
from plainnet.support.errors import InputError, warn
from plainnet.support.wording import counted, option

TOP_ROWS = 100  # the header is looked for among these, and they show what a row looks like
LAST_ROWS = 50  # footnotes are looked for among these

Row = list[str]  # trimmed cells, with "" for an empty one
BadRow = tuple[int, str]  # its place in the grid, and what is wrong with it


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # text; null for an empty cell
    lines: np.ndarray  # (rows,): where each row starts, counted from 1 as an editor or a spreadsheet does
    widths: np.ndarray  # (rows,): how many cells each row had, which may be more than `cells` holds
    line_word: str = "line"
    separator: str = ""  # of a text file
    damaged: Mapping[int, str] = field(default_factory=dict)  # rows that the reader found fault with
    last_line: int = 0  # of a text file, on which its last row ends
    ends_within_line: bool = False  # as a file that was cut off does
    notations: Mapping[int, Notation] = field(default_factory=dict)  # what the file declares, by column
    _trimmed: dict[int, pl.Series] = field(default_factory=dict, init=False, repr=False)

    @property
    def top_count(self) -> int:
        """How many of the first rows are studied cell by cell: `TOP_ROWS`, or fewer if they are very wide."""
        return max(10, min(TOP_ROWS, 50_000 // self.cells.width))

    def rows(self, start: int, count: int) -> list[Row]:
        return [
            [(cell or "").strip(PADDING) for cell in row] for row in self.cells.slice(start, count).rows()
        ]

    def row(self, at: int) -> Row:
        return self.rows(at, 1)[0]

    def trimmed(self, column: int) -> pl.Series:
        """A column without its padding. Several checks read the first, so it is kept."""
        if column not in self._trimmed:
            self._trimmed[column] = trimmed(self.cells.to_series(column))
        return self._trimmed[column]

    def blank(self, column: int, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, whether its cell in this column is empty."""
        return is_blank(self.cells.to_series(column).gather(rows)).to_numpy()

    def empty_rows(self) -> np.ndarray:
        """For each row, whether all its cells are empty."""
        rows = (self.trimmed(0).fill_null("") == "").arg_true().to_numpy()
        for column in range(1, self.cells.width):
            if not len(rows):
                break
            rows = rows[self.blank(column, rows)]
        empty = np.zeros(self.cells.height, dtype=bool)
        empty[rows] = True
        return empty

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"


def is_blank(cells: pl.Series) -> pl.Series:
    return trimmed(cells).fill_null("") == ""


def report_bad_rows(bad: Mapping[str, str], skip: bool, count: int | None = None) -> None:
    """Stop at rows that are not data or, if told to, count them out. Give `count` if `bad` is only some."""
    if not (count := count or len(bad)):
        return
    shown = [f"{place} {problem}" for place, problem in islice(bad.items(), 5)]
    listing = "".join(f"\n  {line}" for line in shown) + ("\n  ..." if count > len(shown) else "")
    if skip:
        warn(f"{counted(count, 'bad row')} skipped:{listing}")
        return
    raise InputError(
        f"{counted(count, 'row')} cannot be read as data:{listing}\n"
        f"Correct the file, or pass {option('skip_bad_rows', True)} "
        f"to leave {'it' if count == 1 else 'them'} out."
    )
