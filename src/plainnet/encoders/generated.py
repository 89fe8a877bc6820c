"""Generated features: the sums, differences, products and ratios that `training/screening` has chosen.

A network bins each number by itself, so it draws a sharp edge easily along one column, and with difficulty
along a ratio of two. A generated feature gives such a direction bins of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.formulas import Formula
from plainnet.encoders.numbers import Scaler, fit_scaler
from plainnet.encoders.rows import Rows
from plainnet.support.errors import ensure


@dataclass(frozen=True, eq=False)
class OperandEncoder(Encoder):
    """Keeps the columns that formulas read, unscaled. No network reads them."""

    kind, reads, part, position = "operands", ("number", "date"), "operands", 35
    columns: tuple[str, ...]
    fill: np.ndarray  # (columns,) float64: what a gap is read as

    def __post_init__(self) -> None:
        ensure(
            self.fill.shape == (len(self.columns),) and np.isfinite(self.fill).all(),
            "The operands are inconsistent.",
        )

    @classmethod
    def of(cls, names: Sequence[str], sample: Sample) -> "OperandEncoder":
        """For these columns of numbers, or of dates in seconds. A gap is read as the column's median."""
        columns = [sample.table.column(name) for name in names]
        robust = Encodings(numeric="robust", rank_crowded=False)
        return cls(tuple(names), fit_scaler(columns, sample, robust).fill)

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.formulas:
            encoder = cls.of(_columns_of(encodings.formulas), sample)
            yield encoder, encoder.encode(sample.table)

    def encode(self, source: Table) -> np.ndarray:
        """(rows, columns) float64."""
        values = np.array([source.column(name) for name in self.columns], np.float64).T
        return np.where(np.isnan(values), self.fill, values)

    def describe(self, column: str) -> str:
        return "also combined with another column"


@dataclass(frozen=True, eq=False)
class GeneratedEncoder(Encoder):
    """Works out each formula, which is then scaled and embedded as any number is."""

    kind, reads, part, position, derived = "generated", ("number", "date"), "numbers", 80, True
    columns: tuple[str, ...]  # the one behind each column of `Rows.operands`
    formulas: tuple[Formula, ...]
    scaler: Scaler

    def __post_init__(self) -> None:
        ensure(
            set(_columns_of(self.formulas)) <= set(self.columns)
            and self.scaler.embedded
            == tuple(range(len(self.formulas)))
            == tuple(range(self.scaler.fill.size))
            and all(np.isfinite(formula.constant) for formula in self.formulas)
            and all(formula.constant > 0 for formula in self.formulas if formula.operation == "/"),
            "The generated features are inconsistent.",
        )

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if not encodings.formulas:
            return
        operands = OperandEncoder.of(_columns_of(encodings.formulas), sample)
        results = _results(encodings.formulas, operands.columns, operands.encode(sample.table))
        piecewise = replace(encodings, numeric="piecewise")
        scaler = fit_scaler(results, sample, piecewise)
        varied = list(scaler.embedded)  # a result of only two values gets no bins, and is left out
        if varied:
            scaler = scaler if len(varied) == len(results) else fit_scaler(results[varied], sample, piecewise)
            yield cls(operands.columns, tuple(encodings.formulas[at] for at in varied), scaler), None

    def encode(self, source: Rows) -> np.ndarray:
        results = _results(self.formulas, self.columns, source.parts["operands"])
        return self.scaler.scale(results, source.length)

    @property
    def bins(self) -> dict[int, np.ndarray]:
        return dict(enumerate(self.scaler.knots))

    def features(self) -> list[Feature]:
        return [Feature(formula.left, formula.name) for formula in self.formulas]

    def describe(self, column: str) -> str:
        names = [formula.name for formula in self.formulas if column in (formula.left, formula.right)]
        return f"in {', '.join(names)}" if names else ""


def _columns_of(formulas: Sequence[Formula]) -> list[str]:
    return list(dict.fromkeys(name for formula in formulas for name in (formula.left, formula.right)))


def _results(formulas: Sequence[Formula], names: Sequence[str], operands: np.ndarray) -> np.ndarray:
    """(formulas, rows), from the (rows, names) operands."""
    values = dict(zip(names, operands.T, strict=True))
    return np.array([formula.apply(values[formula.left], values[formula.right]) for formula in formulas])
