"""A text's features: the mean of its tokens' last states."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from plainnet.pretrained.batches import Batch
from plainnet.pretrained.source import Source
from plainnet.pretrained.transformer import Tensors, Transformer

_TOKENS_A_BATCH = 256  # more would leave the processor's cache
_CHARACTERS_A_TOKEN = 32  # no tokenizer needs more of a text than this
_FARTHEST = 128  # MPNet's bias is the same for all greater distances


def _open_tokenizer(path: Path, most_tokens: int) -> Any:
    """A tokenizer whose `encode` cuts a text at `most_tokens`, and pads nothing.

    tokenizers 1.0 changed these calls. Both kinds are needed, since transformers installs an older release.
    """
    library: Any = tokenizers
    tokenizer = library.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = None
        tokenizer.truncation = library.Truncation(most_tokens)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


class TextModel:
    def __init__(self, source: Source, most_tokens: int, quantised: bool = True) -> None:
        tensors, architecture = Tensors(source), source.architecture
        self._transformer = Transformer(source, tensors, quantised)
        self._words = tensors["embeddings.word_embeddings.weight"]
        self._positions = tensors["embeddings.position_embeddings.weight"][architecture.first_position :]
        if (name := "embeddings.token_type_embeddings.weight") in tensors:
            self._positions = self._positions + tensors[name][0]
        self._distances = tensors[architecture.distance_bias] if architecture.distance_bias else None
        self._most_tokens = min(most_tokens, len(self._positions))
        self._tokenizer = _open_tokenizer(source.input_file, self._most_tokens)
        self.width = self._transformer.width

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text[: _CHARACTERS_A_TOKEN * self._most_tokens]).ids or [0]

    def count_tokens(self, text: str) -> int:
        return len(self._tokens(text))

    def batches(self, texts: Sequence[str]) -> Iterator[Batch]:
        """The longest come first, so that the threads finish together."""
        by_length = defaultdict(list)
        for row, text in enumerate(texts):
            ids = self._tokens(text)
            by_length[len(ids)].append((row, ids))
        for length, own in sorted(by_length.items(), reverse=True):
            size = max(1, _TOKENS_A_BATCH // length)
            for start in range(0, len(own), size):
                rows, tokens = zip(*own[start : start + size], strict=True)
                yield Batch(rows, partial(self._features, np.array(tokens)))

    def _features(self, ids: np.ndarray) -> np.ndarray:
        length = ids.shape[1]
        return self._transformer(self._words[ids] + self._positions[:length], self._bias(length)).mean(axis=1)

    def _bias(self, length: int) -> np.ndarray | None:
        """Half of the table is for each direction: a row for each short distance, then on a log scale."""
        if self._distances is None:
            return None
        ahead = np.arange(length) - np.arange(length)[:, None]
        half, distances = len(self._distances) // 2, np.abs(ahead)
        exact = half // 2
        far = exact * (1 + np.log2(distances.clip(min=exact) / exact) / np.log2(_FARTHEST / exact))
        rows = np.where(distances < exact, distances, far.astype(int).clip(max=half - 1)) + half * (ahead > 0)
        return np.ascontiguousarray(self._distances[rows].transpose(2, 0, 1)[None])
