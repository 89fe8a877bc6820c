"""Statistics of many-level categories: how often a level, or a pair of levels, was seen, and its mean target.

An embedding cannot learn much about a level that has only a few rows, and nothing about pairs of them. These
numbers are shared by all levels, so the network learns once how far to trust them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np

from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.ledgers import KEY_BASE, Ledgers, crossing_keys
from plainnet.encoders.outcomes import TrainingFeatures
from plainnet.encoders.rows import Rows
from plainnet.support.errors import ensure

MANY_LEVELS = 32
_MOST_PAIRED = 8  # columns, so at most 28 pairs
_MOST_KEYS = 3_000_000  # rows × crossings, which bounds the model's size


@dataclass(frozen=True, eq=False)
class CrossingStatistics(Encoder):
    """A crossing is some category columns. Each gives `values[key's position] - center[crossing]`.

    A subclass says how a row's codes become its keys.
    """

    reads, part, derived = ("category", "number", "date"), "numbers", True
    columns: tuple[str, ...]  # the one behind each column of `Rows.codes`
    keys: np.ndarray  # (keys,) int64, increasing: those of `keys_of` that training had
    values: np.ndarray  # (keys + 1, statistics) float32; the last row, all zeros, is for any other key
    center: np.ndarray  # (crossings, statistics) float32

    def __post_init__(self) -> None:
        ensure(
            self.keys.dtype == np.int64
            and self.values.dtype == self.center.dtype == np.float32
            and self.center.ndim == 2
            and self.keys.shape == (self.keys.size,)
            and self.values.shape == (self.keys.size + 1, self.center.shape[1])
            and self.keys.size
            and len(self.crossed_columns) == len(self.center)
            and all(at in range(len(self.columns)) for places in self.crossed_columns for at in places),
            "The category statistics are inconsistent.",
        )

    @property
    def crossed_columns(self) -> list[list[int]]:
        """Each crossing's columns of `Rows.codes`."""
        raise NotImplementedError

    def keys_of(self, codes: np.ndarray) -> np.ndarray:
        """(rows, crossings) int64, as `Ledgers` takes them."""
        raise NotImplementedError

    def recoded(self, new_codes: Sequence[np.ndarray], levels: Sequence[int]) -> Self:
        """The same statistics, for so many `levels`, among which a code c is `new_codes[column][c]`."""
        raise NotImplementedError

    def _crossing_name(self, places: Sequence[int]) -> str:
        return " × ".join(dict.fromkeys(self.columns[at] for at in places))

    def features(self) -> list[Feature]:
        kinds = ["count", *(f"target {index}" for index in range(1, self.center.shape[1]))]
        return [
            Feature(self.columns[places[0]], f"{self._crossing_name(places)} ({kind})")
            for places in self.crossed_columns
            for kind in kinds
        ]

    @property
    def width(self) -> int:
        return self.center.size

    def encode(self, source: Rows) -> np.ndarray:
        """(rows, width) float32, one crossing's statistics after another's."""
        codes = source.parts["codes"]
        keys = self.keys_of(codes).T  # a crossing at a time, so that searches stay in cache
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        positions = np.where(self.keys[found] == keys, found, len(self.keys)).T
        return (self.values[positions] - self.center).reshape(len(codes), self.width)


@dataclass(frozen=True, eq=False)
class StatisticsEncoder(CrossingStatistics):
    """For each many-level column, and for pairs of them. A key holds the two codes themselves."""

    kind, position = "statistics", 90
    crossings: np.ndarray  # (crossings, 2) int64: columns of `Rows.codes`, the same one twice if alone
    blurred: bool = False  # the targets went through a `Blur`, as in any but an older model

    def __post_init__(self) -> None:
        is_pairs = self.crossings.dtype == np.int64 and self.crossings.shape[1:] == (2,)
        ensure(is_pairs, "The category statistics are inconsistent.")
        super().__post_init__()

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if not (encodings.level_statistics and sample.outcomes):
            return
        crossings = choose_crossings([levels for _, levels in sample.code_columns], sample.outcomes.rows)
        if len(crossings):
            columns = tuple(name for name, _ in sample.code_columns)
            keys_of = partial(crossing_keys, crossings=crossings)
            ledgers = Ledgers(sample.outcomes, keys_of, blurred=sample.private)
            yield cls(columns, *ledgers.final_statistics(), crossings, sample.private), None

    def for_training(self, sample: Sample, by_member: bool) -> TrainingFeatures:
        assert sample.outcomes
        return Ledgers(sample.outcomes, self.keys_of, by_member, self.blurred).training_features

    @property
    def crossed_columns(self) -> list[list[int]]:
        return self.crossings.tolist()

    def keys_of(self, codes: np.ndarray) -> np.ndarray:
        return crossing_keys(codes, self.crossings)

    def recoded(self, new_codes: Sequence[np.ndarray], levels: Sequence[int]) -> Self:
        crossings, *codes = np.unravel_index(self.keys, (len(self.crossings), KEY_BASE, KEY_BASE))
        starts, lookup = np.cumsum([0, *map(len, new_codes)]), np.concatenate(new_codes)
        first, second = (lookup[starts[self.crossings[crossings, side]] + codes[side]] for side in (0, 1))
        return replace(self, keys=(crossings.astype(np.int64) * KEY_BASE + first) * KEY_BASE + second)

    def describe(self, column: str) -> str:
        return "with each level's count and mean target" * (self.columns.index(column) in self.crossings)


def choose_crossings(level_counts: list[int], rows: int) -> np.ndarray:
    columns = [
        int(at) for at in np.argsort(level_counts, kind="stable")[::-1] if level_counts[at] > MANY_LEVELS
    ]
    crossings = [(column, column) for column in columns] + list(combinations(columns[:_MOST_PAIRED], 2))
    return np.array(crossings[: _MOST_KEYS // rows], np.int64).reshape(-1, 2)
