"""The feature plan: fitted once on the training rows, it turns any later table into a network's input."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from scipy.sparse import csr_array, hstack

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.categories import CategoricalEncoding, CategoryEncoder, fit_categories, one_hot
from plainnet.encoders.dates import DatePart, choose_parts, date_part
from plainnet.encoders.numbers import Columns, NumberEncoder, NumericEncoding, fit_numbers
from plainnet.encoders.pixels import PixelEncoding, fit_pixel_values
from plainnet.encoders.rows import Rows
from plainnet.encoders.statistics import LevelStatistics, choose_crossings, fit_statistics
from plainnet.encoders.text import MAX_TERMS, TextEncoder, TextEncoding, fit_text
from plainnet.model.network import Inputs
from plainnet.support.errors import require


@dataclass(frozen=True)
class Encodings:
    numeric: NumericEncoding = "zscore"
    categorical: CategoricalEncoding = "onehot"
    text: TextEncoding = "tfidf"
    pixels: PixelEncoding = "unit"
    bins: int = 48  # at most, for each embedded number
    min_level_count: int = 1
    embedding_width: int = 8
    level_statistics: bool = False  # for embedded categories of many levels
    max_terms: int = MAX_TERMS  # shared equally among the text columns


@dataclass(frozen=True)
class FeaturePlan:
    """`Rows.numbers` ends with the categories' statistics. `Rows.sparse` holds the one-hot categories, then
    each text column's terms, or else a sparse X.
    """

    schema: Schema
    encodings: Encodings
    date_parts: tuple[tuple[DatePart, ...], ...] = ()
    numbers: NumberEncoder | None = None  # of the number columns, then the dates' parts
    categories: tuple[CategoryEncoder, ...] = ()
    texts: tuple[TextEncoder, ...] = ()
    pixel_values: np.ndarray | None = None
    sparse_factors: np.ndarray | None = None  # (schema.width,) float32: brings a sparse X within ±1
    statistics: LevelStatistics | None = None

    def __post_init__(self) -> None:
        schema, factors = self.schema, self.sparse_factors
        require(
            len(self.date_parts) == len(schema.names("date"))
            and len(self._number_labels) == (len(self.numbers.order) if self.numbers else 0)
            and len(self.categories) == len(schema.names("category"))
            and len(self.texts) == len(schema.names("text"))
            and (self.pixel_values is not None) == (schema.kind == "images")
            and (self.pixel_values is None or self.pixel_values.shape == (256,))
            and (factors is None or factors.shape == (schema.width,))
            and (
                not self.statistics
                or np.isin(self.statistics.crossings, range(len(self.inputs.levels))).all()
            ),
            "The feature plan does not match its columns.",
        )

    @cached_property
    def inputs(self) -> Inputs:
        embedded = self.encodings.categorical == "embedding"
        return Inputs(
            numbers=sum(part.width for part in (self.numbers, self.statistics) if part),
            knots=self.numbers.knots if self.numbers else (),
            levels=tuple(encoder.codes for encoder in self.categories) if embedded else (),
            embedding_width=self.encodings.embedding_width,
            pixels=prod(self.schema.image_shape or (0,)),
            pixel_values=self.pixel_values,
            sparse=sum(self.one_hot_widths) + sum(text.width for text in self.texts) + self.schema.width,
        )

    @property
    def first_one_hot_code(self) -> int:
        return 2 if self.encodings.categorical == "dummy" else 1

    @property
    def one_hot_widths(self) -> list[int]:
        if self.encodings.categorical == "embedding":
            return []
        return [max(0, encoder.codes - self.first_one_hot_code) for encoder in self.categories]

    def encode(self, table: Table, text_matrices: list[csr_array] | None = None) -> Rows:
        """`text_matrices` are the text columns, if they have been encoded already."""
        numbers = codes = pixels = sparse = None
        dtype = np.float64 if self.encodings.numeric == "raw" else np.float32
        if self.numbers:
            numbers = self.numbers.encode(_number_columns(table, self.date_parts), table.length)
        if table.images is not None:
            pixels = table.images.reshape(table.length, self.inputs.pixels)
        if self.categories:
            columns = [
                encoder.encode(cells)
                for encoder, cells in zip(self.categories, table.categories, strict=True)
            ]
            codes = np.ascontiguousarray(np.array(columns, np.int32).T)
        parts = []
        if codes is not None and self.encodings.categorical != "embedding":
            parts.append(one_hot(codes, self.one_hot_widths, self.first_one_hot_code, dtype))
            codes = None
        parts += text_matrices or [
            encoder.encode(cells) for encoder, cells in zip(self.texts, table.texts, strict=True)
        ]
        if table.sparse is not None:
            given, factors = table.sparse, self.sparse_factors
            values = given.data if factors is None else given.data * factors[given.indices]
            parts.append(csr_array((values, given.indices, given.indptr), shape=given.shape))
        if self.inputs.sparse:
            sparse = (parts[0] if len(parts) == 1 else hstack(parts, format="csr")).astype(dtype, copy=False)
        return self.refresh_statistics(Rows(table.length, numbers, codes, pixels, sparse))

    def refresh_statistics(self, rows: Rows) -> Rows:
        """The rows with the statistics that belong to their codes."""
        if self.statistics is None or rows.codes is None:
            return rows
        return self._with_statistics(rows, self.statistics.encode(rows.codes))

    def _with_statistics(self, rows: Rows, features: np.ndarray) -> Rows:
        if self.numbers and rows.numbers is not None:
            features = np.hstack([rows.numbers[:, : self.numbers.width], features])
        return replace(rows, numbers=features)

    def learn_statistics(
        self,
        rows: Rows,
        targets: np.ndarray,
        weights: np.ndarray | None,
        groups: np.ndarray | None,
        seed: int,
    ) -> tuple["FeaturePlan", Rows]:
        """The plan and its training rows with category statistics, where the encodings ask for them."""
        crossings = choose_crossings(list(self.inputs.levels), rows.length)
        if not (self.encodings.level_statistics and len(crossings)) or rows.codes is None:
            return self, rows
        statistics, features = fit_statistics(
            rows.codes, crossings, targets, weights, groups, np.random.default_rng(seed)
        )
        return replace(self, statistics=statistics), self._with_statistics(rows, features)

    @property
    def _number_labels(self) -> list[tuple[str, str]]:
        """(column, feature) for each of the number encoder's inputs."""
        dates = zip(self.schema.names("date"), self.date_parts, strict=True)
        return [(name, name) for name in self.schema.names("number")] + [
            (name, f"{name} ({part})") for name, parts in dates for part in parts
        ]

    def _feature_labels(self) -> list[tuple[str, str]]:
        labels, numbers = [], self._number_labels
        if self.numbers:
            labels += [numbers[index] for index in self.numbers.order]
            labels += [
                (numbers[index][0], f"{numbers[index][0]} (missing)") for index in self.numbers.flagged
            ]
        if self.statistics:
            names = self.schema.names("category")
            for first, second in self.statistics.crossings:
                crossing = names[first] if first == second else f"{names[first]} × {names[second]}"
                kinds = ["count", *(f"target {index}" for index in range(1, self.statistics.center.shape[1]))]
                labels += [(names[first], f"{crossing} ({kind})") for kind in kinds]
        labels += [("image", f"pixel{index}") for index in range(self.inputs.pixels)]
        if self.encodings.categorical != "embedding":
            for name, category in zip(self.schema.names("category"), self.categories, strict=True):
                labels += [
                    (name, f"{name}={label}") for label in category.labels[self.first_one_hot_code - 1 :]
                ]
        for name, text in zip(self.schema.names("text"), self.texts, strict=True):
            labels += [(name, f"{name}: {term}") for term in text.terms()]
        return labels + [(f"x{index}", f"x{index}") for index in range(self.schema.width)]

    def feature_names(self) -> list[str]:
        """A name for each column of `Rows.numbers`, `Rows.pixels` and `Rows.sparse`, in that order."""
        return [feature for _, feature in self._feature_labels()]

    def feature_sources(self) -> list[str]:
        """The original column behind each of `feature_names`."""
        return [column for column, _ in self._feature_labels()]


def _number_columns(table: Table, date_parts: tuple[tuple[DatePart, ...], ...]) -> Columns:
    if not date_parts:
        return table.numbers
    dates = zip(table.dates, date_parts, strict=True)
    return [*table.numbers, *(date_part(seconds, part) for seconds, parts in dates for part in parts)]


def fit_plan(schema: Schema, table: Table, encodings: Encodings) -> tuple[FeaturePlan, Rows]:
    """The plan, and the training table encoded by it."""
    date_parts = tuple(choose_parts(seconds, cycles=encodings.numeric != "raw") for seconds in table.dates)
    columns, numbers, sparse_factors = _number_columns(table, date_parts), None, None
    if len(columns):
        flaggable = [True] * len(table.numbers) + [part == "days" for parts in date_parts for part in parts]
        numbers = fit_numbers(columns, table.length, encodings.numeric, encodings.bins, np.array(flaggable))
    if table.sparse is not None and encodings.numeric in ("piecewise", "robust"):
        largest = np.ones(schema.width)
        np.maximum.at(largest, table.sparse.indices, np.abs(table.sparse.data, dtype=np.float64))
        sparse_factors = (1 / largest).astype(np.float32)
    texts = [
        fit_text(cells, encodings.text, encodings.max_terms // len(table.texts)) for cells in table.texts
    ]
    plan = FeaturePlan(
        schema,
        encodings,
        date_parts,
        numbers,
        tuple(fit_categories(cells, encodings.min_level_count) for cells in table.categories),
        tuple(encoder for encoder, _ in texts),
        None if table.images is None else fit_pixel_values(table.images, encodings.pixels),
        sparse_factors,
    )
    return plan, plan.encode(table, [matrix for _, matrix in texts])
