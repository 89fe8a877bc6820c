"""Rare days with a large effect, such as a closing on Christmas Day.

A few examples are too few for a network, and the statistical methods cannot see them at all. So each series'
own history is asked what the same day, or the same rare level of a known column, did before.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from plainnet.forecasting.calendar import yearly_events
from plainnet.forecasting.kernels.events import event_ratios
from plainnet.forecasting.kernels.smoothing import smoothed
from plainnet.forecasting.panel import Panel, Values, Windows

_DRASTIC = 2.0  # a factor up or down
_SHORTFALL = 1 / 4  # of an event's effect. A forecast that lacks less of it has learnt the event itself


def values_at_events(windows: Windows, medians: np.ndarray) -> np.ndarray:
    """(windows, horizon): the value to expect at each event that the `medians` fall short of. Else NaN."""
    panel, ratios = windows.panel, np.full(medians.shape, np.nan)
    frequency = panel.timeline.frequency
    stride = panel.season if frequency.unit == "second" else 1  # an hour is compared with the same hour
    neighbours_apart = (len(frequency.open_slots) or frequency.slots_a_week) or 1
    stretches = panel.values, windows.starts, windows.origins, windows.scales
    for events, shifts, fewest in _events(windows):
        seen = event_ratios(*stretches, events, shifts, panel.horizon, neighbours_apart, stride, fewest)
        ratios = np.where(np.isnan(ratios), seen, ratios)
    if len(panel.known) > len(panel.flags):
        # An ordinary day is taken from Theta, which is blind to prices or the weather. Only a drastic effect
        # is worth that loss.
        ratios[(ratios > 1 / _DRASTIC) & (ratios < _DRASTIC)] = np.nan
    chosen = np.flatnonzero(~np.isnan(ratios).all(axis=1))
    some, ordinary = windows.take(chosen), np.full(medians.shape, np.nan)
    ordinary[chosen] = smoothed(
        panel.filled, some.remembered, some.origins, panel.season, panel.horizon, True
    )
    expected = ordinary * ratios
    with np.errstate(divide="ignore", invalid="ignore"):
        falls_short = (expected - medians) / (expected - ordinary) > _SHORTFALL
    return np.where(falls_short, expected, np.nan)


def _events(windows: Windows) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Each source's `events`, `shifts` and `fewest`, as the kernel takes them. The user's own come first."""
    panel = windows.panel
    for name in panel.flags:
        yield _numbered(panel.known[name]), np.zeros(len(windows), np.int64), 1
    if panel.timeline.frequency.slots_a_week:
        # All series share a calendar, so it is worked out once for each step. One surprise may be chance.
        first_step = panel.first_steps.min()
        shifts = (panel.first_steps - first_step - panel.starts[:-1])[windows.series]
        for events in yearly_events(panel, _steps_of(panel)):
            yield events, shifts, 2


def _steps_of(panel: Panel) -> np.ndarray:
    return np.arange(panel.first_steps.min(), panel.end_steps.max() + panel.horizon)


def _numbered(values: Values) -> np.ndarray:
    """A number for each level, from 0, and -1 for a gap."""
    cells = values if isinstance(values, pl.Series) else pl.Series(values, nan_to_null=True)
    return (cells.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy(writable=True)
