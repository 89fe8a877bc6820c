"""The losses. For each, δ = ∂loss/∂z at the last layer is (f(z) - aim)·scale, and only f(z) waits for z."""

import torch
from torch import Tensor
from torch.nn import functional

from plainnet.engines.torch.chunk import Batches
from plainnet.model.network import Network


class Loss:
    """Of several steps: tensors are (steps, members, batch, ...) unless a method takes one step."""

    def __init__(self, network: Network, quantiles: Tensor, batches: Batches, smoothing: float) -> None:
        self._kind, self._quantiles, self._batches = network.loss, quantiles, batches
        self._aims = self._targets = targets = batches["targets"]
        counts = batches.get("whole_counts", batches["counts"])  # a rank has only a part of each batch
        shares = (batches["weights"] / counts.clamp(min=1)[..., None])[..., None]
        if self._kind == "softmax_cross_entropy":
            answers = targets == torch.arange(network.outputs, device=targets.device)
            self._aims = answers.float().mul_(1 - smoothing).add_(smoothing / network.outputs)
            self._scales = shares
        elif self._kind == "binary_cross_entropy":
            self._scales = shares / network.outputs
        elif len(quantiles):
            levels = quantiles.expand(*targets.shape[:-1], -1)
            self._aims = torch.cat([targets, levels], -1)
            self._scales = torch.cat([2 * shares, (shares / len(quantiles)).expand_as(levels)], -1)
        else:
            self._scales = shares * (2 / network.outputs)
        self._offsets = -self._scales * self._aims

    def deltas(self, step: int, z: Tensor) -> Tensor:
        if self._kind == "softmax_cross_entropy":
            z = z.softmax(-1)
        elif self._kind == "binary_cross_entropy":
            z = z.sigmoid()
        elif len(self._quantiles):
            z = torch.cat([z[..., :1], (z[..., 1:] > self._targets[step]).float()], -1)
        return torch.addcmul(self._offsets[step], z, self._scales[step])

    def totals(self, z: Tensor) -> Tensor:
        """(members, 3): the sums of the rows' weights, weighted losses and weighted metrics."""
        targets, weights = self._targets, self._batches["weights"]
        if self._kind == "softmax_cross_entropy":
            losses = -(self._aims * z.log_softmax(-1)).sum(-1)
            metrics = (z.argmax(-1) == targets[..., 0]).float()
        elif self._kind == "binary_cross_entropy":
            losses = functional.binary_cross_entropy_with_logits(z, targets, reduction="none").mean(-1)
            metrics = ((z > 0) == (targets > 0.5)).float().mean(-1)
        else:
            errors = z[..., : targets.shape[-1]] - targets
            losses = errors.square().mean(-1)
            metrics = (errors.abs() * self._batches["units"][:, :, None]).mean(-1)
            if len(self._quantiles):
                excess = z[..., 1:] - targets
                losses += (excess * ((excess > 0).float() - self._quantiles)).mean(-1)
        figures = torch.stack([torch.ones_like(weights), losses, metrics]) * weights
        return figures.masked_fill_(weights == 0, 0).sum((1, 3)).T  # padding may have overflowed
