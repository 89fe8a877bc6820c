"""Times to numbered steps and back. A step's number is the same in every series."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.forecasting.frequency import DAY, Frequency, months_of

_LONGEST_MONTH = 31


@dataclass(frozen=True)
class Timeline:
    """A frequency, and where each series' times lie within its steps: one on Mondays, another on Fridays.

    Times are whole seconds since 1970, or plain numbers. They are on the wall clock, unless the frequency
    counts elapsed time.
    """

    frequency: Frequency
    phases: np.ndarray  # (series,): the units from the start of a step to the series' time in it
    days_of_month: np.ndarray  # (series,), from 1, for months. A month's end is 31
    rolls: np.ndarray  # (series,): -1 or 1 if a weekend moves that day to the Friday or the Monday. Else 0
    times_of_day: np.ndarray  # (series,) seconds, for days and months

    @classmethod
    def of(cls, frequency: Frequency, series: np.ndarray, times: np.ndarray) -> "Timeline":
        """From each row's series and time. The rows are in order of series, numbered from 0, then of time."""
        ends = np.append(np.flatnonzero(series[1:] != series[:-1]) + 1, len(series))
        starts = np.append(0, ends[:-1])
        # A series' last few rows show its habit, even if a holiday has moved one. (series, 8)
        recent = times[np.maximum(ends[:, None] - np.arange(1, 9), starts[:, None])]
        phases = _commonest(_units(recent, frequency) % frequency.size)
        if (
            frequency.unit == "second"
            and (_units(recent, frequency) % frequency.size != phases[:, None]).any()
        ):
            phases = np.zeros_like(phases)  # readings that come a little early or late belong to round times
        days, months = recent // DAY, months_of(recent)
        firsts, lasts = _first_days(months), _first_days(months + 1) - 1
        are_first, are_last = (days == firsts).all(axis=1), (days == lasts).all(axis=1)
        roll_forward = (days == _working_days(firsts, "forward")).all(axis=1) & ~are_first
        roll_back = (days == _working_days(lasts, "backward")).all(axis=1) & ~are_last
        days_of_month = np.select(
            [are_last | roll_back, roll_forward], [_LONGEST_MONTH, 1], _commonest(days - firsts + 1)
        )
        rolls = roll_forward.astype(np.int64) - roll_back
        return cls(frequency, phases, days_of_month, rolls, _commonest(recent % DAY))

    def of_series(self, kept: np.ndarray) -> "Timeline":
        """For the series that a mask marks."""
        return Timeline(
            self.frequency,
            self.phases[kept],
            self.days_of_month[kept],
            self.rolls[kept],
            self.times_of_day[kept],
        )

    def steps(self, series: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest step to each time of a series, and a mask of the times that fall when it is closed."""
        frequency = self.frequency
        steps = _units(times, frequency)
        if frequency.size > 1:
            steps = (steps - self.phases[series] + frequency.size // 2) // frequency.size
        if not frequency.open_slots:
            return steps, np.zeros(len(steps), bool)
        weeks, slots = np.divmod(steps, frequency.slots_a_week)
        ranks = np.searchsorted(frequency.open_slots, slots)
        return weeks * len(frequency.open_slots) + ranks, ~np.isin(slots, frequency.open_slots)

    def times(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The time of each step of a series. The two arrays broadcast."""
        frequency = self.frequency
        if frequency.open_slots:
            weeks, ranks = np.divmod(steps, len(frequency.open_slots))
            steps = weeks * frequency.slots_a_week + np.array(frequency.open_slots)[ranks]
        units = steps * frequency.size + self.phases[series]
        if frequency.unit in ("second", "number"):
            return units
        days = units
        if frequency.unit == "month":
            days = np.minimum(_first_days(units) + self.days_of_month[series], _first_days(units + 1)) - 1
            for roll, name in ((-1, "backward"), (1, "forward")):
                days = np.where(self.rolls[series] == roll, _working_days(days, name), days)
        return days * DAY + self.times_of_day[series]


def _units(times: np.ndarray, frequency: Frequency) -> np.ndarray:
    """The times in the frequency's unit."""
    if frequency.unit == "month":
        return months_of(times)
    return times // DAY if frequency.unit == "day" else times


def _working_days(days: np.ndarray, roll: Any) -> np.ndarray:
    """The days, with those of a weekend moved "backward" or "forward"."""
    return np.busday_offset(days.astype("datetime64[D]"), 0, roll).astype(np.int64)


def _first_days(months: np.ndarray) -> np.ndarray:
    """The first day of each month, in days since 1970."""
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _commonest(values: np.ndarray) -> np.ndarray:
    """The commonest value in each row of a narrow matrix, or the first of those that tie."""
    counts = (values[:, :, None] == values[:, None, :]).sum(axis=2)
    return values[np.arange(len(values)), counts.argmax(axis=1)]
