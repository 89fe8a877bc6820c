"""A run's data as shards, each small enough to hold. Data that is in memory is one shard."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from plainnet.datasets.splits import Fold
from plainnet.encoders.rows import Examples


@dataclass(frozen=True)
class Shard:
    """A fold for each member. Their validation rows are rows of `validation`, if that is given."""

    examples: Examples
    folds: Sequence[Fold]
    validation: Examples | None = None


class Shards(Protocol):
    """Every shard is a fair sample of the whole."""

    @property
    def rows(self) -> int: ...

    @property
    def sizes(self) -> np.ndarray:
        """(shards, members): how many rows each member trains on."""

    @property
    def validates(self) -> bool:
        """Whether any row is held out."""

    def read(self, index: int) -> Shard: ...


@dataclass(frozen=True)
class InMemory:
    shard: Shard

    @property
    def rows(self) -> int:
        return self.shard.examples.rows.length

    @property
    def sizes(self) -> np.ndarray:
        return np.array([[len(fold.training) for fold in self.shard.folds]])

    @property
    def validates(self) -> bool:
        return any(len(fold.validation) for fold in self.shard.folds)

    def read(self, index: int) -> Shard:
        return self.shard

    def of_member(self, member: int) -> "InMemory":
        return InMemory(replace(self.shard, folds=[self.shard.folds[member]]))


def fingerprint(shards: Shards) -> str:
    """Equal for two runs only if their members see the same rows."""
    digest = hashlib.sha256()
    for index in range(len(shards.sizes)):
        shard = shards.read(index)
        arrays: list[np.ndarray | None] = [
            rows.astype(np.int64) for fold in shard.folds for rows in (fold.training, fold.validation)
        ]
        for examples in filter(None, (shard.examples, shard.validation)):
            rows = examples.rows
            arrays += [rows.numbers, rows.codes, rows.pixels, examples.targets, examples.weights]
            if rows.sparse is not None:
                arrays += [rows.sparse.indptr.astype(np.int64), rows.sparse.indices.astype(np.int32)]
                arrays.append(rows.sparse.data)
        for array in arrays:
            if array is not None:
                digest.update(f"{array.shape}".encode())
                digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
