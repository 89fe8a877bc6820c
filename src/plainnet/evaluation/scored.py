"""A model's predictions on labelled rows, beside the truth, and its scores on a whole dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.reader import Expected
from plainnet.datasets.targets import TargetReader
from plainnet.encoders.exposure import read_exposure
from plainnet.evaluation.metrics import COVERAGE, Answers, Scorer, Scores, score
from plainnet.evaluation.mixing import ByPlan, Sources
from plainnet.io.options import NO_ROLES, Roles
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.objectives import column_means, column_medians
from plainnet.model.target import Target
from plainnet.support.errors import require
from plainnet.support.wording import either, listed, option

ClassNames = Sequence[str] | Mapping[Any, str]


@dataclass(frozen=True)
class Scoring:
    rows: int
    metrics: Scores
    baseline: Scores  # of the constant guess; empty without one


def score_dataset(
    model: Ensemble, data: Dataset, forward: Forward, guess: np.ndarray | None = None
) -> Scoring:
    """Score every chunk. `guess`, from `constant_guess`, is scored beside the model's."""
    target = model.target
    ours, constant = Scorer.of(target), Scorer.of(target)

    def predict(chunk: Dataset) -> tuple[Any, ...]:
        predicted = model.predict(chunk.table, forward)
        bounds = _bounds(model, chunk.table, predicted, forward)
        guessed = None if guess is None else guesses(target, guess, chunk.table)
        return target.truth(chunk.y), predicted, bounds, guessed, chunk.weights

    for truth, predicted, bounds, guessed, weights in data.chunks(predict):
        ours.add(Answers.of(target, truth, predicted, weights, bounds))
        if guessed is not None:
            constant.add(Answers.of(target, truth, guessed, weights))
    baseline = {} if guess is None else constant.scores()
    return Scoring(ours.rows, ours.scores(), baseline)


def _bounds(model: Ensemble, table: Table, predicted: np.ndarray, forward: Forward) -> np.ndarray | None:
    """The rows' prediction intervals, if the model has any. Most follow from the predictions alone."""
    follows_series = any(encoder.part == "spread" for encoder in model.leader.plan.encoders)
    if model.intervals and not model.quantiles and not follows_series:
        return model.intervals.around(predicted, COVERAGE)
    if model.intervals or model.normal_intervals:
        return model.predict_interval(table, COVERAGE, forward)
    return None


def constant_guess(target: Target, data: Dataset) -> np.ndarray:
    """The one prediction that does best on these rows by their error, for each unit of any exposure."""
    if target.one_class_a_row:
        return data.census.class_shares(target.classes)
    if target.error == "mae" or target.exposure:  # from a stream's sample
        y, weights = target.training_form(data)
        return (column_medians if target.error == "mae" else column_means)(target.truth_of(y), weights)
    return data.census.means


def guesses(target: Target, guess: np.ndarray, table: Table) -> np.ndarray:
    exposure = read_exposure(table, target.exposure) if target.exposure else 1.0
    return np.broadcast_to(guess * exposure, (table.length, len(guess)))


def trained_on(target: Target) -> list[str]:
    """The names of the columns that were the target in training. Empty if they had none."""
    return list(filter(None, [target.tags.column] if target.tags else target.names))


def expected_by(model: Ensemble, targets: Sequence[str] = (), roles: Roles = NO_ROLES) -> Expected:
    """What labelled rows must hold for this model. `targets` default to the names it was trained with."""
    target, flag = model.target, either("y", "--target")
    tags = target.tags and replace(target.tags, separator=roles.tag_separator or target.tags.separator)
    require(
        tags or roles.tag_separator is None,
        f"This model did not learn tags, so {option('tag_separator')} does not apply.",
    )
    names: list[str | None] = list(targets or trained_on(target))
    if target.width == 1 or tags:
        require(len(names) <= 1, f"This model has one target, so give {flag} once.")
    else:
        require(len(names) == target.width, f"This model has {target.width} targets. Name each with {flag}.")
    classes = target.classes if target.one_class_a_row else None
    reader = TargetReader(not target.is_regression, classes, tags)
    return Expected(model.schema, names or [None], reader, weight=roles.weight, id_column=roles.id_column)


@dataclass(frozen=True)
class Scored:
    model: Ensemble
    table: Table
    truth: np.ndarray  # as from `Target.truth`
    predicted: np.ndarray  # as from `model.predict`
    outputs: list[str]  # the targets, the labels, or the classes: the model's, then any that it never saw
    forward: Forward
    weights: np.ndarray | None = None

    @property
    def target(self) -> Target:
        return self.model.target

    @cached_property
    def scores(self) -> Scores:
        return self.scores_of(self.predicted)

    def scores_of(self, predicted: np.ndarray) -> Scores:
        """Of other predictions for the same rows."""
        return score(self.target, self.truth, predicted, self.weights)

    @cached_property
    def answers(self) -> Answers:
        bounds = _bounds(self.model, self.table, self.predicted, self.forward)
        return Answers.of(self.target, self.truth, self.predicted, self.weights, bounds)

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.model)

    @cached_property
    def actual(self) -> np.ndarray:
        """A classifier's truth as marks, shaped like `predicted`."""
        if self.target.one_class_a_row:
            return self.truth[:, None] == np.arange(self.predicted.shape[1])
        return self.truth > 0

    @cached_property
    def known(self) -> np.ndarray:
        """Where the truth is no gap, shaped like `predicted`."""
        return np.broadcast_to(~np.isnan(self.truth).reshape(len(self.truth), -1), self.predicted.shape)

    @cached_property
    def sought(self) -> int:
        """Of two classes, the one that a reader is looking for: that which they named, or else the rarer."""
        if self.target.positive is not None or self.target.thresholds:
            return self.target.positive_class
        return int((self.truth == 1).sum() <= (self.truth == 0).sum())

    @property
    def threshold(self) -> float:
        """In use, for the `sought` class."""
        return (*self.target.thresholds, 0.5)[0]

    @cached_property
    def confusions(self) -> Counter[tuple[int, int]]:
        """With one class a row: how often each class was taken for each other."""
        wrong = (said := self.target.decisions(self.predicted)) != self.truth
        return Counter(zip(self.truth[wrong].tolist(), said[wrong].tolist(), strict=True))

    def sample(self, count: int) -> tuple[np.ndarray, ByPlan]:
        """Up to `count` rows in a fixed, scattered order: their numbers, and their encoding."""
        chosen = np.random.default_rng(0).permutation(self.table.length)[:count]
        return chosen, self.model.encode(self.table.take(chosen))

    def predict(self, rows: ByPlan) -> np.ndarray:
        return self.model.predict_encoded(rows, self.forward)


def named_outputs(target: Target, class_names: ClassNames | None) -> list[str]:
    names, flag = target.output_names, option("class_names")
    if class_names is None:
        return names
    require(not target.is_regression, f"{flag} is for a classifier.")
    if isinstance(class_names, Mapping):
        by_text = {str(label): str(name) for label, name in class_names.items()}
        require(
            by_text.keys() <= set(names),
            f"{flag} names {listed(sorted(by_text.keys() - set(names)))}, which is no class.",
        )
        return [by_text.get(name, name) for name in names]
    require(
        not isinstance(class_names, str) and len(class_names) == len(names),
        f"{flag} needs a name for each of the {len(names):,} classes, in the order {listed(names)}.",
    )
    return list(map(str, class_names))


def score_rows(
    model: Ensemble,
    data: Dataset,
    forward: Forward,
    class_names: ClassNames | None = None,
    predicted: np.ndarray | None = None,
) -> Scored:
    """The rows in memory with the model's predictions, which are made now unless they are given."""
    target, y = model.target, data.y
    truth, outputs = target.truth(y), named_outputs(target, class_names)
    if target.one_class_a_row:
        outputs += map(str, dict.fromkeys(y.ravel()[truth >= len(outputs)].tolist()))
    if predicted is None:
        predicted = model.predict(data.table, forward)
    return Scored(model, data.table, truth, predicted, outputs, forward, data.weights)


def require_a_known_label(target: Target, truth: np.ndarray, y: np.ndarray) -> None:
    """If none is known, the labels are written in another way, and every score would be meaningless."""
    require(
        not target.one_class_a_row or truth.min() < len(target.labels),
        f"None of the labels, such as {listed(y.ravel()[:1].tolist())}, is one of the model's classes, "
        f"{listed(target.labels)}.",
    )


@dataclass(frozen=True)
class ClassScores:
    """Each is (outputs,), with NaN where a score is undefined."""

    rows: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray


def class_scores(scored: Scored) -> ClassScores:
    if scored.target.one_class_a_row:
        said, count = scored.target.decisions(scored.predicted), len(scored.outputs)
        rows, guessed, hits = (
            np.bincount(part, minlength=count) for part in (scored.truth, said, said[said == scored.truth])
        )
    else:
        marks = scored.target.decisions(scored.predicted) & ~np.isnan(scored.truth)
        rows, guessed, hits = (part.sum(axis=0) for part in (scored.actual, marks, marks & scored.actual))
    with np.errstate(invalid="ignore"):
        return ClassScores(rows, hits / guessed, hits / rows, 2 * hits / (rows + guessed))
