"""The search among sums, differences, products and ratios of two numbers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from plainnet.columns.table import Table
from plainnet.encoders.base import Sample
from plainnet.encoders.formulas import Formula
from plainnet.encoders.generated import OperandEncoder
from plainnet.training.screening.residuals import Residuals

_MOST_FORMULAS = 6
_FALSE_ALARMS = 0.05  # the chance that any formula is chosen where none explains anything
_FEWEST_VALUES = 9  # a column with fewer is more like a category
_ROWS_TO_COUNT_VALUES = 5000
_MOST_COLUMNS, _FINALISTS = 24, 60
_STRAY_SHARE = 0.01  # of a divisor's values may be negative
_LIKE_SPREADS = 5  # columns whose spreads are within this factor may have one unit, so are added as they are


def operand_names(table: Table, excluded: Collection[str]) -> list[str]:
    """The columns that a formula may read: numbers, and dates if there are two to subtract."""
    step = 1 + table.length // _ROWS_TO_COUNT_VALUES
    numbers, dates = table.schema.names("number"), table.schema.names("date")
    names = (name for name in (numbers + dates if len(dates) > 1 else numbers) if name not in excluded)
    return [name for name in names if len(np.unique(table.column(name)[::step])) >= _FEWEST_VALUES]


def choose_formulas(sample: Sample, names: Sequence[str], residuals: Residuals) -> tuple[Formula, ...]:
    """The formulas of the columns `names` whose bins explain the residuals beyond chance, the best first.

    Each is taken out of the residuals before the next is chosen, so that no two say the same.
    """
    if len(names) < 2:
        return ()
    operands = OperandEncoder.of(names, sample).encode(sample.table.take(residuals.row_ids))
    columns = dict(zip(names, np.ascontiguousarray(operands.T), strict=True))
    columns = {name: columns[name] for name in _most_important(columns, residuals)}
    for values in columns.values():  # a formula gets no credit for what one of its columns explains alone
        residuals = residuals.less(residuals.bins(values))

    def bins(formula: Formula) -> np.ndarray:
        return residuals.bins(formula.apply(columns[formula.left], columns[formula.right]))

    dates = [name for name in columns if sample.table.schema.places[name][0] == "date"]
    numbers = {name: values for name, values in columns.items() if name not in dates}
    ranked = sorted(
        [*_formulas_to_try(numbers), *_durations(dates, columns)],
        key=lambda formula: -residuals.score(bins(formula)),
    )
    finalists, chosen = {formula: bins(formula) for formula in ranked[:_FINALISTS]}, list[Formula]()
    least_score = ndtri(1 - _FALSE_ALARMS / max(len(ranked), 1))
    while finalists and len(chosen) < _MOST_FORMULAS:
        scores = {formula: residuals.score(its_bins) for formula, its_bins in finalists.items()}
        best = max(scores, key=scores.__getitem__)
        if scores[best] < least_score:
            break
        chosen.append(best)
        residuals = residuals.less(finalists.pop(best))
    return tuple(chosen)


def _most_important(columns: Mapping[str, np.ndarray], residuals: Residuals) -> list[str]:
    """The names of the columns that say most of the target by themselves, the most telling first."""
    unexplained = residuals.of_a_constant_guess()
    ranked = sorted(columns, key=lambda name: -unexplained.score(unexplained.bins(columns[name])))
    return ranked[:_MOST_COLUMNS]


def _formulas_to_try(columns: Mapping[str, np.ndarray]) -> Iterator[Formula]:
    """The sums, differences, product and ratio of each pair of columns.

    Constants are rounded to two digits, so that they give no row's value away.
    """
    spreads = {name: _spread(values) for name, values in columns.items()}
    floors = {name: _floor(values) for name, values in columns.items()}
    for left, right in combinations([name for name in columns if 0 < spreads[name] < np.inf], 2):
        balance = _two_digits(spreads[left] / spreads[right])
        factors = {balance, 1.0} if 1 / _LIKE_SPREADS < balance < _LIKE_SPREADS else {balance}
        for factor in sorted(factor for factor in factors if 0 < factor < np.inf):
            yield Formula(left, "+", right, factor)
            yield Formula(left, "+", right, -factor)
        yield Formula(left, "×", right)
        # A ratio and its inverse have the same bins, so one of them is enough.
        if floors[right]:
            yield Formula(left, "/", right, floors[right])
        elif floors[left]:
            yield Formula(right, "/", left, floors[left])


def _durations(dates: Sequence[str], columns: Mapping[str, np.ndarray]) -> Iterator[Formula]:
    """For each pair of dates, the one that is usually later less the other."""
    for earlier, later in combinations(sorted(dates, key=lambda name: np.median(columns[name])), 2):
        yield Formula(later, "+", earlier, -1.0)


def _spread(values: np.ndarray) -> float:
    lowest, low, high, highest = np.quantile(values, [0, 0.1, 0.9, 1], method="nearest").tolist()
    return float(high - low or highest - lowest)


def _floor(values: np.ndarray) -> float:
    """A small positive number to divide by in place of any lower value; or 0 if the column cannot divide."""
    if np.mean(values < 0) > _STRAY_SHARE or values.max() <= 0:
        return 0.0
    return _two_digits(float(np.quantile(values[values > 0], 0.002, method="lower")) / 2)


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
