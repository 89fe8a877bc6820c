"""From a typed table to a trained MLP: the plan, the folds, a run for each contender, and calibration."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr

from plainnet.columns.schema import Schema
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import Fold, held_out_folds, splitter_folds
from plainnet.encoders.plan import FeaturePlan, fit_plan
from plainnet.encoders.rows import Examples, Rows
from plainnet.model.target import Target
from plainnet.training.calibration import fit_confidence, fit_intervals
from plainnet.training.held_out import HeldOut
from plainnet.training.members import Run, Venue, train_members
from plainnet.training.model import NetworkModel, build_network
from plainnet.training.settings import Settings
from plainnet.training.shards import InMemory, Shard, Shards
from plainnet.training.streams import OnDisk, Stream, encode_stream, plan_stream

# Held-out rows see one member each, and members trained to the end gain more from being averaged.
_AVERAGING_ALLOWANCE = 0.13
# Averaging members softens their probabilities, so it does part of a temperature's work.
_SHARE_OF_SOFTENING = 0.7
_MOST_AVERAGED_OUTPUTS = 4


def fit_network(
    schema: Schema,
    data: Dataset,
    target: Target,
    contenders: Sequence[Settings],
    venue: Venue,
    seed: int,
    *,
    validation: Dataset | None = None,
    folds: list[Fold] | None = None,
) -> NetworkModel:
    """Members are judged on `validation` if it is given, and otherwise on their folds."""
    shared, encoded = contenders[0], target.encode(data.y.values)
    classes = _classes(target, encoded)
    plan, rows = fit_plan(schema, data.table, shared.encodings)
    if shared.encodings.level_statistics:
        plan, rows = plan.learn_statistics(
            rows, _averaged_targets(target, encoded), data.weights, data.groups, seed
        )
    examples, held_out = _examples(rows, data, target), None
    if validation is not None:
        held_out = _examples(plan.encode(validation.table), validation, target)
        folds = [Fold(np.arange(rows.length), np.arange(validation.table.length))] * shared.members
    elif folds is None:
        rng = np.random.default_rng(seed)
        folds = held_out_folds(
            rows.length, shared.members, shared.validation_fraction, rng, classes, data.groups
        )
    return _best_model(plan, target, contenders, InMemory(Shard(examples, folds, held_out)), venue, seed)


def fit_streamed_network(
    stream: Stream, target: Target, contenders: Sequence[Settings], venue: Venue, seed: int, balanced: bool
) -> NetworkModel:
    shared = contenders[0]
    plan = plan_stream(stream, shared.encodings)
    encoded = encode_stream(stream, plan, target, seed)
    with closing(encoded.spool):
        shards = OnDisk(encoded, target, shared.members, shared.validation_fraction, balanced)
        return _best_model(plan, target, contenders, shards, venue, seed)


def _best_model(
    plan: FeaturePlan, target: Target, contenders: Sequence[Settings], shards: Shards, venue: Venue, seed: int
) -> NetworkModel:
    if not shards.validates:
        contenders = contenders[:1]
    runs = (
        train_members(
            build_network(plan, target, settings),
            replace(settings, members=shards.sizes.shape[1]),
            shards,
            seed,
            replace(venue, checkpoint=venue.checkpoint and venue.checkpoint.for_contender(number)),
        )
        for number, settings in enumerate(contenders, 1)
    )
    best = min(runs, key=lambda run: _expected_loss(run, target)) if len(contenders) > 1 else next(runs)
    return _calibrated_model(plan, target, best)


def _expected_loss(run: Run, target: Target) -> float:
    held = run.held_out
    if not len(held.targets):
        return 0.0
    if target.task == "regression":
        errors = held.outputs[:, : target.width] - held.targets
        loss = float(np.sum(np.square(errors).mean(axis=1) * held.weights))
    else:
        _, loss = fit_confidence(target.loss, held.outputs, held.targets, held.weights)
    if run.settings.keep_best or run.settings.members == 1:
        return loss
    # Members that have learnt nothing gain nothing, so the allowance is at most what they have learnt.
    return loss - float(np.clip(_constant_loss(held, target) - loss, 0, _AVERAGING_ALLOWANCE * loss))


def _constant_loss(held: HeldOut, target: Target) -> float:
    """That of the best constant guess, on the scale of `_expected_loss`."""
    means = np.average(held.targets, axis=0, weights=held.weights)
    if target.task == "regression":
        return float(np.sum(np.square(held.targets - means).mean(axis=1) * held.weights))
    if target.task == "multiclass":
        shares = np.bincount(held.targets[:, 0].astype(np.int64), held.weights) / held.weights.sum()
    else:
        shares = np.concatenate([means, 1 - means]).clip(0)
    return float(entr(shares).sum() * held.weights.mean())


def _calibrated_model(plan: FeaturePlan, target: Target, run: Run) -> NetworkModel:
    held, intervals = run.held_out, None
    if target.task == "regression" and target.width == 1:
        intervals = fit_intervals(target.decode(held.outputs), target.decode(held.targets)[:, 0])
    elif target.task != "regression" and run.settings.calibrate:
        factor, _ = fit_confidence(target.loss, held.outputs, held.targets, held.weights)
        if factor < 1 and len(run.weights) > 1:
            factor **= _SHARE_OF_SOFTENING
        last = len(run.settings.hidden_layer_sizes)
        for weights in run.weights:  # folded into the last layer, so the model stays a plain MLP
            for name in {f"weight{last}", f"bias{last}", "" if last else "sparse"} & weights.keys():
                weights[name] = weights[name] * np.float32(factor)
    kept_epochs = tuple(member.kept_epoch for member in run.progress.members)
    return NetworkModel(plan, target, run.settings, run.weights, run.progress.history, kept_epochs, intervals)


def folds_from_splitter(cv: Any, members: int | None, data: Dataset, target: Target) -> list[Fold]:
    encoded = target.encode(data.y.values)
    return splitter_folds(cv, members, encoded, _classes(target, encoded), data.groups)


def _examples(rows: Rows, data: Dataset, target: Target) -> Examples:
    # Weights average 1, so that their scale does not change the size of a step.
    weights = None if data.weights is None else (data.weights / data.weights.mean()).astype(np.float32)
    return Examples(rows, target.encode(data.y.values).astype(np.float32), weights, target.scale)


def _classes(target: Target, encoded: np.ndarray) -> np.ndarray | None:
    return encoded[:, 0].astype(np.int64) if target.task in ("binary", "multiclass") else None


def _averaged_targets(target: Target, encoded: np.ndarray) -> np.ndarray:
    """(rows, columns): what a category level's mean is taken of. With many outputs, only counts are kept."""
    if target.outputs > _MOST_AVERAGED_OUTPUTS:
        return encoded[:, :0]
    return (encoded == np.arange(target.outputs)).astype(float) if target.task == "multiclass" else encoded
