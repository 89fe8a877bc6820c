"""The objectives. Each has its link, loss, gradient, metric and constant guess, in NumPy.

Throughout, z is a network's last layer, (rows, outputs), and y is the encoded target, (rows, target_width).
A z of one row stands for every row. A row's loss is a mean over its targets, where a gap, NaN, counts as 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

from plainnet.model.activations import FUNCTIONS
from plainnet.support.errors import ensure, require
from plainnet.support.variants import Variant


class Objective(Variant):
    link: ClassVar[str] = "identity"  # among `FUNCTIONS`: the inverse link, from z to a prediction
    metric: ClassVar[str] = "mae"  # what `metrics` measures
    error: ClassVar[str] = "rmse"  # the score that ranks regressors, if the user has chosen this loss
    lowest: ClassVar[float | None] = None  # of the targets that it takes

    outputs: int

    @property
    def target_width(self) -> int:
        return self.outputs

    @property
    def degree(self) -> float:
        """Multiplying a target and its prediction by e multiplies the loss by e to this power."""
        return 2.0

    @property
    def constants(self) -> tuple[float, ...]:
        """Its parameters, as the fused engine's kernel takes them."""
        return ()

    @property
    def point(self) -> Objective:
        """The objective of the leading outputs, which make the point prediction."""
        return self

    @property
    def formulas(self) -> tuple[str, str]:
        """The loss and its gradient as `trace` prints them, in terms of the prediction ŷ."""
        raise NotImplementedError

    def predict(self, z: np.ndarray) -> np.ndarray:
        return FUNCTIONS[self.link](z)

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's loss."""
        raise NotImplementedError

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's ∂loss/∂z, shaped like z."""
        raise NotImplementedError

    def curvature(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's ∂²loss/∂z² = diag(d) − c·cᵀ, as d and c. For softmax c is d, and otherwise None."""
        raise NotImplementedError

    def metrics(self, z: np.ndarray, y: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        """Each row's metric. `units` are the user's units in one unit of each target."""
        errors = _known(np.abs(self.predict(z)[:, : self.target_width] - y), y)
        return (errors if units is None else errors * units).mean(axis=1)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        """The (outputs,) z that does best on its own. Every class counts as seen `prior` more times."""
        raise NotImplementedError

    def constant_loss(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        """The mean loss of the best constant guess."""
        guess = self.constant_guess(y.astype(np.float64), weights, prior=1e-9)
        return float(np.average(self.losses(guess[None], y), weights=weights))

    def ideal(self, y: np.ndarray) -> scipy.sparse.csr_array:
        """The perfect predictions, as a sparse matrix since there may be thousands of classes."""
        return scipy.sparse.csr_array(np.where(np.isnan(y), column_means(y, None), y).astype(np.float64))

    def check(self, y: np.ndarray) -> None:
        """Refuse targets that the loss is not defined for."""

    def _averaged(self, loss: str, gradient: str) -> tuple[str, str]:
        if self.outputs == 1:
            return loss, gradient
        return (
            f"mean of {loss}",
            f"{gradient if gradient.endswith(')') else f'({gradient})'} / {self.outputs}",
        )


def _known(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(gaps, 0.0, values) if (gaps := np.isnan(y)).any() else values


def column_means(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The weighted mean of each column's known values; 0 if it has none."""
    if not (gaps := np.isnan(y)).any():
        return np.average(y, axis=0, weights=weights)
    weights = np.ones(len(y)) if weights is None else weights
    return weights @ np.where(gaps, 0.0, y) / np.maximum(weights @ ~gaps, 1e-300)


def column_medians(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.nanquantile(y, 0.5, axis=0, weights=weights, method="inverted_cdf")


@dataclass(frozen=True)
class Separate(Objective):
    """One output for each target, whose loss depends on no other."""

    outputs: int = 1

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.each_loss(z, y).mean(axis=1)

    def each_loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(rows, targets)."""
        return _known(self._loss(z, y), y)

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _known(self._slope(z, y), y) / self.outputs

    def curvature(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, None]:
        return _known(self._bend(z, y), y) / self.outputs, None

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _slope(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _bend(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class SquaredError(Separate):
    kind = "squared_error"

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("(ŷ − y)²", "2(ŷ − y)")

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.square(z - y)

    def _slope(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * (z - y)

    def _bend(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.full(z.shape, 2.0)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        return column_means(y, weights)


class AbsoluteError(Separate):
    """Its best prediction is the median."""

    kind, error = "absolute_error", "mae"
    degree = property(lambda self: 1.0)

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("|ŷ − y|", "sign(ŷ − y)")

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(z - y)

    def _slope(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.sign(z - y)

    def _bend(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.zeros(z.shape)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        return column_medians(y, weights)


@dataclass(frozen=True)
class Huber(Separate):
    """Squared error up to `delta`, and linear beyond, so that no outlier pulls harder than that."""

    kind, error = "huber", "mae"
    degree = property(lambda self: 1.0)  # of the large errors, which are what it is for
    constants = property(lambda self: (self.delta,))

    delta: float = 0.5

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged(f"c(2(ŷ − y) − c), where c is ŷ − y held within ±{self.delta:.3g}", "2(c)")

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        held = (z - y).clip(-self.delta, self.delta)
        return held * (2 * (z - y) - held)

    def _slope(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * (z - y).clip(-self.delta, self.delta)

    def _bend(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2.0 * (np.abs(z - y) <= self.delta)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        guess = column_medians(y, weights)
        for _ in range(20):  # each is a step of gradient descent that cannot overshoot
            guess = guess + column_means((y - guess).clip(-self.delta, self.delta), weights)
        return guess


class _Deviance(Separate):
    """z is the log of the mean, and the target's variance grows as the mean to the `power`."""

    link, error, lowest = "exp", "deviance", 0.0
    degree = property(lambda self: 2 - self.power)
    constants = property(lambda self: (self.power,))

    power: float

    def _slope(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * (np.exp(z * (2 - self.power)) - y * np.exp(z * (1 - self.power)))

    def _bend(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        power = self.power
        return 2 * ((2 - power) * np.exp(z * (2 - power)) + (power - 1) * y * np.exp(z * (1 - power)))

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        return np.log(np.maximum(column_means(y, weights), 1e-30))

    def check(self, y: np.ndarray) -> None:
        require(
            not (y < 0).any(), f"The {self.kind} loss needs targets of at least 0, and y has negative ones."
        )


class Poisson(_Deviance):
    """For counts."""

    kind, power = "poisson", 1.0

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("2(y log(y / ŷ) − y + ŷ)", "2(ŷ − y)")

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * (scipy.special.xlogy(y, y) - y * z - y + np.exp(z))


class Gamma(_Deviance):
    """For positive amounts, where relative errors count."""

    kind, power = "gamma", 2.0

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("2(y / ŷ − 1 − log(y / ŷ))", "2(1 − y / ŷ)")

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        excess = np.log(y) - z
        return 2 * (np.expm1(excess) - excess)

    def check(self, y: np.ndarray) -> None:
        require(
            not (y <= 0).any(),
            "The gamma loss learns its target on a log scale, so y must be above 0. The tweedie loss "
            "takes zeros.",
        )


@dataclass(frozen=True)
class Tweedie(_Deviance):
    """For amounts that are often exactly 0, such as the cost of claims."""

    kind = "tweedie"

    power: float = 1.5

    def __post_init__(self) -> None:
        ensure(1 < self.power < 2, "Tweedie's power must lie between 1 and 2.")

    @property
    def formulas(self) -> tuple[str, str]:
        loss = f"2(y^(2−p) / ((1−p)(2−p)) − y ŷ^(1−p) / (1−p) + ŷ^(2−p) / (2−p)), where p is {self.power:g}"
        return self._averaged(loss, "2(ŷ^(2−p) − y ŷ^(1−p))")

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        one, two = 1 - self.power, 2 - self.power
        return 2 * (y**two / (one * two) - y * np.exp(z * one) / one + np.exp(z * two) / two)


@dataclass(frozen=True)
class Quantiles(Objective):
    """Squared error on the first output, plus the mean pinball loss of one more output for each level."""

    kind = "quantiles"
    levels: tuple[float, ...]

    def __post_init__(self) -> None:
        ensure(self.levels, "There are no quantiles.")

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return 1 + len(self.levels)

    @property
    def target_width(self) -> int:
        return 1

    @property
    def constants(self) -> tuple[float, ...]:
        return self.levels

    @property
    def point(self) -> Objective:
        return SquaredError()

    @property
    def formulas(self) -> tuple[str, str]:
        loss = "(ŷ₀ − y)² + mean of (ŷ − y)(1[ŷ > y] − q) over the quantiles q"
        return loss, f"2(ŷ₀ − y), then (1[ŷ > y] − q) / {len(self.levels)}"

    def linked(self, y: np.ndarray) -> np.ndarray:
        """The targets on the scale of the outputs."""
        return y

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.point.losses(z[:, :1], y) + ((z[:, 1:] - self.linked(y)) * self._slopes(z, y)).sum(axis=1)

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.hstack([self.point.gradient(z[:, :1], y), self._slopes(z, y)])

    def _slopes(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ((z[:, 1:] > self.linked(y)) - np.array(self.levels)) / len(self.levels)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        return np.append(self.point.constant_guess(y, weights), np.quantile(self.linked(y), self.levels))


class LogQuantiles(Quantiles):
    """For a target over orders of magnitude: the gamma deviance, and the pinball loss of its logarithm.

    A quantile of the logarithm is the logarithm of that quantile, so the link serves every output.
    """

    kind, link = "log_quantiles", "exp"

    @property
    def point(self) -> Objective:
        return Gamma()

    @property
    def formulas(self) -> tuple[str, str]:
        loss = "2(y / ŷ₀ − 1 − log(y / ŷ₀)) + mean of log(ŷ / y)(1[ŷ > y] − q) over the quantiles q"
        return loss, f"2(1 − y / ŷ₀), then (1[ŷ > y] − q) / {len(self.levels)}"

    def linked(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def check(self, y: np.ndarray) -> None:
        self.point.check(y)


class BinaryCrossEntropy(Separate):
    """One logit for each target of 0 and 1: a single one for two classes, or one for each label."""

    kind, link, metric = "binary_cross_entropy", "sigmoid", "accuracy"

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("−y log ŷ − (1 − y) log(1 − ŷ)", "ŷ − y")

    def _loss(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, np.where(y > 0.5, -z, z))

    def _slope(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.predict(z) - y

    def _bend(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        chances = self.predict(z)
        return chances * (1 - chances)

    def metrics(self, z: np.ndarray, y: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        return _known((z > 0) == (y > 0.5), y).mean(axis=1)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        shares = (column_means(y, weights) * len(y) + prior) / (len(y) + 2 * prior)
        return np.log(shares / np.maximum(1 - shares, 1e-15))


@dataclass(frozen=True)
class SoftmaxCrossEntropy(Objective):
    """One logit for each class. y holds the number of the true class."""

    kind, link, metric = "softmax_cross_entropy", "softmax", "accuracy"
    outputs: int

    @property
    def target_width(self) -> int:
        return 1

    @property
    def formulas(self) -> tuple[str, str]:
        return "−Σ y log ŷ", "ŷ − y"

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -np.take_along_axis(scipy.special.log_softmax(z, axis=1), y.astype(np.int64), axis=1)[:, 0]

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.predict(z) - (y == np.arange(self.outputs))

    def curvature(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = self.predict(z)
        return chances, chances

    def metrics(self, z: np.ndarray, y: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        return (z.argmax(axis=1) == y[:, 0]).astype(np.float64)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        counts = np.bincount(y[:, 0].astype(np.int64), weights, self.outputs) + prior
        return np.log(counts / counts.mean())

    def ideal(self, y: np.ndarray) -> scipy.sparse.csr_array:
        entries = np.ones(len(y)), y[:, 0].astype(np.int64), np.arange(len(y) + 1)
        return scipy.sparse.csr_array(entries, (len(y), self.outputs))

    def check(self, y: np.ndarray) -> None:
        ensure(((y >= 0) & (y < self.outputs)).all(), "A class index is out of range.")


def cross_entropy(classes: int) -> Objective:
    """The objective for one class a row. Two classes need only one logit."""
    return BinaryCrossEntropy() if classes == 2 else SoftmaxCrossEntropy(classes)


# What a regressor's `loss` may name.
LOSSES: dict[str, type[Separate]] = {
    each.kind: each for each in (SquaredError, AbsoluteError, Huber, Poisson, Gamma, Tweedie)
}
