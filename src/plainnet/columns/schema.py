"""What a model expects of its input: the columns, their types, and how their cells were written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from plainnet.io.images.tones import Tones
from plainnet.support.errors import ensure, require

ColumnType = Literal["number", "category", "date", "text", "image", "ignored"]
SchemaKind = Literal["frame", "array", "strings", "sparse", "images"]
DecimalMark = Literal[".", ","]

COLUMN_TYPES: tuple[ColumnType, ...] = get_args(ColumnType)
WIDEST_CODE = 40


@dataclass(frozen=True)
class Column:
    """One input column. The formats let a single later cell be read as the whole column was in training."""

    name: str
    type: ColumnType
    decimal: DecimalMark = "."  # numbers
    unit: str = ""  # numbers: the currency sign, percent sign or unit that cells carried; or a clock's layout
    date_format: str = ""  # dates, in strftime's notation; empty if they did not come as text
    code_width: int = 0  # categories made of digits: 3 for 007, 1 if unpadded; 0 for any other category
    boolean: bool = False  # categories that held only true and false
    zoned: bool | None = None  # dates: whether they came with a time zone; None if not known, or text in UTC

    def __post_init__(self) -> None:
        ensure(self.type in COLUMN_TYPES, f"Column {self.name!r} has the unknown type {self.type!r}.")
        ensure(self.decimal in (".", ","), f"Column {self.name!r} has an unknown decimal mark.")
        ensure(0 <= self.code_width <= WIDEST_CODE, f"Column {self.name!r} has an impossible code width.")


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
