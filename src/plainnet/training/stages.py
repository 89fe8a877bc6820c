"""What a checkpoint stores beside its runs: the earlier stages, and what they were made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.columns.hashing import hash_column, mixed
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Folds
from plainnet.training.choices import Choices
from plainnet.training.features import Layout
from plainnet.training.recipe import Recipe
from plainnet.training.task import Task

OTHER_VALUES = (
    "other data (as many rows, but other values, or another target, choice of columns, weights or split)"
)


class OtherFit(Exception):
    """A checkpoint belongs to another fit. The message says what that had, as in "another seed"."""


@dataclass(frozen=True)
class Request:
    """All that the user gave a fit and that decides its result."""

    rows: int
    streamed: bool
    choices: dict[str, str]  # each value as Python writes it
    seed: int | None
    fingerprints: tuple[int, ...]  # of the training rows, and of any validation rows

    @classmethod
    def of(cls, data: Dataset, choices: Choices, validation: Dataset | None) -> "Request":
        described = {name: repr(value) for name, value in choices.described(data).items()}
        if data.stream and data.stream.chunk_rows:  # which decides how the rows are dealt into shards
            described["chunk_rows"] = repr(data.stream.chunk_rows)
        fingerprints = tuple(_fingerprint(rows) for rows in (data, validation) if rows)
        return cls(data.rows, bool(data.stream), described, choices.seed, fingerprints)

    def difference(self, other: "Request", chosen: Mapping[str, Any] | None = None) -> str | None:
        """What this request has that `other` has not, if anything. Each reason may cause those after it.

        `chosen` has the settings that a recipe gave this one, to show in place of those that it left unset.
        """
        if self.rows != other.rows:
            return other_rows(self.rows, other.rows)
        shown = {**(chosen or {}), **self.choices}
        changes = [
            f"{name} {shown.get(name, 'unset')}, not {other.choices.get(name, 'unset')}"
            for name in self.choices | other.choices
            if self.choices.get(name) != other.choices.get(name)
        ]
        if changes:
            return f"other settings ({'; '.join(changes[:4])})"
        if other.seed is not None and self.seed != other.seed:
            return "another seed"
        if self.streamed != other.streamed:
            return "the data streamed, not loaded" if self.streamed else "the data loaded, not streamed"
        return OTHER_VALUES if self.fingerprints != other.fingerprints else None


def _fingerprint(data: Dataset) -> int:
    """Equal for two datasets only if they have the same columns, and the same rows in the same order."""

    def sum_of_rows(chunk: Dataset) -> int:
        hashes = chunk.input_hashes + chunk.target_hashes
        if chunk.weights is not None:
            hashes = mixed(hashes, 1) + hash_column(chunk.weights)
        if chunk.keys is not None:
            hashes = mixed(hashes, 2) + hash_column(chunk.keys.values)
        return int(mixed(hashes + mixed(chunk.row_ids.astype(np.uint64), 3), 4).sum())

    columns = [(column.name, column.type) for column in data.table.schema.used]
    layout = repr((columns, data.target_names, data.keys and data.keys.by.kind))
    return (int(hash_column([layout])[0]) + sum(data.chunks(sum_of_rows))) % 2**64


def other_rows(rows: int, rows_now: int) -> str:
    return f"other data ({rows:,} training rows, not {rows_now:,})"


@dataclass(frozen=True)
class TestRows:
    """How a command set its test rows aside before the fit."""

    fraction: float
    seed: int
    sampled_rows: int  # that were in memory before the split
    fold: Folds


@dataclass(frozen=True)
class Stages:
    request: Request
    task: Task
    recipe: Recipe
    folds: Folds
    layout: Layout
    test_rows: TestRows | None = None
