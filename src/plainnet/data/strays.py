"""Cells that cannot be read as their column's type, and counting them over a file that comes in chunks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import polars as pl

from plainnet.data.names import counted, listed
from plainnet.support.errors import warn


@dataclass(frozen=True)
class Strays:
    column: str
    kind: str  # what a cell should have held
    count: int
    examples: list[str]

    @classmethod
    def among(cls, column: str, cells: pl.Series, kind: str) -> "Strays":
        return cls(column, kind, len(cells), cells.unique(maintain_order=True).head(3).to_list())

    def __str__(self) -> str:
        cells = counted(self.count, "cell")
        return (
            f"Column {self.column!r}: {cells} with no {self.kind} ({listed(self.examples)}) read as missing."
        )


class StrayTally:
    """Holds back each chunk's warnings, to give one for each column at the end."""

    def __init__(self) -> None:
        self._by_column: dict[str, Strays] = {}

    @contextmanager
    def counting(self) -> Iterator[None]:
        token = _TALLY.set(self)
        try:
            yield
        finally:
            _TALLY.reset(token)

    def add(self, strays: Strays) -> None:
        earlier = self._by_column.get(strays.column)
        self._by_column[strays.column] = (
            replace(earlier, count=earlier.count + strays.count) if earlier else strays
        )

    def report(self) -> None:
        for strays in self._by_column.values():
            warn(str(strays))


_TALLY: ContextVar[StrayTally | None] = ContextVar("tally", default=None)


def tell_of_strays(strays: Strays, say: Callable[[str], None] = warn) -> None:
    if tally := _TALLY.get():
        tally.add(strays)
    else:
        say(str(strays))
