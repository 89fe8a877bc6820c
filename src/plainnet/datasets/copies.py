"""Repeated rows: telling copies of one observation from observations that agree by chance.

A copy on each side of a split makes a score too good. But where columns take few values, equal rows are
separate observations, new rows will equal them too, and holding them out together would hide whole cases.
Chance shows itself: rows that agree in every column by chance are outnumbered by those that agree in all but
one.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset

_FEWEST_DISTINCT = 20
_MOST_NEAR_SHARE = 0.25  # of the distinct rows, that may agree with another in all but one column
_REPEATS_PER_NEAR = 3  # the fewest repeats, for each such row, that chance does not explain
_COMMON = 20  # a row that occurs this many times as often as the median row is a common case, and no copy
_TALLIED_SHARE = 0.2  # of the rows, that share their inputs in a table of counts
_MOST_PIECES, _ROOM_FOR_PIECES = 20, 100_000  # on average for a row, and in all


def with_copies(data: Dataset) -> Dataset:
    """The dataset with its `copies` found. Groups and times decide a split in their place."""
    if data.keys:
        return data
    whole = (inputs := _hash_inputs(data.table)) + _hash_targets(data)
    if _is_tallied(data, inputs, whole):
        return replace(data, copies=_numbered(inputs))
    distinct = _count_distinct(whole)
    if distinct == len(whole) or distinct < _FEWEST_DISTINCT:
        return data
    near = max(_count_near(data.table, whole), distinct - _count_distinct(inputs))
    if near > _MOST_NEAR_SHARE * distinct or len(whole) - distinct < _REPEATS_PER_NEAR * near:
        return data
    sizes = np.bincount(numbers := _numbered(whole))
    common = sizes[numbers] > _COMMON * np.median(sizes)
    return replace(data, copies=_numbered(np.where(common, -1 - np.arange(len(whole)), numbers)))


def as_observations(data: Dataset) -> Dataset:
    """The rows that have weight. In a table of counts, each is cut into pieces that folds can share out.

    Holding out all of a shop's failures while training on its successes would only punish what was learnt.
    """
    if data.weights is None or data.stream:
        return data
    weights = data.weights[rows := np.flatnonzero(data.weights)]
    data = data if len(rows) == data.rows else data.take(rows)
    if data.keys or np.median(weights) < 1:
        return data
    if not _is_tallied(data, inputs := _hash_inputs(data.table), inputs + _hash_targets(data)):
        return data
    if _count_near(data.table, inputs) <= _MOST_NEAR_SHARE * _count_distinct(inputs):
        return data  # new rows will have other inputs, so `with_copies` keeps each one's outcomes together
    room = min(_MOST_PIECES * data.rows, max(_ROOM_FOR_PIECES, 3 * data.rows))
    pieces = np.maximum(np.round(weights * min(1, room / weights.sum())), 1).astype(np.int64)
    return replace(data, weights=weights / pieces).take(np.repeat(np.arange(data.rows), pieces))


def _is_tallied(data: Dataset, inputs: np.ndarray, whole: np.ndarray) -> bool:
    """Whether each outcome of an input has one weighted row. Raw rows would repeat outcomes too."""
    if data.weights is None:
        return False
    sharing, repeats = (len(each) - _count_distinct(each) for each in (inputs, whole))
    return sharing >= _TALLIED_SHARE * len(inputs) and repeats <= 0.05 * sharing


def _hash_inputs(table: Table) -> np.ndarray:
    """A row's hash is the sum of its cells', so that a column can be taken out again."""
    total = np.zeros(table.length, np.uint64)
    for number, values in enumerate(
        [*table.numbers, *table.dates, *table.categories, *table.texts, *table.photos], 1
    ):
        total += _hash_column(values, number)
    if table.images is not None:
        total += _hash_column(table.images)
    if (matrix := table.sparse) is not None:
        spans = (slice(*ends) for ends in pairwise(matrix.indptr))
        total += _hash_column([matrix.indices[at].tobytes() + matrix.data[at].tobytes() for at in spans])
    return total


def _hash_targets(data: Dataset) -> np.ndarray:
    return _hash_column(data.y.astype(np.float64) if data.class_numbers is None else data.class_numbers)


def _hash_column(values: Any, number: int = 0) -> np.ndarray:
    """Only equality matters, so it does no harm that the hashes differ between processes."""
    if isinstance(values, pl.Series):
        return values.hash(number).to_numpy()
    if isinstance(values, np.ndarray) and values.ndim == 1:
        bits = np.where(np.isnan(values), np.nan, values + np.float64(0)).view(np.uint64)  # one NaN, one zero
    else:
        cells = (row.tobytes() for row in values) if isinstance(values, np.ndarray) else values
        bits = np.fromiter(map(hash, cells), np.int64, len(values)).view(np.uint64)
    bits += np.uint64(number * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):  # SplitMix64's mixer
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def _count_distinct(hashes: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def _count_near(table: Table, hashes: np.ndarray) -> int:
    """The most distinct rows that become repeats when one column is left out.

    A number that is different in most rows tells them apart by itself, as a text or an image does.
    """
    distinct, most, numeric = _count_distinct(hashes), 0, len(table.numbers) + len(table.dates)
    for number, values in enumerate([*table.numbers, *table.dates, *table.categories], 1):
        column = _hash_column(values, number)
        if number > numeric or 2 * _count_distinct(column) <= distinct:
            most = max(most, distinct - _count_distinct(hashes - column))
    # A code and its name, say, stand in for each other, but the rows are still only their few levels.
    return distinct if 0 < len(table.categories) == len(table.schema.used) < 3 else most


def _numbered(hashes: np.ndarray) -> np.ndarray:
    """Equal hashes get equal numbers, from 0 in the order of their first rows."""
    _, firsts, positions = np.unique(hashes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[positions]
