"""Warnings for a few odd values that set a scale, where nothing clips them."""

from collections.abc import Iterable, Sequence

import numpy as np

from plainnet.support.errors import warn
from plainnet.support.wording import listed, option

_FEWEST_VALUES = 20
_JUMP = 10  # odd values are this many times as far from the median as any other
_COLUMN_JUMP = 100  # a network copes with less in an input


def odd_values(values: np.ndarray, jump: float = _JUMP) -> np.ndarray:
    """The values, at most a third of those off the median, that lie far beyond all others."""
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_VALUES:
        return values[:0]
    # A sample rules out most columns without sorting them.
    sample = np.sort(values[:: 1 + len(values) // 2000])
    lower, upper = np.interp([0.25, 0.75], np.linspace(0, 1, len(sample)), sample)  # np.quantile is slower
    if np.ptp(values) < jump * (upper - lower):
        return values[:0]
    distances = np.abs(values - np.median(values))
    ordered = np.sort(distances[distances > 0])
    outer = ordered[2 * len(ordered) // 3 - 1 :] if len(ordered) >= _FEWEST_VALUES else ordered[:0]
    jumps = np.flatnonzero(outer[1:] / jump > outer[:-1])
    return values[distances > outer[jumps[0]]] if len(jumps) else values[:0]


def warn_of_odd_columns(names: Sequence[str], columns: Iterable[np.ndarray]) -> None:
    """For z-scores, which only a user who asks for them gets."""
    if odd := [
        name for name, values in zip(names, columns, strict=True) if len(odd_values(values, _COLUMN_JUMP))
    ]:
        warn(
            f"Outliers set the scale of {listed(odd)}, so the other values get almost equal z-scores. Make "
            f"them gaps, or use {option('numeric_encoding', 'robust')}."
        )
