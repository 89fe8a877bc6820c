"""The target: the user's values to what an objective takes, and a last layer back to the user's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np

from plainnet.datasets.tags import Tags
from plainnet.encoders.exposure import read_exposure
from plainnet.model.objectives import (
    AbsoluteError,
    BinaryCrossEntropy,
    Objective,
    Separate,
    SquaredError,
    cross_entropy,
)
from plainnet.model.positive_labels import settled_positive
from plainnet.support.errors import InputError, ensure, require
from plainnet.support.variants import Variant
from plainnet.support.wording import either, listed, option

if TYPE_CHECKING:  # a prediction from Python needs none of the readers of files
    from plainnet.datasets.dataset import Dataset

SMALLEST_PROBABILITY = 1e-15

Label = str | bool | int | float


class Target(Variant):
    """Its `kind` is the task's name. "Truth" is y as scores take it, and "predicted" what `decode` gives."""

    is_regression: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False
    is_multiclass: ClassVar[bool] = False
    is_multilabel: ClassVar[bool] = False

    error: str = "log_loss"  # the score that ranks models, made from `row_losses`
    names: tuple[str, ...]  # of y's columns; empty if they had none
    width: int  # of y
    objective: Objective
    labels: tuple[Label, ...] = ()  # in order; for several labels a row, their columns
    center: np.ndarray | None = None  # (width,) float64: the network learns (y − center) / scale
    scale: np.ndarray | None = None
    floor: np.ndarray | None = None  # (width,) float64: the least that is predicted, which may be -inf
    is_vector: bool = False  # y was 1-D, so predictions are
    exposure: str = ""  # the column that multiplies the prediction
    tags: Tags | None = None  # if the labels came as a list of tags for each row
    positive: int | None = None  # of two classes: the one that the user named
    usual_positive: int = 1  # the one that stands in if they named none
    thresholds: tuple[float, ...] = ()  # the least probability for the positive class, or for each label

    @property
    def one_class_a_row(self) -> bool:
        return self.is_binary or self.is_multiclass

    @property
    def positive_class(self) -> int:
        """Of two classes, the one that thresholds, precision and recall are about."""
        return self.usual_positive if self.positive is None else self.positive

    @property
    def positive_is_presumed(self) -> bool:
        """Whether, of two classes, neither the user nor the labels have said which is the positive one."""
        return (
            self.is_binary and self.positive is None and settled_positive(self.labels) != self.usual_positive
        )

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

    def training_form(self, data: "Dataset", dtype: Any = np.float64) -> tuple[np.ndarray, np.ndarray | None]:
        """The encoded targets and their weights.

        With an exposure e, the loss of e·ŷ against y is e^degree times that of ŷ against y / e. So a model
        learns the weighted rates, and no engine or solver needs to know of an offset.
        """
        y, weights = data.y, data.weights
        if self.exposure:
            exposure = read_exposure(data.table, self.exposure, training=True)
            y = self.truth(y) / exposure
            weights = exposure[:, 0] ** self.objective.degree * (1 if weights is None else weights)
        return self.encode(y).astype(dtype, copy=False), weights

    def truth_of(self, encoded: np.ndarray) -> np.ndarray:
        """The truth behind what `encode` gave."""
        if self.one_class_a_row:
            return encoded[:, 0].astype(np.int64)
        return encoded.astype(np.float64) if self.center is None else encoded * self.scale + self.center

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """A last layer (..., outputs) in the user's units, or as a probability for each class or label."""
        values = self.objective.predict(outputs.astype(np.float64, copy=False))
        if self.center is not None:
            values = values * self.scale + self.center
        return values if self.floor is None else np.maximum(values, self.floor)

    def point_predictions(self, predicted: np.ndarray) -> np.ndarray:
        """What `predict` returns, shaped and typed as y was."""
        raise NotImplementedError

    def decisions(self, predicted: np.ndarray) -> np.ndarray:
        """A classifier's answers, shaped like the truth."""
        return predicted.argmax(axis=1)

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
    kind, is_regression = "regression", True
    objective: Objective = field(default_factory=SquaredError)
    names: tuple[str, ...] = ()
    is_vector: bool = True
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    exposure: str = ""
    error: Literal["rmse", "mae", "deviance"] = "rmse"  # the objective's own, if the user chose it
    is_typed: bool = False  # by the user, who so said that none of its values is a code for "missing"
    floor: np.ndarray | None = None

    def __post_init__(self) -> None:
        scaling = [part.shape for part in (self.center, self.scale) if part is not None]
        ensure(
            self.width >= 1
            and (self.width == 1 or not self.is_vector)
            and len(self.names) in (0, self.width)
            and self.error in ("rmse", self.objective.error)
            and scaling in ([], [(self.width,)] * 2)
            and (self.floor is None or self.floor.shape == (self.width,)),
            "The target's description is inconsistent.",
        )

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.objective.target_width

    def point_predictions(self, predicted: np.ndarray) -> np.ndarray:
        return predicted[:, 0] if self.is_vector else predicted

    def row_losses(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self.each_loss(truth, predicted).mean(axis=1)

    def each_loss(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """(rows, targets), with 0 for a gap."""
        if self.error != "deviance":
            return (SquaredError() if self.error == "rmse" else AbsoluteError()).each_loss(predicted, truth)
        self.objective.check(truth)
        return cast(Separate, self.objective).each_loss(np.log(predicted.clip(min=1e-300)), truth)

    def error_from(self, mean_loss: Any) -> Any:
        return np.sqrt(mean_loss) if self.error == "rmse" else mean_loss


@dataclass(frozen=True)
class _Labelled(Target):
    labels: tuple[Label, ...] = field()
    dtype: str = "<i8"  # of y
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        ensure(
            len(self.labels) >= 2
            and (len(self.labels) == 2) >= self.is_binary
            and (len(self.labels) > 2) >= self.is_multiclass
            and len(self.names) in (0, self.width)
            and len(self.thresholds) in (0, self.width)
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
        return self.classes[self.decisions(predicted)]

    def chances(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        known = predicted.shape[1]
        return (
            np.take_along_axis(predicted, truth.clip(max=known - 1)[:, None], axis=1)
            * (truth < known)[:, None]
        )


@dataclass(frozen=True)
class BinaryTarget(_OneClass):
    kind, is_binary = "binary", True

    positive: Literal[0, 1] | None = None
    thresholds: tuple[float, ...] = ()
    usual_positive: Literal[0, 1] = 1

    def decisions(self, predicted: np.ndarray) -> np.ndarray:
        if not self.thresholds:
            return predicted.argmax(axis=1)
        positive = self.positive_class
        return np.where(predicted[:, positive] >= self.thresholds[0], positive, 1 - positive)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return super().decode(np.concatenate([-outputs, outputs], axis=-1))


class MulticlassTarget(_OneClass):
    kind, is_multiclass = "multiclass", True


@dataclass(frozen=True)
class MultilabelTarget(_Labelled):
    kind, is_multilabel = "multilabel", True

    thresholds: tuple[float, ...] = ()
    tags: Tags | None = None

    @cached_property
    def classes(self) -> np.ndarray:
        return np.array(self.tags.values if self.tags else self.labels)

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.labels)

    @cached_property
    def objective(self) -> Objective:  # type: ignore[override]
        return BinaryCrossEntropy(self.width)

    def truth(self, y: np.ndarray) -> np.ndarray:
        require(
            (np.isin(y, (0, 1)) | (y != y)).all(),
            "For several labels a row, y must be a matrix of 0 and 1. If its numbers are tags, give each "
            "row as a set.",
        )
        return super().truth(y)

    def point_predictions(self, predicted: np.ndarray) -> np.ndarray:
        marks = self.decisions(predicted)
        return self.tags.lists(marks) if self.tags else marks.astype(self.dtype)

    def decisions(self, predicted: np.ndarray) -> np.ndarray:
        return predicted >= self.thresholds if self.thresholds else predicted > 0.5

    def chances(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(truth), 1.0, np.where(truth > 0, predicted, 1 - predicted))


def class_target(labels: Sequence[Label], dtype: str = "<i8", names: tuple[str, ...] = ()) -> Target:
    return (BinaryTarget if len(labels) == 2 else MulticlassTarget)(tuple(labels), dtype, names)


def with_usual_positive(target: Target, shares: np.ndarray) -> Target:
    """With the positive class that the labels show, or else the rarer by these (2,) shares."""
    settled = settled_positive(target.labels)
    rarer = int(shares[1] <= shares[0])
    return replace(cast(Any, target), usual_positive=rarer if settled is None else settled)


def require_positive(target: Target, dependent: str) -> None:
    """Refuse `dependent`, an option whose meaning turns on the positive class, if that is only presumed."""
    require(
        not target.positive_is_presumed,
        f"{dependent} is about the positive class, and the labels {listed(target.labels)} do not show which "
        f"that is. Name it with {either('pos_label', '--positive')}.",
    )


def with_threshold(target: Target, threshold: float | None, pos_label: Any, goal: bool = False) -> Target:
    """The target with the user's threshold and positive class, where they are given."""
    if pos_label is not None:
        require(target.is_binary, f"{either('pos_label', '--positive')} needs a model of two classes.")
        positive = cast(Any, class_number(target, pos_label, either("pos_label", "--positive")))
        # The same decisions as before, now told from the other side.
        flipped = tuple(1 - each for each in target.thresholds) if positive != target.positive_class else None
        target = replace(
            cast(BinaryTarget, target), positive=positive, thresholds=flipped or target.thresholds
        )
    if threshold is not None or goal:
        require(
            target.is_binary or target.is_multilabel,
            f"{option('threshold')} needs a model of two classes, or of several labels a row.",
        )
    return target if threshold is None else replace(cast(Any, target), thresholds=(threshold,) * target.width)


def class_number(target: Target, label: Any, source: str) -> int:
    """Its place among the classes. From the command line it is text, and may differ in case.

    `source` names the option that gave it, for a message.
    """
    written = [str(each) for each in target.labels]
    matches = [at for at, each in enumerate(target.labels) if label in (each, written[at])] or [
        at for at, each in enumerate(written) if each.casefold() == str(label).strip().casefold()
    ]
    require(
        len(matches) == 1,
        f"{source} {label!r} is not one of the model's classes, {listed(written)}.",
    )
    return matches[0]
