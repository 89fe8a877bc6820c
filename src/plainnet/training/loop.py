"""The epoch loop: train, validate, keep the best, stop. It serves every engine and every source of data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from plainnet.engines.interface import Engine, Pass, Totals, add_up
from plainnet.model.network import Network
from plainnet.model.record import History
from plainnet.support.errors import DivergenceError
from plainnet.support.wording import option
from plainnet.training.feeds import ChunkRows, Feed
from plainnet.training.history import epoch_figures, record
from plainnet.training.pace import Pace
from plainnet.training.settings import Schedule, Settings

WARM_UP = 0.1  # the share of the steps over which a decaying schedule first rises


def rate_factors(schedule: Schedule, first_step: int, count: int, total_steps: int) -> np.ndarray:
    """What the learning rate is multiplied by in `count` steps from `first_step` on."""
    return _factors_at(schedule, np.minimum((first_step + np.arange(count) + 0.5) / total_steps, 1))


def _factors_at(schedule: Schedule, progress: np.ndarray) -> np.ndarray:
    if schedule == "constant":
        return np.ones(len(progress))
    left = (1 - progress) / (1 - WARM_UP)
    decay = left if schedule == "linear" else np.sin(np.pi / 2 * left) ** 2
    return np.where(progress < WARM_UP, progress / WARM_UP, decay)


@dataclass
class MemberProgress:
    steps: int = 0
    best_loss: float = math.inf
    best_epoch: int = 0  # counted from 1
    kept_epoch: int = 0  # the one that its weights will be from
    stopped: bool = False
    gain_epoch: int = 0  # the last in which the loss fell by more than a tolerance that is set
    figures: dict[str, float] = field(default_factory=dict)  # of its latest epoch


@dataclass
class Progress:
    """With the engine's state, all that a run needs to carry on."""

    members: list[MemberProgress]
    epochs: int = 0
    history: History = field(default_factory=dict)


def run_epochs(
    engine: Engine,
    feed: Feed,
    network: Network,
    settings: Settings,
    progress: Progress,
    after_epoch: Sequence[Callable[[Progress], None]] = (),
    pace: Pace | None = None,
) -> None:
    """Train until the epochs, every member's patience or the time have run out, updating `progress`."""

    def train(work: ChunkRows) -> dict[int, Totals]:
        chunk, orders = work
        passes = {}
        for index, order in orders.items():
            member, count = progress.members[index], -(-len(order) // settings.batch_size)
            total_steps = settings.epochs * feed.steps_per_epoch(index)
            factors = rate_factors(settings.schedule, member.steps, count, total_steps)
            passes[index] = Pass(order, settings.learning_rate * factors)
            member.steps += count
        return engine.train(chunk, passes)

    def train_in_time(pace: Pace, active: list[int]) -> Iterator[dict[int, Totals]]:
        size = settings.batch_size
        for chunk, orders in feed.training(progress.epochs, active):
            longest = max(orders, key=lambda index: len(orders[index]))
            steps = -(-len(orders[longest]) // size)
            left = settings.epochs * feed.steps_per_epoch(longest) - progress.members[longest].steps
            for first, positions in pace.stretches(steps, max(steps, left)):
                rates, passes = settings.learning_rate * _factors_at(settings.schedule, positions), {}
                for index, order in orders.items():
                    rows = order[first * size : (first + len(rates)) * size]
                    passes[index] = Pass(rows, rates[: -(-len(rows) // size)])
                    progress.members[index].steps += len(passes[index].rates)
                yield engine.train(chunk, passes)
            if pace.position == 1:
                return

    while progress.epochs < settings.epochs and not (pace and pace.position == 1):
        active = [index for index, member in enumerate(progress.members) if not member.stopped]
        if not active:
            break
        trained = add_up(
            train_in_time(pace, active) if pace else map(train, feed.training(progress.epochs, active))
        )
        validated = add_up(engine.score(*work) for _, work in feed.validation(active))
        progress.epochs += 1

        improved = []
        for index in active:
            member = progress.members[index]
            figures = member.figures = epoch_figures(network, trained[index], validated.get(index))
            if not math.isfinite(trained[index].loss):
                raise divergence(settings, f"the loss stopped being finite in epoch {progress.epochs}")
            loss = figures.get("val_loss", figures.get("train_loss", math.inf))
            if settings.tolerance and loss < member.best_loss - settings.tolerance:
                member.gain_epoch = progress.epochs
            if loss < member.best_loss:
                member.best_loss, member.best_epoch = loss, progress.epochs
            if settings.patience is not None:
                since = member.gain_epoch if settings.tolerance else member.best_epoch
                member.stopped = progress.epochs - since >= settings.patience
            if not (settings.keep_best and "val_loss" in figures):
                member.kept_epoch = progress.epochs
            elif (
                loss
                <= member.best_loss * (1 + settings.keep_slack)
                + settings.keep_margin / validated[index].weight
            ):
                member.kept_epoch = progress.epochs
                improved.append(index)
        engine.remember(improved)
        # A member that has stopped goes on counting with its last figures, so that the mean does not jump.
        record(progress.history, [member.figures for member in progress.members])
        for call in after_epoch:
            call(progress)
    engine.recall()


def divergence(settings: Settings, symptom: str) -> DivergenceError:
    advice = f"Try a lower learning rate, such as {settings.learning_rate / 10:.2g}"
    if settings.recipe == "textbook":
        advice += f", or {option('recipe', 'auto')}, which also scales the target"
    return DivergenceError(f"Training diverged: {symptom}. {advice}.")
