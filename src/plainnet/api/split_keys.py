"""Each row's group or time, as `--group-by` and `--time-by` name it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainnet.columns.conforming import conform_columns
from plainnet.columns.inference import Formats, infer_column
from plainnet.columns.schema import Column
from plainnet.io.options import SplitBy
from plainnet.support.errors import require
from plainnet.support.wording import counted, listed


@dataclass(frozen=True)
class SplitKeys:
    by: SplitBy
    column: Column  # how the cells were read, so that a second file is read alike
    values: pl.Series  # strings for groups; numbers or Unix seconds for times

    def __post_init__(self) -> None:
        require(
            not self.values.has_nulls(),
            f"{self.by} needs a {self.by.kind} in every row, but there is none in "
            f"{counted(self.values.null_count(), 'row')}. Fill them in or remove them.",
        )

    def take(self, rows: np.ndarray) -> "SplitKeys":
        return replace(self, values=self.values.gather(rows))

    def joined(self, other: "SplitKeys") -> "SplitKeys":
        return replace(self, values=pl.concat([self.values, other.values], how="vertical"))

    def ranks(self) -> np.ndarray:
        """(rows,) int64, from 0: equal for equal values, and in their order."""
        return self.values.rank("dense").to_numpy().astype(np.int64) - 1

    def read_alike(self, cells: pl.Series, formats: Formats) -> "SplitKeys":
        (values,) = conform_columns([self.column], [cells], formats)
        return replace(self, values=_comparable(self.by, values))


def read_keys(by: SplitBy, cells: pl.Series, formats: Formats, known: Column) -> SplitKeys:
    """`known` is the column as the schema has it."""
    if by.kind == "time" and known.type in ("date", "number"):
        column, (values,) = known, conform_columns([known], [cells], formats)
    else:
        column, values = infer_column(by.name, cells, "category" if by.kind == "group" else None, formats)
    require(
        by.kind == "group" or column.type in ("date", "number"),
        f"{by} needs dates or numbers, not {listed(cells.drop_nulls().head(3).to_list())}. "
        "If these are dates, name their format with --date-format.",
    )
    return SplitKeys(by, column, _comparable(by, values))


def _comparable(by: SplitBy, values: pl.Series) -> pl.Series:
    return values if by.kind == "group" else values.cast(pl.Float64).fill_nan(None)
