"""Typed rows with their targets: in memory, or a shard at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.datasets.keys import SplitKeys
from plainnet.datasets.tags import Tags
from plainnet.support.errors import InputError, require

Converted = TypeVar("Converted")


class Stream(Protocol):
    """Rows that are too many to hold."""

    rows: int  # an estimate until `shards` has been read to its end
    chunk_rows: int | None  # the user's choice
    levels: Mapping[str, pl.Series]  # all the values of each category column that has few enough to list

    def shards(self, convert: Callable[["Dataset"], Converted]) -> Iterator[Converted]:
        """Each call reads the input afresh. The ranks of torchrun share that, and the conversion."""

    def average(self) -> np.ndarray:
        """As `Dataset.average`, once `shards` has been read to its end."""

    def sample(self) -> "Dataset":
        """An even sample, once `shards` has been read to its end."""


@dataclass(frozen=True)
class Dataset:
    """Data in memory is one shard. With a `stream`, the other fields hold only a sample of the rows."""

    table: Table
    y: np.ndarray  # (rows,) or (rows, targets), as the user gave it; only one of several may be a gap, NaN
    classification: bool
    target_names: tuple[str, ...] = ()
    weights: np.ndarray | None = None  # (rows,) float64, as given
    keys: SplitKeys | None = None
    stream: Stream | None = None
    copies: np.ndarray | None = None  # (rows,): equal, from 0, for copies of a row; set by `with_copies`
    tags: Tags | None = None  # what y's columns stand for, if they came as lists of tags
    weight_name: str | None = None  # the column that the weights came from
    origins: np.ndarray | None = None  # (rows,): each one's position among the rows that were read, from 0
    ids: pl.Series | None = None  # a column that names the rows, or the images' files

    def shards(self, convert: Callable[["Dataset"], Any] = lambda shard: shard) -> Iterator[Any]:
        return self.stream.shards(convert) if self.stream else iter([convert(self)])

    @property
    def rows(self) -> int:
        return self.stream.rows if self.stream else self.table.length

    @property
    def name(self) -> str:
        """The target, for messages."""
        return ", ".join(self.target_names) or "y"

    @cached_property
    def classes(self) -> np.ndarray | None:
        """The distinct labels in order, if there is one class a row."""
        if not self.classification or self.y.ndim == 2:
            return None
        labels = set(self.y.tolist())  # new classes are strings, even beside numbers
        return np.array(sorted(labels, key=lambda label: (isinstance(label, str), label)), self.y.dtype)

    @cached_property
    def class_numbers(self) -> np.ndarray | None:
        """Each row's position in `classes`."""
        if self.classes is None:
            return None
        numbers = {label: number for number, label in enumerate(self.classes.tolist())}
        return np.fromiter(map(numbers.__getitem__, self.y.tolist()), np.int64, len(self.y))

    @property
    def groups(self) -> np.ndarray | None:
        """Each row's group, numbered from 0."""
        return self.keys.ranks() if self.keys and self.keys.by.kind == "group" else None

    @property
    def units(self) -> np.ndarray | None:
        """Each row's group or set of copies, which no split may part, numbered from 0."""
        return self.copies if self.keys is None else self.groups

    @property
    def times(self) -> np.ndarray | None:
        """Each row's rank in time."""
        return self.keys.ranks() if self.keys and self.keys.by.kind == "time" else None

    def average(self) -> np.ndarray:
        """The weighted share of each of `classes`, or else each target's mean."""
        return self.stream.average() if self.stream else np.divide(*self.totals())

    def totals(self, classes: np.ndarray | None = None) -> np.ndarray:
        """(2, classes or targets): the numerators and denominators of `average`, for the rows in memory."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        if self.classes is None:
            y = self.y.reshape(len(weights), -1).astype(np.float64)
            return np.array([weights @ np.nan_to_num(y), weights @ ~np.isnan(y)])
        own = dict(zip(self.classes.tolist(), np.bincount(self.class_numbers, weights), strict=True))  # type: ignore[arg-type]
        wanted = self.classes if classes is None else classes
        return np.array([[own.get(label, 0.0) for label in wanted.tolist()], [weights.sum()] * len(wanted)])

    def take(self, rows: np.ndarray) -> "Dataset":
        """These of the rows that are in memory."""
        return replace(
            self,
            table=self.table.take(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            keys=self.keys and self.keys.take(rows),
            origins=None if self.origins is None else self.origins[rows],
            ids=None if self.ids is None else self.ids.gather(rows),
            stream=None,
            copies=None,
        )

    def joined(self, other: "Dataset") -> "Dataset":
        """These rows and then those of `other`, of the same schema. Neither is streamed."""
        require(
            len({isinstance(label, str) for label in other.y.tolist()}) == 1,
            f"The two files cannot be trained on together: the second has new classes of {self.name!r}.",
        )
        keys = self.keys
        if keys is not None:
            if other.keys is None:
                raise InputError(f"To train on both files, {keys.by} needs that column in the second too.")
            keys = keys.joined(other.keys)
        weights = None
        if self.weights is not None or other.weights is not None:
            weights = np.concatenate(
                [np.ones(each.rows) if each.weights is None else each.weights for each in (self, other)]
            )
        table, y = self.table.followed_by(other.table), np.concatenate([self.y, other.y])
        return replace(self, table=table, y=y, weights=weights, keys=keys, origins=None, ids=None)
