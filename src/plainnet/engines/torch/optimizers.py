"""SGD with momentum, Adam and AdamW, as PyTorch defines them, on all members' weights at once.

torch.optim's fused kernels take one rate and one step count, and here each member has its own.
"""

import numpy as np
import torch
from torch import Tensor
from torch.cuda import jiterator

from plainnet.engines.interface import ADAM_EPSILON, StepRule

# `Optimizer._step_plainly` as one CUDA kernel, which PyTorch compiles on first use and keeps on disk.
_KERNEL = """
template <typename T> void plainnet_step(
    T weight, T first, T second, T gradient, T multiple, T rate, T first_correction, T second_correction,
    T adam, T momentum, T first_share, T second_share, T epsilon, T penalty, T decay,
    T& new_weight, T& new_first, T& new_second
) {
    new_weight = weight; new_first = first; new_second = second;
    if (first_correction == 0) return;
    gradient += penalty * weight;
    T direction;
    if (adam != 0) {
        new_first = first + first_share * (gradient - first);
        new_second = second + second_share * (gradient * gradient - second);
        direction = new_first * first_correction / (::sqrt(new_second) * second_correction + epsilon);
    } else {
        direction = new_first = momentum * first + gradient;
    }
    new_weight = weight - rate * multiple * (direction + decay * weight);
}
"""


def plan_updates(rule: StepRule, rates: np.ndarray, steps: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """(steps, members, 3): each step's rate and Adam's two bias corrections; zeros for a member at rest."""
    corrections = np.ones((2, *rates.shape))
    if rule.optimizer != "sgd":
        corrections[0] = 1 / (1 - rule.momentum ** (steps + 1.0))
        corrections[1] = 1 / np.sqrt(1 - rule.beta2 ** (steps + 1.0))
    return (np.stack([rates, *corrections], axis=-1) * moving[..., None]).astype(np.float32)


class Optimizer:
    def __init__(self, rule: StepRule, device: torch.device) -> None:
        self._rule, self._adam = rule, rule.optimizer != "sgd"
        decoupled = rule.optimizer == "adamw"
        self._penalty, self._decay = (0.0, rule.weight_decay) if decoupled else (rule.weight_decay, 0.0)
        self._kernel = None
        if device.type == "cuda":
            self._kernel = jiterator._create_multi_output_jit_fn(
                _KERNEL,
                3,
                adam=float(self._adam),
                momentum=float(rule.momentum),
                first_share=1.0 - rule.momentum,
                second_share=1.0 - rule.beta2,
                epsilon=ADAM_EPSILON,
                penalty=float(self._penalty),
                decay=float(self._decay),
            )

    def step(self, state: Tensor, gradients: Tensor, multiples: Tensor, update: Tensor) -> None:
        """`state` is (weights and moments, members, size), and `update` one step of `plan_updates`.

        Each weight moves at its entry in `multiples` times the step's rate.
        """
        constants = update.split(1, dim=-1)
        if self._kernel is None:
            self._step_plainly(state, gradients, multiples, *constants)
        else:
            stepped = self._kernel(state[0], state[1], state[-1], gradients, multiples, *constants)
            torch.stack(stepped[: len(state)], out=state)

    def _step_plainly(
        self,
        state: Tensor,
        gradients: Tensor,
        multiples: Tensor,
        rate: Tensor,
        first_correction: Tensor,
        second_correction: Tensor,
    ) -> None:
        rule, weights, first, moving = self._rule, state[0], state[1], first_correction.sign()
        if self._penalty:
            gradients = gradients.add(weights, alpha=self._penalty)
        if self._adam:
            first.lerp_(gradients, moving * (1 - rule.momentum))
            second = state[2].lerp_(gradients.square(), moving * (1 - rule.beta2))
            spread = second.sqrt().mul_(second_correction).add_(ADAM_EPSILON)
            direction = (first * first_correction).div_(spread)
        else:
            direction = gradients.add(first, alpha=rule.momentum)
            first.lerp_(direction, moving)
        if self._decay:
            direction.add_(weights, alpha=self._decay)
        weights.addcmul_(direction.mul_(multiples), rate, value=-1)
