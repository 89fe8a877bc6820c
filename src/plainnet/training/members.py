"""One run: members start from seeds or a checkpoint, train on their folds, and predict held-out rows."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.interface import Engine, MemberState
from plainnet.model.ensemble import Member
from plainnet.model.layers import Weights
from plainnet.model.network import MAX_WEIGHTS, Network
from plainnet.model.target import Target
from plainnet.support.errors import require
from plainnet.support.launch import check_ranks_agree, on_first_rank
from plainnet.support.processes import can_fan_out, fan_out
from plainnet.training.augmenting import Augmenter
from plainnet.training.calibration import averaged, predict_held_out
from plainnet.training.checkpoints import CheckpointFile, Identity
from plainnet.training.display import show_progress
from plainnet.training.engine_choice import Runtime, start_engine
from plainnet.training.feeds import Feed
from plainnet.training.held_out import HeldOut
from plainnet.training.history import mean_history
from plainnet.training.loop import MemberProgress, Progress, divergence, run_epochs
from plainnet.training.pace import Pace
from plainnet.training.settings import Settings
from plainnet.training.shards import Shard, Shards, fingerprint
from plainnet.training.term_rates import term_rates

_BLOWN_UP = 1000  # a loss this many times that of an untrained network has diverged, though still finite
_ROWS_CHECKED = 256


@dataclass(frozen=True)
class Run:
    settings: Settings
    members: tuple[Member, ...]
    progress: Progress
    held_out: HeldOut
    seconds: float


_Trained = tuple[list[Weights], Progress, list[HeldOut]]


def train_members(
    target: Target,
    settings: Settings,
    shards: Shards,
    seed: int,
    runtime: Runtime,
    checkpoint: CheckpointFile | None = None,
    choices: str = "",
) -> Run:
    """Train a member on each of the shards' folds. `choices` is as in `Identity`."""
    start, network = time.monotonic(), settings.network(plan := shards.data.plan, target)
    job = network, settings, shards, member_seeds(network, settings.members, seed), runtime
    if checkpoint or runtime.ranks:
        loss = "" if target.error in ("rmse", "log_loss") else repr(target.objective)  # as the user chose
        identity = Identity(settings, seed, shards.rows, fingerprint(shards) + loss, choices)
        check_ranks_agree(identity, Identity.difference)
        weights, progress, held_out = _train_together(*job, (checkpoint, identity) if checkpoint else None)
    elif not callable(shards.folds) and settings.members > 1 and not runtime.deadline and can_fan_out():
        weights, progress, held_out = _train_apart(*job)
    else:
        weights, progress, held_out = _train_together(*job)
    return Run(
        settings,
        tuple(Member(plan, network, each) for each in weights),
        progress,
        averaged(held_out, network),
        time.monotonic() - start,
    )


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
    examples = sample.examples
    guess = (
        network.objective.constant_guess(examples.targets, examples.weights)
        if settings.start_at_prior
        else None
    )
    return [
        MemberState(
            network.initial_weights(settings.start, np.random.default_rng([seed, 0]), guess),
            seed,
            sparse_rates=term_rates(network, settings, examples, fold.training),
        )
        for seed, fold in zip(seeds, sample.folds, strict=True)
    ]


def _train_together(
    network: Network,
    settings: Settings,
    shards: Shards,
    seeds: Sequence[int],
    runtime: Runtime,
    checkpoint: tuple[CheckpointFile, Identity] | None = None,
) -> _Trained:
    sample, indexes = shards.read(0), range(len(seeds))
    saved = checkpoint and on_first_rank(partial(checkpoint[0].read, checkpoint[1]))
    members = saved.members if saved else new_members(network, settings, sample, seeds)
    progress = saved.progress if saved else Progress([MemberProgress() for _ in seeds])
    engine = start_engine(runtime, network, settings, members, sample.examples, shards.rows)
    del members, saved  # the engine has its own copy, which for text is large
    with closing(engine), show_progress(settings.epochs, runtime.verbose) as show:
        after_epoch = [show]
        if checkpoint:
            after_epoch.insert(
                0, checkpoint[0].saver(checkpoint[1], lambda: list(map(engine.state, indexes)))
            )
        feed = Feed(engine, shards, seeds, settings.batch_size, Augmenter.of(shards.data.plan, settings))
        pace = _pace(engine, feed, runtime.deadline, len(seeds)) if runtime.deadline else None
        run_epochs(engine, feed, network, settings, progress, after_epoch, pace)
        check_not_blown_up(engine, network, settings, sample, progress)
        held_out = predict_held_out(engine, feed, network, len(seeds))
        return list(map(engine.weights, indexes)), progress, held_out


def _pace(engine: Engine, feed: Feed, deadline: float, members: int) -> Pace:
    """Time is kept back for the last epoch's validation, and for the held-out predictions."""
    for _, (chunk, rows) in islice(feed.validation(range(members)), 1):
        engine.score(chunk, {index: own[:1] for index, own in rows.items()})  # compiles, on the first run
        start = time.monotonic()
        engine.score(chunk, rows)
        deadline -= (time.monotonic() - start) * (feed.shards + 1)
    return Pace(deadline)


def _train_apart(
    network: Network, settings: Settings, data: Shards, seeds: Sequence[int], runtime: Runtime
) -> _Trained:
    """A joblib job for each member. Members never affect each other, so the result is the same."""
    alone, folds = replace(runtime, threads=1, verbose=False), data.read(0).folds
    calls = [
        (network, settings, replace(data, folds=[fold]), [seed], alone)
        for fold, seed in zip(folds, seeds, strict=True)
    ]
    weights, progresses, held_out = zip(*fan_out(_train_together, calls), strict=True)
    progress = Progress(
        [each.members[0] for each in progresses],
        max(each.epochs for each in progresses),
        mean_history([each.history for each in progresses]),
    )
    return [each[0] for each in weights], progress, [part for parts in held_out for part in parts]


def check_not_blown_up(
    engine: Engine, network: Network, settings: Settings, shard: Shard, progress: Progress
) -> None:
    """The last epoch's loss does not show what its last step did, so a few rows are scored after it."""
    examples, rows = shard.examples, shard.folds[0].training[:_ROWS_CHECKED]
    sample = Examples(examples.rows.take(rows), examples.targets[rows])
    scores = engine.score(engine.load(sample), dict.fromkeys(range(len(shard.folds)), np.arange(len(rows))))
    losses = [(progress.history["train_loss"][-1], examples)]
    for loss, scored in losses + [(totals.loss / len(rows), sample) for totals in scores.values()]:
        untrained = network.objective.losses(np.zeros((1, network.outputs)), scored.targets)
        if not loss <= _BLOWN_UP * (1 + np.average(untrained, weights=scored.weights)):
            raise divergence(settings, f"the loss grew to {loss:.3g}")
