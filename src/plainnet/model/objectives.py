"""The objectives. Each has its link, loss, gradient, metric and constant guess, in NumPy.

Throughout, z is a network's last layer, (rows, outputs), and y is the encoded target, (rows, target_width).
A z of one row stands for every row. A row's loss is a mean over its targets.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from plainnet.model.activations import FUNCTIONS
from plainnet.support.errors import require
from plainnet.support.variants import Variant


class Objective(Variant):
    link: ClassVar[str] = "identity"  # among `FUNCTIONS`: the inverse link, from z to a prediction
    metric: ClassVar[str] = "mae"  # what `metrics` measures
    outputs: int

    @property
    def target_width(self) -> int:
        return self.outputs

    @property
    def constants(self) -> tuple[float, ...]:
        """Its parameters, as the fused engine's kernel takes them."""
        return ()

    @property
    def point(self) -> "Objective":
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
        """Each row's ∂²loss/∂z², which is diag(d) − c·cᵀ, as d and c. Only Newton's method needs it."""
        raise NotImplementedError

    def metrics(self, z: np.ndarray, y: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        """Each row's metric. `units` are the user's units in one unit of each target."""
        errors = np.abs(self.predict(z)[:, : self.target_width] - y)
        return (errors if units is None else errors * units).mean(axis=1)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        """The (outputs,) z that does best on its own. Every class counts as seen `prior` more times."""
        raise NotImplementedError

    def constant_loss(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        """The mean loss of the best constant guess."""
        guess = self.constant_guess(y.astype(np.float64), weights, prior=1e-9)
        return float(np.average(self.losses(guess[None], y), weights=weights))

    def ideal(self, y: np.ndarray) -> csr_array:
        """The perfect predictions, as a sparse matrix since there may be thousands of classes."""
        return csr_array(y.astype(np.float64))

    def check(self, y: np.ndarray) -> None:
        """Refuse targets that the loss is not defined for."""

    def _averaged(self, loss: str, gradient: str) -> tuple[str, str]:
        if self.outputs == 1:
            return loss, gradient
        return (
            f"mean of {loss}",
            f"{gradient if gradient.endswith(')') else f'({gradient})'} / {self.outputs}",
        )


@dataclass(frozen=True)
class SquaredError(Objective):
    kind = "squared_error"
    outputs: int = 1

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("(ŷ − y)²", "2(ŷ − y)")

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.square(z - y).mean(axis=1)

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (z - y) * (2 / self.outputs)

    def curvature(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, None]:
        return np.full(z.shape, 2 / self.outputs), None

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        return np.average(y, axis=0, weights=weights)


@dataclass(frozen=True)
class Gamma(Objective):
    """The gamma deviance, for positive targets: z is the log of the mean, and relative errors count."""

    kind, link = "gamma", "exp"
    outputs: int = 1

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("2(y / ŷ − 1 − log(y / ŷ))", "2(1 − y / ŷ)")

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        excess = np.log(y) - z
        return 2 * (np.expm1(excess) - excess).mean(axis=1)

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (1 - y * np.exp(-z)) * (2 / self.outputs)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        return np.log(np.average(y, axis=0, weights=weights))

    def check(self, y: np.ndarray) -> None:
        require((y > 0).all(), "This model learns its target on a log scale, so y must be above 0.")


@dataclass(frozen=True)
class Quantiles(Objective):
    """Squared error on the first output, plus the mean pinball loss of one more output for each level."""

    kind = "quantiles"
    levels: tuple[float, ...]

    def __post_init__(self) -> None:
        require(self.levels, "There are no quantiles.")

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

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.point.losses(z[:, :1], y) + ((z[:, 1:] - y) * self._slopes(z, y)).sum(axis=1)

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.hstack([self.point.gradient(z[:, :1], y), self._slopes(z, y)])

    def _slopes(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ((z[:, 1:] > y) - np.array(self.levels)) / len(self.levels)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        return np.concatenate([self.point.constant_guess(y, weights), np.quantile(y, self.levels)])


@dataclass(frozen=True)
class BinaryCrossEntropy(Objective):
    """One logit for each target of 0 and 1: a single one for two classes, or one for each label."""

    kind, link, metric = "binary_cross_entropy", "sigmoid", "accuracy"
    outputs: int = 1

    @property
    def formulas(self) -> tuple[str, str]:
        return self._averaged("−y log ŷ − (1 − y) log(1 − ŷ)", "ŷ − y")

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, (1 - 2 * y) * z).mean(axis=1)

    def gradient(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (self.predict(z) - y) / self.outputs

    def curvature(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, None]:
        chances = self.predict(z)
        return chances * (1 - chances) / self.outputs, None

    def metrics(self, z: np.ndarray, y: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        return ((z > 0) == (y > 0.5)).mean(axis=1)

    def constant_guess(self, y: np.ndarray, weights: np.ndarray | None, prior: float = 0.5) -> np.ndarray:
        shares = (np.average(y, axis=0, weights=weights) * len(y) + prior) / (len(y) + 2 * prior)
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
        return -np.take_along_axis(log_softmax(z, axis=1), y.astype(np.int64), axis=1)[:, 0]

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

    def ideal(self, y: np.ndarray) -> csr_array:
        entries = np.ones(len(y)), y[:, 0].astype(np.int64), np.arange(len(y) + 1)
        return csr_array(entries, (len(y), self.outputs))

    def check(self, y: np.ndarray) -> None:
        require(((y >= 0) & (y < self.outputs)).all(), "A class index is out of range.")


def cross_entropy(classes: int) -> Objective:
    """The objective for one class a row. Two classes need only one logit."""
    return BinaryCrossEntropy() if classes == 2 else SoftmaxCrossEntropy(classes)
