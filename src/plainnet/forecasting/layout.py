"""What a forecaster expects of a history: its columns by role, and how often it has a row."""

from dataclasses import dataclass

from plainnet.columns.schema import Column
from plainnet.forecasting.frequency import Frequency
from plainnet.parameters.words import Skipped
from plainnet.support.errors import ensure


@dataclass(frozen=True)
class Roles:
    """The columns as the user has named them."""

    time: str
    target: str
    series: tuple[str, ...] = ()
    known: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    time: Column
    target: Column
    series: tuple[Column, ...]  # tell the series apart
    known: tuple[Column, ...]  # their future is known
    past: tuple[Column, ...]  # they vary within a series, and only their past is known
    static: tuple[
        Column, ...
    ]  # they describe a series. A column of `series` is one if series share its levels
    frequency: Frequency
    horizon: int
    skipped: Skipped | None  # what a date with no row means. Unless the user has said, it is missing
    may_be_empty: tuple[
        str, ...
    ]  # the known columns that had gaps in training, as one of holidays' names has
    is_never_negative: bool
    is_whole: bool  # every value of the target was a whole number

    def __post_init__(self) -> None:
        ensure(
            self.horizon > 0
            and self.target.type == "number"
            and (self.time.type == "number") == (self.frequency.unit == "number")
            and all(column.type in ("number", "category") for column in self.inputs),
            "The forecaster's columns are inconsistent.",
        )

    @property
    def inputs(self) -> tuple[Column, ...]:
        """Every column that a history needs beside the time and the target, once."""
        return tuple(dict.fromkeys((*self.series, *self.known, *self.past, *self.static)))
