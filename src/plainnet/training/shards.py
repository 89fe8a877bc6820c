"""Shards: encoded rows in pieces that are each small enough to hold, and a fair sample of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plainnet.datasets.folds import Fold
from plainnet.encoders.rows import ALL_PARTS, Examples, Rows
from plainnet.model.baselines import from_baseline
from plainnet.model.objectives import Objective
from plainnet.training.held_out import HeldOut


@dataclass(frozen=True)
class Shard:
    """Encoded rows as they are stored. Every array has an entry for each row."""

    examples: Examples
    positions: np.ndarray  # as `Folds.positions` gives them
    groups: np.ndarray | None = None  # as `Task.clusters` gives them
    made_up: np.ndarray | None = None  # bool: the row is an altered copy of another, only to train on
    # (rows, members, features): each member's own version of the last numbers, which come from targets.
    member_numbers: np.ndarray | None = None

    def arrays(self) -> dict[str, Any]:
        """Those that are there, by name."""
        examples = self.examples
        arrays = examples.rows.parts | {"targets": examples.targets, "weights": examples.weights}
        arrays |= {name: value for name, value in vars(self).items() if name != "examples"}
        return {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], target_units: np.ndarray | None) -> "Shard":
        """The inverse of `arrays`."""
        others = dict(arrays)
        parts = {name: others.pop(name) for name in ALL_PARTS if name in others}
        rows = Rows(len(arrays["targets"]), **parts)
        return cls(Examples(rows, others.pop("targets"), others.pop("weights", None), target_units), **others)

    def take(self, rows: np.ndarray) -> "Shard":
        taken = {name: array[rows] for name, array in self.arrays().items()}
        return Shard.from_arrays(taken, self.examples.target_units)

    def without_made_up_rows(self) -> "Shard":
        if self.made_up is None:
            return self
        return replace(self.take(np.flatnonzero(~self.made_up)), made_up=None)


@dataclass(frozen=True)
class FoldedShard:
    """A shard as a candidate reads it, with a fold for each member."""

    examples: Examples
    folds: Sequence[Fold]
    validation: Examples | None = None  # what the folds' validation rows are rows of, if not of `examples`
    groups: np.ndarray | None = None  # as in `Shard`
    repeats: int = 1  # the examples are the same rows so many times over, once for each member
    # If the examples are relative to baselines: the validation examples as they were, and their objective.
    absolute: tuple[Examples, Objective] | None = None

    @property
    def validation_examples(self) -> Examples:
        return self.validation or self.examples

    def held_out(self, rows: np.ndarray, outputs: np.ndarray, rows_before: int = 0) -> HeldOut:
        """These of its validation rows, with a member's outputs for them.

        Earlier shards had `rows_before`.
        """
        examples = self.absolute[0] if self.absolute else self.validation_examples
        weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
        parts = examples.rows.parts
        beside = {name: parts[name][rows] for name in ("exposure", "offset", "spread") if name in parts}
        if self.absolute:
            outputs = from_baseline(outputs, Rows(len(rows), **beside), self.absolute[1])
        row_ids = rows_before + rows % (examples.rows.length // self.repeats)
        return HeldOut(row_ids, outputs, examples.targets[rows], weights, **beside)


def once_for_each_member(shard: Shard, folds: Sequence[Fold]) -> FoldedShard:
    """The rows end to end, once with each member's own numbers, and each fold moved to its member's copy."""
    assert shard.member_numbers is not None
    length, members, width = shard.member_numbers.shape
    examples = Shard(shard.examples, shard.positions).take(np.tile(np.arange(length), members)).examples
    examples.rows.parts["numbers"][:, -width:] = shard.member_numbers.transpose(1, 0, 2).reshape(-1, width)
    starts = length * np.arange(members)
    moved = [
        Fold(fold.training + start, fold.validation + start)
        for fold, start in zip(folds, starts, strict=True)
    ]
    return FoldedShard(examples, moved, repeats=members)
