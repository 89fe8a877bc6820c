"""For predicting later dates: each row's week of the year, and the columns that name its series.

A series is the rows that share the few columns, such as shop and product, that tell one date's rows apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.dates import DAYS_A_YEAR, SECONDS_A_DAY
from plainnet.support.errors import ensure

_MOST_KEYS, _ROWS_A_SERIES, _DISTINCT_SHARE = 3, 20, 0.98
_MOST_SERIES = 10_000


def is_whole(values: np.ndarray) -> bool:
    return all(
        not ((some != np.floor(some)) & (some == some) | (np.abs(some) >= 2**53)).any()
        for some in (values[:100], values)
    )


def series_columns(sample: Sample, encodings: Encodings) -> tuple[str, ...] | None:
    """The columns that name a row's series, which are none for a single one. None if there are no series."""
    table = sample.table
    if sample.times is None or sample.time_column not in table.schema.names("date"):
        return None
    most = min(_MOST_SERIES, table.length / _ROWS_A_SERIES)
    codes = _possible_names(sample, encodings, most)
    names = list(codes)
    frame = pl.DataFrame({"time": sample.times} | {str(at): codes[name] for at, name in enumerate(names)})

    def distinct(chosen: list[str]) -> int:
        return frame.select(chosen).n_unique() if chosen else 1

    chosen: list[str] = []
    while distinct(["time", *chosen]) < _DISTINCT_SHARE * table.length:
        options = [[*chosen, each] for each in frame.columns[1:] if each not in chosen]
        options = [each for each in options if distinct(each) <= most]
        if not options or len(chosen) == _MOST_KEYS:
            return None
        chosen = max(options, key=lambda each: (distinct(["time", *each]), -distinct(each)))
    return tuple(names[int(at)] for at in chosen)


def _possible_names(sample: Sample, encodings: Encodings, most_values: float) -> dict[str, pl.Series]:
    """The categories and whole numbers that have few enough values to name a series."""
    table, schema = sample.table, sample.table.schema
    columns = {name: pl.Series(table.column(name), dtype=pl.String) for name in schema.names("category")}
    for name in schema.names("number"):
        if name not in (sample.exposure, *encodings.ordinal) and is_whole(table.column(name)):
            columns[name] = pl.Series(table.column(name))
    return {
        name: cells
        for name, cells in columns.items()
        if cells.n_unique() <= most_values and cells.null_count() < len(cells)
    }


@dataclass(frozen=True)
class SeasonEncoder(Encoder):
    """A date's week of the year or, if dates are further apart, its month, as a category."""

    kind, reads, part, position = "seasons", ("date",), "codes", 46

    columns: tuple[str]
    seasons: int  # in a year
    days: float  # in each. 52 weeks are a day short of a year, but keep a holiday's weekday.
    offset: float  # days, which bring the dates to the middle of their periods

    def __post_init__(self) -> None:
        ensure(
            self.seasons > 0 and self.days > 0 and np.isfinite(self.offset), "The seasons are inconsistent."
        )

    @classmethod
    def of(cls, sample: Sample) -> Self | None:
        """None unless the rows are in the order of dates that span over a year."""
        if sample.times is None or sample.time_column not in sample.table.schema.names("date"):
            return None
        days = np.unique(sample.table.column(sample.time_column) / SECONDS_A_DAY)
        if np.ptp(days) <= DAYS_A_YEAR or (spacing := np.median(np.diff(days))) > 100:
            return None
        seasons, length = (52, 7.0) if spacing <= 14 else (12, DAYS_A_YEAR / 12)
        middle = np.angle(np.exp(2j * np.pi * days / length).sum()) / (2 * np.pi) * length
        return cls((sample.time_column,), seasons, length, float(np.round(length / 2 - middle) + 0.25))

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.level_statistics and (encoder := cls.of(sample)):
            yield encoder, encoder.encode(sample.table)

    def periods(self, seconds: np.ndarray) -> np.ndarray:
        """The number of each date's week or month, counted from 1970."""
        return np.floor((seconds / SECONDS_A_DAY + self.offset) / self.days)

    def encode(self, source: Table) -> np.ndarray:
        periods = self.periods(source.column(self.columns[0]))
        return np.nan_to_num(1 + periods % self.seasons).astype(np.int32)[:, None]

    @property
    def layout(self) -> dict[str, Any]:
        return {"levels": (1 + self.seasons,)}

    def features(self) -> list[Feature]:
        return [Feature(self.columns[0], f"{self.columns[0]} (season)")]

    @property
    def unit(self) -> str:
        return "week" if self.days == 7 else "month"

    def describe(self, column: str) -> str:
        return f"its {self.unit} of the year, as a category"
