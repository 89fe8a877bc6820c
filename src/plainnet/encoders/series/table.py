"""What every encoder of series is: a table, with some values for each series in each season."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.encoders.base import Encoder, Encodings, Sample
from plainnet.encoders.rows import Rows
from plainnet.encoders.seasons import SeasonEncoder, series_columns
from plainnet.support.errors import ensure

_MOST_CELLS, _MOST_OUTPUTS = 5_000_000, 4  # cells are series × periods


def series_to_follow(sample: Sample, encodings: Encodings, outputs: int) -> tuple[str, ...] | None:
    """The columns that name the series. None if there are no series, or if their past cannot be kept."""
    season = SeasonEncoder.of(sample) if encodings.level_statistics and outputs <= _MOST_OUTPUTS else None
    if not season or (names := series_columns(sample, encodings)) is None:
        return None
    table = sample.table
    if encodings.categorical != "embedding" and set(names) & set(table.schema.names("category")):
        return None  # a series is known by its codes
    series = (
        pl.DataFrame({name: table.column(name) for name in names}, strict=False).n_unique() if names else 1
    )
    periods = np.ptp(season.periods(table.column(sample.time_column))) + 1
    return names if series * periods <= _MOST_CELLS else None


@dataclass(frozen=True, eq=False)
class SeriesIndex:
    """Which series a row is of, from its codes."""

    columns: tuple[str, ...]  # those that name the series, then the date
    places: np.ndarray  # int64: the names' in `Rows.codes`. An earlier release's has the season's after them
    factors: np.ndarray  # (columns - 1,) int64: a series' key is the sum of its codes times these
    keys: np.ndarray  # (series,) int64, increasing

    @staticmethod
    def of(sample: Sample, names: tuple[str, ...]) -> "SeriesIndex":
        """The series that these columns name, in a derived encoder's sample."""
        assert sample.outcomes
        coded = [name for name, _ in sample.code_columns]
        places = np.array([coded.index(name) for name in names], np.int64)
        factors = np.cumprod([1, *(sample.code_columns[place][1] for place in places)], dtype=np.int64)[:-1]
        keys = np.unique(sample.outcomes.sample.codes[:, places] @ factors)
        return SeriesIndex((*names, sample.time_column), places, factors, keys)

    @property
    def name_places(self) -> np.ndarray:
        return self.places[: len(self.factors)]

    def series_of(self, codes: np.ndarray) -> np.ndarray:
        """Each row's position in `keys`, or one past the last for a series that is not there."""
        row_keys = codes[:, self.name_places] @ self.factors
        nearest = np.searchsorted(self.keys, row_keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[nearest] == row_keys, nearest, len(self.keys))


@dataclass(frozen=True, eq=False)
class SeriesTable(SeriesIndex, Encoder):
    """A row's features are its series' values for its season, as they stood when training ended."""

    reads, derived = ("category", "number", "date"), True

    # (series + 1, 1 + seasons, features) float32. The last series is any other, and season 0 is for no date.
    values: np.ndarray

    def __post_init__(self) -> None:
        ensure(
            self.places.dtype == self.factors.dtype == self.keys.dtype == np.int64
            and self.name_places.shape == self.factors.shape == (len(self.columns) - 1,)
            and self.values.dtype == np.float32
            and self.values.ndim == 3
            and self.keys.shape == (len(self.values) - 1,)
            and self.keys.size,
            "The series' statistics are inconsistent.",
        )

    @property
    def width(self) -> int:
        return self.values.shape[2]

    @property
    def season_place(self) -> tuple[str, int]:
        """The part of `Rows` that has the season, and its column there."""
        return "season", 0

    def encode(self, source: Rows) -> np.ndarray:
        part, column = self.season_place
        series = self.series_of(source.parts["codes"]) if len(self.factors) else 0
        return self.values[series, source.parts[part][:, column]]

    def describe(self, column: str) -> str:
        return self.summary if column == self.columns[-1] else "names the series"

    @property
    def summary(self) -> str:
        """What it adds to the date, as a phrase for the report."""
        raise NotImplementedError
