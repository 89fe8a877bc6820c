"""When each series' level last shifted, as when a shop closed or doubled.

A history is (periods, series), with NaN where a series has no row.
"""

import numpy as np
import scipy

_FEWEST_BEFORE, _FEWEST_AFTER = 8, 3  # periods


def periods_since_a_shift(history: np.ndarray, seasons: int, amounts: bool) -> np.ndarray:
    """(series,): how long ago each last shifted, or the history's length."""
    values = np.log(np.maximum(history, 1e-300)) if amounts else history
    # Row t says whether the level shifted between periods t and t + 1.
    is_shift = _leaves_its_range(values, seasons)
    if len(history) > seasons + _FEWEST_BEFORE:
        is_shift[seasons:] |= _leaves_the_year_before(values, seasons)
    return len(history) - (is_shift * np.arange(1, len(history))[:, None]).max(axis=0)


def _leaves_its_range(values: np.ndarray, seasons: int) -> np.ndarray:
    """Every later value lies well outside the range of all those before.

    In the first year that may be a season, which nothing has shown yet.
    """
    is_past_a_year = np.cumsum(np.logical_or.accumulate(~np.isnan(values).all(axis=1))) >= seasons
    return _are_apart(values, values, len(values)) & is_past_a_year[:-1, None]


def _leaves_the_year_before(values: np.ndarray, seasons: int) -> np.ndarray:
    """The same of the changes in a year, which show a shift that strong seasons or a yearly peak would hide.

    It has no rows for the first year.
    """
    changes = values[seasons:] - values[:-seasons]
    # A shift shows in the changes for one year, and its end there must not be taken for another.
    steps = np.abs(_steps(values))
    is_this_years = steps[seasons:] > steps[:-seasons]
    return _are_apart(_without_spikes(changes), changes, seasons) & is_this_years


def _are_apart(before: np.ndarray, after: np.ndarray, ahead: int) -> np.ndarray:
    """Row t: whether the next `ahead` periods of `after` lie well outside the range of `before` up to t."""
    lowest, highest = np.fmin.accumulate(before)[:-1], np.fmax.accumulate(before)[:-1]
    later_lowest, later_highest = _lowest_ahead(after, ahead)[1:], -_lowest_ahead(-after, ahead)[1:]
    gaps = np.maximum(later_lowest - highest, lowest - later_highest)
    counts = np.cumsum(~np.isnan(after), axis=0)
    counts_ahead = counts[np.minimum(np.arange(len(counts)) + ahead, len(counts) - 1)] - counts
    has_enough = (counts[:-1] >= _FEWEST_BEFORE) & (counts_ahead[:-1] >= _FEWEST_AFTER)
    return np.asarray((gaps > (highest - lowest) / 2) & has_enough)


def _lowest_ahead(values: np.ndarray, periods: int) -> np.ndarray:
    """Of so many periods, from each on. Infinite if they are all gaps."""
    filled = np.where(np.isnan(values), np.inf, values)
    return scipy.ndimage.minimum_filter1d(filled, periods, axis=0, mode="nearest", origin=-(periods // 2))


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """The median of each period and its two neighbours. One beside a gap stays as it is."""
    padded = np.pad(values, ((1, 1), (0, 0)), mode="edge")
    lower, upper = np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:])
    return np.where(np.isnan(lower), values, np.clip(values, lower, upper))


def _steps(values: np.ndarray) -> np.ndarray:
    """Row t: how far the level moves after period t. Over a gap, it moves with the next value."""
    levels = _without_spikes(values)
    latest = np.maximum.accumulate(~np.isnan(levels) * np.arange(len(levels))[:, None])
    return np.nan_to_num(np.diff(np.take_along_axis(levels, latest, axis=0), axis=0))
