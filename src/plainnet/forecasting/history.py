"""From rows to a `Panel`: every row goes to its step, and what lies between the rows is filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from plainnet.datasets.missing_codes import missing_codes_in
from plainnet.forecasting.clock import as_user_times, may_be_repeated, on_the_timeline
from plainnet.forecasting.kernels.history import spikes
from plainnet.forecasting.layout import Layout
from plainnet.forecasting.panel import Panel, Values
from plainnet.forecasting.records import Records
from plainnet.forecasting.timeline import Timeline
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, number, option

# How far a slip lies from the rest of its series. A known column, such as a promotion, can explain more.
_SPIKE_RANGES, _SPIKE_RANGES_BESIDE_KNOWN = 15.0, 50.0
_MOST_POINTS_A_ROW, _MOST_POINTS_ANYHOW = 30, 5_000_000


@dataclass(frozen=True, eq=False)
class History:
    """Rows with their steps. No series has two in one step, and each has a value of the target."""

    layout: Layout
    records: Records
    timeline: Timeline
    steps: np.ndarray  # (rows,)

    @classmethod
    def of(cls, records: Records, layout: Layout) -> "History":
        times = on_the_timeline(records.times, layout.time, layout.frequency)
        timeline = Timeline.of(layout.frequency, records.series, times)
        steps, are_closed = timeline.steps(records.series, times)
        history = cls(layout, records, timeline, steps)
        if are_closed.any():
            warn(
                f"The forecaster has a step {layout.frequency}, so it leaves out "
                f"{counted(int(are_closed.sum()), 'row')} at other times."
            )
            history = history.where(~are_closed)
        history = history._without_repeats()._without_codes()
        has_values = history._series_with(~np.isnan(history.values))
        require(has_values.any(), f"The target {layout.target.name!r} has only gaps.")
        if not has_values.all():
            warn(
                f"There is no forecast for {np.sum(~has_values):,} of the series, such as "
                f"{history.records.name_of(int(has_values.argmin()))}, "
                f"since {layout.target.name!r} has only gaps there."
            )
        history = history.where(has_values[history.records.series])
        if layout.skipped is None and (count := history.skipped_steps):
            warn(
                f"The series have a step {layout.frequency}, and {counted(count, 'step')} with no row. Such "
                f"a step is read as not recorded. If it means that {layout.target.name!r} was 0, fit with "
                f"{option('skipped', 'zero')}. {option('skipped', 'missing')} confirms this reading."
            )
        return history

    @property
    def values(self) -> np.ndarray:
        """(rows,): the target."""
        return np.asarray(self.records.columns[self.layout.target.name])

    @cached_property
    def end(self) -> int:
        """The step after the last at which any series has a value. Rows from there on lie in the future."""
        return int(self.steps.max(where=~np.isnan(self.values), initial=self.steps.min())) + 1

    def where(self, keep: np.ndarray) -> "History":
        """The rows that a mask marks."""
        if keep.all():
            return self
        timeline = self.timeline.of_series(self._series_with(keep))
        return History(self.layout, self.records.where(keep), timeline, self.steps[keep])

    def read_by(self, layout: Layout) -> "History":
        """The same rows under another layout, which has the same steps."""
        return replace(self, layout=layout, timeline=replace(self.timeline, frequency=layout.frequency))

    def _series_with(self, rows: np.ndarray) -> np.ndarray:
        """(series,): whether each has a row that the mask marks."""
        return np.logical_or.reduceat(rows, self.records.starts[:-1])

    def times(self, series: np.ndarray, steps: np.ndarray) -> pl.Series:
        """The times of these steps, as the user's own column has them."""
        layout = self.layout
        return as_user_times(
            self.timeline.times(series, steps), layout.time, layout.frequency, self.records.time_type
        )

    def name_of(self, series: int, step: int) -> str:
        """For a message, such as "store 12 at 2024-03-04"."""
        return f"{self.records.name_of(series)} at {self.times(np.array([series]), np.array([step]))[0]}"

    def _times_of_rows(self, rows: list[int]) -> np.ndarray:
        return on_the_timeline(self.records.times[rows], self.layout.time, self.layout.frequency)

    def _without_repeats(self) -> "History":
        """The hour that clocks repeat in autumn gets its mean. Any other second row for a step is refused."""
        records, layout = self.records, self.layout
        repeats = np.flatnonzero(records.follows & (self.steps[1:] == self.steps[:-1])) + 1
        if not len(repeats):
            return self
        is_clock_change = may_be_repeated(self.timeline.times(records.series[repeats], self.steps[repeats]))
        is_clock_change &= layout.frequency.unit == "second" and not (
            layout.time.zoned and layout.frequency.is_elapsed_time
        )
        if not is_clock_change.all() or np.isin(repeats + 1, repeats).any():
            first = repeats[is_clock_change.argmin()]
            times = as_user_times(
                self._times_of_rows([first - 1, first]), layout.time, layout.frequency, records.time_type
            )
            require(
                times[0] == times[1],
                f"The rows of {records.name_of(records.series[first])} at {times[0]} and {times[1]} fall in "
                f"one step, since there is a step {layout.frequency}. Sum the rows by period or, if your "
                "periods are not the calendar's, number them 1, 2, 3 and so on.",
            )
            raise InputError(
                f"There are two rows for {self.name_of(records.series[first], self.steps[first])}, and "
                f"{counted(len(repeats), 'row')} like the second in all. A series needs one row "
                f"{layout.frequency}. Sum or remove them or, if they are of different series, name each "
                f"column that tells those apart in {option('series')}."
            )
        values, keep = self.values.copy(), np.ones(len(self.steps), bool)
        pairs = np.stack([values[repeats - 1], values[repeats]])
        values[repeats - 1] = (np.fmin(*pairs) + np.fmax(*pairs)) / 2  # if one is a gap, the other
        keep[repeats] = False
        averaged = replace(records, columns={**records.columns, layout.target.name: values})
        return replace(self, records=averaged).where(keep)

    def _without_codes(self) -> "History":
        name = self.layout.target.name
        if not (codes := missing_codes_in(self.values)):
            return self
        warn(f'{name!r} holds {codes[0]:.10g}, which looks like a code for "missing". It is read as a gap.')
        values = np.where(np.isin(self.values, codes), np.nan, self.values)
        return replace(self, records=replace(self.records, columns={**self.records.columns, name: values}))

    @property
    def own_ends(self) -> np.ndarray:
        """(series,): the step after each one's history. If a skipped date is a 0, none has stopped early."""
        last_steps = self.steps[self.records.starts[1:] - 1]
        if self.layout.skipped == "zero":
            return np.full(len(last_steps), self.end)
        return np.minimum(last_steps + 1, self.end)

    @property
    def skipped_steps(self) -> int:
        """How many steps lie between two rows of a series, and have none."""
        starts = self.records.starts
        return int((self.steps[starts[1:] - 1] - self.steps[starts[:-1]] + 1).sum()) - len(self.steps)

    def panel(self, ends: np.ndarray | None = None, keeps_spikes: bool = False) -> Panel:
        """The series up to their own ends, or up to these later (series,) steps."""
        records, layout = self.records, self.layout
        ends = self.own_ends if ends is None else ends
        has_value = np.where(np.isnan(self.values), self.end, self.steps)
        first_steps = np.minimum.reduceat(has_value, records.starts[:-1])
        del has_value
        starts = np.append(0, np.cumsum(ends - first_steps + layout.horizon))
        require(
            (ends - first_steps).sum() <= max(_MOST_POINTS_ANYHOW, _MOST_POINTS_A_ROW * len(self.steps)),
            f"With a step {layout.frequency}, {counted(len(self.steps), 'row')} would spread over "
            f"{starts[-1]:,} steps, which is too many. Look for a wrong date in {layout.time.name!r}, or "
            "sum the rows by a longer period.",
        )
        rows = self._rows_of_points(starts, first_steps)
        values = self.values[rows]
        values[rows < 0] = 0.0 if layout.skipped == "zero" else np.nan
        if not keeps_spikes:
            self._remove_spikes(values, starts, first_steps)
        # A date with no row keeps the price of the row before, since a gap there would give its 0 away.
        latest_rows = np.maximum.accumulate(rows) if layout.known or layout.past else rows
        columns = records.columns
        return Panel.of(
            self.timeline,
            starts,
            values,
            horizon=layout.horizon,
            ends=starts[1:] - layout.horizon,
            first_steps=first_steps,
            known={column.name: columns[column.name][latest_rows] for column in layout.known},
            past={column.name: columns[column.name][latest_rows] for column in layout.past},
            static={column.name: self._series_values(column.name) for column in layout.static},
            flags=tuple(
                column.name
                for column in layout.known
                if column.type == "category" or column.extent == "binary"
            ),
            zone=layout.time.zone,
        )

    def _rows_of_points(self, starts: np.ndarray, first_steps: np.ndarray) -> np.ndarray:
        """(points,): the row at each point of a panel, or -1."""
        series = self.records.series
        points = (starts[:-1] - first_steps)[series]
        points += self.steps
        is_inside = (points >= starts[:-1][series]) & (points < starts[1:][series])
        rows = np.full(starts[-1], -1, np.int32)
        rows[points[is_inside]] = np.arange(len(points), dtype=np.int32)[is_inside]
        return rows

    def _remove_spikes(self, values: np.ndarray, starts: np.ndarray, first_steps: np.ndarray) -> None:
        ranges = _SPIKE_RANGES_BESIDE_KNOWN if self.layout.known else _SPIKE_RANGES
        points = np.flatnonzero(spikes(values, starts, ranges))
        if len(points):
            series = int(np.searchsorted(starts, points[0], side="right")) - 1
            where = self.name_of(series, first_steps[series] + points[0] - starts[series])
            warn(
                f"{self.layout.target.name!r} has {counted(len(points), 'lone value')} very far from the "
                f"rest of a series, such as {number(values[points[0]])} for {where}. Each is read as a gap."
            )
            values[points] = np.nan

    def _series_values(self, name: str) -> Values:
        """(series,): each one's value of a column that is constant within a series, but for gaps."""
        if name in self.records.keys.columns:
            return self.records.keys[name]
        values, last_rows = self.records.columns[name], self.records.starts[1:] - 1
        if isinstance(values, pl.Series):
            return values.gather(last_rows)
        return np.fmax.reduceat(values, self.records.starts[:-1])


def with_known_values(panel: Panel, points: np.ndarray, known: Mapping[str, Values]) -> Panel:
    """The panel with these values of its known columns at these points."""
    columns = dict(panel.known)
    for name, given in known.items():
        if isinstance(values := columns[name], pl.Series):
            columns[name] = values.clone().scatter(points, given)
        else:
            columns[name] = changed = values.copy()
            changed[points] = given
    return replace(panel, known=columns)


def made_up_history(layout: Layout) -> History:
    """One series of one row, in which every column but the target is empty."""
    no_level = pl.Series([None], dtype=pl.String)
    columns: dict[str, Values] = {
        column.name: no_level if column.type == "category" else np.array([np.nan]) for column in layout.inputs
    }
    zero = np.zeros(1, np.int64)
    columns[layout.target.name] = np.ones(1)
    records = Records(pl.DataFrame(), pl.DataFrame(), zero, zero, columns, pl.Null())
    return History(layout, records, Timeline.of(layout.frequency, zero, zero), zero)
