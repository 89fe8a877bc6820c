"""How far a row may be expected to lie from its baseline, by the errors that its series has had so far."""

import numpy as np

from plainnet.encoders.series.baselines import Baselines

_HALF_LIFE = 0.5  # years
_PRIOR_PERIODS = 3  # a series' usual error is drawn to the others' as if by this many periods
_DOUBT = 2.0  # with no errors of its own to go by, a series' spread is so many times larger again
_SIZE_BANDS = 8
_STEPS = 4  # to each doubling


def usual_errors(baselines: Baselines, errors: np.ndarray, seasons: int, if_new: float) -> np.ndarray:
    """The spreads, shaped as `Baselines.values`.

    `errors` is (periods, series): the rows' mean absolute error, or NaN. A series with no past gets `if_new`.
    """
    periods = len(errors)
    is_scored = ~np.isnan(errors) & baselines.has_past[:periods] & ~baselines.surprises
    # Errors fall once the seasons are known, so those from before say little of later ones.
    is_seasoned = is_scored & baselines.has_year[:periods]
    is_typical = is_seasoned if is_seasoned.any() else is_scored
    # Those of growing series fall again once the trend is known, as if larger sizes had smaller errors.
    is_recent = is_typical & (np.arange(periods)[:, None] >= periods - seasons)
    is_typical = is_recent if is_recent.any() else is_typical
    units = baselines.sizes ** _growth(errors[is_typical], baselines.sizes[:periods][is_typical])

    # How all the series' errors change with time is left out. Held-out rows measure that better, and
    # the intervals that they set must suit the spreads at the end.
    usual = np.zeros((len(units), 1))
    for stage in (baselines.knows_seasons, ~baselines.knows_seasons):
        cells = is_scored & stage[:periods]
        cells = cells if cells.any() else is_scored
        usual[stage] = np.mean(errors[cells] / units[:periods][cells]) if cells.any() else 1.0
    expected = units * usual

    ratios = np.where(is_scored, errors / np.maximum(expected[:periods], 1e-300), 0)
    common = ratios.sum(axis=1, keepdims=True) / np.maximum(is_scored.sum(axis=1, keepdims=True), 1)

    def against_the_others(cells: np.ndarray) -> np.ndarray:
        """At each origin: the series' errors over all the series' in the same periods, and how many count."""
        summands = np.where(cells, np.broadcast_arrays(ratios, common, 1.0), 0)
        sums = np.zeros((3, periods + 1, errors.shape[1]))
        for period in range(periods):
            sums[:, period + 1] = sums[:, period] * 0.5 ** (1 / (_HALF_LIFE * seasons)) + summands[:, period]
        its_own, the_others, evidence = sums[:, baselines.origins, np.arange(errors.shape[1])]
        return np.stack([its_own / np.maximum(the_others, 1e-300), evidence])

    factors, evidence = np.where(
        baselines.has_year, against_the_others(is_seasoned), against_the_others(is_scored & ~is_seasoned)
    )
    borrowed = _PRIOR_PERIODS / (_PRIOR_PERIODS + evidence)
    spreads = expected * (borrowed + (1 - borrowed) * factors) * (1 + _DOUBT * borrowed**2)
    spreads = np.maximum(np.where(baselines.has_past, spreads, if_new), 1e-6 * baselines.sizes)
    # The errors are of exact targets, which a young series' exact spread would give away.
    return 2 ** (np.round(np.log2(spreads) * _STEPS) / _STEPS)


def _growth(errors: np.ndarray, sizes: np.ndarray) -> float:
    """The power of the size that errors grow with: 0 for steady noise, ½ for counts, 1 for percentages."""
    if len(errors) < _SIZE_BANDS:
        return 1.0
    bands = np.array_split(np.argsort(sizes), _SIZE_BANDS)
    means = np.array([(sizes[band].mean(), errors[band].mean()) for band in bands])
    log_sizes, log_errors = np.log(means[means[:, 1] > 0]).T
    if len(log_sizes) < 2 or not np.ptp(log_sizes):
        return 1.0
    log_sizes -= log_sizes.mean()
    return float(np.clip(log_sizes @ log_errors / (log_sizes @ log_sizes), 0, 1))
