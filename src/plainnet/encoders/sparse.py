"""A sparse matrix that is given as X."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from plainnet.columns.schema import Schema
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.outliers import warn_of_odd_entries
from plainnet.io.frames import position_names
from plainnet.support.wording import counted


@dataclass(frozen=True)
class SparseEncoder(Encoder):
    kind, part, position, columns = "sparse", "sparse", 80, ("X",)
    count: int
    factors: np.ndarray | None = None  # (count,) float32: brings each column within ±1

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if (matrix := sample.table.sparse) is None:
            return
        factors = None
        if encodings.numeric in ("piecewise", "robust"):
            largest = np.ones(matrix.shape[1])
            np.maximum.at(largest, matrix.indices, np.abs(matrix.data, dtype=np.float64))
            warn_of_odd_entries(matrix, largest)
            factors = (1 / largest).astype(np.float32)
        yield (encoder := cls(matrix.shape[1], factors)), encoder.encode(sample.table)

    def encode(self, source: Any) -> scipy.sparse.csr_array:
        given = source.sparse
        values = given.data if self.factors is None else given.data * self.factors[given.indices]
        return scipy.sparse.csr_array((values, given.indices, given.indptr), shape=given.shape)

    @property
    def width(self) -> int:
        return self.count

    def features(self) -> list[Feature]:
        return [Feature(name, name) for name in position_names(self.count)]

    def suits(self, schema: Schema) -> bool:
        return schema.width == self.count and (self.factors is None or self.factors.shape == (self.count,))

    def describe(self, column: str) -> str:
        return counted(self.count, "column")
