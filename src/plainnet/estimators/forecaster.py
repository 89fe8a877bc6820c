"""`Forecaster`: the next steps of many series."""

import time
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from plainnet.forecasting.backtest import replay
from plainnet.forecasting.descriptions import standings_frame
from plainnet.forecasting.display import show_progress
from plainnet.forecasting.file import read_forecaster, write_forecaster
from plainnet.forecasting.history import History
from plainnet.forecasting.layout import Roles
from plainnet.forecasting.learning import training_history
from plainnet.forecasting.mixture import OnProgress
from plainnet.forecasting.model import ForecastModel
from plainnet.forecasting.questions import future_frame, questions_for
from plainnet.forecasting.records import as_cells
from plainnet.forecasting.results import Backtest, write_report
from plainnet.model.file import OpenedFile
from plainnet.parameters import checks
from plainnet.parameters.declaring import declared, docstring
from plainnet.parameters.table import Forecasting
from plainnet.support.devices import thread_count
from plainnet.support.errors import InputError, require
from plainnet.support.files import check_output
from plainnet.support.seeds import draw_seed
from plainnet.training.requests import warn_if_late
from plainnet.training.runtime import Runtime

if TYPE_CHECKING:
    from plainnet.evaluation.result import Evaluation
    from plainnet.report.page import Report

_ATTRIBUTES = """\
    frequency_ : str
        How often the series have a value, such as "every week".
    candidates_ : polars.DataFrame
        Each candidate's `name`, scaled `loss` on held-out steps, `median_weight` and `mean_weight`.
"""


class Forecaster(Forecasting):
    __doc__ = docstring(
        "Forecasts the next steps of one series or of many, from a row for each series and date.",
        Forecasting,
        _ATTRIBUTES,
    )

    model_: ForecastModel

    def __repr__(self) -> str:
        changed = {
            name: value
            for name, value in self._values().items()
            if value != self.__dataclass_fields__[name].default
        }
        return f"Forecaster({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    @property
    def _model(self) -> ForecastModel:
        require("model_" in vars(self), "This Forecaster is not fitted yet. Call `fit` first.")
        return self.model_

    @property
    def _threads(self) -> int:
        return thread_count(self._checked().get("n_jobs"))

    @property
    def frequency_(self) -> str:
        return str(self.model_.layout.frequency)

    @property
    def candidates_(self) -> pl.DataFrame:
        return standings_frame(self.model_)

    def fit(self, data: Any, target: str) -> Self:
        """Learn from the history of the column `target`.

        `data` is a frame, or the path of a file, with a row for each series and date, in any order. Of its
        other columns, one that is constant within each series describes it. The rest are read for the past.
        """
        start = time.monotonic()
        return self._fit(self._training_history(data, target), start)

    def forecast(
        self,
        history: Any,
        future: Any = None,
        coverage: float | None = None,
        quantiles: Iterable[float] | None = None,
    ) -> pl.DataFrame:
        """The next `horizon` steps of each series in `history`.

        Parameters
        ----------
        history : frame or path
            With the columns of training. It may have newer rows, and series that training never saw.
        future : frame or path, optional
            The series' columns, the time and the `known` columns. Its rows are then the ones answered.
        coverage : float, optional
            Adds `lower` and `upper`, which hold the actual value with this chance, such as 0.8.
        quantiles : list of float, optional
            Adds a column such as `quantile_0.1` for each.

        Returns
        -------
        polars.DataFrame
            The series' columns, the time, `prediction`, which is the mean and so adds up, and `median`.
        """
        past = self._model.read_history(as_cells(history, "history"))
        return self._model.forecast(past, questions_for(past, future), coverage, quantiles, self._threads)

    def future_rows(self, history: Any) -> pl.DataFrame:
        """The rows of `future` for this history: each series' next steps, with the `known` columns empty."""
        return future_frame(self._model.read_history(as_cells(history, "history")))

    def backtest(self, data: Any, target: str, windows: int = 3) -> "Evaluation":
        """Forecast each of the last `windows` horizons of `data` from what precedes it, and score that.

        It fits forecasters of its own, with these parameters, so this one stays as it is, fitted or not.

        Returns
        -------
        Evaluation
            Of "Forecaster" and of "seasonal naive", with `segments` by step, window and series.
        """
        return self._backtest(self._training_history(data, target), windows)

    def report(
        self,
        history: Any,
        path: str | PathLike[str] | None = None,
        *,
        future: Any = None,
        backtest: "Evaluation | None" = None,
    ) -> "Report":
        """One HTML page with the forecasts of the largest series. It is written to `path`, if that is given.

        With the result of `backtest`, it also has those scores, and the series that were forecast worst.
        """
        if path is not None:
            check_output(path)
        if not isinstance(backtest, Backtest | None):
            raise InputError("backtest must be what a forecaster's `backtest` has returned.")
        past = self._model.read_history(as_cells(history, "history"))
        questions = questions_for(past, future)
        return write_report(
            past, path, model=self._model, questions=questions, backtest=backtest, threads=self._threads
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, which `plainnet.load` opens. It holds weights, and none of the series' values."""
        write_forecaster(Path(path), self._values(), self._model)

    @classmethod
    def _from_file(cls, file: OpenedFile) -> Self:
        model = read_forecaster(file)
        require(
            file.parameters.keys() <= declared(cls).keys(),
            f"{file.path} has settings that this plainnet does not know. Upgrade plainnet to open it.",
        )
        required: dict[str, Any] = {"time": model.layout.time.name, "horizon": model.layout.horizon}
        forecaster = cls(**required | file.parameters)
        forecaster.model_ = model
        return forecaster

    def _training_history(self, data: Any, target: str) -> History:
        given = self._checked()
        roles = Roles(
            given["time"], checks.column("target", target), given.get("series", ()), given.get("known", ())
        )
        return training_history(as_cells(data, "data"), roles, given["horizon"], given.get("skipped"))

    def _fit(self, history: History, start: float) -> Self:
        """`start`, from `time.monotonic`, is when the time limit began to count."""
        limit = self._checked().get("time_limit")
        with show_progress("Fitting", self.verbose) as show:
            self.model_ = self._new_model(history, limit and start + limit, show)
        warn_if_late(time.monotonic() - start, limit)
        return self

    def _backtest(self, history: History, windows: int) -> Backtest:
        windows, limit = checks.count("windows", windows), self._checked().get("time_limit")
        with show_progress("Backtest", self.verbose) as show:

            def fit(earlier: History, first: float, last: float) -> ForecastModel:
                deadline = limit and time.monotonic() + limit
                return self._new_model(
                    earlier, deadline, lambda done, name: show(first + done * (last - first), name)
                )

            return Backtest(history, replay(history, windows, fit, self._threads))

    def _new_model(self, history: History, end: float | None, show: OnProgress) -> ForecastModel:
        """`end` is when the time limit runs out, if there is one."""
        given = self._checked()
        time_left = None if end is None else max(end - time.monotonic(), 1e-9)
        runtime = Runtime(threads=self._threads, time_limit=time_left).started()
        return ForecastModel.fit(
            history, given["effort"], draw_seed(given.get("random_state")), runtime, show
        )
