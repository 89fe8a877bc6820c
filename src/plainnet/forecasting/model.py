"""A fitted forecaster as plain data: how it is fitted, and how it answers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import polars as pl

from plainnet.datasets.reading import Cells
from plainnet.forecasting.history import History, with_known_values
from plainnet.forecasting.layout import Layout
from plainnet.forecasting.learning import require_same_frequency, without_rare_levels
from plainnet.forecasting.mixture import Mixture, OnProgress, fit_mixture
from plainnet.forecasting.questions import Questions
from plainnet.forecasting.records import Records, read_columns
from plainnet.io.names import match_names
from plainnet.parameters.words import Effort
from plainnet.support.errors import InputError, require
from plainnet.support.wording import either, listed, option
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
        return cls(history.layout, fit_mixture(panel, floors_of(history), effort, seed, runtime, show))

    def read_history(self, cells: Cells) -> History:
        layout = self.layout
        _require_columns(cells, layout)
        typed = read_columns(cells, [layout.time, layout.target, *layout.inputs])
        records = Records.of(cells, typed, layout.time, [column.name for column in layout.series])
        require_same_frequency(records, layout)
        return History.of(records, layout)

    def forecast(
        self,
        history: History,
        questions: Questions,
        coverage: float | None = None,
        quantiles: Iterable[float] | None = None,
        threads: int = 1,
    ) -> pl.DataFrame:
        """The questions' frame, with `prediction`, `median` and any bounds and quantiles."""
        levels = checked_levels(coverage, quantiles)
        origins, ends = questions.origins, history.own_ends.copy()
        np.maximum.at(ends, questions.series, origins)
        panel = history.panel(ends)
        first_steps = panel.first_steps[questions.series]
        points = panel.starts[questions.series] + questions.steps - first_steps
        panel = with_known_values(panel, points, questions.known)
        origin_points = points - questions.steps + origins
        _, first_rows, window_of_row = np.unique(origin_points, return_index=True, return_inverse=True)
        windows = panel.windows(questions.series[first_rows], (origins - first_steps)[first_rows])
        floors = floors_of(history)
        means, distribution = self.mixture.forecast(windows, floors, threads)
        cells = window_of_row, questions.steps - origins
        asked = distribution.take(cells)
        is_whole = _are_whole(history)[questions.series]

        def quantile(level: float) -> np.ndarray:
            values = np.maximum(self.mixture.bands.quantile(level, asked), floors[questions.series])
            return np.where(is_whole, values.round(), values) + 0.0  # which turns -0.0 into 0.0

        columns = {"prediction": means[cells]} | {name: quantile(level) for name, level in levels.items()}
        taken = sorted(columns.keys() & set(questions.frame.columns))
        require(not taken, f"A forecast has a column {listed(taken)} of its own. Rename that of the data.")
        return questions.frame.with_columns(**columns)


def _require_columns(cells: Cells, layout: Layout) -> None:
    try:
        match_names([column.name for column in (*layout.past, *layout.static)], cells.frame.names)
    except InputError as error:
        raise InputError(
            f"{error} A history needs every column that training had. To do without one, fit without it."
        ) from None


def checked_levels(coverage: float | None, quantiles: Iterable[float] | None) -> dict[str, float]:
    """Each column of a forecast that is a quantile, with its level."""
    levels = {"median": 0.5}
    if coverage is not None:
        name = either("coverage", "--interval")
        require(_is_share(coverage), f"{name} must lie between 0 and 1, as 0.8 does, not {coverage!r}.")
        levels |= {"lower": (1 - coverage) / 2, "upper": (1 + coverage) / 2}
    if quantiles is not None:
        for level in quantiles if isinstance(quantiles, Iterable) else [quantiles]:
            require(_is_share(level), f"{option('quantiles')} must lie between 0 and 1, not {level!r}.")
            levels[f"quantile_{level:.10g}"] = float(level)
    return levels


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


def floors_of(history: History) -> np.ndarray:
    """(series,): 0 if neither training nor that series' history had a negative value. Else minus infinity."""
    has_negatives = np.logical_or.reduceat(history.values < 0, history.records.starts[:-1])
    return np.where(has_negatives | (not history.layout.is_never_negative), -np.inf, 0.0)


def _are_whole(history: History) -> np.ndarray:
    """(series,): whether training and that series' history had only whole numbers. Its quantiles then are."""
    has_fractions = np.logical_or.reduceat(
        history.values > np.floor(history.values), history.records.starts[:-1]
    )
    return ~has_fractions & history.layout.is_whole
