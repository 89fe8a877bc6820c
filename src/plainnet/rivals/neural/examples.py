"""A network's inputs, kept whole on the device and cut into batches there."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch

# "numbers" (rows, d), "codes" (rows, c), "pixels" (rows, h, w, channels), "tokens" (rows, time) padded on
# the right with "lengths" (rows,), and "truth": whichever the network needs.
Batch = dict[str, torch.Tensor]

_BATCHES_SORTED_TOGETHER = 8


class Examples:
    def __init__(self, arrays: Mapping[str, np.ndarray], device: torch.device) -> None:
        self.tensors = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
        self.device = device
        self.count = len(next(iter(arrays.values())))
        # A copy on the host, so that trimming a batch's padding does not wait for the device.
        self.lengths = arrays.get("lengths")

    def in_order(self, size: int) -> Iterator[Batch]:
        order = np.arange(self.count)
        return self._batches(order, range(0, self.count, size), size)

    def shuffled(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Full batches only, since batch normalisation cannot train on a last row or two."""
        order = rng.permutation(self.count)[: self.count // size * size]
        if self.lengths is not None:
            # Texts of like length share a batch, which halves the work spent on padding.
            pools = np.arange(len(order)) // (size * _BATCHES_SORTED_TOGETHER)
            order = order[np.lexsort((self.lengths[order], pools))]
        return self._batches(order, (size * rng.permutation(len(order) // size)).tolist(), size)

    def _batches(self, order: np.ndarray, starts: range | list[int], size: int) -> Iterator[Batch]:
        rows = torch.tensor(order, device=self.device)
        for start in starts:
            tensors = dict(self.tensors)
            if self.lengths is not None:
                tensors["tokens"] = tensors["tokens"][:, : self.lengths[order[start : start + size]].max()]
            yield {name: tensor[rows[start : start + size]] for name, tensor in tensors.items()}


def real_positions(batch: Batch) -> torch.Tensor:
    """(rows, time): true for a token, false for padding."""
    tokens = batch["tokens"]
    return torch.arange(tokens.shape[1], device=tokens.device) < batch["lengths"][:, None]
