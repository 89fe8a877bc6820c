"""A fitted forecaster as plain data: how it is fitted, and how it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainnet.datasets.reading import Cells
from plainnet.forecasting.history import History, with_known_values
from plainnet.forecasting.layout import Layout
from plainnet.forecasting.learning import without_rare_levels
from plainnet.forecasting.mixture import Mixture, OnProgress, fit_mixture
from plainnet.forecasting.questions import Questions
from plainnet.forecasting.records import Records, read_columns
from plainnet.parameters.words import Effort
from plainnet.support.errors import InputError, require
from plainnet.support.wording import counted, listed
from plainnet.training.runtime import Runtime


@dataclass(frozen=True, eq=False)
class ForecastModel:
    layout: Layout
    mixture: Mixture

    @classmethod
    def fit(
        cls, history: History, effort: Effort, seed: int, runtime: Runtime, show: OnProgress
    ) -> "ForecastModel":
        panel = replace(history, records=without_rare_levels(history.records)).panel()
        return cls(history.layout, fit_mixture(panel, _floors(history), effort, seed, runtime, show))

    def read_history(self, cells: Cells) -> History:
        layout = self.layout
        typed = read_columns(cells, [layout.time, layout.target, *layout.inputs])
        return History.of(
            Records.of(cells, typed, layout.time, [column.name for column in layout.series]), layout
        )

    def forecast(
        self,
        history: History,
        questions: Questions,
        coverage: float | None = None,
        quantiles: Sequence[float] = (),
        threads: int = 1,
    ) -> pl.DataFrame:
        """The questions' frame, with `prediction`, `median` and the bounds and quantiles that are asked for."""
        origins = _origins(history, questions)
        ends = history.own_ends.copy()
        np.maximum.at(ends, questions.series, origins)
        panel = history.panel(ends)
        first_steps = panel.first_steps[questions.series]
        points = panel.starts[questions.series] + questions.steps - first_steps
        panel = with_known_values(panel, points, questions.known)
        _, first_rows, window_of_row = np.unique(points - questions.steps + origins, True, True)
        windows = panel.windows(questions.series[first_rows], (origins - first_steps)[first_rows])
        floors = _floors(history)
        forecast = self.mixture.forecast(windows, floors, threads)
        cells = window_of_row, questions.steps - origins
        medians, spreads = forecast.medians[cells], forecast.spreads[cells]
        is_whole = _are_whole(history)[questions.series]

        def quantile(level: float) -> np.ndarray:
            values = np.maximum(
                self.mixture.bands.quantile(level, medians, spreads), floors[questions.series]
            )
            return np.where(is_whole, values.round(), values) + 0.0  # which turns -0.0 into 0.0

        columns = {"prediction": forecast.means[cells], "median": quantile(0.5)}
        if coverage is not None:
            columns |= {"lower": quantile((1 - coverage) / 2), "upper": quantile((1 + coverage) / 2)}
        columns |= {f"quantile_{level}": quantile(level) for level in quantiles}
        taken = sorted(columns.keys() & set(questions.frame.columns))
        require(not taken, f"A forecast has a column {listed(taken)} of its own. Rename that of the data.")
        return questions.frame.with_columns(**columns)


def _floors(history: History) -> np.ndarray:
    """(series,): 0 if neither training nor that series' history had a negative value. Else minus infinity."""
    has_negatives = np.logical_or.reduceat(history.values < 0, history.records.starts[:-1])
    return np.where(has_negatives | (not history.layout.is_never_negative), -np.inf, 0.0)


def _are_whole(history: History) -> np.ndarray:
    """(series,): whether training and that series' history had only whole numbers. Its quantiles then are."""
    has_fractions = np.logical_or.reduceat(
        history.values > np.floor(history.values), history.records.starts[:-1]
    )
    return ~has_fractions & history.layout.is_whole


def _origins(history: History, questions: Questions) -> np.ndarray:
    """(rows,): the step from which each row is forecast.

    It is the end of the row's series. A series that lacks its last rows may also be forecast from the end of
    the whole history, as if those were gaps.
    """
    horizon, own_ends = history.layout.horizon, history.own_ends[questions.series]
    origins = np.where(questions.steps < own_ends + horizon, own_ends, history.end)
    is_outside = (questions.steps < origins) | (questions.steps >= origins + horizon)
    if is_outside.any():
        row = is_outside.argmax()
        series, step = questions.series[row], questions.steps[row]
        first, last = history.times(np.array([series] * 2), own_ends[row] + np.array([0, horizon - 1]))
        raise InputError(
            f"The future has {counted(int(is_outside.sum()), 'row')} outside the horizon of "
            f"{counted(horizon, 'step')}, such as that for {history.name_of(series, step)}. The history "
            f"allows forecasts from {first} to {last}. Remove those rows, or give the history that precedes them."
        )
    return origins
