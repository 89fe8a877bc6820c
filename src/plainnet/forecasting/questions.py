"""The rows that a forecast answers: each series' next steps, or the rows of the user's `future`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from plainnet.datasets.reading import Cells
from plainnet.forecasting.clock import on_the_timeline
from plainnet.forecasting.history import History
from plainnet.forecasting.panel import Values
from plainnet.forecasting.records import (
    as_cells,
    as_values,
    given_column,
    name_series,
    read_columns,
    series_levels,
    whole_times,
)
from plainnet.io.frames import CONVERTED_ZONE
from plainnet.io.names import match_names
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, listed, option

_FAR = 0.5  # of a known column's range
_NUMBER = "\0 series"  # a name that no column has


@dataclass(frozen=True, eq=False)
class Questions:
    series: np.ndarray  # (rows,), as the history numbers them
    steps: np.ndarray  # (rows,)
    origins: np.ndarray  # (rows,): the first step of the window that each is forecast from
    frame: pl.DataFrame  # their series' columns and their time, as the user has them
    known: Mapping[str, Values] = field(default_factory=dict)  # (rows,) each


def next_steps(history: History) -> Questions:
    """The horizon after each series' history."""
    horizon, ends = history.layout.horizon, history.own_ends
    series = np.repeat(np.arange(len(ends)), horizon)
    steps = ends[series] + np.tile(np.arange(horizon), len(ends))
    return Questions(series, steps, ends[series], frame_of(history, series, steps))


def frame_of(history: History, series: np.ndarray, steps: np.ndarray) -> pl.DataFrame:
    labels = history.records.labels
    return pl.DataFrame([*(column.gather(series) for column in labels), history.times(series, steps)])


def future_frame(history: History) -> pl.DataFrame:
    """The rows of `next_steps`, with the known columns empty for the user to fill in."""
    types = {
        column.name: pl.String if column.type == "category" else pl.Float64 for column in history.layout.known
    }
    return next_steps(history).frame.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in types.items()
    )


def has_future(history: History) -> bool:
    """Whether a forecast needs no `future`: no column is known in advance, or the history's rows run on."""
    return not history.layout.known or bool((history.steps >= history.end).any())


def questions_for(history: History, future: Any) -> Questions:
    """What to forecast. `future` is the user's frame or file, or None."""
    layout = history.layout
    if future is not None:
        return _read_questions(history, as_cells(future, "future"))
    if not layout.known:
        return next_steps(history)
    # The known columns can then come only from rows after the last value of the target.
    is_to_come = (history.steps >= history.end) & (history.steps < history.end + layout.horizon)
    require(
        is_to_come.any(),
        f"A forecast needs the future of {listed([column.name for column in layout.known])}. Give it as "
        f"{option('future')}. {_how_to_fill_in()}",
    )
    rows = np.flatnonzero(is_to_come)
    series, steps = history.records.series[rows], history.steps[rows]
    known = {column.name: history.records.columns[column.name][rows] for column in layout.known}
    frame = frame_of(history, series, steps)
    return _complete(history, Questions(series, steps, _origins(history, series, steps), frame, known))


def _read_questions(history: History, future: Cells) -> Questions:
    """The rows of the user's `future`, in their own order."""
    layout = history.layout
    columns = [*layout.series, layout.time, *layout.known]
    try:
        match_names([column.name for column in columns], future.frame.names)
    except InputError as error:
        raise InputError(f"The future lacks a column. {error} {_how_to_fill_in()}") from None
    typed = read_columns(future, columns)
    given = pl.DataFrame([given_column(future, column.name) for column in layout.series])
    series = np.zeros(future.frame.length, np.int64)
    if layout.series:
        series = _find_series(
            history, series_levels({name: typed[name] for name in given.columns}, given), given
        )
    times = on_the_timeline(whole_times(typed[layout.time.name], layout.time), layout.time, layout.frequency)
    steps, are_closed = history.timeline.steps(series, times)
    time_cells = given_column(future, layout.time.name)
    if are_closed.any():
        raise InputError(
            f"The forecaster has a step {layout.frequency}, and the future has other times, such as "
            f"{time_cells[int(are_closed.argmax())]}. Remove those rows."
        )
    # Dates and numbers go back as they came, so that the answer can be joined to the future.
    is_typed = (
        time_cells.dtype.is_numeric() if layout.time.type == "number" else time_cells.dtype.is_temporal()
    )
    is_typed = is_typed and getattr(time_cells.dtype, "time_zone", None) != CONVERTED_ZONE
    frame = pl.DataFrame([*given, time_cells if is_typed else history.times(series, steps)])
    known = {column.name: as_values(column.name, typed[column.name]) for column in layout.known}
    questions = Questions(series, steps, _origins(history, series, steps), frame, known)
    _require_distinct(history, questions)
    return _complete(history, questions)


def _find_series(history: History, levels: pl.DataFrame, labels: pl.DataFrame) -> np.ndarray:
    """(rows,): the history's number for the series of each row of levels."""
    numbered = history.records.keys.with_row_index(_NUMBER)
    numbers = levels.join(numbered, on=levels.columns, how="left", maintain_order="left")[_NUMBER]
    if numbers.has_nulls():
        raise InputError(
            f"The history has no values of {name_series(labels, numbers.is_null().arg_true()[0])}, so it "
            f"cannot be forecast. The future has {counted(numbers.null_count(), 'row')} of such series. "
            "Remove them."
        )
    return numbers.to_numpy().astype(np.int64)


def _origins(history: History, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(rows,): the step from which each row is forecast.

    It is the end of the row's series. A series that lacks its last rows may also be forecast from the end of
    the whole history, as if those were gaps.
    """
    horizon, own_ends = history.layout.horizon, history.own_ends[series]
    origins = np.where(steps < own_ends + horizon, own_ends, history.end)
    is_outside = (steps < origins) | (steps >= origins + horizon)
    if is_outside.any():
        row = is_outside.argmax()
        first, last = history.times(np.array([series[row]] * 2), own_ends[row] + np.array([0, horizon - 1]))
        raise InputError(
            f"The future has {counted(int(is_outside.sum()), 'row')} outside the horizon of "
            f"{counted(horizon, 'step')}, such as that for {history.name_of(series[row], steps[row])}. "
            f"The history allows forecasts from {first} to {last}. Remove those rows, or give the history "
            "that precedes them."
        )
    return origins


def _require_distinct(history: History, questions: Questions) -> None:
    pairs = pl.DataFrame({"series": questions.series, "step": questions.steps})
    if len(twice := pairs.filter(pairs.is_duplicated())):
        raise InputError(f"The future has two rows for {history.name_of(*twice.row(0))}. Keep one.")


def _complete(history: History, questions: Questions) -> Questions:
    """The questions, once it is known that they leave no known value out that training always had.

    It warns of one that is unlike the history's.
    """
    for name, values in questions.known.items():
        are_gaps = np.isnan(values) if isinstance(values, np.ndarray) else values.is_null().to_numpy()
        is_unfilled = isinstance(values, np.ndarray) and are_gaps.all()
        if is_unfilled or (are_gaps.any() and name not in history.layout.may_be_empty):
            first = are_gaps.argmax()
            raise InputError(
                f"The known column {name!r} is empty in {counted(int(are_gaps.sum()), 'row')} of the future, "
                f"such as that for {history.name_of(questions.series[first], questions.steps[first])}. "
                "Fill it in."
            )
        if (unseen := _unlike(values, history.records.columns[name])) is not None:
            warn(
                f"The future has {listed([unseen])} in {name!r}, and the history has nothing like it. The "
                "forecasts there are a guess, and their bands too narrow."
            )
    return questions


def _unlike(values: Values, known: Values) -> str | float | None:
    """A level that is not among the `known` values, or a number well outside their range."""
    if isinstance(values, pl.Series):
        return next(iter(values.filter(~values.is_in(pl.Series(known).unique().implode()))), None)
    lowest, highest = np.fmin.reduce(known), np.fmax.reduce(known)
    margin = _FAR * (highest - lowest)
    return next(iter(values[(values < lowest - margin) | (values > highest + margin)].tolist()), None)


def _how_to_fill_in() -> str:
    return f"{option('future_rows')} gives the rows to fill in."
