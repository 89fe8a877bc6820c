"""Each activation beside its backward pass, one kernel apiece."""

from collections.abc import Callable

import torch
from torch import Tensor

from plainnet.model.network import LEAKY_SLOPE, Activation

_aten = torch.ops.aten

# (z, out) -> f(z), written to `out`; and (δ, z, f(z)) -> δ·f′(z).
Pair = tuple[Callable[[Tensor, Tensor], Tensor], Callable[[Tensor, Tensor, Tensor], Tensor]]

ACTIVATIONS: dict[Activation, Pair] = {
    "relu": (
        lambda z, out: torch.clamp_min(z, 0, out=out),
        lambda deltas, z, _: _aten.threshold_backward.default(deltas, z, 0),
    ),
    "leaky_relu": (
        lambda z, out: _aten.leaky_relu.out(z, LEAKY_SLOPE, out=out),
        lambda deltas, z, _: _aten.leaky_relu_backward.default(deltas, z, LEAKY_SLOPE, False),
    ),
    "silu": (
        lambda z, out: _aten.silu.out(z, out=out),
        lambda deltas, z, _: _aten.silu_backward.default(deltas, z),
    ),
    "sigmoid": (
        lambda z, out: torch.sigmoid(z, out=out),
        lambda deltas, _, values: _aten.sigmoid_backward.default(deltas, values),
    ),
    "tanh": (
        lambda z, out: torch.tanh(z, out=out),
        lambda deltas, _, values: _aten.tanh_backward.default(deltas, values),
    ),
    "identity": (lambda z, out: out.copy_(z), lambda deltas, _, __: deltas),
}
