"""What every candidate needs to know of a series' past: its gaps filled, and the size of its changes.

Series lie end to end in one array. Nothing here looks ahead, so a value at one step depends only on earlier
ones.
"""

import numpy as np

from plainnet.support.jit import helper, kernel

_LEVEL_RATE, _SEASON_RATE = 0.3, 0.2
_FEWEST_CHANGES = 3
_FEWEST_BESIDE_A_SPIKE, _MOST_SPIKES, _RANGES_IF_INTERMITTENT = 12, 3, 200.0
_SLIP_FACTOR = 8.0
_SHARE_OF_LEVEL = 0.1  # stands in for the size of the changes, while a series has shown none


@kernel
def fill_gaps(values: np.ndarray, starts: np.ndarray, season: int) -> np.ndarray:
    """The values, with each gap filled from a running level and season. Leading gaps get the first value."""
    filled = values.copy()
    effects = np.empty(season)
    for series in range(len(starts) - 1):
        effects[:] = 0.0
        level, lowest, highest = np.nan, np.inf, -np.inf
        for at in range(starts[series], starts[series + 1]):
            value, phase = values[at], at % season
            if np.isnan(value):
                if not np.isnan(level):
                    filled[at] = min(max(level + effects[phase], lowest), highest)
                continue
            lowest, highest = min(lowest, value), max(highest, value)
            if np.isnan(level):
                level = value
                filled[starts[series] : at] = value  # only a slip that was made a gap comes before it
            error = value - level - effects[phase]
            if season == 1:
                level = value
            else:
                level += _LEVEL_RATE * error / max(1.0, season / 12)
                effects[phase] += _SEASON_RATE * error
    return filled


@helper
def _mean_change(values: np.ndarray, first: int, end: int, lag: int) -> tuple[float, int]:
    """The mean absolute change over `lag` steps, among the pairs with no gap, and how many there are."""
    total, count = 0.0, 0
    for at in range(first + lag, end):
        change = abs(values[at] - values[at - lag])
        if not np.isnan(change):
            total += change
            count += 1
    return total / max(count, 1), count


@helper
def _mean_step(values: np.ndarray, first: int, end: int) -> tuple[float, int]:
    """As `_mean_change`, from each value to the next, over any gaps between them."""
    total, count, previous = 0.0, 0, np.nan
    for value in values[first:end]:
        if not np.isnan(value):
            if not np.isnan(previous):
                total += abs(value - previous)
                count += 1
            previous = value
    return total / max(count, 1), count


@kernel
def mean_changes(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray, lag: int) -> np.ndarray:
    """For each stretch of the values: its mean absolute change over `lag` steps. NaN if it has no pair."""
    means = np.empty(len(ends))
    for window in range(len(ends)):
        mean, count = _mean_change(values, firsts[window], ends[window], lag)
        means[window] = mean if count else np.nan
    return means


@kernel
def scales(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray, season: int) -> np.ndarray:
    """For each stretch: the usual size of its changes, from season to season if it is long enough.

    It is 0 only for a stretch that has long been constant, or that is all zeros.
    """
    sizes = np.empty(len(ends))
    for window in range(len(ends)):
        first, end = firsts[window], ends[window]
        size, count = _mean_change(values, first, end, season)
        if count < _FEWEST_CHANGES or size == 0:
            size, count = _mean_step(values, first, end)
        if count < _FEWEST_CHANGES:
            largest = 0.0
            for at in range(first, end):
                if abs(values[at]) > largest:
                    largest = abs(values[at])
            size = max(size, _SHARE_OF_LEVEL * largest)
        sizes[window] = size
    return sizes


@kernel
def lines(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(stretches, 2): each one's mean, and its slope from its first half's mean to its second's."""
    fitted = np.zeros((len(ends), 2))
    for window in range(len(ends)):
        first, end = firsts[window], ends[window]
        middle = (first + end) // 2
        earlier, later = values[first:middle].sum(), values[middle:end].sum()
        fitted[window, 0] = (earlier + later) / (end - first)
        if middle > first:
            fitted[window, 1] = (later / (end - middle) - earlier / (middle - first)) / ((end - first) / 2)
    return fitted


@kernel
def gather(
    values: np.ndarray, starts: np.ndarray, origins: np.ndarray, offsets: np.ndarray, season: int
) -> np.ndarray:
    """(windows, offsets): the values so many steps from each origin.

    `offsets` has one row for all the windows, or a row for each. Before a series' start, the same phase of
    its first season stands in. If that is not yet history, its first value does.
    """
    gathered = np.empty((len(origins), offsets.shape[1]))
    for window in range(len(origins)):
        start, origin, row = starts[window], origins[window], min(window, len(offsets) - 1)
        for column in range(offsets.shape[1]):
            point = origin + offsets[row, column]
            if point < start:
                point = start + (point - start) % season
                point = point if point < origin else start
            gathered[window, column] = values[point]
    return gathered


@helper
def _lone_value(values: np.ndarray, ranges: float) -> int:
    """The place of the highest or lowest value, if it is so many times the others' range away. Else -1."""
    highest, second_highest, lowest, second_lowest = -np.inf, -np.inf, np.inf, np.inf
    top, bottom, count, zeros = -1, -1, 0, 0
    for at, value in enumerate(values):
        if np.isnan(value):
            continue
        count += 1
        zeros += value == 0
        second_highest, second_lowest = (
            max(second_highest, min(value, highest)),
            min(second_lowest, max(value, lowest)),
        )
        if value > highest:
            highest, top = value, at
        if value < lowest:
            lowest, bottom = value, at
    if count <= _FEWEST_BESIDE_A_SPIKE or second_highest == second_lowest:
        return -1
    if 4 * zeros > count:  # rare large orders are what intermittent demand is
        ranges = _RANGES_IF_INTERMITTENT
    # In a quiet series, a real peak is many ranges away too. A slip also has more digits than the others.
    if highest - second_highest > ranges * (second_highest - lowest):
        return top if highest > _SLIP_FACTOR * max(abs(second_highest), abs(lowest)) else -1
    if second_lowest - lowest > ranges * (highest - second_lowest):
        return bottom if -lowest > _SLIP_FACTOR * max(abs(second_lowest), abs(highest)) else -1
    return -1


@kernel
def spikes(values: np.ndarray, starts: np.ndarray, ranges: float) -> np.ndarray:
    """A mask of the values that stand alone, so many times the range of their series' others away from those.

    Unlike the rest, this looks at a whole series: a peak that has come twice is no slip.
    """
    marked = np.zeros(len(values), np.bool_)
    for series in range(len(starts) - 1):
        left = values[starts[series] : starts[series + 1]].copy()
        for _ in range(_MOST_SPIKES):
            at = _lone_value(left, ranges)
            if at < 0:
                break
            marked[starts[series] + at], left[at] = True, np.nan
    return marked


@kernel
def trailing_gaps(values: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each stretch: how many gaps it ends in."""
    counts = np.zeros(len(ends), np.int64)
    for window in range(len(ends)):
        at = ends[window]
        while at > firsts[window] and np.isnan(values[at - 1]):
            at -= 1
        counts[window] = ends[window] - at
    return counts
