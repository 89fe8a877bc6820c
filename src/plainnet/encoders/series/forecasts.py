"""Simple forecasts of many series for the year ahead, each a level with a seasonal pattern.

Throughout, a history is (periods, series), with NaN where a series has no row. The series are `amounts` if
they are never negative, as sales are. A season then multiplies the level, and otherwise adds to it.
"""

from typing import NamedTuple

import numpy as np

from plainnet.encoders.series.shifts import periods_since_a_shift

_MOST_YEARS = 6
_EARLIER_YEARS = 0.6  # the weight of a season's earlier years, against the year after each
_ENOUGH_OF_A_YEAR = 0.75  # for a series to have a pattern of its own
SHORT, MEDIUM, LONG = 0.05, 0.25, 1.0  # the half-lives of a level, in years
_OFF_SEASON = 0.02  # a level is drawn to the year's mean as if by this share of its usual amount
_PERIODS_A_SURPRISE = 6  # changes in a year come in runs, so so many count as one in judging a trend
_LEAST_OF_A_MEAN = 0.25  # that a trend may leave of an amount
_FASTEST_GROWTH = 2.0  # the factor in a year that is compounded at most

# Each forecast's pattern and half-life. The common pattern is the mean of all the series' own. Those that
# carry a series' growth on, by equal steps or at a compound rate, take it out of the patterns first.
_LEVEL_METHODS = (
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
_TRENDS = ("own, linear", "common, linear", "own, compound", "common, compound")
METHODS = (*_LEVEL_METHODS, *((name, MEDIUM) for name in _TRENDS))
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
    ages = periods_since_a_shift(history, seasons, amounts)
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
    forecasts = [levels[half_life].forecast(patterns[name], amounts) for name, half_life in _LEVEL_METHODS]
    medians = _medians(current[-seasons:])
    medians = np.where(np.isnan(medians), forecasts[-1], medians)
    linear = _with_growth(current, own, amounts, _slopes(current, seasons))
    compound = _compounded(current, own) if amounts else linear
    values = np.stack([*forecasts, *linear, *compound, medians], axis=-1)
    has_past = np.asarray(~np.isnan(current).all(axis=0))
    values[:, ~has_past] = values[:, has_past].mean(axis=1, keepdims=True) if has_past.any() else 0
    return Forecasts(values, has_past, has_year, ages % len(history))


class _FadedSums:
    """A history's weighted sums, in which a period counts for half as much after each half-life."""

    def __init__(self, history: np.ndarray, seasons: int, half_life: float) -> None:
        ages = np.arange(len(history))[::-1, None]
        weights = ~np.isnan(history) * 0.5 ** (ages / (half_life * seasons))
        weights /= np.maximum(weights.sum(axis=0), 1e-300)
        self._mean = (np.nan_to_num(history) * weights).sum(axis=0)  # (series,)
        self._by_season = weights.reshape(-1, seasons, history.shape[1]).sum(axis=0)  # (seasons, series)
        self._overall = np.nan_to_num(_mean(history))
        # (seasons, series): from the level's time to each next period. A silent series stays where it was.
        self._leads = (ages * weights).sum(axis=0) - _silences(history) + np.arange(1, seasons + 1)[:, None]

    def forecast(self, pattern: np.ndarray, amounts: bool, slopes: np.ndarray | float = 0.0) -> np.ndarray:
        """(seasons, series): the level, with the past's seasons taken out, and the next ones put in."""
        past_effect = (self._by_season * pattern).sum(axis=0)
        growth = slopes * self._leads
        if not amounts:
            return self._mean - past_effect + growth + pattern
        level = (self._mean + _OFF_SEASON * self._overall) / (1 + past_effect + _OFF_SEASON)
        return np.maximum(level + growth, _LEAST_OF_A_MEAN * level) * (1 + pattern)


def _with_growth(
    history: np.ndarray, otherwise: np.ndarray, amounts: bool, slopes: np.ndarray | float = 0.0
) -> list[np.ndarray]:
    """By each series' own pattern, and by the common one. `otherwise` has patterns for where those fail."""
    seasons = len(otherwise)
    own, _ = _patterns(history, seasons, amounts, slopes)
    common = _mean(own.T)[:, None]
    level = _FadedSums(history, seasons, MEDIUM)
    return [
        level.forecast(np.where(np.isnan(pattern), otherwise, pattern), amounts, slopes)
        for pattern in (own, common)
    ]


def _compounded(history: np.ndarray, otherwise: np.ndarray) -> list[np.ndarray]:
    """As `_with_growth`, for amounts that grow by the same share in each period."""
    periods, seasons = len(history), len(otherwise)
    fastest = np.log(_FASTEST_GROWTH) / seasons
    rates = _slopes(np.log(np.where(history > 0, history, np.nan)), seasons).clip(-fastest, fastest)
    # (periods, series): the history as it would be at the size of each series' last row.
    levelled = history * np.exp(rates * (np.arange(periods)[::-1, None] - _silences(history)))
    growth = np.exp(rates * np.arange(1, seasons + 1)[:, None])
    return [forecast * growth for forecast in _with_growth(levelled, otherwise, amounts=True)]


def _silences(history: np.ndarray) -> np.ndarray:
    """(series,): the periods since each one's last row."""
    return np.isnan(history)[::-1].argmin(axis=0)


def _slopes(history: np.ndarray, seasons: int) -> np.ndarray:
    """(series,): the growth in a period, by the changes in a year. It shrinks to 0 as those disagree."""
    changes = history[seasons:] - history[:-seasons]
    fading = 0.5 ** (np.arange(len(changes))[::-1, None] / (LONG * seasons))
    mean = np.nan_to_num(_mean(changes, fading))
    variance = np.nan_to_num(_mean(np.square(changes - mean), fading))
    surprises = np.minimum((~np.isnan(changes)).sum(axis=0), 2 * seasons) / _PERIODS_A_SURPRISE
    evidence = np.maximum(surprises - 1, 0) * np.square(mean)
    return mean / seasons * np.maximum(evidence - variance, 0) / np.maximum(evidence, 1e-300)


def _patterns(
    history: np.ndarray, seasons: int, amounts: bool, slopes: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """(seasons, series): each season's departure from its year, or NaN. And which series have a year.

    For amounts, that is a share of the year's mean. `slopes` is each series' growth in a period, which is
    then no part of its pattern.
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
    growth = slopes * (np.arange(periods)[:, None] - (starts + ends - 1) / 2)
    means = np.maximum(means + growth, _LEAST_OF_A_MEAN * means) if amounts else means + growth
    effects = history / np.where(means > 0, means, np.nan) - 1 if amounts else history - means
    effects = effects.reshape(-1, seasons, history.shape[1])
    fading = _EARLIER_YEARS ** np.arange(len(effects))[::-1, None, None]
    return np.where(has_year, _mean(effects, fading), np.nan), has_year


def _medians(history: np.ndarray) -> np.ndarray:
    """(series,), with NaN for one that has no value. `np.nanmedian` would warn of those."""
    ordered, counts = np.sort(history, axis=0), (~np.isnan(history)).sum(axis=0)
    middles = np.take_along_axis(ordered, np.stack([(counts - 1) // 2, counts // 2]), axis=0)
    return middles.mean(axis=0)


def _mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Over the first axis, of those that are not NaN. NaN if there is none."""
    totals = (~np.isnan(values) * weights).sum(axis=0)
    return np.nansum(values * weights, axis=0) / np.where(totals > 0, totals, np.nan)
