"""The one training loop of the neural rivals."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from plainnet.engines.torch.losses import losses
from plainnet.model.objectives import Objective
from plainnet.model.target import Target
from plainnet.rivals.neural.examples import Batch, Examples
from plainnet.support.errors import DivergenceError

_MIN_STEPS_PER_EPOCH = 16  # a small table gets smaller batches, or it would take a step or two an epoch
_MIN_BATCH = 8
_STEPS_PER_AVERAGING = 4
_MIN_ROWS_TO_CALIBRATE = 50
_NEW_LAYER_SPEED_UP = 20


@dataclass(frozen=True)
class Recipe:
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float


class Network(nn.Module):
    """Maps a batch to (rows, outputs): logits, or scaled targets."""

    pretrained: Sequence[nn.Parameter] = ()

    def with_penalty(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The outputs, and any term that training adds to the loss."""
        return self(batch), 0.0

    def parameter_groups(self, rate: float) -> list[dict]:
        """New layers on top of pretrained ones start from nothing, so they learn faster."""
        old = set(self.pretrained)
        new = [parameter for parameter in self.parameters() if parameter not in old]
        new_rate = _NEW_LAYER_SPEED_UP * rate if old else rate
        return [{"params": new, "lr": new_rate}, {"params": list(self.pretrained), "lr": rate}]


@dataclass(frozen=True)
class Trained:
    network: Network  # as it was at its best epoch
    temperature: float  # divides the logits
    history: dict[str, list[float]]


def train(
    network: Network, target: Target, training: Examples, validation: Examples, recipe: Recipe, seed: int
) -> Trained:
    """AdamW after a warm-up. A running average of the weights is what is validated and kept.

    The average does the work of a decaying rate without fixing the last epoch in advance, so training can
    stop whenever the validation loss does.
    """
    rng = np.random.default_rng(seed)
    size = min(recipe.batch_size, max(_MIN_BATCH, training.count // _MIN_STEPS_PER_EPOCH), training.count)
    steps = training.count // size
    network.to(training.device).train()
    average = copy.deepcopy(network).to(training.device).eval()
    optimiser = torch.optim.AdamW(network.parameter_groups(recipe.learning_rate), fused=True)
    warm_up = min(steps, 100)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1.0, (step + 1) / warm_up))
    sources, averages = _float_state(network), _float_state(average)
    history: dict[str, list[float]] = {"train_loss": [], "val_loss": []}
    best_epoch, best_state, best_temperature, step = 0, {}, 1.0, 0

    for epoch in range(recipe.epochs):
        total = torch.zeros((), device=training.device)
        for batch in training.shuffled(size, rng):
            outputs, penalty = network.with_penalty(batch)
            loss = _loss(target.objective, outputs, batch["truth"])
            optimiser.zero_grad()
            (loss + penalty).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=None)
            optimiser.step()
            schedule.step()
            total += loss.detach()
            step += 1
            if step % _STEPS_PER_AVERAGING == 0 or step % steps == 0:
                # It remembers about an epoch, and less at the start, when older weights are plainly worse.
                memory = max(1.0, min(steps, step / 4) / _STEPS_PER_AVERAGING)
                for mean, source in zip(averages, sources, strict=True):
                    mean.lerp_(source, 1 / memory)

        val_loss, temperature = _validate(average, target, validation, recipe.batch_size)
        if not math.isfinite(val_loss):
            raise DivergenceError("Training diverged: the loss is not finite. Try a lower learning_rate.")
        if val_loss < min(history["val_loss"], default=math.inf):
            best_epoch, best_temperature = epoch, temperature
            best_state = copy.deepcopy(average.state_dict())
        history["train_loss"].append(total.item() / steps)
        history["val_loss"].append(val_loss)
        if epoch - best_epoch >= recipe.patience:
            break

    average.load_state_dict(best_state)
    return Trained(average, best_temperature, history)


@torch.no_grad()
def forward_all(network: nn.Module, examples: Examples, batch_size: int) -> torch.Tensor:
    return torch.cat([network(batch) for batch in examples.in_order(4 * batch_size)])


def _float_state(network: nn.Module) -> list[torch.Tensor]:
    tensors = [*network.parameters(), *network.buffers()]
    return [tensor.detach() for tensor in tensors if tensor.is_floating_point()]


def _loss(objective: Objective, outputs: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    return losses(objective, outputs, truth, 0.0).mean()


def _validate(network: Network, target: Target, validation: Examples, batch_size: int) -> tuple[float, float]:
    """The validation loss at the temperature that suits the logits best, and that temperature.

    A network grows over-confident while its accuracy is still rising. The raw loss would stop it too soon.
    """
    outputs, truth = forward_all(network, validation, batch_size), validation.tensors["truth"]
    calibrated = not target.is_regression and validation.count >= _MIN_ROWS_TO_CALIBRATE
    temperatures = np.geomspace(1, 8, 22).tolist() if calibrated else [1.0]
    found = torch.stack(
        [_loss(target.objective, outputs / temperature, truth) for temperature in temperatures]
    ).cpu()
    best = int(found.argmin())
    return float(found[best]), temperatures[best]
