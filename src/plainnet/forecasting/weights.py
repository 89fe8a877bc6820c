"""Weighing the candidates by their errors on held-out windows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from plainnet.forecasting.panel import Windows

_NEAR_TIE = 0.25  # an error that is higher than the best by this share divides a prior share by e
_EVIDENCE_TO_DISMISS = 10  # with so few separate errors, only half of that is done
_PRIOR_STRENGTH = 60.0  # in log likelihood: how hard the weights are drawn to their prior shares
_LEAST_WEIGHT = 0.02  # a candidate with less would only cost time
_MOST_EVIDENCE = 300  # separate errors. However many series there are, they have all met the same few periods
_FARTHEST_ERROR = 10  # scales: a window whose errors are larger counts as if they were this large


@dataclass(frozen=True, eq=False)
class Trial:
    """The candidates' forecasts for held-out windows."""

    windows: Windows
    forecasts: np.ndarray  # (candidates, windows, horizon)

    @cached_property
    def is_known(self) -> np.ndarray:
        """(windows, horizon): a mask of the steps that have an outcome."""
        return ~np.isnan(self.windows.outcomes)

    @cached_property
    def value_weights(self) -> np.ndarray:
        """(known values,), adding up to 1. Few windows reach the last steps, so those count for more each."""
        counts = self.is_known.sum(axis=0)
        by_step = 1 / np.maximum(counts, counts.max(initial=1) / 4)
        weights = np.broadcast_to(by_step, self.is_known.shape)[self.is_known]
        return weights / max(weights.sum(), 1e-300)

    @cached_property
    def evidence(self) -> float:
        """About how many separate errors it holds. Windows overlap, and a window's errors go together."""
        points = len(np.unique(self.windows.ahead[self.is_known]))
        separate = points / self.windows.panel.horizon**0.5
        return separate * _MOST_EVIDENCE / (separate + _MOST_EVIDENCE)

    @cached_property
    def scaled_errors(self) -> np.ndarray:
        """(candidates, known values): forecast less outcome, in each window's scale."""
        errors = np.where(self.is_known, self.forecasts - self.windows.outcomes, 0.0)
        typical = np.median(np.abs(errors).sum(axis=2), axis=0) / self.is_known.sum(axis=1)
        scales = np.maximum(self.windows.scales, typical / _FARTHEST_ERROR)
        return (errors / scales[:, None])[:, self.is_known]

    @cached_property
    def losses(self) -> np.ndarray:
        """(candidates,): the mean absolute scaled error."""
        return np.abs(self.scaled_errors) @ self.value_weights


def weigh(trial: Trial, prior: np.ndarray, power: int) -> np.ndarray:
    """(candidates,) weights that minimise the mean error to the `power`: 1 for a median, and 2 for a mean.

    They are drawn towards the `prior` shares, the more so the fewer the held-out values. Those shares first
    fall for a candidate that is clearly worse than the best, so only near ties are kept level. A share of 0
    gets no weight.
    """
    if not len(trial.windows):
        return prior / prior.sum()
    rivals = np.flatnonzero(prior)
    losses = trial.losses[rivals] + 1e-9
    clarity = trial.evidence / (trial.evidence + _EVIDENCE_TO_DISMISS)
    shares = softmax(np.log(prior[rivals]) - clarity * (losses / losses.min() - 1) / _NEAR_TIE)
    errors, value_weights = trial.scaled_errors[rivals], trial.value_weights

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, as if the errors were Laplace's or normal, and its gradient."""
        weights = softmax(logits)
        mixed = weights @ errors
        loss = value_weights @ np.abs(mixed) ** power + 1e-12
        slopes = errors @ (value_weights * np.sign(mixed) * np.abs(mixed) ** (power - 1)) / loss
        value = trial.evidence * np.log(loss) / power - _PRIOR_STRENGTH * shares @ log_softmax(logits)
        of_errors = trial.evidence * weights * (slopes - weights @ slopes)
        return value, of_errors - _PRIOR_STRENGTH * (shares - weights)

    best = minimize(cost, np.log(shares + 1e-9), jac=True, method="L-BFGS-B", options={"maxiter": 60})
    weights = np.zeros(len(prior))
    weights[rivals] = softmax(best.x)
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()
