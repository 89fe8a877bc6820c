"""Which windows train the networks, and which later ones judge the candidates."""

import numpy as np

from plainnet.forecasting.panel import Panel, Windows

_FEWEST_STEPS_BEHIND = 3  # of a training window, unless its series is shorter still
_DRAWS_FOR_EACH = 4  # window that is kept, when there are too many to list
_MOST_JUDGED_VALUES = 100_000
_FEWEST_JUDGED_WINDOWS = 500
_HORIZONS_TO_JUDGE = 200  # side by side, over all the series, if their length allows


def training_windows(panel: Panel, most: int, rng: np.random.Generator) -> Windows:
    """Every window that has something to teach or, of over `most`, a sample that favours late ones."""
    lengths = panel.lengths
    series, steps_left = _some_origins(lengths - np.clip(lengths - 1, 1, _FEWEST_STEPS_BEHIND), most, rng)
    kept = _weighted_sample((steps_left + 2 * panel.horizon) ** -0.5, most, rng)
    windows = panel.windows(series[kept], lengths[series[kept]] - steps_left[kept])
    return _with_outcomes(windows)


def held_out_steps(panel: Panel) -> np.ndarray:
    """(series,): how many of each series' last steps judge the candidates, which do not train on them.

    It is at least a horizon. Series move together, so a long one gives up several. If the series are few, it
    gives up more, so that the errors of several times of year are seen.
    """
    lengths, horizon = panel.lengths, panel.horizon
    if_long = np.minimum(lengths // 5, 3 * horizon)
    if_few = np.minimum(lengths // 3, horizon * _HORIZONS_TO_JUDGE // len(lengths))
    return np.minimum(lengths // 2, np.maximum(horizon, np.maximum(if_long, if_few)))


def judging_windows(panel: Panel, held_out: np.ndarray, rng: np.random.Generator) -> Windows:
    """Windows whose outcomes lie in the `held_out` steps. Those that reach a whole horizon are preferred."""
    most = max(_FEWEST_JUDGED_WINDOWS, _MOST_JUDGED_VALUES // panel.horizon)
    series, steps_left = _some_origins(held_out, most, rng)
    kept = _weighted_sample(np.minimum(steps_left, panel.horizon) ** 2.0, most, rng)
    return _with_outcomes(panel.windows(series[kept], panel.lengths[series[kept]] - steps_left[kept]))


def _some_origins(counts: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Of the last (series,) `counts` origins, all or an even sample: the series, and the steps to its end."""
    ends = np.cumsum(np.maximum(counts, 0))
    if ends[-1] <= _DRAWS_FOR_EACH * most:
        numbers = np.arange(ends[-1])
    else:
        numbers = np.sort(rng.choice(ends[-1], _DRAWS_FOR_EACH * most, replace=False, shuffle=False))
    series = np.searchsorted(ends, numbers, side="right")
    return series, ends[series] - numbers


def _weighted_sample(weights: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Positions, in order, drawn without replacement (Efraimidis and Spirakis 2006)."""
    if len(weights) <= most:
        return np.arange(len(weights))
    return np.sort(np.argpartition(rng.exponential(size=len(weights)) / weights, most)[:most])


def _with_outcomes(windows: Windows) -> Windows:
    """Those with a value to forecast, and with a scale to measure its error in."""
    return windows.take(np.flatnonzero((windows.scales > 0) & ~np.isnan(windows.outcomes).all(axis=1)))
