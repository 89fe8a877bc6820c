"""Theta, damped exponential smoothing, and a method for intermittent demand, each fitted to one window.

A window is the stretch `values[first:end]`, which has no gaps. Each kernel returns (windows, horizon).
"""

import numpy as np

from plainnet.support.jit import helper, kernel

_SEASON_Z = 1.645  # a one-sided test at 5%, as in the M3 competition's Theta
_SEASON_F, _FEWEST_SPARE_VALUES = 3.0, 3
_SEASON_MEMORY = 0.8  # the weight of a season, over that of the one after it
_LEVEL_RATES = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99])
_TREND_SHARES = np.array([0.0, 0.03, 0.1, 0.3])  # the trend's rate, over the level's
_DAMPINGS = np.array([0.85, 0.98])
_START_STEPS = 10  # that give the first level and trend
_TREND_PARAMETERS = 3


@helper
def _line(y: np.ndarray) -> tuple[float, float]:
    """The least-squares line's value one step before y begins, and its slope."""
    count = len(y)
    middle, mean, moment = (count - 1) / 2, y.sum() / count, 0.0
    for at in range(count):
        moment += (at - middle) * (y[at] - mean)
    slope = 12 * moment / (count**3 - count) if count > 1 else 0.0
    return mean - slope * (middle + 1), slope


@helper
def _repeats(y: np.ndarray, season: int) -> bool:
    """Whether the autocorrelation a season apart stands out from those at shorter lags."""
    mean = y.sum() / len(y)
    variance, squares, correlation = 0.0, 0.0, 0.0
    for lag in range(season + 1):
        product = 0.0
        for at in range(lag, len(y)):
            product += (y[at] - mean) * (y[at - lag] - mean)
        if lag == 0:
            variance = product
        elif variance > 0:
            squares += correlation**2
            correlation = product / variance
    return correlation > _SEASON_Z * np.sqrt((1 + 2 * squares) / len(y))


@helper
def _phases_differ(detrended: np.ndarray, effects: np.ndarray) -> bool:
    """An F test of the phases' effects. It finds a clear season in a window too short for `_repeats`."""
    count, season = len(detrended), len(effects)
    mean, between, within = effects.sum() / season, 0.0, 0.0
    for at in range(count):
        between += (effects[at % season] - mean) ** 2
        within += (detrended[at] - effects[at % season]) ** 2
    spare = count - season
    return spare >= _FEWEST_SPARE_VALUES and between / (season - 1) > _SEASON_F * within / spare


@helper
def _find_trend(y: np.ndarray, season: int, trend: np.ndarray) -> None:
    """Write the mean of a season around each value. At either end, it goes on along its own slope."""
    half, last = season // 2, len(y) - 1
    total, end_weight = y[: 2 * half].sum(), 0.5 if season % 2 == 0 else 0.0
    for at in range(half, len(y) - half):
        total += y[at + half]
        trend[at] = (total - end_weight * (y[at - half] + y[at + half])) / season
        total -= y[at - half]
    slope = _line(trend[half : len(y) - half])[1]
    for at in range(half):
        trend[at] = trend[half] - slope * (half - at)
        trend[last - at] = trend[last - half] + slope * (half - at)


@helper
def _remove_season(y: np.ndarray, effects: np.ndarray, weights: np.ndarray, detrended: np.ndarray) -> bool:
    """Take any season out of y in place, by a classical decomposition in which recent seasons count most.

    Writes each phase's effect, and returns whether those are factors and not terms. The last two arguments
    are room to work in, as long as `effects` and as y.
    """
    season = len(effects)
    effects[:], weights[:] = 0.0, 0.0
    if season == 1 or 2 * len(y) < 3 * season:
        return False
    _find_trend(y, season, detrended)
    are_factors = True
    for at in range(len(y)):
        are_factors &= y[at] > 0 and detrended[at] > 0
    for at in range(len(y)):
        detrended[at] = y[at] / detrended[at] if are_factors else y[at] - detrended[at]
        phase = at % season
        weights[phase] = _SEASON_MEMORY * weights[phase] + 1
        effects[phase] += (detrended[at] - effects[phase]) / weights[phase]
    if not (_phases_differ(detrended, effects) or (len(y) >= 2 * season and _repeats(y, season))):
        effects[:] = 0.0
        return False
    mean = effects.sum() / season
    for phase in range(season):
        effects[phase] = effects[phase] / mean if are_factors else effects[phase] - mean
    for at in range(len(y)):
        y[at] = y[at] / effects[at % season] if are_factors else y[at] - effects[at % season]
    return are_factors


@helper
def _smooth(
    y: np.ndarray, level: float, trend: float, rate: float, trend_rate: float, damping: float
) -> tuple[float, float, float]:
    """Run Holt's damped method from a level and a trend. Gives its squared error, and the two at the end."""
    squares = 0.0
    for value in y:
        trend *= damping
        error = value - level - trend
        level += trend + rate * error
        trend += trend_rate * error
        squares += error * error
    return squares, level, trend


@helper
def _best_level(y: np.ndarray) -> tuple[float, float, float]:
    """Simple exponential smoothing at its best rate. Gives the squared error, the last level and the rate."""
    best = (np.inf, y[-1], 1.0)
    for rate in _LEVEL_RATES:
        start = y[: max(1, int(1 / rate))]  # a slow rate remembers its first level, so that is a longer mean
        squares, level, _ = _smooth(y, start.sum() / len(start), 0.0, rate, 0.0, 0.0)
        if squares < best[0]:
            best = (squares, level, rate)
    return best


@helper
def _theta(y: np.ndarray, forecast: np.ndarray) -> None:
    """Simple smoothing with half the slope of the whole window as its drift (Hyndman and Billah 2003)."""
    _, level, rate = _best_level(y)
    drift = _line(y)[1] / 2
    lag = (1 - (1 - rate) ** len(y)) / rate  # how many steps the level trails a line
    for step in range(len(forecast)):
        forecast[step] = level + drift * (step + lag)


@helper
def _damped(y: np.ndarray, forecast: np.ndarray) -> None:
    """The best damped trend, if it earns its parameters by Akaike's criterion. Otherwise a level."""
    least, level, _ = _best_level(y)
    trend, best_damping = 0.0, 0.0
    least *= np.exp(-2 * _TREND_PARAMETERS / len(y))
    if len(y) > 2 * _TREND_PARAMETERS:
        first_level, first_trend = _line(y[:_START_STEPS])
        for rate in _LEVEL_RATES:
            for share in _TREND_SHARES:
                for damping in _DAMPINGS:
                    run = _smooth(y, first_level, first_trend, rate, rate * share, damping)
                    if run[0] < least:
                        least, level, trend = run
                        best_damping = damping
    for step in range(len(forecast)):
        trend *= best_damping
        level += trend
        forecast[step] = level


@kernel
def smoothed(
    values: np.ndarray, firsts: np.ndarray, ends: np.ndarray, season: int, horizon: int, is_theta: bool
) -> np.ndarray:
    """Take each window's season out, forecast the rest by Theta or a damped trend, and put it back."""
    forecasts = np.empty((len(ends), horizon))
    effects, weights = np.empty(season), np.empty(season)
    for window in range(len(ends)):
        y, forecast = values[firsts[window] : ends[window]].copy(), forecasts[window]
        are_factors = _remove_season(y, effects, weights, np.empty_like(y))
        if is_theta:
            _theta(y, forecast)
        else:
            _damped(y, forecast)
        for step in range(horizon):
            effect = effects[(len(y) + step) % season]
            forecast[step] = forecast[step] * effect if are_factors else forecast[step] + effect
    return forecasts


@kernel
def intermittent(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray, rate: float) -> np.ndarray:
    """(windows,): the chance of any demand times its size, each smoothed (Teunter, Syntetos, Babai 2011)."""
    forecasts = np.empty(len(ends))
    for window in range(len(ends)):
        chance, size, demands = 0.0, 0.0, 0
        for steps, value in enumerate(values[firsts[window] : ends[window]], 1):
            # Each starts as a plain mean, so that the first value does not linger.
            chance += max(rate, 1 / steps) * ((value != 0) - chance)
            if value != 0:
                demands += 1
                size += max(rate, 1 / demands) * (value - size)
        forecasts[window] = chance * size
    return forecasts
