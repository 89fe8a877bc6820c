"""Training a network's members side by side on one engine, and predicting the rows that they hold out."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.interface import Engine, MemberState, StepRule
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.training.features import Features
from plainnet.training.held_out import HeldOut
from plainnet.training.networks.course import Rates, Stopping
from plainnet.training.networks.display import show_progress
from plainnet.training.networks.engine_choice import Work, estimate_work, start_engine
from plainnet.training.networks.feeds import Augmentation, Feed
from plainnet.training.networks.loop import Diverged, EpochLoop
from plainnet.training.networks.pace import Pace
from plainnet.training.progress import Progress
from plainnet.training.run_files import RunFile, RunState
from plainnet.training.runtime import Runtime

_BLOWN_UP = 1000  # a loss this many times that of an untrained network has diverged, though still finite
_ROWS_CHECKED = 256
_MOST_HELD_OUT_VALUES = 2_000_000  # rows × outputs, for each member
_ENOUGH_HELD_OUT_ROWS = 50_000  # for each member; no further shard is read


@dataclass(frozen=True)
class Trained:
    weights: list[Weights]
    progress: Progress
    held_out: list[HeldOut]  # a part for each member and shard
    states: list[MemberState]  # only if they were asked for


@dataclass(frozen=True)
class Training:
    """One network, how it is to be trained, and on what. Each of the features' folds has a member."""

    network: Network
    rule: StepRule
    rates: Rates
    stopping: Stopping
    augmentations: tuple[Augmentation, ...]
    features: Features

    def work(self, epochs: int) -> Work:
        features = self.features
        rows = features.sizes[..., 0].sum() / features.members
        return estimate_work(
            self.network, self.rule, features.members, epochs, rows, features.read(0).examples.rows
        )

    def run(
        self,
        start: Callable[[], RunState],
        runtime: Runtime,
        file: RunFile | None = None,
        keep_states: bool = False,
    ) -> Trained:
        """Train to the end from the state that `start` gives, saving in `file` on the way."""
        state = start()
        progress, seeds = state.progress, [member.seed for member in state.members]
        work = self.work(max(1, self.rates.epochs - progress.epochs))
        engine = (runtime.start_engine or start_engine)(runtime, self.network, self.rule, state.members, work)
        del state  # the engine has its own copy, which for text is large
        numbers = range(len(seeds))
        with closing(engine), show_progress(self.rates.epochs, runtime.verbose) as show:
            feed = Feed(engine, self.features, seeds, self.rule.batch_size, self.augmentations)
            pace = _pace(engine, feed, runtime.deadline, numbers) if runtime.deadline else None
            loop = EpochLoop(engine, feed, self.network, self.rates, self.stopping, progress, pace)

            def save(_: Progress) -> None:
                if file:
                    file.save(lambda: RunState(progress, list(map(engine.state, numbers))), loop.is_finished)

            loop.run([save, show])
            self._check_not_blown_up(engine, progress)
            held_out = self._predict_held_out(engine, feed)
            states = list(map(engine.state, numbers)) if keep_states else []
            return Trained(list(map(engine.weights, numbers)), progress, held_out, states)

    def for_member(self, member: int) -> "Training":
        return replace(self, features=self.features.for_member(member))

    def _check_not_blown_up(self, engine: Engine, progress: Progress) -> None:
        """The last epoch's loss does not show what its last step did, so a few rows are scored after it."""
        shard = self.features.read(0)
        examples, rows = shard.examples, shard.folds[0].training[:_ROWS_CHECKED]
        losses = [(progress.history["train_loss"][-1], examples)]
        if len(rows):
            few = Examples(examples.rows.take(rows), examples.targets[rows])
            scores = engine.score(
                engine.load(few), dict.fromkeys(range(len(shard.folds)), np.arange(len(rows)))
            )
            losses += [(totals.loss / len(rows), few) for totals in scores.values()]
        for loss, scored in losses:
            untrained = self.network.objective.losses(np.zeros((1, self.network.outputs)), scored.targets)
            if not loss <= _BLOWN_UP * (1 + np.average(untrained, weights=scored.weights)):
                raise Diverged(f"the loss grew to {loss:.3g}")

    def _predict_held_out(self, engine: Engine, feed: Feed) -> list[HeldOut]:
        parts, rows_before, taken, outputs = [], 0, 0, self.network.outputs
        for shard, (chunk, held_out) in feed.validation(range(self.features.members)):
            rows = {
                member: numbers[:: 1 + len(numbers) * outputs // _MOST_HELD_OUT_VALUES]
                for member, numbers in held_out.items()
            }
            for member, predicted in engine.outputs(chunk, rows).items():
                parts.append(shard.held_out(rows[member], predicted, rows_before))
            rows_before += shard.validation_examples.rows.length
            taken += max(map(len, rows.values()))
            if taken >= min(_ENOUGH_HELD_OUT_ROWS, _MOST_HELD_OUT_VALUES // outputs):
                break
        return parts


def _pace(engine: Engine, feed: Feed, deadline: float, members: Sequence[int]) -> Pace:
    """Time is kept back for the last epoch's validation, and for the held-out predictions."""
    for _, (chunk, rows) in islice(feed.validation(members), 1):
        engine.score(
            chunk, {member: numbers[:1] for member, numbers in rows.items()}
        )  # compiles, on the first run
        start = time.monotonic()
        engine.score(chunk, rows)
        deadline -= (time.monotonic() - start) * (feed.shards + 1)
    return Pace(deadline)
