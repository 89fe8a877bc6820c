"""Forecasting the last windows of a history from what came before each, beside seasonal naive."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtri

from plainnet.forecasting.history import History
from plainnet.forecasting.learning import relearnt
from plainnet.forecasting.model import ForecastModel, floors_of
from plainnet.forecasting.panel import Panel, Windows
from plainnet.forecasting.questions import Questions, frame_of
from plainnet.support.errors import require
from plainnet.support.wording import counted

FORECASTER, NAIVE = "Forecaster", "seasonal naive"
COVERAGE = 0.8
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)  # of the pinball loss. The band lies between the ends

_GROWTH_TO_REFIT = 1.1  # of the history. With less, a new fit would learn nothing that the last had not
_MEAN_SIZE_TO_DEVIATION = (np.pi / 2) ** 0.5  # of normal errors

Fitter = Callable[
    [History, float, float], ForecastModel
]  # also takes where the fit starts and ends in the whole


@dataclass(frozen=True)
class Replay:
    """A row for each model and each step that was forecast, whether or not it has an actual value."""

    # model, window (from 1), series (its number), step (from 1), timeline_step, actual, prediction, median,
    # lower, upper, pinball, and scale, which is what MASE divides by
    rows: pl.DataFrame
    shares_dates: bool  # the windows are the same dates in every series, and not each one's own last steps


def replay(history: History, windows: int, fit: Fitter, threads: int) -> Replay:
    horizon, own_ends = history.layout.horizon, history.own_ends
    shares_dates = bool(np.mean(own_ends > history.end - horizon) >= 0.5)
    ends = np.full(len(own_ends), history.end) if shares_dates else own_ends
    whole = history.panel(ends, keeps_spikes=True)
    parts, model, fitted_rows = [], None, 0.0
    for window in range(windows):
        cutoffs = ends - (windows - window) * horizon
        has_begun = whole.first_steps < cutoffs
        require(
            (whole.first_steps + 1 < cutoffs).any(),
            f"No series is long enough for a backtest of {counted(windows, 'window')} of "
            f"{counted(horizon, 'step')}. Use fewer windows, or a shorter horizon.",
        )
        series_of_row = history.records.series
        earlier = history.where(has_begun[series_of_row] & (history.steps < cutoffs[series_of_row]))
        if model is None or len(earlier.steps) > _GROWTH_TO_REFIT * fitted_rows:
            model = fit(relearnt(earlier), window / windows, (window + 1) / windows)
            fitted_rows = len(earlier.steps)
        series = np.flatnonzero(has_begun)
        moments = whole.windows(series, (cutoffs - whole.first_steps)[series])
        forecasts = _forecasts(model, earlier.read_by(model.layout), moments, cutoffs[series], threads)
        parts += [part.with_columns(window=window + 1) for part in forecasts]
    rows = pl.concat(parts).sort("model", maintain_order=True)
    require(rows["actual"].is_not_null().any(), "The windows of the backtest hold no value of the target.")
    return Replay(rows, shares_dates)


def _forecasts(
    model: ForecastModel, earlier: History, moments: Windows, cutoffs: np.ndarray, threads: int
) -> list[pl.DataFrame]:
    """One window's rows for both models. `moments` has one for each series of `earlier`, in order."""
    whole, horizon = moments.panel, model.layout.horizon
    own_series, ahead = np.repeat(np.arange(len(moments)), horizon), np.tile(np.arange(horizon), len(moments))
    origins = cutoffs[own_series]
    known = {name: values[moments.ahead.ravel()] for name, values in whole.known.items()}
    questions = Questions(
        own_series, origins + ahead, origins, frame_of(earlier, own_series, origins + ahead), known
    )
    forecast = model.forecast(earlier, questions, None, LEVELS, threads)
    ours = forecast.select(f"quantile_{level}" for level in LEVELS).to_numpy()
    naive = np.maximum(_naive_quantiles(moments), floors_of(earlier)[own_series, None])
    actual = moments.outcomes.ravel()
    shared = {
        "series": moments.series[own_series],
        "step": ahead + 1,
        "timeline_step": origins + ahead,
        "actual": actual,
        "scale": _mase_scales(moments, whole)[own_series],
    }
    middle, parts = LEVELS.index(0.5), []
    for name, means, quantiles in (
        (FORECASTER, forecast["prediction"], ours),
        (NAIVE, naive[:, middle], naive),
    ):
        excesses = quantiles - actual[:, None]
        columns = {
            "prediction": means,
            "median": quantiles[:, middle],
            "lower": quantiles[:, 0],
            "upper": quantiles[:, -1],
            "pinball": (excesses * ((excesses > 0) - np.array(LEVELS))).mean(axis=1),
        }
        parts.append(pl.DataFrame({"model": name, **shared, **columns}).fill_nan(None))
    return parts


def _naive_quantiles(moments: Windows) -> np.ndarray:
    """(windows × horizon, levels): the last season, with normal errors that add up from season to season."""
    panel = moments.panel
    seasons_ahead = np.arange(panel.horizon) // panel.season + 1
    deviations = _MEAN_SIZE_TO_DEVIATION * moments.scales[:, None] * np.sqrt(seasons_ahead)
    return moments.last_season().reshape(-1, 1) + deviations.reshape(-1, 1) * ndtri(LEVELS)


def _mase_scales(moments: Windows, panel: Panel) -> np.ndarray:
    """The mean change over a season or, in a shorter series, over a step. NaN if there was none."""
    seasonal = moments.mean_changes(panel.season)
    scales = np.where(np.isnan(seasonal), moments.mean_changes(1), seasonal)
    return np.where(scales > 0, scales, np.nan)
