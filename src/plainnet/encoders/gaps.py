"""Gaps: a number or a date that was sometimes missing in training gets a flag for that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample

# A gap is read as the median. Its flag must learn faster than that band, or the band takes on its effect.
_SIZE_BESIDE_BANDS = 8.0


@dataclass(frozen=True)
class GapEncoder(Encoder):
    kind, reads, part, position = "gaps", ("number", "date"), "numbers", 30
    columns: tuple[str, ...]
    size: float = 1.0  # of a flag that is set

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        table = sample.table
        flagged = [name for name, gaps in count_gaps(table).items() if gaps < table.length]
        if flagged:
            size = _SIZE_BESIDE_BANDS if encodings.numeric == "banded" else 1.0
            yield (encoder := cls(tuple(flagged), size)), encoder.encode(table)

    def encode(self, source: Table) -> np.ndarray:
        flags = np.array([np.isnan(source.column(name)) for name in self.columns]).T
        return flags if self.size == 1 else flags * np.float32(self.size)

    def features(self) -> list[Feature]:
        return [Feature(name, f"{name} (missing)") for name in self.columns]

    def describe(self, column: str) -> str:
        return "gaps are flagged"


def count_gaps(table: Table) -> dict[str, int]:
    """How many gaps each number, and then each date, has. Those with none are left out."""
    counts = dict[str, int]()
    for names, values in (
        (table.schema.names("number"), table.numbers),
        (table.schema.names("date"), table.dates),
    ):
        # A sum shows a gap without making an array of flags.
        with np.errstate(over="ignore", invalid="ignore"):
            sums = values.sum(axis=1) if isinstance(values, np.ndarray) else [cells.sum() for cells in values]
        counts |= {
            names[at]: int(np.isnan(values[at]).sum()) for at in np.flatnonzero(np.isnan(sums)).tolist()
        }
    return {name: gaps for name, gaps in counts.items() if gaps}
