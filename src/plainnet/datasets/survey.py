"""One pass in bounded memory: an even sample of a table, with a row for each rare class, group or gap."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text
from plainnet.io.frames import simplified
from plainnet.support.seeds import row_draws
from plainnet.support.team import current_team

_SAMPLE_ROWS, _SAMPLE_BYTES = 100_000, 64 * 2**20
_MOST_CLASSES = 10_000
_FEW_GROUPS = 100  # or times; among more, a split does not miss the rarest


@dataclass(frozen=True)
class _Rows:
    """Some of a table's rows, each with its number in the table and its random draw."""

    cells: pl.DataFrame
    numbers: np.ndarray
    draws: np.ndarray

    def where(self, keep: np.ndarray) -> "_Rows":
        return _Rows(self.cells.filter(keep), self.numbers[keep], self.draws[keep])

    @classmethod
    def joined(cls, parts: Sequence["_Rows"]) -> "_Rows":
        return cls(
            pl.concat([part.cells for part in parts], how="vertical_relaxed", rechunk=True),
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.draws for part in parts]),
        )


class _Sampler:
    """Keeps the rows that draw the lowest numbers, so every row has the same chance."""

    def __init__(self) -> None:
        self.bar = 1.0  # which a row's draw must be under
        self._parts: list[_Rows] = []

    def add(self, rows: _Rows) -> None:
        self._parts.append(rows.where(rows.draws < self.bar))
        too_large = self._length() > 1.5 * _SAMPLE_ROWS or self._bytes() > 1.5 * _SAMPLE_BYTES
        if too_large or len(self._parts) > 100:
            self.sample()

    def sample(self) -> _Rows:
        """The rows so far, cut down to the limits."""
        most = min(_SAMPLE_ROWS, max(100, int(self._length() * _SAMPLE_BYTES / (1 + self._bytes()))))
        rows = _Rows.joined(self._parts)
        if len(rows.draws) > most:
            self.bar = np.partition(rows.draws, most)[most]
            rows = _Rows.joined([rows.where(rows.draws < self.bar)])
        self._parts = [rows]
        return rows

    def _length(self) -> int:
        return sum(len(part.draws) for part in self._parts)

    def _bytes(self) -> float:
        tables = [part.cells for part in self._parts]
        return sum(table.estimated_size() + 8 * table.width * table.height for table in tables)


class _FirstGaps:
    """Keeps the first row in which each column has a gap."""

    def __init__(self) -> None:
        self._rows: dict[str, _Rows] = {}

    def _new_gaps(self, chunk: pl.DataFrame) -> dict[str, int]:
        """For each column that has shown no gap before this chunk: the row of its first."""
        return {
            name: int(cells.is_null().arg_true()[0])
            for name, cells in zip(chunk.columns, chunk.get_columns(), strict=True)
            if name not in self._rows and cells.has_nulls()
        }

    def wanted(self, chunk: pl.DataFrame) -> list[int]:
        """The numbers of the chunk's rows that `add` may keep."""
        return list(self._new_gaps(chunk).values())

    def add(self, rows: _Rows) -> None:
        for name, row in self._new_gaps(rows.cells).items():
            self._rows[name] = rows.where(np.arange(rows.cells.height) == row)

    def missing_from(self, sample: pl.DataFrame) -> list[_Rows]:
        return [row for name, row in self._rows.items() if not sample.get_column(name).has_nulls()]


class _FirstOfEachValue:
    """Keeps the first row with each value of one column, unless the column has over `most` values."""

    def __init__(self, column: str, most: int) -> None:
        self._column, self._most = column, most
        self._values = pl.Series(dtype=pl.String)
        self._rows: list[_Rows] = []

    @property
    def _has_few(self) -> bool:
        return len(self._values) <= self._most

    def _cells(self, table: pl.DataFrame) -> pl.Series:
        return as_text(simplified(table.get_column(self._column)))

    def wanted(self, chunk: pl.DataFrame) -> list[int]:
        """The numbers of the chunk's rows that `add` may keep."""
        return self._cells(chunk).arg_unique().to_list() if self._has_few else []

    def add(self, rows: _Rows) -> None:
        if not self._has_few:
            return
        cells = self._cells(rows.cells)
        new = cells.is_first_distinct() & ~cells.is_in(self._values.implode()).fill_null(True)
        if new.any():
            self._values.extend(cells.filter(new))
            self._rows.append(rows.where(new.to_numpy()))

    def missing_from(self, sample: pl.DataFrame) -> list[_Rows]:
        if not self._has_few:
            return []
        sampled = self._cells(sample).unique().implode()
        return [rows.where(~self._cells(rows.cells).is_in(sampled).to_numpy()) for rows in self._rows]


@dataclass(frozen=True)
class Survey:
    rows: int
    sample: pl.DataFrame  # an even one, and then a row for each class, group or column's gap that it lacks
    row_numbers: np.ndarray  # of the sample's rows, among all the rows


def survey(
    share: Callable[[Callable[[pl.DataFrame, int], Any]], Iterable[Any]],
    seed: int,
    target: str | None = None,
    split_by: str | None = None,
) -> Survey:
    """`share` is that of a scan with at least one row.

    `target` names the column that may hold classes, and `split_by` one of groups or times.
    """
    sampler, total = _Sampler(), 0
    keepers: list[_FirstGaps | _FirstOfEachValue] = [_FirstGaps()]
    for column, most in ((target, _MOST_CLASSES), (split_by, _FEW_GROUPS)):
        if column is not None:
            keepers.append(_FirstOfEachValue(column, most))

    def telling_rows(chunk: pl.DataFrame, first_row: int) -> tuple[_Rows, int]:
        """The few rows that can change the survey, which are all that a team need pass round; and a count."""
        draws = row_draws([seed, 1], first_row, chunk.height)
        keep = draws < sampler.bar
        for keeper in keepers:
            keep[keeper.wanted(chunk)] = True
        return _Rows(chunk, first_row + np.arange(chunk.height), draws).where(keep), chunk.height

    for rows, count in share(telling_rows):
        for collector in (sampler, *keepers):
            collector.add(rows)
        total += count
    even = sampler.sample()
    sample = _Rows.joined([even, *(rows for keeper in keepers for rows in keeper.missing_from(even.cells))])
    # A sample is limited by its size in memory, on which the processes of a team need not agree.
    return current_team.get().on_first(lambda: Survey(total, sample.cells, sample.numbers))
