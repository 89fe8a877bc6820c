"""A file's cells before anything is known of their meaning."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.data.cells import PADDING

TOP_ROWS = 100  # the header is looked for among these


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # text; null for an empty cell
    lines: np.ndarray  # (rows,): where each row starts, counted from 1 as an editor or a spreadsheet does
    widths: np.ndarray  # (rows,): how many cells each row had, which may be more than `cells` holds
    line_word: str = "line"

    def rows(self, start: int, count: int) -> list[list[str]]:
        return [
            [(cell or "").strip(PADDING) for cell in row] for row in self.cells.slice(start, count).rows()
        ]

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"
