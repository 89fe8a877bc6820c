"""One pass in bounded memory: a table's even sample, with a row for each rare class, tag, group or gap."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text
from plainnet.datasets.tags import split_tags
from plainnet.datasets.written_lists import LIST_START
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

    def at(self, positions: pl.Series) -> "_Rows":
        return self.where(np.isin(np.arange(len(self.numbers)), positions.to_numpy()))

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

    def _values_by_row(self, table: pl.DataFrame) -> pl.DataFrame:
        """`row` and `value`: a row's number in the table, once for each value that it has."""
        cells = as_text(simplified(table.get_column(self._column)))
        return cells.to_frame("value").with_row_index("row")

    def _firsts(self, table: pl.DataFrame, known: pl.Series) -> pl.DataFrame:
        """As `_values_by_row`, for only the first of each value that is not `known`."""
        value = pl.col("value")
        return self._values_by_row(table).filter(value.is_first_distinct() & ~value.is_in(known.implode()))

    def wanted(self, chunk: pl.DataFrame) -> list[int]:
        """The numbers of the chunk's rows that `add` may keep."""
        return self._firsts(chunk, self._values)["row"].to_list() if self._has_few else []

    def add(self, rows: _Rows) -> None:
        if self._has_few and (new := self._firsts(rows.cells, self._values)).height:
            self._values.extend(new["value"])
            self._rows.append(rows.at(new["row"]))

    def missing_from(self, sample: pl.DataFrame) -> list[_Rows]:
        if not self._has_few:
            return []
        sampled = self._values_by_row(sample)["value"].unique()
        return [rows.at(self._firsts(rows.cells, sampled)["row"]) for rows in self._rows]


class _FirstOfEachLabel(_FirstOfEachValue):
    """For the target. Where a cell holds tags, each is a value: there may be far more mixtures than tags."""

    def __init__(self, column: str, separator: str | None) -> None:
        super().__init__(column, _MOST_CLASSES)
        self._separator = separator or ""

    def _values_by_row(self, table: pl.DataFrame) -> pl.DataFrame:
        labels = self._labels(table.get_column(self._column))
        by_row = labels.to_frame("value").with_row_index("row")
        return by_row.explode("value") if labels.dtype == pl.List else by_row

    def _labels(self, column: pl.Series) -> pl.Series:
        if column.dtype in (pl.List, pl.Array):
            return column.cast(pl.List(pl.String))
        cells = as_text(simplified(column))
        if not self._separator and not cells.str.contains(LIST_START).any():
            return cells
        distinct = cells.drop_nulls().unique()
        listing = distinct if self._separator else distinct.filter(distinct.str.contains(LIST_START))
        tags = {cell: list(map(str, split_tags(cell, self._separator))) for cell in listing}
        return pl.Series([tags.get(cell, [cell]) for cell in cells], dtype=pl.List(pl.String))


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
    tag_separator: str | None = None,
) -> Survey:
    """`share` is that of a scan with at least one row.

    `target` names the column that may hold classes or tags, and `split_by` one of groups or times.
    """
    sampler, total = _Sampler(), 0
    keepers: list[_FirstGaps | _FirstOfEachValue] = [_FirstGaps()]
    if target is not None:
        keepers.append(_FirstOfEachLabel(target, tag_separator))
    if split_by is not None:
        keepers.append(_FirstOfEachValue(split_by, _FEW_GROUPS))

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
