"""Which rows each member trains on, and which it is judged on."""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from plainnet.support.errors import InputError, require

_FEWEST_VALIDATION_ROWS = 4  # with fewer, stopping follows noise, and every row is better spent on training


@dataclass(frozen=True)
class Fold:
    training: np.ndarray  # row numbers
    validation: np.ndarray


@dataclass(frozen=True)
class InTimeOrder:
    """As `cv`, says that `groups` holds each row's time. The recipe still chooses the members."""


def time_folds(times: np.ndarray, members: int, fraction: float) -> list[Fold]:
    """Each member is judged on the latest rows, from `fraction` of them down to half of that.

    Rolling folds would leave the first members little to learn from, and that the most out of date.
    """
    if fraction * len(times) < _FEWEST_VALIDATION_ROWS:
        return [Fold(np.arange(len(times)), np.arange(0))] * members
    later = (latest_rows(times, share) for share in np.linspace(fraction, fraction / 2, members))
    return [Fold(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in later]


def latest_rows(times: np.ndarray, fraction: float) -> np.ndarray:
    """A mask of as near to `fraction` of the rows as ties allow, but never of none or all."""
    distinct, counts = np.unique(times, return_counts=True)
    require(len(distinct) > 1, "Every training row has the same time, so none can be held out as later.")
    rows_after = len(times) - np.cumsum(counts[:-1])
    return times > distinct[np.abs(rows_after - fraction * len(times)).argmin()]


def held_out_folds(
    length: int,
    members: int,
    fraction: float,
    rng: np.random.Generator,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> list[Fold]:
    """Each member holds out the next `fraction` of the rows round a circle, so that they overlap least.

    Groups stay whole. Otherwise every class is spread evenly round the circle.
    """
    if fraction * length < _FEWEST_VALIDATION_ROWS:
        return [Fold(np.arange(length), np.arange(0))] * members
    if groups is not None:
        places = _places_by_group(groups, rng)
    else:
        places = _places_by_class(np.zeros(length, np.int64) if classes is None else classes, rng)
    return _folds_round_a_circle(places, members, fraction)


def spread_folds(length: int, members: int, fraction: float) -> list[Fold]:
    """Folds that need no record: multiples of the golden ratio spread any run of rows round the circle."""
    turns = np.arange(length) * ((5**0.5 - 1) / 2)
    return _folds_round_a_circle(turns - np.floor(turns), members, fraction)


def _folds_round_a_circle(places: np.ndarray, members: int, fraction: float) -> list[Fold]:
    folds = []
    for member in range(members):
        turns = places - member * fraction
        held_out = turns - np.floor(turns) < fraction
        if held_out.all():
            held_out[:] = False
        folds.append(Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out)))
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


def splitter_folds(
    cv: Any, members: int | None, targets: np.ndarray, classes: np.ndarray | None, groups: np.ndarray | None
) -> list[Fold]:
    """A scikit-learn splitter's folds: a member for each, or `members` that take them in turn."""
    y = targets if classes is None else classes
    try:
        splitter = check_cv(cv, y, classifier=classes is not None)
        splits = list(splitter.split(np.empty((len(y), 0)), y, groups))
    except ValueError as error:
        raise InputError(f"cv cannot split these rows: {error}") from error
    require(splits and all(len(training) for training, _ in splits), "cv must give every fold training rows.")
    rows = np.arange(len(y))
    return [
        Fold(rows[training], rows[held]) for training, held in islice(cycle(splits), members or len(splits))
    ]
