"""Dates: each becomes a few numbers, for its trend and for the cycles that it lies in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.numbers import Columns, NumberEncoder, fit_scaler

DatePart = Literal["days", "time of year", "weekday", "hour"]

SECONDS_A_DAY = 86_400
DAYS_A_YEAR = 365.2425
EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday; Monday is 0


def date_part(seconds: np.ndarray, part: DatePart) -> np.ndarray:
    days = seconds / SECONDS_A_DAY
    if part == "time of year":
        return days / DAYS_A_YEAR % 1
    if part == "weekday":
        return (np.floor(days) + EPOCH_WEEKDAY) % 7
    return seconds % SECONDS_A_DAY / 3600 if part == "hour" else days


def choose_parts(seconds: np.ndarray, cycles: bool) -> tuple[DatePart, ...]:
    """Days since 1970, and each cycle that varies and comes round more than once in the data."""
    known = seconds[~np.isnan(seconds)]
    if not cycles or not len(known):
        return ("days",)
    span = np.ptp(known) / SECONDS_A_DAY
    periods: dict[DatePart, float] = {"time of year": DAYS_A_YEAR, "weekday": 7, "hour": 1}
    return (
        "days",
        *(part for part, days in periods.items() if span > days and np.ptp(date_part(known, part))),
    )


def date_columns(dates: Iterable[np.ndarray], parts: Sequence[tuple[DatePart, ...]]) -> list[np.ndarray]:
    return [date_part(seconds, part) for seconds, own in zip(dates, parts, strict=True) for part in own]


@dataclass(frozen=True)
class DateEncoder(NumberEncoder):
    """Splits every date into its parts, and scales those as numbers."""

    kind, part, position = "dates", "numbers", 20
    parts: tuple[tuple[DatePart, ...], ...]

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.numeric == "banded":
            return
        if names := (table := sample.table).schema.names("date"):
            parts = tuple(choose_parts(seconds, cycles=encodings.numeric != "raw") for seconds in table.dates)
            encoder = cls(
                tuple(names), fit_scaler(date_columns(table.dates, parts), sample, encodings), parts
            )
            yield encoder, encoder.encode(table)

    def unscaled(self, table: Table) -> Columns:
        return date_columns(table.dates, self.parts)

    def features(self) -> list[Feature]:
        pairs = zip(self.columns, self.parts, strict=True)
        return [Feature(name, f"{name} ({part})") for name, parts in pairs for part in parts]

    def suits(self, schema: Schema) -> bool:
        return list(self.columns) == schema.names("date") and self.width == len(self.features())

    @property
    def firsts(self) -> np.ndarray:
        """Where each column's first part, its days, is among the features."""
        return np.cumsum([0, *map(len, self.parts)])[:-1]

    def typical(self) -> dict[str, float]:
        return dict(zip(self.columns, self.scaler.fill[self.firsts] * SECONDS_A_DAY, strict=True))

    def describe(self, column: str) -> str:
        return ", ".join(self.parts[self.columns.index(column)])
