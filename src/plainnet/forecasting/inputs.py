"""From windows to the tables that networks read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.columns.schema import Column, Schema
from plainnet.columns.table import Table
from plainnet.forecasting.calendar import Cycle, calendar_columns
from plainnet.forecasting.kernels.history import lines, scales
from plainnet.forecasting.panel import Values, Windows
from plainnet.forecasting.scaling import FARTHEST_JUMP, Scaling, in_scales, squashed

LONGEST_SHORT_SEASON = 24  # steps. A window holds several such seasons, and at most a few of a longer one

_SHARE_OF_SWING = 0.25  # a scale is at least this much of the window's mean distance from its level
_MOST_KNOWN_STEPS = 48  # of each known column's future, for a network that forecasts all steps at once
_MOST_PAST_LAGS = 240  # of all the columns that are used for the past only, together


@dataclass(frozen=True)
class Inputs:
    table: Table
    scaling: Scaling


def level_inputs(windows: Windows, steps: int, cycles: tuple[Cycle, ...]) -> Inputs:
    """A row for each window: its last `steps` values, less their recent level."""
    recent = windows.recent(steps)
    level = recent[:, -_level_steps(windows) :].mean(axis=1, keepdims=True)
    recent -= level
    scale = _widened_scale(windows, recent)
    numbers = [squashed(recent, scale), *_window_context(windows, level, scale)]
    return Inputs(_table(numbers, _categories_at_origin(windows, cycles)), Scaling(level, scale))


def change_inputs(windows: Windows, steps: int, cycles: tuple[Cycle, ...]) -> Inputs:
    """A row for each window: its last `steps` changes from season to season, and the last season's shape.

    The baseline is the last season, so a series that repeats itself closely is forecast as closely.
    """
    season, scale = windows.panel.season, windows.scales[:, None]
    recent = windows.recent(steps + season)
    level = recent[:, -_level_steps(windows) :].mean(axis=1, keepdims=True)
    shape = recent[:, -season:] - level
    numbers = [
        squashed(recent[:, season:] - recent[:, :-season], scale),
        squashed(shape, _widened_scale(windows, shape)),
        *_window_context(windows, level, scale),
    ]
    return Inputs(
        _table(numbers, _categories_at_origin(windows, cycles)), Scaling(windows.last_season(), scale)
    )


def linear_inputs(windows: Windows, steps: int) -> Inputs:
    """The changes of `change_inputs` alone, and not squashed, so that a forecast is linear in the history."""
    season, scale = windows.panel.season, windows.scales[:, None]
    recent = windows.recent(steps + season)
    changes = in_scales(recent[:, season:] - recent[:, :-season], scale, FARTHEST_JUMP)
    return Inputs(_table([changes], {}), Scaling(windows.last_season(), scale))


def step_inputs(
    windows: Windows, steps: np.ndarray, cycles: tuple[Cycle, ...], kind: type[Scaling]
) -> Inputs:
    """A row for each window and each of its (windows, count) `steps` ahead, which are counted from 0.

    All steps share one network, so what it learns of a price or a holiday at one step holds for the others.
    """
    panel, count, block = windows.panel, steps.shape[1], _level_steps(windows, fewest=4)
    recent = windows.recent(4 * block)
    level = recent[:, -block:].mean(axis=1, keepdims=True)
    scale = _widened_scale(windows, recent - level)
    scaling = kind(level, scale)
    summary = [recent[:, -4:], recent.reshape(-1, 4, block).mean(axis=2), _row_medians(recent)]
    of_window = [scaling.as_inputs(np.hstack(summary)), _describe(windows, level, scale)]
    for season in (season for season in panel.timeline.frequency.seasons if season > 1):
        earlier = windows.at(panel.filled, np.arange(-block, 0) - season)
        growth = np.hstack([level - earlier.mean(axis=1, keepdims=True), recent[:, -2:] - earlier[:, -2:]])
        of_window.append(squashed(growth, scale))
    of_window += [*_past_columns(windows), *_static_numbers(windows)]

    rows = np.repeat(np.arange(len(windows)), count)
    of_row, ahead, scaling = windows.take(rows), steps.reshape(-1, 1), scaling.take(rows)
    numbers = [np.hstack(of_window, dtype=np.float32)[rows], ahead, np.log1p(ahead)]
    known_offsets = [ahead, ahead - 1, ahead - 2, np.minimum(ahead + 1, panel.horizon - 1), 0 * ahead - 1]
    for season in (season for season in panel.timeline.frequency.seasons if season > 1):
        offsets = _same_phase(ahead, season)
        around = np.minimum(offsets[:, :1] + [-1, 1], -1)
        same_phase = of_row.at(panel.filled, offsets)
        values = np.hstack([same_phase, _row_medians(same_phase), of_row.at(panel.filled, around)])
        was_seen = of_row.lengths[:, None] >= -offsets[:, :1]
        numbers += [scaling.as_inputs(values), was_seen]
        known_offsets.append(offsets[:, :1])
    for values in _numbers_among(panel.known):
        usual = _usual_value(windows, values)[rows]
        at_steps = of_row.at(values, np.hstack(known_offsets))
        numbers += [at_steps, _relative(at_steps, usual), usual]

    frequency = panel.timeline.frequency
    categories = calendar_columns(of_row.times(ahead)[:, 0], cycles, frequency, panel.zone)
    for name, cells in _categories_among(panel.known).items():
        points = of_row.origins + ahead[:, 0]
        categories[f"known {name}"] = cells.gather(points)
        categories[f"known a step before {name}"] = cells.gather(points - 1)
    return Inputs(_table(numbers, categories | _window_categories(of_row)), scaling)


def _level_steps(windows: Windows, fewest: int = 1) -> int:
    """How many of the last steps make a window's level: a season, if that is short."""
    season, horizon = windows.panel.season, windows.panel.horizon
    return max(fewest, season if season <= LONGEST_SHORT_SEASON else min(horizon, season))


def _same_phase(ahead: np.ndarray, season: int) -> np.ndarray:
    """(rows, seasons): the offsets of the last few steps of history that are whole seasons before `ahead`."""
    seasons = 8 if season <= LONGEST_SHORT_SEASON else 3 if season < 200 else 1
    return ahead % season - season * np.arange(1, seasons + 1)


def _widened_scale(windows: Windows, distances: np.ndarray) -> np.ndarray:
    """(windows, 1). A series with a strong season or trend strays from its level by many of its changes."""
    swing = np.abs(distances).mean(axis=1, keepdims=True)
    scale = windows.scales[:, None]
    return np.where(scale > 0, np.maximum(scale, _SHARE_OF_SWING * swing), 0.0)


def _row_medians(values: np.ndarray) -> np.ndarray:
    ordered, count = np.sort(values, axis=1), values.shape[1]  # quicker than np.median, on short rows
    return (ordered[:, [(count - 1) // 2]] + ordered[:, [count // 2]]) / 2


def _describe(windows: Windows, level: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(windows, 6): how far the series is from 0, its age, its long-run mean and slope, and its roughness."""
    panel = windows.panel
    mean, slope = lines(panel.filled, windows.remembered, windows.origins).T[:, :, None]
    changes = windows.recent_changes()
    return np.hstack(
        [
            squashed(np.hstack([level, mean - level, slope * panel.horizon]), scale),
            np.log(windows.origins - windows.remembered)[:, None],
            np.log(in_scales(changes, scale) + 0.1),
        ]
    )


def _window_context(windows: Windows, level: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
    """What a network of all steps reads beside the target's own values."""
    panel, numbers = windows.panel, [_describe(windows, level, scale)]
    ahead = np.unique(np.linspace(0, panel.horizon - 1, _MOST_KNOWN_STEPS).round().astype(np.int64))
    behind = np.arange(-min(panel.horizon, LONGEST_SHORT_SEASON), 0)
    for values in _numbers_among(panel.known):
        usual = _usual_value(windows, values)
        numbers += [_relative(windows.at(values, np.append(behind, ahead)), usual), usual]
    return [*numbers, *_past_columns(windows), *_static_numbers(windows)]


def _usual_value(windows: Windows, values: np.ndarray) -> np.ndarray:
    """(windows, 1): a column's mean over the last steps of history. NaN if those are all gaps."""
    steps = min(2 * max(windows.panel.horizon, 8), 100)
    recent = windows.at(values, np.arange(-steps, 0))
    counts = (~np.isnan(recent)).sum(axis=1, keepdims=True)
    return np.nansum(recent, axis=1, keepdims=True) / np.where(counts > 0, counts, np.nan)


def _relative(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """From -1 to 1, and in no unit: a price cut by a tenth is the same for a cheap product and a dear one."""
    sizes = np.abs(values) + np.abs(usual)
    return np.nan_to_num((values - usual) / np.where(sizes > 0, sizes, np.inf))


def _past_columns(windows: Windows) -> list[np.ndarray]:
    """The last values of each numeric column whose future is not known, beside its usual value."""
    columns = _numbers_among(windows.panel.past)
    wanted = int(np.clip(windows.panel.horizon, 8, LONGEST_SHORT_SEASON))
    lags = max(1, min(wanted, _MOST_PAST_LAGS // max(1, len(columns))))
    numbers = []
    for values in columns:
        recent = windows.at(values, np.arange(-lags, 0))
        usual = _usual_value(windows, values)
        scale = scales(values, windows.remembered, windows.origins, windows.panel.season)[:, None]
        numbers += [squashed(np.nan_to_num(recent - usual), scale), usual]
    return numbers


def _static_numbers(windows: Windows) -> list[np.ndarray]:
    return [values[windows.series, None] for values in _numbers_among(windows.panel.static)]


def _window_categories(windows: Windows) -> dict[str, pl.Series]:
    """What describes each window's series, and the last level of each category whose future is not known."""
    panel = windows.panel
    static = _categories_among(panel.static).items()
    past = _categories_among(panel.past).items()
    categories = {f"static {name}": cells.gather(windows.series) for name, cells in static}
    return categories | {f"past {name}": cells.gather(windows.origins - 1) for name, cells in past}


def _categories_at_origin(windows: Windows, cycles: tuple[Cycle, ...]) -> dict[str, pl.Series]:
    """The calendar of the first step, but for single days: one says little of a whole horizon."""
    panel = windows.panel
    broad = tuple(cycle for cycle in cycles if not cycle.startswith("day of"))
    times = windows.times(np.zeros(1, np.int64))[:, 0]
    return calendar_columns(times, broad, panel.timeline.frequency, panel.zone) | _window_categories(windows)


def _numbers_among(columns: Mapping[str, Values]) -> list[np.ndarray]:
    return [cells for cells in columns.values() if isinstance(cells, np.ndarray)]


def _categories_among(columns: Mapping[str, Values]) -> dict[str, pl.Series]:
    return {name: cells for name, cells in columns.items() if isinstance(cells, pl.Series)}


def _table(numbers: Sequence[np.ndarray], categories: Mapping[str, pl.Series]) -> Table:
    """`numbers` are (rows, width) blocks, which go side by side."""
    matrix = np.hstack(numbers, dtype=np.float32, casting="unsafe")
    columns = [Column(f"x{number}", "number") for number in range(matrix.shape[1])]
    columns += [Column(name, "category") for name in categories]
    schema = Schema("frame", tuple(columns))
    return Table(schema, len(matrix), numbers=matrix.T, categories=list(categories.values()))
