"""Categories: each level seen in training gets a code, for an embedding or a one-hot column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import (
    TRUTH_WORDS,
    by_loose_spelling,
    count_levels,
    is_time_or_float,
    loose_spelling,
)
from plainnet.columns.categories import level as level_of
from plainnet.columns.schema import Column, Schema
from plainnet.columns.table import Strings, Table
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME, Encoder, Encodings, Sample
from plainnet.encoders.rare_levels import EXACT, HASH, HashedCodes, short_hashes
from plainnet.support.errors import ensure
from plainnet.support.wording import counted

MAX_LEVELS = 50_000  # a column's most frequent levels; the rest are "unknown"


@dataclass(frozen=True)
class Levels:
    """Level i has the code i + 1. A gap follows them if training had gaps. Anything else is 0, "unknown".

    A rare level is known by a short hash. A file holds only the `concealed` form, which has a stand-in for
    its name and gives every cell the same code.
    """

    levels: tuple[str, ...]
    has_gaps: bool
    rare: tuple[tuple[str, str], ...] = ()  # those of the levels that few rows held, each with its hash
    # Rare times and floats that were not written in their loose spelling, each with a hash of that.
    respelled: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        ensure(len(set(self.levels)) == len(self.levels), "A category's levels must differ.")
        known, rare = set(self.levels), dict(self.rare)
        ensure(
            all(level in known and HASH.fullmatch(digits) for level, digits in self.rare)
            and all(level in rare and HASH.fullmatch(digits) for level, digits in self.respelled),
            "A category's rare levels are inconsistent.",
        )

    @cached_property
    def readable(self) -> tuple[str, ...]:
        """The levels that enough rows held for them to be shown to anyone."""
        rare = dict(self.rare)
        return tuple(level for level in self.levels if level not in rare)

    @cached_property
    def _stand_ins(self) -> dict[str, str]:
        return {level: f"(rare level {number})" for number, (level, _) in enumerate(self.rare, 1)}

    @property
    def concealed(self) -> Levels:
        """The same, without the names of the rare levels."""
        return replace(
            self,
            levels=tuple(self._stand_ins.get(level, level) for level in self.levels),
            rare=tuple((self._stand_ins[level], digits) for level, digits in self.rare),
            respelled=tuple((self._stand_ins[level], digits) for level, digits in self.respelled),
        )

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
        codes = {level: code for code, level in enumerate(self.levels, 1)}
        stand_ins = {stand_in: codes[level] for level, stand_in in self._stand_ins.items()}
        return {None: self.gap_code} | stand_ins | codes

    @cached_property
    def _code_of_loose(self) -> dict[str, int]:
        named = by_loose_spelling([self._stand_ins.get(level, level) for level in self.levels])
        return {spelling: self._code_of[level] for spelling, level in named.items()}

    @cached_property
    def by_exact_hash(self) -> HashedCodes:
        codes = {digits[1:]: self._code_of[level] for level, digits in self.rare if digits[0] == EXACT}
        return HashedCodes(codes, exact=True)

    @cached_property
    def by_loose_hash(self) -> HashedCodes:
        codes = {digits: self._code_of[level] for level, digits in self.rare if digits[0] != EXACT}
        return HashedCodes(codes, exact=False)

    def code(self, level: str | None) -> int:
        """A level that training had in another letter case or spacing has that one's code."""
        code = self._code_of.get(level)
        if code is not None or not level:
            return code or 0
        code = self.by_exact_hash.code(level) or self.loose_code(level) or self.by_loose_hash.code(level)
        return code or self._respelled_code(level)

    def _respelled_code(self, level: str) -> int:
        """The code of a rare time or float that training wrote in another way, or else 0."""
        if not (self.rare and is_time_or_float(spelling := loose_spelling(level))):
            return 0
        return self._by_respelled_hash.code(spelling) or self.by_loose_hash.code(spelling)

    @cached_property
    def _by_respelled_hash(self) -> HashedCodes:
        return HashedCodes({digits: self._code_of[level] for level, digits in self.respelled}, exact=False)

    def loose_code(self, spelling: str) -> int:
        """The code of the one readable level that is like this but for case and spacing, or else 0."""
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


def with_rare_hashed(levels: Levels, counts: pl.DataFrame) -> Levels:
    """The same codes, with a hash for each level that is rare in `counts`, from `count_levels`.

    Earlier hashes stay, so levels can be added. A word such as "yes" is no secret, and needs none.
    """
    few = set(counts.filter(pl.col("count") < FEWEST_ROWS_TO_NAME)["level"])
    rare = [level for level in levels.readable if level in few and level.casefold() not in TRUTH_WORDS]
    if not rare:
        return levels
    readable, earlier = set(levels.readable).difference(rare), [digits for _, digits in levels.rare]
    hashes = short_hashes(rare, list(readable), earlier)
    hashed = sorted(zip(rare, hashes, strict=True), key=itemgetter(1))
    return replace(levels, rare=(*levels.rare, *hashed), respelled=_with_respelled(levels, hashed))


def _with_respelled(levels: Levels, hashed: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """`levels.respelled`, with any of the newly `hashed` levels that need it."""
    loose = {level: loose_spelling(level) for level, digits in hashed if digits[0] != EXACT}
    spellings = {level: spelling for level, spelling in loose.items() if is_time_or_float(spelling)}
    counts = Counter(spellings.values())  # one that two levels share names neither
    others = [level for level, spelling in spellings.items() if spelling != level and counts[spelling] == 1]
    earlier = [digits for _, digits in levels.respelled]
    hashes = short_hashes([spellings[level] for level in others], (), earlier)
    return (*levels.respelled, *zip(others, hashes, strict=True))


def followed_by_new(levels: Levels, counts: pl.DataFrame) -> Levels:
    """The levels, and then those in `counts` that they lack, with rare ones concealed. Only a gap moves."""
    met = fit_levels(counts, 1)
    new = [name for name in met.levels if not levels.knows(name)][: MAX_LEVELS - len(levels.levels)]
    if not new:
        return replace(levels, has_gaps=True) if met.has_gaps and not levels.has_gaps else levels
    grown = Levels((*levels.levels, *new), levels.has_gaps or met.has_gaps, levels.rare)
    hidden = _rare_last(with_rare_hashed(grown, counts.filter(pl.col("level").is_in(new))))
    earlier = levels.concealed.levels
    added = set(hidden.levels).difference(earlier)
    return replace(hidden, levels=(*earlier, *(name for name in hidden.levels if name in added)))


def _rare_last(levels: Levels) -> Levels:
    """Concealed, and with the rare levels in their hashes' order: the alphabet's would hint at each."""
    hidden = levels.concealed
    return replace(hidden, levels=(*hidden.readable, *(stand_in for stand_in, _ in hidden.rare)))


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
        phrase = f"{counted(len(found.levels), 'level')}, {self.treatment}"
        if examples := [f"“{level[:40]}”" for level in found.readable[:3]]:
            phrase += ": " + ", ".join(examples if len(examples) == len(found.levels) else [*examples, "…"])
        return f"{phrase}; a gap is a level of its own" if found.has_gaps else phrase


def fit_columns(sample: Sample, encodings: Encodings) -> tuple[tuple[str, ...], tuple[Levels, ...]]:
    names = tuple(sample.table.schema.names("category"))
    counts = [
        sample.levels[name] if name in sample.levels else count_levels(cells)
        for name, cells in zip(names, sample.table.categories, strict=True)
    ]
    fitted = [fit_levels(each, encodings.min_level_count) for each in counts]
    if sample.private:
        fitted = list(map(with_rare_hashed, fitted, counts))
    if encodings.categorical == "embedding":  # only a linear model's table needs the names and their order
        fitted = list(map(_rare_last, fitted))
    return names, tuple(fitted)


def without_rare_labels(schema: Schema, encoders: Iterable[CategoryEncoder]) -> Schema:
    """The schema less the value labels that would name a rare level, or a cell of an unused column."""
    if not any(column.value_labels for column in schema.columns):
        return schema
    readable = {
        name: set(levels.readable)
        for encoder in encoders
        for name, levels in zip(encoder.columns, encoder.levels, strict=True)
    }

    def narrowed(column: Column) -> Column:
        if column.type == "number":  # whose labels name points on a scale
            return column
        shown = readable.get(column.name, set())
        labels = (pair for pair in column.value_labels if level_of(pair[0], column) in shown)
        return replace(column, value_labels=tuple(labels))

    return replace(schema, columns=tuple(map(narrowed, schema.columns)))
