"""What a model expects of its input: the columns, their types, and how their cells were written."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, get_args

from plainnet.io.images.tones import Tones
from plainnet.io.notation import FEW, Notation
from plainnet.support.errors import ensure, require

ColumnType = Literal["number", "category", "date", "text", "image", "ignored"]
SchemaKind = Literal["frame", "array", "strings", "sparse", "images"]
# What the numbers of training were: only 0 and 1, other whole numbers, fractions from -1 to 1, or any
# others. Empty if it is not known.
Extent = Literal["", "binary", "whole", "shares", "any"]

COLUMN_TYPES: tuple[ColumnType, ...] = get_args(ColumnType)
WIDEST_CODE = 40


@dataclass(frozen=True)
class Column(Notation):
    """One input column. By its notation, a single later cell is read as the column was in training."""

    name: str
    type: ColumnType
    code_width: int = 0  # categories made of digits: 3 for 007, 1 if unpadded; 0 for any other category
    verbatim: bool = False  # categories of codes such as 038.9, among which 250.0 is not 250
    extent: Extent = ""  # of a column of numbers
    # Given a frame from `read_table`, the model reads the file's own text again, and not the typed values.
    rereads: bool = False
    tolerance: float = field(default=0.5, kw_only=True)  # that of a model which was saved without one

    omits_defaults: ClassVar[bool] = True  # in a file, since there may be many columns

    def __post_init__(self) -> None:
        ensure(self.type in COLUMN_TYPES, f"Column {self.name!r} has the unknown type {self.type!r}.")
        ensure(self.decimal in (".", ","), f"Column {self.name!r} has an unknown decimal mark.")
        ensure(0 <= self.code_width <= WIDEST_CODE, f"Column {self.name!r} has an impossible code width.")
        ensure(1000 <= self.first_year <= 9800, f"Column {self.name!r} has an impossible century.")

    @classmethod
    def of(cls, name: str, type: ColumnType, notation: Notation, extent: Extent = "") -> "Column":
        return cls(name, type, extent=extent, rereads=True, **_fields_of(notation))

    @property
    def notation(self) -> Notation:
        return Notation(**_fields_of(self))

    @cached_property
    def labels(self) -> frozenset[str]:
        """In lower case."""
        return frozenset(label.casefold() for _, label in self.value_labels)

    @property
    def may_have_lost_its_unit(self) -> bool:
        """True only in a model that was saved with no `tolerance`, when `read_table` kept no units."""
        return not (self.unit or self.extent) and self.tolerance != FEW

    @cached_property
    def label_of_code(self) -> dict[str, str]:
        return dict(self.value_labels)

    @cached_property
    def code_of_label(self) -> dict[str, str]:
        """By the label in lower case. One that several codes share, or that is like a code, names none."""
        counts = Counter(label.casefold() for _, label in self.value_labels)
        codes = {label.casefold(): code for code, label in self.value_labels}
        return {label: code for label, code in codes.items() if counts[label] == 1 and not label.isdigit()}


def _fields_of(notation: Notation) -> dict[str, Any]:
    return {name: getattr(notation, name) for name in Notation.__dataclass_fields__}


@dataclass(frozen=True)
class Schema:
    """A "frame" is matched by name and an "array" by position; "strings" is one text column."""

    kind: SchemaKind
    columns: tuple[Column, ...] = ()
    width: int = 0  # sparse only
    image_shape: tuple[int, int, int] | None = None  # height, width, channels
    image_white: int = 0  # the value of white in 16-bit images; 0 if training had none
    labels: tuple[int, ...] = ()  # as in `Frame`
    image_tones: Tones | None = None  # an older model has only `image_white`

    def __post_init__(self) -> None:
        ensure(self.kind in get_args(SchemaKind), f"Unknown kind of input {self.kind!r}.")
        require(
            len({column.name for column in self.columns}) == len(self.columns), "Column names must differ."
        )
        ensure(
            bool(self.columns) == (self.kind in ("frame", "array", "strings")),
            f"The columns do not suit {self.kind} input.",
        )
        ensure(
            self.width > 0 if self.kind == "sparse" else self.width == 0,
            f"The width does not suit {self.kind} input.",
        )
        ensure(
            (self.image_shape is not None) == (self.kind == "images"),
            f"The image shape does not suit {self.kind} input.",
        )
        if self.image_shape is not None:
            require(min(self.image_shape) > 0 and self.image_shape[2] in (1, 3), "Impossible image shape.")
        ensure(0 <= self.image_white < 2**16, "Impossible value of white.")
        if self.kind == "strings":
            ensure([column.type for column in self.columns] == ["text"], "Strings are one text column.")

    def names(self, type: ColumnType) -> list[str]:
        """The columns of one type, in the order in which a table holds them."""
        return [column.name for column in self.columns if column.type == type]

    def without_level_orders(self) -> "Schema":
        """As a model keeps it, since an order names every level, however few rows have it."""
        if not any(column.level_order for column in self.columns):
            return self
        return replace(self, columns=tuple(replace(column, level_order=()) for column in self.columns))

    @cached_property
    def places(self) -> dict[str, tuple[ColumnType, int]]:
        """Each column's type, and its position among the columns of that type."""
        return {name: (kind, at) for kind in COLUMN_TYPES for at, name in enumerate(self.names(kind))}

    @cached_property
    def used(self) -> tuple[Column, ...]:
        """The columns that a prediction needs."""
        return tuple(column for column in self.columns if column.type != "ignored")

    @property
    def has_plain_columns(self) -> bool:
        """Whether it uses numbers, dates or categories, and not only texts and images."""
        return any(column.type not in ("text", "image") for column in self.used)

    @cached_property
    def photo_column(self) -> str:
        """The name of a column of images, if the model reads nothing else."""
        return self.used[0].name if [column.type for column in self.used] == ["image"] else ""

    @property
    def tones(self) -> Tones:
        """How a model of pixels reads them."""
        return self.image_tones or Tones(deep_white=self.image_white)

    @property
    def only_images(self) -> bool:
        return self.kind == "images" or bool(self.photo_column)

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.type == "number" for column in self.columns)
