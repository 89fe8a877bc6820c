"""What a user can say about a file. This module imports nothing heavy, so the command line starts at once."""

from dataclasses import dataclass, field
from typing import Literal

from plainnet.support.errors import require
from plainnet.support.wording import either, option


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for what is otherwise found from the file. See `read_table`."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    no_header: bool = False
    decimal: str | None = None
    date_format: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        require(
            self.header_row is None or self.header_row >= 1, f"{option('header_row')} counts lines from 1."
        )
        require(
            not (self.no_header and self.header_row),
            f"Give {option('header_row')} or {option('no_header')}, not both.",
        )
        require(self.decimal in (None, ".", ","), f"{option('decimal')} must be . or ,")


@dataclass(frozen=True)
class Streaming:
    wanted: bool | None = None  # None: if the data is large
    chunk_rows: int | None = None


# Columns whose type the user has named, as (name or position, type).
ColumnChoices = tuple[tuple[str | int, str], ...]


@dataclass(frozen=True)
class SplitBy:
    """The column that decides which rows may be held out."""

    kind: Literal["group", "time"]
    name: str

    def __str__(self) -> str:
        parameter = option("time_by") if self.kind == "time" else either("groups", "--group-by")
        return parameter if self.name == parameter else f"{parameter} {self.name!r}"


@dataclass(frozen=True)
class Settled:
    """What a fit that has begun made of its columns. That stands, whatever the rules would say now."""

    features: tuple[tuple[str, str], ...] = ()  # (name, type) of those that might be taken for ids
    finds_groups: bool = True
    drops_ids: bool = True  # that repeat, where the user has chosen the split


NOTHING_SETTLED = Settled()


@dataclass(frozen=True)
class Roles:
    """What the columns say of a row besides its features and its target."""

    weight: str | None = None  # a column, which is then no feature
    tag_separator: str | None = None  # within the target's cells
    by: SplitBy | None = None  # a column of groups is no feature, and one of times may be
    settled: Settled = field(default=NOTHING_SETTLED, compare=False)
    id_column: str | None = None  # whose cells name the rows in a report


NO_ROLES = Roles()
