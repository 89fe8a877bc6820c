"""Columns that give the target away."""

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.support.errors import warn
from plainnet.support.wording import either

_FEWEST_ROWS, _MOST_ROWS = 30, 20_000
# The share of the target's variation that a column may leave unexplained and still be called a leak.
_LEFT_OF_CLASSES, _LEFT_OF_AMOUNTS = 0.05, 0.025


def find_leaks(table: Table, y: np.ndarray, regression: bool) -> list[str]:
    """The columns that, each on its own, all but fix the target.

    Sorted by such a column, neighbouring rows have nearly the same target. That one test finds a copy, a
    rescaling and a relabelling, and passes over a column that merely differs in every row.
    """
    if table.length < _FEWEST_ROWS or y.ndim != 1 or not (schema := table.schema).columns:
        return []
    rows = np.random.default_rng(0).permutation(table.length)[
        :_MOST_ROWS
    ]  # ties must not keep the file's order
    _, codes, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    target = (np.cumsum(counts) - counts / 2)[codes] if regression else codes  # ranks: no outlier dominates

    def roughness(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        return float(steps @ steps if regression else np.count_nonzero(steps))

    unavoidable = roughness(np.sort(target))
    by_chance = roughness(target) - unavoidable
    if by_chance < 10:
        return []
    allowed = unavoidable + by_chance * (_LEFT_OF_AMOUNTS if regression else _LEFT_OF_CLASSES)
    keys = {name: values[rows] for name, values in zip(schema.names("number"), table.numbers, strict=True)}
    for name, cells in zip(schema.names("category"), table.categories, strict=True):
        levels = pl.Series(cells, dtype=pl.String).gather(rows)
        keys[name] = levels.rank("dense").fill_null(0).to_numpy()
    return [
        name for name, key in keys.items() if roughness(target[np.argsort(key, kind="stable")]) <= allowed
    ]


def warn_of_leaks(data: Dataset) -> None:
    for column in find_leaks(data.table, data.y, not data.classification):
        warn(
            f"Column {column!r} all but equals the target {data.name!r}: a likely "
            "leak. If it will not be known "
            f"when you predict, the scores are too good; leave it out{either('', ' with --drop')}."
        )
