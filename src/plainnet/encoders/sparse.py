"""A sparse matrix that is given as X."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from plainnet.columns.schema import Schema
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.io.frames import position_names
from plainnet.support.wording import counted

_FEWEST_ENTRIES = 5
_CROWDING = 100  # a column's largest entry over its median one, from which scaling would crush the others


@dataclass(frozen=True, eq=False)
class LogScale:
    """Reads an entry x as sign(x)·log(1 + |x| / knee)·factor, in each column that has a knee."""

    knees: np.ndarray  # (columns,) float64, like the next: a power of 2 near the median entry, or else 0
    factors: np.ndarray  # bring three quarters of the entries within about ±1

    @classmethod
    def of(cls, matrix: scipy.sparse.csr_array, largest: np.ndarray) -> LogScale | None:
        """For the columns in which outliers, or orders of magnitude, would hide the usual entries."""
        suspects = np.flatnonzero(largest > 1)
        columns = abs(matrix[:, suspects]).tocsc()
        columns.eliminate_zeros()
        counts, (knees, factors) = np.diff(columns.indptr), np.zeros((2, len(largest)))
        # Most columns are ruled out without a sort: a median that low needs half the entries that low.
        owners = np.repeat(np.arange(len(suspects)), counts)
        low = np.bincount(owners, columns.data < largest[suspects][owners] / _CROWDING, len(suspects))
        for at in np.flatnonzero((counts >= _FEWEST_ENTRIES) & (2 * low > counts)):
            entries = columns.data[columns.indptr[at] : columns.indptr[at + 1]].astype(np.float64)
            median, upper = 2 ** np.log2(np.quantile(entries, [0.5, 0.75])).round()  # so no row's own entry
            knees[suspects[at]], factors[suspects[at]] = median, 1 / np.log1p(upper / median)
        return cls(knees, factors) if knees.any() else None


@dataclass(frozen=True)
class SparseEncoder(Encoder):
    kind, part, position, columns = "sparse", "sparse", 80, ("X",)
    count: int
    factors: np.ndarray | None = None  # (count,) float32: brings each column within ±1
    logs: LogScale | None = None  # in place of some of those

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if (matrix := sample.table.sparse) is None:
            return
        factors = logs = None
        if encodings.numeric in ("piecewise", "robust"):
            largest = np.ones(matrix.shape[1])
            np.maximum.at(largest, matrix.indices, np.abs(matrix.data, dtype=np.float64))
            factors, logs = (1 / largest).astype(np.float32), LogScale.of(matrix, largest)
        yield (encoder := cls(matrix.shape[1], factors, logs)), encoder.encode(sample.table)

    def encode(self, source: Any) -> scipy.sparse.csr_array:
        given = source.sparse
        values = given.data if self.factors is None else given.data * self.factors[given.indices]
        if self.logs:
            logged = np.flatnonzero(self.logs.knees[given.indices])
            entries, columns = given.data[logged], given.indices[logged]
            sizes = np.log1p(np.abs(entries) / self.logs.knees[columns])
            values[logged] = np.sign(entries) * sizes * self.logs.factors[columns]
        return scipy.sparse.csr_array((values, given.indices, given.indptr), shape=given.shape)

    @property
    def width(self) -> int:
        return self.count

    def features(self) -> list[Feature]:
        return [Feature(name, name) for name in position_names(self.count)]

    def suits(self, schema: Schema) -> bool:
        if self.factors is None:
            return schema.width == self.count and not self.logs
        by_column = [self.factors, self.logs.knees, self.logs.factors] if self.logs else [self.factors]
        return schema.width == self.count and all(part.shape == (self.count,) for part in by_column)

    def describe(self, column: str) -> str:
        return counted(self.count, "column")
