"""Data that stays on the device, the batches that are gathered from it, and their dropout masks.

The masks are the fused engine's: a hash of where they are used, so a seed gives the same ones everywhere.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from plainnet.encoders.rows import PARTS, Examples
from plainnet.engines.fused.noise import SPARSE_STREAM
from plainnet.engines.interface import StepRule


def _hash(x: Any) -> Any:
    """lowbias32 on int32, whose products wrap as unsigned ones do. The masks undo the shifts' sign bits."""
    x = (x ^ (x >> 16) & 0xFFFF) * 0x7FEB352D
    x = (x ^ (x >> 15) & 0x1FFFF) * (0x846CA68B - 2**32)
    return x ^ (x >> 16) & 0xFFFF


@dataclass(frozen=True)
class Noise:
    """The masks of one step of one member."""

    rule: StepRule
    seed: int
    step: int
    first_row: int = 0  # in the whole batch, where a rank has only a part of it

    def kept(
        self, stream: int, shape: Sequence[int], dropout: float, device: Any, whole: bool = False
    ) -> Tensor:
        """Which values of a (rows, …) tensor dropout leaves. With `whole`, it spans every rank's rows."""
        terms = np.array([[self.seed], [self.step], [stream]]).astype(np.int32)
        first = int(_hash(_hash(_hash(terms[0]) + terms[1]) + terms[2])[0])
        skipped = 0 if whole else self.first_row * prod(shape[1:])
        counters = torch.arange(skipped, skipped + prod(shape), dtype=torch.int32, device=device) + first
        return (((_hash(counters) >> 8) & 0xFFFFFF) >= math.ceil(np.float32(dropout) * 2**24)).view(*shape)


class SparseBatch:
    """A batch's sparse rows. Multiplying by the weights reads only the rows of them that the batch uses.

    Those become a tensor of their own, `used_weights`, so that their gradient is small and dense. They are
    those of the whole batch, so every rank's gradient has the same rows.
    """

    def __init__(self, whole: csr_array, share: slice, noise: Noise | None, device: torch.device) -> None:
        if noise and (dropout := noise.rule.sparse_dropout):
            whole.data *= noise.kept(SPARSE_STREAM, [whole.nnz], dropout, "cpu", whole=True).numpy()
            whole.data /= 1 - dropout
        whole.eliminate_zeros()
        columns, places = np.unique(whole.indices, return_inverse=True)
        starts = whole.indptr[share.start : share.stop + 1]
        entries = slice(starts[0], starts[-1])
        self.columns, self._places, self._starts = (
            tensor(part, np.int64).to(device) for part in (columns, places[entries], starts[:-1] - starts[0])
        )
        self._values = tensor(whole.data[entries]).to(device)

    def __matmul__(self, weights: Tensor) -> Tensor:
        self.used_weights = weights.detach()[self.columns].requires_grad_()
        return functional.embedding_bag(
            self._places, self.used_weights, self._starts, mode="sum", per_sample_weights=self._values
        )


class DeviceChunk:
    """Dense parts are uploaded once. The sparse part stays on the host, which cuts each batch from it."""

    def __init__(self, examples: Examples, device: torch.device) -> None:
        self.examples, self.length, self._device = examples, examples.rows.length, device
        parts = examples.rows.parts | {"targets": examples.targets, "weights": examples.weights}
        self._parts = {
            name: torch.from_numpy(np.require(part, None, ["C", "W"])).to(device)
            for name, part in parts.items()
            if isinstance(part, np.ndarray) and name in (*PARTS, "targets", "weights")
        }

    def gather(self, rows: np.ndarray, share: slice, noise: Noise | None = None) -> dict[str, Any]:
        """The fields of a `Batch` for a share of these rows, with their `targets` and any `weights`."""
        chosen = torch.from_numpy(rows[share]).to(self._device)
        parts: dict[str, Any] = {name: part.index_select(0, chosen) for name, part in self._parts.items()}
        if (sparse := self.examples.rows.sparse) is not None:
            parts["sparse"] = SparseBatch(sparse[rows], share, noise, self._device)
        return parts


def tensor(array: Any, dtype: Any = np.float32) -> Tensor:
    """A copy, in row-major order."""
    return torch.from_numpy(np.array(array, dtype, order="C"))
