"""A file's cells before anything is known of their meaning."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from plainnet.io.cells import PADDING
from plainnet.support.errors import InputError, warn
from plainnet.support.wording import counted, option

TOP_ROWS = 100  # the header is looked for among these


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # text; null for an empty cell
    lines: np.ndarray  # (rows,): where each row starts, counted from 1 as an editor or a spreadsheet does
    widths: np.ndarray  # (rows,): how many cells each row had, which may be more than `cells` holds
    line_word: str = "line"
    separator: str = ""  # of a text file

    def rows(self, start: int, count: int) -> list[list[str]]:
        return [
            [(cell or "").strip(PADDING) for cell in row] for row in self.cells.slice(start, count).rows()
        ]

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"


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
