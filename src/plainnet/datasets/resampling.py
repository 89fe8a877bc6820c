"""Choosing `Folds`: for the test rows, for a model's members, and for cross-validation.

Each looks only at the rows in memory, keeps their units whole, and spreads their classes evenly. Under time
order, each holds out later rows. `units` are found from the data unless they are given.
"""

import warnings
from copy import deepcopy
from itertools import cycle, islice
from math import inf
from numbers import Integral
from typing import Any
from zlib import crc32

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import AllRows, Arcs, Fold, Folds, Listed, Periods, in_arc
from plainnet.datasets.keys import SplitKeys
from plainnet.datasets.units import Placement, Units
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, listed

_FEWEST_VALIDATION_ROWS = 4  # with fewer, stopping follows noise, and every row is better spent on training


def testing_fold(data: Dataset, fraction: float, seed: int, units: Units | None = None) -> Folds:
    """One fold, which holds out as near to `fraction` of the rows as it can.

    Each class keeps a training row.
    """
    rng, units = np.random.default_rng(seed), units or Units.of(data)
    if data.keys:
        _require_distinct(data.keys, 3)  # one to train on, one to validate on, and one to test on
    if (times := data.times) is not None:
        return Periods((max(_last_training_time(times, fraction), float(np.unique(times)[1])),), (inf,))
    unit_of_row, classes = _units_and_classes(data, units)
    if units.by == "group":
        held_out = _test_groups(unit_of_row, fraction, rng)
    else:
        held_out = _test_units(classes, fraction, rng)[unit_of_row]
    return Arcs(Placement.of(data, units, np.where(held_out, 0.0, np.nan), seed), (0.0,), (fraction,))


def member_folds(
    data: Dataset, members: int, fraction: float, seed: int, units: Units | None = None
) -> Folds:
    """A fold for each member, which holds out about `fraction` of the rows.

    By time, each holds out the latest rows, from `fraction` of them down to half of that: rolling folds
    would leave the first members little to learn from. Otherwise each holds out the next arc of the circle,
    so that they overlap least.
    """
    units = units or (Units.of(data) if fraction else Units.declared(data))
    if fraction * data.rows < _FEWEST_VALIDATION_ROWS:
        return AllRows(members, units)
    if (times := data.times) is not None:
        shares = np.linspace(fraction, fraction / 2, members)
        return Periods(tuple(_last_training_time(times, share) for share in shares), (inf,) * members)
    rng = np.random.default_rng(seed)
    unit_of_row, classes = _units_and_classes(data, units)
    if units.by == "group":
        positions = _spread_by_size(np.bincount(unit_of_row), rng)[unit_of_row]
    else:
        positions = _spread_by_class(classes, rng)[unit_of_row]
    starts = tuple(member * fraction for member in range(members))
    # An arc that would leave nothing to train on holds out nothing.
    lengths = tuple(0.0 if in_arc(positions, start, fraction).all() else fraction for start in starts)
    return Arcs(Placement.of(data, units, positions, _after_the_test_split(seed)), starts, lengths)


def cross_validation_folds(data: Dataset, count: int, seed: int, units: Units | None = None) -> Folds:
    """Each row is held out once, but for a class's only row, which is always trained on.

    By time, each fold is a later stretch, and trains on the rows before it.
    """
    require(
        isinstance(count, Integral) and count >= 2,
        f"The number of folds must be from 2 upwards, not {count!r}.",
    )
    if data.keys:
        _require_distinct(data.keys, count + (data.keys.by.kind == "time"))
    if (times := data.times) is not None:
        distinct = np.unique(times)
        stretch = len(distinct) // (count + 1)
        ends = distinct[len(distinct) - 1 - stretch * np.arange(count, 0, -1)].tolist()
        return Periods(tuple(ends), (*ends[1:], inf))
    units = units or Units.of(data)
    unit_of_row, classes = _units_and_classes(data, units)
    shareable = np.flatnonzero(np.bincount(classes)[classes] > 1)
    require(
        count <= len(shareable),
        f"The number of folds must be from 2 to the {counted(len(shareable), 'row')} to score, "
        f"not {count!r}.",
    )
    # The units are dealt round like cards, one class after another.
    order = _by_class(np.random.default_rng(seed).permutation(shareable), classes)
    positions = np.full(len(classes), np.nan)
    positions[order] = (np.arange(len(order)) % count + 0.5) / count
    placement = Placement.of(data, units, positions[unit_of_row], _after_the_test_split(seed))
    return Arcs(placement, tuple(fold / count for fold in range(count)), (1 / count,) * count)


def splitter_folds(data: Dataset, cv: Any, members: int | None, units: Units | None = None) -> Folds:
    """A scikit-learn splitter's folds: one for each member, which take them in turn if `members` is given."""
    units = units or Units.of(data)
    y = _y_for_splitters(data)
    folds, unit_of_row = _split_by(cv, y, data.groups), units.numbers(data)
    parts_a_unit = units.by != "row" and any(
        np.isin(unit_of_row[fold.validation], unit_of_row[fold.training]).any() for fold in folds
    )
    can_split_again = not hasattr(cv, "test_fold") and (isinstance(cv, Integral) or hasattr(cv, "split"))
    if parts_a_unit and can_split_again:
        # The splitter pays no heed to units, so it is given a row of each, and the others follow that row.
        first_rows = np.sort(np.unique(unit_of_row, return_index=True)[1])
        their_units = unit_of_row[first_rows]

        def rows_of(chosen: np.ndarray) -> np.ndarray:
            return np.flatnonzero(np.isin(unit_of_row, their_units[chosen]))

        by_unit = _split_by(cv, y[first_rows], their_units if units.by == "group" else None)
        folds = [Fold(rows_of(fold.training), rows_of(fold.validation)) for fold in by_unit]
    elif parts_a_unit and units.by == "group":
        warn("cv's fixed splits put rows of one group on both sides, so validation will look too good.")
    require(folds and all(len(fold.training) for fold in folds), "cv must give every fold training rows.")
    return Listed(tuple(islice(cycle(folds), members or len(folds))), len(y), units)


def splits_checksum(data: Dataset, cv: Any) -> int:
    """Equal for two splitters, or lists of splits, only if they split these rows alike."""
    checksum = 0
    for fold in _split_by(deepcopy(cv), _y_for_splitters(data), data.groups):  # a copy keeps its random state
        checksum = crc32(
            np.concatenate([fold.training, [-1], fold.validation]).astype("<i8").tobytes(), checksum
        )
    return checksum


def _y_for_splitters(data: Dataset) -> np.ndarray:
    return data.y.reshape(len(data.y), -1) if data.class_numbers is None else data.class_numbers


def _split_by(cv: Any, y: np.ndarray, groups: np.ndarray | None) -> list[Fold]:
    """`y` is (rows,) class numbers, or else (rows, targets)."""
    from sklearn.model_selection import check_cv  # slow to import

    rows = np.arange(len(y))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits = check_cv(cv, y, classifier=y.ndim == 1).split(np.empty((len(y), 0)), y, groups)
            return [Fold(rows[training], rows[validation]) for training, validation in splits]
    except ValueError as error:
        raise InputError(f"cv cannot split these rows: {error}") from error


def split_off_test(data: Dataset, fold: Folds) -> tuple[Dataset, Dataset]:
    """The training and test rows of a `testing_fold`, with a word on any class that training lacks."""
    train, test = fold.divide(data)
    if data.keys and train.classes is not None:
        seen = list(train.census.class_weights)
        require(len(seen) > 1, f"{data.keys.by} leaves only one class, {listed(seen)}, to train on.")
        if unseen := set(test.y.tolist()) - set(seen):
            warn(
                f"{data.keys.by} leaves no training row of "
                f"{listed(sorted(unseen))}: those rows count as misses."
            )
    return train, test


def check_given_split(train: Dataset, test: Dataset) -> None:
    """Whether a test file keeps to the training data's groups or times, as far as it shows them."""
    if train.keys is None:
        return
    _require_distinct(train.keys, 2)
    if test.keys is None:
        return
    if train.keys.by.kind == "group":
        leaking, fault = test.keys.values.is_in(train.keys.values.implode()), "in a group that is trained on"
    else:
        leaking, fault = test.keys.values <= train.keys.values.max(), "no later than the training rows"
    if leaking.any():
        warn(
            f"The test data has {counted(int(leaking.sum()), 'row')} {fault}, so the scores may be too good."
        )


def _require_distinct(keys: SplitKeys, fewest: int) -> None:
    distinct = keys.values.n_unique()
    require(
        distinct >= fewest,
        f"{keys.by} finds only {counted(distinct, keys.by.kind)}, and needs at least {fewest} to "
        "hold some out.",
    )


def _after_the_test_split(seed: int) -> int:
    """A seed for hashing units that no test split has. The test split's own would find its arc empty."""
    return 2**32 + seed


def _units_and_classes(data: Dataset, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """Each row's unit, and each unit's class. That is 0 for a numeric target, and for a group."""
    unit_of_row = units.numbers(data)
    if data.class_numbers is None or units.by == "group":
        return unit_of_row, np.zeros(unit_of_row.max() + 1, np.int64)
    first_rows = np.unique(unit_of_row, return_index=True)[1]
    return unit_of_row, data.class_numbers[first_rows]


def _by_class(order: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """These units sorted by class, and otherwise in the order given."""
    return order[np.argsort(classes[order], kind="stable")]


def _test_units(classes: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of units, taken at even steps through the classes."""
    order = _by_class(rng.permutation(len(classes)), classes)
    spare = order[1:][np.diff(classes[order]) == 0]  # all but the first of each class
    require(len(spare), f"Too few rows ({len(classes)}) to set any aside for scoring.")
    size = min(len(spare), max(1, round(fraction * len(classes))))
    marked = np.zeros(len(classes), dtype=bool)
    marked[spare[((np.arange(size) + 0.5) * len(spare) / size).astype(int)]] = True
    return marked


def _test_groups(groups: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of the rows of the last groups in a random order, in which any too large to test on go first."""
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    excess = np.maximum(sizes[order] - 1.5 * fraction * len(groups), 0)
    turns = np.argsort(order[np.argsort(-excess, kind="stable")])[groups]
    return turns > max(_last_training_time(turns, fraction), 1)


def _last_training_time(times: np.ndarray, fraction: float) -> float:
    """The time after which come as near to `fraction` of the rows as ties allow, but never none or all."""
    distinct, counts = np.unique(times, return_counts=True)
    require(len(distinct) > 1, "Every training row has the same time, so none can be held out as later.")
    rows_after = len(times) - np.cumsum(counts[:-1])
    return float(distinct[np.abs(rows_after - fraction * len(times)).argmin()])


def _spread_by_class(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position for each unit, such that each class's units stand evenly round the circle."""
    order = _by_class(rng.permutation(len(classes)), classes)
    counts, sorted_classes = np.bincount(classes), classes[order]
    rank_in_class = np.arange(len(classes)) - (np.cumsum(counts) - counts)[sorted_classes]
    positions = np.empty(len(classes))
    positions[order] = (rank_in_class + rng.random(len(counts))[sorted_classes]) / counts[sorted_classes]
    return positions


def _spread_by_size(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position for each group: the middle of a stretch of the circle in proportion to its rows."""
    require(len(sizes) > 1, "groups has only one group, so no group can be held out for validation.")
    order = rng.permutation(len(sizes))
    positions = np.empty(len(sizes))
    positions[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / sizes.sum()
    return positions
