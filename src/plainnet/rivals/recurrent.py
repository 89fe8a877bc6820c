"""One bidirectional recurrent network for text, with either an LSTM or a plain tanh cell."""

from collections.abc import Sequence

import torch
from torch import nn

from plainnet.rivals.neural.base import WordRival
from plainnet.rivals.neural.examples import Batch
from plainnet.rivals.neural.layers import max_over_time
from plainnet.rivals.neural.loop import Network, Recipe
from plainnet.rivals.neural.words import WordEmbedding

EMBEDDING, STATE = 128, 128


class BothWays(nn.Module):
    """Reads a text from each end, and keeps the maximum over time of the two states.

    Each text is reversed within its own length, so both cells meet the padding last. That equals a packed
    sequence, and lets the CPU use its fused kernel.
    """

    def __init__(self, cell: type[nn.LSTM] | type[nn.RNN], counts: Sequence[int]) -> None:
        super().__init__()
        self.embedding = WordEmbedding(counts, EMBEDDING)
        self.forwards = cell(EMBEDDING, STATE, batch_first=True)
        self.backwards = cell(EMBEDDING, STATE, batch_first=True)

    def forward(self, batch: Batch) -> torch.Tensor:
        vectors = self.embedding(batch["tokens"])  # (rows, time, EMBEDDING)
        positions = torch.arange(vectors.shape[1], device=vectors.device)
        mirrored = (batch["lengths"][:, None] - 1 - positions).clamp(min=0)
        reversed_vectors = vectors.gather(1, mirrored[:, :, None].expand_as(vectors))
        states = torch.cat([self.forwards(vectors)[0], self.backwards(reversed_vectors)[0]], dim=2)
        return max_over_time(states, batch)


class _Recurrent(WordRival):
    _cell: type[nn.LSTM] | type[nn.RNN]
    _recipe = Recipe(epochs=30, patience=4, batch_size=64, learning_rate=3e-3)

    def _network(self, outputs: int) -> Network:
        return self._around(BothWays(self._cell, self.words_.counts), 2 * STATE, outputs, dropout=0.5)


class LSTM(_Recurrent):
    """A bidirectional LSTM over words."""

    _cell = nn.LSTM


class RNN(_Recurrent):
    """A bidirectional tanh RNN over words."""

    _cell = nn.RNN
