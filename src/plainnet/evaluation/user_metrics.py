"""A user's own metric, given as a function or a scikit-learn scorer, with a bootstrap interval."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.evaluation.estimates import Estimate, Units
from plainnet.evaluation.metrics import METRIC_NAMES, Answers, Scorer
from plainnet.model.target import Target
from plainnet.support.errors import require

_RESAMPLES = 200
_MOST_DRAWN_ROWS = 20_000  # from more, smaller resamples are drawn, and their spread is scaled down
_MOST_FAILURES = 0.1  # the share of resamples on which the metric may be undefined
# What scikit-learn's functions call their second argument, or are called, if they take probabilities.
_FOR_PROBABILITIES = {"y_score", "y_scores", "y_prob", "y_proba", "probas_pred", "log_loss"}


@dataclass(frozen=True)
class UserMetric:
    name: str
    function: Callable[..., Any]
    direction: int = 0  # as `metrics.direction`

    @property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @property
    def is_scorer(self) -> bool:
        """Whether it is called with (estimator, X, y), and not with (y_true, y_pred)."""
        needed = [
            name
            for name, parameter in self._parameters.items()
            if parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
        return len(needed) == 3 and needed[2] != "sample_weight"

    @property
    def takes_weights(self) -> bool:
        kinds = [parameter.kind for parameter in self._parameters.values()]
        return "sample_weight" in self._parameters or inspect.Parameter.VAR_KEYWORD in kinds

    def on(self, answers: Answers, labels: np.ndarray) -> Callable[[np.ndarray], float]:
        """The metric as a function of row numbers. `labels` is y as the user gave it."""
        target, weights = answers.target, answers.weights
        needs_weights = "sample_weight" in self._parameters or bool(np.ptp(weights))
        is_scorer, replay = self.is_scorer, _Replay(answers)
        predict = replay.predict
        if _FOR_PROBABILITIES & {self.name, *list(self._parameters)[1:2]} and not target.is_regression:
            predict = replay.chances

        def metric(rows: np.ndarray) -> float:
            arguments = (replay, rows, labels[rows]) if is_scorer else (labels[rows], predict(rows))
            keywords = {"sample_weight": weights[rows]} if needs_weights else {}
            return float(self.function(*arguments, **keywords))

        return metric

    def estimate(self, answers: Answers, labels: np.ndarray, units: Units, strict: bool) -> Estimate:
        """Unless `strict`, rows on which the metric raises an error only leave it undefined."""
        metric, rows = self.on(answers, labels), np.arange(len(answers))
        value = metric(rows) if strict else _or_nan(metric, rows)
        if not np.isfinite(value):
            return Estimate(None)
        if units.count < 2:
            return Estimate(value)
        pulls = _bootstrap_pulls(metric, rows if units.of_row is None else units.of_row)
        return Estimate(value) if pulls is None else Estimate.around(value, pulls, units.multiple)


def user_metrics(given: Any, target: Target, data: Dataset) -> list[UserMetric]:
    """From one metric, a list, or a dict by name. A string names one of ours, or a scikit-learn scorer.

    Each is tried on the labels of `data`, so that one that cannot score them fails before any training.
    """
    if given is None:
        return []
    if not isinstance(given, Mapping | list | tuple):
        given = [given]
    pairs = given.items() if isinstance(given, Mapping) else [(None, metric) for metric in given]
    built_in = (*Scorer.of(target).names, "coverage")
    metrics: dict[str, UserMetric] = {}
    for name, metric in pairs:
        if name is None and metric in built_in:
            continue
        function = _named_scorer(metric, built_in) if isinstance(metric, str) else metric
        require(
            callable(function),
            f"A metric is a function of (y_true, y_pred) or a scikit-learn scorer, not {metric!r}.",
        )
        name = str(name or _name_of(metric))
        require(
            name not in (*built_in, *metrics),
            f"There is already a metric called {name!r}. Name yours in a dict, as in {{'mine': metric}}.",
        )
        untried = UserMetric(name, function)
        require(
            untried.takes_weights or data.weights is None,
            f"The rows have weights, so the metric {name!r} needs a sample_weight parameter.",
        )
        metrics[name] = replace(untried, direction=_direction(untried, target, data))
    return list(metrics.values())


def _direction(metric: UserMetric, target: Target, data: Dataset) -> int:
    """A scorer is better higher. A function shows it by how it scores good answers, and those shuffled."""
    truth, rows = target.truth(data.y), np.arange(data.rows)
    marks = truth[:, None] == np.arange(len(target.labels)) if target.one_class_a_row else truth
    usual = np.nanmean(marks, axis=0)
    marks = np.where(np.isnan(marks), usual, marks)
    # Not quite perfect, since a metric may take the logarithm of a probability or of a count.
    good = Answers.of(target, truth, 0.9 * marks + 0.1 * usual, data.weights)
    if not target.is_regression:  # whatever the threshold
        good = replace(good, decided=marks.argmax(axis=1) if target.one_class_a_row else marks > 0.5)
    poor = replace(good.take(np.random.default_rng(0).permutation(rows)), truth=truth, weights=good.weights)
    with warnings.catch_warnings(action="ignore"):
        of_good, of_poor = (metric.on(answers, data.y)(rows) for answers in (good, poor))
    if metric.is_scorer:
        return 1
    is_level = np.isclose(of_good, of_poor, rtol=1e-9, atol=1e-12)
    return 0 if is_level else int(of_good > of_poor) - int(of_good < of_poor)


def _named_scorer(name: str, built_in: tuple[str, ...]) -> Any:
    from sklearn.metrics import get_scorer, get_scorer_names

    require(
        name in get_scorer_names() and name not in METRIC_NAMES,  # one of ours, for another kind of target
        f"The metric must be one of {', '.join(built_in)} for this target, or the name of a scikit-learn "
        f"scorer, not {name!r}.",
    )
    return get_scorer(name)


def _name_of(metric: Any) -> str:
    if isinstance(metric, str):
        return metric
    function = getattr(metric, "_score_func", metric)  # a scorer's
    function = getattr(function, "func", function)  # a partial's
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return f"neg_{name}" if getattr(metric, "_sign", 1) < 0 else name


class _Replay:
    """Stands in for a fitted estimator. Its X is row numbers, and it gives the answers that were made."""

    def __init__(self, answers: Answers) -> None:
        self._answers, self._target = answers, answers.target

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self._target.is_regression else "classifier", TargetTags(required=True))

    @property
    def classes_(self) -> np.ndarray:
        return self._target.classes

    def predict(self, rows: np.ndarray) -> np.ndarray:
        said = self._answers.decisions[rows]
        if self._target.is_regression:
            return said[:, 0] if self._target.width == 1 else said
        return self.classes_[said] if self._target.one_class_a_row else said.astype(np.int64)

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return self._answers.predicted[rows]

    def chances(self, rows: np.ndarray) -> np.ndarray:
        """As scikit-learn's functions take them: of two classes, only the second's."""
        return self.predict_proba(rows)[:, 1] if self._target.is_binary else self.predict_proba(rows)


def _or_nan(metric: Callable[[np.ndarray], float], rows: np.ndarray) -> float:
    """Some of the rows may lack what a metric needs, such as both classes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return metric(rows)
    except (ValueError, ArithmeticError):
        return np.nan


def _bootstrap_pulls(metric: Callable[[np.ndarray], float], unit_of_row: np.ndarray) -> np.ndarray | None:
    """(resamples,), as in `Estimate`. Units are drawn whole, and alike for every model."""
    sizes, by_unit = np.bincount(unit_of_row), np.argsort(unit_of_row, kind="stable")
    starts, rng = sizes.cumsum() - sizes, np.random.default_rng(0)
    count = min(len(sizes), max(_RESAMPLES, int(_MOST_DRAWN_ROWS / sizes.mean())))
    values = np.empty(_RESAMPLES)
    for resample in range(_RESAMPLES):
        drawn = rng.integers(len(sizes), size=count)
        lengths = sizes[drawn]
        places = np.arange(lengths.sum()) + np.repeat(starts[drawn] - (lengths.cumsum() - lengths), lengths)
        values[resample] = _or_nan(metric, by_unit[places])
    is_defined = np.isfinite(values)
    if is_defined.mean() < 1 - _MOST_FAILURES:
        return None
    deviations = np.where(is_defined, values - values[is_defined].mean(), 0)
    return deviations * np.sqrt(count / len(sizes) / (is_defined.sum() - 1))
