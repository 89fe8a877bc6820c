"""Statistics of many-level categories: how often a level, or a pair of levels, was seen, and its mean target.

An embedding cannot learn much about a level that has only a few rows, and nothing about pairs of them. These
numbers are shared by all levels, so the network learns once how far to trust them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.rows import Rows
from plainnet.support.errors import require

MANY_LEVELS = 32
_MOST_PAIRED = 8  # columns, so at most 28 pairs
_MOST_KEYS = 3_000_000  # rows × crossings, which bounds the model's size
_MOST_AVERAGED_OUTPUTS = 4  # with more, only counts are kept
_PRIOR_ROWS = 3  # a level's mean is drawn toward the overall mean as if by this many rows


@dataclass(frozen=True)
class StatisticsEncoder(Encoder):
    """A crossing is one category column or two. Each gives `values[key's position] - center[crossing]`."""

    kind, reads, part, position, derived = "statistics", ("category", "number", "date"), "numbers", 90, True
    columns: tuple[str, ...]  # the one behind each column of `Rows.codes`
    crossings: np.ndarray  # (crossings, 2) int64: columns of `Rows.codes`, the same one twice if alone
    keys: np.ndarray  # (keys,) int64, increasing: those of `crossing_keys` that training had
    values: np.ndarray  # (keys + 1, statistics) float32; the last row, all zeros, is for any other key
    center: np.ndarray  # (crossings, statistics) float32

    def __post_init__(self) -> None:
        require(
            self.crossings.dtype == self.keys.dtype == np.int64
            and self.values.dtype == self.center.dtype == np.float32
            and self.center.ndim == 2
            and self.crossings.shape == (len(self.center), 2)
            and self.keys.shape == (self.keys.size,)
            and self.values.shape == (self.keys.size + 1, self.center.shape[1])
            and self.keys.size
            and np.isin(self.crossings, range(len(self.columns))).all(),
            "The category statistics are inconsistent.",
        )

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        crossings = choose_crossings([levels for _, levels in sample.code_columns], sample.table.length)
        if encodings.level_statistics and len(crossings) and sample.targets and sample.encoded:
            arrays, (features,) = _fit_sample(sample, crossings, [None])
            yield cls(tuple(name for name, _ in sample.code_columns), crossings, *arrays), features

    def without_targets(self, sample: Sample, held_out: Sequence[np.ndarray]) -> list[np.ndarray]:
        return _fit_sample(sample, self.crossings, held_out)[1]

    def features(self) -> list[Feature]:
        kinds = ["count", *(f"target {index}" for index in range(1, self.center.shape[1]))]
        names = [dict.fromkeys(self.columns[at] for at in pair) for pair in self.crossings]
        return [Feature(next(iter(own)), f"{' × '.join(own)} ({kind})") for own in names for kind in kinds]

    def describe(self, column: str) -> str:
        return "with each level's count and mean target" * (self.columns.index(column) in self.crossings)

    @property
    def width(self) -> int:
        return self.center.size

    def encode(self, source: Rows) -> np.ndarray:
        """(rows, width) float32, one crossing's statistics after another's."""
        codes = source.parts["codes"]
        keys = crossing_keys(codes, self.crossings).T  # a crossing at a time, so that searches stay in cache
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        positions = np.where(self.keys[found] == keys, found, len(self.keys)).T
        return (self.values[positions] - self.center).reshape(len(codes), self.width)


KEY_BASE = 1 << 20  # more than any code


def crossing_keys(codes: np.ndarray, crossings: np.ndarray) -> np.ndarray:
    """(rows, crossings) int64: the crossing's number and its two codes, as digits in base `KEY_BASE`."""
    high = np.arange(len(crossings)) * KEY_BASE + codes[:, crossings[:, 0]]
    return high * KEY_BASE + codes[:, crossings[:, 1]]


def choose_crossings(level_counts: list[int], rows: int) -> np.ndarray:
    columns = [
        int(at) for at in np.argsort(level_counts, kind="stable")[::-1] if level_counts[at] > MANY_LEVELS
    ]
    crossings = [(column, column) for column in columns] + list(combinations(columns[:_MOST_PAIRED], 2))
    return np.array(crossings[: _MOST_KEYS // rows], np.int64).reshape(-1, 2)


def _fit_sample(sample: Sample, crossings: np.ndarray, held_out: Sequence[np.ndarray | None]) -> "_Fitted":
    assert sample.targets and sample.encoded
    targets, rng = sample.targets(), np.random.default_rng(sample.seed)
    averaged = (targets if targets.shape[1] <= _MOST_AVERAGED_OUTPUTS else targets[:, :0]).toarray()
    codes = sample.encoded.parts["codes"]
    return fit_statistics(
        codes, crossings, averaged, sample.weights, sample.groups, rng, sample.times, held_out
    )


_Fitted = tuple[tuple[np.ndarray, np.ndarray, np.ndarray], list[np.ndarray]]


def fit_statistics(
    codes: np.ndarray,
    crossings: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    rng: np.random.Generator,
    times: np.ndarray | None = None,
    held_out: Sequence[np.ndarray | None] = (None,),
) -> _Fitted:
    """The encoder's keys, values and center, and the training rows' own features, from numeric targets.

    A training row's features come from the rows (or groups) before it in time or else, as in CatBoost, in a
    random order. Leaving out only its own fold is not enough: an embedding can learn a level's total, and
    that total less the other folds' is the row's own target.

    There are features for each mask in `held_out`. Its rows count for no others, and see all those.
    """
    rows = len(codes)
    weights = np.ones(rows) if weights is None else weights / weights.mean()  # their unit must not matter
    units = np.arange(rows) if groups is None else groups
    turns = rng.permutation(units.max() + 1)[units] if times is None else times
    deviations = [column - np.average(column, weights=weights) for column in targets.T]
    summands = [weights, *(weights * each for each in deviations)]

    def statistics(sums: list[np.ndarray]) -> np.ndarray:
        counts = np.maximum(sums[0], 0)
        return np.column_stack([np.log1p(counts), *(total / (counts + _PRIOR_ROWS) for total in sums[1:])])

    keys, values, centers, features = [], [], [], []
    for row_keys in crossing_keys(codes, crossings).T:
        distinct, positions = np.unique(row_keys, return_inverse=True)
        totals = [np.bincount(positions, each) for each in summands]
        training = statistics(_earlier_sums(summands, positions, turns))
        spread = training.std(axis=0)
        factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6)
        keys.append(distinct)
        values.append(statistics(totals) * factor)
        centers.append(training.mean(axis=0) * factor)
        versions = (
            training
            if held is None
            else statistics(
                _earlier_sums(
                    [each * ~held for each in summands], positions, np.where(held, turns.max() + 1, turns)
                )
            )
            for held in held_out
        )
        features.append([(each * factor - centers[-1]).astype(np.float32) for each in versions])
    table = np.concatenate([*values, np.zeros((1, len(summands)))], dtype=np.float32)
    return (np.concatenate(keys), table, np.array(centers, np.float32)), [
        np.hstack(own) for own in zip(*features, strict=True)
    ]


def _earlier_sums(summands: list[np.ndarray], levels: np.ndarray, turns: np.ndarray) -> list[np.ndarray]:
    """For each (rows,) summand, its sum over the rows of the same level and an earlier turn."""
    base = turns.max() + 1
    cells, cell_of_row = np.unique(levels * base + turns, return_inverse=True)
    level_start = np.searchsorted(cells, cells // base * base)
    running = (np.concatenate([[0], np.cumsum(np.bincount(cell_of_row, each))[:-1]]) for each in summands)
    return [(sums - sums[level_start])[cell_of_row] for sums in running]
