"""Columns that give the target away."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.columns.table import Table

_FEWEST_ROWS, _MOST_ROWS = 30, 20_000
# The share of the target's variation that a column may leave unexplained and still be called a leak.
_LEFT_OF_CLASSES, _LEFT_OF_AMOUNTS = 0.05, 0.025
# Few rows clear most columns quickly. They repeat few of a code's values, so the bar is lax.
_SCREENED_ROWS, _LEFT_WHEN_SCREENED = 2_000, 0.6


def find_leaks(table: Table, y: np.ndarray, regression: bool) -> list[str]:
    """The columns that, each on its own, all but fix the target.

    Sorted by such a column, neighbouring rows have nearly the same target. That one test finds a copy, a
    rescaling and a relabelling, and passes over a column that merely differs in every row.
    """
    schema = table.schema
    if table.length < _FEWEST_ROWS or y.ndim != 1 or not schema.columns:
        return []
    rows = np.random.default_rng(0).permutation(table.length)[
        :_MOST_ROWS
    ]  # ties must not keep the file's order
    suspects = schema.names("number") + schema.names("category")
    if len(rows) > _SCREENED_ROWS:
        few = rows[:_SCREENED_ROWS]
        screen = _Neighbours.of(y[few], regression)
        if screen.can_judge:
            suspects = [
                name for name in suspects if screen.left(_sort_keys(table, name, few)) <= _LEFT_WHEN_SCREENED
            ]
    if not suspects or not (neighbours := _Neighbours.of(y[rows], regression)).can_judge:
        return []
    allowed = _LEFT_OF_AMOUNTS if regression else _LEFT_OF_CLASSES
    return [name for name in suspects if neighbours.left(_sort_keys(table, name, rows)) <= allowed]


def _sort_keys(table: Table, name: str, rows: np.ndarray) -> np.ndarray:
    """These rows of a column of numbers, or of a category's ranks."""
    cells = table.column(name)
    if isinstance(cells, np.ndarray):
        return cells[rows]
    return pl.Series(cells, dtype=pl.String).gather(rows).rank("dense").fill_null(0).to_numpy()


@dataclass(frozen=True)
class _Neighbours:
    """Measures how much the target changes from one row to the next, in some order of the rows."""

    target: np.ndarray  # class numbers or, so that no outlier dominates, ranks
    regression: bool
    unavoidable: float  # the change in the target's own order
    by_chance: float  # the further change in a random order

    @classmethod
    def of(cls, y: np.ndarray, regression: bool) -> "_Neighbours":
        """`y` is in a random order."""
        _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        target = (np.cumsum(counts) - counts / 2)[codes] if regression else codes
        unavoidable = _change(np.sort(target), regression)
        return cls(target, regression, unavoidable, _change(target, regression) - unavoidable)

    @property
    def can_judge(self) -> bool:
        return self.by_chance >= 10

    def left(self, keys: np.ndarray) -> float:
        """The share of the avoidable change that remains when the rows are sorted by `keys`."""
        change = _change(self.target[np.argsort(keys, kind="stable")], self.regression)
        return (change - self.unavoidable) / self.by_chance


def _change(ordered: np.ndarray, regression: bool) -> float:
    steps = np.diff(ordered)
    return float(steps @ steps if regression else np.count_nonzero(steps))
