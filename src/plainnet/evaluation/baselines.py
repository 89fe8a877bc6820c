"""What a model should beat: a constant guess, and a linear model."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import cast

import numpy as np

from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.resampling import cross_validation_folds
from plainnet.encoders.pretrained import PretrainedEncoder
from plainnet.evaluation.coded_numbers import with_codes_as_categories
from plainnet.evaluation.metrics import Scores
from plainnet.evaluation.scored import Scored, constant_guess, guesses
from plainnet.io.images.files import MAX_STORED_PIXELS
from plainnet.model.objectives import Tweedie
from plainnet.model.record import LinearStatistics
from plainnet.model.target import Target
from plainnet.support.errors import InputError, PlainnetWarning, logger
from plainnet.support.wording import number
from plainnet.training.fitting import fit
from plainnet.training.linear.spec import LinearSpec
from plainnet.training.linear_choices import LinearChoices
from plainnet.training.runtime import Runtime
from plainnet.training.targets import TargetOptions

_FOLDS = 4
_TOLERANCE = 3e-3  # what a last Newton step may still promise; it leaves far less
_FEWEST_ROWS, _MOST_ROWS = 20, 100_000
_MOST_WORK = 4e7  # rows × inputs × outputs, which keeps the fit to a few seconds
_TYPICAL_WORDS = 20


@dataclass(frozen=True)
class Baseline:
    scores: Scores | None
    method: str  # how it was made, or why it could not be


def constant_model(scored: Scored, training: Dataset | None) -> Baseline:
    target = scored.target
    guess = guesses(target, constant_guess(target, training or _as_dataset(scored)), scored.table)
    what = "class shares" if not target.is_regression else "median" if target.error == "mae" else "mean"
    return Baseline(
        scored.scores_of(guess),
        f"The constant guess is the {what} of {'the scored' if training is None else 'the training'} rows"
        + f", for each unit of {target.exposure}" * bool(target.exposure)
        + ".",
    )


def _as_dataset(scored: Scored) -> Dataset:
    labels = np.array([*scored.target.labels, *scored.outputs[len(scored.target.labels) :]], object)
    y = labels[scored.truth] if scored.target.one_class_a_row else scored.truth
    return Dataset(scored.table, y, not scored.target.is_regression, weights=scored.weights)


def _linear_choices(target: Target) -> LinearChoices:
    """The model's own loss and exposure, with a cross-validated penalty. Huber's stands in for a median."""
    loss = (
        {"rmse": None, "mae": "huber"}.get(target.error, target.objective.kind)
        if target.is_regression
        else None
    )
    power = target.objective.power if isinstance(target.objective, Tweedie) else None
    return LinearChoices(
        spec=LinearSpec(1.0 if loss == "huber" else None, tolerance=_TOLERANCE),
        target=TargetOptions(loss, power, target.exposure or None),
    )


def linear_model(scored: Scored, training: Dataset | None) -> Baseline:
    """Fitted on the training rows if they are at hand, and otherwise cross-validated on the scored ones."""
    schema, length = scored.model.schema, scored.table.length
    frozen = {
        each.columns[0]: each for plan in scored.model.plans for each in plan.of_type(PretrainedEncoder)
    }
    inputs = (
        len(schema.used)
        + sum(each.width for each in frozen.values())
        + prod(schema.image_shape or [0]) * (not frozen)
        + 3 * MAX_STORED_PIXELS * len(set(schema.names("image")) - frozen.keys())
        + _TYPICAL_WORDS * (len(scored.table.texts) + bool(schema.width))
    )
    most = int(np.clip(_MOST_WORK / (inputs * scored.target.outputs), _FEWEST_ROWS, _MOST_ROWS))
    rng = np.random.default_rng(0)
    names = tuple((column, each.extractor.pin.address) for column, each in frozen.items())
    choices = replace(_linear_choices(scored.target), pretrained=names)
    try:
        if training is not None:
            chosen = np.sort(rng.permutation(training.table.length)[:most])
            seen = training.take(chosen)
            predicted, choices = _fit_and_predict(
                scored, replace(seen, y=scored.target.truth(seen.y)), scored.table, choices
            )
            share = "the" if len(chosen) == training.rows else f"{len(chosen):,} of the"
            method = f"was fitted on {share} training rows"
        elif length < _FEWEST_ROWS:
            return Baseline(None, f"A linear model needs {_FEWEST_ROWS} rows or more to be compared.")
        else:
            predicted, rows = np.empty(scored.predicted.shape), replace(_as_dataset(scored), y=scored.truth)
            unclassed = replace(rows, classification=False)  # so that a class's only row is scored too
            for fold in cross_validation_folds(unclassed, _FOLDS, seed=0).of(unclassed):
                seen, held_out = (
                    rows.take(chosen := rng.permutation(fold.training)[:most]),
                    scored.table.take(fold.validation),
                )
                predicted[fold.validation], choices = _fit_and_predict(scored, seen, held_out, choices)
            method = (
                f"was cross-validated on the scored rows ({_FOLDS} folds), since a model does not keep its "
                f"training rows. It learnt from {len(chosen):,} at a time, and might do better with more"
            )
        scores = scored.scores_of(predicted)
    except InputError as error:
        return Baseline(None, f"No linear model could be fitted: {error}")
    strength = choices.spec.strength or 1.0
    if scored.target.is_regression:
        kind = f"{choices.target.loss or 'ridge'} regression, alpha = {number(strength, 3)}"
    else:
        kind = f"logistic regression, C = {number(0.5 / strength, 3)}"
    kind += ", with the same pretrained features" * bool(frozen)
    return Baseline(scores, f"The linear model ({kind}) {method}.")


def _fit_and_predict(
    scored: Scored, seen: Dataset, held_out: Table, choices: LinearChoices
) -> tuple[np.ndarray, LinearChoices]:
    """The predictions, and the choices with the penalty settled, since to choose it once is enough."""
    seen = replace(seen, table=with_codes_as_categories(scored.model, seen.table))
    held_out = with_codes_as_categories(scored.model, held_out)
    with _quietly():
        model = fit(seen, choices, Runtime()).model
    penalty = cast(LinearStatistics, model.record.linear).penalty
    strength = penalty if scored.target.is_regression else penalty / 2
    choices = replace(choices, spec=replace(choices.spec, strength=strength))
    if not scored.target.one_class_a_row:
        return model.predict(held_out), choices
    predicted = np.zeros((held_out.length, max(len(scored.outputs), model.target.classes.max() + 1)))
    predicted[:, model.target.classes] = model.predict(held_out)  # a class may be absent from these rows
    return predicted[:, : scored.predicted.shape[1]], choices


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
