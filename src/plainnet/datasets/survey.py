"""One pass in bounded memory: an even sample of a table, with a row for each rare class or gap."""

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


class _RareRows:
    """Keeps the first row of each class, and the first in which each column has a gap."""

    def __init__(self, target: str | None) -> None:
        self._target = target  # None once it has shown too many values to be classes
        self._labels = pl.Series(dtype=pl.String)
        self._with_label: list[_Rows] = []
        self._with_gap: dict[str, _Rows] = {}

    def candidates(self, chunk: pl.DataFrame) -> np.ndarray:
        """A mask of the chunk's rows that `add` may keep."""
        marked = np.zeros(chunk.height, bool)
        marked[list(self._first_gaps(chunk).values())] = True
        if self._target is not None:
            marked[_labels(chunk, self._target).arg_unique().to_numpy()] = True
        return marked

    def _first_gaps(self, chunk: pl.DataFrame) -> dict[str, int]:
        """For each column that has shown no gap before this chunk: the row of its first."""
        return {
            name: int(cells.is_null().arg_true()[0])
            for name, cells in zip(chunk.columns, chunk.get_columns(), strict=True)
            if name not in self._with_gap and cells.has_nulls()
        }

    def add(self, rows: _Rows) -> None:
        for name, row in self._first_gaps(rows.cells).items():
            self._with_gap[name] = rows.where(np.arange(rows.cells.height) == row)
        if self._target is None:
            return
        labels = _labels(rows.cells, self._target)
        new = labels.is_first_distinct() & ~labels.is_in(self._labels.implode()).fill_null(True)
        if new.any():
            self._labels.extend(labels.filter(new))
            self._with_label.append(rows.where(new.to_numpy()))
        if len(self._labels) > _MOST_CLASSES:
            self._target = None

    def missing_from(self, sample: pl.DataFrame) -> list[_Rows]:
        missing = [row for name, row in self._with_gap.items() if not sample.get_column(name).has_nulls()]
        if self._target is not None:
            sampled = _labels(sample, self._target).unique().implode()
            for rows in self._with_label:
                missing.append(rows.where(~_labels(rows.cells, self._target).is_in(sampled).to_numpy()))
        return missing


@dataclass(frozen=True)
class Survey:
    rows: int
    sample: pl.DataFrame  # an even one, and then a row for each class, and each column's gap, that it lacks
    row_numbers: np.ndarray  # of the sample's rows, among all the rows


def survey(
    share: Callable[[Callable[[pl.DataFrame, int], Any]], Iterable[Any]], seed: int, target: str | None = None
) -> Survey:
    """`share` is that of a scan with at least one row. `target` names the column that may hold classes."""
    sampler, rare, total = _Sampler(), _RareRows(target), 0

    def telling_rows(chunk: pl.DataFrame, first_row: int) -> tuple[_Rows, int]:
        """The few rows that can change the survey, which are all that a team need pass round; and a count."""
        draws = row_draws([seed, 1], first_row, chunk.height)
        rows = _Rows(chunk, first_row + np.arange(chunk.height), draws)
        return rows.where((draws < sampler.bar) | rare.candidates(chunk)), chunk.height

    for rows, count in share(telling_rows):
        sampler.add(rows)
        rare.add(rows)
        total += count
    even = sampler.sample()
    sample = _Rows.joined([even, *rare.missing_from(even.cells)])
    # A sample is limited by its size in memory, on which the processes of a team need not agree.
    return current_team.get().on_first(lambda: Survey(total, sample.cells, sample.numbers))


def _labels(table: pl.DataFrame, target: str) -> pl.Series:
    return as_text(simplified(table.get_column(target)))
