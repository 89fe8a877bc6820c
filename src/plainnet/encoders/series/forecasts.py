"""Simple forecasts of many series for the year ahead, each a level with a seasonal pattern.

Throughout, a history is (periods, series), with NaN where a series has no row. The series are `amounts` if
they are never negative, as sales are. A season then multiplies the level, and otherwise adds to it.
"""

from typing import NamedTuple

import numpy as np

_MOST_YEARS = 6
_EARLIER_YEARS = 0.6  # the weight of a season's earlier years, against the year after each
_ENOUGH_OF_A_YEAR = 0.75  # for a series to have a pattern of its own
SHORT, MEDIUM, LONG = 0.05, 0.25, 1.0  # the half-lives of a level, in years
_OFF_SEASON = 0.02  # a level is drawn to the year's mean as if by this share of its usual amount
_FEWEST_BEFORE_A_SHIFT, _FEWEST_AFTER_A_SHIFT = 8, 3  # periods

# Each forecast's pattern and half-life. The common pattern is the mean of all the series' own.
METHODS = (
    ("own", SHORT),
    ("own", MEDIUM),
    ("own", LONG),
    ("smoothed", MEDIUM),
    ("common", SHORT),
    ("common", MEDIUM),
    ("common", LONG),
    ("flat", SHORT),
    ("flat", MEDIUM),
    ("flat", LONG),
)
MEDIAN = len(METHODS)  # the place of the last year's median, which follows the methods' forecasts


class Forecasts(NamedTuple):
    """A series with no past has the mean of the others' forecasts."""

    values: np.ndarray  # (seasons, series, methods + 1): for each of the next periods
    has_past: np.ndarray  # (series,) bool
    has_year: np.ndarray  # (series,) bool: the pattern is its own, and not borrowed
    since_a_shift: np.ndarray  # (series,): the periods since its level shifted, or 0 if it has not


def simple_forecasts(history: np.ndarray, seasons: int, amounts: bool) -> Forecasts:
    """Each method's forecasts for the year after a history, in which some series must have a row."""
    years = min(_MOST_YEARS, -(-len(history) // seasons))
    history = history[-years * seasons :]
    # In whole years, a period has the same place in its year as the one that is to be forecast.
    history = np.pad(history, ((years * seasons - len(history), 0), (0, 0)), constant_values=np.nan)
    ages = _periods_since_a_shift(history, seasons, amounts)
    current = np.where(np.arange(len(history))[::-1, None] < ages, history, np.nan)

    own, has_year = _patterns(current, seasons, amounts)
    if len(shifted := np.flatnonzero(~has_year & (ages < len(history)))):
        before = np.where(np.isnan(current[:, shifted]), history[:, shifted], np.nan)
        own[:, shifted], has_year[shifted] = _patterns(before, seasons, amounts)
    common = np.nan_to_num(_mean(own.T))[:, None]
    own = np.where(np.isnan(own), common, own)
    patterns = {
        "own": own,
        "smoothed": (np.roll(own, 1, axis=0) + own + np.roll(own, -1, axis=0)) / 3,
        "common": common,
        "flat": np.zeros_like(common),
    }

    levels = {half_life: _FadedSums(current, seasons, half_life) for half_life in (SHORT, MEDIUM, LONG)}
    forecasts = [levels[half_life].forecast(patterns[name], amounts) for name, half_life in METHODS]
    medians = _medians(current[-seasons:])
    values = np.stack([*forecasts, np.where(np.isnan(medians), forecasts[-1], medians)], axis=-1)
    has_past = np.asarray(~np.isnan(current).all(axis=0))
    values[:, ~has_past] = values[:, has_past].mean(axis=1, keepdims=True) if has_past.any() else 0
    return Forecasts(values, has_past, has_year, ages % len(history))


class _FadedSums:
    """A history's weighted sums, in which a period counts for half as much after each half-life."""

    def __init__(self, history: np.ndarray, seasons: int, half_life: float) -> None:
        fading = 0.5 ** (np.arange(len(history))[::-1, None] / (half_life * seasons))
        weights = ~np.isnan(history) * fading
        weights /= np.maximum(weights.sum(axis=0), 1e-300)
        self._mean = (np.nan_to_num(history) * weights).sum(axis=0)  # (series,)
        self._by_season = weights.reshape(-1, seasons, history.shape[1]).sum(axis=0)  # (seasons, series)
        self._overall = np.nan_to_num(_mean(history))

    def forecast(self, pattern: np.ndarray, amounts: bool) -> np.ndarray:
        """(seasons, series): the level, with the past's seasons taken out, and the next ones put in."""
        past_effect = (self._by_season * pattern).sum(axis=0)
        if not amounts:
            return self._mean - past_effect + pattern
        level = (self._mean + _OFF_SEASON * self._overall) / (1 + past_effect + _OFF_SEASON)
        return level * (1 + pattern)


def _patterns(history: np.ndarray, seasons: int, amounts: bool) -> tuple[np.ndarray, np.ndarray]:
    """(seasons, series): each season's departure from its year, or NaN. And which series have a year.

    For amounts, that is a share of the year's mean.
    """
    known, periods = ~np.isnan(history), len(history)
    first, last = known.argmax(axis=0), periods - 1 - known[::-1].argmax(axis=0)
    has_year = known.any(axis=0) & (last + 1 - first >= _ENOUGH_OF_A_YEAR * seasons)
    # The year around each period, which near a series' ends is its first or last year.
    starts = np.maximum(np.minimum(np.arange(periods)[:, None] - seasons // 2, last + 1 - seasons), first)
    ends = np.minimum(starts + seasons, periods)

    def over_the_year(values: np.ndarray) -> np.ndarray:
        running = np.pad(np.cumsum(values, axis=0), ((1, 0), (0, 0)))
        return np.take_along_axis(running, ends, axis=0) - np.take_along_axis(running, starts, axis=0)

    means = over_the_year(np.nan_to_num(history)) / np.maximum(over_the_year(known), 1)
    effects = history / np.where(means > 0, means, np.nan) - 1 if amounts else history - means
    effects = effects.reshape(-1, seasons, history.shape[1])
    fading = _EARLIER_YEARS ** np.arange(len(effects))[::-1, None, None]
    return np.where(has_year, _mean(effects, fading), np.nan), has_year


def _periods_since_a_shift(history: np.ndarray, seasons: int, amounts: bool) -> np.ndarray:
    """(series,): how long ago each last shifted, as when a shop closed or doubled; or the history's length.

    After a shift, every value lies well outside the range of all those before it. In the first year that
    may be a season, which nothing has shown yet.
    """
    values = np.log(np.maximum(history, 1e-300)) if amounts else history
    # Row t has the range up to period t, and that of the periods after it.
    lowest, highest = np.fmin.accumulate(values)[:-1], np.fmax.accumulate(values)[:-1]
    later_lowest = np.fmin.accumulate(values[::-1])[::-1][1:]
    later_highest = np.fmax.accumulate(values[::-1])[::-1][1:]
    gaps = np.maximum(later_lowest - highest, lowest - later_highest)
    counts = np.cumsum(~np.isnan(history), axis=0)
    is_shift = (
        (gaps > (highest - lowest) / 2)
        & (np.cumsum(counts.any(axis=1))[:-1, None] >= seasons)
        & (counts[:-1] >= _FEWEST_BEFORE_A_SHIFT)
        & (counts[-1] - counts[:-1] >= _FEWEST_AFTER_A_SHIFT)
    )
    return len(history) - (is_shift * np.arange(1, len(history))[:, None]).max(axis=0)


def _medians(history: np.ndarray) -> np.ndarray:
    """(series,), with NaN for one that has no value. `np.nanmedian` would warn of those."""
    ordered, counts = np.sort(history, axis=0), (~np.isnan(history)).sum(axis=0)
    middles = np.take_along_axis(ordered, np.stack([(counts - 1) // 2, counts // 2]), axis=0)
    return middles.mean(axis=0)


def _mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Over the first axis, of those that are not NaN. NaN if there is none."""
    totals = (~np.isnan(values) * weights).sum(axis=0)
    return np.nansum(values * weights, axis=0) / np.where(totals > 0, totals, np.nan)
