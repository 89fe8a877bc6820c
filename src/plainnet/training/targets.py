"""Choosing a `Target` for a dataset: its classes, its loss, and the scale that a network learns it on."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.io.names import find_name
from plainnet.model.objectives import (
    LOSSES,
    Gamma,
    Objective,
    Poisson,
    Quantiles,
    SquaredError,
    Tweedie,
    column_means,
    column_medians,
)
from plainnet.model.target import (
    MultilabelTarget,
    RegressionTarget,
    Target,
    class_target,
    with_threshold,
)
from plainnet.support.errors import notice, require, warn
from plainnet.support.wording import listed, option
from plainnet.training.thresholds import Goal

MAX_CLASSES = 10_000
_FEWEST_TO_JUDGE_A_SHAPE = 50  # rows
_WIDE_RANGE = 100  # the 95th percentile over the 5th
_HEAVY_TAIL = 1.5  # the standard deviation over the interquartile range: twice a normal distribution's
_LONG_TAIL = 2.0  # skewness: an exponential distribution's
MAD_TO_DEVIATION = 1 / 0.6744897501960817


@dataclass(frozen=True)
class TargetOptions:
    """What the user asked of the target, as the estimators' parameters of these names."""

    loss: str | None = None
    power: float | None = None
    exposure: str | None = None
    threshold: float | Goal | None = None
    pos_label: Any = None

    @property
    def goal(self) -> Goal | None:
        return self.threshold if isinstance(self.threshold, Goal) else None


NO_OPTIONS = TargetOptions()


def fit_target(
    data: Dataset,
    standardise: bool = False,
    quantiles: tuple[float, ...] = (),
    options: TargetOptions = NO_OPTIONS,
) -> Target:
    y, width = data.y, prod(data.y.shape[1:])
    names = data.tags.names if data.tags else data.target_names if len(data.target_names) == width else ()
    require(
        not quantiles or (width == 1 and not data.classification),
        f"{option('quantiles')} need a regressor with one target.",
    )
    gaps = np.isnan(y.reshape(len(y), -1)) if y.dtype.kind == "f" else np.zeros((1, width), bool)
    if len(empty := np.flatnonzero(gaps.all(axis=0))):
        require(False, f"The target {listed([(names or range(width))[at] for at in empty])} has only gaps.")
    if data.classification:
        if y.ndim == 1:
            target = class_target(_distinct_labels(y), y.dtype.str, names)
        else:
            labels, dtype = names if data.tags else tuple(range(width)), "<i8" if gaps.any() else y.dtype.str
            (target := MultilabelTarget(labels, dtype, names, tags=data.tags)).truth(y)
        return with_threshold(
            target,
            None if options.goal else cast(float, options.threshold),
            options.pos_label,
            bool(options.goal),
        )
    objective = _objective(options, width, quantiles)
    objective.check(y)
    target = RegressionTarget(
        objective,
        names,
        y.ndim == 1,
        exposure=_exposure(data, options.exposure),
        error=cast(Any, objective.error),
    )
    if target.error == "deviance":
        require(column_means(target.truth(y), data.weights).all(), f"Every value of {data.name!r} is 0.")
    if not standardise:
        return target
    if target.error == "rmse" and not target.exposure and not gaps.any():
        return _standardised(target, y.reshape(-1, width).mean(axis=0), y.reshape(-1, width).std(axis=0))
    return _scaled_for_its_loss(target, *target.training_form(data))


def _objective(options: TargetOptions, width: int, quantiles: tuple[float, ...]) -> Objective:
    kind = LOSSES[options.loss or SquaredError.kind]
    require(
        options.power is None or kind is Tweedie, f"{option('power')} is for {option('loss', 'tweedie')}."
    )
    if quantiles:
        require(
            kind is SquaredError and not options.exposure,
            f"{option('quantiles')} have a loss of their own, beside the squared error, so they take neither "
            f"another {option('loss')} nor an {option('exposure')}. Intervals work with both.",
        )
        return Quantiles(quantiles)
    if options.power is None:
        return kind(width)
    return {1: Poisson(width), 2: Gamma(width)}.get(cast(int, options.power)) or Tweedie(width, options.power)


def _exposure(data: Dataset, given: str | None) -> str:
    if given is None:
        return ""
    schema = data.table.schema
    require(schema.columns, f"{option('exposure')} names a column, so X must be a table.")
    name = find_name(given, [column.name for column in schema.columns])
    require(name in schema.names("number"), f"The exposure {name!r} must be a column of numbers.")
    return name


def _scaled_for_its_loss(target: RegressionTarget, y: np.ndarray, weights: np.ndarray | None) -> Target:
    means = column_means(y, weights)
    if target.objective.link == "exp":
        return _standardised(target, 0 * means, means)
    if target.error == "rmse":
        return _standardised(target, means, np.sqrt(column_means(np.square(y - means), weights)))
    distances = np.abs(y - (center := column_medians(y, weights)))  # outliers must not set the scale
    typical = MAD_TO_DEVIATION * column_medians(distances, weights)
    return _standardised(target, center, np.where(typical > 0, typical, column_means(distances, weights)))


def rescaled(target: Target, data: Dataset, validation: Dataset | None = None) -> Target:
    """A standardised target, scaled by the rows' weights; or on a log scale, if it spans orders of magnitude.

    Squared error would there attend only to the few largest values. The gamma deviance also makes a network
    predict the mean, but it weighs relative errors. This is for when the user has named no loss.
    """
    y, target = target.truth(data.y), cast(RegressionTarget, target)
    if target.exposure or np.isnan(y).any():
        return target
    lowest = min(y.min(), target.truth(validation.y).min() if validation else np.inf)
    center = np.average(y, axis=0, weights=data.weights)
    scale = np.sqrt(np.average(np.square(y - center), axis=0, weights=data.weights))
    if lowest > 0 and len(y) >= _FEWEST_TO_JUDGE_A_SHAPE:
        low, lower, median, upper, high = np.quantile(
            y, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0, weights=data.weights, method="inverted_cdf"
        )
        if ((high >= _WIDE_RANGE * low) & (scale >= _HEAVY_TAIL * (upper - lower))).all():
            if not data.stream and isinstance(target.objective, SquaredError):
                return replace(target, objective=Gamma(target.width), center=0 * center, scale=median)
            warn(  # the rest of a stream may hold a zero, and quantiles have a loss of their own
                f"The target {data.name!r} spans orders of magnitude, so its small values will be predicted "
                f"poorly. Train on its logarithm, or with {option('loss', 'gamma')}."
            )
    return target if data.weights is None else _standardised(target, center, scale)


def suggest_loss(data: Dataset) -> None:
    """Say so if the target is counts, or amounts with a long tail. The user knows which errors matter."""
    y = data.y.ravel()
    if y.size != len(data.y) or y.size < _FEWEST_TO_JUDGE_A_SHAPE or y.min() < 0 or not np.ptp(y):
        return
    standard = (scaled := y / y.max()) - scaled.mean()
    skewness = np.mean(standard**3) / standard.std() ** 3
    if (y == y.round()).all() and y.min() <= 1 and np.median(y) <= 1000 and skewness > 0.5:
        what, loss = "looks like counts", "poisson"
    elif skewness >= _LONG_TAIL:
        what, loss = "has a long tail", "gamma" if y.min() > 0 else "tweedie"
    else:
        return
    notice(f"{data.name!r} {what}. {option('loss', loss)} may suit it better, and never predicts below 0.")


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
