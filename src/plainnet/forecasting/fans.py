"""What a fan chart shows of one series: its last values, and a forecast with its band."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from plainnet.forecasting.history import History
from plainnet.forecasting.panel import Panel

if TYPE_CHECKING:
    from plainnet.report.forecast_report import Fan

FANS = 6  # of each kind, in a report


def fan_of(
    history: History, panel: Panel, series: int, steps: np.ndarray, rows: pl.DataFrame, note: str = ""
) -> "Fan":
    """`rows` are the forecast for these steps of one series. The values shown go back a few horizons."""
    from plainnet.report.forecast_report import Fan

    first_step, shown = panel.first_steps[series], max(3 * panel.horizon, min(2 * panel.season, 110), 12)
    end = min(steps[-1] + 1, panel.end_steps[series])
    past = np.arange(max(first_step, min(steps[0], end) - shown), end)

    def times(some: np.ndarray) -> np.ndarray:
        cells = history.times(np.full(len(some), series), some)
        return (cells.dt.replace_time_zone(None) if cells.dtype == pl.Datetime else cells).to_numpy()

    name = history.records.name_of(series) if history.records.labels.width else history.layout.target.name
    values = panel.values[panel.starts[series] + past - first_step]
    means, lower, upper = (rows[column].to_numpy() for column in ("prediction", "lower", "upper"))
    return Fan(name, note, times(past), values, times(steps), means, lower, upper)
