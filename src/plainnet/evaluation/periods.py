"""A model's error by period, when it predicts later rows, beside that of a guess that anyone could make."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.encoders.base import Encodings, Sample
from plainnet.encoders.dates import SECONDS_A_DAY
from plainnet.encoders.seasons import SeasonEncoder, series_columns
from plainnet.evaluation.scored import Scored

_MOST_PERIODS = 30
MODEL = "this model"


@dataclass(frozen=True)
class NaiveGuess:
    name: str  # such as "the same week a year before"
    predicted: np.ndarray  # (rows, 1)


@dataclass(frozen=True)
class Periods:
    """An error is the mean absolute error, or the log loss. They are kept for `MODEL`, and then any guess."""

    column: str
    dates: bool
    starts: np.ndarray  # (periods,): the earliest time in each
    ends: np.ndarray  # the latest
    rows: np.ndarray
    errors: dict[str, np.ndarray]
    overall: dict[str, float]
    guess: NaiveGuess | None

    def between(self, first: int, last: int) -> str:
        """The times from one period to another, in words."""
        return " to ".join(dict.fromkeys(map(self._spelt, (self.starts[first], self.ends[last]))))

    def worst(self, count: int) -> list[int]:
        """The periods in which the model's error is largest, from the worst."""
        return np.argsort(-self.errors[MODEL], kind="stable")[:count].tolist()

    def _spelt(self, time: float) -> str:
        if not self.dates:
            return f"{time:.15g}"
        has_clock = (self.starts % SECONDS_A_DAY).any() or (self.ends % SECONDS_A_DAY).any()
        return str(np.datetime64(int(time), "s")).replace("T", " ")[: 16 if has_clock else 10]


def error_by_period(
    scored: Scored, data: Dataset, training: Dataset | None, time_by: str | None
) -> Periods | None:
    """None unless the scored rows have several times."""
    if data.keys and data.keys.by.kind == "time":
        name, times = data.keys.by.name, data.keys.values.to_numpy()
        dates = bool(data.keys.column and data.keys.column.type == "date")
    elif time_by and (kind := data.table.schema.places.get(time_by, ("",))[0]) in ("date", "number"):
        name, times, dates = time_by, data.table.column(time_by), kind == "date"
    else:
        return None
    if len(distinct := np.unique(times[known := ~np.isnan(times)])) < 2:
        return None
    step = -(-len(distinct) // _MOST_PERIODS)
    starts, guess = distinct[::step], None
    ends = np.append(distinct[step - 1 : -1 : step], distinct[-1])
    if scored.target.is_regression:
        losses = {MODEL: np.nanmean(np.abs(scored.truth - scored.predicted), axis=1)}
        if training and training.times is not None and scored.target.width == 1:
            guess = _naive_guess(training, data.table, name)
            losses[guess.name] = np.abs(scored.truth - guess.predicted)[:, 0]
    else:
        losses = {MODEL: scored.target.row_losses(scored.truth, scored.predicted)}
    periods = np.searchsorted(starts, times[known], "right") - 1
    rows = np.bincount(periods)
    errors = {label: np.bincount(periods, own[known]) / rows for label, own in losses.items()}
    overall = {label: float(own[known].mean()) for label, own in losses.items()}
    return Periods(name, dates, starts, ends, rows, errors, overall, guess)


def _naive_guess(training: Dataset, table: Table, name: str) -> NaiveGuess:
    """Each series' latest target in the same season or, for want of one, its latest of all."""
    sample = Sample(training.table, times=training.times, time_column=name)
    season, series = SeasonEncoder.of(sample), series_columns(sample, Encodings()) or ()

    def keys(rows: Table) -> pl.DataFrame:
        seasons = season.encode(rows)[:, 0] if season else np.zeros(rows.length)
        frame = {"all": np.zeros(rows.length), "season": seasons}
        return pl.DataFrame(frame | {str(at): rows.column(each) for at, each in enumerate(series)})

    periods = season.periods(training.table.column(name)) if season else training.times
    past, guess = (
        keys(training.table).with_columns(period=periods, y=training.y.ravel()),
        pl.repeat(None, table.length, dtype=pl.Float64, eager=True),
    )
    names = ["all", *map(str, range(len(series)))]
    for by in ([*names, "season"], names, ["all"]):
        latest = (
            past.filter(pl.col("period") == pl.col("period").max().over(by))
            .group_by(by)
            .agg(pl.col("y").mean())
        )
        guess = guess.fill_null(
            keys(table).join(latest, by, "left", nulls_equal=True, maintain_order="left")["y"]
        )
    label = (
        "the last value seen"
        if not season
        else f"the same {'week' if season.days == 7 else 'month'} a year before"
    )
    return NaiveGuess(label, guess.to_numpy()[:, None])
