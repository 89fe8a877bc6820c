"""What a model should beat: a constant guess, and a linear model."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod

import numpy as np

from plainnet.columns.table import Table
from plainnet.datasets.copies import with_copies
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import cross_validation_folds
from plainnet.evaluation.metrics import Scores, score
from plainnet.evaluation.scored import Scored
from plainnet.support.errors import InputError, PlainnetWarning, logger
from plainnet.training.linear.fitting import fit_classification, fit_regression
from plainnet.training.linear.job import open_job

_FOLDS = 4
_FEWEST_ROWS, _MOST_ROWS = 20, 100_000
_MOST_WORK = 4e7  # rows × inputs × outputs, which keeps the fit to a few seconds
_TYPICAL_WORDS = 20


@dataclass(frozen=True)
class Baseline:
    scores: Scores | None
    method: str  # how it was made, or why it could not be


def constant_guess(scored: Scored, training: Dataset | None) -> Baseline:
    seen = scored.truth if training is None else scored.target.truth(training.y)
    if scored.target.one_class_a_row:
        guess = np.bincount(seen, minlength=len(scored.outputs)) / len(seen)
    else:
        guess = seen.mean(axis=0)
    what = "mean" if scored.target.is_regression else "class shares"
    return Baseline(
        score(scored.target, scored.truth, guess[: scored.predicted.shape[1]]),
        f"The constant guess is the {what} of {'the scored' if training is None else 'the training'} rows.",
    )


def linear_model(scored: Scored, training: Dataset | None) -> Baseline:
    """Fitted on the training rows if they are at hand, and otherwise cross-validated on the scored ones."""
    schema, length = scored.model.schema, scored.table.length
    inputs = (
        len(schema.used)
        + prod(schema.image_shape or [0])
        + _TYPICAL_WORDS * (len(scored.table.texts) + bool(schema.width))
    )
    most = int(np.clip(_MOST_WORK / (inputs * scored.target.outputs), _FEWEST_ROWS, _MOST_ROWS))
    rng = np.random.default_rng(0)
    kind = "ridge regression, alpha = 1" if scored.target.is_regression else "logistic regression, C = 1"
    try:
        if training is not None:
            table, y = training.table, training.y
            chosen = np.sort(rng.permutation(table.length)[:most])
            truth = scored.target.truth(y[chosen])
            predicted = _fit_and_predict(scored, table.take(chosen), truth, scored.table)
            share = "the" if len(chosen) == table.length else f"{len(chosen):,} of the"
            method = f"was fitted on {share} training rows"
        elif length < _FEWEST_ROWS:
            return Baseline(None, f"A linear model needs {_FEWEST_ROWS} rows or more to be compared.")
        else:
            predicted = np.empty(scored.predicted.shape)
            rows = with_copies(Dataset(scored.table, scored.truth, classification=False))
            for fold in cross_validation_folds(rows, _FOLDS, seed=0):
                chosen = rng.permutation(fold.training)[:most]
                table, held_out = scored.table.take(chosen), scored.table.take(fold.validation)
                predicted[fold.validation] = _fit_and_predict(scored, table, scored.truth[chosen], held_out)
            method = (
                f"was cross-validated on the scored rows ({_FOLDS} folds), since a model does not keep its "
                f"training rows. It learnt from {len(chosen):,} at a time, and might do better with more"
            )
    except InputError as error:
        return Baseline(None, f"No linear model could be fitted: {error}")
    return Baseline(score(scored.target, scored.truth, predicted), f"The linear model ({kind}) {method}.")


def _fit_and_predict(scored: Scored, table: Table, truth: np.ndarray, held_out: Table) -> np.ndarray:
    classification = not scored.target.is_regression
    with _quietly(), open_job(Dataset(table, truth, classification), True, "tfidf") as job:
        if classification:
            model = fit_classification(job, 1.0)
        else:
            model, _ = fit_regression(job, "auto", 1.0, np.random.default_rng(0))
    if not scored.target.one_class_a_row:
        return model.predict(held_out)
    predicted = np.zeros((held_out.length, len(scored.outputs)))  # a class may be absent from these rows
    predicted[:, model.target.classes] = model.predict(held_out)
    return predicted[:, : scored.predicted.shape[1]]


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
