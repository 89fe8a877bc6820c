"""Values made coarse, so that what a model stores cannot be worked back to one row's.

Targets are blurred before any statistic is taken of them. Rounding a level's mean would not do: the means of
crossings overlap, and their differences are single rows.
"""

from __future__ import annotations

import math

import numpy as np

from plainnet.columns.hashing import hash_column, mixed, uniform
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME
from plainnet.encoders.outcomes import Outcomes

STEP = 0.25  # of a deviation: a target is rounded to a multiple of it
_SWAPPED = 0.03  # of the rows, where rounding hides nothing
_FIRST_PERIODS = 26
_FIRST_ROWS = 64  # which show that most columns vary
_STEADY_AMOUNTS = 0.125  # the deviation of its logs that is assumed of a series that has not varied


class Blur:
    """Rounds each target. Classes, and numbers as far apart as ratings, are sometimes swapped instead."""

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        """From a sample's (outputs, rows) targets, less their means, and its (rows,) weights."""
        self._targets, self._weights = targets, weights
        deviations = np.sqrt(np.average(np.square(targets), axis=1, weights=weights))
        self._steps = STEP * np.where(deviations > 0, deviations, 1)[:, None]
        # (outputs, 1): whether rounding leaves each value distinct
        self._discrete = np.array(
            [
                len(np.unique(own)) == len(np.unique(np.round(own / step)))
                for own, step in zip(targets, self._steps, strict=True)
            ],
            bool,
        )[:, None]
        # Nobody without the targets can repeat the draws, although the model holds its seed.
        self._secret = int(hash_column(targets.ravel()).sum())

    def __call__(
        self, rows: Outcomes, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The targets and weights that statistics may be taken of. A weight can tell a class."""
        rounded = np.round(targets / self._steps) * self._steps
        if not self._discrete.any():
            return rounded, weights
        keys = hash_column(rows.turns)  # a row's draws must not depend on the chunk that it comes in
        for codes in rows.codes.T:
            keys = mixed(keys + codes.astype(np.uint64), 0)
        draws = uniform(keys, self._secret) / _SWAPPED
        is_swapped = draws < 1
        donors = (draws % 1 * len(self._weights)).astype(np.int64)
        swapped = np.where(is_swapped, self._targets[:, donors], targets)
        return np.where(self._discrete, swapped, rounded), np.where(
            is_swapped, self._weights[donors], weights
        )


def blurred_periods(sums: np.ndarray) -> np.ndarray:
    """(periods, series, targets + 1) sums of standardised targets and of weights, with each mean rounded.

    Series differ in size by orders of magnitude, so each has a step of its own. Only its first periods set
    that, so that a row learns nothing of later ones. A series that does not vary then has the common step.
    """
    weights = sums[..., -1:]
    means = sums[..., :-1] / np.maximum(weights, 1e-300)
    is_early = (weights > 0) & (np.cumsum(weights > 0, axis=0) <= _FIRST_PERIODS)
    periods = np.maximum(is_early.sum(axis=0), 1)
    center = (is_early * means).sum(axis=0) / periods
    deviations = np.sqrt((is_early * np.square(means - center)).sum(axis=0) / periods)
    # Powers of two, since the step shows in the result, and two periods' exact deviation is half their gap.
    steps = STEP * 2 ** np.round(np.log2(np.where(deviations > 1e-9, deviations, 1)))
    return np.concatenate([np.round(means / steps) * steps * weights, weights], axis=-1)


def blurred_means(means: np.ndarray, targets: np.ndarray, amounts: bool) -> np.ndarray:
    """One target's (periods, series) means, with NaN for a gap, rounded as in `blurred_periods`.

    `targets` is a sample of the rows' own. Amounts are rounded on a log scale, so that the step follows a
    series as it grows or shrinks. Where the targets are too far apart for that to hide them, as counts and
    classes are, a few periods take the value of the one before.
    """
    if amounts:
        is_rounded = means > 0
        scaled = np.log(np.where(is_rounded, means, 1)) / _STEADY_AMOUNTS
    else:
        is_rounded = ~np.isnan(means)
        center, deviation = targets.mean(), targets.std() or 1.0
        scaled = np.where(is_rounded, means - center, 0) / deviation
    rounded = blurred_periods(np.stack([scaled, is_rounded], axis=-1))[..., 0]
    rounded = np.exp(rounded * _STEADY_AMOUNTS) if amounts else rounded * deviation + center
    blurred = np.where(is_rounded, rounded, np.maximum(means, 0))

    smallest_gap = np.diff(np.unique(targets)).min(initial=np.inf)
    is_plain = np.nan_to_num(np.abs(blurred - means)).max(axis=0) < smallest_gap / 2  # (series,)
    secret = int(hash_column(targets).sum())  # nobody without the targets can repeat the draws
    is_swapped = (np.random.default_rng(secret).random(means.shape) < _SWAPPED) & is_plain
    before = np.concatenate([blurred[:1], blurred[:-1]])
    return np.where(is_swapped & ~np.isnan(before + blurred), before, blurred)


def rounded_quantiles(values: np.ndarray) -> np.ndarray:
    """Increasing values, each rounded at the first digit of its distance from its nearer neighbour.

    The two ends are rounded outwards, so that the range still holds every row.
    """
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        steps = 10 ** np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:])))
        multiples = np.round(exact := values / steps)
        multiples[0], multiples[-1] = np.floor(exact[0]), np.ceil(exact[-1])
        rounded = multiples * steps
    return np.where(np.isfinite(rounded), rounded, values)


def rounded_if_rare(points: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Increasing `points`, of which those that are rare among the `ordered` values are rounded."""
    return np.where(are_rare(points, ordered), rounded_quantiles(points), points)


def rounded_within(value: float, spread: float) -> float:
    """The value, rounded at the second digit of its column's spread."""
    return round(float(value), 1 - math.floor(math.log10(spread))) if 0 < spread < np.inf else value


def rests_on_few(values: np.ndarray) -> bool:
    """Whether the mean and spread of these (rows,) values would give a row's away. NaN is a gap.

    They would if only one or two rows have a value, or differ from all the rest.
    """
    if _count_unusual(values[:_FIRST_ROWS]) >= FEWEST_ROWS_TO_NAME:
        return False
    filled = int(np.count_nonzero(~np.isnan(values)))
    return 0 < filled < FEWEST_ROWS_TO_NAME or 0 < _count_unusual(values) < FEWEST_ROWS_TO_NAME


def _count_unusual(values: np.ndarray) -> int:
    """How many differ from the commonest of the first few. Gaps do not count."""
    filled = values[~np.isnan(values)]
    distinct, counts = np.unique(filled[:_FIRST_ROWS], return_counts=True)
    return int(np.count_nonzero(filled != distinct[counts.argmax()])) if len(filled) else 0


def rounded_moments(mean: float, spread: float) -> tuple[float, float]:
    """Both rounded at the second digit of the spread, or of the mean if there is no spread."""
    return rounded_within(mean, spread or abs(mean)), rounded_within(spread, spread)


def round_numbers_around(value: float) -> np.ndarray:
    """The numbers of two digits just below and above it, or the value alone if it is one."""
    if not 0 < abs(value) < np.inf:
        return np.array([value])
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
    return np.unique([np.floor(value / step) * step, np.ceil(value / step) * step])


def are_rare(points: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """A mask of the points that too few of the `ordered` values equal for them to be stored."""
    return np.searchsorted(ordered, points, "right") - np.searchsorted(ordered, points) < FEWEST_ROWS_TO_NAME
