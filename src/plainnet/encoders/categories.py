"""Categories: each level seen in training gets a code, for an embedding or a one-hot column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import by_loose_spelling, count_levels, loose_spelling
from plainnet.columns.schema import Schema
from plainnet.columns.table import Strings, Table
from plainnet.encoders.base import Encoder, Encodings, Sample
from plainnet.support.errors import ensure
from plainnet.support.wording import counted

MAX_LEVELS = 50_000  # a column's most frequent levels; the rest are "unknown"


@dataclass(frozen=True)
class Levels:
    """Level i has the code i + 1. A gap follows them if training had gaps. Anything else is 0, "unknown"."""

    levels: tuple[str, ...]
    has_gaps: bool

    def __post_init__(self) -> None:
        ensure(len(set(self.levels)) == len(self.levels), "A category's levels must differ.")

    @property
    def codes(self) -> int:
        return 1 + len(self.levels) + self.has_gaps

    @property
    def gap_code(self) -> int:
        return self.codes - 1 if self.has_gaps else 0

    @property
    def labels(self) -> list[str]:
        """What each code from 1 on stands for."""
        return [*self.levels, *["(missing)"] * self.has_gaps]

    @cached_property
    def _code_of(self) -> dict[str | None, int]:
        return {None: self.gap_code} | {level: code for code, level in enumerate(self.levels, 1)}

    @cached_property
    def _code_of_loose(self) -> dict[str, int]:
        return {spelling: self._code_of[level] for spelling, level in by_loose_spelling(self.levels).items()}

    def code(self, level: str | None) -> int:
        """A level that training had in another letter case or spacing has that one's code."""
        code = self._code_of.get(level)
        return self.loose_code(level or "") if code is None else code

    def loose_code(self, spelling: str) -> int:
        """The code of the one level that is like this but for case and spacing, or else 0."""
        return self._code_of_loose.get(loose_spelling(spelling), 0)

    def knows(self, level: str) -> bool:
        return self.code(level) > 0

    def encode(self, cells: Strings) -> np.ndarray | list[int]:
        if isinstance(cells, list):
            return [self._code_of.get(cell) or self.code(cell) for cell in cells]
        codes = cells.cast(pl.Enum(self.levels), strict=False).to_physical().cast(pl.Int32) + 1
        if codes.null_count() > cells.null_count():
            rows = (codes.is_null() & cells.is_not_null()).arg_true()
            others = cells.gather(rows)
            code_of = {level: self.code(level) for level in others.unique().to_list()}
            codes = codes.scatter(rows, others.replace_strict(code_of, return_dtype=pl.Int32))
        return codes.fill_null(self.gap_code).to_numpy()


def fit_levels(counts: pl.DataFrame, min_count: int) -> Levels:
    """From `count_levels`. Levels seen fewer than `min_count` times are unknown, which trains that code."""
    common = counts.drop_nulls().filter(pl.col("count") >= min_count)
    frequent = common.sort("count", "level", descending=[True, False]).head(MAX_LEVELS)
    return Levels(tuple(frequent["level"].sort().to_list()), counts["level"].has_nulls())


@dataclass(frozen=True)
class CategoryEncoder(Encoder):
    """Gives every category its code, which the network embeds."""

    kind, part, position = "categories", "codes", 40
    columns: tuple[str, ...]
    levels: tuple[Levels, ...]

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.categorical == "embedding" and (fitted := fit_columns(sample, encodings))[0]:
            yield (encoder := cls(*fitted)), encoder.encode(sample.table)

    def encode(self, source: Table) -> Any:
        codes = [levels.encode(cells) for levels, cells in zip(self.levels, source.categories, strict=True)]
        return np.ascontiguousarray(np.array(codes, np.int32).T)

    @property
    def layout(self) -> dict[str, Any]:
        return {"levels": tuple(levels.codes for levels in self.levels)}

    def suits(self, schema: Schema) -> bool:
        return list(self.columns) == schema.names("category") and len(self.columns) == len(self.levels)

    @property
    def treatment(self) -> str:
        return "embedded"

    def describe(self, column: str) -> str:
        found = self.levels[self.columns.index(column)]
        examples = ", ".join(f"“{level[:40]}”" for level in found.levels[:3]) + ", …" * (
            len(found.levels) > 3
        )
        gap = "; a gap is a level of its own" * found.has_gaps
        return f"{counted(len(found.levels), 'level')}, {self.treatment}: {examples}{gap}"


def fit_columns(sample: Sample, encodings: Encodings) -> tuple[tuple[str, ...], tuple[Levels, ...]]:
    names = tuple(sample.table.schema.names("category"))
    counts = [
        sample.levels[name] if name in sample.levels else count_levels(cells)
        for name, cells in zip(names, sample.table.categories, strict=True)
    ]
    return names, tuple(fit_levels(each, encodings.min_level_count) for each in counts)
