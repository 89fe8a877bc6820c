"""A model's predictions on labelled rows, beside the truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.rows import Rows
from plainnet.evaluation.metrics import Scores, class_numbers, score
from plainnet.evaluation.mixing import Model, Sources, find_sources, predict_rows
from plainnet.model.target import Target
from plainnet.support.errors import require
from plainnet.support.wording import listed

_SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Scored:
    model: Model
    table: Table
    truth: np.ndarray  # (rows,) places in `outputs` for one class a row; otherwise (rows, targets) float64
    predicted: np.ndarray  # as from `model.predict`
    outputs: list[str]  # the targets, the labels, or the classes: the model's, then any that it never saw
    threads: int

    @property
    def task(self) -> str:
        return self.model.target.task

    @property
    def one_class_a_row(self) -> bool:
        return self.truth.ndim == 1

    @cached_property
    def scores(self) -> Scores:
        return score(self.task, self.truth, self.predicted)

    @cached_property
    def sources(self) -> Sources:
        return find_sources(self.model.plan)

    @cached_property
    def actual(self) -> np.ndarray:
        """A classifier's truth as marks, shaped like `predicted`."""
        if self.one_class_a_row:
            return self.truth[:, None] == np.arange(self.predicted.shape[1])
        return self.truth > 0

    def sample(self, count: int) -> tuple[np.ndarray, Rows]:
        """Up to `count` rows in a fixed, scattered order: their numbers, and their encoding."""
        chosen = np.random.default_rng(0).permutation(self.table.length)[:count]
        return chosen, self.model.plan.encode(self.table.take(chosen))

    def predict(self, rows: Rows) -> np.ndarray:
        return predict_rows(self.model, rows, self.threads)


def score_rows(model: Model, table: Table, y: np.ndarray, threads: int = 1) -> Scored:
    target = model.target
    truth, outputs = as_truth(target, y), output_names(target)
    if truth.ndim == 1:
        known = len(outputs)
        require(
            truth.min() < known,
            f"None of the labels, such as {listed(y.ravel()[:1].tolist())}, is one of the model's classes, "
            f"{listed(target.labels)}.",
        )
        numbers, first_rows = np.unique(truth, return_index=True)
        outputs += [str(label) for label in y.ravel()[first_rows[numbers >= known]].tolist()]
    return Scored(model, table, truth, model.predict(table, threads), outputs, threads)


def as_truth(target: Target, y: np.ndarray) -> np.ndarray:
    require(y.size == len(y) * target.width, f"y must have {target.width} column(s), as it had in training.")
    if target.task in ("binary", "multiclass"):
        return class_numbers(y, target.classes)
    require(target.task == "regression" or np.isin(y, (0, 1)).all(), "y must be a matrix of 0 and 1.")
    return y.reshape(len(y), target.width).astype(np.float64)


def output_names(target: Target) -> list[str]:
    if target.task in ("binary", "multiclass"):
        return [str(label) for label in target.labels]
    return list(target.names) or (["y"] if target.width == 1 else [f"y{k}" for k in range(target.width)])


def row_losses(task: str, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """(rows,): squared error or log loss."""
    if task == "regression":
        return np.square(predicted - truth).mean(axis=1)
    if task == "multilabel":
        chances = np.where(truth > 0, predicted, 1 - predicted)
    else:
        known = predicted.shape[1]
        chances = np.take_along_axis(predicted, truth.clip(max=known - 1)[:, None], axis=1)
        chances = chances * (truth < known)[:, None]
    return -np.log(chances.clip(min=_SMALLEST_PROBABILITY)).mean(axis=1)


@dataclass(frozen=True)
class ClassScores:
    """Each is (outputs,), with NaN where a score is undefined."""

    rows: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray


def class_scores(scored: Scored) -> ClassScores:
    if scored.one_class_a_row:
        guesses, count = scored.predicted.argmax(axis=1), len(scored.outputs)
        rows, guessed, hits = (
            np.bincount(part, minlength=count)
            for part in (scored.truth, guesses, guesses[guesses == scored.truth])
        )
    else:
        marks = scored.predicted > 0.5
        rows, guessed, hits = (part.sum(axis=0) for part in (scored.actual, marks, marks & scored.actual))
    with np.errstate(invalid="ignore"):
        return ClassScores(rows, hits / guessed, hits / rows, 2 * hits / (rows + guessed))
