"""One run: members start from seeds or a checkpoint, train on their folds, and predict held-out rows."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.interface import Engine, MemberState
from plainnet.model.network import MAX_WEIGHTS, Network, Weights
from plainnet.support.errors import InputError, require
from plainnet.support.fan_out import can_fan_out, fan_out
from plainnet.training.checkpoints import Checkpoint, CheckpointFile, Identity
from plainnet.training.display import show_progress
from plainnet.training.engine_choice import Hardware, start_engine
from plainnet.training.feeds import Feed
from plainnet.training.held_out import HeldOut, averaged, predict_held_out
from plainnet.training.history import mean_history
from plainnet.training.initialisation import constant_guess, initial_weights
from plainnet.training.loop import MemberProgress, Progress, divergence, run_epochs
from plainnet.training.settings import Settings
from plainnet.training.shards import InMemory, Shard, Shards, fingerprint
from plainnet.training.term_rates import term_rates

_BLOWN_UP = 1000  # a loss this many times that of an untrained network has diverged, though still finite
_ROWS_CHECKED = 256


@dataclass(frozen=True)
class Venue:
    """Where and how visibly a run happens. None of it changes the result, but by an engine's rounding."""

    hardware: Hardware
    verbose: bool = False
    checkpoint: CheckpointFile | None = None


@dataclass(frozen=True)
class Run:
    settings: Settings
    weights: list[Weights]
    progress: Progress
    held_out: HeldOut


_Trained = tuple[list[Weights], Progress, list[HeldOut]]


def train_members(network: Network, settings: Settings, shards: Shards, seed: int, venue: Venue) -> Run:
    """A member for each of the shards' folds."""
    seeds = member_seeds(network, settings.members, seed)
    if venue.checkpoint or venue.hardware.ranks:
        identity = Identity(settings, seed, shards.rows, fingerprint(shards))
        weights, progress, held_out = _train_together(network, settings, shards, seeds, venue, identity)
    elif isinstance(shards, InMemory) and len(seeds) > 1 and can_fan_out():
        weights, progress, held_out = _train_apart(network, settings, shards, seeds, venue.hardware)
    else:
        weights, progress, held_out = _train_together(network, settings, shards, seeds, venue)
    return Run(settings, weights, progress, averaged(held_out, network))


def member_seeds(network: Network, members: int, seed: int) -> list[int]:
    require(
        network.weight_count * members <= MAX_WEIGHTS,
        f"{members} networks of {network.weight_count:,} weights pass the limit of {MAX_WEIGHTS:,} "
        "in all. Use fewer members or smaller hidden layers.",
    )
    return np.random.SeedSequence(seed).generate_state(members).tolist()


def new_members(
    network: Network, settings: Settings, sample: Shard, seeds: Sequence[int]
) -> list[MemberState]:
    prior = constant_guess(network, sample.examples)
    return [
        MemberState(
            initial_weights(network, settings, prior, np.random.default_rng([seed, 0])),
            seed,
            sparse_rates=term_rates(network, settings, sample.examples, fold.training),
        )
        for seed, fold in zip(seeds, sample.folds, strict=True)
    ]


def _train_together(
    network: Network,
    settings: Settings,
    shards: Shards,
    seeds: Sequence[int],
    venue: Venue,
    identity: Identity | None = None,
) -> _Trained:
    sample, indexes, ranks = shards.read(0), range(len(seeds)), venue.hardware.ranks
    saved = identity and _saved_state(identity, venue)
    members = saved.members if saved else new_members(network, settings, sample, seeds)
    progress = saved.progress if saved else Progress([MemberProgress() for _ in seeds])
    engine = start_engine(venue.hardware, network, settings, members, sample.examples, shards.rows)
    del members, saved  # the engine has its own copy, which for text is large
    with closing(engine), show_progress(settings.epochs, venue.verbose) as show:
        after_epoch = [show]
        if identity and venue.checkpoint and not (ranks and ranks.rank):
            after_epoch.insert(0, venue.checkpoint.saver(identity, lambda: list(map(engine.state, indexes))))
        feed = Feed(engine, shards, seeds, settings.batch_size)
        run_epochs(engine, feed, network, settings, progress, after_epoch)
        check_not_blown_up(engine, network, settings, sample, progress)
        held_out = predict_held_out(engine, feed, network, len(seeds))
        return list(map(engine.weights, indexes)), progress, held_out


def _train_apart(
    network: Network, settings: Settings, data: InMemory, seeds: Sequence[int], hardware: Hardware
) -> _Trained:
    """A joblib job for each member. Members never affect each other, so the result is the same."""
    venue = Venue(replace(hardware, threads=1))
    calls = [(network, settings, data.of_member(index), [seed], venue) for index, seed in enumerate(seeds)]
    weights, progresses, held_out = zip(*fan_out(_train_together, calls), strict=True)
    progress = Progress(
        [each.members[0] for each in progresses],
        max(each.epochs for each in progresses),
        mean_history([each.history for each in progresses]),
    )
    return [each[0] for each in weights], progress, [part for parts in held_out for part in parts]


def _saved_state(identity: Identity, venue: Venue) -> Checkpoint | None:
    """Only the first rank needs the checkpoint's folder."""
    file, ranks = venue.checkpoint, venue.hardware.ranks
    if ranks is None:
        return file.read(identity) if file else None
    first, *others = ranks.from_each(identity)
    for rank, other in enumerate(others, 1):
        reason = other.difference(first)
        require(not reason, f"Rank {rank} has {reason}. Every rank needs rank 0's command and data.")
    try:
        saved = file.read(identity) if file and ranks.rank == 0 else None
    except InputError as error:
        with suppress(InputError):
            ranks.from_first(error)  # so that the others name the cause, and not a lost rank
        raise
    if isinstance(shared := ranks.from_first(saved), InputError):
        raise shared
    return shared


def check_not_blown_up(
    engine: Engine, network: Network, settings: Settings, shard: Shard, progress: Progress
) -> None:
    """The last epoch's loss does not show what its last step did, so a few rows are scored after it."""
    examples, rows = shard.examples, shard.folds[0].training[:_ROWS_CHECKED]
    sample = Examples(examples.rows.take(rows), examples.targets[rows])
    scores = engine.score(engine.load(sample), dict.fromkeys(range(len(shard.folds)), np.arange(len(rows))))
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
