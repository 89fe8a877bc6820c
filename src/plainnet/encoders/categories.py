"""Categories: each level seen in training gets a code, for an embedding or a one-hot column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from plainnet.columns.table import Strings
from plainnet.support.errors import require

# "dummy" is one-hot without the first level, which a linear model's intercept stands for.
CategoricalEncoding = Literal["embedding", "onehot", "dummy"]

MAX_LEVELS = 50_000  # a column's most frequent levels; the rest are "unknown"


@dataclass(frozen=True)
class CategoryEncoder:
    """Level i has the code i + 1. A gap follows them if training had gaps. Anything else is 0, "unknown"."""

    levels: tuple[str, ...]
    has_gaps: bool

    def __post_init__(self) -> None:
        require(len(set(self.levels)) == len(self.levels), "A category's levels must differ.")

    @property
    def codes(self) -> int:
        return 1 + len(self.levels) + self.has_gaps

    @property
    def gap_code(self) -> int:
        return self.codes - 1 if self.has_gaps else 0

    @property
    def labels(self) -> list[str]:
        """What each code from 1 on stands for."""
        return [*self.levels, *["(missing)"] * self.has_gaps]

    @cached_property
    def _code_of(self) -> dict[str | None, int]:
        return {None: self.gap_code} | {level: code for code, level in enumerate(self.levels, 1)}

    def encode(self, cells: Strings) -> np.ndarray | list[int]:
        if isinstance(cells, list):
            return [self._code_of.get(cell, 0) for cell in cells]
        positions = cells.cast(pl.Enum(self.levels), strict=False).to_physical().cast(pl.Int32)
        codes = (positions + 1).fill_null(0).to_numpy()
        return np.where(cells.is_null().to_numpy(), self.gap_code, codes) if cells.has_nulls() else codes


def fit_categories(cells: Strings, min_count: int) -> CategoryEncoder:
    """Levels seen fewer than `min_count` times count as unknown, which teaches the network that code."""
    series = pl.Series("level", cells, pl.String)
    counts = series.drop_nulls().value_counts().filter(pl.col("count") >= min_count)
    frequent = counts.sort("count", "level", descending=[True, False]).head(MAX_LEVELS)
    return CategoryEncoder(tuple(frequent["level"].sort().to_list()), series.has_nulls())


def one_hot(codes: np.ndarray, widths: list[int], first_code: int, dtype: type) -> csr_array:
    """(rows, sum of widths): in each column of `codes`, those from `first_code` on get a column each."""
    present = codes >= first_code
    columns = codes + (np.cumsum([0, *widths[:-1]]) - first_code)
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    return csr_array((np.ones(starts[-1], dtype), columns[present], starts), shape=(len(codes), sum(widths)))
