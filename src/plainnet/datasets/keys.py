"""Each row's group or time, which decides the side of a split that it may fall on."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainnet.columns.categories import read_levels
from plainnet.columns.conforming import conform_column
from plainnet.columns.conventions import Formats
from plainnet.columns.inference import infer_column
from plainnet.columns.schema import Column, Schema
from plainnet.datasets.reading import Cells
from plainnet.io.frames import Frame
from plainnet.io.names import find_name
from plainnet.io.options import SplitBy
from plainnet.support.errors import require
from plainnet.support.wording import counted, listed, option


@dataclass(frozen=True)
class SplitKeys:
    by: SplitBy
    values: pl.Series  # numbers or Unix seconds for times
    column: Column | None = None  # how the cells were read, so that a second file is read alike
    found: bool = False  # the user did not name these groups: see `found_groups`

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
        values = conform_column(self.column or Column(self.by.name, "category"), cells, formats)
        return replace(self, values=_comparable(self.by, values))


def keys_by(by: SplitBy, cells: Cells, schema: Schema, rows: np.ndarray) -> SplitKeys:
    """The keys of these rows, from the column that `by` names."""
    by = replace(by, name=find_name(by.name, cells.frame.names))
    given = cells.frame.column(cells.frame.names.index(by.name)).gather(rows)
    column = next(column for column in schema.columns if column.name == by.name)
    if by.kind == "time" and column.type in ("date", "number"):
        values = conform_column(column, given, cells.formats)
    else:
        column, values = infer_column(
            by.name, given, "category" if by.kind == "group" else "time", cells.formats
        )
    require(
        by.kind == "group" or column.type in ("date", "number"),
        f"{by} needs dates or numbers, not {listed(given.drop_nulls().head(3).to_list())}. "
        f"If these are dates, name their format with {option('date_format', of='read_table')}.",
    )
    return SplitKeys(by, _comparable(by, values), column)


def found_keys(name: str, frame: Frame, rows: np.ndarray, input_hashes: np.ndarray) -> SplitKeys:
    """The groups of these rows of the frame, by an id that the user has not named.

    A row with no id, or in a file with no such column, is grouped only with rows of the same `input_hashes`.
    """
    column = Column(name, "category")
    values = "\0" + pl.Series(input_hashes).cast(pl.String)  # no id starts so
    if name in frame.names:
        values = read_levels(frame.column(frame.names.index(name)).gather(rows), column).fill_null(values)
    return SplitKeys(SplitBy("group", name), values, column, found=True)


def _comparable(by: SplitBy, values: pl.Series) -> pl.Series:
    return values if by.kind == "group" else values.cast(pl.Float64).fill_nan(None)
