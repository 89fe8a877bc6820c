"""Data that stays on the device, and the batches that are gathered from it."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.noise import SPARSE_STREAM
from plainnet.engines.torch.layers import tensor
from plainnet.engines.torch.noise import Noise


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
            if isinstance(part, np.ndarray)
        }

    def gather(self, rows: np.ndarray, share: slice, noise: Noise | None = None) -> dict[str, Any]:
        """The fields of a `Batch` for a share of these rows, with their `targets` and any `weights`."""
        chosen = torch.from_numpy(rows[share]).to(self._device)
        parts: dict[str, Any] = {name: part.index_select(0, chosen) for name, part in self._parts.items()}
        if (sparse := self.examples.rows.sparse) is not None:
            parts["sparse"] = SparseBatch(sparse[rows], share, noise, self._device)
        return parts
