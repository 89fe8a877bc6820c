"""The epoch loop: train, validate, keep the best, stop. It serves every engine and every source of data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from plainnet.engines.interface import Engine, Pass, Totals, add_up
from plainnet.model.network import Network
from plainnet.training.networks.course import Rates, Stopping
from plainnet.training.networks.feeds import Feed
from plainnet.training.networks.pace import Pace
from plainnet.training.progress import Progress, epoch_figures, record


class Diverged(Exception):
    """Its message is the symptom. The spec, which knows what to advise, makes the user's error of it."""


@dataclass(frozen=True)
class EpochLoop:
    engine: Engine
    feed: Feed
    network: Network
    rates: Rates
    stopping: Stopping
    progress: Progress  # which the loop updates
    pace: Pace | None = None  # under a time limit

    def run(self, after_epoch: Sequence[Callable[[Progress], None]] = ()) -> None:
        """Train until the epochs, every member's patience or the time have run out."""
        while not self.is_finished:
            active = [number for number, member in enumerate(self.progress.members) if not member.stopped]
            trained = add_up(self._train_in_time(self.pace, active) if self.pace else self._train(active))
            validated = add_up(self.engine.score(*work) for _, work in self.feed.validation(active))
            self.progress.epochs += 1
            improved = [
                number for number in active if self._judge(number, trained[number], validated.get(number))
            ]
            self.engine.remember(improved)
            # A member that has stopped goes on counting with its last figures, so that the mean does not
            # jump.
            record(self.progress.history, [member.figures for member in self.progress.members])
            for call in after_epoch:
                call(self.progress)
        self.engine.recall()

    @property
    def is_finished(self) -> bool:
        out_of_time = self.pace is not None and self.pace.position == 1
        all_stopped = all(member.stopped for member in self.progress.members)
        return self.progress.epochs >= self.rates.epochs or all_stopped or out_of_time

    def _train(self, active: list[int]) -> Iterator[dict[int, Totals]]:
        """One epoch. Yields the members' totals for each shard."""
        for chunk, orders in self.feed.training(self.progress.epochs, active):
            passes = {}
            for number, order in orders.items():
                member, steps = self.progress.members[number], self.feed.steps_in(order)
                total_steps = self.rates.epochs * self.feed.steps_per_epoch(number)
                passes[number] = Pass(order, self.rates.of_steps(member.steps, steps, total_steps))
                member.steps += steps
            yield self.engine.train(chunk, passes)

    def _train_in_time(self, pace: Pace, active: list[int]) -> Iterator[dict[int, Totals]]:
        """As `_train`, in short stretches between which the pace looks at the clock."""
        members, batch_size = self.progress.members, self.feed.batch_size
        for chunk, orders in self.feed.training(self.progress.epochs, active):
            longest = max(orders, key=lambda number: len(orders[number]))
            steps = self.feed.steps_in(orders[longest])
            steps_left = self.rates.epochs * self.feed.steps_per_epoch(longest) - members[longest].steps
            for first_step, positions in pace.stretches(steps, max(steps, steps_left)):
                rates, passes = self.rates.at(positions), {}
                for number, order in orders.items():
                    rows = order[first_step * batch_size : (first_step + len(rates)) * batch_size]
                    passes[number] = Pass(rows, rates[: self.feed.steps_in(rows)])
                    members[number].steps += len(passes[number].rates)
                yield self.engine.train(chunk, passes)
            if pace.position == 1:
                return

    def _judge(self, number: int, trained: Totals, validated: Totals | None) -> bool:
        """Note a member's epoch. Returns whether the engine is to remember its present weights."""
        member, epoch = self.progress.members[number], self.progress.epochs
        member.figures = epoch_figures(self.network, trained, validated)
        if not math.isfinite(trained.loss):
            raise Diverged(f"the loss stopped being finite in epoch {epoch}")
        loss = member.figures.get("val_loss", member.figures.get("train_loss", math.inf))
        self.stopping.note_loss(member, loss, epoch)
        if not (self.stopping.keep_best and validated and validated.weight > 0):
            member.kept_epoch = epoch
            return False
        is_kept = self.stopping.is_good_enough(loss, member.best_loss, validated.weight)
        if is_kept:
            member.kept_epoch = epoch
        return is_kept
