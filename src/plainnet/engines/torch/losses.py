"""Each objective's loss for each row, and its inverse link. Autograd finds the gradients."""

from functools import singledispatch

import torch
from torch import Tensor
from torch.nn import functional

from plainnet.model.objectives import (
    BinaryCrossEntropy,
    Gamma,
    Objective,
    Quantiles,
    SoftmaxCrossEntropy,
    SquaredError,
)


def predict(objective: Objective, z: Tensor) -> Tensor:
    if objective.link == "softmax":
        return z.softmax(-1)
    return z if objective.link == "identity" else getattr(torch, objective.link)(z)


@singledispatch
def losses(objective: Objective, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    raise NotImplementedError


@losses.register
def _(objective: SquaredError, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    return (z - y).square().mean(1)


@losses.register
def _(objective: Gamma, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    excess = y.log() - z
    return 2 * (excess.expm1() - excess).mean(1)


@losses.register
def _(objective: Quantiles, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    excess = z[:, 1:] - y
    pinball = excess * ((excess > 0).to(z.dtype) - z.new_tensor(objective.levels))
    return losses(objective.point, z[:, :1], y, smoothing) + pinball.mean(1)


@losses.register
def _(objective: BinaryCrossEntropy, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    return functional.binary_cross_entropy_with_logits(z, y, reduction="none").mean(1)


@losses.register
def _(objective: SoftmaxCrossEntropy, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    return functional.cross_entropy(z, y[:, 0].long(), reduction="none", label_smoothing=smoothing)
