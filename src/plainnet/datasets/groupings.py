"""Ways in which rows may fail to be independent: they share a group, an id, a value, a period or every cell.

A standard error that takes such rows for separate observations is too small. The rules here only propose.
Unless one is certain, the residuals decide whether its rows are alike.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal

import numpy as np
import polars as pl

from plainnet.columns.categories import read_levels
from plainnet.columns.hashing import hash_column
from plainnet.columns.schema import Column
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.units import Units, inputs_repeat_beyond_chance
from plainnet.io.names import is_id_of_individuals

SHORT_SERIES = 100  # with fewer rows, each time is a period of its own

_MOST_NUMBERS = 1_000  # with more, only classical errors are worked out
_LOOKED_AT = 20_000  # rows
_MOST_COLUMNS, _MOST_TIMES = 8, 2
_FEWEST_PERIODS, _USUAL_PERIODS, _ROWS_A_PERIOD = 6, 80, 5
_TIME_NAMES = re.compile("t|time|timestamp|date|period|year|quarter|month|week|day", re.IGNORECASE)
_FIRST_YEAR, _LAST_YEAR = 1800, 2100
_FEWEST_CODES, _COMPARED_PAIRS = 6, 500
_FEWEST_UNUSUAL = 5  # pairs of rows that share a column's rarer values. Fewer may do so by chance
_FEWEST_VALUES = 20  # of a measurement that is to identify rows
_FINE = 5  # such a measurement's usual gap between two values is this many times its smallest
_RECURRING = 0.5  # the share of its values that recur. Of a rounded amount, only the round ones do
_FEW_REPEATS = 0.02  # a share of the rows that is too small to matter
_FEWEST_COPIES = 10
_COMMON = 20  # a value that occurs this many times as often as the median one is a usual value, such as 0
_MOST_CHANCE_TIES, _MOST_EQUAL_INPUTS = 0.05, 0.8


@dataclass(frozen=True)
class Grouping:
    """The rule that tells any row's cluster. Each kind reads only the fields that name it."""

    kind: Literal["groups", "copies", "equal inputs", "repeated value", "batches", "periods"]
    units: Units = field(default_factory=Units)  # for the first three
    column: str = ""  # of a repeated value, or of the time
    starts: tuple[float, ...] = ()  # of each of the periods but the first
    layout: tuple[int, int] = (1, 1)  # of batches: row r is in number r // layout[0] % layout[1]
    may_be_amount: bool = False  # a repeated value that neither its name nor its detail marks as an id

    @property
    def is_certain(self) -> bool:
        """Whether its rows belong together whatever their residuals show."""
        return self.kind in ("groups", "copies", "batches")

    def keys(self, data: Dataset) -> np.ndarray:
        """(rows,) uint64: equal for the rows of one cluster, in any chunk."""
        if self.kind == "repeated value":
            return self._value_keys(data)
        if self.kind == "batches":
            return (data.row_ids // self.layout[0] % self.layout[1]).astype(np.uint64)
        if self.kind == "periods":  # the gaps follow the last
            periods = np.searchsorted([*self.starts, np.inf], data.table.column(self.column), "right")
            return periods.astype(np.uint64)
        return self.units.keys(data)

    def _value_keys(self, data: Dataset) -> np.ndarray:
        """A row with a gap is a cluster of one."""
        if self.column in data.table.schema.names("number"):
            values = data.table.column(self.column)
            gaps = np.isnan(values)
        else:
            cells = next(ids for ids in data.unused_ids if ids.name == self.column)
            values = read_levels(cells, Column(self.column, "category"))
            gaps = values.is_null().to_numpy()
        return np.where(gaps, data.row_ids.astype(np.uint64), hash_column(values))


def declared_groupings(data: Dataset) -> tuple[Grouping, ...]:
    """The rows' groups, if they have any."""
    units = Units.declared(data)
    return (Grouping("groups", units),) if units.by == "group" else ()


def possible_groupings(data: Dataset, is_tally: bool) -> tuple[Grouping, ...]:
    """Those that the rows in memory suggest. In a tally, each input has a row for each of its outcomes."""
    if len(data.table.numbers) > _MOST_NUMBERS:
        return ()
    some = data
    if data.table.length > _LOOKED_AT:
        some = data.take(np.random.default_rng(0).choice(data.table.length, _LOOKED_AT, replace=False))
    # A row's repeat is itself among those that are looked at only by this share.
    share = data.sampled_share * some.table.length / data.table.length
    groupings = []
    if _may_have_equal_inputs(some, share):
        if not is_tally and (batches := _by_batches(data)):
            groupings.append(batches)
        elif is_tally or inputs_repeat_beyond_chance(data):
            groupings.append(Grouping("equal inputs", Units("inputs")))
        elif copies := _copies_by_target(data):
            groupings.append(Grouping("copies", copies))
    groupings += islice(_by_columns(some, share), _MOST_COLUMNS)
    # Rules that put the same rows together are one, as for each column that describes a customer.
    by_partition: dict[bytes, Grouping] = {}
    for grouping in groupings:
        _, first_rows, clusters = np.unique(grouping.keys(some), return_index=True, return_inverse=True)
        by_partition.setdefault(first_rows[clusters].tobytes(), grouping)
    return (*by_partition.values(), *islice(_by_times(some, data.rows), _MOST_TIMES))


def _by_times(some: Dataset, all_rows: int) -> Iterator[Grouping]:
    """Each date, or number that is named or spaced as a time, cut into periods of about equally many rows."""
    schema = some.table.schema
    count = int(max(np.sqrt(all_rows), min(all_rows / _ROWS_A_PERIOD, _USUAL_PERIODS)))
    if all_rows < SHORT_SERIES:
        count = all_rows
    named = [*schema.names("date"), *filter(_TIME_NAMES.fullmatch, schema.names("number"))]
    unnamed = (name for name in schema.names("number") if name not in named and _counts_time(some, name))
    for name in chain(named, unnamed):
        times = np.sort(some.table.column(name))
        times = times[~np.isnan(times)]
        starts = np.unique(times[:: max(1, len(times) // count)])[1:]
        if len(starts) + 1 >= _FEWEST_PERIODS:
            yield Grouping("periods", column=name, starts=tuple(starts.tolist()))


def _counts_time(rows: Dataset, name: str) -> bool:
    """Whether a number rises in equal, whole steps, with a value for each row or a year for each wave.

    Waves are equally large, unlike those of a year of birth. A table's only column is more often a dose or a
    grid than a time, unless it holds years.
    """
    cells = rows.table.column(name)
    if is_id_of_individuals(name) or not _are_whole(cells):
        return False
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if len(values) < _FEWEST_PERIODS:
        return False
    steps = np.diff(values)
    are_years = values[0] >= _FIRST_YEAR and values[-1] <= _LAST_YEAR and np.median(counts) == counts.max()
    is_counter = len(values) == len(cells) and len(rows.table.schema.used) > 1
    return bool((are_years or is_counter) and np.median(steps) == steps.min())


def _are_whole(cells: np.ndarray) -> bool:
    """Gaps aside. Numbers that are too large to have a fraction do not count."""
    return bool((np.isnan(cells) | ((cells == cells.round()) & (np.abs(cells) < 2**53))).all())


def _by_columns(rows: Dataset, share: float) -> Iterator[Grouping]:
    """Ids that repeat, and then measurements that do, as a customer's income does in each of her orders.

    An id that is a category is left out: its own coefficients take up whatever its rows share.
    """
    length, numbers = rows.table.length, rows.table.schema.names("number")
    for name in [*filter(is_id_of_individuals, numbers), *(ids.name for ids in rows.unused_ids)]:
        grouping = Grouping("repeated value", column=name)
        if 1 < len(np.unique(grouping.keys(rows))) <= (1 - _FEW_REPEATS * share) * length:
            yield grouping
    for name in numbers:
        cells = rows.table.column(name)
        values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        if is_id_of_individuals(name) or not _are_fine(values):
            continue
        recur = np.mean(counts > 1) >= _RECURRING * share
        if recur and counts.max() <= _COMMON * np.median(counts):
            yield Grouping("repeated value", column=name)
    for name in _codes(rows):
        yield Grouping("repeated value", column=name, may_be_amount=True)


def _codes(rows: Dataset) -> Iterator[str]:
    """Whole numbers that settle another column, as a school's number settles whether it was treated."""
    table, numbers = rows.table, rows.table.schema.names("number")
    hashes = None  # (columns, rows), with the numbers first
    for place, name in enumerate(numbers):
        cells = table.column(name)
        if not _are_whole(cells):
            continue
        order = np.argsort(cells)
        repeats = np.flatnonzero(cells[order[1:]] == cells[order[:-1]])
        repeats = repeats[:: 1 + len(repeats) // _COMPARED_PAIRS]
        first, second = order[repeats], order[repeats + 1]  # pairs of rows with the same value
        if len(np.unique(cells[first])) < _FEWEST_CODES:
            continue
        if hashes is None:
            columns = [*map(table.column, numbers), *table.dates, *table.categories]
            hashes = np.array([hash_column(column).astype(np.uint32) for column in columns])
        agrees = (hashes[:, first] == hashes[:, second]).all(axis=1)
        agrees[place] = False
        settled = hashes[np.ix_(agrees, first)]
        commonest = (np.unique(column, return_counts=True)[1].max() for column in settled)
        if any(len(first) - count >= _FEWEST_UNUSUAL for count in commonest):
            yield name


def _are_fine(values: np.ndarray) -> bool:
    """Whether these sorted, distinct numbers use so few of those between them that ties are no chance."""
    if len(values) < _FEWEST_VALUES:
        return False
    with np.errstate(over="ignore"):
        gaps = np.diff(values)
    return bool(np.median(gaps) / _FINE >= gaps.min())


def _may_have_equal_inputs(rows: Dataset, share: float) -> bool:
    """False if one number tells nearly all the rows apart, which spares hashing them."""
    most = (1 - _FEW_REPEATS * share) * rows.table.length
    return all(len(np.unique(cells)) <= most for cells in rows.table.numbers)


def _by_batches(data: Dataset) -> Grouping | None:
    """A weighted row for each class in each batch, where several batches have the same inputs.

    A batch's rows either follow each other, or have the same place in each class's part of the table.
    """
    if data.weights is None or data.classes is None or data.rows % len(data.classes):
        return None
    classes, batches = len(data.classes), data.rows // len(data.classes)
    for layout in ((classes, batches), (1, batches)):
        grouping = Grouping("batches", layout=layout)
        rows = pl.DataFrame(
            {"key": grouping.keys(data), "inputs": data.input_hashes, "class": data.class_numbers}
        )
        distinct = rows["key"].n_unique()
        shares_inputs = rows.n_unique(["key", "inputs"]) == distinct <= len(rows) - _FEWEST_COPIES
        if shares_inputs and rows.n_unique(["key", "class"]) == len(rows):
            return grouping
    return None


def _copies_by_target(data: Dataset) -> Units | None:
    """Copies among coarse inputs show by a fine target, whose values recur only with the same inputs."""
    if data.classification:
        return None
    first_target = data.y.reshape(len(data.y), -1)[:, 0]
    if not _are_fine(np.unique(first_target[~np.isnan(first_target)])):
        return None
    rows = pl.DataFrame({"target": data.target_hashes, "inputs": data.input_hashes})
    recurring = rows.group_by("target").agg(pl.len(), pl.col("inputs").n_unique()).filter(pl.col("len") > 1)
    by_chance = recurring.filter(pl.col("inputs") > 1)["target"].to_numpy()
    if (
        len(recurring) < _FEWEST_COPIES
        or len(by_chance) > _MOST_CHANCE_TIES * len(recurring)
        or rows["inputs"].unique_counts().to_numpy().max() > _MOST_EQUAL_INPUTS * len(rows)
    ):
        return None
    cells = data.input_hashes + data.target_hashes
    return Units("cells", np.unique(cells[np.isin(data.target_hashes, by_chance)]))
