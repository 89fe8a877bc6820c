"""Exposure: a column, such as years insured, that multiplies the prediction and that no network reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Sample
from plainnet.support.errors import InputError
from plainnet.support.wording import counted, number


def read_exposure(table: Table, name: str, training: bool = False) -> np.ndarray:
    """(rows, 1) float64. A row with no exposure can be predicted, as 0, but teaches nothing."""
    values = np.asarray(table.column(name), np.float64)
    if len(bad := np.flatnonzero(~(values > 0 if training else values >= 0))):
        first = "a gap" if np.isnan(values[bad[0]]) else number(values[bad[0]])
        raise InputError(
            f"The exposure {name!r} must be {'above 0' if training else 'at least 0'} in every row, "
            "and is not in "
            f"{counted(len(bad), 'row')}, such as one with {first}."
        )
    return values[:, None]


@dataclass(frozen=True)
class ExposureEncoder(Encoder):
    kind, reads, part, position = "exposure", ("number",), "exposure", 80

    columns: tuple[str]
    mean: float

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if sample.exposure:
            values = read_exposure(sample.table, sample.exposure)
            yield cls((sample.exposure,), float(values.mean())), values

    def encode(self, source: Table) -> np.ndarray:
        return read_exposure(source, self.columns[0])

    def typical(self) -> dict[str, float]:
        return {self.columns[0]: self.mean}

    def describe(self, column: str) -> str:
        return "the exposure, which multiplies the prediction"
