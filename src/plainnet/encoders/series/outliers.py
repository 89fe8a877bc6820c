"""Targets that lie so far from all others that they are more likely slips, such as 100000 for 100.00.

A promotion or a holiday is no outlier, since it has its like in other series or in other years.
"""

import numpy as np
import polars as pl

_USUAL = 0.9  # the quantile of a series' distances from its median that is its unit of distance
_RANK, _ROWS_A_RANK = 3, 2000  # the third farthest row sets the limit, or a nearer one among many rows
_FACTOR = 4.0  # the limit, over that row's distance


class Outliers:
    """Learns from a sample how far one target may be from its series' median, and tells that of any rows."""

    def __init__(self, y: np.ndarray, series: np.ndarray, season: np.ndarray, shape: tuple[int, int]) -> None:
        """From (rows,) arrays. `shape` is the number of series, and of seasons."""
        self._medians = _quantiles(y, series, shape[0], 0.5)
        distances = np.abs(y - self._medians[series])
        units = _quantiles(distances, series, shape[0], _USUAL)
        # A young or steady series has not shown how far it can move, so the others speak for it.
        varies = units > 0
        self._units = np.fmax(units, np.median(units[varies])) if varies.any() else np.ones(shape[0])
        ranked = np.sort(distances / self._units[series])[::-1]
        limit = _FACTOR * ranked[min(_RANK + len(y) // _ROWS_A_RANK, len(y)) - 1]
        self._limit = limit or np.inf

        far = np.zeros(shape)
        np.add.at(far, (series, season), self._is_far(y, series))
        self._recurs = np.roll(far, 1, axis=1) + far + np.roll(far, -1, axis=1) > 1

    def among(self, y: np.ndarray, series: np.ndarray, season: np.ndarray) -> np.ndarray:
        """(rows,) bool: far out, with no other such row of its series at that time of any year."""
        return self._is_far(y, series) & ~self._recurs[series, season]

    def _is_far(self, y: np.ndarray, series: np.ndarray) -> np.ndarray:
        return np.abs(y - self._medians[series]) > self._limit * self._units[series]


def _quantiles(values: np.ndarray, series: np.ndarray, count: int, level: float) -> np.ndarray:
    """(count,): each series' quantile, or NaN if it has no value."""
    by_series = pl.DataFrame({"series": series, "value": values}).group_by("series")
    table = by_series.agg(pl.col("value").quantile(level, "lower"))
    quantiles = np.full(count, np.nan)
    quantiles[table["series"].to_numpy()] = table["value"].to_numpy()
    return quantiles
