"""What one pass in bounded memory tells of a table: an even sample, and the values too rare to be in it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text
from plainnet.io.frames import simplified
from plainnet.support.launch import on_first_rank
from plainnet.support.seeds import row_draws

_SAMPLE_ROWS, _SAMPLE_BYTES = 100_000, 64 * 2**20
_MOST_VALUES, _VALUE_BYTES = 50_000, 128 * 2**20  # of one column; and of all together
_MOST_CLASSES = 10_000


class Sampler:
    """Keeps the rows that draw the lowest numbers, so every row has the same chance."""

    def __init__(self, seed: int) -> None:
        self.rows, self._seed, self._bar = 0, seed, 1.0
        self._tables: list[pl.DataFrame] = []
        self._draws = np.empty(0)

    def drawn(
        self, chunk: pl.DataFrame, first: int, also: np.ndarray | bool = False
    ) -> tuple[pl.DataFrame, np.ndarray, int]:
        """For `add`: the rows that may enter the sample, or that `also` marks. `first` rows precede them."""
        draws = row_draws([self._seed, 1], first, chunk.height)
        keep = also | (draws < self._bar)
        return chunk.filter(keep), draws[keep], chunk.height

    def add(self, chunk: pl.DataFrame, draws: np.ndarray, count: int) -> None:
        """The chunk stands for `count` rows, and may lack those whose draws are not under the bar."""
        self.rows += count
        self._tables.append(chunk.filter(draws < self._bar))
        self._draws = np.append(self._draws, draws[draws < self._bar])
        if (
            len(self._draws) > 1.5 * _SAMPLE_ROWS
            or self._bytes() > 1.5 * _SAMPLE_BYTES
            or len(self._tables) > 100
        ):
            self.sample()

    def sample(self) -> pl.DataFrame:
        most = min(_SAMPLE_ROWS, max(100, int(len(self._draws) * _SAMPLE_BYTES / (1 + self._bytes()))))
        table = pl.concat(self._tables, how="vertical_relaxed")
        if len(self._draws) > most:
            self._bar = np.partition(self._draws, most)[most]
            table, self._draws = table.filter(self._draws < self._bar), self._draws[self._draws < self._bar]
        self._tables = [table.rechunk()]
        return self._tables[0]

    def _bytes(self) -> float:
        return sum(table.estimated_size() + 8 * table.width * table.height for table in self._tables)


@dataclass(frozen=True)
class Survey:
    rows: int
    sample: pl.DataFrame  # and then a row for each class, and each column's gap, that it lacks
    values: dict[str, pl.Series]  # all the distinct cells of each column of words that has few enough


def survey(
    share: Callable[[Callable[[pl.DataFrame, int], Any]], Iterable[Any]],
    target: str,
    categorical: Collection[str],
    seed: int,
) -> Survey:
    """`share` is a scan's. `categorical` names columns whose values are wanted even if they are numbers."""
    sampler, values, crowded = Sampler(seed), dict[str, pl.Series](), set[str]()
    labels, with_label = pl.Series(dtype=pl.String), list[pl.DataFrame]()
    with_gap: dict[str, pl.DataFrame] = {}

    def is_listed(name: str, kind: pl.DataType) -> bool:
        wordy = kind in (pl.String, pl.Categorical, pl.Enum, pl.Boolean) or name in categorical
        return wordy and not kind.is_nested() and name not in crowded

    def telling_rows(chunk: pl.DataFrame, first: int) -> tuple[pl.DataFrame, np.ndarray, int]:
        """The few rows that can change the survey, which are all that the other ranks need."""
        keep = np.zeros(chunk.height, bool)
        for name, cells in zip(chunk.columns, chunk.get_columns(), strict=True):
            cells = cells.alias("")
            if name not in with_gap and cells.has_nulls():
                keep[cells.is_null().arg_max()] = True
            if is_listed(name, cells.dtype):
                keep[cells.arg_unique().to_numpy()] = True
        if len(labels) <= _MOST_CLASSES:
            keep[_labels(chunk, target).arg_unique().to_numpy()] = True
        return sampler.drawn(chunk, first, keep)

    for chunk, draws, count in share(telling_rows):
        sampler.add(chunk, draws, count)
        for name, cells in zip(chunk.columns, chunk.get_columns(), strict=True):
            cells = cells.alias("")
            if name not in with_gap and cells.has_nulls():
                with_gap[name] = chunk[[int(cells.is_null().arg_true()[0])]]
            if not is_listed(name, cells.dtype):
                crowded.add(name)
            if name not in crowded:
                known, found = values.get(name, labels.clear()), as_text(simplified(cells.unique()))
                values[name] = known = _with_new(known, found)
                if len(known) > _MOST_VALUES or known.estimated_size() > _VALUE_BYTES / chunk.width:
                    crowded.add(name)
            if name in crowded:
                values.pop(name, None)
        if len(labels) <= _MOST_CLASSES:
            cells = _labels(chunk, target)
            if (new := cells.is_first_distinct() & ~cells.is_in(labels.implode()).fill_null(True)).any():
                labels, with_label = labels.extend(cells.filter(new)), [*with_label, chunk.filter(new)]

    if not sampler.rows:
        return Survey(0, pl.DataFrame(), values)
    sample = sampler.sample()
    extra = [row for name, row in with_gap.items() if not sample.get_column(name).has_nulls()]
    if len(labels) <= _MOST_CLASSES:
        sampled = _labels(sample, target).unique().implode()
        extra += [rows.filter(~_labels(rows, target).is_in(sampled)) for rows in with_label]
    sample = pl.concat([sample, *extra], how="vertical_relaxed", rechunk=True)
    # A sample is limited by its size in memory, on which the ranks need not agree.
    return on_first_rank(lambda: Survey(sampler.rows, sample, values))


def _labels(table: pl.DataFrame, target: str) -> pl.Series:
    return as_text(simplified(table.get_column(target)))


def _with_new(known: pl.Series, found: pl.Series) -> pl.Series:
    new = found.filter(~found.is_in(known.implode(), nulls_equal=True))
    return pl.concat([known, new], rechunk=True) if len(new) else known
