"""Many series on a regular grid of steps, and the windows that a forecast looks back on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from plainnet.forecasting.kernels.history import fill_gaps, gather, mean_changes, scales, trailing_gaps
from plainnet.forecasting.timeline import Timeline

Values = np.ndarray | pl.Series  # a column's numbers, with NaN for a gap, or its levels, with null

_FEWEST_REMEMBERED = 200  # steps


@dataclass(frozen=True, eq=False)
class Panel:
    """The series lie end to end. Each runs from its first value, and has room for a horizon after its last.

    A position in those arrays is called a point.
    """

    timeline: Timeline
    horizon: int
    starts: np.ndarray  # (series + 1,): each one's first point
    ends: np.ndarray  # (series,): the point after each one's history
    first_steps: np.ndarray  # (series,): on the timeline
    values: np.ndarray  # (points,) float64, with NaN for a gap
    filled: np.ndarray  # the same, with each gap filled from the values before it
    known: Mapping[str, Values] = field(default_factory=dict)  # (points,) each, with the future
    past: Mapping[str, Values] = field(default_factory=dict)  # (points,) each, for the history alone
    static: Mapping[str, Values] = field(default_factory=dict)  # (series,) each
    flags: tuple[str, ...] = ()  # the known columns of categories, or of 0 and 1, which may mark events
    zone: str = ""  # of times that are counted in UTC

    @classmethod
    def of(cls, timeline: Timeline, starts: np.ndarray, values: np.ndarray, **parts: object) -> "Panel":
        filled = fill_gaps(values, starts, timeline.frequency.season)
        return cls(timeline, starts=starts, values=values, filled=filled, **parts)  # type: ignore[arg-type]

    @property
    def season(self) -> int:
        return self.timeline.frequency.season

    @property
    def lengths(self) -> np.ndarray:
        """(series,): the steps of history."""
        return self.ends - self.starts[:-1]

    @property
    def end_steps(self) -> np.ndarray:
        """(series,): the step after each one's history."""
        return self.first_steps + self.lengths

    def until(self, lengths: np.ndarray) -> "Panel":
        """With only so many steps of each series' history. The known columns keep their future."""
        return replace(self, ends=self.starts[:-1] + lengths.clip(0, self.lengths))

    def windows(self, series: np.ndarray, lengths: np.ndarray) -> "Windows":
        """The windows that end after so many steps of these series."""
        return Windows(self, series, self.starts[series] + lengths)


@dataclass(frozen=True, eq=False)
class Windows:
    """Moments from which to forecast: each is a series, and the point of the first step to be forecast."""

    panel: Panel
    series: np.ndarray  # (windows,)
    origins: np.ndarray  # (windows,)

    def __len__(self) -> int:
        return len(self.series)

    def take(self, windows: np.ndarray | slice) -> "Windows":
        return Windows(self.panel, self.series[windows], self.origins[windows])

    @cached_property
    def starts(self) -> np.ndarray:
        return self.panel.starts[self.series]

    @property
    def lengths(self) -> np.ndarray:
        """(windows,): the steps of history before each."""
        return self.origins - self.starts

    @cached_property
    def remembered(self) -> np.ndarray:
        """(windows,): the first point that a statistical method reads. Older ones would only cost time."""
        memory = max(_FEWEST_REMEMBERED, 10 * self.panel.season, 6 * self.panel.horizon)
        return np.maximum(self.starts, self.origins - memory)

    @cached_property
    def scales(self) -> np.ndarray:
        """(windows,): the usual size of a change. Errors are measured in it, so every series counts alike."""
        return scales(self.panel.values, self.remembered, self.origins, self.panel.season)

    def mean_changes(self, lag: int) -> np.ndarray:
        """(windows,): the mean absolute change over `lag` steps in all the history, which MASE divides by."""
        return mean_changes(self.panel.values, self.starts, self.origins, lag)

    def recent_changes(self) -> np.ndarray:
        """(windows, 2): the size of late changes, from season to season and from step to step.

        Where there are none, the scale stands in.
        """
        panel = self.panel
        span = max(panel.season, panel.horizon, 4)
        sizes = [
            mean_changes(panel.values, np.maximum(self.starts, self.origins - steps - lag), self.origins, lag)
            for lag, steps in ((panel.season, span), (1, 2 * span))
        ]
        changes = np.stack(sizes, axis=1)
        return np.where(np.isnan(changes), self.scales[:, None], changes)

    def steps_since_value(self) -> np.ndarray:
        """(windows,): how many gaps end each one's history."""
        return trailing_gaps(self.panel.values, self.starts, self.origins)

    def at(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """(windows, offsets): the (points,) `values` so many steps from the origin. -1 is the latest.

        `offsets` is one row for all the windows, or a row for each.
        """
        return gather(values, self.starts, self.origins, np.atleast_2d(offsets), self.panel.season)

    def recent(self, steps: int) -> np.ndarray:
        """(windows, steps): the last values, with no gaps."""
        return self.at(self.panel.filled, np.arange(-steps, 0))

    def last_season(self) -> np.ndarray:
        """(windows, horizon): the last season, repeated. That is the seasonal naive forecast."""
        season = self.panel.season
        repeated = self.at(self.panel.filled, np.arange(self.panel.horizon) % season - season)
        return np.where(self.lengths[:, None] >= season, repeated, self.recent(1))

    @property
    def ahead(self) -> np.ndarray:
        """(windows, horizon): the points to be forecast."""
        return self.origins[:, None] + np.arange(self.panel.horizon)

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(windows, horizon): the values that followed. NaN for a gap, and after the history's end."""
        ahead = self.ahead
        return np.where(ahead < self.panel.ends[self.series, None], self.panel.values[ahead], np.nan)

    def times(self, offsets: np.ndarray) -> np.ndarray:
        """(windows, offsets): the times so many steps from the origin, as the timeline gives them."""
        steps = self.panel.first_steps[self.series] + self.lengths
        return self.panel.timeline.times(self.series[:, None], steps[:, None] + offsets)
