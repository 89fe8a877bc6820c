"""Where the epoch loop gets its batches."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from plainnet.engines.interface import Engine
from plainnet.network.rows import Examples
from plainnet.training.folds import Fold
from plainnet.training.shuffling import shuffled

# A chunk that the engine has loaded, and each member's row numbers in it.
Portion = tuple[Any, dict[int, np.ndarray]]


class Feed(Protocol):
    def steps_per_epoch(self, member: int, batch_size: int) -> int: ...

    def training(self, epoch: int, members: Sequence[int]) -> Iterator[Portion]:
        """Shuffled rows, in an order that depends only on the member's seed and the epoch."""

    def validation(self, members: Sequence[int]) -> Iterator[Portion]: ...


class MemoryFeed:
    """All the data as one chunk. A fold's validation rows are rows of `validation`, if that is given."""

    def __init__(
        self,
        engine: Engine,
        examples: Examples,
        validation: Examples | None,
        folds: Sequence[Fold],
        seeds: Sequence[int],
    ) -> None:
        self._folds, self._seeds = folds, seeds
        self._training = engine.load(examples)
        self._validation = self._training if validation is None else engine.load(validation)

    def steps_per_epoch(self, member: int, batch_size: int) -> int:
        return -(-len(self._folds[member].training) // batch_size)

    def training(self, epoch: int, members: Sequence[int]) -> Iterator[Portion]:
        orders = {
            member: shuffled(self._folds[member].training, self._seeds[member], epoch) for member in members
        }
        yield self._training, orders

    def validation(self, members: Sequence[int]) -> Iterator[Portion]:
        held_out = {member: self._folds[member].validation for member in members}
        yield self._validation, {member: rows for member, rows in held_out.items() if len(rows)}
