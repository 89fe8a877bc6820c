"""Cells that cannot be read as their column's type, and counting them over a file that comes in chunks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import polars as pl

from plainnet.support.errors import warn
from plainnet.support.wording import counted, listed


@dataclass(frozen=True)
class UnreadableCells:
    column: str
    kind: str  # what a cell should have held
    count: int
    examples: list[str]

    @classmethod
    def among(cls, column: str, cells: pl.Series, kind: str) -> "UnreadableCells":
        return cls(column, kind, len(cells), cells.unique(maintain_order=True).head(3).to_list())

    def __str__(self) -> str:
        cells = counted(self.count, "cell")
        return (
            f"Column {self.column!r}: {cells} with no {self.kind} ({listed(self.examples)}) read as missing."
        )


class UnreadableTally:
    """Holds back each chunk's warnings, to give one for each column at the end."""

    def __init__(self) -> None:
        self._by_column: dict[str, UnreadableCells] = {}

    @contextmanager
    def counting(self) -> Iterator[None]:
        token = _TALLY.set(self)
        try:
            yield
        finally:
            _TALLY.reset(token)

    def add(self, unreadable: UnreadableCells) -> None:
        earlier = self._by_column.get(unreadable.column)
        self._by_column[unreadable.column] = (
            replace(earlier, count=earlier.count + unreadable.count) if earlier else unreadable
        )

    @property
    def found(self) -> list[UnreadableCells]:
        return list(self._by_column.values())

    def report(self) -> None:
        for unreadable in self.found:
            warn(str(unreadable))


_TALLY: ContextVar[UnreadableTally | None] = ContextVar("tally", default=None)


def report_unreadable(unreadable: UnreadableCells, say: Callable[[str], None] = warn) -> None:
    if tally := _TALLY.get():
        tally.add(unreadable)
    else:
        say(str(unreadable))
