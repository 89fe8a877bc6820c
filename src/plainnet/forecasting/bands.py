"""Quantiles around a median: the expected size of each error, times the shape that errors have."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, stdtrit

from plainnet.forecasting.panel import Windows
from plainnet.forecasting.weights import Trial
from plainnet.support.errors import ensure

# The levels at which the shape is kept, from 0.0003 to 0.9997, with 0.5 in the middle.
LEVELS = expit(np.linspace(-8, 8, 161))

# Before any evidence: an error is about the usual change, and grows with the fourth root of the step.
# The terms are those of `_terms`.
_PRIOR = np.array([-0.2, 0.25, 0.0, 0.0, 0.0, 0.0, 0.0])
_PRIOR_STRENGTH = np.array([2.0, 20.0, 20.0, 20.0, 20.0, 20.0, 20.0])
_BOUNDS = [(None, None), (0.0, 1.5), (0.0, 1.5), (0.0, 1.0), (0.0, 1.0), (0.0, 1.0), (0.0, 3.0)]
_PRIOR_SHAPE = stdtrit(4, LEVELS)  # Student's t with 4 degrees of freedom, whose mean size is 1
_PRIOR_ERRORS = 8  # that the prior shape counts as
_LARGEST_SIZE = 20  # times the mean: a larger error would set the spread alone


@dataclass(frozen=True)
class Bands:
    coefficients: np.ndarray  # of the logarithm of the spread, in the window's scale
    shape: np.ndarray  # at each of `LEVELS`: the quantile of an error over its spread. It is 0 at 0.5

    def __post_init__(self) -> None:
        ensure(
            self.coefficients.shape == _PRIOR.shape
            and self.shape.shape == LEVELS.shape
            and np.isfinite(self.coefficients).all()
            and (np.diff(self.shape) >= 0).all(),
            "The bands are inconsistent.",
        )

    @classmethod
    def fit(cls, trial: Trial, medians: np.ndarray, means: np.ndarray, doubts: np.ndarray) -> "Bands":
        """From the combined forecasts for the trial's windows. The arguments are as for `spreads`."""
        windows, is_known = trial.windows, trial.is_known
        if not len(windows):
            return cls(_PRIOR, _PRIOR_SHAPE)
        errors = ((windows.outcomes - medians) / windows.scales[:, None])[is_known]
        terms = _terms(windows, means, doubts)[is_known]
        coefficients = _fit_spread(terms, np.abs(errors), trial.value_weights, trial.evidence)
        standard = errors / np.exp(terms @ coefficients)
        return cls(coefficients, _fit_shape(standard, trial.value_weights, trial.evidence))

    def spreads(self, windows: Windows, means: np.ndarray, doubts: np.ndarray) -> np.ndarray:
        """(windows, horizon): the expected size of each error.

        `means` are the forecasts, and `doubts`, (windows,), how far the candidates are from each other.
        """
        return windows.scales[:, None] * np.exp(_terms(windows, means, doubts) @ self.coefficients)

    def quantile(self, level: float, medians: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        return medians + spreads * np.interp(logit(level), logit(LEVELS), self.shape)


def _terms(windows: Windows, means: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """(windows, horizon, terms): what the logarithm of an error's size is linear in. Each makes it larger."""
    scales = np.where(windows.scales > 0, windows.scales, 1.0)[:, None]
    steps_ahead = windows.steps_since_value()[:, None] + np.arange(1, windows.panel.horizon + 1)
    recent = windows.recent(max(windows.panel.season, windows.panel.horizon, 4))
    usual_size = np.abs(recent).mean(axis=1, keepdims=True)
    changes = windows.recent_changes() / scales
    terms = [
        1.0,
        np.log(steps_ahead),
        np.log((np.abs(means) + scales / 10) / (usual_size + scales / 10)),  # a promotion, or a high season
        np.log(doubts[:, None] / scales + 0.05) + 1,
        np.log(changes[:, :1] + 0.1),
        np.log(changes[:, 1:] + 0.1),
        1 / np.sqrt(windows.lengths[:, None]),  # a young series' scale is itself in doubt
    ]
    return np.stack(np.broadcast_arrays(*terms), axis=-1)


def _fit_spread(terms: np.ndarray, sizes: np.ndarray, weights: np.ndarray, evidence: float) -> np.ndarray:
    """The coefficients under which the errors are likeliest, if their sizes are exponential."""
    sizes = np.minimum(sizes, _LARGEST_SIZE * (weights @ sizes))

    def cost(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logs, offsets = terms @ coefficients, coefficients - _PRIOR
        ratios = sizes * np.exp(-logs.clip(-50, 50))
        value = evidence * weights @ (logs + ratios) + _PRIOR_STRENGTH @ offsets**2 / 2
        return value, evidence * (weights * (1 - ratios)) @ terms + _PRIOR_STRENGTH * offsets

    return minimize(cost, _PRIOR, jac=True, method="L-BFGS-B", bounds=_BOUNDS).x


def _fit_shape(errors: np.ndarray, weights: np.ndarray, evidence: float) -> np.ndarray:
    """The quantiles of the standardised errors, drawn towards the prior's if they are few."""

    def quantiles(values: np.ndarray, levels: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
        return np.quantile(values, levels, weights=weights, method="inverted_cdf")

    # The held-out periods were too high or too low for all series at once. The next may be either.
    bias = quantiles(errors, 0.5, weights)
    seen = quantiles(np.append(errors, errors - 2 * bias), LEVELS, np.tile(weights, 2))
    seen -= seen[len(LEVELS) // 2]
    # A level in the tail needs more errors than one in the middle.
    in_tail = evidence * 4 * LEVELS * (1 - LEVELS)
    trust = in_tail / (in_tail + _PRIOR_ERRORS / 4)
    shape = trust * seen + (1 - trust) * _PRIOR_SHAPE
    shape[len(LEVELS) // 2] = 0.0
    return np.sort(shape)
