"""Scores with 95% intervals, which cover the luck of the rows that were scored.

A unit is a group or, with no groups, a row. Units are taken as independent. A unit's pull on a score is the
sum of its rows' slopes times their weights, and the score's variance is the sum of the pulls' squares. This
is the infinitesimal jackknife, which the bootstrap approaches, at the cost of one pass and no random draw.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from plainnet.evaluation.metrics import ERROR_NAMES, Answers, Scorer, Scores

_CONFIDENCE = 0.95
_NORMAL_MULTIPLE = float(ndtri((1 + _CONFIDENCE) / 2))
_MOST_LOG_MARGIN = 50  # so that no end overflows
_ROUNDING = 1e-9  # a share that is this near to 0 or 1 is at that end


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None = None
    high: float | None = None
    # Their squares add up to the variance. Those of two models on the same rows can be subtracted.
    pulls: np.ndarray | None = None
    multiple: float = 0.0  # of the standard error, from the value to an end

    @classmethod
    def around(cls, value: float, pulls: np.ndarray, multiple: float) -> "Estimate":
        """With ends that lean, as a bootstrap's do, towards the side on which a few units pull hard.

        Otherwise one huge error would widen the interval both ways, and hide that its model is the worse.
        """
        error = float(np.linalg.norm(pulls))
        scaled = pulls / (error or 1.0)
        skewness = float(np.square(scaled) @ scaled)
        middle = value + error * skewness * (_NORMAL_MULTIPLE**2 - 1) / 6  # Cornish and Fisher's first term
        return cls(value, middle - multiple * error, middle + multiple * error, pulls, multiple)

    def minus(self, other: "Estimate") -> "Estimate":
        """The paired difference, in which whatever is hard for both models cancels."""
        if self.value is None or other.value is None:
            return Estimate(None)
        if self.pulls is None or other.pulls is None:
            return Estimate(self.value - other.value)
        return Estimate.around(self.value - other.value, self.pulls - other.pulls, self.multiple)


class Units:
    """The independent units among some rows."""

    def __init__(self, weights: np.ndarray, groups: np.ndarray | None) -> None:
        """`groups` has a number for each row, or is None if each row stands alone."""
        self.of_row = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.count = int(np.count_nonzero(self.sums(weights)))
        freedom = max(self.effective_count(weights) - 1, 1)
        # Student's t, and the usual correction of a variance that is measured around its own mean.
        self.multiple = float(stdtrit(freedom, (1 + _CONFIDENCE) / 2) * np.sqrt((freedom + 1) / freedom))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(units,), from (rows,)."""
        return values if self.of_row is None else np.bincount(self.of_row, values)

    def effective_count(self, weights: np.ndarray) -> float:
        """The number of equally heavy units that would say as much (Kish's)."""
        sums = self.sums(weights)
        return float(1 / np.square(sums / sums.sum()).sum()) if sums.any() else 0.0


def estimate_scores(answers: Answers, units: Units, exact: Scores | None = None) -> dict[str, Estimate]:
    """Each of the scorer's metrics. A single unit shows no spread, so only its shares have intervals.

    If the answers are for a sample, `exact` has the scores of all the rows, and the intervals go round those.
    """
    scorer = Scorer.of(answers.target)
    scorer.add(answers)
    estimates = {name: Estimate(value) for name, value in (scorer.scores() | (exact or {})).items()}
    for name, slopes in scorer.slopes().items():
        value, pulls = estimates[name].value, units.sums(slopes * answers.weights)
        assert value is not None
        if units.count > 1:
            low, high = _ends(name, value, float(np.linalg.norm(pulls)), units, scorer)
            estimates[name] = Estimate(value, low, high, pulls, units.multiple)
        elif name not in (*ERROR_NAMES, "bias", "r2"):
            estimates[name] = Estimate(value, *_ends(name, value, 0.0, units, scorer))
    return estimates


def _ends(metric: str, value: float, error: float, units: Units, scorer: Scorer) -> tuple[float, float]:
    """The interval for this standard error, which keeps within the values that the metric can take."""
    margin = units.multiple * error
    if metric == "bias":
        return value - margin, value + margin
    if metric in ERROR_NAMES:
        return _in_proportion(value, margin)
    if metric == "r2":
        least_unexplained, most_unexplained = _in_proportion(1 - value, margin)
        return 1 - most_unexplained, 1 - least_unexplained
    if metric == "gini":
        low, high = _ends("auc", (value + 1) / 2, error / 2, units, scorer)
        return 2 * low - 1, 2 * high - 1
    # Every other metric is a share. Where all rows agree they show no spread, and only their count can tell.
    if _ROUNDING < value < 1 - _ROUNDING and error > _ROUNDING:
        return _wilson(value, value * (1 - value) / error**2, units.multiple)
    return _wilson(value, max(units.effective_count(scorer.counted(metric)), 1), _NORMAL_MULTIPLE)


def _in_proportion(error: float, margin: float) -> tuple[float, float]:
    """An interval for the logarithm, since an error is never negative and has a long upper tail."""
    factor = float(np.exp(min(margin / error, _MOST_LOG_MARGIN))) if error > 0 else 1.0
    return error / factor, error * factor


def _wilson(share: float, trials: float, multiple: float) -> tuple[float, float]:
    prior = multiple**2 / trials
    middle = (share + prior / 2) / (1 + prior)
    margin = float(np.sqrt(prior * max(share * (1 - share), 0) + prior**2 / 4)) / (1 + prior)
    return min(max(middle - margin, 0.0), share), max(min(middle + margin, 1.0), share)
