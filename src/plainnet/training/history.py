"""What is recorded of each epoch."""

from itertools import pairwise

import numpy as np

from plainnet.engines.interface import Totals
from plainnet.model.network import Network
from plainnet.model.record import History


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
        for layer, (start, end) in enumerate(pairwise(np.cumsum([0, *network.hidden]).tolist()), 1):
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
    for epoch in range(max(len(each["train_loss"]) for each in histories)):
        latest = [
            {name: values[min(epoch, len(values) - 1)] for name, values in each.items()} for each in histories
        ]
        record(history, latest)
    return history


def training_figures(history: History) -> History:
    """A copy that more epochs can be added to, when they hold no rows out."""
    return {name: list(values) for name, values in history.items() if not name.startswith("val_")}
