"""A user's own metric, given as a function or a scikit-learn scorer, with a bootstrap interval."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.evaluation.estimates import Estimate, Units
from plainnet.evaluation.metrics import METRIC_NAMES, Answers, Scorer
from plainnet.model.target import Target
from plainnet.support.errors import InputError, require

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
        function, predict = _with_positive_class(self.function, target), replay.predict
        if _FOR_PROBABILITIES & {self.name, *list(self._parameters)[1:2]} and not target.is_regression:
            predict = partial(replay.chances, label=getattr(function, "keywords", {}).get("pos_label"))

        def metric(rows: np.ndarray) -> float:
            arguments = (replay, rows, labels[rows]) if is_scorer else (labels[rows], predict(rows))
            keywords = {"sample_weight": weights[rows]} if needs_weights else {}
            return self._one_number(function(*arguments, **keywords))

        return metric

    def _one_number(self, value: Any) -> float:
        values = np.asarray(value, object).ravel()
        is_number = len(values) == 1 and hasattr(values[0], "__float__")
        returned = f"{len(values):,} values" if len(values) != 1 else f"a {type(value).__name__}"
        require(is_number, f"It must return one number, and it returned {returned}.")
        return float(values[0])

    def of_all(self, answers: Answers, labels: np.ndarray) -> float:
        """Its value on all the rows, or an error that names it."""
        try:
            return self.on(answers, labels)(np.arange(len(answers)))
        except Exception as error:  # the user's code may raise anything
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise InputError(f"The metric {self.name!r} cannot score these rows. {cause}") from error

    def estimate(self, answers: Answers, labels: np.ndarray, units: Units, strict: bool) -> Estimate:
        """Unless `strict`, rows on which the metric raises an error only leave it undefined."""
        metric, rows = self.on(answers, labels), np.arange(len(answers))
        value = self.of_all(answers, labels) if strict else _or_nan(metric, rows)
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
    built_in = Scorer.of(target).names
    if target.is_regression:
        built_in = (*built_in, "coverage")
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
        of_good, of_poor = (metric.of_all(answers, data.y) for answers in (good, poor))
    if metric.is_scorer:
        return 1
    is_level = np.isclose(of_good, of_poor, rtol=1e-9, atol=1e-12)
    return 0 if is_level else int(of_good > of_poor) - int(of_good < of_poor)


def _with_positive_class(metric: Any, target: Target) -> Any:
    """A scikit-learn function or scorer with the model's positive class as any `pos_label` that it lacks."""
    function = getattr(metric, "_score_func", metric)  # a scorer's
    keywords = {**getattr(function, "keywords", {}), **getattr(metric, "_kwargs", {})}
    function = getattr(function, "func", function)  # a partial's
    if not (target.is_binary and str(getattr(function, "__module__", "")).startswith("sklearn.")):
        return metric
    parameters = inspect.signature(function).parameters
    # F1 and its like are about one class only while their average is "binary", which is their default.
    usual_average = parameters["average"].default if "average" in parameters else None
    is_of_both_classes = usual_average == "binary" != keywords.get("average", "binary")
    if "pos_label" not in parameters or "pos_label" in keywords or is_of_both_classes:
        return metric
    positive = target.labels[target.positive_class]
    if not hasattr(metric, "_score_func"):
        return partial(metric, pos_label=positive)
    scorer = copy(metric)
    scorer._kwargs = {**metric._kwargs, "pos_label": positive}
    return scorer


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
        # scikit-learn takes the classes as sorted, which they may not be once spelt as another model's.
        labels = self._target.labels
        self._order = sorted(range(len(labels)), key=lambda at: (isinstance(labels[at], str), labels[at]))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self._target.is_regression else "classifier", TargetTags(required=True))

    @property
    def classes_(self) -> np.ndarray:
        return self._target.classes[self._order]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        said = self._answers.decisions[rows]
        if self._target.is_regression:
            return said[:, 0] if self._target.width == 1 else said
        return self._target.classes[said] if self._target.one_class_a_row else said.astype(np.int64)

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return self._answers.predicted[rows][:, self._order]

    def chances(self, rows: np.ndarray, label: Any = None) -> np.ndarray:
        """As scikit-learn's functions take them: of two classes, only the `label`'s, or else the second's."""
        if not self._target.is_binary:
            return self.predict_proba(rows)
        return self.predict_proba(rows)[:, 0 if label == self.classes_[0] else 1]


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
