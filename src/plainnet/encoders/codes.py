"""Whole numbers and days that act as codes: each value has a target of its own, unlike its neighbours'.

Such a column stays a number, and is also a category, with a category's statistics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME, Encoder, Encodings, Feature, Sample
from plainnet.encoders.categories import MAX_LEVELS
from plainnet.encoders.dates import SECONDS_A_DAY
from plainnet.encoders.seasons import is_whole, series_columns
from plainnet.support.errors import ensure
from plainnet.support.wording import counted

_ROWS_A_VALUE = 3  # at least, on average
_PRIOR_ROWS = 10
_LEAST_GAIN = 0.002  # the share of the target's variance that the values must explain, beyond the bins
_MOST_COLUMNS, _MOST_OUTPUTS = 12, 4
_HASHES_A_VALUE = 256
HASH_PRIME, HASH_FACTOR = 2**31 - 1, 1_583_458_089  # a product of such numbers fits in an int64


def _whole(table: Table, name: str) -> np.ndarray:
    values = np.asarray(table.column(name), np.float64)
    return np.floor(values / SECONDS_A_DAY) if table.schema.places[name][0] == "date" else values


def _hashes(values: np.ndarray, buckets: int) -> np.ndarray:
    """For each int64, a number below `buckets`."""
    return values % HASH_PRIME * HASH_FACTOR % HASH_PRIME % buckets


def _places(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's place in the increasing `known`, counted from 1; or 0."""
    places = np.searchsorted(known, values).clip(max=len(known) - 1)
    return (places + 1) * (known[places] == values)


@dataclass(frozen=True, eq=False)
class RareValues:
    """The values of a column that few rows held, as short hashes. Those with the same hash count as one."""

    buckets: int
    hashes: np.ndarray  # increasing int64

    def __post_init__(self) -> None:
        ensure(0 < self.buckets <= HASH_PRIME and _is_increasing(self.hashes), "The codes are inconsistent.")

    @classmethod
    def of(cls, values: np.ndarray) -> "RareValues":
        buckets = _HASHES_A_VALUE * len(values)
        return cls(buckets, np.unique(_hashes(values, buckets)))

    def places(self, values: np.ndarray) -> np.ndarray:
        """For each float: its hash's place, counted from 1; or 0."""
        whole = (values == np.floor(values)) & (np.abs(values) < 2.0**53)
        return whole * _places(
            self.hashes, _hashes(np.where(whole, values, 0).astype(np.int64), self.buckets)
        )


def _is_increasing(values: np.ndarray) -> bool:
    return bool(values.dtype == np.int64 and values.ndim == 1 and values.size and (np.diff(values) > 0).all())


@dataclass(frozen=True, eq=False)
class CodeEncoder(Encoder):
    """Value i has the code i + 1, and the rare values' hashes follow. Any other, or a gap, is 0."""

    kind, reads, part, position = "codes", ("number", "date"), "codes", 45

    columns: tuple[str, ...]
    values: tuple[np.ndarray, ...]  # for each column: increasing int64; for a date, its days since 1970
    rare: dict[str, RareValues] = field(default_factory=dict)  # by column

    def __post_init__(self) -> None:
        ensure(
            len(self.values) == len(self.columns)
            and all(map(_is_increasing, self.values))
            and self.rare.keys() <= set(self.columns),
            "The codes are inconsistent.",
        )

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if not (encodings.level_statistics and sample.targets):
            return
        table, found = sample.table, list(_candidates(sample, encodings))
        worthwhile = [column for column in found if column[0] >= _LEAST_GAIN]
        best = sorted(worthwhile, key=lambda column: -column[0])[:_MOST_COLUMNS]
        readable, rare = {}, {}
        for _, name, distinct in best:
            counts = np.bincount(_places(distinct, _whole(table, name)))[1:]
            is_rare = (counts < FEWEST_ROWS_TO_NAME) & sample.private
            readable[name] = distinct[~is_rare]
            if is_rare.any():
                rare[name] = RareValues.of(distinct[is_rare])
        if best:
            encoder = cls(tuple(readable), tuple(readable.values()), rare)
            yield encoder, encoder.encode(table)

    def encode(self, source: Table) -> np.ndarray:
        codes = np.empty((source.length, len(self.columns)), np.int32)
        for at, name in enumerate(self.columns):
            codes[:, at] = self.codes_of(name, _whole(source, name))
        return codes

    def codes_of(self, column: str, values: np.ndarray) -> np.ndarray:
        """The code of each of these floats in one column."""
        known = self.values[self.columns.index(column)]
        codes = _places(known, values)
        if column in self.rare and len(others := np.flatnonzero(codes == 0)):
            places = self.rare[column].places(values[others])
            codes[others] = np.where(places > 0, len(known) + places, 0)
        return codes

    def _count_levels(self, column: str) -> int:
        hashed = len(self.rare[column].hashes) if column in self.rare else 0
        return len(self.values[self.columns.index(column)]) + hashed

    @property
    def layout(self) -> dict[str, Any]:
        return {"levels": tuple(1 + self._count_levels(name) for name in self.columns)}

    def features(self) -> list[Feature]:
        return [Feature(name, f"{name} (code)") for name in self.columns]

    def describe(self, column: str) -> str:
        return f"also a category of {counted(self._count_levels(column), 'level')}"


def _candidates(sample: Sample, encodings: Encodings) -> Iterator[tuple[float, str, np.ndarray]]:
    """Each column that could be read as codes: what that would gain, its name, and its distinct values."""
    assert sample.targets
    table, targets, series = sample.table, None, series_columns(sample, encodings) or ()
    # Later rows have other days, and a constrained number may act only as a number.
    names = table.schema.names("number") + (table.schema.names("date") if sample.times is None else [])
    for name in names:
        if name in (sample.exposure, *encodings.ordinal) or not is_whole(values := _whole(table, name)):
            continue
        rows = np.flatnonzero(~np.isnan(values))
        if sample.units is not None:  # copies, or a group's rows, would agree on any column
            rows = rows[np.unique(sample.units[rows], return_index=True)[1]]
        distinct, value_of_row = np.unique(values[rows], return_inverse=True)
        if name in series:
            yield np.inf, name, distinct.astype(np.int64)
        elif encodings.bins < len(distinct) <= min(MAX_LEVELS, len(rows) / _ROWS_A_VALUE):
            targets = sample.targets()[:, :_MOST_OUTPUTS].toarray() if targets is None else targets
            yield _gain(value_of_row, targets[rows], encodings.bins), name, distinct.astype(np.int64)


def _gain(places: np.ndarray, targets: np.ndarray, bins: int) -> float:
    """How well a value's other rows predict what a row's bin does not, less twice that figure's noise."""

    def left_out(groups: np.ndarray, values: np.ndarray, prior: int) -> np.ndarray:
        sums = np.column_stack([np.bincount(groups, column) for column in values.T])
        return (sums[groups] - values) / (np.bincount(groups)[groups, None] - 1 + prior)

    ends, centred = np.bincount(places).cumsum(), targets - targets.mean(axis=0)
    residuals = centred - left_out((ends * bins // len(places))[places], centred, 1)
    gains = (np.square(residuals) - np.square(residuals - left_out(places, residuals, _PRIOR_ROWS))).sum(
        axis=1
    )
    return float(
        (gains.sum() - 2 * np.sqrt(np.square(np.bincount(places, gains)).sum()))
        / (np.square(centred).sum() or 1)
    )
