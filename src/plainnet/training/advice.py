"""What every fit tells the user of the training rows, whichever model it is and however it was called."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.units import Units
from plainnet.encoders.outliers import odd_values
from plainnet.model.target import Target
from plainnet.support.errors import notice, warn
from plainnet.support.wording import counted, either, number, option
from plainnet.training.leaks import find_leaks
from plainnet.training.targets import FEWEST_TO_JUDGE_A_SHAPE, TargetOptions

_LONG_TAIL = 2.0  # skewness: an exponential distribution's


def advise_on(data: Dataset, options: TargetOptions, follows_series: bool = False) -> None:
    """Warn of leaks and of outlying targets, and note gaps and a loss that may suit better."""
    _warn_of_leaks(data)
    y = data.y
    if y.ndim == 2 and y.dtype.kind == "f" and (partial := int(np.isnan(y).any(axis=1).sum())):
        notice(
            f"In {counted(partial, 'row')} some targets are gaps. Those rows count for their other targets."
        )
    if data.classification:
        return
    if options.loss in (None, "squared_error"):
        with_weight = y if data.weights is None else y[data.weights > 0]
        _warn_of_odd_targets(with_weight.reshape(len(with_weight), y[0].size), data.name, follows_series)
    if options.loss is None:
        _suggest_loss(data)


@contextmanager
def already_advised() -> Iterator[None]:
    """For fits on parts of rows that `advise_on` has seen: its warnings are not repeated."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=__name__)
        yield


def tell_of_positive_class(target: Target) -> None:
    """Say which class the scores are about, if that is only presumed."""
    if target.positive_is_presumed:
        notice(
            f"Precision and recall are about {target.labels[target.positive_class]!r}, the rarer class. "
            f"To choose, pass {either('pos_label', '--positive')}."
        )


def _warn_of_leaks(data: Dataset) -> None:
    for column in _leaks(data):
        warn(
            f"Column {column!r} all but equals the target {data.name!r}: a likely leak. If it will "
            "not be known when you predict, the scores are too good; "
            f"leave it out{either('', ' with --drop')}."
        )


def _leaks(data: Dataset) -> list[str]:
    def among(rows: Dataset) -> list[str]:
        y = rows.y if rows.class_numbers is None else rows.class_numbers
        return find_leaks(rows.table, y, not rows.classification)

    if len(data.table.schema.used) < 2:  # a model of one column is meant to lean on it
        return []
    leaks = among(data)
    if leaks and (units := Units.of(data)).by == "cells":
        # Copies of a row stand side by side whichever column sorts them, so only one of each may count.
        return among(data.take(np.unique(units.numbers(data), return_index=True)[1]))
    return leaks


def _warn_of_odd_targets(y: np.ndarray, name: str, follows_series: bool) -> None:
    if follows_series:
        treatment = (
            "Any that is as far from the rest of its own series is left out of the fit, unless it returns "
            "every year, lasts to the end, or another column foretells it. If they are mistakes, make them "
            "gaps. If they are real, add a column that marks them."
        )
    else:
        treatment = (
            "The fit will mostly chase those. If they are mistakes, make them gaps. If they are real, "
            f"{option('loss', 'huber')} gives them less weight."
        )
    for values in y.T:
        if len(odd := odd_values(values)) and (values.min() <= 0 or not _has_a_long_tail(values)):
            warn(
                f"The target {name!r} has {counted(len(odd), 'outlier')} far from all its other values, such "
                f"as {number(odd[0])}. {treatment}"
            )


def _has_a_long_tail(values: np.ndarray) -> bool:
    """Over orders of magnitude, one value may well be ten times the next."""
    lower, upper = np.quantile(values, [0.25, 0.75])
    return bool(upper > 3 * lower and not len(odd_values(np.log(values))) and values.max() < 1e4 * upper)


def _suggest_loss(data: Dataset) -> None:
    """Say so if the target is counts, or amounts with a long tail. The user knows which errors matter."""
    y = data.y.ravel()
    if y.size != len(data.y) or y.size < FEWEST_TO_JUDGE_A_SHAPE or y.min() < 0 or not np.ptp(y):
        return
    standard = (scaled := y / y.max()) - scaled.mean()
    skewness = np.mean(standard**2 * standard) / standard.std() ** 3
    if (y == y.round()).all() and y.min() <= 1 and np.median(y) <= 1000 and skewness > 0.5:
        what, loss = "looks like counts", "poisson"
    elif skewness >= _LONG_TAIL:
        what, loss = "has a long tail", "gamma" if data.census.lowest[0] > 0 else "tweedie"
    else:
        return
    if data.census.lowest[0] >= 0:  # in all the rows, and not only in a stream's sample
        notice(
            f"{data.name!r} {what}. {option('loss', loss)} may suit it better, and never predicts below 0."
        )
