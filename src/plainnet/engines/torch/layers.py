"""Each layer as a PyTorch module. The torch engine trains these, and `to_torch` hands them to the user."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plainnet.engines.fused.noise import CATEGORY_STREAM
from plainnet.engines.interface import StepRule
from plainnet.engines.torch.batches import Noise, tensor
from plainnet.model import layers
from plainnet.model.activations import LEAKY_SLOPE
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.support.errors import require

_FUNCTIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": lambda: nn.LeakyReLU(LEAKY_SLOPE),
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "identity": nn.Identity,
}


@dataclass(frozen=True)
class Batch:
    """The parts of `Rows` as tensors. With `noise`, the layers drop what the fused engine would."""

    numbers: Any = None
    codes: Any = None
    pixels: Any = None
    sparse: Any = None  # anything that can multiply a matrix
    noise: Noise | None = None


@dataclass(frozen=True)
class Trained:
    """How the engine is to step one of a layer's parameters."""

    parameter: Tensor
    rate: float = 1.0  # as a multiple of the step's
    transposed: bool = False  # from its shape in `Weights`
    sparse: bool = False  # a batch reaches only a few of its rows


class Module(nn.Module):
    """Made from a layer, a step rule and the layer's own weights. `forward` takes x and a `Batch`."""

    def trained(self, rule: StepRule) -> list[Trained]:
        """Its parameters, in the order of the layer's `shapes`."""
        return []


def _added(x: Tensor | None, columns: Tensor) -> Tensor:
    return columns if x is None else torch.cat([x, columns], 1)


class PiecewiseLinear(Module):
    def __init__(
        self, layer: layers.PiecewiseLinear, rule: StepRule, slopes: np.ndarray, bins: np.ndarray
    ) -> None:
        super().__init__()
        self.slopes, self.bins = nn.Parameter(tensor(slopes)), nn.Parameter(tensor(bins))
        self.starts, self.inverse_widths, self.places = (
            nn.Buffer(tensor(part, part.dtype)) for part in layer.ramps
        )

    def trained(self, rule: StepRule) -> list[Trained]:
        return [Trained(self.slopes), Trained(self.bins, rule.bin_rate)]

    def forward(self, x: Tensor | None, batch: Batch) -> Tensor:
        numbers = batch.numbers[:, : len(self.slopes), None]
        filled = ((numbers - self.starts) * self.inverse_widths).clamp(0, 1)  # (rows, numbers, bins)
        embedded = torch.einsum("rnb,nbw->rnw", filled, functional.embedding(self.places, self.bins))
        return _added(x, (embedded + numbers * self.slopes).flatten(1))


class Embedding(Module):
    def __init__(self, layer: layers.Embedding, rule: StepRule, table: np.ndarray) -> None:
        super().__init__()
        self.table = nn.Embedding.from_pretrained(tensor(table), freeze=False)
        self.first_rows = nn.Buffer(tensor(layer.first_rows, np.int64))

    def trained(self, rule: StepRule) -> list[Trained]:
        return [Trained(self.table.weight, rule.level_rate)]

    def forward(self, x: Tensor | None, batch: Batch) -> Tensor:
        codes, noise = batch.codes, batch.noise
        if noise and noise.rule.category_dropout:
            codes = codes * noise.kept(
                CATEGORY_STREAM, codes.shape, noise.rule.category_dropout, codes.device
            )
        return _added(x, self.table(codes + self.first_rows).flatten(1))


class Numbers(Module):
    def __init__(self, layer: layers.Numbers, rule: StepRule) -> None:
        super().__init__()
        self.columns = slice(layer.first, layer.first + layer.count)

    def forward(self, x: Tensor | None, batch: Batch) -> Tensor:
        return _added(x, batch.numbers[:, self.columns])


class Pixels(Module):
    def __init__(self, layer: layers.Pixels, rule: StepRule) -> None:
        super().__init__()
        self.values = nn.Buffer(tensor(layer.values))

    def forward(self, x: Tensor | None, batch: Batch) -> Tensor:
        return _added(x, self.values[batch.pixels.int()])


class Dense(Module):
    def __init__(self, layer: layers.Dense, rule: StepRule, *weights: np.ndarray) -> None:
        super().__init__()
        self.linear = nn.Linear(1, 1, device="meta")  # which draws no random numbers
        self.linear.in_features, self.linear.out_features = layer.inputs, layer.units
        self.linear.weight, self.linear.bias = (nn.Parameter(tensor(each.T)) for each in weights[:2])
        self.sparse = nn.Parameter(tensor(weights[2])) if layer.sparse else None

    def trained(self, rule: StepRule) -> list[Trained]:
        sparse = [] if self.sparse is None else [Trained(self.sparse, sparse=True)]
        return [Trained(self.linear.weight, transposed=True), Trained(self.linear.bias), *sparse]

    def forward(self, x: Tensor | None, batch: Batch) -> Tensor:
        sums = self.linear(
            self.linear.bias.new_empty(1, 0) if x is None else x
        )  # one row then stands for all
        if self.sparse is None:
            return sums
        require(batch.sparse is not None, "This model needs `sparse`, as `encode` gives it.")
        return sums + batch.sparse @ self.sparse


class Activation(Module):
    def __init__(self, layer: layers.Activation, rule: StepRule) -> None:
        super().__init__()
        self.depth, self.function = layer.depth, _FUNCTIONS[layer.function]()
        self.dropout = nn.Dropout(rule.dropout[layer.depth] if layer.depth < len(rule.dropout) else 0.0)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x, rate = self.function(x), self.dropout.p
        if batch.noise and rate:
            return x * batch.noise.kept(self.depth, x.shape, rate, x.device) / (1 - rate)
        return self.dropout(x)


class TorchNetwork(nn.Module):
    """One network. It returns its last layer: logits, or the target as scaled for training."""

    def __init__(self, network: Network, rule: StepRule, weights: Weights) -> None:
        super().__init__()
        network.check_weights(weights)
        modules: dict[str, Any] = {module.__name__: module for module in Module.__subclasses__()}
        self.layers = nn.ModuleList(
            modules[type(layer).__name__](layer, rule, *layer.own(weights)) for layer in network.layers
        )
        self.eval()

    def forward(self, *parts: Any, **named_parts: Any) -> Tensor:
        """Takes the fields of `Batch`: `numbers`, `codes`, `pixels` and `sparse`."""
        batch, x = Batch(*parts, **named_parts), None
        for layer in self.layers:
            x = layer(x, batch)
        return cast(Tensor, x)
