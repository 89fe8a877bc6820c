"""Telling an id that repeats, and keeps its target as it does, from an ordinary category.

A join leaves such an id, as when each order carries its customer's churn. A job title may fix the target too,
but new rows will bring the same titles. So an id must also have many values with few rows each. The more
plainly a column's name or cells say that it is an id, the less the rows have to show.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from plainnet.columns.identifiers import are_serial, are_whole, may_name_rows, what_it_names
from plainnet.columns.schema import Column
from plainnet.datasets.dataset import Dataset
from plainnet.io.cells import filled_count, sample_of, without_gaps
from plainnet.io.frames import CellTypeError, Frame
from plainnet.io.names import names_a_kind, names_a_product, names_an_individual

# What a column's name and cells say that it is, from the plainest id to no sign of one.
# "numbers" are whole. "measures" are dates or fractions, which name nothing but can tell customers apart.
Look = Literal["individual", "id", "words", "numbers", "measures"]

_FEWEST_VALUES: dict[Look, int] = {"individual": 10, "id": 20, "words": 50, "numbers": 50, "measures": 50}
_LEAST_AGREEMENT: dict[Look, float] = {
    "individual": 0.5,
    "id": 0.55,
    "words": 0.55,
    "numbers": 0.55,
    "measures": 0.55,
}
_FEWEST_TO_QUESTION = 20  # values, of a column that has too few for an id
_LEAST_EXPLAINED = 0.98  # of an amount's variance, by an individual whose amount varies a little
_FEWEST_CHANGES_BY_CHANCE = 10
_FEWEST_OFF_THE_USUAL = 5  # values whose target is not the commonest, where only the rows suggest an id
_MOST_SHARE_OF_A_VALUE = 1 / 40  # of the rows, for the median row's value
_MOST_STEP, _LEAST_PATTERN = 12, 0.5  # numbers this many values apart, whose targets agree so well
_MOST_DISTINCT_MEASURES = 0.9  # over the filled cells; with fewer repeats there is little to look up
_SAME_THINGS = 0.9  # a column with this share of an id's values names the same things
_CODE = r"^[\w.:#/-]*\d[\w.:#/-]*$"  # such as C0417, or a UUID
_LOOKED_AT = 200  # cells
_MOST_ROWS = 30_000
_EXACT_IN_A_FLOAT = 2**53


@dataclass(frozen=True)
class _Pairs:
    """The value and the target of each row that has a value, both numbered from 0 in their order."""

    rows: np.ndarray  # their places in the dataset
    values: np.ndarray
    targets: np.ndarray

    def take(self, marked: np.ndarray) -> "_Pairs":
        return _Pairs(self.rows[marked], self.values[marked], self.targets[marked])

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(np.bincount(self.values)))

    @property
    def sizes(self) -> np.ndarray:
        """(rows,): how many rows have each one's value."""
        return np.bincount(self.values)[self.values]

    @property
    def agreement(self) -> float:
        """How often two rows of one value have the same target: 1 for always, and 0 for as by chance.

        It is 0 too if the rows are too few to rule out chance.
        """
        repeated = self.take(self.sizes > 1)
        shares = np.bincount(repeated.targets, minlength=1) / max(1, len(repeated.rows))
        if (len(repeated.rows) - repeated.distinct) * (1 - shares.max()) < _FEWEST_CHANGES_BY_CHANCE:
            return 0.0
        both = repeated.values * len(shares) + repeated.targets
        _, cell_of_row, cell_sizes = np.unique(both, return_inverse=True, return_counts=True)
        return _beyond_chance(np.mean((cell_sizes[cell_of_row] - 1) / (repeated.sizes - 1)), shares)


def _beyond_chance(agreeing: np.floating, shares: np.ndarray) -> float:
    """Cohen's kappa, from the share of pairs that agree and each target's share of the rows."""
    by_chance = shares @ shares
    return float((agreeing - by_chance) / (1 - by_chance))


@dataclass(frozen=True)
class Suspect:
    """A column within whose values the target hardly varies."""

    name: str
    look: Look
    pairs: _Pairs
    names_rows: bool  # if not, it may be a measure of each group, as a customer's income is

    @property
    def is_named(self) -> bool:
        """Whether its name or its cells say that it is an id."""
        return self.look in ("individual", "id")

    @property
    def distinct(self) -> int:
        return self.pairs.distinct

    @property
    def is_an_id(self) -> bool:
        if self.distinct < _FEWEST_VALUES[self.look]:
            return False
        if self.is_named:
            return True
        most_rows = min(self.distinct, _MOST_SHARE_OF_A_VALUE * len(self.pairs.rows))
        return bool(np.median(self.pairs.sizes) <= most_rows)

    def adds_to(self, finest: "Suspect") -> bool:
        """Whether it is an id in its own right, and does not keep the target only because `finest` does."""
        if self.is_named or self is finest:
            return True
        if self.look == "words" and self.distinct >= _SAME_THINGS * finest.distinct:
            return True  # as a customer's name does
        one_row_each = finest.pairs.rows[np.unique(finest.pairs.values, return_index=True)[1]]
        among_ids = self.pairs.take(np.isin(self.pairs.rows, one_row_each))
        return among_ids.agreement >= _LEAST_AGREEMENT[self.look]


def find_suspects(data: Dataset, frame: Frame, columns: list[Column]) -> Iterator[Suspect]:
    """Those of these columns that keep the target. `frame` has the cells that `data` was read from."""
    columns = [column for column in columns if column.type != "image"]
    if not columns:
        return
    rows = np.arange(data.table.length)
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False))
    targets = np.unique(data.target_hashes[rows], return_inverse=True)[1]
    for column in columns:
        values = _values_of(column, data, frame, rows)
        look = None if values is None else _look_of(column, values, data.classification)
        if values is None or look is None:
            continue
        filled = values.is_not_null().to_numpy()
        ranks = values.drop_nulls().rank("dense").to_numpy().astype(np.int64) - 1
        pairs = _Pairs(rows[filled], ranks, targets[filled])
        fewest = min(_FEWEST_VALUES[look], _FEWEST_TO_QUESTION)
        if pairs.distinct >= fewest and _keeps_target(pairs, look, data):
            names_rows = are_serial(values) if look == "numbers" else look != "measures"
            yield Suspect(column.name, look, pairs, names_rows)


def _values_of(column: Column, data: Dataset, frame: Frame, rows: np.ndarray) -> pl.Series | None:
    """These rows of a column. None for an ignored one that holds neither words nor whole numbers."""
    if column.type in ("number", "date"):
        return pl.Series(np.asarray(data.table.column(column.name))[rows], nan_to_null=True)
    if column.type in ("category", "text"):
        return pl.Series(data.table.column(column.name), dtype=pl.String).gather(rows)
    try:
        values = frame.column(frame.names.index(column.name)).gather(data.row_ids[rows])
    except CellTypeError:
        return None
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        words = values.cast(pl.String)
        values = without_gaps(words).cast(pl.Float64, strict=False)  # a file's numbers are text until typed
        if 2 * filled_count(values) <= filled_count(words) or (values.abs() >= _EXACT_IN_A_FLOAT).any():
            return words
    if not are_whole(values):
        return None
    return values.fill_nan(None) if values.dtype.is_float() else values


def _look_of(column: Column, values: pl.Series, classification: bool) -> Look | None:
    """None for a column that is known to be no id. A product's price is there to be looked up."""
    name, is_text = column.name, values.dtype == pl.String
    if names_a_kind(name) or (names_a_product(name) and not classification):
        return None
    distinct = values.n_unique()
    if distinct < _FEWEST_VALUES["individual"]:  # a quick way out
        return None
    if column.type != "ignored" and not may_name_rows(column):
        return "measures" if distinct <= _MOST_DISTINCT_MEASURES * filled_count(values) else None
    if names_an_individual(name):  # in words, a `subject` or a `device` may be a kind
        are_codes = not is_text or sample_of(values, _LOOKED_AT).drop_nulls().str.contains(_CODE).all()
        if are_codes or distinct >= _FEWEST_VALUES["words"]:
            return "individual"
    if what_it_names(name, values):
        return "id"
    if column.type == "text":  # whose repeats are copies
        return None
    return "words" if is_text else "numbers"


def _keeps_target(pairs: _Pairs, look: Look, data: Dataset) -> bool:
    if pairs.agreement < _LEAST_AGREEMENT[look]:
        is_one_amount = not data.classification and data.y.ndim == 1
        return look == "individual" and is_one_amount and _explained(pairs, data.y) >= _LEAST_EXPLAINED
    if look in ("individual", "id"):
        return True
    if pairs.take(pairs.targets != np.bincount(pairs.targets).argmax()).distinct < _FEWEST_OFF_THE_USUAL:
        return False
    if look == "words":
        return True
    # Every number keeps its target among the copies of a row, which `Units` holds out together.
    cells = data.input_hashes[pairs.rows] + pairs.values.astype(np.uint64)
    without_copies = pairs.take(np.unique(cells, return_index=True)[1])
    return without_copies.agreement >= _LEAST_AGREEMENT[look] and not _follows_the_number(pairs, data)


def _explained(pairs: _Pairs, y: np.ndarray) -> float:
    """The share of the amounts' variance that lies between the values, and not within them."""
    freedom = len(pairs.rows) - pairs.distinct
    if freedom < _FEWEST_CHANGES_BY_CHANCE or not np.ptp(y[pairs.rows]):
        return 0.0
    amounts = y[pairs.rows] / np.abs(y).max()
    means = np.bincount(pairs.values, amounts)[pairs.values] / pairs.sizes
    return float(1 - np.square(amounts - means).sum() / freedom / amounts.var())


def _follows_the_number(pairs: _Pairs, data: Dataset) -> bool:
    """Whether nearby numbers have like targets, as a measure's do and an id's do not."""
    one_each = pairs.take(np.unique(pairs.values, return_index=True)[1])
    steps = range(1, _MOST_STEP + 1)
    if data.classes is not None:
        targets, shares = one_each.targets, np.bincount(one_each.targets) / len(one_each.rows)
        likeness = [_beyond_chance(np.mean(targets[step:] == targets[:-step]), shares) for step in steps]
        return max(likeness) >= _LEAST_PATTERN
    for amounts in data.y[one_each.rows].reshape(len(one_each.rows), -1).T:
        ranks = np.unique(amounts, return_inverse=True)[1].astype(np.float64)
        changes = [np.mean(np.square(ranks[step:] - ranks[:-step])) for step in steps]
        if min(changes) < 2 * ranks.var() * (1 - _LEAST_PATTERN):  # twice the variance is chance
            return True
    return False
