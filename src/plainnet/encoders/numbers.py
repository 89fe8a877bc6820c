"""Numbers: gaps filled, values scaled, and knots placed for the piecewise-linear embedding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder, Encodings, NumericEncoding, Sample
from plainnet.encoders.rows import check_knots
from plainnet.support.errors import require
from plainnet.support.wording import number

Columns = Sequence[np.ndarray] | np.ndarray  # (columns, rows)

CLIP = 3.0  # x / √(1 + (x / 3)²) stays within ±3 (Holzmüller et al. 2024)
LARGEST_SCALED = 1e12  # keeps any input finite in float32 arithmetic

_QUANTILE_SAMPLE = 100_000
_NARROWEST_BIN = 1e-5  # well above float32's spacing near CLIP
_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True)
class Scaler:
    """Turns columns of floats into (x − center)·factor. Numbers and the parts of dates both use it."""

    encoding: NumericEncoding
    fill: np.ndarray  # (columns,) float64, like the next two: what a gap is read as
    center: np.ndarray
    factor: np.ndarray  # 0 for a column that never varied, which so has no effect
    embedded: tuple[int, ...] = ()  # the columns that have knots
    knots: tuple[np.ndarray, ...] = ()
    with_gaps: tuple[int, ...] = ()  # the columns that had some gaps in training

    def __post_init__(self) -> None:
        require(
            all(
                values.shape == (self.fill.size,) and values.dtype == np.float64 and np.isfinite(values).all()
                for values in (self.fill, self.center, self.factor)
            )
            and len(self.knots) == len(self.embedded)
            and all(0 <= column < self.fill.size for column in self.embedded),
            "The numbers cannot be scaled: they are too large, or their description is inconsistent.",
        )
        check_knots(self.knots)

    @property
    def clips(self) -> bool:
        return self.encoding in ("piecewise", "robust")

    def scale(self, columns: Columns, length: int) -> np.ndarray:
        """(length, columns) float32; or float64 if "raw", when it may be the caller's own array."""
        raw = self.encoding == "raw"
        if (
            raw
            and isinstance(columns, np.ndarray)
            and columns.dtype == np.float64
            and not np.isnan(np.sum(columns))
        ):
            return np.transpose(columns)
        scaled = np.empty((length, len(self.fill)), np.float64 if raw else np.float32)
        for rows, block in _blocks(columns, length):
            values = np.where(np.isnan(block), self.fill[:, None], block)
            scaled[rows] = (
                values if raw else _scale(values, self.center[:, None], self.factor[:, None], self.clips)
            ).T
        return scaled


@dataclass(frozen=True)
class NumberEncoder(Encoder):
    """Scales every column of numbers."""

    kind, part, position = "numbers", "numbers", 10
    columns: tuple[str, ...]
    scaler: Scaler

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if names := (table := sample.table).schema.names("number"):
            encoder = cls(tuple(names), fit_scaler(table.numbers, table.length, encodings))
            yield encoder, encoder.encode(table)

    def encode(self, source: Table) -> np.ndarray:
        return self.scaler.scale(source.numbers, source.length)

    @property
    def width(self) -> int:
        return len(self.scaler.fill)

    @property
    def bins(self) -> dict[int, np.ndarray]:
        return dict(zip(self.scaler.embedded, self.scaler.knots, strict=True))

    def suits(self, schema: Schema) -> bool:
        return list(self.columns) == schema.names("number") and len(self.columns) == self.width

    def typical(self) -> dict[str, float]:
        return dict(zip(self.columns, self.scaler.fill.tolist(), strict=True))

    def describe(self, column: str) -> str:
        at, scaler = self.columns.index(column), self.scaler
        parts = [{"zscore": "z-score", "raw": "as it is"}.get(scaler.encoding, "scaled and clipped")]
        parts += [f"embedded in {len(self.bins[at]) - 1} bins"] if at in self.bins else []
        return "; ".join(parts + [f"a gap is read as {number(scaler.fill[at])}"] * (at in scaler.with_gaps))


def _scale(values: np.ndarray, center: np.ndarray, factor: np.ndarray, clip: bool) -> np.ndarray:
    with np.errstate(over="ignore"):
        scaled = np.minimum(np.maximum((values - center) * factor, -LARGEST_SCALED), LARGEST_SCALED)
    return scaled / np.sqrt(1 + scaled * scaled / CLIP**2) if clip else scaled


def _blocks(columns: Columns, length: int) -> Iterator[tuple[slice, np.ndarray]]:
    """A few rows at a time as (columns, rows) float64, so that no copy of the whole table is made."""
    step = max(256, _BLOCK_VALUES // len(columns))
    for start in range(0, length, step):
        rows = slice(start, start + step)
        block = columns[:, rows] if isinstance(columns, np.ndarray) else [column[rows] for column in columns]
        yield rows, np.asarray(block, np.float64)


def fit_scaler(columns: Columns, length: int, encodings: Encodings) -> Scaler:
    count, encoding = len(columns), encodings.numeric
    sums, gaps = np.zeros(count), np.zeros(count, np.int64)
    for _, block in _blocks(columns, length):
        block_sums = block.sum(axis=1)
        if np.isnan(block_sums).any():
            block_sums = np.nansum(block, axis=1)
            gaps += np.isnan(block).sum(axis=1)
        sums += block_sums
    present = np.maximum(length - gaps, 1)
    fill, center, spread = sums / present, np.zeros(count), np.ones(count)
    quantiles = {}
    if encoding == "zscore":
        center, spread = fill, np.sqrt(_squared_deviations(columns, length, fill) / present)
        spread[spread <= 1e-14 * np.abs(center)] = 0  # only the mean's own rounding
    elif encoding != "raw":
        sample = np.sort(np.random.default_rng(0).permutation(length)[:_QUANTILE_SAMPLE])
        for index, column in enumerate(columns):
            center[index], spread[index], values = _robust_statistics(column, sample)
            if encoding == "piecewise" and len(values):
                quantiles[index] = _knot_values(values, encodings.bins)
        fill = center
    factor = np.divide(1, spread, out=np.zeros(count), where=spread > 1e-300)
    knots = {}
    for index, values in quantiles.items():
        scaled = _scale(values, center[index], factor[index], clip=True).astype(np.float32)
        distinct = scaled[np.diff(scaled, prepend=-np.inf) > _NARROWEST_BIN]
        if len(distinct) > 2:  # a line already fits two values
            knots[index] = distinct
    with_gaps = tuple(np.flatnonzero((gaps > 0) & (gaps < length)).tolist())
    return Scaler(encoding, fill, center, factor, tuple(knots), tuple(knots.values()), with_gaps)


def _squared_deviations(columns: Columns, length: int, means: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(means))
    for _, block in _blocks(columns, length):
        squares += np.nansum(np.square(block - means[:, None]), axis=1)
    return squares


def _robust_statistics(column: np.ndarray, sample: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The median, the spread, and the sampled values in order."""
    values = np.sort(column[sample]).astype(np.float64)
    values = values[: np.searchsorted(values, np.nan)]
    if len(sample) < len(column) and (not len(values) or values[0] == values[-1]):
        values = np.sort(column[~np.isnan(column)]).astype(np.float64)  # too rare for the sample to show
    if not len(values):
        return 0.0, 0.0, values
    lower, median, upper = values[np.round(np.array([0.25, 0.5, 0.75]) * (len(values) - 1)).astype(int)]
    return median, upper - lower or (values[-1] - values[0]) / 2, values


def _knot_values(values: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles. Where ties use many of them up, the rest go to the quantiles of the distinct values."""

    def evenly(ordered: np.ndarray, count: int) -> np.ndarray:
        return ordered[np.round(np.linspace(0, len(ordered) - 1, count)).astype(int)]

    knots = np.unique(evenly(values, bins + 1))
    distinct = values[np.diff(values, prepend=-np.inf) > 0]
    return (
        distinct if len(distinct) <= bins + 1 else np.union1d(knots, evenly(distinct, bins + 1 - len(knots)))
    )
