"""What a checkpoint stores beside its runs: the earlier stages, and what they were made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Folds
from plainnet.datasets.hashing import fingerprint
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
        fingerprints = tuple(fingerprint(rows) for rows in (data, validation) if rows)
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
