"""A plan: the list of encoders that turns any table of one schema into a network's input."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
import scipy

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.categories import CategoryEncoder, without_rare_labels
from plainnet.encoders.rows import ALL_PARTS, Inputs, Rows
from plainnet.support.errors import ensure

Wanted = TypeVar("Wanted", bound=Encoder)


@dataclass(frozen=True, eq=False)
class Plan:
    """Each part of `Rows` holds its encoders' features in order, but that embedded numbers come first."""

    schema: Schema
    encoders: tuple[Encoder, ...]
    precision: Literal["float32", "float64"] = "float32"  # the second is for linear models

    def __post_init__(self) -> None:
        ensure(
            all(encoder.suits(self.schema) for encoder in self.encoders),
            "The encoders do not match the columns.",
        )

    def of_type(self, kind: type[Wanted]) -> list[Wanted]:
        return [encoder for encoder in self.encoders if isinstance(encoder, kind)]

    def with_encoder(self, old: Encoder, new: Encoder) -> "Plan":
        """The plan with one of its encoders replaced."""
        return replace(self, encoders=tuple(new if encoder is old else encoder for encoder in self.encoders))

    @cached_property
    def _writing(self) -> dict[str, list[Encoder]]:
        """The encoders of each part, leaving out those that have no feature."""
        return {
            part: [each for each in self.encoders if each.part == part and each.width] for part in ALL_PARTS
        }

    @cached_property
    def stages(self) -> tuple[list[Encoder], list[Encoder]]:
        """The encoders that read the table, and those that are derived from their output."""
        used = [encoder for encoders in self._writing.values() for encoder in encoders]
        return [each for each in used if not each.derived], [each for each in used if each.derived]

    @cached_property
    def _knots(self) -> dict[int, np.ndarray]:
        knots, first = dict[int, np.ndarray](), 0
        for encoder in self._writing["numbers"]:
            knots |= {first + position: edges for position, edges in encoder.bins.items()}
            first += encoder.width
        return knots

    @cached_property
    def number_order(self) -> np.ndarray | None:
        """How the numbers are rearranged to bring the embedded ones first, if they must be."""
        if list(self._knots) == list(range(len(self._knots))):
            return None
        count = sum(each.width for each in self._writing["numbers"])
        return np.array([*self._knots, *(at for at in range(count) if at not in self._knots)])

    @cached_property
    def inputs(self) -> Inputs:
        width = {part: sum(each.width for each in encoders) for part, encoders in self._writing.items()}
        levels = tuple(count for each in self._writing["codes"] for count in each.layout["levels"])
        values = next((each.layout["pixel_values"] for each in self._writing["pixels"]), None)
        return Inputs(
            width["numbers"], tuple(self._knots.values()), levels, width["pixels"], values, width["sparse"]
        )

    @cached_property
    def derived_numbers(self) -> list[tuple[Encoder, slice]]:
        """Each derived encoder of numbers that are not embedded, and its columns, which are the last."""
        encoders = [each for each in self.stages[1] if each.part == "numbers" and not each.bins]
        ends = np.cumsum(
            [self.inputs.numbers - sum(each.width for each in encoders), *(each.width for each in encoders)]
        )
        return list(zip(encoders, map(slice, ends, ends[1:]), strict=True))

    def positions(self, part: str) -> list[tuple[Encoder, np.ndarray]]:
        """Each encoder of this part of `Rows`, with the column that each of its features is written to."""
        encoders = self._writing[part]
        ends = np.cumsum([each.width for each in encoders], dtype=int)
        order = self.number_order if part == "numbers" else None
        columns = np.arange(ends.max(initial=0)) if order is None else np.argsort(order)
        return list(zip(encoders, np.split(columns, ends[:-1]), strict=False))

    def encode(self, table: Table) -> Rows:
        return self.derive(self.encode_columns(table))

    def encode_columns(self, table: Table) -> Rows:
        """What `derive` takes: the features that come from the table, in their encoders' order."""
        return self._appended(
            Rows(table.length), self.stages[0], [each.encode(table) for each in self.stages[0]]
        )

    def refresh(self, rows: Rows) -> Rows:
        """The rows with the derived features worked out afresh from the others."""
        if not self.stages[1]:
            return rows
        parts = rows.parts
        if self.number_order is not None:
            parts["numbers"] = parts["numbers"].take(np.argsort(self.number_order), axis=1)
        for encoder in self.stages[1]:
            parts[encoder.part] = parts[encoder.part][:, : -encoder.width]
        return self.derive(Rows(rows.length, **parts))

    def derive(self, rows: Rows, given: Mapping[str, np.ndarray] | None = None) -> Rows:
        """The rows from `encode_columns`, with their derived features added and their numbers in order.

        `given` has some of those already, by encoder's kind.
        """
        derived, given = self.stages[1], given or {}
        matrices = [given[each.kind] if each.kind in given else each.encode(rows) for each in derived]
        rows = self._appended(rows, derived, matrices) if derived else rows
        order = self.number_order
        return rows if order is None else replace(rows, numbers=rows.parts["numbers"].take(order, axis=1))

    @cached_property
    def code_columns(self) -> list[tuple[str, int]]:
        """For each column of `Rows.codes`: the column behind it, and its number of levels."""
        names = [feature.column for feature in self.features("codes")]
        return list(zip(names, self.inputs.levels, strict=True))

    def _appended(self, rows: Rows, encoders: Sequence[Encoder], matrices: Sequence[Any]) -> Rows:
        pieces = defaultdict(list, {part: [matrix] for part, matrix in rows.parts.items()})
        for encoder, matrix in zip(encoders, matrices, strict=True):
            pieces[encoder.part].append(matrix)
        parts = {}
        for part, own in pieces.items():
            if len(own) > 1:
                own = [
                    scipy.sparse.hstack(own, format="csr")
                    if part == "sparse"
                    else np.concatenate(own, axis=1)
                ]
            parts[part] = (
                own[0].astype(self.precision, copy=False) if part in ("numbers", "sparse") else own[0]
            )
        return Rows(rows.length, **parts)

    def without(self, kinds: Sequence[str]) -> tuple["Plan", Callable[[Rows], Rows]]:
        """The plan less the encoders of these kinds, and the way from this plan's rows to that one's."""
        kept = {
            part: np.repeat([each.kind not in kinds for each in own], [each.width for each in own])
            for part, own in self._writing.items()
        }
        if (order := self.number_order) is not None:
            kept["numbers"] = kept["numbers"][order]

        def narrowed(rows: Rows) -> Rows:
            parts = {
                name: part if kept[name].all() else part[:, kept[name]].copy()
                for name, part in rows.parts.items()
                if kept[name].any()
            }
            return Rows(rows.length, **parts)

        return replace(
            self, encoders=tuple(each for each in self.encoders if each.kind not in kinds)
        ), narrowed

    def features(self, *parts: str) -> list[Feature]:
        """One for each column of these parts of `Rows`."""
        found = []
        for part in parts:
            own = [feature for encoder in self._writing[part] for feature in encoder.features()]
            if part == "numbers" and self.number_order is not None:
                own = [own[at] for at in self.number_order]
            found += own
        return found

    @cached_property
    def coefficient_order(self) -> np.ndarray:
        """The features in the order of the columns, if each column has exactly one; otherwise as they are."""
        order = self._by_column(with_gaps=True)
        count = self.inputs.numbers + self.inputs.pixels + self.inputs.sparse
        return np.arange(count) if order is None else order

    @cached_property
    def slope_order(self) -> np.ndarray:
        """The same, less the features for gaps if that leaves each column one, as selectors expect."""
        order = self._by_column(with_gaps=False)
        return self.coefficient_order if order is None else order

    def _by_column(self, with_gaps: bool) -> np.ndarray | None:
        """The position of each used column's feature. None unless each has exactly one."""
        if not self.schema.columns or self.inputs.pixels:
            return None
        counted = [
            (feature.column, at)
            for at, feature in enumerate(self.features("numbers", "sparse"))
            if with_gaps or not feature.marks_gaps
        ]
        exposed = [feature.column for feature in self.features("exposure")]
        names = [column.name for column in self.schema.used if column.name not in exposed]
        if not names or sorted(name for name, _ in counted) != sorted(names):
            return None
        position = dict(counted)
        return np.array([position[name] for name in names])

    def feature_names(self) -> list[str]:
        """A name for each of a linear model's coefficients."""
        return [feature.name for feature in self.features("numbers", "pixels", "sparse")]

    def describe(self, column: str) -> list[str]:
        """What each encoder that reads this column does with it."""
        return [
            phrase for each in self.encoders if column in each.columns and (phrase := each.describe(column))
        ]


def fit_columns(sample: Sample, encodings: Encodings) -> tuple[Plan, Rows]:
    """Fit every encoder that applies and reads the table. Returns the plan, and its `encode_columns`."""
    fitted = _fit_encoders(sample, encodings, derived=False)
    precision: Literal["float32", "float64"] = "float64" if encodings.numeric == "raw" else "float32"
    plan = Plan(
        sample.table.schema.without_level_orders(), tuple(encoder for encoder, _ in fitted), precision
    )
    matrices = {id(encoder): matrix for encoder, matrix in fitted}
    plan = replace(plan, schema=without_rare_labels(plan.schema, plan.of_type(CategoryEncoder)))
    used = plan.stages[0]
    return plan, plan._appended(Rows(sample.table.length), used, [matrices[id(encoder)] for encoder in used])


def with_derived(plan: Plan, sample: Sample, encodings: Encodings) -> Plan:
    """The plan from `fit_columns`, with every derived encoder that applies."""
    fitted = _fit_encoders(sample, encodings, derived=True)
    return replace(plan, encoders=(*plan.encoders, *(encoder for encoder, _ in fitted))) if fitted else plan


def _fit_encoders(sample: Sample, encodings: Encodings, derived: bool) -> list[tuple[Encoder, Any]]:
    kinds = sorted(Encoder.variants().values(), key=lambda kind: kind.position)
    return [pair for kind in kinds if kind.derived == derived for pair in kind.fit(sample, encodings)]
