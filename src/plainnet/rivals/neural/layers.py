"""Layers that several rivals use."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from plainnet.rivals.neural.examples import Batch, real_positions
from plainnet.rivals.neural.loop import Network

_SIDE_EMBEDDING, _SIDE_HIDDEN = 8, 64


class CategoryEmbeddings(nn.Module):
    """Codes (rows, columns) to vectors (rows, columns, width). Code 0 is a level not seen in training."""

    offsets: torch.Tensor

    def __init__(self, levels: Sequence[int], width: int, deviation: float) -> None:
        super().__init__()
        self.table = nn.Embedding(max(1, sum(levels)), width)
        nn.init.normal_(self.table.weight, std=deviation)
        self.register_buffer("offsets", torch.tensor(np.cumsum([0, *levels])[:-1]))
        with torch.no_grad():
            self.table.weight[self.offsets] = 0

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        return self.table(codes + self.offsets)


def max_over_time(values: torch.Tensor, batch: Batch) -> torch.Tensor:
    """(rows, time, width) to (rows, width), leaving out padding. Every text has at least one token."""
    return values.masked_fill(~real_positions(batch)[:, :, None], -torch.inf).amax(dim=1)


class TextNetwork(Network):
    """A text reader and an output layer. A table's other columns join through one hidden layer."""

    def __init__(
        self, reader: nn.Module, width: int, numbers: int, levels: Sequence[int], outputs: int, dropout: float
    ) -> None:
        super().__init__()
        self.reader = reader
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, outputs)
        self.side: nn.Module | None = None
        if numbers or levels:
            self.categories = CategoryEmbeddings(levels, _SIDE_EMBEDDING, deviation=0.1)
            self.side = nn.Sequential(
                nn.Linear(width + numbers + len(levels) * _SIDE_EMBEDDING, _SIDE_HIDDEN),
                nn.ReLU(),
                nn.Linear(_SIDE_HIDDEN, outputs),
            )

    def forward(self, batch: Batch) -> torch.Tensor:
        text = self.dropout(self.reader(batch))  # (rows, width)
        if self.side is None:
            return self.head(text)
        everything = torch.cat([text, batch["numbers"], self.categories(batch["codes"]).flatten(1)], dim=1)
        return self.head(text) + self.side(everything)
