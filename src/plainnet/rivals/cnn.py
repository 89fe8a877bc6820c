"""Convolutional networks: Kim's (2014) for text, and a small one for images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from plainnet.columns.table import Table
from plainnet.rivals.neural.base import WordRival
from plainnet.rivals.neural.examples import Batch
from plainnet.rivals.neural.layers import max_over_time
from plainnet.rivals.neural.loop import Network, Recipe
from plainnet.rivals.neural.words import WordEmbedding

EMBEDDING, FILTER_WIDTHS, FILTERS = 128, (2, 3, 4), 100
CHANNELS, MIN_CONVOLUTIONS, MAX_SIDE, HIDDEN = 32, 3, 7, 128


class WordFilters(nn.Module):
    """Slides filters of several widths along a text, and keeps each one's strongest match."""

    def __init__(self, counts: Sequence[int]) -> None:
        super().__init__()
        self.embedding = WordEmbedding(counts, EMBEDDING)
        self.filters = nn.ModuleList(nn.Conv1d(EMBEDDING, FILTERS, width) for width in FILTER_WIDTHS)
        self.width = FILTERS * len(FILTER_WIDTHS)

    def forward(self, batch: Batch) -> torch.Tensor:
        vectors = self.embedding(batch["tokens"]).transpose(1, 2)  # (rows, EMBEDDING, time)
        # One window starts at each token. Past the end of a text it reads zeros, padded batch or not.
        matches = [
            filters(functional.pad(vectors, (0, width - 1)))
            for width, filters in zip(FILTER_WIDTHS, self.filters, strict=True)
        ]
        return max_over_time(torch.cat(matches, dim=1).transpose(1, 2), batch).relu()


class ImageNetwork(Network):
    """3×3 convolutions, which halve the image until it is small, and then one hidden layer."""

    def __init__(self, shape: tuple[int, int, int], outputs: int) -> None:
        super().__init__()
        height, width, channels = shape
        layers: list[nn.Module] = []
        stage = 0
        while stage < MIN_CONVOLUTIONS or max(height, width) > MAX_SIDE:
            wider = CHANNELS if stage == 0 else 2 * CHANNELS
            layers.append(nn.Conv2d(channels, wider, 3, padding=1, bias=False))
            if max(height, width) > MAX_SIDE:
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
                height, width = -(-height // 2), -(-width // 2)
            layers += [nn.BatchNorm2d(wider), nn.ReLU()]
            stage, channels = stage + 1, wider
        layers += [nn.Flatten(), nn.Dropout(0.3), nn.Linear(channels * height * width, HIDDEN), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Linear(HIDDEN, outputs))

    def forward(self, batch: Batch) -> torch.Tensor:
        # The permuted view leaves channels last in memory, where the CPU's convolutions are quickest.
        return self.layers(batch["pixels"].permute(0, 3, 1, 2) / 255)


class CNN(WordRival):
    """A convolutional network over words or over pixels, whichever it is given."""

    _reads = "text or images"

    @property
    def _recipe(self) -> Recipe:  # type: ignore[override]
        if self.schema_.kind == "images":
            return Recipe(epochs=12, patience=3, batch_size=128, learning_rate=2e-3)
        return Recipe(epochs=30, patience=4, batch_size=64, learning_rate=2e-3)

    def _prepare(self, table: Table, seed: int) -> None:
        if table.images is None:
            super()._prepare(table, seed)

    def _arrays(self, table: Table) -> dict[str, np.ndarray]:
        return super()._arrays(table) if table.images is None else {"pixels": table.images}

    def _network(self, outputs: int) -> Network:
        if self.schema_.image_shape is not None:
            return ImageNetwork(self.schema_.image_shape, outputs)
        reader = WordFilters(self.words_.counts)
        return self._around(reader, reader.width, outputs, dropout=0.5)
