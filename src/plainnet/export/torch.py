"""A trained model as an ordinary `nn.Module`, made of PyTorch's own layers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from plainnet.columns.inputs import conform_table
from plainnet.encoders.plan import FeaturePlan
from plainnet.model.network import LEAKY_SLOPE, Network, Weights
from plainnet.model.target import Target
from plainnet.support.errors import require

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": lambda: nn.LeakyReLU(LEAKY_SLOPE),
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "identity": nn.Identity,
}


def _tensor(array: Any, dtype: type = np.float32) -> Tensor:
    return torch.from_numpy(np.array(array, dtype, order="C"))


def _linear(weight: np.ndarray, bias: np.ndarray) -> nn.Linear:
    layer = nn.Linear(1, 1, device="meta")  # which draws no random numbers
    layer.in_features, layer.out_features = weight.shape
    layer.weight, layer.bias = nn.Parameter(_tensor(weight.T)), nn.Parameter(_tensor(bias))
    return layer


class PiecewiseLinear(nn.Module):
    """Embeds each number: (rows, numbers) to (rows, numbers, width). See `Inputs`."""

    starts: Tensor
    inverse_widths: Tensor

    def __init__(self, knots: Sequence[np.ndarray], slopes: np.ndarray, bins: np.ndarray) -> None:
        super().__init__()

        def padded(parts: Sequence[np.ndarray]) -> Tensor:
            return nn.utils.rnn.pad_sequence([_tensor(part) for part in parts], batch_first=True)

        self.slopes = nn.Parameter(_tensor(slopes))
        self.bins = nn.Parameter(
            padded(np.split(bins, np.cumsum([len(each) - 1 for each in knots[:-1]], dtype=int)))
        )
        self.register_buffer("starts", padded([each[:-1] for each in knots]))
        self.register_buffer("inverse_widths", padded([1 / np.diff(each) for each in knots]))

    def forward(self, numbers: Tensor) -> Tensor:
        fractions = ((numbers[..., None] - self.starts) * self.inverse_widths).clamp(0, 1)
        return numbers[..., None] * self.slopes + torch.einsum("rnb,nbw->rnw", fractions, self.bins)


class Member(nn.Module):
    """One network. It returns its last layer: logits, or the target as scaled for training."""

    first_levels: Tensor
    pixel_values: Tensor

    def __init__(self, network: Network, weights: Weights, dropout: Sequence[float]) -> None:
        super().__init__()
        inputs, self.embedded_numbers = network.inputs, len(network.inputs.knots)
        if inputs.knots:
            self.numbers = PiecewiseLinear(inputs.knots, weights["slopes"], weights["bins"])
        if inputs.levels:
            self.levels = nn.Embedding.from_pretrained(_tensor(weights["levels"]), freeze=False)
            self.register_buffer("first_levels", _tensor(np.cumsum([0, *inputs.levels[:-1]]), np.int64))
        if inputs.pixels:
            self.register_buffer("pixel_values", _tensor(inputs.pixel_values))
        if inputs.sparse:
            self.sparse = nn.Parameter(_tensor(weights["sparse"]))
        self.first, self.rest = _linear(weights["weight0"], weights["bias0"]), nn.Sequential()
        for index, rate in enumerate(dropout, 1):
            layer = _linear(weights[f"weight{index}"], weights[f"bias{index}"])
            self.rest.extend([_ACTIVATIONS[network.activation](), nn.Dropout(rate), layer])

    def forward(
        self,
        numbers: Tensor | None = None,
        codes: Tensor | None = None,
        pixels: Tensor | None = None,
        sparse: Tensor | None = None,
    ) -> Tensor:
        parts = []
        if numbers is not None and self.embedded_numbers:
            parts.append(self.numbers(numbers[:, : self.embedded_numbers]).flatten(1))
        if codes is not None:
            parts.append(self.levels(codes + self.first_levels).flatten(1))
        if numbers is not None:
            parts.append(numbers[:, self.embedded_numbers :])
        if pixels is not None:
            parts.append(self.pixel_values[pixels.long()])
        if sparse is None:
            require(not hasattr(self, "sparse"), "This model needs `sparse`, as `encode` gives it.")
            return self.rest(self.first(torch.cat(parts, 1)))
        dense = torch.cat([self.sparse.new_empty(sparse.shape[0], 0), *parts], 1)  # there may be no parts
        return self.rest(self.first(dense) + torch.mm(sparse, self.sparse))


class Model(nn.Module):
    """`module(**module.encode(X))` is a regressor's `predict(X)`, or a classifier's `predict_proba(X)`."""

    center: Tensor
    scale: Tensor

    def __init__(
        self,
        plan: FeaturePlan,
        target: Target,
        network: Network,
        members: Sequence[Weights],
        dropout: Sequence[float],
    ) -> None:
        super().__init__()
        self._plan, self._target = plan, target
        self.members = nn.ModuleList(Member(network, weights, dropout) for weights in members)
        self.register_buffer("center", _tensor(0 if target.center is None else target.center))
        self.register_buffer("scale", _tensor(1 if target.scale is None else target.scale))
        self.eval()

    def encode(self, X: Any) -> dict[str, Tensor]:
        """Whatever `predict` takes, as the tensors that this module and its members take, on its device."""
        rows = self._plan.encode(conform_table(X, self._plan.schema, "this module"))
        parts = (
            ("numbers", rows.numbers, np.float32),
            ("codes", rows.codes, np.int64),
            ("pixels", rows.pixels, np.uint8),
        )
        tensors = {name: _tensor(array, dtype) for name, array, dtype in parts if array is not None}
        if rows.sparse is not None:
            entries = rows.sparse.tocoo()
            tensors["sparse"] = torch.sparse_coo_tensor(
                _tensor(entries.coords, np.int64), _tensor(entries.data), entries.shape, check_invariants=True
            ).coalesce()
        return {
            name: tensor.to(self.scale.device, self.scale.dtype if tensor.is_floating_point() else None)
            for name, tensor in tensors.items()
        }

    def forward(
        self,
        numbers: Tensor | None = None,
        codes: Tensor | None = None,
        pixels: Tensor | None = None,
        sparse: Tensor | None = None,
    ) -> Tensor:
        target = self._target
        z = torch.stack([member(numbers, codes, pixels, sparse) for member in self.members])
        if target.task == "regression":
            values = z[..., : target.width].mean(0) * self.scale + self.center
            return values[:, 0] if target.is_vector else values
        if target.task == "multiclass":
            return z.softmax(-1).mean(0)
        return (z if target.task == "multilabel" else torch.cat([-z, z], -1)).sigmoid().mean(0)
