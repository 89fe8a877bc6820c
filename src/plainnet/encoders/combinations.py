"""Statistics of three or four categories together, where `training/screening` has found that they matter.

Such a combination is often one row's alone, so none is stored as its codes. It is known by a short hash: the
sum of a random salt for each of its levels, modulo a number of buckets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from plainnet.encoders.base import Encoder, Encodings, Sample
from plainnet.encoders.ledgers import KEY_BASE, Ledgers
from plainnet.encoders.outcomes import TrainingFeatures
from plainnet.encoders.statistics import CrossingStatistics
from plainnet.support.errors import ensure

_BUCKETS_A_ROW = 256  # so an unseen combination is taken for a seen one at most 1 time in 256


@dataclass(frozen=True, eq=False)
class CombinationHash:
    crossed: np.ndarray  # (crossings, code columns) bool: the columns of each
    levels: tuple[int, ...]  # of each column of codes
    salts: np.ndarray  # (all levels,) int64, one column's after another's
    buckets: int

    def __post_init__(self) -> None:
        ensure(
            self.crossed.dtype == bool
            and self.crossed.shape[1:] == (len(self.levels),)
            and self.salts.dtype == np.int64
            and self.salts.shape == (sum(self.levels),)
            and 0 < self.buckets <= KEY_BASE**2,
            "The combinations of categories are inconsistent.",
        )

    @cached_property
    def first_salts(self) -> np.ndarray:
        """Where each column's salts start."""
        return np.cumsum([0, *self.levels[:-1]])

    def keys(self, codes: np.ndarray) -> np.ndarray:
        """(rows, crossings) int64, as `Ledgers` takes them."""
        sums = self.salts[codes + self.first_salts] @ self.crossed.T
        return np.arange(len(self.crossed)) * KEY_BASE**2 + sums % self.buckets


@dataclass(frozen=True, eq=False)
class CombinationEncoder(CrossingStatistics):
    kind, position = "combinations", 91
    hash: CombinationHash

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if not (encodings.combinations and sample.outcomes):
            return
        columns, levels = zip(*sample.code_columns, strict=True)
        crossed = np.array([np.isin(columns, names) for names in encodings.combinations])
        buckets = min(_BUCKETS_A_ROW * sample.outcomes.rows, KEY_BASE**2)
        salts = np.random.default_rng(sample.seed).integers(buckets, size=sum(levels))
        hashing = CombinationHash(crossed, levels, salts, buckets)
        ledgers = Ledgers(sample.outcomes, hashing.keys, blurred=True)
        yield cls(columns, *ledgers.final_statistics(), hashing), None

    def for_training(self, sample: Sample, by_member: bool) -> TrainingFeatures:
        assert sample.outcomes
        return Ledgers(sample.outcomes, self.keys_of, by_member, blurred=True).training_features

    @property
    def crossed_columns(self) -> list[list[int]]:
        return [np.flatnonzero(marks).tolist() for marks in self.hash.crossed]

    def keys_of(self, codes: np.ndarray) -> np.ndarray:
        return self.hash.keys(codes)

    def recoded(self, new_codes: Sequence[np.ndarray], levels: Sequence[int]) -> Self:
        """A level keeps its salt, and a new one shares that of "unknown"."""
        salts = []
        for first, codes, count in zip(self.hash.first_salts, new_codes, levels, strict=True):
            salts.append(np.full(count, self.hash.salts[first]))
            salts[-1][codes] = self.hash.salts[first : first + len(codes)]
        return replace(self, hash=replace(self.hash, levels=tuple(levels), salts=np.concatenate(salts)))

    def describe(self, column: str) -> str:
        at = self.columns.index(column)
        own = [self._crossing_name(places) for places in self.crossed_columns if at in places]
        return f"with the count and mean target of {', '.join(own)}" if own else ""
