"""Where the epoch loop gets its batches, and in what order."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.engines.interface import Engine
from plainnet.support.jit import kernel
from plainnet.training.features import Features
from plainnet.training.shards import FoldedShard


@kernel
def _shuffle(rows: np.ndarray, state: np.uint64) -> None:
    """Fisher and Yates's shuffle, drawing from the SplitMix64 generator."""
    for last in range(len(rows) - 1, 0, -1):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = np.int64(np.int64(bits >> np.uint64(12)) * 2.0**-52 * (last + 1))
        here, there = np.uint64(last), np.uint64(other)  # Numba tests a signed index for being negative
        rows[here], rows[there] = rows[there], rows[here]


def shuffled(rows: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    """The rows in an order that depends only on the seed and the epoch, both under 2³².

    NumPy's own shuffle would take a twentieth of a small network's whole fit.
    """
    order = np.array(rows, np.int64)
    _shuffle(order, np.uint64(seed << 32 | epoch))
    return order


# A chunk that the engine has loaded, and each member's row numbers in it.
ChunkRows = tuple[Any, dict[int, np.ndarray]]
# From a shard's examples and the number of an epoch to the altered examples that it trains on.
Augmentation = Callable[[Plan, Examples, int], Examples]


class Feed:
    """Loads one shard at a time into the engine. A lone shard is loaded once."""

    def __init__(
        self,
        engine: Engine,
        features: Features,
        seeds: Sequence[int],
        batch_size: int,
        augmentations: Sequence[Augmentation],
    ) -> None:
        self.batch_size, self.shards = batch_size, len(features.shards)
        self._engine, self._features, self._seeds = engine, features, seeds
        self._augmentations = augmentations
        self._loaded: tuple[int, FoldedShard, Any, Any] | None = None
        sizes = features.sizes[..., 0]
        if self.shards > 1:
            # A step on a few rows at every shard's end would be noise. Other rows are left out each epoch.
            rest = sizes % batch_size
            sizes = sizes - rest * ((sizes > batch_size) & (2 * rest < batch_size))
        self._sizes = sizes.tolist()  # (shards, members): the rows that an epoch trains on
        self._held_out_sizes = features.sizes[..., 1].tolist()
        self._steps = (-(-sizes // batch_size)).sum(axis=0).tolist()

    def steps_per_epoch(self, member: int) -> int:
        return self._steps[member]

    def steps_in(self, rows: np.ndarray) -> int:
        return -(-len(rows) // self.batch_size)

    def training(self, epoch: int, members: Sequence[int]) -> Iterator[ChunkRows]:
        """Shuffled shards of shuffled rows, in an order that depends only on the seeds and the epoch."""
        indexes = shuffled(np.arange(self.shards), self._seeds[0], epoch).tolist() if self.shards > 1 else [0]
        for index in indexes:
            (shard, chunk, _), turn = self._load(index), epoch * self.shards + index
            examples = shard.examples
            for augment in self._augmentations:
                examples = augment(self._features.plan, examples, turn)
            chunk = chunk if examples is shard.examples else self._engine.load(examples)
            orders = {
                member: shuffled(shard.folds[member].training, self._seeds[member], turn)
                for member in members
            }
            yield chunk, {member: order[: self._sizes[index][member]] for member, order in orders.items()}

    def validation(self, members: Sequence[int]) -> Iterator[tuple[FoldedShard, ChunkRows]]:
        """Each shard in which any of these members holds rows out, and those rows."""
        for index, sizes in enumerate(self._held_out_sizes):
            if not any(sizes[member] for member in members):
                continue
            shard, _, chunk = self._load(index)
            yield (
                shard,
                (chunk, {member: rows for member in members if len(rows := shard.folds[member].validation)}),
            )

    def _load(self, index: int) -> tuple[FoldedShard, Any, Any]:
        """The shard, and its training and validation examples as the engine has them."""
        if self._loaded is None or self._loaded[0] != index:
            shard = self._features.read(index)
            chunk = self._engine.load(shard.examples)
            held_out = chunk if shard.validation is None else self._engine.load(shard.validation)
            self._loaded = index, shard, chunk, held_out
        return self._loaded[1:]
