"""Rows that sum up the rows above them."""

import math
import re
from collections.abc import Iterator
from typing import get_args

import numpy as np
import polars as pl

from plainnet.columns.figures import is_word
from plainnet.columns.heading import Heading
from plainnet.columns.inference import figures_in
from plainnet.io.grid import TOP_ROWS, BadRow, Grid, Row
from plainnet.io.notation import DecimalMark

_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|suma|gesamt"
    r"|average|mean|итого|tổng( cộng)?|合计|合計)\W*",
    re.IGNORECASE,
)
_MOST_TOTALS = 5
_FAULT = "looks like a totals row"


def subtotals(grid: Grid, keep: np.ndarray, heading: Heading) -> Iterator[BadRow]:
    """The rows of figures that are labelled Subtotal, among those that `keep` marks."""
    labelled = grid.trimmed(heading.lead).eq_missing("Subtotal")
    for row in np.flatnonzero(labelled.to_numpy() & keep).tolist():
        if sum(map(is_word, grid.row(row))) == 1:
            yield row, _FAULT


def totals(grid: Grid, rows: np.ndarray, heading: Heading) -> Iterator[BadRow]:
    """Those of the body's last `rows` that hold its sums or means."""
    for row in rows[2:][-_MOST_TOTALS:].tolist():
        if _is_total(grid, rows[rows < row], grid.row(row), heading.figures):
            yield row, _FAULT


def _is_total(grid: Grid, above: np.ndarray, cells: Row, figures: list[int]) -> bool:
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
