"""The page of a forecast and its backtest: fan charts, scores beside seasonal naive, and the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.evaluation.result import Evaluation
from plainnet.report import charts
from plainnet.report.page import Page, Report, inline_svg, provenance, write_page
from plainnet.report.panels import Grid, Panel, Picture, Section, clipped, percent, quoted
from plainnet.report.style import BLUE, INK, ORANGE
from plainnet.support.files import PathLike
from plainnet.support.wording import number

_SCORES = {
    "mase": ("MASE ↓", "The median's error, over a series' usual change from season to season."),
    "mae": ("mean absolute error ↓", "How far off the median is, on average."),
    "rmse": ("RMSE ↓", "The mean's typical error, with large ones counting more."),
    "relative_bias": ("bias", "How far the forecasts' total is above the actual total."),
    "coverage": ("coverage", "The share of the actual values that lay within the band."),
    "pinball": ("pinball loss ↓", "The error of the quantiles from 0.1 to 0.9."),
}
_ROLES = {
    "time": "the time",
    "target": "the target",
    "series": "tells the series apart",
    "known": "known in advance",
    "past": "used for the past only",
    "static": "describes a series",
}


@dataclass(frozen=True)
class Fan:
    """One series' values, and a forecast with its band. Times are datetime64 or numbers."""

    name: str
    note: str
    past_times: np.ndarray
    past_values: np.ndarray  # NaN for a gap. In a backtest they run on through the forecast's times
    times: np.ndarray
    means: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, kw_only=True)
class ForecastPage:
    target: str
    description: str
    largest: Sequence[Fan]
    are_ahead: bool  # those are of the future, and not of a backtest's last window
    worst: Sequence[Fan]
    backtest: Evaluation | None
    baseline: str  # the name of the model that a backtest compares with
    coverage: float
    candidates: pl.DataFrame | None  # name, loss, median_weight and mean_weight
    columns: Sequence[tuple[str, str]]  # each one's name and role
    command: str


def write_forecast_page(page: ForecastPage, path: PathLike | None) -> Report:
    backtest = page.backtest
    summary = [page.description, *([backtest.heading, _verdict(backtest, page)] if backtest else [])]
    is_one = len(page.largest) == 1
    ahead = "The forecast" if is_one else "Forecasts for the largest series"
    behind = "The last window" if is_one else "The largest series, in the last window"
    sections = [Section(ahead if page.are_ahead else behind, _fans(page.largest, page))]
    if backtest:
        sections += [
            Section(
                "The worst window" if is_one else "The series that were forecast worst",
                _fans(page.worst, page),
            ),
            Section(
                "By step ahead", [_by_step(backtest, metric, page) for metric in ("mase", "coverage", "bias")]
            ),
        ]
    sections.append(Section("How it was made", _making(page)))
    title = f"{'Forecast' if page.are_ahead else 'Backtest'} of {quoted(clipped(page.target))}"
    headline = [_scores(backtest, page)] if backtest else []
    return write_page(Page(title, summary, headline, [part for part in sections if part.panels]), path)


def _verdict(backtest: Evaluation, page: ForecastPage) -> str:
    ours, naive = backtest.metrics(), backtest.metrics(page.baseline)
    sentences = []
    if ours["mase"] is not None and naive["mase"]:
        change = ours["mase"] / naive["mase"] - 1
        is_clear = backtest.differences.filter(metric="mase")["verdict"][0] in ("better", "worse")
        sentences.append(
            f"Its error was {abs(change):.0%} {'below' if change < 0 else 'above'} that of repeating the "
            f"last season{'.' if is_clear else ', which may be chance.'}"
        )
    sentences.append(f"Its {page.coverage:.0%} band held {ours['coverage']:.0%} of the actual values.")
    return " ".join(sentences)


def _spelled(metric: str, value: float | None) -> str:
    if value is None or metric not in ("relative_bias", "coverage"):
        return number(value)
    return f"{value:+z.1%}" if metric == "relative_bias" else percent(value)


def _scores(backtest: Evaluation, page: ForecastPage) -> Panel:
    ours, naive = backtest.scores.filter(pl.col("model") != page.baseline), backtest.metrics(page.baseline)
    rows = []
    for metric, (label, _) in _SCORES.items():
        value, low, high = ours.filter(metric=metric).select("value", "low", "high").row(0)
        interval = "–" if low is None else f"{_spelled(metric, low)} to {_spelled(metric, high)}"
        rows.append([label, _spelled(metric, value), interval, _spelled(metric, naive[metric])])
    return Grid(
        title="Scores in the backtest",
        headings=["score", "forecaster", "95% interval", page.baseline],
        rows=rows,
        hints=[meaning for _, meaning in _SCORES.values()],
        right=[1, 2, 3],
        width="whole",
    )


def _fans(fans: Sequence[Fan], page: ForecastPage) -> list[Panel]:
    legend = [(INK, "actual"), (BLUE, f"forecast, with its {page.coverage:.0%} band")]
    return [
        Picture(
            title=clipped(fan.name),
            note=fan.note,
            svg=inline_svg(
                charts.fan(fan.past_times, fan.past_values, fan.times, fan.means, fan.lower, fan.upper)
            ),
            legend=legend,
        )
        for fan in fans
    ]


def _by_step(backtest: Evaluation, metric: str, page: ForecastPage) -> Panel:
    title, note, quantity = {
        "mase": ("Error", "Below the other line is better than repeating the last season.", "MASE"),
        "coverage": ("Coverage", f"It should stay near {page.coverage:g}.", "share within the band"),
        "bias": ("Bias", "Above 0, the forecasts were too high.", "forecast − actual"),
    }[metric]
    rows = backtest.segments.filter(column="step", metric=metric)
    models = rows["model"].unique(maintain_order=True)
    curves = np.stack([rows.filter(model=model)["value"].to_numpy() for model in models])
    steps = rows.filter(model=models[0])["segment"].cast(pl.Int64).to_numpy()
    figure = charts.lines(
        "steps ahead", quantity, steps, np.nan_to_num(curves) if np.isnan(curves).all() else curves
    )
    charts.with_whole_ticks(figure)
    return Picture(
        title=title, note=note, svg=inline_svg(figure), legend=[(BLUE, "forecaster"), (ORANGE, page.baseline)]
    )


def _making(page: ForecastPage) -> list[Panel]:
    roles = [[clipped(name), _ROLES[role]] for name, role in page.columns]
    panels: list[Panel] = [Grid(title="Columns", headings=["column", "role"], rows=roles)]
    if page.candidates is not None:
        rows = [
            [name, number(loss, 3), percent(median), percent(mean)]
            for name, loss, median, mean in page.candidates.rows()
        ]
        note = "Each was tried on the last steps of every series. Its scaled error there set its weights."
        headings = ["candidate", "error ↓", "in the median", "in the mean"]
        grid = Grid(
            title="Candidates", note=note, headings=headings, rows=rows, right=[1, 2, 3], width="half"
        )
        panels.insert(0, grid)
    return [*panels, *(provenance(page.command) if page.command else provenance("")[:1])]
