"""Categories as one sparse column for each level, as linear models and the textbook network take them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
import scipy

from plainnet.columns.categories import count_levels, level
from plainnet.columns.schema import Column
from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.categories import (
    MAX_LEVELS,
    CategoryEncoder,
    Levels,
    fit_columns,
    fit_levels,
    with_rare_hashed,
)
from plainnet.support.errors import ensure

_MOST_AVERAGED = 200  # levels that stand for all of a column's, so that an unknown one's row stays sparse


@dataclass(frozen=True)
class AverageLevel:
    """What an unknown level counts as: a mixture of one category's sparse columns."""

    places: tuple[int, ...] = ()  # among those columns
    shares: tuple[float, ...] = ()

    @classmethod
    def of(cls, shares: np.ndarray) -> AverageLevel:
        """From each column's share of the training rows. Of many, an even sample of the rows' is taken."""
        if len(shares) > _MOST_AVERAGED:
            steps = np.round(np.cumsum(shares) * _MOST_AVERAGED)
            shares = np.diff(steps, prepend=0) / _MOST_AVERAGED
        places = np.flatnonzero(shares)
        return cls(tuple(places.tolist()), tuple(shares[places].tolist()))


@dataclass(frozen=True)
class OneHotEncoder(CategoryEncoder):
    """Gives each code from `first_code` on a sparse column of its own."""

    kind, part, position = "one_hot", "sparse", 50
    first_code: Literal[1, 2]  # 2 leaves out the first level, which is then the reference
    replaces_intercept: bool = False  # the first category keeps its first level even so
    averages: tuple[AverageLevel, ...] = ()  # for each category. Without them, an unknown level is all zeros

    def __post_init__(self) -> None:
        ensure(
            len(self.averages) in (0, len(self.levels))
            and all(
                len(each.places) == len(each.shares) and all(0 <= place < width for place in each.places)
                for each, width in zip(self.averages, self.widths, strict=False)
            ),
            "The categories' average levels are inconsistent.",
        )

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.categorical == "embedding":
            return
        names, levels = fit_columns(sample, encodings)
        if not names:
            return
        if encodings.categorical == "onehot":
            encoder = cls(names, levels, 1)
        else:
            columns = [column for column in sample.table.schema.columns if column.type == "category"]
            ordered = tuple(map(_in_declared_order, levels, columns))
            encoder = cls(names, ordered, 2, replaces_intercept=encodings.categorical == "dummy_as_intercept")
        yield encoder, encoder.encode(sample.table)

    @property
    def first_codes(self) -> list[int]:
        """For each category: the first code that has a column."""
        return [
            1 if self.replaces_intercept and not at else self.first_code for at in range(len(self.levels))
        ]

    @property
    def references(self) -> list[str]:
        """The levels that the others are measured from, named as features are."""
        categories = zip(self.columns, self.levels, self.first_codes, strict=True)
        return [f"{name}={own.labels[0]}" for name, own, first in categories if first == 2 and own.labels]

    @property
    def widths(self) -> list[int]:
        return [max(0, own.codes - first) for own, first in zip(self.levels, self.first_codes, strict=True)]

    @cached_property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def layout(self) -> dict[str, Any]:
        return {}

    @cached_property
    def codings(self) -> list[scipy.sparse.csr_array]:
        """For each category, (codes, its columns): the features that each code stands for."""
        codings, averages = [], self.averages or [AverageLevel()] * len(self.levels)
        for own, width, average in zip(self.levels, self.widths, averages, strict=True):
            codes = np.append(np.zeros(len(average.places), int), np.arange(own.codes - width, own.codes))
            places = np.append(np.array(average.places, int), np.arange(width))
            values = np.append(average.shares, np.ones(width))
            codings.append(scipy.sparse.csr_array((values, (codes, places)), (own.codes, width)))
        return codings

    @cached_property
    def _joint_coding(self) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """All the `codings` along one diagonal, and the row at which each starts."""
        starts = np.cumsum([0, *(own.codes for own in self.levels[:-1])])
        return scipy.sparse.csr_array(scipy.sparse.block_diag(self.codings)), starts

    def encode(self, source: Table) -> scipy.sparse.csr_array:
        coding, starts = self._joint_coding
        cells = coding[(super().encode(source) + starts).ravel()]  # a row for each cell
        row_starts = cells.indptr[:: len(starts)].copy()
        # Ones are exact in float32, and shares are not.
        values = cells.data if self.averages else cells.data.astype(np.float32)
        return scipy.sparse.csr_array((values, cells.indices, row_starts), (source.length, self.width))

    def with_averages(self, means: np.ndarray) -> OneHotEncoder:
        """With an unknown level counted as the average training row's. `means` are those of its features."""
        by_category = np.split(means, np.cumsum(self.widths)[:-1])
        return replace(self, averages=tuple(map(AverageLevel.of, by_category)))

    def with_levels_of(self, table: Table) -> tuple[OneHotEncoder, np.ndarray]:
        """With the levels that it lacks too, and the new place of each of its own features.

        A reference stays the reference. `averages` are left for the next fit to set.
        """
        levels = tuple(
            map(_with_new_levels, self.levels, map(count_levels, table.categories), self.first_codes)
        )
        grown, places, start = replace(self, levels=levels, averages=()), [], 0
        for old, new, first, width in zip(self.levels, levels, self.first_codes, grown.widths, strict=True):
            code_of = {name: code for code, name in enumerate(new.levels, 1)}
            codes = [code_of[name] for name in old.levels] + ([new.gap_code] if old.has_gaps else [])
            places += [start + code - first for code in codes[first - 1 :]]
            start += width
        return grown, np.array(places, int)

    def features(self) -> list[Feature]:
        return [
            Feature(name, f"{name}={label}")
            for name, own, first in zip(self.columns, self.levels, self.first_codes, strict=True)
            for label in own.labels[first - 1 :]
        ]

    @property
    def treatment(self) -> str:
        if self.first_code == 1:
            return "one-hot"
        return "one-hot, with no intercept" if self.replaces_intercept else "one-hot less the first"


def _in_declared_order(levels: Levels, column: Column) -> Levels:
    """Any level that the column's source did not declare follows those that it did."""
    ranks = {level(cell, column): rank for rank, cell in enumerate(column.level_order)}
    return replace(levels, levels=tuple(sorted(levels.levels, key=lambda name: ranks.get(name, np.inf))))


def _with_new_levels(levels: Levels, counts: pl.DataFrame, first_code: int) -> Levels:
    """Those in `counts`, from `count_levels`, are sorted in behind the first, or follow a declared order."""
    if not levels.levels and first_code == 2:  # a gap is the reference, and can only be the last code
        return levels
    met = fit_levels(counts, 1)
    new = [name for name in met.levels if not levels.knows(name)][: MAX_LEVELS - len(levels.levels)]
    first, others = levels.levels[:1], list(levels.levels[1:])
    others = sorted(others + new) if others == sorted(others) else others + new
    grown = replace(levels, levels=(*first, *others), has_gaps=levels.has_gaps or met.has_gaps)
    return with_rare_hashed(grown, counts.filter(pl.col("level").is_in(new)))
