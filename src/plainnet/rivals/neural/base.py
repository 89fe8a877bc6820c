"""The estimators' side of a neural rival: its settings, its device, and which columns it reads."""

from dataclasses import KW_ONLY, asdict, dataclass, replace
from numbers import Integral
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from plainnet.columns.table import Table
from plainnet.parameters.checks import number
from plainnet.parameters.declaring import declared
from plainnet.parameters.table import Perceptron
from plainnet.rivals.base import Rival
from plainnet.rivals.neural.columns import Columns
from plainnet.rivals.neural.examples import Examples
from plainnet.rivals.neural.layers import TextNetwork
from plainnet.rivals.neural.loop import Network, Recipe, forward_all, train
from plainnet.rivals.neural.words import Words
from plainnet.support.devices import choose_device, usable_cores
from plainnet.support.errors import require
from plainnet.support.wording import either


@dataclass(repr=False, eq=False)
class NeuralRival(Rival):
    """A network over a table's columns. A setting left at None takes the rival's own default.

    After `fit`, `network_` is the `torch.nn.Module` and `history_` has `train_loss` and `val_loss` by epoch.
    """

    _recipe: ClassVar[Recipe]

    _: KW_ONLY
    epochs: int | None = None
    patience: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    device: str = "auto"

    def _prepare(self, table: Table, seed: int) -> None:
        """Fit whatever `_arrays` needs."""
        require(table.images is None, f"{type(self).__name__} is for tables, not images.")
        self.columns_ = Columns(self.schema_, table, summarise=True, seed=seed)

    def _arrays(self, table: Table) -> dict[str, np.ndarray]:
        return self.columns_.encode(table)

    def _network(self, outputs: int) -> Network:
        raise NotImplementedError

    def _fit(
        self, table: Table, truth: np.ndarray, val_table: Table, val_truth: np.ndarray, seed: int
    ) -> None:
        self.recipe_ = self._chosen_recipe()
        self.device_ = torch.device(choose_device(self.device))
        self._prepare(table, seed)
        training, validation = self._examples(table, truth), self._examples(val_table, val_truth)
        # Seeding inside a fork leaves the caller's own random numbers as they were.
        gpus = range(torch.cuda.device_count()) if self.device_.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus), torch.enable_grad():
            (torch.default_generator if self.device_.type == "cpu" else torch).manual_seed(seed)
            network = self._network(self.target_.outputs)
            trained = train(network, self.target_, training, validation, self.recipe_, seed)
        self.network_, self.temperature_, self.history_ = (
            trained.network,
            trained.temperature,
            trained.history,
        )

    def _outputs(self, table: Table) -> np.ndarray:
        outputs = forward_all(self.network_, self._examples(table), self.recipe_.batch_size)
        return outputs.cpu().numpy() / self.temperature_

    def _warm_up(self) -> None:
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))  # PyTorch ignores a CPU quota
        layer = nn.Linear(2, 2, device=choose_device(self.device))
        layer(layer.weight).sum().backward()
        torch.optim.AdamW(layer.parameters()).step()  # the first one made imports for a second or two

    def _examples(self, table: Table, truth: np.ndarray | None = None) -> Examples:
        arrays = self._arrays(table)
        if truth is not None:
            arrays["truth"] = truth.astype(np.float32)[:, None]
        return Examples(arrays, self.device_)

    def _chosen_recipe(self) -> Recipe:
        checks = {name: about.check for name, about in declared(Perceptron).items()} | {
            "batch_size": number(Integral, lambda size: size >= 2, "a whole number, 2 or more")
        }
        given = {name: value for name in asdict(self._recipe) if (value := getattr(self, name)) is not None}
        return replace(self._recipe, **{name: checks[name](name, value) for name, value in given.items()})


class TextRival(NeuralRival):
    """Reads a row's text as a sequence, and any other columns beside it."""

    _reads = "text"

    def _prepare(self, table: Table, seed: int) -> None:
        require(
            len(table.texts),
            f"{type(self).__name__} reads {self._reads}, and the data has none. "
            f"To read a column as text, name it {either('in column_types', 'with --text')}.",
        )
        self.columns_ = Columns(self.schema_, table, summarise=False, seed=seed)

    def _sequences(self, table: Table) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _arrays(self, table: Table) -> dict[str, np.ndarray]:
        return self.columns_.encode(table) | self._sequences(table)

    def _around(self, reader: nn.Module, width: int, outputs: int, dropout: float) -> TextNetwork:
        columns = self.columns_
        return TextNetwork(reader, width, len(columns.number_sources), columns.levels, outputs, dropout)


class WordRival(TextRival):
    """Learns its own word vectors."""

    def _prepare(self, table: Table, seed: int) -> None:
        super()._prepare(table, seed)
        self.words_ = Words(table)

    def _sequences(self, table: Table) -> dict[str, np.ndarray]:
        return self.words_.encode(table)
