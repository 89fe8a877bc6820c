"""Choosing a `Target` for a dataset: its classes, its loss, and the scale that a network learns it on."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.blur import rests_on_few, rounded_within
from plainnet.io.names import find_name
from plainnet.model.objectives import (
    LOSSES,
    AbsoluteError,
    Gamma,
    Huber,
    LogQuantiles,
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
    require_positive,
    with_threshold,
    with_usual_positive,
)
from plainnet.parameters.checks import Goal
from plainnet.support.errors import require
from plainnet.support.wording import listed, option

MAX_CLASSES = 10_000
FEWEST_TO_JUDGE_A_SHAPE = 50  # rows
_WIDE_RANGE = 100  # the 95th percentile over the 5th
_HEAVY_TAIL = 1.5  # the standard deviation over the interquartile range: twice a normal distribution's
MAD_TO_DEVIATION = 1 / 0.6744897501960817


@dataclass(frozen=True)
class TargetOptions:
    """What the user asked of the target, as the estimators' parameters of these names."""

    loss: str | None = None
    power: float | None = None
    exposure: str | None = None
    threshold: float | Goal | None = None
    pos_label: Any = None
    class_weight: Any = None
    quantiles: tuple[float, ...] = ()

    @property
    def goal(self) -> Goal | None:
        return self.threshold if isinstance(self.threshold, Goal) else None


NO_OPTIONS = TargetOptions()


def fit_target(
    data: Dataset,
    standardise: bool = False,
    options: TargetOptions = NO_OPTIONS,
    classes: np.ndarray | None = None,
) -> Target:
    """The data's target. `classes` lists them all, if the rows in memory may lack some."""
    y, width = data.y, prod(data.y.shape[1:])
    names = data.target_names if len(data.target_names) == width else ()
    names = data.tags.names if data.tags else names
    require(
        not options.quantiles or (width == 1 and not data.classification),
        f"{option('quantiles')} need a regressor with one target.",
    )
    gaps = np.isnan(y.reshape(len(y), -1)) if y.dtype.kind == "f" else np.zeros((1, width), bool)
    empty = [(names or range(width))[column] for column in np.flatnonzero(gaps.all(axis=0))]
    require(not empty, f"The target {listed(empty)} has only gaps.")
    if not data.classification:
        target = _regression_target(data, names, options)
        return _scaled_for_its_loss(target, data, has_gaps=bool(gaps.any())) if standardise else target
    if y.ndim == 1:
        labels = y if classes is None else classes
        classified = class_target(_distinct_labels(labels), labels.dtype.str, names)
    else:
        dtype = "<i8" if gaps.any() else y.dtype.str
        classified = MultilabelTarget(
            names if data.tags else tuple(range(width)), dtype, names, tags=data.tags
        )
        classified.truth(y)  # which refuses anything but marks
    return _with_decision_rule(classified, data, options)


def _with_decision_rule(target: Target, data: Dataset, options: TargetOptions) -> Target:
    """A classifier's target with its positive class, and with any threshold that is a number."""
    if target.is_binary:
        target = with_usual_positive(target, data.census.class_shares(target.classes))
    goal = options.goal
    threshold = None if goal else cast(float | None, options.threshold)
    target = with_threshold(target, threshold, options.pos_label, bool(goal))
    treats_both_alike = goal.score == "balanced_accuracy" if goal else threshold in (None, 0.5)
    if not treats_both_alike:
        require_positive(target, option("threshold"))
    return target


def _regression_target(data: Dataset, names: tuple[str, ...], options: TargetOptions) -> RegressionTarget:
    objective = _objective(options, prod(data.y.shape[1:]))
    exposure = _exposure(data, options.exposure)
    target = RegressionTarget(
        objective,
        names,
        data.y.ndim == 1,
        exposure=exposure,
        error=cast(Any, objective.error),
        is_typed=data.target_is_typed,
    )
    if target.error == "deviance":
        objective.check(data.census.lowest)
        require(data.census.sums.all(), f"Every value of {data.name!r} is 0.")
    return target


def _objective(options: TargetOptions, width: int) -> Objective:
    kind = LOSSES[options.loss or SquaredError.kind]
    require(
        options.power is None or kind is Tweedie, f"{option('power')} is for {option('loss', 'tweedie')}."
    )
    if options.quantiles:
        require(
            kind is SquaredError and not options.exposure,
            f"{option('quantiles')} have a loss of their own, beside the squared error, so they take neither "
            f"another {option('loss')} nor an {option('exposure')}. Intervals work with both.",
        )
        return Quantiles(options.quantiles)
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


def _scaled_for_its_loss(target: RegressionTarget, data: Dataset, has_gaps: bool) -> Target:
    if target.error == "rmse" and not target.exposure and not has_gaps:
        y = data.y.reshape(-1, target.width)
        return _standardised(target, y.mean(axis=0), y.std(axis=0))
    y, weights = target.training_form(data)
    means = column_means(y, weights)
    if target.objective.link == "exp":
        return _standardised(target, 0 * means, means)
    if target.error == "rmse":
        return _standardised(target, means, np.sqrt(column_means(np.square(y - means), weights)))
    distances = np.abs(y - (center := column_medians(y, weights)))  # outliers must not set the scale
    typical = MAD_TO_DEVIATION * column_medians(distances, weights)
    return _standardised(target, center, np.where(typical > 0, typical, column_means(distances, weights)))


def scaled_by_weights(target: Target, data: Dataset) -> Target:
    """A target under squared error, standardised again by the rows' weights if they have any."""
    y = target.truth(data.y)
    if data.weights is None or target.exposure or np.isnan(y).any():
        return target
    return _standardised(cast(RegressionTarget, target), *_weighted_moments(y, data.weights))


def floored_at_zero(target: Target, data: Dataset) -> Target:
    """The target with a floor of 0 under each number that is never negative in the data."""
    if not target.is_regression or not (never_negative := data.census.lowest >= 0).any():
        return target
    return replace(cast(RegressionTarget, target), floor=np.where(never_negative, 0.0, -np.inf))


def on_a_log_scale(target: Target, data: Dataset, validation: Dataset | None = None) -> Target | None:
    """The target under the gamma deviance, if it is positive and spans orders of magnitude. Otherwise None.

    Squared error would there attend only to the few largest values. The gamma deviance also makes a network
    predict the mean, but it weighs relative errors. Any quantiles are those of the logarithm. This is for
    when the user has named no loss.
    """
    y = target.truth(data.y)
    if target.exposure or np.isnan(y).any() or len(y) < FEWEST_TO_JUDGE_A_SHAPE:
        return None
    if any(rows and rows.census.lowest.min() <= 0 for rows in (data, validation)):
        return None
    low, lower, median, upper, high = np.quantile(
        y, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0, weights=data.weights, method="inverted_cdf"
    )
    deviation = _weighted_moments(y, data.weights)[1]
    if not ((high >= _WIDE_RANGE * low) & (deviation >= _HEAVY_TAIL * (upper - lower))).all():
        return None
    usual = target.objective
    objective = LogQuantiles(usual.levels) if isinstance(usual, Quantiles) else Gamma(target.width)
    return replace(cast(RegressionTarget, target), objective=objective, center=0 * median, scale=median)


def with_medians_rounded(target: Target) -> Target:
    """A standardised target whose centre and scale show no row's value, as a median would."""
    target = cast(RegressionTarget, target)
    is_by_medians = isinstance(target.objective, AbsoluteError | Huber | LogQuantiles) or (
        isinstance(target.objective, Gamma) and target.error == "rmse"  # as from `on_a_log_scale`
    )
    if not is_by_medians or target.center is None or target.scale is None:
        return target
    center = list(map(rounded_within, target.center, target.scale))
    scale = list(map(rounded_within, target.scale, target.scale))
    return replace(target, center=np.array(center), scale=np.array(scale))


def with_means_rounded(target: Target, data: Dataset) -> Target:
    """A standardised target whose centre and scale do not show the one or two rows that differ."""
    target = cast(RegressionTarget, target)
    if target.center is None or target.scale is None:
        return target
    center, scale = target.center.copy(), target.scale.copy()
    for at, values in enumerate(target.truth(data.y).T):
        if rests_on_few(values):
            center[at] = rounded_within(center[at], float(np.nanstd(values)) or abs(center[at]))
            scale[at] = rounded_within(scale[at], scale[at])
    return replace(target, center=center, scale=scale)


def _weighted_moments(y: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation."""
    mean = np.average(y, axis=0, weights=weights)
    return mean, np.sqrt(np.average(np.square(y - mean), axis=0, weights=weights))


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
