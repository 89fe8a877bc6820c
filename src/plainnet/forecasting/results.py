"""A backtest as an `Evaluation`, and the report of it and of a forecast."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from plainnet.evaluation.result import Evaluation
from plainnet.forecasting.backtest import COVERAGE, FORECASTER, NAIVE, Replay
from plainnet.forecasting.descriptions import describe, describe_layout, standings_frame
from plainnet.forecasting.fans import FANS, fan_of
from plainnet.forecasting.history import History
from plainnet.forecasting.model import ForecastModel
from plainnet.forecasting.questions import Questions, frame_of
from plainnet.forecasting.scores import differences, scores_by
from plainnet.support.files import PathLike
from plainnet.support.wording import counted

if TYPE_CHECKING:
    from plainnet.report.forecast_report import Fan
    from plainnet.report.page import Report

_PRINTED_STEPS, _PRINTED_SERIES = 6, 5
_FORECAST_COLUMNS = ["prediction", "median", "lower", "upper"]


class Backtest(Evaluation):
    """Its segments are by `step`, `window` and `series`, with the worst series first."""

    def __init__(self, history: History, replay: Replay) -> None:
        self._history, self._rows = history, replay.rows
        layout, scored = history.layout, replay.rows.filter(model=FORECASTER).drop_nulls("actual")
        windows, series = scored["window"].n_unique(), scored["series"].n_unique()
        whose = "the data" if replay.shares_dates else "each series"
        super().__init__(
            scores_by(replay.rows),
            page=lambda _, path: write_report(history, path, backtest=self),
            segments=self._segments_frame,
            differences=differences(replay.rows),
            predictions=self._predictions_frame,
            heading=f"Forecasts of {layout.target.name!r} for the last {counted(windows, 'window')} of "
            f"{counted(layout.horizon, 'step')} in {whose}: "
            f"{counted(len(scored), 'value')} of {series:,} series.",
            notes=[
                "mase and mae are of the median, and rmse and bias of the mean. coverage is that of the "
                f"{COVERAGE:.0%} band.",
                "These are some of the steps and windows, and the worst series. `segments` has them all.",
            ],
            leading=["mase", "relative_bias", "coverage"],
            facts={"task": "forecast", "rows": len(scored), "series": series, "windows": windows},
        )

    @cached_property
    def _by_series(self) -> pl.DataFrame:
        scores = scores_by(self._rows, ["series"])
        ours = scores.filter(model=FORECASTER, metric="mase").sort("value", descending=True, nulls_last=True)
        return ours.select("series").join(scores, on="series", maintain_order="left_right")

    def _segments_frame(self) -> pl.DataFrame:
        parts = [
            scores_by(self._rows, [name])
            .with_columns(column=pl.lit(name), segment=pl.col(name).cast(pl.String))
            .drop(name)
            for name in ("step", "window")
        ]
        names = _series_names(self._history).gather(self._by_series["series"])
        by_series = self._by_series.drop("series").with_columns(column=pl.lit("series"), segment=names)
        return pl.concat([*parts, by_series], how="diagonal")

    def _printed_segments(self) -> pl.DataFrame:
        """A few steps from the first to the last, the last windows, and the worst series."""
        steps = np.linspace(1, self._history.layout.horizon, _PRINTED_STEPS).round().astype(int).astype(str)
        column, segment = pl.col("column"), pl.col("segment")
        is_first = segment.rle_id().over("column") < _PRINTED_SERIES
        is_last = (segment.rle_id().max() - segment.rle_id()).over("column") < _PRINTED_STEPS
        return self.segments.filter(
            ((column == "step") & segment.is_in(steps.tolist()))
            | ((column == "window") & is_last)
            | ((column == "series") & is_first)
        )

    def _predictions_frame(self) -> pl.DataFrame:
        rows = self._rows.drop_nulls("actual")
        theirs = frame_of(self._history, rows["series"].to_numpy(), rows["timeline_step"].to_numpy())
        ours = rows.select("model", "window", "step", "actual", *_FORECAST_COLUMNS)
        # The user's own column may well be called "model", as of cars.
        theirs = theirs.rename({name: f"{name}_in_data" for name in theirs.columns if name in ours.columns})
        return pl.concat([ours[:, :3], theirs, ours[:, 3:]], how="horizontal")

    def fans(self) -> tuple[list["Fan"], list["Fan"]]:
        """The last window of the largest series, and the worst window of the worst."""
        ours, panel = self._rows.filter(model=FORECASTER), self._history.panel(keeps_spikes=True)
        errors = ours.group_by("series", "window").agg(
            error=((pl.col("median") - pl.col("actual")).abs() / pl.col("scale")).mean(),
            size=pl.col("actual").abs().sum(),
        )
        latest = errors.filter(pl.col("window") == pl.col("window").max())
        largest = latest.sort("size", "series", descending=[True, False]).head(FANS)
        ranked = self._by_series.filter(model=FORECASTER, metric="mase").drop_nulls("value").head(FANS)
        worst = [
            errors.filter(series=series).drop_nulls("error").sort("error", "window")[-1]
            for series in ranked["series"]
        ]

        def fan(series: int, window: int, error: float | None) -> "Fan":
            rows = ours.filter(series=series, window=window)
            note = "" if error is None else f"MASE {error:.2f} in this window."
            return fan_of(self._history, panel, series, rows["timeline_step"].to_numpy(), rows, note)

        return (
            [fan(*row) for row in largest.select("series", "window", "error").rows()],
            [fan(*part.select("series", "window", "error").row(0)) for part in worst],
        )


def write_report(
    history: History,
    path: PathLike | None,
    *,
    model: ForecastModel | None = None,
    questions: Questions | None = None,
    backtest: Backtest | None = None,
    command: str = "",
    threads: int = 1,
) -> "Report":
    """The page of a forecast, which needs the `model` and the `questions`, of a backtest, or of both."""
    from plainnet.report.forecast_report import ForecastPage, write_forecast_page

    layout, panel = history.layout, history.panel(keeps_spikes=True)
    largest, worst = backtest.fans() if backtest else ([], [])
    if model and questions:
        forecast = model.forecast(history, questions, COVERAGE, threads=threads)
        rows = forecast.select(_FORECAST_COLUMNS).with_columns(series=questions.series, step=questions.steps)
        sizes = np.bincount(questions.series, forecast["prediction"].abs().to_numpy() + 1e-300)
        chosen = [series for series in np.argsort(-sizes, kind="stable")[:FANS].tolist() if sizes[series]]
        parts = [rows.filter(series=series).sort("step") for series in chosen]
        largest = [fan_of(history, panel, part["series"][0], part["step"].to_numpy(), part) for part in parts]
    page = ForecastPage(
        target=layout.target.name,
        description=describe(history),
        largest=largest,
        are_ahead=questions is not None,
        worst=worst,
        backtest=backtest,
        baseline=NAIVE,
        coverage=COVERAGE,
        candidates=standings_frame(model) if model else None,
        columns=[(column["name"], column["role"]) for column in describe_layout(layout)["columns"]],
        command=command,
    )
    return write_forecast_page(page, path)


def _series_names(history: History) -> pl.Series:
    labels = history.records.labels
    if not labels.width:
        return pl.Series([history.layout.target.name])
    return labels.select(pl.concat_str(pl.all().cast(pl.String), separator=", ")).to_series()
