"""Which of a linear model's tests hold their level, how to correct the others, and which to withhold."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc, fdtri, stdtr, stdtrit

from plainnet.model.record import Remark
from plainnet.training.linear.inference import Covariance
from plainnet.training.linear.information import Information, Inverse

# The usual test stands if, at the 5% level, it would reject a share of noise between these.
_LEVEL, _LOWEST_RATE, _HIGHEST_RATE = 0.05, 0.03, 0.0625
_LEAST_FREEDOM, _LEAST_BIAS = 3.5, 0.3  # of a variance that can be corrected
_LEAST_CLUSTER_FREEDOM = 4.5  # more, since the bias of a clustered variance is known only roughly
# A penalty may take this share of a variance, and move a coefficient by these shares of it or of its error.
_MOST_VARIANCE_LOST, _MOST_SHIFT, _MOST_SHIFT_IN_ERRORS = 0.15, 0.2, 0.25
_ENDLESS = 1e9  # degrees of freedom, with which F is as good as χ²


@dataclass(frozen=True)
class Tests:
    """Each coefficient's. The arrays are flat, as in `Information`."""

    errors: np.ndarray  # NaN where there is no test
    freedom: np.ndarray  # of Student's t; infinite for a normal test
    withheld: np.ndarray  # bool: the data determine the coefficient, but its test would not be valid
    remarks: tuple[Remark, ...] = ()

    def without(self, invalid: np.ndarray, reason: Remark) -> "Tests":
        """With those that are `invalid` withheld."""
        invalid = invalid & ~np.isnan(self.errors)
        if not invalid.any():
            return self
        errors = np.where(invalid, np.nan, self.errors)
        return Tests(errors, self.freedom, self.withheld | invalid, (*self.remarks, reason))

    def corrected(self, covariance: Covariance) -> "Tests":
        """Where the usual test would miss its level: with an unbiased variance, and its own freedom."""
        bias, freedom = covariance.bias.clip(_LEAST_BIAS), covariance.freedom.clip(1)
        rates = 2 * stdtr(freedom, stdtrit(self.freedom, _LEVEL / 2) * np.sqrt(bias))
        misses = _misses_level(rates) & ~np.isnan(self.errors)
        if not misses.any():
            return self
        return replace(
            self,
            errors=np.where(misses, self.errors / np.sqrt(bias), self.errors),
            freedom=np.where(misses, freedom, self.freedom),
            remarks=(*self.remarks, "corrected"),
        )


def rests_on_too_few(covariance: Covariance, is_clustered: bool) -> np.ndarray:
    """(size,) bool: so few rows or clusters decide the coefficient that they cannot show its variance."""
    least = _LEAST_CLUSTER_FREEDOM if is_clustered else _LEAST_FREEDOM
    return (covariance.freedom < least) | (covariance.bias < _LEAST_BIAS)


def is_shrunk(theta: np.ndarray, errors: np.ndarray, free: np.ndarray, free_errors: np.ndarray) -> np.ndarray:
    """Whether a penalty spoils each test. `free` and its errors are without it; NaN if undetermined."""
    keeps_variance = errors >= np.sqrt(1 - _MOST_VARIANCE_LOST) * free_errors
    stays = np.abs(theta - free) <= np.maximum(_MOST_SHIFT * np.abs(free), _MOST_SHIFT_IN_ERRORS * errors)
    return ~(keeps_variance & stays)


def shrunk_coefficients(information: Information, errors: np.ndarray) -> np.ndarray:
    """`is_shrunk`, against one step of Newton's method towards the optimum without a penalty."""
    free, readings, theta = (
        Inverse.of(information.hessian),
        information.readings,
        information.scaled.T.ravel(),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        widening = information.errors(free.matrix) / information.errors(information.inverse.matrix)
    free_errors = np.where(free.leaves_open(readings), np.nan, errors * widening)
    free_theta = theta + free.matrix @ (information.penalty * theta)
    return is_shrunk(readings @ theta, errors, readings @ free_theta, free_errors)


def wald_p(wald: float, slopes: float, usual_freedom: float, bias: np.ndarray, freedom: np.ndarray) -> float:
    """The p-value of Wald's χ² for some `slopes`, whose variances have this `bias` and `freedom`. Or NaN.

    An estimated covariance makes the statistic Hotelling's T², whose tail is far longer than χ²'s when the
    slopes are many for the rows or clusters.
    """
    usual_freedom = min(usual_freedom, _ENDLESS)
    pooled = 1 / np.mean(1 / freedom.clip(1, _ENDLESS))
    left = pooled - slopes + 1
    if left < max(_LEAST_FREEDOM, slopes):
        return np.nan
    to_f = float(np.mean(bias)) * left / (pooled * slopes)
    critical = slopes * fdtri(slopes, usual_freedom, 1 - _LEVEL)
    if _misses_level(fdtrc(slopes, left, critical * to_f)):
        return float(fdtrc(slopes, left, wald * to_f))
    return float(fdtrc(slopes, usual_freedom, wald / slopes))


def _misses_level(rates: np.ndarray) -> np.ndarray:
    return (rates < _LOWEST_RATE) | (rates > _HIGHEST_RATE)
