"""Fine-tuning a pretrained Transformer, BERT-like or GPT-like, through `transformers`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from plainnet.columns.table import Table
from plainnet.rivals.catalogue import DEFAULT_TRANSFORMER
from plainnet.rivals.neural.base import TextRival
from plainnet.rivals.neural.examples import Batch, real_positions
from plainnet.rivals.neural.loop import Network, Recipe
from plainnet.rivals.neural.words import MAX_TOKENS, padded
from plainnet.support.errors import InputError, notice


class PretrainedReader(nn.Module):
    """The mean of the last layer's states, and the last token's: in a GPT, only that has read it all."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, batch: Batch) -> torch.Tensor:
        real, lengths = real_positions(batch), batch["lengths"]
        states = self.body(input_ids=batch["tokens"].long(), attention_mask=real.long()).last_hidden_state
        mean = (states * real[:, :, None]).sum(dim=1) / lengths[:, None]
        last = states[torch.arange(len(states), device=states.device), lengths - 1]
        # GPT-2's states have a few coordinates in the hundreds, which would swamp a new output layer.
        return torch.cat([mean, last], dim=1).asinh()


@dataclass(repr=False, eq=False)
class Transformer(TextRival):
    """A pretrained language model, fine-tuned whole.

    `model` is a name on the Hugging Face hub, which is downloaded on first use, or a folder. Code that comes
    with a model is never run.
    """

    _recipe = Recipe(epochs=4, patience=2, batch_size=32, learning_rate=5e-5)

    model: str | PathLike[str] = DEFAULT_TRANSFORMER

    def _warm_up(self) -> None:
        super()._warm_up()
        self._load(AutoTokenizer), self._load(AutoModel)

    def _load(self, loader: Any) -> Any:
        try:
            with _quiet():
                return loader.from_pretrained(fspath(self.model), trust_remote_code=False)
        except (OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"Cannot load the pretrained model {fspath(self.model)!r}: {cause}") from error

    def _prepare(self, table: Table, seed: int) -> None:
        super()._prepare(table, seed)
        self.tokenizer_ = self._load(AutoTokenizer)

    def _sequences(self, table: Table) -> dict[str, np.ndarray]:
        """A row's texts one after the other, each with an equal share of the tokens."""
        share = min(MAX_TOKENS, self.tokenizer_.model_max_length) // len(table.texts)
        sequences: list[list[int]] = [[] for _ in range(table.length)]
        cut = 0
        for cells in table.texts:
            encoded = self.tokenizer_([cell or "" for cell in cells], truncation=True, max_length=share)
            for sequence, tokens in zip(sequences, encoded["input_ids"], strict=True):
                sequence += tokens
                cut += len(tokens) == share
        if cut:
            notice(f"{cut:,} texts reach the Transformer's limit of {share} tokens; it reads their start.")
        # A GPT-like tokeniser makes nothing of an empty text. Padding is masked, so any token serves.
        return padded([sequence or [self.tokenizer_.eos_token_id or 0] for sequence in sequences], 0)

    def _network(self, outputs: int) -> Network:
        body = self._load(AutoModel).float()
        width = body.config.hidden_size
        body = body.get_encoder() if body.config.is_encoder_decoder else body
        network = self._around(PretrainedReader(body), 2 * width, outputs, dropout=0.1)
        nn.init.zeros_(network.head.weight)
        network.pretrained = list(body.parameters())
        return network


@contextmanager
def _quiet() -> Iterator[None]:
    """Loading reports the language-model head as unused, which is intended."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
