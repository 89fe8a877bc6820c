"""What is counted over all the rows, where a sample would not do. The counts of several chunks add up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import count_levels
from plainnet.columns.table import Table

_MOST_LEVELS = 100_000  # that are counted for one column: twice as many as a model keeps
_MOST_LEVEL_BYTES = 128 * 2**20  # for all the columns together


@dataclass(frozen=True)
class Census:
    """The arrays have a value for each numeric target or label. They are empty for one class a row."""

    rows: int
    class_weights: Mapping[Any, float] = field(default_factory=dict)  # the total weight of each class's rows
    sums: np.ndarray = field(default_factory=lambda: np.empty(0))  # weighted
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the rows in which it is no gap
    lowest: np.ndarray = field(default_factory=lambda: np.empty(0))
    highest: np.ndarray = field(default_factory=lambda: np.empty(0))
    levels: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # by column, as from `count_levels`

    def __add__(self, other: "Census") -> "Census":
        class_weights = Counter[Any](self.class_weights)
        class_weights.update(other.class_weights)  # unlike `+`, this keeps a class that has no weight
        byte_limit = _MOST_LEVEL_BYTES / max(1, len(self.levels))
        return Census(
            self.rows + other.rows,
            class_weights,
            self.sums + other.sums,
            self.weights + other.weights,
            np.fmin(self.lowest, other.lowest),
            np.fmax(self.highest, other.highest),
            {name: _merged(counts, other.levels[name], byte_limit) for name, counts in self.levels.items()},
        )

    def class_shares(self, classes: np.ndarray) -> np.ndarray:
        """(classes,): each one's share of all the weight."""
        totals = np.array([self.class_weights.get(label, 0.0) for label in classes.tolist()])
        return totals / sum(self.class_weights.values())

    @property
    def means(self) -> np.ndarray:
        return self.sums / self.weights


def levels_by_column(table: Table) -> dict[str, pl.DataFrame]:
    """`Census.levels` for these rows."""
    return dict(zip(table.schema.names("category"), map(count_levels, table.categories), strict=True))


def _merged(counts: pl.DataFrame, more: pl.DataFrame, byte_limit: float) -> pl.DataFrame:
    """The two counts added. Past the limits, the rarest levels are forgotten, so memory stays flat."""
    merged = pl.concat([counts, more]).group_by("level").agg(pl.col("count").sum())
    room = min(_MOST_LEVELS, int(merged.height * byte_limit / (1 + merged.estimated_size())))
    if merged.height > room:
        merged = merged.sort(pl.col("level").is_null(), "count", "level", descending=True).head(room)
    # Copying the strings frees the chunks that they are views of.
    return merged.with_columns(pl.col("level") + "")
