"""How far a run has come, and what it has recorded of each epoch."""

import math
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from plainnet.engines.interface import Totals
from plainnet.model.network import Network
from plainnet.model.record import History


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

    @property
    def mean_kept_epoch(self) -> int:
        return round(np.mean([member.kept_epoch for member in self.members]))


def epoch_figures(network: Network, training: Totals, validation: Totals | None) -> dict[str, float]:
    """One member's epoch. Layers are numbered from 1, at the input's end."""
    metric = network.objective.metric
    figures = {}
    for prefix, totals in (("train", training), ("val", validation)):
        if totals is not None and totals.weight > 0:
            figures[f"{prefix}_loss"] = totals.loss / totals.weight
            figures[f"{prefix}_{metric}"] = totals.metric / totals.weight
    if training.squared_gradients is not None and training.unit_gradients is not None:
        for layer, squares in enumerate(training.squared_gradients.tolist(), 1):
            figures[f"gradient_norm_{layer}"] = (
                squares / training.steps
            ) ** 0.5  # root mean square over steps
        dead = (training.unit_gradients == 0).tolist()  # no gradient reached the unit in the whole epoch
        for layer, (start, end) in enumerate(pairwise(accumulate(network.hidden, initial=0)), 1):
            figures[f"dead_units_{layer}"] = sum(dead[start:end]) / (end - start)
    return figures


def record(history: History, members: list[dict[str, float]]) -> None:
    """Append the mean of the members' figures."""
    for name in dict.fromkeys(name for figures in members for name in figures):
        values = [figures[name] for figures in members if name in figures]
        history.setdefault(name, []).append(sum(values) / len(values))


def mean_history(histories: list[History]) -> History:
    """The history of members that trained apart, as if they had trained together."""
    history: History = {}
    for epoch in range(max(len(member_history["train_loss"]) for member_history in histories)):
        latest = [
            {name: values[min(epoch, len(values) - 1)] for name, values in member_history.items()}
            for member_history in histories
        ]
        record(history, latest)
    return history


def training_figures(history: History) -> History:
    """A copy that more epochs can be added to, when they hold no rows out."""
    return {name: list(values) for name, values in history.items() if not name.startswith("val_")}
