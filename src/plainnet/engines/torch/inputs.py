"""The first layer's dense input: plain numbers, pixels, and the embeddings with their gradients."""

import numpy as np
import torch
from torch import Tensor

from plainnet.engines.fused.noise import CATEGORY_STREAM
from plainnet.engines.torch.bags import Bags, first_places
from plainnet.engines.torch.chunk import Batches
from plainnet.engines.torch.noise import kept
from plainnet.engines.torch.parameters import Layout


class InputTables:
    """The network's constants, put on the device once."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self.layout, inputs = layout, layout.network.inputs
        if inputs.knots:
            # A table's row is weighed by (x - start)·slope, held to floor..ceiling: for row 0, x itself.
            ramps = np.zeros((4, *layout.shapes["numbers"][:2]), np.float32)
            starts, slopes, floors, ceilings = ramps
            slopes[:, 0], floors[:, 0], ceilings[:, 0] = 1, -np.inf, np.inf
            for index, knots in enumerate(inputs.knots):
                bins = np.s_[index, 1 : len(knots)]
                starts[bins], slopes[bins], ceilings[bins] = knots[:-1], 1 / np.diff(knots), 1
            self.ramps = torch.from_numpy(ramps[:, :, None]).to(device)
        if inputs.levels:
            self.first_levels = torch.tensor(np.cumsum([0, *inputs.levels[:-1]]), device=device)
        if inputs.pixels:
            self.pixel_values = torch.tensor(inputs.pixel_values, device=device)


class DenseInput:
    """The input of several steps. Whatever does not depend on the weights is worked out for all at once."""

    def __init__(self, tables: InputTables, batches: Batches, training: bool, dropout: float) -> None:
        self._layout = layout = tables.layout
        inputs, weights = layout.network.inputs, batches["weights"]
        self._numbers, self._categories = len(inputs.knots), len(inputs.levels)
        self._width = inputs.embedding_width
        self._values = weights.new_zeros(
            *weights.shape, layout.shapes[0][0]
        )  # (steps, members, batch, inputs)
        self._values[..., inputs.dense_width].fill_(1)
        first_pixel = inputs.dense_width - inputs.pixels
        if inputs.plain_numbers:
            self._values[..., inputs.embedded_width : first_pixel] = batches["numbers"][..., self._numbers :]
        if inputs.pixels:
            self._values[..., first_pixel : inputs.dense_width] = tables.pixel_values[batches["pixels"].int()]
        if self._numbers:
            starts, slopes, floors, ceilings = tables.ramps
            x = batches["numbers"][..., : self._numbers].mT.contiguous()[..., None]
            # (steps, members, numbers, batch, table rows)
            self._encodings = (x - starts).mul_(slopes).clamp_(floors, ceilings)
        if self._categories:
            codes = batches["codes"]
            if dropout:
                codes = codes * kept(batches["counters"], CATEGORY_STREAM, codes.shape[2:], dropout)
            levels = codes + tables.first_levels
            lanes = torch.arange(self._width, device=codes.device)
            self._level_places = (levels[..., None] * self._width + lanes).flatten(-2)
            if training:
                self._level_bags = self._plan_level_gradients(levels, sum(inputs.levels))

    def _plan_level_gradients(self, levels: Tensor, count: int) -> Bags:
        """A level's gradient is the sum of δ over the rows that have it."""
        ordered, cells = levels.flatten(2).sort(stable=True)
        embeddings = self._numbers + self._categories
        rows = cells // self._categories * embeddings + self._numbers + cells % self._categories
        return Bags(rows, levels.shape[2] * embeddings, first_places(ordered, count))

    def forward(self, step: int, weights: Tensor) -> Tensor:
        """(members, batch, inputs), ending with the bias's 1."""
        values, middle = self._values[step], self._numbers * self._width
        if self._numbers:
            embedded = self._encodings[step] @ self._layout.view(weights, "numbers")
            values[..., :middle].unflatten(-1, (self._numbers, -1)).copy_(embedded.transpose(1, 2))
        if self._categories:
            table = self._layout.view(weights, "levels").flatten(1)[:, None].expand(-1, values.shape[1], -1)
            out = values.narrow(-1, middle, self._categories * self._width)
            torch.gather(table, 2, self._level_places[step], out=out)
        return values

    def backward(self, step: int, deltas: Tensor, gradients: Tensor) -> None:
        """From δ of the embeddings, (members, batch, embedded width), write their tables' gradients."""
        deltas = deltas.unflatten(-1, (-1, self._width))
        if self._numbers:
            by_number = deltas[:, :, : self._numbers].transpose(1, 2)
            self._layout.view(gradients, "numbers").copy_(self._encodings[step].mT @ by_number)
        if self._categories:
            self._layout.view(gradients, "levels").copy_(self._level_bags.sum(step, deltas.flatten(1, 2)))
