"""The series' past, from two passes over the training rows: what each row is given of it, by `Rows`' part."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plainnet.encoders.base import Sample
from plainnet.encoders.blur import blurred_means
from plainnet.encoders.outcomes import Outcomes
from plainnet.encoders.seasons import SeasonEncoder
from plainnet.encoders.series.baselines import Baselines, fit_baselines
from plainnet.encoders.series.forecasts import LONG, MEDIAN, MEDIUM, METHODS, SHORT
from plainnet.encoders.series.outliers import Columns, Outliers, Values
from plainnet.encoders.series.spreads import usual_errors
from plainnet.encoders.series.table import SeriesIndex

_MOST_NEGATIVE = 0.02  # of the rows of an amount, such as weeks with more returns than sales
_HIDDEN = 0.05  # of the periods in which a series is taken as new, so that the network learns of new ones
_LEAST_RATE = 0.05  # of its size: the least baseline on a log scale

# The forecasts that the network sees, each as its distance from the baseline.
SHOWN = {
    "by its own seasons": METHODS.index(("own", MEDIUM)),
    "by all the series' seasons": METHODS.index(("common", MEDIUM)),
    "latest level": METHODS.index(("flat", SHORT)),
    "year's level": METHODS.index(("flat", LONG)),
    "median": MEDIAN,
}
FEATURES, FLAGS = ("baseline", "steadiness", *SHOWN), ("has a past", "has seasons")
HAS_PAST = -len(FLAGS)  # its column in `Rows.numbers`, where the flags come last


class _Located(NamedTuple):
    """Some rows' places in the (periods, series) arrays, and their values."""

    cells: tuple[np.ndarray, np.ndarray]
    y: np.ndarray  # (rows, targets), in the units of the encoded targets, but with 0 at the user's 0
    weights: np.ndarray


class Past:
    """`parts` has a (periods + seasons, series + 1, width) array for each part of `Rows` that it fills."""

    def __init__(self, sample: Sample, index: SeriesIndex) -> None:
        season = SeasonEncoder.of(sample)
        assert season and sample.outcomes
        self._season, self._index, self._source = season, index, sample.outcomes
        self._zeros, is_number = sample.zeros, sample.link in ("identity", "exp")
        periods = season.periods(sample.outcomes.sample.turns)
        self._first_period = int(periods.min())
        self._shape = int(np.ptp(periods)) + 1, len(index.keys) + 1

        rows = self._located(sample.outcomes.sample)
        columns = Columns(sample.table.numbers, sample.outcomes.sample.codes.T)
        self._outliers = [
            Outliers(Values(y, *rows.cells), columns, self._shape, season.seasons)
            for y in (rows.y.T if is_number else ())
        ]
        usual_rows = self._without_outliers(rows)

        means = self._means_by_cell((some, some.y) for some in self._chunks())
        is_late = np.zeros((self._shape[0], 1), bool)  # some member holds the period out
        is_late[rows.cells[0][sample.outcomes.sample.held_out.any(axis=0)]] = True
        hidden = (np.random.default_rng([sample.seed, 1]).random(self._shape) < _HIDDEN) & ~is_late
        by_target = []
        for target, y in enumerate(usual_rows.y.T):
            amounts = is_number and np.mean(y < 0) <= _MOST_NEGATIVE
            blurred = blurred_means(means[..., target], y, amounts)
            by_target.append(fit_baselines(blurred, hidden, season.seasons, amounts, sample.seed))

        # A young series' first rows would be all that the network knew of it, though the baseline has them.
        self._surprises = is_late & ~by_target[0].has_past[: self._shape[0]]
        self._surprises |= np.any([baselines.surprises for baselines in by_target], axis=0)
        values = np.stack([baselines.values for baselines in by_target], axis=-1)
        errors = self._means_by_cell((some, np.abs(some.y - values[some.cells])) for some in self._chunks())
        center, deviation = usual_rows.y.mean(axis=0), usual_rows.y.std(axis=0)
        spreads = [
            usual_errors(baselines, errors[..., target], season.seasons, deviation[target])
            for target, baselines in enumerate(by_target)
        ]
        numbers = map(_numbers, by_target, spreads, center, deviation)
        has_past = by_target[0].has_past
        flags = np.stack([has_past, has_past & by_target[0].knows_seasons], axis=-1)
        self.parts = {"numbers": np.concatenate([*numbers, flags], axis=-1)}
        if is_number:
            sizes = np.stack([baselines.sizes for baselines in by_target], axis=-1)
            on_a_log_scale = sample.link == "exp"
            offsets = (
                np.log(np.maximum(values, _LEAST_RATE * sizes)) if on_a_log_scale else values + self._zeros
            )
            self.parts |= {"offset": offsets, "spread": np.stack(spreads, axis=-1)}

    def at_the_end(self, part: str) -> np.ndarray:
        """`SeriesTable.values`. A row with no date gets the mean of the seasons."""
        year = np.roll(self.parts[part][self._shape[0] :], self._first_period + self._shape[0], axis=0)
        return np.concatenate([year.mean(axis=0, keepdims=True), year], dtype=np.float32).transpose(1, 0, 2)

    def at_training(self, part: str, rows: Outcomes) -> np.ndarray:
        """(rows, width) float32, as it stood some time before each row.

        The spread is infinite for an outlier, and where nothing foretold a shift or a young series.
        """
        located = self._located(rows)
        values = self.parts[part][located.cells].astype(np.float32)
        if part == "spread":
            values[self._are_outliers(located) | self._surprises[located.cells]] = np.inf
        return values

    def _located(self, rows: Outcomes) -> _Located:
        periods = self._season.periods(rows.turns).astype(np.int64) - self._first_period
        cells = periods.clip(0, self._shape[0] - 1), self._index.series_of(rows.codes)
        return _Located(cells, rows.targets.toarray() - self._zeros, rows.weights)

    def _are_outliers(self, rows: _Located) -> np.ndarray:
        marks = np.zeros(len(rows.y), bool)
        for outliers, y in zip(self._outliers, rows.y.T, strict=False):
            marks |= outliers.among(Values(y, *rows.cells))
        return marks

    def _without_outliers(self, rows: _Located) -> _Located:
        kept = ~self._are_outliers(rows)
        return _Located((rows.cells[0][kept], rows.cells[1][kept]), rows.y[kept], rows.weights[kept])

    def _chunks(self) -> Iterator[_Located]:
        return (self._without_outliers(self._located(rows)) for rows in self._source.chunks)

    def _means_by_cell(self, chunks: Iterator[tuple[_Located, np.ndarray]]) -> np.ndarray:
        """From rows with (rows, targets) values: (periods, series, targets) weighted means, or NaN."""
        sums = np.zeros((*self._shape, self._source.sample.targets.shape[1]))
        weights = np.zeros(self._shape)
        for rows, values in chunks:
            np.add.at(sums, rows.cells, values * rows.weights[:, None])
            np.add.at(weights, rows.cells, rows.weights)
        weights[:, -1] = 0  # a series that a stream's sample missed has no past, like a new one
        return sums / np.where(weights > 0, weights, np.nan)[..., None]


def _numbers(baselines: Baselines, spreads: np.ndarray, center: float, deviation: float) -> np.ndarray:
    """One target's `FEATURES`, squashed so that no series takes the network far from what it has seen."""
    shown = baselines.forecasts[..., list(SHOWN.values())]
    level = (baselines.values[..., None] - center) / (deviation or 1.0)
    steadiness = (baselines.sizes / spreads)[..., None]
    distances = (shown - baselines.values[..., None]) / spreads[..., None]
    # Before any season is known, they would tell of the seasons, which later baselines hold already.
    distances *= baselines.knows_seasons[..., None]
    return np.arcsinh(np.concatenate([level, steadiness, distances], axis=-1, dtype=np.float32))
