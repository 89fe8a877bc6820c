"""The series' features of earlier releases, which their models and checkpoints hold.

This is frozen: a checkpoint's training rows must get the features that they had. No new fit chooses it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.blur import blurred_periods
from plainnet.encoders.outcomes import Outcomes, TrainingFeatures
from plainnet.encoders.seasons import SeasonEncoder
from plainnet.encoders.series.table import SeriesIndex, SeriesTable, series_to_follow

_HALF_LIFE = 0.25  # years, of a series' level and growth
_EARLIER_YEARS = 0.5  # the weight of a season's earlier years, against the year after each
_HORIZON = 0.2  # of the time that training spans, and at most a year
_ENOUGH_WITH_A_YEAR, _FIRST_YEAR_WEIGHT = 1 / 3, 0.02
_KINDS = ("level", "a year before", "growth")


@dataclass(frozen=True, eq=False)
class EarlierSeriesEncoder(SeriesTable):
    """A series' recent level, its target in this season a year before, and its growth since then."""

    kind, part, position = "series", "numbers", 91
    summary = "with each series' level, growth and target a year before"

    first_year_weight: float = 1.0  # in training, of a row that has no year before
    blurred: bool = False  # it is made from `blurred_periods`, as in any but the oldest models

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        return iter(())

    @property
    def season_place(self) -> tuple[str, int]:
        return "codes", int(self.places[-1])

    def for_training(self, sample: Sample, by_member: bool) -> TrainingFeatures:
        past = _Past(sample, self, self.blurred)
        return lambda rows: past.at_training(rows)[None]

    def features(self) -> list[Feature]:
        names = [f"{kind} {at + 1}" for kind in _KINDS for at in range(self.width // len(_KINDS))]
        return [Feature(self.columns[-1], f"series ({name})") for name in (*names, "has a year before")]

    def emphasis(self, encoded: np.ndarray) -> np.ndarray | None:
        return (
            None if self.first_year_weight == 1 else np.where(encoded[:, -1] > 0, 1, self.first_year_weight)
        )


class EarlierForecastEncoder(EarlierSeriesEncoder):
    """A line through the series' features, to which the network only adds."""

    kind, part, position = "forecast", "offset", 92
    summary = "those give a first forecast, which the network corrects"

    def for_training(self, sample: Sample, by_member: bool) -> TrainingFeatures:
        assert sample.outcomes
        past = _Past(sample, self, self.blurred)
        line = past.line(sample.outcomes.sample)
        return lambda rows: _forecast(past.at_training(rows), line)[None]

    def features(self) -> list[Feature]:
        return [Feature(self.columns[-1], f"series (forecast {at + 1})") for at in range(self.width)]


def earlier_encoders(sample: Sample, encodings: Encodings) -> list[Encoder]:
    """Those that the oldest checkpoints were trained with, and do not store."""
    assert sample.outcomes
    if sample.times is None:
        return []
    rows = sample.outcomes.sample
    if (names := series_to_follow(sample, encodings, rows.targets.shape[1])) is None:
        return []
    index = SeriesIndex.of(sample, names)
    season_place = [name for name, _ in sample.code_columns].index(sample.time_column)
    index = replace(index, places=np.append(index.places, season_place))
    past = _Past(sample, index, blurred=False)
    values = past.at_the_end()
    if sample.link != "identity":
        return [EarlierSeriesEncoder(**vars(index), values=values)]
    weight = _FIRST_YEAR_WEIGHT if past.at_training(rows)[:, -1].mean() >= _ENOUGH_WITH_A_YEAR else 1.0
    return [
        EarlierSeriesEncoder(**vars(index), values=values, first_year_weight=weight),
        EarlierForecastEncoder(**vars(index), values=_forecast(values, past.line(rows))),
    ]


class _Past:
    """Each series' level, growth and seasons, as they stood after each period of the training rows.

    The arrays of sums have the standardised targets' weighted sums, and then their weight, as the last axis.
    """

    def __init__(self, sample: Sample, index: SeriesIndex, blurred: bool) -> None:
        season = SeasonEncoder.of(sample)
        assert season and sample.outcomes
        self._season, self._seed = season, sample.seed
        self._series_of = index.series_of
        periods, y = season.periods(sample.outcomes.sample.turns), sample.outcomes.sample.targets.toarray()
        self._first_period, self._steps = int(periods.min()), int(np.ptp(periods)) + 1

        sums = np.zeros((self._steps, len(index.keys) + 1, y.shape[1] + 1))
        for rows in sample.outcomes.chunks:
            standard = (rows.targets.toarray() - y.mean(axis=0)) / np.maximum(y.std(axis=0), 1e-300)
            summands = np.column_stack([standard, np.ones(len(standard))]) * rows.weights[:, None]
            np.add.at(sums, (self._step_of(rows), self._series_of(rows.codes)), summands)
        sums[:, -1] = 0  # a series that a stream's sample missed has no past, like a new one
        self._follow(blurred_periods(sums) if blurred else sums)

    def _step_of(self, rows: Outcomes) -> np.ndarray:
        """Each row's period, counted from the first."""
        steps = self._season.periods(rows.turns).astype(np.int64) - self._first_period
        return steps.clip(0, self._steps - 1)

    def _follow(self, sums: np.ndarray) -> None:
        """Go through the periods in order. `sums` is (steps, series, targets + 1)."""
        seasons, (_, series, width) = self._season.seasons, sums.shape
        recent = np.zeros((2, series, width))  # fading sums of the targets, and of their growth in a year
        self._by_season = np.zeros((seasons, series, width))
        self._level_and_growth = np.zeros((self._steps + 1, 2, series, width - 1), np.float32)
        self._year_before = np.zeros(sums.shape, np.float32)
        for step, period in enumerate(sums):
            same_season = self._by_season[(self._first_period + step) % seasons]
            self._year_before[step] = _mean_and_flag(same_season)
            growth = period * (same_season[:, -1:] > 0)
            growth[:, :-1] -= growth[:, -1:] * _mean(same_season)
            recent[:] = recent * 0.5 ** (1 / (_HALF_LIFE * seasons)) + [period, growth]
            same_season[:] = same_season * _EARLIER_YEARS + period
            self._level_and_growth[step + 1] = _mean(recent)

    def at_the_end(self) -> np.ndarray:
        """`SeriesTable.values`."""
        no_date = np.zeros((1, *self._by_season.shape[1:]))
        year_before = np.concatenate([no_date, _mean_and_flag(self._by_season)]).transpose(1, 0, 2)
        level, growth = self._level_and_growth[-1, :, :, None]
        return _features(level, growth, year_before)

    def at_training(self, rows: Outcomes) -> np.ndarray:
        """(rows, features): as they stood some random time before each row."""
        steps, series = self._step_of(rows), self._series_of(rows.codes)
        longest_lag = max(1, min(self._season.seasons, int(_HORIZON * self._steps)))
        lags = np.random.default_rng(self._seed).integers(longest_lag, size=len(steps))
        then = self._level_and_growth[np.maximum(steps - lags, np.minimum(steps, 1)), :, series]
        return _features(then[:, 0], then[:, 1], self._year_before[steps, series])

    def line(self, rows: Outcomes) -> np.ndarray:
        """The coefficients that `_forecast` takes, by least squares on these rows."""
        roots = np.sqrt(rows.weights)[:, None]
        design, y = _design(self.at_training(rows)), rows.targets.toarray()
        return np.linalg.lstsq(design * roots, y * roots, rcond=1e-5)[0].astype(np.float32)


def _mean(sums: np.ndarray) -> np.ndarray:
    return sums[..., :-1] / np.maximum(sums[..., -1:], 1e-300)


def _mean_and_flag(sums: np.ndarray) -> np.ndarray:
    """The means, and then whether there were any rows."""
    return np.concatenate([_mean(sums), sums[..., -1:] > 0], axis=-1)


def _features(level: np.ndarray, growth: np.ndarray, year_before: np.ndarray) -> np.ndarray:
    """The features in their order. Where there is no year before, the level stands in for it."""
    earlier, has_year = year_before[..., :-1], year_before[..., -1:]
    level, growth = np.broadcast_to(level, earlier.shape), np.broadcast_to(growth, earlier.shape)
    return np.concatenate(
        [level, np.where(has_year > 0, earlier, level), growth, has_year], axis=-1, dtype=np.float32
    )


def _design(features: np.ndarray) -> np.ndarray:
    """Rows that have a year before get coefficients of their own."""
    has_year = features[..., -1:]
    without_year = np.concatenate([features, 1 - has_year], -1) * (1 - has_year)
    return np.concatenate([features * has_year, without_year], -1)


def _forecast(features: np.ndarray, line: np.ndarray) -> np.ndarray:
    return _design(features) @ line
