"""Cross-validation: each row is answered by a model that was fitted on the other folds."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Fold
from plainnet.datasets.resampling import cross_validation_folds, splitter_folds
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.metrics import Answers
from plainnet.evaluation.scored import score_rows
from plainnet.evaluation.trial import Entry, Trial
from plainnet.model.target import Target, class_target
from plainnet.parameters.declaring import Parameters
from plainnet.pretrained.features import encoding_job
from plainnet.support.errors import notice, require
from plainnet.support.processes import can_fan_out, fan_out
from plainnet.training.advice import already_advised
from plainnet.training.checkpoints import Checkpoint
from plainnet.training.requests import fit_by, runtime_of


def folds_of(data: Dataset, folds: Any, seed: int) -> list[Fold]:
    """`folds` is their number, or a scikit-learn splitter. By time, the earliest rows are never held out."""
    if not isinstance(folds, Integral | float | str | None):
        splits = splitter_folds(data, folds, None).of(data)
        held_out = np.concatenate([fold.validation for fold in splits])
        require(len(np.unique(held_out)) == len(held_out), "folds must hold out no row more than once.")
        require(
            (times := data.times) is None or not any(_trains_on_later_rows(fold, times) for fold in splits),
            "With time_by, a fold must not train on rows later than those that it holds out, and this "
            "splitter's do. Give folds as a number, which makes each a later stretch of rows.",
        )
        return splits
    splits = cross_validation_folds(data, folds, seed).of(data)  # type: ignore[arg-type]
    if data.times is not None or data.classes is None:
        return splits
    # The rule never holds out a class's only row. It is scored all the same, if two other classes remain.
    fold_of_row = np.full(data.rows, -1)
    for number, fold in enumerate(splits):
        fold_of_row[fold.validation] = number
    is_left = fold_of_row < 0
    if len(set(data.y[~is_left].tolist())) > 1:
        fold_of_row[is_left] = np.unique(data.target_hashes[is_left], return_inverse=True)[1] % len(splits)
    return [Fold.holding_out(fold_of_row == number) for number in range(len(splits))]


def _trains_on_later_rows(fold: Fold, times: np.ndarray) -> bool:
    return bool((times[fold.validation] < times[fold.training].max()).any())


def held_out_rows(data: Dataset, folds: Sequence[Fold]) -> Dataset:
    """Fold after fold, as a trial has them."""
    return data.take(np.concatenate([fold.validation for fold in folds]))


def fit_fold(parameters: Parameters, data: Dataset, fold: Fold) -> Entry:
    """One of our models, fitted on the fold's training rows, with its answers for the others."""
    runtime, training = runtime_of(parameters), data.take(fold.training)
    model = fit_by(parameters, lambda: (training, None), runtime, Checkpoint.at(None)).model
    with encoding_job(getattr(parameters, "n_jobs", None), keep=True):
        scored = score_rows(model, data.take(fold.validation), fused_forward(runtime.threads))
        return Entry(scored.answers, [scored])


def out_of_fold(name: str, answer: Callable[[Fold], Entry], data: Dataset, folds: Sequence[Fold]) -> Trial:
    """The trial of the rows that some fold holds out. `answer` fits a model for one fold."""
    calls = [(answer, fold, number, len(folds)) for number, fold in enumerate(folds, 1)]
    entries = fan_out(_run, calls) if can_fan_out() else [_run(*call) for call in calls]
    held_out = held_out_rows(data, folds)
    answers = _pooled([entry.answers for entry in entries], data, held_out)
    numbers = np.repeat(np.arange(len(folds)), [len(fold.validation) for fold in folds])
    entry = Entry(answers, [scored for entry in entries for scored in entry.fits])
    return Trial({name: entry}, held_out, held_out.groups, folds=numbers)


def _run(answer: Callable[[Fold], Entry], fold: Fold, number: int, count: int) -> Entry:
    """The first fold's advice on the rows would only be repeated by the others."""
    notice(f"Training fold {number} of {count}...")
    with nullcontext() if number == 1 else already_advised():
        return answer(fold)


def _pooled(parts: Sequence[Answers], data: Dataset, held_out: Dataset) -> Answers:
    """The folds' answers, one after another. Each keeps its own decisions, since thresholds may differ."""
    target = max((part.target for part in parts), key=lambda target: len(target.labels))
    if target.one_class_a_row:
        if any(not set(part.target.labels) <= set(target.labels) for part in parts):
            assert data.classes is not None
            target = class_target(data.classes.tolist(), data.y.dtype.str, target.names)
        parts = [_with_classes_of(target, part) for part in parts]

    def joined(field: str) -> Any:
        arrays = [getattr(part, field) for part in parts]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    return Answers(
        target, target.truth(held_out.y), *map(joined, ("predicted", "weights", "decided", "bounds"))
    )


def _with_classes_of(target: Target, answers: Answers) -> Answers:
    """A class that a fold's training rows lack has no probability."""
    places = target.truth(answers.target.classes)
    predicted = np.zeros((len(answers), len(target.labels)))
    predicted[:, places] = answers.predicted
    return replace(answers, predicted=predicted, decided=places[answers.decisions])
