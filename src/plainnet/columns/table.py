"""The typed table: what every kind of input becomes before features are made from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import scipy

from plainnet.columns.schema import Column, ColumnType, Schema

if TYPE_CHECKING:
    from plainnet.io.images.files import Photo

# Text cells, with None for a gap. A few rows come as a list, which is quicker to make than a series.
Strings = pl.Series | list[str | None]

_PARTS: dict[ColumnType, str] = {
    "number": "numbers",
    "date": "dates",
    "category": "categories",
    "text": "texts",
    "image": "photos",
}


@dataclass(frozen=True)
class Table:
    """The values of a schema's columns, by type, each type in the schema's order. Estimators take it as X.

    Arrays may be read-only views of the caller's data.
    """

    schema: Schema
    length: int
    numbers: Sequence[np.ndarray] | np.ndarray = ()  # (columns, rows), float32 or float64; NaN for a gap
    dates: Sequence[np.ndarray] | np.ndarray = ()  # (columns, rows), float64 Unix seconds; NaN for a gap
    categories: Sequence[Strings] = ()
    texts: Sequence[Strings] = ()
    sparse: scipy.sparse.csr_array | None = None  # (rows, columns), when the input was a sparse matrix
    images: np.ndarray | None = None  # (rows, height, width, channels), uint8
    photos: Sequence[list[Photo | None]] = ()  # the columns of type "image", with None for a gap

    @classmethod
    def of(cls, schema: Schema, length: int, columns: Mapping[str, Any]) -> Table:
        """The table of these values, which are given by the name of each column that the schema uses."""
        parts: dict[str, Any] = {
            part: [columns[name] for name in schema.names(kind)] for kind, part in _PARTS.items()
        }
        return cls(schema, length, **parts)

    def __len__(self) -> int:
        return self.length

    def column(self, name: str) -> Any:
        """The values of one column that the schema uses."""
        kind, position = self.schema.places[name]
        return getattr(self, _PARTS[kind])[position]

    def take(self, rows: np.ndarray) -> Table:
        """The table of the given row numbers."""

        def gather(cells: Strings) -> Strings:
            return [cells[row] for row in rows] if isinstance(cells, list) else cells.gather(rows)

        return Table(
            self.schema,
            length=len(rows),
            numbers=[column[rows] for column in self.numbers],
            dates=[column[rows] for column in self.dates],
            categories=[gather(cells) for cells in self.categories],
            texts=[gather(cells) for cells in self.texts],
            sparse=None if self.sparse is None else self.sparse[rows],
            images=None if self.images is None else self.images[rows],
            photos=[[cells[row] for row in rows] for cells in self.photos],
        )

    def followed_by(self, other: Table) -> Table:
        """These rows, then those of another table of the same schema."""

        def floats(first: Iterable[np.ndarray], second: Iterable[np.ndarray]) -> list[np.ndarray]:
            return [np.concatenate(pair) for pair in zip(first, second, strict=True)]

        def strings(first: Sequence[Strings], second: Sequence[Strings]) -> list[Strings]:
            pairs = zip(first, second, strict=True)
            return [pl.concat([pl.Series(cells, dtype=pl.String) for cells in pair]) for pair in pairs]

        return Table(
            self.schema,
            length=self.length + other.length,
            numbers=floats(self.numbers, other.numbers),
            dates=floats(self.dates, other.dates),
            categories=strings(self.categories, other.categories),
            texts=strings(self.texts, other.texts),
            sparse=None
            if self.sparse is None
            else scipy.sparse.vstack([self.sparse, other.sparse], format="csr"),
            images=None if self.images is None else np.concatenate([self.images, other.images]),
            photos=[first + second for first, second in zip(self.photos, other.photos, strict=True)],
        )


def written_as(column: Column) -> list[str]:
    """How its cells were written, in words."""
    notes = [
        "shares, shown as %" if column.shares else f"in {column.unit}" if column.unit else "",
        "decimal comma" if column.decimal == "," else "",
        f"as {column.date_format}" if column.date_format else "",
        f"in the zone {column.zone}" if column.zoned and column.zone else "",
    ]
    return [note for note in notes if note]
