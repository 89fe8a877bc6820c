"""The target: the user's values to what an objective takes, and a last layer back to the user's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar, cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.model.objectives import (
    BinaryCrossEntropy,
    Gamma,
    Objective,
    Quantiles,
    SquaredError,
    cross_entropy,
)
from plainnet.support.errors import InputError, require, warn
from plainnet.support.variants import Variant
from plainnet.support.wording import listed, option

MAX_CLASSES = 10_000
SMALLEST_PROBABILITY = 1e-15

_FEWEST_FOR_A_LOG_SCALE = 50
_WIDE_RANGE = 100  # the 95th percentile over the 5th
_HEAVY_TAIL = 1.5  # the standard deviation over the interquartile range: twice a normal distribution's

Label = str | bool | int | float


class Target(Variant):
    """Its `kind` is the task's name. "Truth" is y as scores take it, and "predicted" what `decode` gives."""

    is_regression: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False
    is_multiclass: ClassVar[bool] = False
    is_multilabel: ClassVar[bool] = False
    error: ClassVar[str] = "log_loss"  # the score that ranks models, made from `row_losses`

    names: tuple[str, ...]  # of y's columns; empty if they had none
    width: int  # of y
    objective: Objective
    labels: tuple[Label, ...] = ()  # in order; for several labels a row, their columns
    center: np.ndarray | None = None  # (width,) float64: the network learns (y − center) / scale
    scale: np.ndarray | None = None
    is_vector: bool = False  # y was 1-D, so predictions are

    @property
    def one_class_a_row(self) -> bool:
        return self.is_binary or self.is_multiclass

    @property
    def outputs(self) -> int:
        """Units of the last layer that make the point prediction."""
        return self.objective.point.outputs

    @cached_property
    def classes(self) -> np.ndarray:
        return np.array(self.labels, int)

    @property
    def output_names(self) -> list[str]:
        """A name for each column of the predicted values."""
        return list(self.names) or (["y"] if self.width == 1 else [f"y{k}" for k in range(self.width)])

    def truth(self, y: np.ndarray) -> np.ndarray:
        """(rows, width) float64 or, for one class a row, (rows,) class numbers."""
        require(y.size == len(y) * self.width, f"y must have {self.width} column(s), as it had in training.")
        return y.reshape(len(y), self.width).astype(np.float64, copy=False)

    def encode(self, y: np.ndarray) -> np.ndarray:
        """(rows, width) float64, as the objective takes it."""
        return self.truth(y) if self.center is None else (self.truth(y) - self.center) / self.scale

    def truth_of(self, encoded: np.ndarray) -> np.ndarray:
        """The truth behind what `encode` gave."""
        if self.one_class_a_row:
            return encoded[:, 0].astype(np.int64)
        return encoded.astype(np.float64) if self.center is None else encoded * self.scale + self.center

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """A last layer (..., outputs) in the user's units, or as a probability for each class or label."""
        values = self.objective.predict(outputs.astype(np.float64, copy=False))
        return values if self.center is None else values * self.scale + self.center

    def point_predictions(self, predicted: np.ndarray) -> np.ndarray:
        """What `predict` returns, shaped and typed as y was."""
        raise NotImplementedError

    def row_losses(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each row's log loss, from the probabilities of what came true."""
        return -np.log(self.chances(truth, predicted).clip(min=SMALLEST_PROBABILITY)).mean(axis=1)

    def chances(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """(rows, width): the probability that was given to what came true."""
        raise NotImplementedError

    def error_from(self, mean_loss: Any) -> Any:
        """The `error` for this mean of `row_losses`."""
        return mean_loss


@dataclass(frozen=True)
class RegressionTarget(Target):
    kind, is_regression, error = "regression", True, "rmse"
    objective: Objective = field(default_factory=SquaredError)
    names: tuple[str, ...] = ()
    is_vector: bool = True
    center: np.ndarray | None = None
    scale: np.ndarray | None = None

    def __post_init__(self) -> None:
        scaling = [part.shape for part in (self.center, self.scale) if part is not None]
        require(
            self.width >= 1
            and (self.width == 1 or not self.is_vector)
            and len(self.names) in (0, self.width)
            and scaling in ([], [(self.width,)] * 2),
            "The target's description is inconsistent.",
        )

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.objective.target_width

    def point_predictions(self, predicted: np.ndarray) -> np.ndarray:
        return predicted[:, 0] if self.is_vector else predicted

    def row_losses(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return SquaredError(self.width).losses(predicted, truth)

    def error_from(self, mean_loss: Any) -> Any:
        return np.sqrt(mean_loss)


@dataclass(frozen=True)
class _Labelled(Target):
    labels: tuple[Label, ...] = field()
    dtype: str = "<i8"  # of y
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(
            len(self.labels) >= 2
            and (len(self.labels) == 2) >= self.is_binary
            and (len(self.labels) > 2) >= self.is_multiclass
            and len(self.names) in (0, self.width)
            and np.dtype(self.dtype).kind in "biufUO"
            and self.classes.shape == (len(self.labels),),
            "The target's description is inconsistent.",
        )


class _OneClass(_Labelled):
    width, is_vector = 1, True

    @cached_property
    def objective(self) -> Objective:  # type: ignore[override]
        return cross_entropy(len(self.labels))

    @cached_property
    def classes(self) -> np.ndarray:
        return np.array(self.labels, str if np.dtype(self.dtype).kind == "U" else self.dtype)

    @property
    def output_names(self) -> list[str]:
        return [str(label) for label in self.labels]

    def truth(self, y: np.ndarray) -> np.ndarray:
        """Labels that training did not have get the numbers after the last class."""
        require(y.size == len(y), "y must have 1 column(s), as it had in training.")
        numbers = {label: number for number, label in enumerate(self.labels)}
        labels = y.ravel().tolist()
        for label in dict.fromkeys(labels):
            numbers.setdefault(label, len(numbers))
        return np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))

    def encode(self, y: np.ndarray) -> np.ndarray:
        numbers = self.truth(y)
        if unknown := set(y.ravel()[numbers >= len(self.labels)].tolist()):
            raise InputError(f"The training data has no class {listed(sorted(map(str, unknown)))}.")
        return numbers.astype(np.float64)[:, None]

    def point_predictions(self, predicted: np.ndarray) -> np.ndarray:
        return self.classes[predicted.argmax(axis=1)]

    def chances(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        known = predicted.shape[1]
        return (
            np.take_along_axis(predicted, truth.clip(max=known - 1)[:, None], axis=1)
            * (truth < known)[:, None]
        )


class BinaryTarget(_OneClass):
    kind, is_binary = "binary", True

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return super().decode(np.concatenate([-outputs, outputs], axis=-1))


class MulticlassTarget(_OneClass):
    kind, is_multiclass = "multiclass", True


class MultilabelTarget(_Labelled):
    kind, is_multilabel = "multilabel", True

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.labels)

    @cached_property
    def objective(self) -> Objective:  # type: ignore[override]
        return BinaryCrossEntropy(self.width)

    def truth(self, y: np.ndarray) -> np.ndarray:
        require(np.isin(y, (0, 1)).all(), "For several labels a row, y must be a matrix of 0 and 1.")
        return super().truth(y)

    def point_predictions(self, predicted: np.ndarray) -> np.ndarray:
        return (predicted > 0.5).astype(self.dtype)

    def chances(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.where(truth > 0, predicted, 1 - predicted)


def class_target(labels: Sequence[Label], dtype: str = "<i8", names: tuple[str, ...] = ()) -> Target:
    return (BinaryTarget if len(labels) == 2 else MulticlassTarget)(tuple(labels), dtype, names)


def fit_target(data: Dataset, standardise: bool = False, quantiles: tuple[float, ...] = ()) -> Target:
    y, width = data.y, prod(data.y.shape[1:])
    names = data.target_names if len(data.target_names) == width else ()
    require(
        not quantiles or (width == 1 and not data.classification),
        f"{option('quantiles')} need a regressor with one target.",
    )
    if data.classification and y.ndim == 1:
        return class_target(_distinct_labels(y), y.dtype.str, names)
    if data.classification:
        (labels := MultilabelTarget(tuple(range(width)), y.dtype.str, names)).truth(y)
        return labels
    target = RegressionTarget(Quantiles(quantiles) if quantiles else SquaredError(width), names, y.ndim == 1)
    if not standardise:
        return target
    return _standardised(target, y.reshape(-1, width).mean(axis=0), y.reshape(-1, width).std(axis=0))


def rescaled(target: Target, data: Dataset, validation: Dataset | None = None) -> Target:
    """A standardised target, scaled by the rows' weights; or on a log scale, if it spans orders of magnitude.

    Squared error would there attend only to the few largest values. The gamma deviance also makes a network
    predict the mean, but it weighs relative errors.
    """
    y, target = target.truth(data.y), cast(RegressionTarget, target)
    lowest = min(y.min(), target.truth(validation.y).min() if validation else np.inf)
    center = np.average(y, axis=0, weights=data.weights)
    scale = np.sqrt(np.average(np.square(y - center), axis=0, weights=data.weights))
    if lowest > 0 and len(y) >= _FEWEST_FOR_A_LOG_SCALE:
        low, lower, median, upper, high = np.quantile(
            y, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0, weights=data.weights, method="inverted_cdf"
        )
        if ((high >= _WIDE_RANGE * low) & (scale >= _HEAVY_TAIL * (upper - lower))).all():
            if not data.stream and isinstance(target.objective, SquaredError):
                return replace(target, objective=Gamma(target.width), center=0 * center, scale=median)
            warn(  # the rest of a stream may hold a zero, and quantiles have a loss of their own
                f"The target {data.name!r} spans orders of magnitude, so its small values will be predicted "
                "poorly. Train on its logarithm instead."
            )
    return target if data.weights is None else _standardised(target, center, scale)


def _standardised(target: RegressionTarget, center: np.ndarray, scale: np.ndarray) -> Target:
    require(np.isfinite(scale).all(), "The values in y are too large to scale.")
    # A constant target gets a scale so small that the constant is what is predicted.
    return replace(target, center=center, scale=np.maximum(scale, 1e-15 * np.abs(center) + 1e-300))


def _distinct_labels(values: np.ndarray) -> tuple[Any, ...]:
    labels = [label.item() if isinstance(label, np.generic) else label for label in set(values.tolist())]
    require(
        all(isinstance(label, str) for label in labels)
        or all(isinstance(label, int | float) for label in labels),
        "Unknown label type: class labels must be all strings, all numbers or all booleans.",
    )
    require(
        not any(isinstance(label, float) and not label.is_integer() for label in labels),
        "Unknown label type: y is continuous. Use a regressor, or give the classes as strings.",
    )
    require(len(labels) > 1, f"y has only one class, {labels[0]!r}. A classifier needs two or more.")
    require(len(labels) <= MAX_CLASSES, f"y has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}.")
    return tuple(sorted(labels))
