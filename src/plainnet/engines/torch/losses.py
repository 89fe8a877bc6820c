"""Each objective's loss for each row, and its inverse link. Autograd finds the gradients."""

from functools import singledispatch

import torch
from torch import Tensor
from torch.nn import functional

from plainnet.model.objectives import (
    AbsoluteError,
    BinaryCrossEntropy,
    Gamma,
    Huber,
    LogQuantiles,
    Objective,
    Poisson,
    Quantiles,
    Separate,
    SoftmaxCrossEntropy,
    SquaredError,
    Tweedie,
)


def predict(objective: Objective, z: Tensor) -> Tensor:
    if objective.link == "softmax":
        return z.softmax(-1)
    return z if objective.link == "identity" else getattr(torch, objective.link)(z)


@singledispatch
def losses(objective: Objective, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    raise NotImplementedError


@losses.register
def _(objective: Separate, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    return (_each_loss(objective, z, y.nan_to_num(1.0)) * ~y.isnan()).mean(1)


@losses.register
def _(objective: Quantiles, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    excess = z[:, 1:] - (y.log() if isinstance(objective, LogQuantiles) else y)
    pinball = excess * ((excess > 0).to(z.dtype) - z.new_tensor(objective.levels))
    return losses(objective.point, z[:, :1], y, smoothing) + pinball.mean(1)


@losses.register
def _(objective: SoftmaxCrossEntropy, z: Tensor, y: Tensor, smoothing: float) -> Tensor:
    return functional.cross_entropy(z, y[:, 0].long(), reduction="none", label_smoothing=smoothing)


@singledispatch
def _each_loss(objective: Separate, z: Tensor, y: Tensor) -> Tensor:
    raise NotImplementedError


@_each_loss.register
def _(objective: SquaredError, z: Tensor, y: Tensor) -> Tensor:
    return (z - y).square()


@_each_loss.register
def _(objective: AbsoluteError, z: Tensor, y: Tensor) -> Tensor:
    return (z - y).abs()


@_each_loss.register
def _(objective: Huber, z: Tensor, y: Tensor) -> Tensor:
    return 2 * functional.huber_loss(z, y, reduction="none", delta=objective.delta)


@_each_loss.register
def _(objective: Poisson, z: Tensor, y: Tensor) -> Tensor:
    return 2 * (torch.xlogy(y, y) - y * z - y + z.exp())


@_each_loss.register
def _(objective: Gamma, z: Tensor, y: Tensor) -> Tensor:
    excess = y.log() - z
    return 2 * (excess.expm1() - excess)


@_each_loss.register
def _(objective: Tweedie, z: Tensor, y: Tensor) -> Tensor:
    one, two = 1 - objective.power, 2 - objective.power
    return 2 * (y**two / (one * two) - y * (z * one).exp() / one + (z * two).exp() / two)


@_each_loss.register
def _(objective: BinaryCrossEntropy, z: Tensor, y: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(z, y, reduction="none")
