"""Cells that cannot be read as their column's type. A few become gaps, and more are refused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from plainnet.io.notation import FEW
from plainnet.support.errors import InputError, warn
from plainnet.support.wording import counted, listed


class Unreadable(Exception):
    """One cell has no value, or two. The message, if there is one, is a sentence of advice."""


def are_few(count: int, among: int, share: float = FEW) -> bool:
    """Whether so many cells may be slips: up to `share` of them, or three in a small column."""
    return count <= share * among or (count <= 3 and 4 * count <= among)


@dataclass(frozen=True)
class UnreadableCells:
    column: str
    kind: str  # what a cell should have held
    count: int
    examples: list[str]  # the first cell is the first of these
    first_row: int  # from 0
    advice: str = ""  # about the first cell
    tolerance: float = FEW  # as in `Notation`

    def __str__(self) -> str:
        cells = counted(self.count, "cell")
        return (
            f"Column {self.column!r}: {cells} with no {self.kind} ({listed(self.examples)}) read as missing. "
            f"{self.advice}"
        ).rstrip()

    def refusal(self, where: str = "") -> str:
        """Why the first of the cells is refused. `where` follows the cell."""
        cell = listed(self.examples[:1])
        return f"Column {self.column!r} needs a {self.kind}, not {cell}{where}. {self.advice}".rstrip()

    def report(self, rows: int) -> None:
        """Warn of these cells, or refuse them if they are more than a few of the column's `rows`."""
        if are_few(self.count, rows, self.tolerance):
            warn(str(self))
            return
        where = f" in row {self.first_row:,} (counting from 0)" if rows > 1 else ""
        others = (
            f", and {self.count - 1:,} more of its {rows:,} cells cannot be read" if self.count > 1 else ""
        )
        raise InputError(self.refusal(where + others))


class UnreadableTally:
    """Holds back each chunk's unreadable cells, so that a file is judged whole, whatever its chunks."""

    def __init__(self) -> None:
        self._by_column: dict[str, UnreadableCells] = {}

    @contextmanager
    def counting(self) -> Iterator[None]:
        token = _TALLY.set(self)
        try:
            yield
        finally:
            _TALLY.reset(token)

    def add_all(self, found: Iterable[UnreadableCells], rows_before: int) -> None:
        """Those of a chunk that comes after so many rows."""
        for cells in found:
            self.add(replace(cells, first_row=rows_before + cells.first_row))

    def add(self, cells: UnreadableCells) -> None:
        earlier = self._by_column.get(cells.column)
        if earlier is None:
            self._by_column[cells.column] = cells
        else:
            examples = list(dict.fromkeys(earlier.examples + cells.examples))[:3]
            self._by_column[cells.column] = replace(
                earlier, count=earlier.count + cells.count, examples=examples
            )

    @property
    def found(self) -> list[UnreadableCells]:
        return list(self._by_column.values())

    def report(self, rows: int) -> None:
        for cells in self.found:
            cells.report(rows)


_TALLY: ContextVar[UnreadableTally | None] = ContextVar("tally", default=None)


def report_unreadable(cells: UnreadableCells, rows: int) -> None:
    """Report them now, unless a tally is counting."""
    if tally := _TALLY.get():
        tally.add(cells)
    else:
        cells.report(rows)
