"""Folds as plain data: a rule that says, of any row in any chunk, which folds hold it out.

Each row has a position, and each fold holds out a stretch of positions. `resampling` chooses both.
"""

from dataclasses import dataclass, field

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.units import Placement, Units
from plainnet.support.errors import ensure
from plainnet.support.variants import Variant


@dataclass(frozen=True)
class Fold:
    """Row numbers within one chunk or shard."""

    training: np.ndarray
    validation: np.ndarray

    @classmethod
    def holding_out(cls, marked: np.ndarray) -> "Fold":
        return cls(np.flatnonzero(~marked), np.flatnonzero(marked))


class Folds(Variant):
    units: Units  # which no fold parts

    def __len__(self) -> int:
        raise NotImplementedError

    def positions(self, data: Dataset) -> np.ndarray:
        """(rows,) float64, for the rows in memory."""
        raise NotImplementedError

    def split(self, positions: np.ndarray) -> list[Fold]:
        """Each fold, among the rows that have these positions."""
        raise NotImplementedError

    def of(self, data: Dataset) -> list[Fold]:
        """Each fold, among the rows in memory."""
        return self.split(self.positions(data))

    def held_out(self, data: Dataset) -> np.ndarray:
        """A mask of the rows in memory that the first fold holds out."""
        marked = np.zeros(data.table.length, bool)
        marked[self.of(data)[0].validation] = True
        return marked

    def divide(self, data: Dataset) -> tuple[Dataset, Dataset]:
        """The first fold's training rows and its held-out rows, streamed if `data` is."""
        return data.where(lambda chunk: ~self.held_out(chunk)), data.where(self.held_out)


@dataclass(frozen=True)
class AllRows(Folds):
    """Every fold trains on every row."""

    kind = "all rows"
    count: int
    units: Units = field(default_factory=Units)

    def __len__(self) -> int:
        return self.count

    def positions(self, data: Dataset) -> np.ndarray:
        return np.zeros(data.table.length)

    def split(self, positions: np.ndarray) -> list[Fold]:
        return [Fold(np.arange(len(positions)), np.arange(0))] * self.count


@dataclass(frozen=True)
class Arcs(Folds):
    """Positions lie on a circle of length 1, and each fold holds out an arc. NaN is in no arc."""

    kind = "arcs"
    placement: Placement
    starts: tuple[float, ...]
    lengths: tuple[float, ...]

    @property
    def units(self) -> Units:  # type: ignore[override]
        return self.placement.units

    def __len__(self) -> int:
        return len(self.starts)

    def positions(self, data: Dataset) -> np.ndarray:
        return self.placement(data)

    def split(self, positions: np.ndarray) -> list[Fold]:
        arcs = zip(self.starts, self.lengths, strict=True)
        return [Fold.holding_out(in_arc(positions, start, length)) for start, length in arcs]


def in_arc(positions: np.ndarray, start: float, length: float) -> np.ndarray:
    """A mask of the positions that lie less than `length` round the circle from `start`."""
    ahead = positions - start
    return ahead - np.floor(ahead) < length


@dataclass(frozen=True)
class Periods(Folds):
    """A position is a time. Each fold trains up to one time, and holds out what follows, up to another."""

    kind = "periods"
    training_ends: tuple[float, ...]
    validation_ends: tuple[float, ...]
    units: Units = field(default_factory=Units)

    def __len__(self) -> int:
        return len(self.training_ends)

    def positions(self, data: Dataset) -> np.ndarray:
        ensure(data.times is not None, "Folds by time need each row's time.")
        return np.asarray(data.times)

    def split(self, positions: np.ndarray) -> list[Fold]:
        folds = []
        for training_end, validation_end in zip(self.training_ends, self.validation_ends, strict=True):
            later = positions > training_end
            folds.append(Fold(np.flatnonzero(~later), np.flatnonzero(later & (positions <= validation_end))))
        return folds


@dataclass(frozen=True)
class Listed(Folds):
    """The user's own folds, for data in memory. A position is a row's number."""

    kind = "listed"
    folds: tuple[Fold, ...]
    rows: int
    units: Units = field(default_factory=Units)

    def __len__(self) -> int:
        return len(self.folds)

    def positions(self, data: Dataset) -> np.ndarray:
        return np.arange(data.table.length, dtype=np.float64)

    def split(self, positions: np.ndarray) -> list[Fold]:
        if len(positions) == self.rows:
            return list(self.folds)
        # Rows were added, each with the position of the row that it was made from.
        return [
            Fold(np.flatnonzero(np.isin(positions, fold.training)), fold.validation) for fold in self.folds
        ]
