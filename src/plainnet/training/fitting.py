"""From a dataset to an ensemble of MLPs: train each candidate on shared folds, choose, and calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from plainnet.datasets.copies import as_observations, with_copies
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import Fold, member_folds, shard_folds, splitter_folds
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import TrainingRecord
from plainnet.model.target import Target, fit_target, rescaled
from plainnet.support.errors import require
from plainnet.training.calibration import calibrated, fit_confidence
from plainnet.training.checkpoints import CheckpointFile, begun_revision, choices_text, held_candidates
from plainnet.training.class_weights import check_class_weight, reweighted, weigh_classes
from plainnet.training.engine_choice import Runtime
from plainnet.training.members import Run, train_members
from plainnet.training.recipes import choose_settings
from plainnet.training.settings import Choices, Problem, Settings
from plainnet.training.shards import Shards, as_examples, encode_dataset

# Held-out rows see one member each, and members trained to the end gain more from being averaged.
_AVERAGING_ALLOWANCE = 0.13


def fit_networks(
    data: Dataset,
    choices: Choices,
    runtime: Runtime,
    seed: int | None,
    validation: Dataset | None = None,
    checkpoint: CheckpointFile | None = None,
) -> Ensemble:
    """Members are judged on `validation` if it is given, and otherwise on their folds.

    Without a seed, it is that of the checkpoint, or else a random one.
    """
    setters = {"cv": choices.cv, "X_val": validation, "time_by": data.times, "scan_table": data.stream}
    given = [name for name, value in setters.items() if value is not None]
    require(len(given) < 2, f"Give {' or '.join(given)}, not both: each sets the validation rows.")
    target, latest = network_target(data, choices), begun_revision(checkpoint) > 1
    if latest and choices.cv is None:  # a splitter may name rows by their numbers
        data = as_observations(data)
    if latest and target.center is not None:
        target = rescaled(target, data, validation)
    ordered = bool(data.stream) or choices.cv is not None or data.times is not None
    problem = Problem(data.table, target, ordered, data.rows)
    candidates = choose_settings(choices, problem)
    if latest and not data.stream and (candidates[0].validation_fraction or choices.cv is not None):
        data = with_copies(data)
    given_folds = (
        None if choices.cv is None else splitter_folds(data, choices.cv, choices.given.get("members"))
    )
    if given_folds:
        candidates = [replace(settings, members=len(given_folds)) for settings in candidates]
    held = runtime.on_first_rank(checkpoint.identities) if checkpoint else []
    candidates = held_candidates(held, candidates, choices, problem)
    if seed is None:
        seed = held[0].seed if held else int(check_random_state(None).randint(2**31))
    if validation and choices.class_weight is not None:
        validation = reweighted(validation, target, weigh_classes(choices.class_weight, target, data))

    folds = given_folds or _folds(data, validation, candidates[0], seed)
    runs = []
    for encodings, sharing in groupby(enumerate(candidates, 1), lambda pair: pair[1].encodings):
        with encode_dataset(data, target, encodings, seed, choices.class_weight) as encoded:
            shards = Shards(
                encoded, folds, as_examples(encoded.plan, target, validation) if validation else None
            )
            for number, settings in sharing:
                file = checkpoint and checkpoint.for_candidate(number)
                runs.append(
                    train_members(target, settings, shards, seed, runtime, file, choices_text(choices))
                )
                if not shards.validates:  # nothing could choose between candidates
                    return _ensemble(target, runs)
    return _ensemble(target, runs)


def network_target(data: Dataset, choices: Choices) -> Target:
    target = fit_target(data, choices.recipe == "auto", choices.given.get("quantiles", ()))
    if choices.class_weight is not None:
        check_class_weight(choices.class_weight, target)
    return target


def _folds(data: Dataset, validation: Dataset | None, settings: Settings, seed: int) -> Any:
    members, fraction = settings.members, settings.validation_fraction
    if data.stream:
        return partial(shard_folds, members=members, fraction=fraction)
    if validation:
        return [Fold(np.arange(data.rows), np.arange(validation.rows))] * members
    return member_folds(data, members, fraction, seed)


def _ensemble(target: Target, runs: Sequence[Run]) -> Ensemble:
    """All of the weight goes to the candidate that should do best on new rows."""
    best = min(runs, key=lambda run: _expected_loss(run, target)) if len(runs) > 1 else runs[0]
    kept_epochs = tuple(member.kept_epoch for member in best.progress.members)
    record = TrainingRecord(best.progress.history, best.settings.as_record(), kept_epochs)
    return calibrated(Ensemble(target, best.members, record), best.held_out, best.settings.calibrate)


def _expected_loss(run: Run, target: Target) -> float:
    held, objective = run.held_out, target.objective.point
    if not len(held.targets):
        return 0.0
    if target.is_regression:
        loss = float(
            np.mean(objective.losses(held.outputs[:, : objective.outputs], held.targets) * held.weights)
        )
    else:
        _, loss = fit_confidence(objective, held.outputs, held.targets, held.weights)
    if run.settings.keep_best or run.settings.members == 1:
        return loss
    # Members that have learnt nothing gain nothing, so the allowance is at most what they have learnt.
    learnt = objective.constant_loss(held.targets, held.weights) * held.weights.mean() - loss
    return loss - float(np.clip(learnt, 0, _AVERAGING_ALLOWANCE * loss))
