"""A model's error by period, when it predicts later rows, beside that of a guess that anyone could make."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.encoders.base import Encodings, Sample
from plainnet.encoders.seasons import SeasonEncoder, series_columns
from plainnet.evaluation.scored import Scored

_MOST_PERIODS = 30


@dataclass(frozen=True)
class Periods:
    column: str
    dates: bool
    starts: np.ndarray  # (periods,): the earliest time in each
    errors: dict[
        str, np.ndarray
    ]  # for the model and any naive guess: the mean absolute error, or the log loss
    overall: dict[str, float]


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
    starts = distinct[:: -(-len(distinct) // _MOST_PERIODS)]
    if scored.target.is_regression:
        losses = {"this model": np.nanmean(np.abs(scored.truth - scored.predicted), axis=1)}
        if training and training.times is not None and scored.target.width == 1:
            label, guess = _naive_guess(training, data.table, name)
            losses[label] = np.abs(scored.truth[:, 0] - guess)
    else:
        losses = {"this model": scored.target.row_losses(scored.truth, scored.predicted)}
    periods = np.searchsorted(starts, times[known], "right") - 1
    errors = {label: np.bincount(periods, own[known]) / np.bincount(periods) for label, own in losses.items()}
    return Periods(
        name, dates, starts, errors, {label: float(own[known].mean()) for label, own in losses.items()}
    )


def _naive_guess(training: Dataset, table: Table, name: str) -> tuple[str, np.ndarray]:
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
    return label, guess.to_numpy()
