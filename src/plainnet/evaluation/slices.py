"""Finding the few slices of the rows in which a model's error is reliably worst.

A slice is one level of a column, a band of its values, or its gaps. Hundreds are tried, so some always look
bad by chance. One is named only if it stands out by more than the luckiest of them all would.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
import scipy
from scipy.special import ndtri

from plainnet.columns.table import Table
from plainnet.evaluation.estimates import Units
from plainnet.evaluation.metrics import Answers
from plainnet.evaluation.segments import MISSING, Divider, Segment

_MOST_SLICES = 3
_FALSE_ALARM = 0.01  # the chance of naming any slice, where the error has nothing to do with the columns
_LEAST_RATIO = 1.25  # of the slice's error to that of the other rows
_FEWEST_ROWS, _LARGEST_SHARE = 20, 0.5
_MOST_OVERLAP = 0.8  # the share of a slice's rows that may be in one that is named already
_BANDS, _MOST_LEVELS = 10, 100
_MOST_COLUMNS, _MOST_CELLS = 500, 5_000_000  # that are searched


@dataclass(frozen=True)
class _Slices:
    """One column's slices, each made of some of its bins."""

    names: list[str]
    bins: np.ndarray  # (rows,): each row's
    members: np.ndarray  # (slices, bins) bool


def worst_slices(table: Table, answers: Answers, groups: np.ndarray | None) -> list[Segment]:
    """The most certain first, and at most one for each column that the model uses."""
    columns = [column.name for column in table.schema.used if column.type in ("number", "date", "category")]
    columns = columns[:_MOST_COLUMNS]
    searched = np.flatnonzero(answers.weights)
    if len(searched) * len(columns) > _MOST_CELLS:
        searched = np.random.default_rng(0).choice(searched, _MOST_CELLS // len(columns), replace=False)
    weights = answers.weights[searched] / answers.weights.max()
    units = Units(weights, None if groups is None else groups[searched])
    errors = answers.target.error_from(
        answers.losses[searched]
    )  # not squared, which would hide all but a few
    leaders, tried = [], 0
    for name in columns:
        slices = _slices_of(Divider.in_table(table, name))
        certainties = _certainties(slices.bins[searched], slices.members, errors, weights, units)
        tried += len(certainties)
        if certainties.any():
            best = int(certainties.argmax())
            rows = np.flatnonzero(slices.members[best][slices.bins])
            leaders.append((certainties[best], Segment(name, slices.names[best], rows)))
    named: list[Segment] = []
    for certainty, segment in sorted(leaders, key=lambda leader: -leader[0]):
        if certainty < -ndtri(_FALSE_ALARM / tried) or len(named) == _MOST_SLICES:  # Bonferroni's bound
            break
        if all(np.isin(segment.rows, earlier.rows).mean() <= _MOST_OVERLAP for earlier in named):
            named.append(segment)
    return named


def _slices_of(column: Divider) -> _Slices:
    if isinstance(column.values, pl.Series):
        codes, names = column.coded()
        kept = [*range(min(len(names) - 2, _MOST_LEVELS)), len(names) - 1]  # the commonest, and the gaps
        bins = np.full(len(names), len(kept))
        bins[kept] = np.arange(len(kept))
        return _Slices([names[at] for at in kept], bins[codes], np.eye(len(kept), len(kept) + 1, dtype=bool))
    cuts = column.even_cuts(_BANDS)
    ends, bins = [None, *cuts, None], np.arange(len(cuts) + 2)
    spans = list(combinations(range(len(ends)), 2))
    names = [column.band_name(ends[first], ends[last]) for first, last in spans]
    members = [(first <= bins) & (bins < last) for first, last in spans]
    return _Slices([*names, MISSING], column.bands(cuts), np.array([*members, bins == bins[-1]]))


def _certainties(
    bins: np.ndarray, members: np.ndarray, errors: np.ndarray, weights: np.ndarray, units: Units
) -> np.ndarray:
    """(slices,): by how many standard errors each is worse than average. 0 for one that is not worth naming.

    The standard error is the root of the sum of squares of the units' own excesses. So a few rows or groups
    never make a slice certain, however large their errors are.
    """
    count, mean = members.shape[1], np.average(errors, weights=weights)
    rows, weight, total = (
        members @ np.bincount(bins, part, count) for part in (None, weights, weights * errors)
    )
    excesses = weights * (errors - mean)
    if units.of_row is None:
        squares = members @ np.bincount(bins, np.square(excesses), count)
    else:
        by_unit = scipy.sparse.csr_array((excesses, (units.of_row, bins)), (units.of_row.max() + 1, count))
        squares = ((members @ (by_unit.T @ by_unit).toarray()) * members).sum(axis=1)
    other_weight, other_total = weights.sum() - weight, weights @ errors - total
    is_notable = (
        (rows >= _FEWEST_ROWS)
        & (rows <= _LARGEST_SHARE * len(bins))
        & (total * other_weight > _LEAST_RATIO * other_total * weight)
    )
    return np.where(is_notable, (total - mean * weight) / np.sqrt(squares.clip(min=1e-300)), 0)
