"""The course of a network's training: its learning rates, and when it stops."""

from dataclasses import dataclass

import numpy as np

from plainnet.parameters.words import Schedule
from plainnet.training.progress import MemberProgress

WARM_UP = 0.1  # the share of the steps over which a decaying schedule first rises


@dataclass(frozen=True)
class Rates:
    learning_rate: float = 0.001
    schedule: Schedule = "constant"
    epochs: int = 50

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The learning rate at these points of the schedule, which runs from 0 to 1."""
        if self.schedule == "constant":
            return np.full(len(positions), self.learning_rate)
        left = (1 - positions) / (1 - WARM_UP)
        decay = left if self.schedule == "linear" else np.sin(np.pi / 2 * left) ** 2
        return self.learning_rate * np.where(positions < WARM_UP, positions / WARM_UP, decay)

    def of_steps(self, first_step: int, count: int, total_steps: int) -> np.ndarray:
        """The learning rate of `count` steps from `first_step` on."""
        if self.schedule == "constant":
            return np.full(count, self.learning_rate)
        return self.at(np.minimum((first_step + np.arange(count) + 0.5) / total_steps, 1))


@dataclass(frozen=True)
class Stopping:
    patience: int | None = None
    tolerance: float = 0.0  # a smaller fall of the loss does not renew the patience
    keep_best: bool = False  # return each member to its best epoch on its validation rows,
    keep_slack: float = 0.0  # or to a later epoch whose loss is within this share of the best,
    keep_margin: float = 0.0  # plus this much, summed over its validation rows

    def note_loss(self, member: MemberProgress, loss: float, epoch: int) -> None:
        """Update the member's best epoch, and stop it if its patience has run out."""
        if self.tolerance and loss < member.best_loss - self.tolerance:
            member.gain_epoch = epoch
        if loss < member.best_loss:
            member.best_loss, member.best_epoch = loss, epoch
        if self.patience is not None:
            last_gain = member.gain_epoch if self.tolerance else member.best_epoch
            member.stopped = epoch - last_gain >= self.patience

    def is_good_enough(self, loss: float, best_loss: float, validation_weight: float) -> bool:
        """Whether an epoch with this validation loss is to be kept in place of the earlier ones."""
        return loss <= best_loss * (1 + self.keep_slack) + self.keep_margin / validation_weight
