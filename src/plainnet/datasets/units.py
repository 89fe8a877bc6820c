"""Units: the rows that no split may part. They are a group's rows, or the copies of one observation.

A copy on each side of a split makes a score too good. But where columns take few values, equal rows are
separate observations, new rows will equal them too, and holding them out together would hide whole cases.
Chance shows itself: rows that agree in every column by chance are outnumbered by those that agree in all but
one.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from plainnet.columns.hashing import hash_column, uniform
from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset

_FEWEST_DISTINCT = 20
_MOST_NEAR_SHARE = 0.25  # of the distinct rows, that may agree with another in all but one column
_REPEATS_PER_NEAR = 3  # the fewest repeats, for each such row, that chance does not explain
_COMMON = 20  # a row that occurs this many times as often as the median row is a common case, and no copy
_TALLIED_SHARE = 0.2  # of the rows, that share their inputs in a table of counts
_MOST_PIECES, _ROOM_FOR_PIECES = 20, 100_000  # on average for a row, and in all


@dataclass(frozen=True)
class Units:
    """The rule that tells any row's unit.

    A unit is one "row", a "group", the rows that are equal in all their "cells", or those equal in their
    "inputs" whatever their targets.
    """

    by: Literal["row", "group", "cells", "inputs"] = "row"
    # Under "cells": the hashes of rows that are common cases, each of which is a unit by itself.
    common: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    @classmethod
    def declared(cls, data: Dataset) -> "Units":
        """The user's groups, or else single rows."""
        return cls("group" if data.keys and data.keys.by.kind == "group" else "row")

    @classmethod
    def of(cls, data: Dataset) -> "Units":
        """The user's groups, or else any copies that the rows in memory show.

        Under time order, single rows.
        """
        if data.keys:
            return cls.declared(data)
        inputs = data.input_hashes
        cells = inputs + data.target_hashes
        if _is_tallied(data, inputs, cells):
            return cls("inputs")
        if not _repeats_are_copies(data, inputs, cells):
            return cls("row")
        distinct, counts = np.unique(cells, return_counts=True)
        return cls("cells", distinct[counts > _COMMON * np.median(counts)])

    def keys(self, data: Dataset) -> np.ndarray:
        """(rows,) uint64: equal for the rows of one unit, whichever chunks they are in."""
        row_ids = data.row_ids.astype(np.uint64)
        if self.by == "row":
            return row_ids
        if self.by == "group" and data.keys:
            return hash_column(data.keys.values)
        if self.by == "inputs":
            return data.input_hashes
        cells = data.input_hashes + data.target_hashes
        return np.where(np.isin(cells, self.common), row_ids, cells)

    def numbers(self, data: Dataset) -> np.ndarray:
        """(rows,): each row's unit, from 0.

        Groups are in their sorted order, and others as they first come.
        """
        if self.by == "row":
            return np.arange(data.table.length)
        if (groups := data.groups) is not None:
            return groups
        _, first_rows, sorted_numbers = np.unique(self.keys(data), return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first_rows))[sorted_numbers]


@dataclass(frozen=True)
class Placement:
    """Gives every row a position in [0, 1), which all the rows of its unit share.

    The units that were in memory have the positions that were chosen for them. Any other unit of a stream
    gets one from its hash.
    """

    units: Units
    keys: np.ndarray  # (known units,) uint64, increasing
    positions: np.ndarray  # (known units,) float64
    seed: int

    @classmethod
    def of(cls, data: Dataset, units: Units, row_positions: np.ndarray, seed: int) -> "Placement":
        """`row_positions` has one for each row in memory."""
        keys, first_rows = np.unique(units.keys(data), return_index=True)
        return cls(units, keys, row_positions[first_rows], seed)

    def __call__(self, data: Dataset) -> np.ndarray:
        """(rows,) float64."""
        keys = self.units.keys(data)
        nearest = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        positions, unknown = self.positions[nearest], self.keys[nearest] != keys
        positions[unknown] = uniform(keys[unknown], self.seed)
        return positions


def pieces_per_weight(data: Dataset) -> float | None:
    """For a table of counts with coarse inputs: how many pieces to cut each unit of weight into. Else None.

    Holding out all of a shop's failures while training on its successes would only punish what was learnt.
    Pieces let the folds share each row. Where the inputs are detailed, new rows will have other inputs, so
    `Units` keeps each input's outcomes together instead. So it does in a stream, which cannot be cut.
    """
    if data.weights is None or data.keys or data.stream or np.median(data.weights) < 1:
        return None
    inputs = data.input_hashes
    if not _is_tallied(data, inputs, inputs + data.target_hashes):
        return None
    if _count_near(data.table, inputs) <= _MOST_NEAR_SHARE * _count_distinct(inputs):
        return None
    room = min(_MOST_PIECES * data.rows, max(_ROOM_FOR_PIECES, 3 * data.rows))
    return min(1.0, room / float(data.weights.sum()))


def inputs_repeat_beyond_chance(data: Dataset) -> bool:
    """Whether some rows have equal features, though those are detailed enough to tell individuals apart."""
    inputs = data.input_hashes
    distinct = _count_distinct(inputs)
    if not _FEWEST_DISTINCT <= distinct < len(inputs) or len(data.table.schema.used) == 1:
        return False
    near = _count_near(data.table, inputs)
    near_is_usual = near / data.sampled_share > _MOST_NEAR_SHARE * distinct
    return not near_is_usual and len(inputs) - distinct >= _REPEATS_PER_NEAR * near


def _repeats_are_copies(data: Dataset, inputs: np.ndarray, cells: np.ndarray) -> bool:
    """Whether equal rows are better kept together than taken as separate observations.

    A sample may show no repeat though its stream has some. Keeping them together then costs nothing.
    """
    distinct = _count_distinct(cells)
    repeats = len(cells) - distinct
    if distinct < _FEWEST_DISTINCT or (not repeats and data.sampled_share == 1):
        return False
    near = max(_count_near(data.table, cells), distinct - _count_distinct(inputs))
    # A sampled row's near neighbour is itself in the sample only by that share.
    near_is_usual = near / data.sampled_share > _MOST_NEAR_SHARE * distinct
    return not near_is_usual and repeats >= _REPEATS_PER_NEAR * near


def _is_tallied(data: Dataset, inputs: np.ndarray, cells: np.ndarray) -> bool:
    """Whether each outcome of an input has one weighted row. Raw rows would repeat outcomes too."""
    if data.weights is None:
        return False
    sharing_inputs = len(inputs) - _count_distinct(inputs)
    repeats = len(cells) - _count_distinct(cells)
    is_usual = sharing_inputs >= _TALLIED_SHARE * len(inputs) * data.sampled_share
    return is_usual and repeats <= 0.05 * sharing_inputs


def _count_distinct(hashes: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def _count_near(table: Table, hashes: np.ndarray) -> int:
    """The most distinct rows that become repeats when one column is left out.

    A number that is different in most rows tells them apart by itself, as a text or an image does.
    """
    distinct = _count_distinct(hashes)
    # A code and its name, say, stand in for each other, but the rows are still only their few levels.
    if 0 < len(table.categories) == len(table.schema.used) < 3:
        return distinct
    most, numeric_columns = 0, len(table.numbers) + len(table.dates)
    for salt, cells in enumerate([*table.numbers, *table.dates, *table.categories], 1):
        column = hash_column(cells, salt)
        if salt > numeric_columns or 2 * _count_distinct(column) <= distinct:
            most = max(most, distinct - _count_distinct(hashes - column))
    return most
