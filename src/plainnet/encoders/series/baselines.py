"""One target's baseline for each series and period: a blend of simple forecasts.

Prediction has a series' past as it stood when training ended, which may be long before. So each training
period has it as it stood at an origin some random time before. The year after the training periods follows
them in every array, with the end of training as its origin. The last series is any other, and has no rows.
"""

from typing import NamedTuple

import numpy as np
import scipy

from plainnet.encoders.series.forecasts import MEDIAN, METHODS, simple_forecasts

_HORIZON = 0.2  # of the time that training spans, and at most a year
_ORIGINS_A_HORIZON = 8
_MOST_FITTED_CELLS, _FITTING_ROUNDS = 50_000, 4
_LEAST_SIZE = 0.05  # of a series' mean: errors do not vanish where its baseline does


class Baselines(NamedTuple):
    """Each array is (periods + seasons, series), unless it says otherwise."""

    forecasts: np.ndarray  # with the last axis of `Forecasts.values` as well
    values: np.ndarray
    sizes: np.ndarray  # above 0: what a series' errors are in proportion to
    origins: np.ndarray  # how many periods were known
    has_past: np.ndarray
    has_year: np.ndarray
    surprises: np.ndarray  # (periods, series) bool: its level had shifted, and the origin did not show it

    @property
    def knows_seasons(self) -> np.ndarray:
        """(periods + seasons, 1): whether any series had a year of seasons, which the others can borrow."""
        return np.asarray(self.has_year.any(axis=1, keepdims=True))


def fit_baselines(means: np.ndarray, hidden: np.ndarray, seasons: int, amounts: bool, seed: int) -> Baselines:
    """From each (period, series)'s mean target, or NaN. Where `hidden` is true, a series is taken as new."""
    periods, series = means.shape
    horizon = max(1, min(seasons, int(_HORIZON * periods)))
    steps = np.arange(periods + seasons)[:, None]
    wanted = steps - np.random.default_rng(seed).integers(horizon, size=(len(steps), series))
    wanted = np.where(steps >= seasons, np.maximum(wanted, seasons), wanted)  # the year before is known
    wanted[periods:] = periods
    hidden = np.pad(hidden, ((0, seasons), (0, 0)))

    forecasts = np.full((*wanted.shape, len(METHODS) + 1), np.nan_to_num(np.nanmean(means[0])), np.float32)
    origins = np.zeros(wanted.shape, np.int32)
    has_past, has_year = np.zeros((2, *wanted.shape), bool)
    knows_a_shift = np.zeros(wanted.shape, bool)
    for origin in _origins(periods, horizon, seasons):
        latest, ahead = simple_forecasts(means[:origin], seasons, amounts), slice(origin, origin + seasons)
        # A series that began or shifted after the wanted origin takes the first one that knows of that.
        has_shifted = latest.since_a_shift > 0
        takes = (origin <= wanted[ahead]) | ~has_past[ahead] | (has_shifted & ~knows_a_shift[ahead])
        is_known = latest.has_past & ~hidden[ahead]
        values = np.where(is_known[..., None], latest.values, latest.values[:, -1:])
        forecasts[ahead][takes], origins[ahead][takes] = values[takes], origin
        has_past[ahead][takes], has_year[ahead][takes] = is_known[takes], (is_known & latest.has_year)[takes]
        knows_a_shift[ahead] = np.where(takes, has_shifted, knows_a_shift[ahead])

    # The last origin is the end of training.
    surprises = (steps[:periods] >= periods - latest.since_a_shift) & ~knows_a_shift[:periods]
    blended = forecasts[..., :MEDIAN]  # a median would make the totals too low
    shares = _method_shares(blended[:periods], np.where(has_year[:periods] & ~surprises, means, np.nan))
    values = blended @ shares
    sizes = _sizes(values, means, origins, has_past) if amounts else np.ones(values.shape)
    return Baselines(forecasts, values, sizes, origins, has_past, has_year, surprises)


def _origins(periods: int, horizon: int, seasons: int) -> list[int]:
    """Evenly spaced, since each costs a pass over the past, but with every late one for the young series."""
    spacing = max(1, horizon // _ORIGINS_A_HORIZON)
    late = range(max(1, periods - 2 * spacing), periods + 1)
    return sorted({*range(1, periods, spacing), min(seasons, periods), *late})


def _method_shares(forecasts: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(methods,) shares that add up to 1, under which the blend is closest to those means that are known.

    Large errors count in proportion, and not by their squares, so no one period decides.
    """
    period, series = np.nonzero(~np.isnan(means))
    some = slice(0, None, 1 + len(period) // _MOST_FITTED_CELLS)
    period, series = period[some], series[some]
    errors = forecasts[period, series] - means[period, series, None]  # (cells, methods)
    shares = np.full(len(METHODS), 1 / len(METHODS))
    for _ in range(_FITTING_ROUNDS if errors.any() else 0):
        misses = np.abs(errors @ shares)
        usual = np.bincount(series, misses)[series] / np.bincount(series)[series]
        weighted = errors / np.sqrt(misses + usual + 1e-6 * misses.mean() + 1e-300)[:, None]
        products = weighted.T @ weighted
        products /= products.diagonal().min() or products.diagonal().max()
        products += np.eye(len(METHODS)) / len(errors)  # where the cells cannot tell, the shares are equal
        # Minimising s·products·s over shares that add up to 1 is this, but for a factor.
        root = np.linalg.cholesky(products).T
        shares = scipy.optimize.nnls(root, np.linalg.solve(root.T, np.ones(len(METHODS))))[0]
        shares /= shares.sum()
    return shares


def _sizes(values: np.ndarray, means: np.ndarray, origins: np.ndarray, has_past: np.ndarray) -> np.ndarray:
    """For amounts: the baselines, kept above 0 by a little of the series' mean up to each origin."""
    totals, counts = (
        np.pad(np.cumsum(part, axis=0), ((1, 0), (0, 0))) for part in (np.nan_to_num(means), ~np.isnan(means))
    )
    so_far = np.take_along_axis(totals / np.maximum(counts, 1), origins, axis=0) * has_past
    usual = np.median(so_far[so_far > 0]) if so_far.any() else 1.0
    return values + _LEAST_SIZE * np.where(so_far > 0, so_far, _LEAST_SIZE * usual)
