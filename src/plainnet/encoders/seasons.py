"""For predicting later dates: each row's week of the year, and what its series did before.

A series is the rows that share the few columns, such as shop and product, that tell one date's rows apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.dates import DAYS_A_YEAR, SECONDS_A_DAY
from plainnet.encoders.rows import Rows
from plainnet.support.errors import require

_MOST_KEYS, _ROWS_A_SERIES, _DISTINCT_SHARE = 3, 20, 0.98
_MOST_SERIES, _MOST_CELLS, _MOST_OUTPUTS = 10_000, 5_000_000, 4  # cells are series × periods
_HALF_LIFE = 0.25  # years, of a series' level and growth
_EARLIER_YEARS = 0.5  # the weight of a season's earlier years, against the year after each
_HORIZON = 0.2  # of the time that training spans, and at most a year
_ENOUGH_WITH_A_YEAR, _FIRST_YEAR_WEIGHT = 1 / 3, 0.02
_KINDS = ("level", "a year before", "growth")


def is_whole(values: np.ndarray) -> bool:
    return all(
        not ((some != np.floor(some)) & (some == some) | (np.abs(some) >= 2**53)).any()
        for some in (values[:100], values)
    )


def series_columns(sample: Sample, encodings: Encodings) -> tuple[str, ...] | None:
    """The columns that name a row's series, which are none for a single one. None if there are no series."""
    table, schema = sample.table, sample.table.schema
    if sample.times is None or sample.time_column not in schema.names("date"):
        return None
    codes = {name: pl.Series(table.column(name), dtype=pl.String) for name in schema.names("category")}
    numbers = (name for name in schema.names("number") if name not in (sample.exposure, *encodings.ordinal))
    codes |= {name: pl.Series(table.column(name)) for name in numbers if is_whole(table.column(name))}
    most = min(_MOST_SERIES, table.length / _ROWS_A_SERIES)
    names = [
        name for name, cells in codes.items() if cells.n_unique() <= most and cells.null_count() < len(cells)
    ]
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


@dataclass(frozen=True)
class SeasonEncoder(Encoder):
    """A date's week of the year or, if dates are further apart, its month, as a category."""

    kind, reads, part, position = "seasons", ("date",), "codes", 46

    columns: tuple[str]
    seasons: int  # in a year
    days: float  # in each. 52 weeks are a day short of a year, but keep a holiday's weekday.
    offset: float  # days, which bring the dates to the middle of their periods

    def __post_init__(self) -> None:
        require(
            self.seasons > 0 and self.days > 0 and np.isfinite(self.offset), "The seasons are inconsistent."
        )

    @classmethod
    def of(cls, sample: Sample, encodings: Encodings) -> "SeasonEncoder | None":
        wanted = encodings.level_statistics and encodings.revision > 1 and sample.times is not None
        if not wanted or sample.time_column not in sample.table.schema.names("date"):
            return None
        days = np.unique(sample.table.column(sample.time_column) / SECONDS_A_DAY)
        if np.ptp(days) <= DAYS_A_YEAR or (spacing := np.median(np.diff(days))) > 100:
            return None
        seasons, length = (52, 7.0) if spacing <= 14 else (12, DAYS_A_YEAR / 12)
        middle = np.angle(np.exp(2j * np.pi * days / length).sum()) / (2 * np.pi) * length
        return cls((sample.time_column,), seasons, length, float(np.round(length / 2 - middle) + 0.25))

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encoder := cls.of(sample, encodings):
            yield encoder, encoder.encode(sample.table)

    def periods(self, table: Table) -> np.ndarray:
        return np.floor((table.column(self.columns[0]) / SECONDS_A_DAY + self.offset) / self.days)

    def encode(self, source: Table) -> np.ndarray:
        return np.nan_to_num(1 + self.periods(source) % self.seasons).astype(np.int32)[:, None]

    @property
    def layout(self) -> dict[str, Any]:
        return {"levels": (1 + self.seasons,)}

    def features(self) -> list[Feature]:
        return [Feature(self.columns[0], f"{self.columns[0]} (season)")]

    def describe(self, column: str) -> str:
        return f"its {'week' if self.days == 7 else 'month'} of the year, as a category"


@dataclass(frozen=True, eq=False)
class SeriesEncoder(Encoder):
    """A series' recent level, its target in this season a year before, and its growth since then.

    Prediction has these as they stood when training ended, which may be long before. So a training row has
    them as they stood some random time before its own.
    """

    kind, reads, part, position, derived = "series", ("category", "number", "date"), "numbers", 91, True

    columns: tuple[str, ...]  # those that name the series, then the date
    places: np.ndarray  # (columns,) int64: theirs in `Rows.codes`
    factors: np.ndarray  # (columns - 1,) int64: a series' key is the sum of its codes times these
    keys: np.ndarray  # (series,) int64, increasing
    values: np.ndarray  # (series + 1, seasons + 1, features) float32; the last series is any other
    first_year_weight: float = 1.0  # in training, of a row that has no year before

    def __post_init__(self) -> None:
        require(
            self.places.dtype == self.factors.dtype == self.keys.dtype == np.int64
            and self.places.shape == (len(self.columns),) == (self.factors.size + 1,)
            and self.values.dtype == np.float32
            and self.values.ndim == 3
            and self.keys.shape == (len(self.values) - 1,)
            and self.keys.size,
            "The series' statistics are inconsistent.",
        )

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        season = SeasonEncoder.of(sample, encodings)
        if (
            not (season and sample.targets and sample.encoded)
            or (names := series_columns(sample, encodings)) is None
        ):
            return
        columns, (coded, levels) = (*names, sample.time_column), zip(*sample.code_columns, strict=True)
        if not set(columns) <= set(coded) or (targets := sample.targets()).shape[1] > _MOST_OUTPUTS:
            return
        places = np.array([coded.index(name) for name in columns], np.int64)
        factors = np.cumprod([1, *(levels[at] for at in places[:-1])], dtype=np.int64)[:-1]
        keys, series = np.unique(sample.encoded.parts["codes"][:, places[:-1]] @ factors, return_inverse=True)
        periods = season.periods(sample.table).astype(np.int64)
        if len(keys) * (np.ptp(periods) + 1) > _MOST_CELLS:
            return
        y, weights = targets.toarray(), np.ones(len(series)) if sample.weights is None else sample.weights
        standard = (y - y.mean(axis=0)) / np.maximum(y.std(axis=0), 1e-300)
        values, own = _follow(
            series, periods, standard, weights, season.seasons, np.random.default_rng(sample.seed)
        )
        # Later rows will have a year before. Rows without would teach the seasons a second time.
        enough = sample.additive and own[:, -1].mean() >= _ENOUGH_WITH_A_YEAR
        yield cls(columns, places, factors, keys, values, _FIRST_YEAR_WEIGHT if enough else 1.0), own
        if sample.additive:  # least squares, with other coefficients for rows that have a year before

            def design(features: np.ndarray) -> np.ndarray:
                has = features[..., -1:]
                return np.concatenate(
                    [features * has, np.concatenate([features, 1 - has], -1) * (1 - has)], -1
                )

            roots = np.sqrt(weights)[:, None]
            mix = np.linalg.lstsq(design(own) * roots, y * roots, rcond=1e-5)[0].astype(np.float32)
            yield ForecastEncoder(columns, places, factors, keys, design(values) @ mix), design(own) @ mix

    @property
    def width(self) -> int:
        return self.values.shape[2]

    def features(self) -> list[Feature]:
        names = [f"{kind} {at + 1}" for kind in _KINDS for at in range(self.width // len(_KINDS))]
        return [Feature(self.columns[-1], f"series ({name})") for name in (*names, "has a year before")]

    def describe(self, column: str) -> str:
        return (
            "with each series' level, growth and target a year before"
            if column == self.columns[-1]
            else "names the series"
        )

    def emphasis(self, encoded: np.ndarray) -> np.ndarray | None:
        return (
            None if self.first_year_weight == 1 else np.where(encoded[:, -1] > 0, 1, self.first_year_weight)
        )

    def encode(self, source: Rows) -> np.ndarray:
        codes = source.parts["codes"][:, self.places]
        keys = codes[:, :-1] @ self.factors
        found = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.values[np.where(self.keys[found] == keys, found, len(self.keys)), codes[:, -1]]


class ForecastEncoder(SeriesEncoder):
    """A line through the series' features, to which the network only adds.

    A network that had to pass the level on itself would blur it, and would put the rest down to whichever
    columns happened to mark the weeks.
    """

    kind, part, position = "forecast", "offset", 92

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        return iter(())  # `SeriesEncoder` fits it

    def features(self) -> list[Feature]:
        return [Feature(self.columns[-1], f"series (forecast {at + 1})") for at in range(self.width)]

    def describe(self, column: str) -> str:
        return (
            "a forecast from those is the starting point"
            if column == self.columns[-1]
            else "names the series"
        )


def _follow(
    series: np.ndarray,
    periods: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    seasons: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Go through the periods in order. Returns the encoder's values, and the training rows' own features."""
    count, first, steps = series.max() + 2, periods.min(), np.ptp(periods) + 1
    # Each sum has its weight as a last column.
    cells = np.zeros((steps, count, y.shape[1] + 1))
    np.add.at(cells, (periods - first, series), np.column_stack([y, np.ones(len(y))]) * weights[:, None])
    recent, yearly = np.zeros((2, *cells.shape[1:])), np.zeros((seasons, *cells.shape[1:]))
    states, before = (
        np.zeros((steps + 1, 2, count, y.shape[1]), np.float32),
        np.zeros(cells.shape, np.float32),
    )

    def mean(sums: np.ndarray) -> np.ndarray:
        return sums[..., :-1] / np.maximum(sums[..., -1:], 1e-300)

    def with_flag(sums: np.ndarray) -> np.ndarray:
        return np.concatenate([mean(sums), sums[..., -1:] > 0], axis=-1)

    for step, cell in enumerate(cells):
        own = yearly[(first + step) % seasons]
        before[step], grown = with_flag(own), cell * (own[:, -1:] > 0)
        grown[:, :-1] -= grown[:, -1:] * mean(own)
        recent[:] = recent * 0.5 ** (1 / (_HALF_LIFE * seasons)) + [cell, grown]
        own[:] = own * _EARLIER_YEARS + cell
        states[step + 1] = mean(recent)

    def features(level: np.ndarray, growth: np.ndarray, year: np.ndarray) -> np.ndarray:
        level, growth, has = (
            *(np.broadcast_to(each, year[..., :-1].shape) for each in (level, growth)),
            year[..., -1:],
        )
        return np.concatenate(
            [level, np.where(has > 0, year[..., :-1], level), growth, has], axis=-1, dtype=np.float32
        )

    lags = rng.integers(max(1, min(seasons, int(_HORIZON * steps))), size=len(y))
    then = states[np.maximum(periods - first - lags, np.minimum(periods - first, 1)), :, series]
    by_season = np.concatenate([np.zeros((1, *cells.shape[1:])), with_flag(yearly)]).transpose(1, 0, 2)
    level, growth = states[-1, :, :, None]
    return features(level, growth, by_season), features(
        then[:, 0], then[:, 1], before[periods - first, series]
    )
