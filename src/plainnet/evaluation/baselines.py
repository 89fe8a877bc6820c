"""What a model should beat: a constant guess, and a linear model."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from plainnet.columns.table import Table
from plainnet.datasets.dataset import line_up
from plainnet.evaluation.metrics import Scores, score
from plainnet.evaluation.scored import Scored, as_truth
from plainnet.support.errors import InputError, PlainnetWarning, logger
from plainnet.training.linear.fitting import fit_classification, fit_regression
from plainnet.training.linear.job import prepare

_FOLDS = 4
_FEWEST_ROWS, _MOST_ROWS = 20, 100_000
_MOST_WORK = 4e7  # rows × inputs × outputs, which keeps the fit to a few seconds
_TYPICAL_WORDS = 20

Labelled = tuple[Table, np.ndarray]


@dataclass(frozen=True)
class Baseline:
    scores: Scores | None
    method: str  # how it was made, or why it could not be


def constant_guess(scored: Scored, training: Labelled | None) -> Baseline:
    seen = scored.truth if training is None else as_truth(scored.model.target, training[1])
    if scored.one_class_a_row:
        guess = np.bincount(seen, minlength=len(scored.outputs)) / len(seen)
    else:
        guess = seen.mean(axis=0)
    what = "mean" if scored.task == "regression" else "class shares"
    return Baseline(
        score(scored.task, scored.truth, np.broadcast_to(guess, (len(scored.truth), len(guess)))),
        f"The constant guess is the {what} of {'the scored' if training is None else 'the training'} rows.",
    )


def linear_model(scored: Scored, training: Labelled | None) -> Baseline:
    """Fitted on the training rows if they are at hand, and otherwise cross-validated on the scored ones."""
    plan, length = scored.model.plan, scored.table.length
    inputs = (
        len(plan.schema.used)
        + plan.inputs.pixels
        + _TYPICAL_WORDS * (len(plan.texts) + bool(plan.schema.width))
    )
    most = int(np.clip(_MOST_WORK / (inputs * scored.model.target.outputs), _FEWEST_ROWS, _MOST_ROWS))
    rng = np.random.default_rng(0)
    kind = "ridge regression, alpha = 1" if scored.task == "regression" else "logistic regression, C = 1"
    try:
        if training is not None:
            table, y = training
            chosen = np.sort(rng.permutation(table.length)[:most])
            truth = as_truth(scored.model.target, y[chosen])
            predicted = _fit_and_predict(scored, table.take(chosen), truth, scored.table)
            share = "the" if len(chosen) == table.length else f"{len(chosen):,} of the"
            method = f"was fitted on {share} training rows"
        elif length < _FEWEST_ROWS:
            return Baseline(None, f"A linear model needs {_FEWEST_ROWS} rows or more to be compared.")
        else:
            order, predicted = rng.permutation(length), np.empty((length, len(scored.outputs)))
            for fold in np.array_split(order, _FOLDS):
                chosen = order[~np.isin(order, fold)][:most]
                table, held_out = scored.table.take(chosen), scored.table.take(fold)
                predicted[fold] = _fit_and_predict(scored, table, scored.truth[chosen], held_out)
            method = (
                f"was cross-validated on the scored rows ({_FOLDS} folds), since a model does not keep its "
                f"training rows. It learnt from {len(chosen):,} at a time, and might do better with more"
            )
    except InputError as error:
        return Baseline(None, f"No linear model could be fitted: {error}")
    return Baseline(score(scored.task, scored.truth, predicted), f"The linear model ({kind}) {method}.")


def _fit_and_predict(scored: Scored, table: Table, truth: np.ndarray, held_out: Table) -> np.ndarray:
    classification = scored.task != "regression"
    with _quietly():
        data = line_up(table, truth, classification)
        job = prepare(scored.model.plan.schema, data, None, classification, True, "tfidf")
        if classification:
            model = fit_classification(job, 1.0)
        else:
            model, _ = fit_regression(job, "auto", 1.0, np.random.default_rng(0))
    if not scored.one_class_a_row:
        return model.predict(held_out)
    predicted = np.zeros((held_out.length, len(scored.outputs)))  # a class may be absent from these rows
    predicted[:, model.target.classes] = model.predict(held_out)
    return predicted


@contextmanager
def _quietly() -> Iterator[None]:
    """Advice about this fit would be taken for advice about the user's own."""
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=PlainnetWarning):
            yield
    finally:
        logger.setLevel(level)
