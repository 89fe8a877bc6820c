"""Texts as sequences of word numbers, and the embedding that reads them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from plainnet.columns.table import Table
from plainnet.encoders.terms.tokens import tokenise
from plainnet.support.errors import notice

PADDING, UNKNOWN, START = 0, 1, 2
MAX_WORDS = 30_000
MAX_TOKENS = 256  # of each text column; the Transformer's limit too


class Words:
    """Numbers the commonest words of a table's text columns."""

    def __init__(self, table: Table) -> None:
        counts: Counter[str] = Counter()
        cut = 0
        for cells in table.texts:
            for cell in cells:
                tokens = tokenise(cell or "", punctuation=True)
                counts.update(tokens[:MAX_TOKENS])
                cut += len(tokens) > MAX_TOKENS
        if cut:
            notice(
                f"{cut:,} texts are longer than {MAX_TOKENS} words; the CNN, LSTM and RNN read their start."
            )
        self.numbers = {
            word: START + 1 + rank for rank, (word, _) in enumerate(counts.most_common(MAX_WORDS))
        }
        self.counts = [0] * (START + 1) + [counts[word] for word in self.numbers]

    def encode(self, table: Table) -> dict[str, np.ndarray]:
        """A row's texts in one sequence. Each opens with START, so no sequence is empty."""
        sequences: list[list[int]] = [[] for _ in range(table.length)]
        for cells in table.texts:
            for sequence, cell in zip(sequences, cells, strict=True):
                tokens = tokenise(cell or "", punctuation=True)[:MAX_TOKENS]
                sequence += [START, *(self.numbers.get(token, UNKNOWN) for token in tokens)]
        return padded(sequences, PADDING)


def padded(sequences: Sequence[Sequence[int]], padding: int) -> dict[str, np.ndarray]:
    lengths = np.array([len(sequence) for sequence in sequences], np.int64)
    tokens = np.full((len(sequences), lengths.max(initial=1)), padding, np.int32)
    for row, sequence in zip(tokens, sequences, strict=True):
        row[: len(sequence)] = sequence
    return {"tokens": tokens, "lengths": lengths}


class WordEmbedding(nn.Module):
    """Tokens (rows, time) to vectors (rows, time, width); padding is the zero vector.

    In training a word is now and then read as UNKNOWN, the more often the rarer it is, which teaches the
    network what to make of the new words that it will meet.
    """

    unknown_rates: torch.Tensor

    def __init__(self, counts: Sequence[int], width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(len(counts), width, padding_idx=PADDING)
        with torch.no_grad():
            self.table.weight *= 0.1
        self.dropout = nn.Dropout(0.3)
        self.register_buffer("unknown_rates", torch.tensor([1 / (1 + n) if n else 0.0 for n in counts]))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        if self.training:
            hidden = torch.rand(tokens.shape, device=tokens.device) < self.unknown_rates[tokens]
            tokens = tokens.masked_fill(hidden, UNKNOWN)
        return self.dropout(self.table(tokens))
