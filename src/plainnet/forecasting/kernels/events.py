"""Finding the earlier times at which an event came, and what it did to a series then."""

import numpy as np

from plainnet.support.jit import helper, kernel

_LAST_TIMES = 4  # of an event, that are looked at
_NEIGHBOURS = 3  # seasons on either side, which show what would have been usual
_RARE = 0.05  # of the history. A network learns what comes more often
_FAR_TWICE, _FAR_ONCE = 2.5, 4.0  # scales from the usual value
_LEAST_LEVEL = 2.0  # scales: nearer to 0, a ratio is chance


@helper
def _median(values: np.ndarray) -> float:
    """Of a few values, which it puts in order."""
    for end in range(1, len(values)):
        for at in range(end, 0, -1):
            if values[at] < values[at - 1]:
                values[at], values[at - 1] = values[at - 1], values[at]
    return (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2


@helper
def _usual_value(
    values: np.ndarray, point: int, start: int, end: int, season: int, room: np.ndarray
) -> float:
    """The median of the same phase in the seasons around a point. NaN if too few have a value."""
    count = 0
    for seasons in range(-_NEIGHBOURS, _NEIGHBOURS + 1):
        at = point + seasons * season
        if seasons and start <= at < end and not np.isnan(values[at]):
            room[count] = values[at]
            count += 1
    return _median(room[:count]) if count >= _NEIGHBOURS else np.nan


@kernel
def event_ratios(
    values: np.ndarray,
    starts: np.ndarray,
    origins: np.ndarray,
    scales: np.ndarray,
    events: np.ndarray,
    shifts: np.ndarray,
    horizon: int,
    season: int,
    stride: int,
    fewest: int,
) -> np.ndarray:
    """(windows, horizon): what each step's event multiplied the series by, if it clearly did. Otherwise NaN.

    A point's event is `events[point + shifts[window]]`, and a negative one is none. Only the points that lie
    whole `stride`s earlier are compared, and the event must have come `fewest` times.
    """
    ratios = np.full((len(origins), horizon), np.nan)
    seen, room = np.empty(_LAST_TIMES), np.empty(2 * _NEIGHBOURS)
    for window in range(len(origins)):
        start, origin, shift, scale = starts[window], origins[window], shifts[window], scales[window]
        most = max(_LAST_TIMES, _RARE * (origin - start) / stride)
        for step in range(horizon):
            event, times, count, lowest, highest = events[origin + step + shift], 0, 0, np.inf, -np.inf
            if event < 0 or scale == 0:
                continue
            for point in range(origin + step - (step // stride + 1) * stride, start - 1, -stride):
                if events[point + shift] != event:
                    continue
                times += 1
                if times > most:
                    break
                if count < _LAST_TIMES and not np.isnan(values[point]):
                    usual = _usual_value(values, point, start, origin, season, room)
                    if usual > _LEAST_LEVEL * scale:
                        distance = (values[point] - usual) / scale
                        lowest, highest = min(lowest, distance), max(highest, distance)
                        seen[count] = values[point] / usual
                        count += 1
            far = _FAR_ONCE if count == 1 else _FAR_TWICE
            if times <= most and count >= fewest and (lowest > far or highest < -far):
                ratios[window, step] = _median(seen[:count])
    return ratios
