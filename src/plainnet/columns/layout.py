"""From a grid to named columns: every row is data, or is counted as passed over, or is reported as bad."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import polars as pl

from plainnet.columns.extra_headers import repeated_headers, second_headers
from plainnet.columns.footnotes import find_footnotes
from plainnet.columns.heading import Heading, find_heading
from plainnet.columns.ragged_rows import ragged_rows, writer_drops_cells
from plainnet.columns.totals import subtotals, totals
from plainnet.io.frames import Frame, from_table
from plainnet.io.grid import Grid, is_blank, report_bad_rows
from plainnet.io.names import usable_names
from plainnet.io.options import ReadOptions
from plainnet.support.errors import notice
from plainnet.support.wording import counted, listed

_MOST_BAD_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Oddities:
    """What was no plain row of data, in a file or in some of its blocks."""

    empty_rows: int = 0
    short_rows: int = 0  # which were read
    bad_count: int = 0
    bad_rows: dict[str, str] = field(default_factory=dict)  # the first few: each one's place, and its fault
    notes: tuple[str, ...] = ()  # how each starts

    def __add__(self, later: "Oddities") -> "Oddities":
        return Oddities(
            self.empty_rows + later.empty_rows,
            self.short_rows + later.short_rows,
            self.bad_count + later.bad_count,
            dict(islice((self.bad_rows | later.bad_rows).items(), _MOST_BAD_ROWS_SHOWN)),
            self.notes + later.notes,
        )

    def report(self, skip_bad_rows: bool, file: str = "") -> None:
        """Tell the user, and stop at bad rows unless they are to be skipped. `file` is one of several."""
        where = f" in {file}" if file else ""
        if self.empty_rows:
            notice(f"{counted(self.empty_rows, 'empty row')} passed over{where}.")
        if self.short_rows:
            notice(f"{counted(self.short_rows, 'short row')}{where} filled up with gaps at the end.")
        if self.notes:
            count = counted(len(self.notes), "line")
            notice(f"{count} of notes under the table{where} passed over: {listed(self.notes, 3)}.")
        bad_rows = {f"{file} {place}".lstrip(): fault for place, fault in self.bad_rows.items()}
        report_bad_rows(bad_rows, skip_bad_rows, self.bad_count)


@dataclass(frozen=True)
class Body:
    cells: pl.DataFrame  # the rows that are data
    oddities: Oddities


def tabulate(grid: Grid, options: ReadOptions) -> tuple[Frame, str]:
    """The data rows under their names, and a few words on where the names were."""
    heading = find_heading(grid, options)
    body = read_body(grid, heading, lambda: writer_drops_cells(heading, [(grid, True)]))
    body.oddities.report(options.skip_bad_rows)
    places = name_columns(heading, body.cells)
    table = pl.DataFrame({name: body.cells.to_series(at) for name, at in places.items()})
    notations = {name: grid.notations[at] for name, at in places.items() if at in grid.notations}
    return replace(from_table(table), notations=notations), heading.where


def read_body(
    grid: Grid, heading: Heading, drops_cells: Callable[[], bool], top: bool = True, bottom: bool = True
) -> Body:
    """The grid's rows of data, and what else it held.

    `top` and `bottom` say whether it holds those ends of the file. For `drops_cells`, see `ragged_rows`.
    """
    empty, start = grid.empty_rows(), heading.start if top else 0
    keep = ~empty
    keep[:start] = False
    rows = np.flatnonzero(keep)
    notes = find_footnotes(grid, rows, heading) if bottom else rows[:0]
    keep[notes] = False
    rows = rows[: len(rows) - len(notes)]

    # Where a row has two faults, the later one here says more.
    bad = dict(ragged_rows(grid, rows, heading, drops_cells))
    if top:
        bad.update(second_headers(grid, rows, heading))
    if heading.width > 1:
        bad.update(repeated_headers(grid, keep, heading))
        bad.update(subtotals(grid, keep, heading))
        if bottom:
            bad.update(totals(grid, rows, heading))
    bad.update(grid.damaged)

    end = grid.cells.height
    if bottom:
        end = int(rows[-1]) if len(rows) else start
    if heading.width == 1:  # an empty line is this column's gap, and still gets its prediction
        keep[start:end] = True
    keep[list(bad)] = False
    oddities = Oddities(
        empty_rows=int(np.count_nonzero((empty & ~keep)[start:end])),
        short_rows=int(np.count_nonzero(keep & (grid.widths < heading.named_width))),
        bad_count=len(bad),
        bad_rows={grid.place(row): bad[row] for row in sorted(bad)[:_MOST_BAD_ROWS_SHOWN]},
        notes=tuple(next(filter(None, grid.row(row))) for row in notes.tolist()),
    )
    return Body(_kept(grid.cells, keep), oddities)


def name_columns(heading: Heading, cells: pl.DataFrame) -> dict[str, int]:
    """The position of each column that has a name or a value."""
    given = heading.names
    used = [at for at in range(heading.width) if given[at] or not is_blank(cells.to_series(at)).all()]
    names = [given[at] for at in used] if any(given) else [f"column_{n}" for n in range(1, len(used) + 1)]
    return dict(zip(usable_names(names), used, strict=True))


def _kept(cells: pl.DataFrame, keep: np.ndarray) -> pl.DataFrame:
    """Rows that follow one another are not copied."""
    rows = np.flatnonzero(keep)
    unbroken = len(rows) > 0 and rows[-1] - rows[0] == len(rows) - 1
    return cells.slice(int(rows[0]), len(rows)) if unbroken else cells.filter(keep)
