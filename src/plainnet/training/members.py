"""One run: members start from their seeds, train on their folds, and predict the rows that they held out."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from plainnet.engines.interface import Engine, MemberState
from plainnet.network.rows import Examples
from plainnet.network.spec import MAX_WEIGHTS, Network, Weights
from plainnet.support.errors import require
from plainnet.training.display import show_progress
from plainnet.training.engine_choice import Hardware, start_engine
from plainnet.training.feeds import MemoryFeed
from plainnet.training.folds import Fold
from plainnet.training.initialisation import constant_guess, initial_weights
from plainnet.training.loop import MemberProgress, Progress, divergence, run_epochs
from plainnet.training.settings import Settings
from plainnet.training.term_rates import term_rates

_BLOWN_UP = 1000  # a loss this many times that of an untrained network has diverged, though still finite
_ROWS_CHECKED = 256
_MOST_HELD_OUT_VALUES = 2_000_000  # rows × outputs, for each member


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows by the members that did not train on them."""

    outputs: np.ndarray  # (rows, outputs): the mean of those members' last layers
    targets: np.ndarray  # as in `Examples`
    weights: np.ndarray


@dataclass(frozen=True)
class Run:
    settings: Settings
    weights: list[Weights]
    progress: Progress
    held_out: HeldOut


def train_members(
    network: Network,
    settings: Settings,
    examples: Examples,
    validation: Examples | None,
    folds: list[Fold],
    hardware: Hardware,
    seed: int,
    verbose: bool,
) -> Run:
    """A member for each fold. The folds' validation rows are rows of `validation`, if that is given."""
    require(
        network.weight_count * len(folds) <= MAX_WEIGHTS,
        f"{len(folds)} networks of {network.weight_count:,} weights pass the limit of {MAX_WEIGHTS:,} "
        "in all. Use fewer members or smaller hidden layers.",
    )
    seeds = np.random.SeedSequence(seed).generate_state(len(folds)).tolist()
    prior = constant_guess(network, examples)
    members = [
        MemberState(
            initial_weights(network, settings, prior, np.random.default_rng([each, 0])),
            each,
            sparse_rates=term_rates(network, settings, examples, fold.training),
        )
        for each, fold in zip(seeds, folds, strict=True)
    ]
    progress = Progress([MemberProgress() for _ in folds])
    with closing(start_engine(hardware, network, settings, members, examples)) as engine:
        del members  # the engine has its own copy, which for text is large
        feed = MemoryFeed(engine, examples, validation, folds, seeds)
        with show_progress(settings.epochs, verbose) as after_epoch:
            run_epochs(engine, feed, network, settings, progress, after_epoch)
        _check_not_blown_up(engine, network, settings, examples, folds, progress)
        held_out = _predict_held_out(engine, feed, network, validation or examples, len(folds))
        return Run(settings, [engine.weights(index) for index in range(len(folds))], progress, held_out)


def _check_not_blown_up(
    engine: Engine,
    network: Network,
    settings: Settings,
    examples: Examples,
    folds: list[Fold],
    progress: Progress,
) -> None:
    """The last epoch's loss does not show what its last step did, so a few rows are scored after it."""
    rows = folds[0].training[:_ROWS_CHECKED]
    sample = Examples(examples.rows.take(rows), examples.targets[rows])
    scores = engine.score(engine.load(sample), dict.fromkeys(range(len(folds)), np.arange(len(rows))))
    losses = [(progress.history["train_loss"][-1], examples)]
    for loss, scored in losses + [(totals.loss / len(rows), sample) for totals in scores.values()]:
        if not loss <= _BLOWN_UP * _untrained_loss(network, scored):
            raise divergence(settings, f"the loss grew to {loss:.3g}")


def _untrained_loss(network: Network, examples: Examples) -> float:
    """About the loss of a network whose outputs are of size 1."""
    if network.loss != "squared_error":
        return float(np.log(1 + network.outputs))
    squares = np.square(examples.targets, dtype=np.float64).mean(axis=1)
    return 1 + float(np.average(squares, weights=examples.weights))


def _predict_held_out(
    engine: Engine, feed: MemoryFeed, network: Network, examples: Examples, members: int
) -> HeldOut:
    ((chunk, rows),) = feed.validation(range(members))
    rows = {
        member: each[:: 1 + len(each) * network.outputs // _MOST_HELD_OUT_VALUES]
        for member, each in rows.items()
    }
    held = np.unique(np.concatenate([np.arange(0), *rows.values()]))
    sums, counts = np.zeros((len(held), network.outputs)), np.zeros((len(held), 1))
    for member, outputs in (engine.outputs(chunk, rows) if rows else {}).items():
        places = np.searchsorted(held, rows[member])
        sums[places] += outputs
        counts[places] += 1
    weights = np.ones(len(held)) if examples.weights is None else examples.weights[held]
    usable = (weights > 0) & np.isfinite(sums).all(axis=1)
    return HeldOut((sums / counts)[usable], examples.targets[held][usable], weights[usable])
