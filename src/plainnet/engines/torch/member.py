"""One member in training: its module, and the state of torch.optim's fused optimisers."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from plainnet.engines.interface import (
    ADAM_EPSILON,
    MUON_EPSILON,
    MUON_POLYNOMIAL,
    MUON_SIZE,
    MemberState,
    StepRule,
)
from plainnet.engines.torch.batches import SparseBatch, tensor
from plainnet.engines.torch.layers import Module, TorchNetwork
from plainnet.model.layers import Weights
from plainnet.model.network import Network

_NEGLIGIBLE_MOMENT = 1e-34  # a dead unit's moments would decay into denormals, on which a CPU crawls


class TorchMember:
    """It calls the optimisers' functional forms, which can also step a few rows of a parameter."""

    def __init__(self, network: Network, rule: StepRule, state: MemberState, device: torch.device) -> None:
        self.seed, self.steps, self._rule, self._device = state.seed, state.steps, rule, device
        self.module = TorchNetwork(network, rule, state.weights).to(device)
        trained = [each for layer in self.module.layers for each in cast(Module, layer).trained(rule)]
        self.trained = dict(zip(network.weight_shapes, trained, strict=True))
        self.weights = {name: each.parameter.detach() for name, each in self.trained.items()}
        self.remembered = None if state.remembered is None else self._upload(state.remembered)
        self._moments = [
            self._upload(given or {name: np.zeros_like(array) for name, array in state.weights.items()})
            for given in (state.first_moments, state.second_moments)[: 1 if rule.optimizer == "sgd" else 2]
        ]
        self._sparse_rates, self._bounds = state.sparse_rates, [*map(self._upload, network.bounds or ())]
        hidden = network.dense[:-1] if rule.optimizer == "muon" else []
        self._matrices = {next(iter(each.shapes)) for each in hidden if each.units > 1 or not each.depth}

    def _upload(self, arrays: Weights) -> dict[str, Tensor]:
        return {
            name: tensor(arrays[name].T if each.transposed else arrays[name]).to(self._device)
            for name, each in self.trained.items()
        }

    def download(self, tensors: Mapping[str, Tensor]) -> Weights:
        arrays = {name: each.cpu().numpy() for name, each in tensors.items()}
        return {
            name: (each.T if self.trained[name].transposed else each).copy() for name, each in arrays.items()
        }

    def state(self) -> MemberState:
        first, second = [*map(self.download, self._moments), None][:2]
        remembered = None if self.remembered is None else self.download(self.remembered)
        return MemberState(
            self.download(self.weights), self.seed, self.steps, first, second, self._sparse_rates, remembered
        )

    def step(self, gradients: Mapping[str, Tensor], rate: float, sparse: SparseBatch | None) -> None:
        """A sparse parameter's gradient has a row for each of the batch's `columns`."""
        by_rate: dict[float, list[list[Tensor]]] = {}
        for name, each in self.trained.items():
            state, gradient = [part[name] for part in (self.weights, *self._moments)], gradients[name]
            if sparse and each.sparse:
                self._step_rows(state, gradient, rate, sparse.columns)
            elif name in self._matrices:
                self._step_matrix(state[0], state[1], gradient, rate)
            elif gradient.numel():
                by_rate.setdefault(each.rate, []).append([gradient.contiguous(), *state])
        for multiple, group in by_rate.items():
            self._optimise(rate * multiple, *map(list, zip(*group, strict=True)))
        for name, weights in self.weights.items() if self._bounds else ():
            weights.clamp_(*(side[name] for side in self._bounds))
        self.steps += 1

    def _step_matrix(self, weights: Tensor, moment: Tensor, gradient: Tensor, rate: float) -> None:
        """torch.optim.Muon needs a later PyTorch, and rounds to bfloat16, so the engines would not agree."""
        rule, (linear, cubic, quintic) = self._rule, MUON_POLYNOMIAL
        x = gradient + rule.momentum * moment.mul_(rule.momentum).add_(gradient)  # (units, inputs)
        x = x * (x.square().sum() + MUON_EPSILON).rsqrt()
        x = x * ((x @ x.T).square().sum() + MUON_EPSILON) ** -0.25
        for _ in range(rule.muon_rounds):
            gram = x @ x.T
            x = linear * x + (cubic * gram + quintic * gram @ gram) @ x
        size = rate * rule.matrix_rate * MUON_SIZE * max(x.shape) ** 0.5
        weights.mul_(1 - rate * rule.weight_decay).sub_(x, alpha=size)

    def _step_rows(self, state: list[Tensor], gradient: Tensor, rate: float, rows: Tensor) -> None:
        if self._sparse_rates is not None:
            rates = tensor(self._sparse_rates[rows.cpu().numpy(), None]).to(self._device)
            state[0].index_add_(0, rows, gradient * rates, alpha=-rate)
        elif not self._rule.lazy_sparse:
            whole = torch.zeros_like(state[0]).index_copy_(0, rows, gradient)
            self._optimise(rate, [whole], *([part] for part in state))
        elif len(rows):
            used = [part[rows] for part in state]
            self._optimise(rate, [gradient], *([part] for part in used))
            for part, stepped in zip(state, used, strict=True):
                part.index_copy_(0, rows, stepped)

    def _optimise(self, rate: float, gradients: list[Tensor], weights: list[Tensor], *moments: Any) -> None:
        rule = self._rule
        shared: dict[str, Any] = {
            "lr": rate,
            "weight_decay": rule.weight_decay,
            "maximize": False,
            "fused": True,
        }
        if rule.optimizer == "sgd":
            sgd(
                weights,
                gradients,
                moments[0],
                momentum=rule.momentum,
                dampening=0.0,
                nesterov=False,
                **shared,
            )
            return
        steps = list(weights[0].new_full([len(weights)], self.steps))
        shared |= {"beta1": rule.momentum, "beta2": rule.beta2, "eps": ADAM_EPSILON, "amsgrad": False}
        (adam if rule.optimizer == "adam" else adamw)(
            weights, gradients, moments[0], moments[1], [], steps, **shared
        )

    def flush_denormals(self) -> None:
        for name, each in self.trained.items():
            if self._device.type == "cpu" and not (each.sparse and self._rule.lazy_sparse):
                for moments in self._moments:
                    torch.hardshrink(moments[name], _NEGLIGIBLE_MOMENT, out=moments[name])
