"""How often a series has a value, found from its dates, and the seasons that follow from that."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from plainnet.support.errors import InputError, ensure, require
from plainnet.support.wording import counted

Unit = Literal["second", "day", "month", "number"]  # the last is for times such as 1, 2, 3 or 1990, 1991

MINUTE, HOUR, DAY = 60, 3600, 86_400
WEEK = 7 * DAY
_DAYS_A_MONTH = 30.44
_PARTS_OF_SIXTY = (30, 20, 15, 10, 6, 5, 4, 3, 2, 1)
_CLOCK_STEPS = (
    *(hours * HOUR for hours in (12, 8, 6, 4, 3, 2, 1)),
    *(minutes * MINUTE for minutes in _PARTS_OF_SIXTY),
    *_PARTS_OF_SIXTY,
)
_MOST = 0.8  # of the intervals must fit a step. A weekly date that a holiday has moved spoils two of them
_CLOCK_SLACK = 0.1  # of a step, by which a reading may be early or late
_WEEKS_TO_SHOW_CLOSING = 2
_LONGEST_SEASON, _LONGEST_NUMBERED_SEASON = 400, 60  # steps
_MOST_ROWS = 100_000  # that a season is found from


@dataclass(frozen=True)
class Frequency:
    unit: Unit
    size: int  # units in one step
    # If some steps of the week never occur, such as weekends or nights: those that do, counted in steps from
    # the midnight that began a Thursday, as 1970 did.
    open_slots: tuple[int, ...] = ()
    numbered_season: int = 1  # numbered steps have no calendar, so their season is found from the values

    def __post_init__(self) -> None:
        ensure(
            self.size > 0
            and self.numbered_season > 0
            and all(0 <= slot < self.slots_a_week for slot in self.open_slots),
            "The frequency is impossible.",
        )

    @property
    def slots_a_week(self) -> int:
        """Steps in a week, with any that are closed. It is 0 if a step is longer than a day."""
        if self.unit == "second":
            return WEEK // self.size
        return 7 if (self.unit, self.size) == ("day", 1) else 0

    @property
    def is_elapsed_time(self) -> bool:
        """Whether steps are equally long across a clock change, and do not keep to the wall clock."""
        return self.unit == "second" and self.size <= HOUR and not self.open_slots

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths in steps of the cycles that a series may have, shortest first. (1,) if it has none."""
        week = len(self.open_slots) or self.slots_a_week
        if self.unit == "second":
            open_days = len({slot * self.size // DAY for slot in self.open_slots}) or 7
            lengths = [week // open_days, week] if week % open_days == 0 else [week]
            if lengths[0] > _LONGEST_SEASON:  # steps of a few minutes or less
                lengths = [HOUR // self.size, lengths[0]]
        elif self.unit == "day":
            lengths = [week, 52 * week] if week else [round(364 / self.size)]
        elif self.unit == "month":
            lengths = [12 // self.size] if 12 % self.size == 0 else []
        else:
            lengths = [self.numbered_season]
        return tuple(dict.fromkeys(length for length in lengths if length > 1)) or (1,)

    @property
    def season(self) -> int:
        """The shortest season, which seasonal naive repeats. It is 1 if there is none, or it is too long."""
        return self.seasons[0] if self.seasons[0] <= _LONGEST_SEASON else 1

    def __str__(self) -> str:
        if self.unit == "day" and self.size == 1:
            return "every working day" if self.open_slots else "every day"
        named_sizes = {
            "second": {"hour": HOUR, "minute": MINUTE, "second": 1},
            "day": {"week": 7, "day": 1},
            "month": {"year": 12, "quarter": 3, "month": 1},
            "number": {"period": 1},
        }[self.unit]
        noun, size = next((noun, size) for noun, size in named_sizes.items() if self.size % size == 0)
        every = f"every {noun if self.size == size else counted(self.size // size, noun)}"
        return f"{every} within opening hours" if self.open_slots else every


def find_frequency(earlier: np.ndarray, later: np.ndarray, are_dates: bool, name: str) -> Frequency:
    """The frequency that fits pairs of consecutive times of a series, in wall-clock seconds or as numbers.

    `name` is that of their column. The result has no open slots yet.
    """
    require(len(earlier), f"No series has two different values of {name!r}, so it shows no frequency.")
    intervals = later - earlier
    if not are_dates:
        return Frequency("number", _largest_step(intervals))
    if np.mean(intervals >= 20 * HOUR) < _MOST:
        return Frequency("second", _clock_step(intervals, name))
    days = later // DAY - earlier // DAY
    if _are_months(days):
        return Frequency("month", _largest_step(months_of(later) - months_of(earlier)))
    return Frequency("day", _largest_step(days))


def find_open_slots(steps: np.ndarray, slots_a_week: int) -> tuple[int, ...]:
    """The steps of the week that occur, if the data is long enough to show that the others never do."""
    if not slots_a_week or np.ptp(steps) < _WEEKS_TO_SHOW_CLOSING * slots_a_week:
        return ()
    counts = np.bincount(steps % slots_a_week, minlength=slots_a_week)
    slots = np.flatnonzero(counts)
    # A slot that is open has a row in most weeks. With few rows, an empty one may be chance.
    is_pattern = len(slots) < slots_a_week and np.median(counts[slots]) >= _WEEKS_TO_SHOW_CLOSING
    return tuple(slots.tolist()) if is_pattern else ()


def find_season(series: np.ndarray, steps: np.ndarray, values: np.ndarray) -> int:
    """For steps with no calendar: the shortest lag at which the series' changes clearly repeat, or else 1.

    The (rows,) arrays are in order of series and step.
    """
    series, steps, values = series[-_MOST_ROWS:], steps[-_MOST_ROWS:], values[-_MOST_ROWS:]
    is_change = (np.diff(steps) == 1) & (np.diff(series) == 0)
    changes = np.where(is_change, np.diff(values), np.nan)
    by_series = pl.DataFrame({"series": series[1:], "change": pl.Series(changes, nan_to_null=True)})
    change = pl.col("change")
    standard = by_series.select(
        ((change - change.mean()) / change.std()).over("series").fill_nan(0).fill_null(0)
    )
    changes, series = standard.to_series().to_numpy(), series[1:]
    correlations = np.zeros(int(np.clip(np.bincount(series).max() // 2, 1, _LONGEST_NUMBERED_SEASON)) + 1)
    for lag in range(2, len(correlations)):
        products = changes[lag:] * changes[:-lag] * (series[lag:] == series[:-lag])
        correlations[lag] = products.sum() / len(changes)
    # A smooth series is like itself at every short lag, so a season begins only once that has worn off.
    is_unlike = correlations <= 0
    is_unlike[:2] = False, changes[1:] @ changes[:-1] <= 0
    correlations[~np.logical_or.accumulate(is_unlike)] = 0
    is_clear = correlations > max(0.15, 2.5 / len(changes) ** 0.5, 0.85 * correlations.max())
    if not is_clear.any():
        return 1
    lag = int(is_clear.argmax())
    while lag + 1 < len(correlations) and correlations[lag + 1] > correlations[lag]:
        lag += 1
    return lag


def months_of(seconds: np.ndarray) -> np.ndarray:
    """Months since January 1970."""
    return seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _are_months(days: np.ndarray) -> bool:
    """Whether intervals of so many days are calendar months, and not a fixed length such as four weeks."""
    months = np.round(days / _DAYS_A_MONTH)
    fits = (months > 0) & (np.abs(days - months * _DAYS_A_MONTH) < 6)
    is_fixed = len(days) > 3 and days.min() < 365 and not (days % max(days.min(), 1)).any()
    return bool(fits.mean() >= _MOST and not is_fixed)


def _largest_step(intervals: np.ndarray) -> int:
    """The longest step that most intervals are multiples of, and that leaves no two times in one step."""
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return 1
    sizes = np.unique(intervals[intervals < 2 * intervals.min()])[::-1][:100]
    fitting = (size for size in sizes if np.mean(intervals % size == 0) >= _MOST)
    return int(next(fitting, np.gcd.reduce(intervals)))


def _clock_step(intervals: np.ndarray, name: str) -> int:
    for size in _CLOCK_STEPS:
        steps = intervals / size
        fits = (steps > 0.5) & (np.abs(steps - np.round(steps)) <= _CLOCK_SLACK)
        if fits.mean() >= _MOST and np.quantile(steps, 0.001) > 0.5:
            return size
    raise InputError(f"The times in {name!r} are not evenly spaced. Sum or average the rows by period first.")
