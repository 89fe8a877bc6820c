"""From a typed table to a trained MLP: the plan, the members and their folds, and the run."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from plainnet.data.schema import Schema
from plainnet.engines.interface import MemberState
from plainnet.features.plan import fit_plan
from plainnet.features.target import Target
from plainnet.network.rows import Examples, Rows
from plainnet.network.spec import MAX_WEIGHTS, Network
from plainnet.support.errors import require
from plainnet.training.dataset import Dataset
from plainnet.training.display import show_progress
from plainnet.training.engine_choice import Hardware, start_engine
from plainnet.training.feeds import MemoryFeed
from plainnet.training.folds import Fold, held_out_folds, splitter_folds
from plainnet.training.initialisation import constant_guess, initial_weights
from plainnet.training.loop import MemberProgress, Progress, divergence, run_epochs
from plainnet.training.model import NetworkModel, build_network
from plainnet.training.settings import Settings
from plainnet.training.term_rates import term_rates

_BLOWN_UP = 1000  # a loss this many times that of an untrained network has diverged, though still finite


def fit_network(
    schema: Schema,
    data: Dataset,
    target: Target,
    settings: Settings,
    hardware: Hardware,
    seed: int,
    *,
    validation: Dataset | None = None,
    folds: list[Fold] | None = None,
    verbose: bool = False,
) -> NetworkModel:
    """Members are judged on `validation` if it is given, and otherwise on their folds."""
    plan, rows = fit_plan(schema, data.table, settings.encodings)
    network = build_network(plan, target, settings)
    examples, held_out = _examples(rows, data, target), None
    if validation is not None:
        held_out = _examples(plan.encode(validation.table), validation, target)
        folds = [Fold(np.arange(rows.length), np.arange(validation.table.length))] * settings.members
    elif folds is None:
        rng, classes = np.random.default_rng(seed), _classes(target, examples.targets)
        folds = held_out_folds(
            rows.length, settings.members, settings.validation_fraction, rng, classes, data.groups
        )
    settings = replace(settings, members=len(folds))
    require(
        network.weight_count * settings.members <= MAX_WEIGHTS,
        f"{settings.members} networks of {network.weight_count:,} weights pass the limit of {MAX_WEIGHTS:,} in all. "
        "Use fewer members or smaller hidden layers.",
    )

    seeds = np.random.SeedSequence(seed).generate_state(settings.members).tolist()
    prior = constant_guess(network, examples)
    members = [
        MemberState(
            initial_weights(network, settings, prior, np.random.default_rng([each, 0])),
            each,
            sparse_rates=term_rates(network, settings, examples, fold.training),
        )
        for each, fold in zip(seeds, folds, strict=True)
    ]
    progress = Progress([MemberProgress() for _ in members])
    with closing(start_engine(hardware, network, settings, members, examples)) as engine:
        feed = MemoryFeed(engine, examples, held_out, folds, seeds)
        with show_progress(settings.epochs, verbose) as after_epoch:
            run_epochs(engine, feed, network, settings, progress, after_epoch)
        weights = [engine.weights(index) for index in range(settings.members)]

    if not all(np.isfinite(array).all() for member in weights for array in member.values()):
        raise divergence(settings, "the last step left weights that are not finite")
    if (loss := progress.history["train_loss"][-1]) > _BLOWN_UP * _untrained_loss(network, examples):
        raise divergence(settings, f"the loss grew to {loss:.3g}")
    kept_epochs = tuple(
        member.best_epoch if settings.keep_best and "val_loss" in member.figures else member.epochs
        for member in progress.members
    )
    return NetworkModel(plan, target, settings, weights, progress.history, kept_epochs)


def folds_from_splitter(cv: Any, members: int | None, data: Dataset, target: Target) -> list[Fold]:
    encoded = target.encode(data.y.values)
    return splitter_folds(cv, members, encoded, _classes(target, encoded), data.groups)


def _examples(rows: Rows, data: Dataset, target: Target) -> Examples:
    # Weights average 1, so that their scale does not change the size of a step.
    weights = None if data.weights is None else (data.weights / data.weights.mean()).astype(np.float32)
    return Examples(rows, target.encode(data.y.values).astype(np.float32), weights, target.scale)


def _classes(target: Target, encoded: np.ndarray) -> np.ndarray | None:
    return encoded[:, 0].astype(np.int64) if target.task in ("binary", "multiclass") else None


def _untrained_loss(network: Network, examples: Examples) -> float:
    """About the loss of a network whose outputs are of size 1."""
    if network.loss != "squared_error":
        return float(np.log(1 + network.outputs))
    return 1 + float(
        np.average(np.square(examples.targets, dtype=np.float64).mean(axis=1), weights=examples.weights)
    )
