"""Dates: each becomes a few numbers, for its trend and for the cycles that it lies in."""

from typing import Literal

import numpy as np

DatePart = Literal["days", "time of year", "weekday", "hour"]

SECONDS_A_DAY = 86_400
DAYS_A_YEAR = 365.2425
EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday; Monday is 0


def date_part(seconds: np.ndarray, part: DatePart) -> np.ndarray:
    days = seconds / SECONDS_A_DAY
    if part == "time of year":
        return days / DAYS_A_YEAR % 1
    if part == "weekday":
        return (np.floor(days) + EPOCH_WEEKDAY) % 7
    return seconds % SECONDS_A_DAY / 3600 if part == "hour" else days


def choose_parts(seconds: np.ndarray, cycles: bool) -> tuple[DatePart, ...]:
    """Days since 1970, and each cycle that varies and comes round more than once in the data."""
    known = seconds[~np.isnan(seconds)]
    if not cycles or not len(known):
        return ("days",)
    span = np.ptp(known) / SECONDS_A_DAY
    periods: dict[DatePart, float] = {"time of year": DAYS_A_YEAR, "weekday": 7, "hour": 1}
    return (
        "days",
        *(part for part, days in periods.items() if span > days and np.ptp(date_part(known, part))),
    )
