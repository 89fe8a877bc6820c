"""Typed rows with their targets: all in memory, or a stream of chunks with a sample in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from plainnet.columns.hashing import hash_column, hash_inputs
from plainnet.columns.table import Table
from plainnet.datasets.census import Census
from plainnet.datasets.keys import SplitKeys
from plainnet.datasets.tags import Tags
from plainnet.datasets.target_ends import TargetEnds, ends_of
from plainnet.support.errors import InputError, require

Converted = TypeVar("Converted")
RowFilter = Callable[["Dataset"], np.ndarray]  # from rows in memory to a mask of those to keep


class Stream(Protocol):
    """Rows that are too many to hold."""

    @property
    def chunk_rows(self) -> int | None:
        """The user's choice."""

    @property
    def sampled_share(self) -> float:
        """The share of the rows that the sample holds."""

    @property
    def census(self) -> Census:
        """The first use reads every row."""

    @property
    def target_ends(self) -> TargetEnds:
        """Those of all the input's rows, whichever are kept. If none has been read yet, all are now."""

    @property
    def sample(self) -> "Dataset":
        """An even sample of the rows."""

    def chunks(self, convert: Callable[["Dataset"], Converted]) -> Iterator[Converted]:
        """As `Dataset.chunks`. Each call reads the input afresh."""

    def where(self, keep: RowFilter) -> "Stream":
        """The stream of the rows that `keep` marks."""


@dataclass(frozen=True)
class Dataset:
    """Data in memory is one chunk, and its own sample. With a `stream`, the other fields hold a sample."""

    table: Table
    y: np.ndarray  # (rows,) or (rows, targets), as the user gave it; only one of several may be a gap, NaN
    classification: bool
    target_names: tuple[str, ...] = ()
    weights: np.ndarray | None = None  # (rows,) float64, as given
    keys: SplitKeys | None = None
    stream: Stream | None = None
    tags: Tags | None = None  # what y's columns stand for, if they came as lists of tags
    weight_name: str | None = None  # the column that the weights came from
    origins: np.ndarray | None = None  # (rows,): each one's position among the rows that were read, from 0
    ids: pl.Series | None = None  # the column that the user chose to name the rows, or the images' files
    target_is_typed: bool = False  # by the user, who so says that none of its values is a code for "missing"
    unused_ids: tuple[pl.Series, ...] = ()  # the columns that are no features, and are named as ids are

    def chunks(self, convert: Callable[["Dataset"], Converted]) -> Iterator[Converted]:
        """`convert`'s result for each chunk of the rows, in order. A team of processes shares that work."""
        return self.stream.chunks(convert) if self.stream else iter([convert(self)])

    def where(self, keep: RowFilter) -> "Dataset":
        """The rows that `keep` marks, in the sample and in the stream alike."""
        kept = self.take(np.flatnonzero(keep(self)))
        return replace(kept, stream=self.stream.where(keep)) if self.stream else kept

    @property
    def sample(self) -> "Dataset":
        """Rows in memory that stand for all the rows."""
        return self.stream.sample if self.stream else self

    @property
    def sampled_share(self) -> float:
        """The share of all the rows that `table` holds."""
        return self.stream.sampled_share if self.stream else 1.0

    @property
    def rows(self) -> int:
        return self.stream.census.rows if self.stream else self.table.length

    @cached_property
    def census(self) -> Census:
        """Counts over all the rows. It lists no levels for data in memory, whose table shows them all."""
        if self.stream:
            return self.stream.census
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        if self.classes is not None and self.class_numbers is not None:
            totals = np.bincount(self.class_numbers, weights).tolist()
            return Census(len(self.y), dict(zip(self.classes.tolist(), totals, strict=True)))
        y = self.y.reshape(len(weights), -1).astype(np.float64)
        sums, known = weights @ np.nan_to_num(y), weights @ ~np.isnan(y)
        return Census(len(y), {}, sums, known, np.fmin.reduce(y), np.fmax.reduce(y))

    @cached_property
    def target_ends(self) -> TargetEnds:
        """The lowest and highest amounts in y."""
        if self.classification:
            return ()
        return self.stream.target_ends if self.stream else ends_of(self.y)

    @property
    def name(self) -> str:
        """The target, for messages."""
        return ", ".join(self.target_names) or "y"

    @cached_property
    def classes(self) -> np.ndarray | None:
        """The distinct labels of the rows in memory, in order, if there is one class a row."""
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

    @cached_property
    def input_hashes(self) -> np.ndarray:
        """(rows,) uint64: equal for rows whose features are equal."""
        return hash_inputs(self.table)

    @property
    def target_hashes(self) -> np.ndarray:
        """(rows,) uint64: equal for rows whose targets are equal."""
        if self.classes is not None:
            return hash_column(list(map(str, self.classes.tolist())))[self.class_numbers]
        total = np.zeros(len(self.y), np.uint64)
        for number, column in enumerate(self.y.reshape(len(self.y), -1).T):
            total += hash_column(column.astype(np.float64), -1 - number)
        return total

    @property
    def row_ids(self) -> np.ndarray:
        """(rows,): a number for each row, which is the same in the sample and in the row's chunk."""
        return np.arange(self.table.length) if self.origins is None else self.origins

    @property
    def groups(self) -> np.ndarray | None:
        """Each row's group, numbered from 0 among the rows in memory."""
        return self.keys.ranks() if self.keys and self.keys.by.kind == "group" else None

    @property
    def times(self) -> np.ndarray | None:
        """Each row's time, as a number or in Unix seconds."""
        return self.keys.values.to_numpy() if self.keys and self.keys.by.kind == "time" else None

    def take(self, rows: np.ndarray) -> "Dataset":
        """These of the rows that are in memory, without any stream."""
        taken = replace(
            self,
            table=self.table.take(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            keys=self.keys and self.keys.take(rows),
            origins=None if self.origins is None else self.origins[rows],
            ids=None if self.ids is None else self.ids.gather(rows),
            unused_ids=tuple(ids.gather(rows) for ids in self.unused_ids),
            stream=None,
        )
        if "input_hashes" in vars(self):  # they cost as much as reading the rows, so they are handed on
            vars(taken)["input_hashes"] = self.input_hashes[rows]
        return taken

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
                [np.ones(part.rows) if part.weights is None else part.weights for part in (self, other)]
            )
        table, y = self.table.followed_by(other.table), np.concatenate([self.y, other.y])
        other_ids = {ids.name: ids for ids in other.unused_ids}
        unused_ids = tuple(
            pl.concat([ids.cast(pl.String), other_ids[ids.name].cast(pl.String)])
            for ids in self.unused_ids
            if ids.name in other_ids
        )
        return replace(
            self, table=table, y=y, weights=weights, keys=keys, origins=None, ids=None, unused_ids=unused_ids
        )
