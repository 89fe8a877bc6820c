"""Targets that lie so far from all others that they are more likely slips, such as 100000 for 100.00.

A holiday is no outlier, since it has its like in other years. Nor is a promotion that a column tells of, or
a new level that lasts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

_USUAL = 0.9  # the quantile of a series' values, or of their distances from its median, that is its unit
_FACTOR = 4.0  # a limit, over the distance of the farthest row that is no outlier
_UNSURE_FACTOR = 20.0  # the least limit, over a series' size, where it has not shown what is usual
_FEWEST_FOR_A_SIZE, _FEWEST_TO_BE_SURE = 4, 20  # a series' values that are not 0
_LASTING = 3  # periods in a row
_RANK, _ROWS_A_RANK = 3, 2000  # the third farthest row sets a panel's limit, or a nearer one among many rows


class Values(NamedTuple):
    """Some rows' values of one target, and their places. Each is (rows,)."""

    y: np.ndarray
    period: np.ndarray
    series: np.ndarray


class Columns(NamedTuple):
    """The same rows' other columns. Each is (rows,)."""

    numbers: Sequence[np.ndarray] | np.ndarray = ()
    codes: Sequence[np.ndarray] | np.ndarray = ()


class Outliers:
    """Learns from a sample how far one target may be from its series' median, and tells that of any rows."""

    def __init__(self, rows: Values, columns: Columns, shape: tuple[int, int], seasons: int) -> None:
        """`shape` is the number of periods, and of series."""
        self._in_its_series = _FarInItsSeries(rows, columns, shape, seasons)
        is_left = ~self._in_its_series.among(rows)
        self._in_the_panel = _FarInThePanel(Values(*(part[is_left] for part in rows)), shape[1], seasons)

    def among(self, rows: Values) -> np.ndarray:
        """(rows,) bool."""
        return self._in_its_series.among(rows) | self._in_the_panel.among(rows)


class _FarInItsSeries:
    """Values of several times their series' size. The other series have no say, so any may have them too."""

    def __init__(self, rows: Values, columns: Columns, shape: tuple[int, int], seasons: int) -> None:
        y, period, series = rows
        self._medians = _quantiles(y, series, shape[1], 0.5)
        distances = np.abs(y - self._medians[series])
        counts = np.bincount(series[y != 0], minlength=shape[1])
        sizes = _quantiles(np.abs(y[y != 0]), series[y != 0], shape[1], _USUAL)
        sizes[counts < _FEWEST_FOR_A_SIZE] = np.inf

        limits = _limits_at_a_gap(distances, series, _FACTOR * sizes)
        for is_foretold in _foretold(distances > limits[series], rows, columns):
            # What a column can bring about in one series, it can in any.
            limits = np.maximum(limits, _FACTOR * sizes * np.median((distances / sizes[series])[is_foretold]))

        # From here on, the arrays are (periods, series).
        has_row, is_far = np.zeros((2, *shape), bool)
        has_row[period, series] = True
        np.logical_or.at(is_far, (period, series), distances > limits[series])
        is_sure = _in_another_year(has_row, seasons) & (counts >= _FEWEST_TO_BE_SURE)
        may_be_a_season = ~is_sure & scipy.ndimage.binary_opening(is_far, np.ones((_LASTING, 1)))
        is_near_a_far_one = scipy.ndimage.binary_dilation(is_far, np.ones((3, 1)))
        lasts_to_the_end = np.logical_and.accumulate((is_far | ~has_row)[::-1])[::-1]
        is_a_new_level = lasts_to_the_end & ((lasts_to_the_end & is_far).sum(axis=0) >= _LASTING)

        self._limits = np.where(is_sure, limits, np.maximum(limits, _UNSURE_FACTOR * sizes))
        self._limits[may_be_a_season | is_a_new_level | _in_another_year(is_near_a_far_one, seasons)] = np.inf

    def among(self, rows: Values) -> np.ndarray:
        return np.abs(rows.y - self._medians[rows.series]) > self._limits[rows.period, rows.series]


class _FarInThePanel:
    """Values that have no like in any series, nor in their own at that time of any year."""

    def __init__(self, rows: Values, count: int, seasons: int) -> None:
        y, period, series = rows
        self._medians = _quantiles(y, series, count, 0.5)
        distances = np.abs(y - self._medians[series])
        units = _quantiles(distances, series, count, _USUAL)
        # A young or steady series has not shown how far it can move, so the others speak for it.
        varies = units > 0
        self._units = np.fmax(units, np.median(units[varies])) if varies.any() else np.ones(count)
        ranked = np.sort(distances / self._units[series])[::-1]
        limit = _FACTOR * ranked[min(_RANK + len(y) // _ROWS_A_RANK, len(y)) - 1]
        self._limit = limit or np.inf

        far = np.zeros((seasons, count))
        np.add.at(far, (period % seasons, series), self._is_far(rows))
        self._recurs = np.roll(far, 1, axis=0) + far + np.roll(far, -1, axis=0) > 1

    def among(self, rows: Values) -> np.ndarray:
        return self._is_far(rows) & ~self._recurs[rows.period % len(self._recurs), rows.series]

    def _is_far(self, rows: Values) -> np.ndarray:
        return np.abs(rows.y - self._medians[rows.series]) > self._limit * self._units[rows.series]


def _limits_at_a_gap(distances: np.ndarray, series: np.ndarray, least: np.ndarray) -> np.ndarray:
    """(series,): each limit is raised from `least` until no distance within it comes near it."""
    limits = least
    while True:
        raised, is_within = limits.copy(), distances <= limits[series]
        np.maximum.at(raised, series[is_within], _FACTOR * distances[is_within])
        if (raised == limits).all():
            return limits
        limits = raised


def _foretold(is_far: np.ndarray, rows: Values, columns: Columns) -> Iterator[np.ndarray]:
    """For each column's value that mostly comes with far rows, and at several times: a mask of those rows."""
    if not is_far.any():
        return
    marks = [codes == np.bincount(codes[is_far]).argmax() for codes in columns.codes]
    for numbers in columns.numbers:
        numbers = np.nan_to_num(numbers)
        changes = numbers - _quantiles(numbers, rows.series, rows.series.max() + 1, 0.5)[rows.series]
        typical = np.median(changes[is_far])
        marks += [changes >= typical, changes <= typical]
    for is_marked in marks:
        is_foretold = is_marked & is_far
        if 2 * is_foretold.sum() > is_marked.sum() and _are_apart(rows.period[is_foretold]):
            yield is_foretold


def _are_apart(periods: np.ndarray) -> bool:
    """Whether they are more than one stretch of time, which any column that drifts would single out."""
    return bool((np.diff(np.unique(periods)) > 1).any())


def _in_another_year(marks: np.ndarray, seasons: int) -> np.ndarray:
    """From (periods, series) bool: whether the series is marked in the same season of any other year."""
    season = np.arange(len(marks)) % seasons
    counts = np.zeros((seasons, marks.shape[1]), int)
    np.add.at(counts, season, marks)
    return np.asarray(counts[season] > marks)


def _quantiles(values: np.ndarray, series: np.ndarray, count: int, level: float) -> np.ndarray:
    """(count,): each series' quantile, or NaN if it has no value."""
    by_series = pl.DataFrame({"series": series, "value": values}).group_by("series")
    table = by_series.agg(pl.col("value").quantile(level, "lower"))
    quantiles = np.full(count, np.nan)
    quantiles[table["series"].to_numpy()] = table["value"].to_numpy()
    return quantiles
