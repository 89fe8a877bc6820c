"""Every way to split rows: test rows from training rows, and each member's validation rows from those.

Each keeps a dataset's groups, or else its `copies`, on one side.
scikit-learn is slow to import, so only the functions that use it do.
"""

import warnings
from dataclasses import astuple, dataclass
from itertools import cycle, islice
from numbers import Integral
from typing import Any

import numpy as np

from plainnet.datasets.copies import with_copies
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.keys import SplitKeys
from plainnet.support.errors import InputError, require, warn
from plainnet.support.seeds import row_draws
from plainnet.support.wording import counted, listed

_FEWEST_VALIDATION_ROWS = 4  # with fewer, stopping follows noise, and every row is better spent on training


@dataclass(frozen=True)
class Fold:
    training: np.ndarray  # row numbers
    validation: np.ndarray

    @classmethod
    def holding_out(cls, marked: np.ndarray) -> "Fold":
        return cls(np.flatnonzero(~marked), np.flatnonzero(marked))


def held_for_testing(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    """A mask of test rows: by group or time, or else in proportion from each class, which keeps a row."""
    rng = np.random.default_rng(seed)
    if data.keys:
        return _test_rows_by_keys(data.keys, fraction, rng)
    classes, copies = _classes_of_originals(data)
    return _test_rows(classes, fraction, rng)[copies]


def split_off_test(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training and test rows."""
    marked = held_for_testing(data, fraction, seed)
    train, test = data.take(np.flatnonzero(~marked)), data.take(np.flatnonzero(marked))
    if data.keys and train.classes is not None:
        seen = train.classes.tolist()
        require(len(seen) > 1, f"{data.keys.by} leaves only one class, {listed(seen)}, to train on.")
        if unseen := set(test.y.tolist()) - set(seen):
            warn(
                f"{data.keys.by} leaves no training row of "
                f"{listed(sorted(unseen))}: those rows count as misses."
            )
    return train, test


def _classes_of_originals(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The class of each row that is no copy of an earlier one, and each row's position among those."""
    length = data.table.length
    classes = np.zeros(length, np.int64) if data.class_numbers is None else data.class_numbers
    if data.copies is None:
        return classes, np.arange(length)
    return classes[np.unique(data.copies, return_index=True)[1]], data.copies


def _test_rows(classes: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(length := len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    order = order[1:][np.diff(classes[order]) == 0]
    require(len(order), f"Too few rows ({length}) to set any aside for scoring.")
    size = min(len(order), max(1, round(fraction * length)))
    marked = np.zeros(length, dtype=bool)
    marked[order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]] = True
    return marked


def _test_rows_by_keys(keys: SplitKeys, fraction: float, rng: np.random.Generator) -> np.ndarray:
    _require_distinct(keys, 3)
    places = keys.ranks()
    if keys.by.kind == "group":
        # Groups are ordered at random, but any too large for the test set go first, and so train.
        order = rng.permutation(len(sizes := np.bincount(places)))
        excess = np.maximum(sizes[order] - 1.5 * fraction * len(places), 0)
        places = np.argsort(order[np.argsort(-excess, kind="stable")])[places]
    return _latest_rows(places, fraction) & (places >= 2)  # one to train on, and one to validate on


def stream_side(first: int, count: int, fraction: float, seed: int, test: bool) -> np.ndarray:
    """Of `count` rows from row `first`: a mask of the test rows, or of the others."""
    return (row_draws([seed, 0], first, count) < fraction) == test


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
    found = keys.values.n_unique()
    require(
        found >= fewest,
        f"{keys.by} finds only {counted(found, keys.by.kind)}, and needs at least {fewest} to hold some out.",
    )


def cross_validation_folds(data: Dataset, count: int, seed: int) -> list[Fold]:
    """Each row is held out once, but for a class's only row, which is always trained on.

    Groups stay whole. By time, each fold is a later stretch, and trains on the rows before it.
    """
    from sklearn.model_selection import KFold, StratifiedKFold

    if data.keys:
        return _folds_by_keys(data.keys, count, seed)
    classes, copies = _classes_of_originals(data)
    rows = np.flatnonzero(np.bincount(classes)[classes] > 1)
    require(
        isinstance(count, Integral) and 2 <= count <= len(rows),
        f"The number of folds must be from 2 to the {counted(len(rows), 'row')} to score, not {count!r}.",
    )
    strata = classes[rows] if data.class_numbers is not None and np.bincount(classes).max() >= count else None
    splitter = (KFold if strata is None else StratifiedKFold)(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a class with few rows
        return [Fold.holding_out(np.isin(copies, rows[held])) for _, held in splitter.split(rows, strata)]


def dealt_folds(data: Dataset, count: int, seed: int) -> np.ndarray:
    """Each row's fold, as each class is dealt round, or -1 for a class's only row. It takes no groups."""
    classes, copies = _classes_of_originals(data)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(np.bincount(classes)[classes] > 1))
    require(len(order) >= count, f"Cross-validation needs {count} rows or more that share their class.")
    folds = np.full(len(classes), -1)
    folds[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(order)) % count
    return folds[copies]


def _folds_by_keys(keys: SplitKeys, count: int, seed: int) -> list[Fold]:
    from sklearn.model_selection import GroupKFold, TimeSeriesSplit

    require(
        isinstance(count, Integral) and count >= 2, f"The number of folds must be 2 or more, not {count!r}."
    )
    _require_distinct(keys, count + (keys.by.kind == "time"))
    ranks = keys.ranks()
    if keys.by.kind == "group":
        return [
            Fold(*pair)
            for pair in GroupKFold(count, shuffle=True, random_state=seed).split(ranks, groups=ranks)
        ]
    stretches = TimeSeriesSplit(count).split(np.arange(ranks.max() + 1))
    return [Fold(*(np.flatnonzero(np.isin(ranks, side)) for side in pair)) for pair in stretches]


def member_folds(data: Dataset, members: int, fraction: float, seed: int) -> list[Fold]:
    """A fold for each member, which holds out about `fraction` of the rows in memory.

    By time, each is judged on the latest rows, from `fraction` of them down to half of that: rolling folds
    would leave the first members little to learn from. Otherwise each holds out the next stretch of a circle,
    so that they overlap least. Groups stay whole, or else every class is spread evenly round it.
    """
    length, rng = data.table.length, np.random.default_rng(seed)
    if fraction * length < _FEWEST_VALIDATION_ROWS:
        return [Fold(np.arange(length), np.arange(0))] * members
    if (times := data.times) is not None:
        return [
            Fold.holding_out(_latest_rows(times, share))
            for share in np.linspace(fraction, fraction / 2, members)
        ]
    if (groups := data.groups) is not None:
        return _folds_round_a_circle(_places_by_group(groups, rng), members, fraction)
    classes, copies = _classes_of_originals(data)
    return _folds_round_a_circle(_places_by_class(classes, rng)[copies], members, fraction)


def shard_folds(length: int, members: int, fraction: float) -> list[Fold]:
    """A stream's folds need no record: multiples of the golden ratio spread any rows round the circle."""
    turns = np.arange(length) * ((5**0.5 - 1) / 2)
    return _folds_round_a_circle(turns - np.floor(turns), members, fraction)


def splitter_folds(data: Dataset, cv: Any, members: int | None) -> list[Fold]:
    """A scikit-learn splitter's folds: a member for each, or `members` that take them in turn."""
    from sklearn.model_selection import check_cv

    y = data.y.reshape(data.rows, -1) if data.class_numbers is None else data.class_numbers

    def split(y: np.ndarray, groups: np.ndarray | None) -> list[Fold]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                splitter, rows = check_cv(cv, y, classifier=data.class_numbers is not None), np.arange(len(y))
                return [
                    Fold(rows[one], rows[other])
                    for one, other in splitter.split(np.empty((len(y), 0)), y, groups)
                ]
        except ValueError as error:
            raise InputError(f"cv cannot split these rows: {error}") from error

    folds, units = split(y, data.groups), data.units
    if units is not None and any(np.isin(units[f.validation], units[f.training]).any() for f in folds):
        if not hasattr(cv, "test_fold") and (isinstance(cv, Integral) or hasattr(cv, "split")):
            # The splitter pays no heed to them, so it is given a row of each, and the others follow that row.
            firsts = np.sort(np.unique(units, return_index=True)[1])
            folds = [
                Fold(*(np.flatnonzero(np.isin(units, units[firsts[side]])) for side in astuple(fold)))
                for fold in split(y[firsts], None if data.groups is None else units[firsts])
            ]
        elif data.groups is not None:
            warn("cv's fixed splits put rows of one group on both sides, so validation will look too good.")
    require(folds and all(len(fold.training) for fold in folds), "cv must give every fold training rows.")
    return list(islice(cycle(folds), members or len(folds)))


def stopping_split(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Rows for a single model to train on, with a row of every class, and rows to stop on."""
    held = member_folds(with_copies(data), 1, fraction, seed)[0].validation
    if (classes := data.class_numbers) is not None:
        held = held[np.bincount(classes)[classes[held]] > 1]
    if not len(held):  # too few rows to spare any: stop on the training loss
        return data, data
    return data.take(np.setdiff1d(np.arange(data.rows), held)), data.take(held)


def _latest_rows(times: np.ndarray, fraction: float) -> np.ndarray:
    """A mask of as near to `fraction` of the rows as ties allow, but never of none or all."""
    distinct, counts = np.unique(times, return_counts=True)
    require(len(distinct) > 1, "Every training row has the same time, so none can be held out as later.")
    rows_after = len(times) - np.cumsum(counts[:-1])
    return times > distinct[np.abs(rows_after - fraction * len(times)).argmin()]


def _folds_round_a_circle(places: np.ndarray, members: int, fraction: float) -> list[Fold]:
    folds = []
    for member in range(members):
        turns = places - member * fraction
        held_out = turns - np.floor(turns) < fraction
        if held_out.all():
            held_out[:] = False
        folds.append(Fold.holding_out(held_out))
    return folds


def _places_by_class(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shuffled = rng.permutation(len(classes))
    order = shuffled[np.argsort(classes[shuffled], kind="stable")]
    counts, ordered = np.bincount(classes), classes[order]
    rank = np.arange(len(classes)) - (np.cumsum(counts) - counts)[ordered]
    places = np.empty(len(classes))
    places[order] = (rank + rng.random(len(counts))[ordered]) / counts[ordered]
    return places


def _places_by_group(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`groups` numbers the groups from 0. Each takes a stretch of the circle in proportion to its rows."""
    counts = np.bincount(groups)
    require(len(counts) > 1, "groups has only one group, so no group can be held out for validation.")
    order = rng.permutation(len(counts))
    middles = np.empty(len(counts))
    middles[order] = (np.cumsum(counts[order]) - counts[order] / 2) / len(groups)
    return middles[groups]
