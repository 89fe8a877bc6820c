"""What every encoder is: fitted on training rows, it turns some columns into a part of a network's input."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl
import scipy

from plainnet.columns.schema import ColumnType, Schema
from plainnet.columns.table import Table
from plainnet.encoders.formulas import Formula
from plainnet.encoders.outcomes import OutcomeSource, TrainingFeatures
from plainnet.parameters.words import TextEncoding
from plainnet.support.variants import Variant

# "robust" centres on the median, divides by the interquartile range and clips smoothly.
# "piecewise" does the same, and the network then embeds the result.
# "banded" gives the band that a value is in, for an additive model.
NumericEncoding = Literal["piecewise", "robust", "zscore", "raw", "banded"]
# "dummy" is one-hot without the first level, which a linear model's intercept stands for.
# Under "dummy_as_intercept" there is none, so the first category keeps every level.
CategoricalEncoding = Literal["embedding", "onehot", "dummy", "dummy_as_intercept"]
PixelEncoding = Literal["unit", "standard_sqrt"]
Learnt = TypeVar("Learnt")

MAX_TERMS = 100_000
FEWEST_ROWS_TO_NAME = 3  # a level, term or code that fewer training rows hold is stored only as a short hash


@dataclass(frozen=True)
class Encodings:
    """A recipe's choices, from which each encoder tells whether and how it applies."""

    numeric: NumericEncoding = field(default="zscore", metadata={"setting": "numeric_encoding"})
    categorical: CategoricalEncoding = field(default="onehot", metadata={"setting": "categorical_encoding"})
    text: TextEncoding = field(default="tfidf", metadata={"setting": "text_encoding"})
    pixels: PixelEncoding = "unit"
    bins: int = 48  # at most, for each embedded number
    min_level_count: int = 1
    rank_crowded: bool = True  # a column whose values scaling would crowd together is replaced by its ranks
    level_statistics: bool = False  # for embedded categories of many levels
    max_terms: int = MAX_TERMS  # shared equally among the text columns
    ordinal: tuple[str, ...] = ()  # numbers that are never also read as codes
    pretrained: tuple[tuple[str, str], ...] = ()  # columns, and the models that give them features
    unaccented: bool = False  # a term with accents also counts as the same term without them
    series: tuple[str, ...] | None = None  # the columns that name the series, if their past is followed
    # What screening has found: features to generate, and three or four categories to take together.
    formulas: tuple[Formula, ...] = ()
    combinations: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True)
class Sample:
    """What an encoder may learn from: all the training rows, or an even sample of a stream."""

    table: Table
    levels: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # as in `Census`, if `table` is a sample
    targets: Callable[[], scipy.sparse.csr_array] | None = None  # (rows, outputs): the perfect predictions
    weights: np.ndarray | None = None
    units: np.ndarray | None = None  # each row's group or set of copies, numbered from 0
    seed: int = 0
    times: np.ndarray | None = None  # as in `Dataset`
    time_column: str = ""
    link: str = ""  # the objective's, which says whether and how a baseline can be added to the outputs
    zeros: np.ndarray | float = 0.0  # (outputs,): what `targets` has for a number that is 0
    exposure: str = ""  # the column that multiplies the prediction, and is no feature
    private: bool = True  # rare values are hashed and targets blurred. Only the oldest checkpoints do without
    # Only for a derived encoder: the rows' codes and targets, and the name and levels of each column of
    # codes.
    outcomes: OutcomeSource | None = None
    code_columns: Sequence[tuple[str, int]] = ()
    _learnt: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def once(self, name: str, learn: Callable[[], Learnt]) -> Learnt:
        """What `learn` gives, for something costly that several encoders need of this sample."""
        if name not in self._learnt:
            self._learnt[name] = learn()
        return self._learnt[name]


class Feature(NamedTuple):
    column: str  # the original column behind it
    name: str

    @property
    def marks_gaps(self) -> bool:
        """Whether it is a number's flag for a gap, or a category's level for one."""
        return self.name in (f"{self.column} (missing)", f"{self.column}=(missing)")


class Encoder(Variant):
    """A subclass in any module of this package joins every plan that its `fit` has something for."""

    reads: ClassVar[tuple[ColumnType, ...]] = ()  # the types that its columns may have
    part: ClassVar[str]  # the part of `Rows` that it writes
    position: ClassVar[int]  # encoders stand in a plan, and their features in a part, in this order
    # A derived encoder reads the others' `Rows` and not the table, so a feature may span several columns.
    derived: ClassVar[bool] = False
    columns: tuple[str, ...]  # the names of those that it reads

    @classmethod
    def variants(cls) -> dict[str, type[Self]]:
        if cls is Encoder:
            _import_encoders()
        return super().variants()

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        """Yield each encoder of this kind that the data calls for, with its encoding of the sample.

        A derived encoder yields None for that.
        """
        raise NotImplementedError

    def encode(self, source: Any) -> Any:
        """A (rows, width) matrix from a `Table` or, for a derived encoder, from `Rows`."""
        raise NotImplementedError

    def emphasis(self, encoded: np.ndarray) -> np.ndarray | None:
        """For a derived encoder of numbers: a factor on each row's weight in training, from its features."""
        return None

    def for_training(self, sample: Sample, by_member: bool) -> TrainingFeatures | None:
        """For a derived encoder that learns from targets: how the training rows get features of their own.

        `encode` would show a training row its own target. `by_member` asks for each member's version too.
        """
        return None

    @property
    def width(self) -> int:
        return len(self.features())

    def features(self) -> list[Feature]:
        """One for each column that `encode` writes."""
        return [Feature(name, name) for name in self.columns]

    def describe(self, column: str) -> str:
        """What it does with this column, which is one of its own, as a phrase for the report."""
        raise NotImplementedError

    def suits(self, schema: Schema) -> bool:
        """Whether the schema has the columns that it reads."""
        return all(schema.places.get(name, ("ignored",))[0] in self.reads for name in self.columns)

    def typical(self) -> dict[str, float]:
        """A central value for each number or date that it reads."""
        return {}

    @property
    def bins(self) -> dict[int, np.ndarray]:
        """For numbers: the knots of each feature that the network is to embed, by its position."""
        return {}

    @property
    def layout(self) -> dict[str, Any]:
        """For codes, `levels`, and for pixels, `pixel_values`: as in `Inputs`."""
        return {}


@cache
def _import_encoders() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
