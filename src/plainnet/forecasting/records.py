"""A history's rows, typed and put in order of series and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text
from plainnet.columns.conforming import conform_columns
from plainnet.columns.conventions import NO_FORMATS
from plainnet.columns.schema import Column
from plainnet.datasets.reading import Cells, read_table
from plainnet.forecasting.panel import Values
from plainnet.io.frames import as_frame, as_series
from plainnet.io.names import match_names
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, listed

_LATEST_TIME = 2**53  # of those that a float holds exactly


def as_cells(data: Any, what: str) -> Cells:
    """The columns of a frame, a dict, a list of dicts or a file. `what` names it in a message."""
    if not isinstance(data, Cells):
        frame = as_frame(read_table(data) if isinstance(data, str | PathLike) else data)
        if frame is None or not frame.named:
            raise InputError(f"The {what} must be a frame with named columns, or the path of a file.")
        data = Cells(frame, NO_FORMATS, "")
    require(data.frame.length, f"The {what} has no rows.")
    return data


def read_columns(cells: Cells, columns: Sequence[Column]) -> dict[str, pl.Series]:
    """These columns' values, read as they were in training."""
    names = match_names([column.name for column in columns], cells.frame.names)
    values = conform_columns(columns, cells.frame, list(map(cells.frame.names.index, names)), cells.formats)
    typed = {}
    for column, cells_read in zip(columns, values, strict=True):
        dtype = pl.String if column.type == "category" else pl.Float64
        typed[column.name] = (
            cells_read if isinstance(cells_read, pl.Series) else pl.Series(cells_read, dtype=dtype)
        )
    return typed


def given_column(cells: Cells, name: str) -> pl.Series:
    """A column as the user gave it, under its name in training."""
    (own_name,) = match_names([name], cells.frame.names)
    given = cells.frame.given(cells.frame.names.index(own_name))
    return (given if isinstance(given, pl.Series) else as_series(given)).alias(name)


@dataclass(frozen=True, eq=False)
class Records:
    """Rows in order of series, and then of time. The series are numbered from 0, and each has a row."""

    keys: pl.DataFrame  # (series, series columns), as levels. With no such column, there is one series
    labels: pl.DataFrame  # the same, as the user wrote them
    series: np.ndarray  # (rows,)
    times: np.ndarray  # (rows,) int64: Unix seconds, or plain numbers
    columns: Mapping[str, Values]  # (rows,) each: all but those of the series and the time
    time_type: pl.DataType  # as the user gave it

    @classmethod
    def of(
        cls, cells: Cells, typed: Mapping[str, pl.Series], time: Column, series: Sequence[str]
    ) -> "Records":
        """From the `typed` values of the `cells`' columns. A row that is wholly empty is left out."""
        is_empty = pl.DataFrame(dict(typed)).select(pl.all_horizontal(pl.all().is_null())).to_series()
        rows = is_empty.not_().arg_true() if is_empty.any() else slice(None)
        times = whole_times(typed[time.name][rows], time)
        require(len(times), "Every row is empty.")
        given = pl.DataFrame([given_column(cells, name)[rows] for name in series])
        levels = series_levels({name: typed[name][rows] for name in series}, given)
        numbers, first_rows = _number_series(levels, len(times))
        _warn_of_respelled_series(levels[first_rows])
        order = _order(numbers, times)
        columns = {
            name: as_values(name, values[rows][order])
            for name, values in typed.items()
            if name not in (time.name, *series)
        }
        time_type = given_column(cells, time.name).dtype
        return cls(levels[first_rows], given[first_rows], numbers[order], times[order], columns, time_type)

    @cached_property
    def starts(self) -> np.ndarray:
        """(series + 1,): each one's first row."""
        return np.searchsorted(self.series, np.arange(self.series[-1] + 2, dtype=self.series.dtype))

    @cached_property
    def follows(self) -> np.ndarray:
        """(rows − 1,): whether each row after the first is of the same series as the row before."""
        return self.series[1:] == self.series[:-1]

    def where(self, keep: np.ndarray) -> "Records":
        """The rows that a mask marks. A series with none is gone."""
        if keep.all():
            return self
        series = self.series[keep]
        is_left = np.bincount(series, minlength=len(self.starts) - 1) > 0
        left = np.flatnonzero(is_left)
        return replace(
            self,
            keys=self.keys[left] if self.keys.width else self.keys,
            labels=self.labels[left] if self.keys.width else self.labels,
            series=(np.cumsum(is_left, dtype=series.dtype) - 1)[series],
            times=self.times[keep],
            columns={
                name: values[keep] if isinstance(values, np.ndarray) else values.filter(keep)
                for name, values in self.columns.items()
            },
        )

    def name_of(self, series: int) -> str:
        """For a message, such as "store 12, brand 'b'"."""
        return name_series(self.labels, series)


def name_series(labels: pl.DataFrame, row: int) -> str:
    if not labels.width:
        return "the series"
    return ", ".join(f"{name} {listed([value])}" for name, value in labels.row(int(row), named=True).items())


def whole_times(values: pl.Series, column: Column) -> np.ndarray:
    """(rows,) int64, from a column's Unix seconds or numbers."""
    times = values.cast(pl.Float64).to_numpy()
    gaps = int(np.isnan(times).sum())
    require(
        not gaps,
        f"Column {column.name!r} has no time in {counted(gaps, 'row')}. Fill them in or remove them.",
    )
    whole = times.round()
    require(
        (column.type == "date" or (whole == times).all()) and (np.abs(whole) < _LATEST_TIME).all(),
        f"Column {column.name!r} must hold dates, or whole numbers that count the periods.",
    )
    return whole.astype(np.int64)


def series_levels(typed: Mapping[str, pl.Series], given: pl.DataFrame) -> pl.DataFrame:
    """Each row's level in the columns that tell series apart. There, NA is a name and no gap."""
    levels = {}
    for name, values in typed.items():
        if values.has_nulls():
            values = values.fill_null(as_text(given[name]).str.strip_chars().replace("", None))
        require(
            not values.has_nulls(),
            f"Column {name!r} tells the series apart, and is empty in {counted(values.null_count(), 'row')}. "
            "Fill them in or remove them.",
        )
        levels[name] = values
    return pl.DataFrame(levels)


def as_values(name: str, values: pl.Series) -> Values:
    if values.dtype == pl.String:
        return values
    numbers = values.cast(pl.Float64).to_numpy()
    require(
        not (np.abs(numbers) > 1e30).any(), f"Column {name!r} has a value that is infinite, or too large."
    )
    return numbers


def _number_series(levels: pl.DataFrame, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's series, and each series' first row. They are in order of their levels, with 2 before 10."""
    if not levels.width:
        return np.zeros(rows, np.int32), np.arange(0)
    levels = levels.rename({name: f"level {number}" for number, name in enumerate(levels.columns)})
    names = levels.columns
    # Only the first row of each run of one series is looked up, which is quick on the usual, sorted file.
    changes = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    run_starts = levels.select(changes).to_series().arg_true()
    runs = levels[run_starts].with_columns(row=run_starts)
    by_value = [key for name in names for key in (pl.col(name).cast(pl.Float64, strict=False), pl.col(name))]
    distinct = runs.unique(names, keep="first").sort(by_value).with_row_index("series")
    numbers = runs.join(distinct, on=names, how="left", maintain_order="left")["series"].to_numpy()
    lengths = np.append(run_starts.to_numpy()[1:], rows).astype(np.int64) - run_starts.to_numpy()
    return np.repeat(numbers.astype(np.int32), lengths), distinct["row"].to_numpy()


def _warn_of_respelled_series(keys: pl.DataFrame) -> None:
    """They may be one series that was typed in two ways, or two codes such as a1 and A1."""
    if not keys.width:
        return
    are_alike = keys.select(pl.all().str.to_lowercase().str.replace_all(r"\s", "")).is_duplicated()
    if are_alike.any():
        warn(
            f"{name_series(keys, are_alike.arg_true()[0])} differs from another series only in letter case "
            "or spaces. They are forecast apart. If they are one series, spell it in one way."
        )


def _order(series: np.ndarray, times: np.ndarray) -> np.ndarray | slice:
    is_later = (series[1:] > series[:-1]) | ((series[1:] == series[:-1]) & (times[1:] >= times[:-1]))
    if is_later.all():
        return slice(None)
    first, span = int(times.min()), int(np.ptp(times)) + 1
    if span * (int(series.max()) + 1) >= 2**62:
        return np.lexsort((times, series))
    keys = series * np.int64(span)  # one key sorts in a fraction of the time and the memory of two
    keys += times
    keys -= first
    return keys.argsort(kind="stable").astype(np.int32)
