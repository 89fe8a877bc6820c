"""The target: labels to class indexes and back, and numbers to a unit scale and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, softmax
from sklearn.utils.validation import column_or_1d

from plainnet.io.frames import as_frame, from_vector
from plainnet.model.network import Loss
from plainnet.support.errors import InputError, require
from plainnet.support.wording import listed

Task = Literal["regression", "binary", "multiclass", "multilabel"]

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class GivenTarget:
    """y as the user gave it: (rows,) or (rows, targets), with the rows that lack a value marked."""

    values: np.ndarray
    names: tuple[str, ...]  # empty if y had none
    usable: np.ndarray  # (rows,) bool

    def take(self, rows: np.ndarray) -> "GivenTarget":
        return GivenTarget(self.values[rows], self.names, self.usable[rows])


@dataclass(frozen=True)
class Target:
    task: Task
    width: int = 1  # of y
    is_vector: bool = True  # y was 1-D, so predictions are
    names: tuple[str, ...] = ()
    labels: tuple[str | bool | int | float, ...] = ()  # in order; for several labels a row, their columns
    label_dtype: str = "<i8"
    center: np.ndarray | None = None  # (width,) float64: the network learns (y - center) / scale
    scale: np.ndarray | None = None

    def __post_init__(self) -> None:
        expected = {
            "regression": 0,
            "binary": 2,
            "multiclass": max(3, len(self.labels)),
            "multilabel": self.width,
        }
        scaling = [part.shape for part in (self.center, self.scale) if part is not None]
        require(
            len(self.labels) == expected[self.task]
            and self.width >= 1
            and (self.width == 1 or not self.is_vector)
            and len(self.names) in (0, self.width)
            and scaling in ([], [(self.width,)] * 2)
            and np.dtype(self.label_dtype).kind in "biufUO"
            and self.classes.shape == (len(self.labels),),
            "The target's description is inconsistent.",
        )

    @cached_property
    def classes(self) -> np.ndarray:
        dtype = np.dtype(self.label_dtype)
        return np.array(
            self.labels, int if self.task == "multilabel" else str if dtype.kind == "U" else dtype
        )

    @property
    def outputs(self) -> int:
        """Units in the last layer. Two classes need only one."""
        return len(self.labels) if self.task == "multiclass" else self.width

    @property
    def loss(self) -> Loss:
        if self.task == "regression":
            return "squared_error"
        return "softmax_cross_entropy" if self.task == "multiclass" else "binary_cross_entropy"

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(rows, width) float64: scaled numbers, class indexes, or 0 and 1 for each label."""
        require(
            values.size == len(values) * self.width,
            f"y must have {self.width} column(s), as it had in training.",
        )
        if self.task in ("binary", "multiclass"):
            index_of = {label: index for index, label in enumerate(self.labels)}
            given = values.ravel().tolist()
            if unknown := set(given) - index_of.keys():
                raise InputError(f"The training data has no class {listed(sorted(map(str, unknown)))}.")
            return np.fromiter(map(index_of.__getitem__, given), np.float64, len(given))[:, None]
        numbers = values.reshape(len(values), self.width).astype(np.float64, copy=False)
        return numbers if self.center is None else (numbers - self.center) / self.scale

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """A last layer (..., outputs) in the user's units, or as a probability for each class or label."""
        outputs = outputs.astype(np.float64, copy=False)
        if self.task == "regression":
            return outputs if self.center is None else outputs * self.scale + self.center
        if self.task == "multiclass":
            return softmax(outputs, axis=-1)
        return expit(outputs if self.task == "multilabel" else np.concatenate([-outputs, outputs], axis=-1))

    def point_predictions(self, decoded: np.ndarray) -> np.ndarray:
        """What `predict` returns, shaped and typed as y was."""
        if self.task == "regression":
            return decoded[:, 0] if self.is_vector else decoded
        if self.task == "multilabel":
            return (decoded > 0.5).astype(self.label_dtype)
        return self.classes[decoded.argmax(axis=1)]


def read_target(y: Any, classification: bool) -> GivenTarget:
    require(y is not None, "This estimator requires y to be passed, but the target y is None.")
    frame = None if isinstance(y, list) else as_frame(y)
    names: tuple[str, ...] = ()
    if frame is not None and frame.named:
        names = tuple(frame.names)
    elif isinstance(getattr(y, "name", None), str) and y.name:
        names = (y.name,)
    values = y.toarray() if issparse(y) else np.asarray(y)
    if (
        values.dtype.kind == "U"
        and isinstance(y, list | tuple)
        and not all(isinstance(item, str) for item in y)
    ):
        values = np.array(y, dtype=object)  # NumPy would turn a NaN among strings into "nan"
    require(
        values.ndim in (1, 2) and all(values.shape[1:]), f"y must be 1-D or 2-D, not shaped {values.shape}."
    )
    require(values.dtype.kind != "c", "Complex data not supported in y.")
    require(values.dtype.kind in "biufUO", f"y must hold numbers, strings or booleans, not {values.dtype}.")
    if classification and values.ndim == 2 and values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    flat = values.ravel()
    if flat.dtype.kind == "O":
        missing = from_vector(flat).is_null().to_numpy()
        if not classification:
            flat = np.where(missing, np.nan, flat)
    else:
        missing = np.zeros(len(flat), bool)
    if not classification:
        flat = _as_numbers(flat)
    if flat.dtype.kind == "f":
        missing = ~np.isfinite(flat)
    usable = np.logical_not(missing.reshape(values.shape[0], -1 if len(flat) else 1).any(axis=1))
    return GivenTarget(flat.reshape(values.shape), names, usable)


def declared_classes(y: GivenTarget, classes: Any, known: np.ndarray | None) -> GivenTarget:
    """Every class, for `partial_fit`: those `known` from an earlier call, or declared, or else in `y`."""
    present = set(y.values.tolist())
    if classes is None:
        labels = y.values if known is None else known
        require(
            len(set(labels.tolist())) > 1, "The first chunk has only one class. Name them all in classes=."
        )
    else:
        labels = read_target(classes, classification=True).values
        if known is not None and set(labels.tolist()) != set(known.tolist()):
            raise InputError(f"classes must stay {listed(known.tolist())}, as the first call fixed them.")
    if new := present - set(labels.tolist()):
        raise InputError(
            f"y has the class {listed(sorted(new, key=str))}, which is not among {listed(labels.tolist())}. "
            "Name every class in classes= in the first call of partial_fit."
        )
    return GivenTarget(labels, y.names, np.ones(len(labels), bool))


def _as_numbers(values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A regressor needs numbers in y ({error}). For labels, use a classifier."
        ) from error


def fit_target(given: GivenTarget, classification: bool, standardise: bool = False) -> Target:
    values = given.values
    width = 1 if values.ndim == 1 else values.shape[1]
    target = Target("regression", width, values.ndim == 1, given.names if len(given.names) == width else ())
    if not classification:
        if not standardise:
            return target
        columns = values.reshape(-1, width)
        center, scale = columns.mean(axis=0), columns.std(axis=0)
        require(np.isfinite(scale).all(), "The values in y are too large to scale.")
        # A constant target gets a scale so small that the constant is what is predicted.
        return replace(target, center=center, scale=np.maximum(scale, 1e-15 * np.abs(center) + 1e-300))
    if values.ndim == 2:
        require(np.isin(values, (0, 1)).all(), "For several labels a row, y must be a matrix of 0 and 1.")
        return replace(target, task="multilabel", labels=tuple(range(width)), label_dtype=values.dtype.str)
    labels = _distinct_labels(values)
    task: Task = "binary" if len(labels) == 2 else "multiclass"
    return replace(target, task=task, labels=labels, label_dtype=values.dtype.str)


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
