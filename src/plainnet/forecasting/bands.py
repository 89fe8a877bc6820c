"""Quantiles around a median: the expected size of each error, times the shape that errors have."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, stdtrit

from plainnet.forecasting.panel import Windows
from plainnet.forecasting.weights import Trial
from plainnet.support.errors import ensure

# The levels at which the shape is kept, from 0.0003 to 0.9997, with 0.5 in the middle.
LEVELS = expit(np.linspace(-8, 8, 161))

# Before any evidence: about what the public sets show. An error grows with the fourth root of the step.
# The terms are those of `_terms`.
_PRIOR = np.array([-0.4, 0.25, 0.3, 0.3, 0.1, 0.15, 0.0])
_PRIOR_STRENGTH = np.array([2.0, 20.0, 20.0, 20.0, 20.0, 20.0, 20.0])
_BOUNDS = [(None, None), (0.0, 1.5), (0.0, 1.5), (0.0, 1.0), (0.0, 1.0), (0.0, 1.0), (0.0, 3.0)]
_PRIOR_SHAPE = stdtrit(4, LEVELS)  # Student's t with 4 degrees of freedom, whose mean size is 1
_PRIOR_ERRORS = 2  # in each tail, that the prior shape counts as
_MOST_RISE = 2  # of a series' scale over the held-out steps
_FEWEST_SERIES, _STANDARD_ERRORS = 10, 3  # that show a mean to fall short
_LARGEST_SIZE = 20  # times the mean: a larger error would set the spread, or the mean, alone

# Errors have another shape near 0, where most values are 0, than far from it. So there is a shape for medians
# of each of these sizes, in spreads, and one between two sizes gets a blend of theirs.
_SIZES = np.log([0.1, 0.7, 2.5, 10.0])


@dataclass(frozen=True)
class Distribution:
    """Of some forecast values. Each array has one entry for each."""

    medians: np.ndarray
    spreads: np.ndarray  # the expected size of an error

    def take(self, cells: Any) -> "Distribution":
        return Distribution(self.medians[cells], self.spreads[cells])

    @cached_property
    def log_sizes(self) -> np.ndarray:
        return np.log(np.abs(self.medians) / np.where(self.spreads > 0, self.spreads, np.inf) + 1e-9)

    def shifted(self, by_size: np.ndarray) -> np.ndarray:
        """The medians plus so many spreads, which are given for each of the sizes."""
        return self.medians + self.spreads * np.interp(self.log_sizes, _SIZES, by_size)


@dataclass(frozen=True)
class Bands:
    coefficients: np.ndarray  # of the logarithm of the spread, in the window's scale
    shapes: np.ndarray  # (sizes, levels): the quantiles of an error over its spread. They are 0 at 0.5
    skews: np.ndarray  # (sizes,): the spreads by which the candidates' means fall short

    def __post_init__(self) -> None:
        ensure(
            self.coefficients.shape == _PRIOR.shape
            and self.shapes.shape == (len(_SIZES), len(LEVELS))
            and self.skews.shape == _SIZES.shape
            and all(np.isfinite(values).all() for values in (self.coefficients, self.shapes, self.skews))
            and (np.diff(self.shapes) >= 0).all(),
            "The bands are inconsistent.",
        )

    @classmethod
    def fit(cls, trial: Trial, medians: np.ndarray, levels: np.ndarray, doubts: np.ndarray) -> "Bands":
        """From the combined forecasts for the trial's windows. The arguments are as for `around`."""
        windows, is_known, weights = trial.windows, trial.is_known, trial.value_weights
        bands = cls(_PRIOR, np.tile(_PRIOR_SHAPE, (len(_SIZES), 1)), np.zeros(len(_SIZES)))
        if not len(windows):
            return bands
        # A jump in the held-out steps has raised the series' scale since, and must not count twice.
        latest = windows.panel.windows(windows.series, windows.panel.lengths[windows.series]).scales
        shrinking = np.minimum(1, _MOST_RISE * windows.scales / np.maximum(latest, windows.scales))[:, None]
        errors = ((windows.outcomes - medians) * shrinking)[is_known]
        scales = np.broadcast_to(windows.scales[:, None], is_known.shape)[is_known]
        terms = _terms(windows, levels, doubts)[is_known]
        coefficients = _fit_spread(terms, np.abs(errors) / scales, weights, trial.evidence)
        held_out = (
            replace(bands, coefficients=coefficients).around(windows, medians, levels, doubts).take(is_known)
        )
        standard = errors / held_out.spreads
        shortfalls = ((windows.outcomes - levels) * shrinking)[is_known] / held_out.spreads
        series = np.broadcast_to(windows.series[:, None], is_known.shape)[is_known]
        of_all = _fit_shape(standard, weights, trial.evidence, _PRIOR_SHAPE)
        shapes, skews = np.tile(of_all, (len(_SIZES), 1)), np.zeros(len(_SIZES))
        for size, nearness in enumerate(np.eye(len(_SIZES))):
            near = weights * np.interp(held_out.log_sizes, _SIZES, nearness)
            if near.any():
                shapes[size] = _fit_shape(standard, near, trial.evidence * near.sum(), of_all)
                skews[size] = _fit_skew(shortfalls - _quantiles(standard, 0.5, near), near, series)
        return cls(coefficients, shapes, skews)

    def around(
        self, windows: Windows, medians: np.ndarray, levels: np.ndarray, doubts: np.ndarray
    ) -> Distribution:
        """The (windows, horizon) medians, with the expected size of their errors.

        `levels` are the candidates' own means, and `doubts` how far they are from each other.
        """
        spreads = windows.scales[:, None] * np.exp(_terms(windows, levels, doubts) @ self.coefficients)
        return Distribution(medians, spreads)

    def quantile(self, level: float, values: Distribution) -> np.ndarray:
        return values.shifted(
            np.array([np.interp(logit(level), logit(LEVELS), shape) for shape in self.shapes])
        )

    def surprises(self, values: Distribution) -> np.ndarray:
        """What to add to the candidates' means, which miss the rare jumps that no history foretells."""
        return values.shifted(self.skews) - values.medians


def _terms(windows: Windows, levels: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """(windows, horizon, terms): what the logarithm of an error's size is linear in. Each makes it larger."""
    scales = np.where(windows.scales > 0, windows.scales, 1.0)[:, None]
    steps_ahead = windows.steps_since_value()[:, None] + np.arange(1, windows.panel.horizon + 1)
    recent = windows.recent(max(windows.panel.season, windows.panel.horizon, 4))
    usual_size = np.abs(recent).mean(axis=1, keepdims=True)
    changes = windows.recent_changes() / scales
    terms = [
        1.0,
        np.log(steps_ahead),
        np.log((np.abs(levels) + scales / 10) / (usual_size + scales / 10)),  # a promotion, or a high season
        np.log(doubts / scales + 0.05) + 1,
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


def _quantiles(values: np.ndarray, levels: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def _fit_shape(errors: np.ndarray, weights: np.ndarray, evidence: float, prior: np.ndarray) -> np.ndarray:
    """The standardised errors' quantiles, drawn towards the `prior` ones if the errors are few."""
    # The held-out periods were too high or too low for all series at once. The next may be either.
    bias = _quantiles(errors, 0.5, weights)
    seen = _quantiles(np.append(errors, errors - 2 * bias), LEVELS, np.tile(weights, 2))
    seen -= seen[len(LEVELS) // 2]
    # A level in the tail needs more errors than one in the middle.
    in_tail = evidence * 4 * LEVELS * (1 - LEVELS)
    trust = in_tail / (in_tail + _PRIOR_ERRORS)
    shape = trust * seen + (1 - trust) * prior
    shape[len(LEVELS) // 2] = 0.0
    return np.sort(shape)


def _fit_skew(shortfalls: np.ndarray, weights: np.ndarray, series: np.ndarray) -> float:
    """Half of their mean, as far as many series agree on it. One series' jump says nothing of the others."""
    shortfalls, weights = shortfalls.clip(-_LARGEST_SIZE, _LARGEST_SIZE), weights / weights.sum()
    mean, shares = weights @ shortfalls, np.bincount(series, weights)
    if 1 / np.square(shares).sum() < _FEWEST_SERIES or not mean:
        return 0.0
    variance = np.square(np.bincount(series, weights * (shortfalls - mean))).sum()
    return float(mean / 2 * max(0, 1 - _STANDARD_ERRORS**2 * variance / mean**2))
