"""Categories as one sparse column for each level, as linear models and the textbook network take them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy

from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.categories import CategoryEncoder, fit_columns


@dataclass(frozen=True)
class OneHotEncoder(CategoryEncoder):
    """Gives each code from `first_code` on a sparse column of its own."""

    kind, part, position = "one_hot", "sparse", 50
    first_code: Literal[1, 2]  # 2 leaves out the first level

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.categorical != "embedding" and (fitted := fit_columns(sample, encodings))[0]:
            yield (
                (encoder := cls(*fitted, 2 if encodings.categorical == "dummy" else 1)),
                encoder.encode(sample.table),
            )

    @property
    def widths(self) -> list[int]:
        return [max(0, levels.codes - self.first_code) for levels in self.levels]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def layout(self) -> dict[str, Any]:
        return {}

    def encode(self, source: Table) -> scipy.sparse.csr_array:
        codes, widths = super().encode(source), self.widths
        present = codes >= self.first_code
        columns = codes + (np.cumsum([0, *widths[:-1]]) - self.first_code)
        starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
        return scipy.sparse.csr_array(
            (np.ones(starts[-1], np.float32), columns[present], starts), (len(codes), sum(widths))
        )

    def features(self) -> list[Feature]:
        pairs = zip(self.columns, self.levels, strict=True)
        return [
            Feature(name, f"{name}={label}")
            for name, own in pairs
            for label in own.labels[self.first_code - 1 :]
        ]

    @property
    def treatment(self) -> str:
        return "one-hot" + " less the first" * (self.first_code == 2)
