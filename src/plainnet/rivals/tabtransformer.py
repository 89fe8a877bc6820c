"""TabTransformer (Huang, Khetan, Cvitkovic and Karnin, 2020)."""

from collections.abc import Sequence

import torch
from torch import nn

from plainnet.rivals.neural.base import NeuralRival
from plainnet.rivals.neural.examples import Batch
from plainnet.rivals.neural.layers import CategoryEmbeddings
from plainnet.rivals.neural.loop import Network, Recipe
from plainnet.support.errors import warn

WIDTH, LAYERS, HEADS, HIDDEN, DROPOUT = 32, 3, 4, (256, 128), 0.1
_IDENTIFIER = WIDTH // 8  # this much of an embedding names its column and is the same for all its levels


class TabTransformerNetwork(Network):
    """Categories attend to each other; an MLP reads the result beside the numbers.

    The paper normalises a row's numbers by their own mean and deviation, which erases a table's only number
    and most of two. Here they arrive scaled by column instead.
    """

    def __init__(self, numbers: int, levels: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.categories = CategoryEmbeddings(levels, WIDTH - _IDENTIFIER, deviation=0.1)
        self.identifiers = nn.Parameter(0.1 * torch.randn(len(levels), _IDENTIFIER))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, dropout=0.0, batch_first=True)
                for _ in range(LAYERS if levels else 0)
            )
        )
        mlp: list[nn.Module] = []
        width = numbers + len(levels) * WIDTH
        for hidden in HIDDEN:
            mlp += [nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(DROPOUT)]
            width = hidden
        self.mlp = nn.Sequential(*mlp, nn.Linear(width, outputs))

    def contextual(self, codes: torch.Tensor) -> torch.Tensor:
        """Codes (rows, columns) to embeddings (rows, columns, WIDTH), each in the context of the others."""
        identifiers = self.identifiers.expand(len(codes), -1, -1)
        return self.layers(torch.cat([identifiers, self.categories(codes)], dim=2))

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.mlp(torch.cat([self.contextual(batch["codes"]).flatten(1), batch["numbers"]], dim=1))


class TabTransformer(NeuralRival):
    """Self-attention among a table's category columns."""

    _recipe = Recipe(epochs=60, patience=6, batch_size=256, learning_rate=2e-3)

    def _network(self, outputs: int) -> Network:
        if not self.columns_.levels:
            warn("There is no category column for TabTransformer to attend to, so it is a plain MLP here.")
        return TabTransformerNetwork(len(self.columns_.number_sources), self.columns_.levels, outputs)
