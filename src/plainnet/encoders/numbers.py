"""Numbers: gaps filled, values scaled, and knots placed for the piecewise-linear embedding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME, Encoder, Encodings, NumericEncoding, Sample
from plainnet.encoders.blur import (
    are_rare,
    rests_on_few,
    rounded_if_rare,
    rounded_moments,
    rounded_quantiles,
    rounded_within,
)
from plainnet.encoders.outliers import warn_of_odd_columns
from plainnet.encoders.rows import check_knots
from plainnet.support.errors import require
from plainnet.support.wording import number

Columns = Sequence[np.ndarray] | np.ndarray  # (columns, rows)

CLIP = 3.0  # x / √(1 + (x / 3)²) stays within ±3 (Holzmüller et al. 2024)
LARGEST_SCALED = 1e12  # keeps any input finite in float32 arithmetic

_QUANTILE_SAMPLE = 100_000
_NARROWEST_BIN = 1e-5  # well above float32's spacing near CLIP
_BLOCK_VALUES = 1 << 16
_RANK_POINTS = 255
_SQUEEZED_GAP = 1e-3  # between 33 quantiles of a column's distinct values, once scaled; 0.1 is usual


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
    ranked: tuple[int, ...] = ()  # the columns that are first replaced by the normal scores of their ranks
    ranks: tuple[np.ndarray, ...] = ()  # for each, (2, points) float64: increasing values, and their scores

    def __post_init__(self) -> None:
        require(
            all(
                values.shape == (self.fill.size,) and values.dtype == np.float64 and np.isfinite(values).all()
                for values in (self.fill, self.center, self.factor)
            )
            and len(self.knots) == len(self.embedded)
            and len(self.ranks) == len(self.ranked)
            and all(
                own.ndim == 2 and len(own) == 2 and own.size and np.isfinite(own).all() for own in self.ranks
            )
            and all(0 <= column < self.fill.size for column in (*self.embedded, *self.ranked)),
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
            and self.factor.all()
            and not np.isnan(np.sum(columns))
        ):
            return np.transpose(columns)
        scaled = np.empty((length, len(self.fill)), np.float64 if raw else np.float32)
        for rows, block in _blocks(columns, length):
            is_unread = np.isnan(block) | (self.factor == 0)[:, None] if raw else np.isnan(block)
            values = np.where(is_unread, self.fill[:, None], block)
            for column, points in zip(self.ranked, self.ranks, strict=True):
                values[column] = np.interp(values[column], *points)
            scaled[rows] = (
                values if raw else _scale(values, self.center[:, None], self.factor[:, None], self.clips)
            ).T
        return scaled

    def with_scales_from(self, columns: Columns) -> "Scaler":
        """With a scale for each column that has had one value so far, if these rows show others."""
        center, factor = self.center.copy(), self.factor.copy()
        for at in np.flatnonzero(self.factor == 0).tolist():
            values = np.asarray(columns[at], np.float64)
            others = values[np.abs(values - center[at]) > 1e-14 * abs(center[at]) + 1e-300]
            if len(others):
                # The earlier value stays within reach, and no outlier sets the scale.
                center[at] = (center[at] + np.median(others)) / 2
                distances = np.abs(np.append(others, self.center[at]) - center[at])
                spread = float(np.median(distances[distances > 0]))
                if len(others) < FEWEST_ROWS_TO_NAME:
                    center[at], spread = rounded_moments(center[at], spread)
                factor[at] = 1 / spread
        return replace(self, center=center, factor=factor)


@dataclass(frozen=True)
class NumberEncoder(Encoder):
    """Scales every column of numbers."""

    kind, part, position = "numbers", "numbers", 10
    columns: tuple[str, ...]
    scaler: Scaler

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.numeric == "banded":
            return
        table = sample.table
        if names := [name for name in table.schema.names("number") if name != sample.exposure]:
            encoder = cls(tuple(names), fit_scaler(_chosen(table, names), sample, encodings))
            if encodings.numeric == "zscore":
                warn_of_odd_columns(names, _chosen(table, names))
            yield encoder, encoder.encode(table)

    def encode(self, source: Table) -> np.ndarray:
        return self.scaler.scale(self.unscaled(source), source.length)

    def unscaled(self, table: Table) -> Columns:
        """Its features as they are before scaling."""
        return _chosen(table, self.columns)

    @property
    def width(self) -> int:
        return len(self.scaler.fill)

    @property
    def bins(self) -> dict[int, np.ndarray]:
        return dict(zip(self.scaler.embedded, self.scaler.knots, strict=True))

    def suits(self, schema: Schema) -> bool:
        own = set(self.columns)
        in_order = [name for name in schema.names("number") if name in own]
        return list(self.columns) == in_order and len(self.columns) == self.width

    def typical(self) -> dict[str, float]:
        return dict(zip(self.columns, self.scaler.fill.tolist(), strict=True))

    def describe(self, column: str) -> str:
        at, scaler = self.columns.index(column), self.scaler
        parts = [{"zscore": "z-score", "raw": "as it is"}.get(scaler.encoding, "scaled and clipped")]
        parts = ["replaced by its rank"] if at in scaler.ranked else parts
        parts += [f"embedded in {len(self.bins[at]) - 1} bins"] if at in self.bins else []
        return "; ".join(parts + [f"a gap is read as {number(scaler.fill[at])}"] * (at in scaler.with_gaps))


def _chosen(table: Table, names: Sequence[str]) -> Columns:
    return table.numbers if len(names) == len(table.numbers) else [table.column(name) for name in names]


def _scale(values: np.ndarray, center: Any, factor: Any, clip: bool) -> np.ndarray:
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


def fit_scaler(columns: Columns, sample: Sample, encodings: Encodings) -> Scaler:
    count, length, encoding = len(columns), sample.table.length, encodings.numeric
    weights = sample.weights if sample.weights is not None and np.ptp(sample.weights) else None
    fill, gaps = _means(columns, length, weights)
    center, spread, quantiles, ranks = np.zeros(count), np.ones(count), {}, {}
    if encoding == "zscore":
        center, spread = fill, np.sqrt(_means(columns, length, weights, squared_from=fill)[0])
        spread[spread <= 1e-14 * np.abs(center)] = 0  # only the mean's own rounding
    elif encoding != "raw":
        if weights is None:
            rows = np.sort(np.random.default_rng(0).permutation(length)[:_QUANTILE_SAMPLE])
        else:
            rows = in_proportion(weights, min(_QUANTILE_SAMPLE, 20 * length))
        for index, column in enumerate(columns):
            values = _sampled_values(column, rows)
            # Weights repeat rows in the sample, which must not make their values seem common.
            held = values if weights is None else _sampled_values(column, np.unique(rows))
            center[index], spread[index] = _robust_statistics(values, held if sample.private else None)
            fill[index] = center[index]
            if encodings.rank_crowded and _is_squeezed(values, center[index], spread[index]):
                ranks[index] = _normal_scores(values, rounded=sample.private)
                center[index], spread[index] = 0, 1
                values, held = np.interp(values, *ranks[index]), np.interp(held, *ranks[index])
            if encoding == "piecewise" and len(values):
                edges = knot_values(values, encodings.bins)
                quantiles[index] = np.unique(rounded_if_rare(edges, held)) if sample.private else edges
    if sample.private and encoding in ("zscore", "raw"):
        for index in [index for index, column in enumerate(columns) if rests_on_few(column)]:
            fill[index], deviation = rounded_moments(fill[index], float(np.nanstd(columns[index])))
            if encoding == "zscore" or not deviation:  # a lone value must not differ from its rounded self
                center[index], spread[index] = fill[index], deviation
    factor = np.divide(1, spread, out=np.zeros(count), where=spread > 1e-300)
    knots = {}
    for index, values in quantiles.items():
        scaled = _scale(values, center[index], factor[index], clip=True).astype(np.float32)
        distinct = scaled[np.diff(scaled, prepend=-np.inf) > _NARROWEST_BIN]
        if len(distinct) > 2:  # a line already fits two values
            knots[index] = distinct
    with_gaps = tuple(np.flatnonzero((gaps > 0) & (gaps < length)).tolist())
    return Scaler(
        encoding,
        fill,
        center,
        factor,
        tuple(knots),
        tuple(knots.values()),
        with_gaps,
        tuple(ranks),
        tuple(ranks.values()),
    )


def in_proportion(weights: np.ndarray, count: int) -> np.ndarray:
    """This many row numbers, in which each row appears as often as its weight says."""
    ends = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])


def _means(
    columns: Columns, length: int, weights: np.ndarray | None, squared_from: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, or its mean squared distance from a value; and how many gaps it has."""
    sums, totals, gaps = np.zeros((3, len(columns)))
    for rows, block in _blocks(columns, length):
        block = block if squared_from is None else np.square(block - squared_from[:, None])
        own = np.ones(block.shape[1]) if weights is None else weights[rows]
        block = block if weights is None else block * own
        block_sums, block_totals = block.sum(axis=1), own.sum()
        if np.isnan(block_sums).any():
            block_sums, block_totals = np.nansum(block, axis=1), ~np.isnan(block) @ own
            gaps += np.isnan(block).sum(axis=1)
        sums += block_sums
        totals += block_totals
    return sums / np.where(totals > 0, totals, 1), gaps


def _is_squeezed(values: np.ndarray, center: float, spread: float) -> bool:
    """Whether scaling would leave a quarter of the distinct values too close to tell apart.

    That comes of an outlier among zeros, of a large code for "missing", and of many orders of magnitude.
    """
    distinct = values[np.diff(values, prepend=-np.inf) > 0]
    if len(distinct) < 3 or spread <= 1e-300 or not np.isfinite(spread):
        return False
    gaps = np.diff(_scale(np.unique(_evenly(distinct, 33)), center, 1 / spread, clip=True))
    return bool((gaps < _SQUEEZED_GAP).mean() > 0.25)


def _normal_scores(values: np.ndarray, rounded: bool) -> np.ndarray:
    points = knot_values(values, _RANK_POINTS)
    middles = (np.searchsorted(values, points) + np.searchsorted(values, points, "right")) / 2
    points, kept = np.unique(rounded_quantiles(points) if rounded else points, return_index=True)
    return np.array([points, scipy.special.ndtri(middles[kept] / len(values))])


def _sampled_values(column: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Those of the sampled rows, in order and with no gaps."""
    values = np.sort(column[sample]).astype(np.float64)
    values = values[: np.searchsorted(values, np.nan)]
    if len(sample) < len(column) and (not len(values) or values[0] == values[-1]):
        return np.sort(column[~np.isnan(column)]).astype(np.float64)  # too rare for the sample to show
    return values


def _robust_statistics(values: np.ndarray, held: np.ndarray | None) -> tuple[float, float]:
    """The median and the spread of ordered values. Neither shows a value that is rare among those `held`."""
    if not len(values):
        return 0.0, 0.0
    points = values[np.round(np.linspace(0, 1, 5) * (len(values) - 1)).astype(int)]
    if held is not None:
        spread = points[3] - points[1] or points[4] - points[0] or abs(points[2])
        points = np.where(are_rare(points, held), [rounded_within(point, spread) for point in points], points)
    lowest, lower, median, upper, highest = points
    return median, upper - lower or (highest - lowest) / 2


def knot_values(values: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles. Where ties use many of them up, the rest go to the quantiles of the distinct values."""
    knots = np.unique(_evenly(values, bins + 1))
    distinct = values[np.diff(values, prepend=-np.inf) > 0]
    return (
        distinct if len(distinct) <= bins + 1 else np.union1d(knots, _evenly(distinct, bins + 1 - len(knots)))
    )


def _evenly(ordered: np.ndarray, count: int) -> np.ndarray:
    return ordered[np.round(np.linspace(0, len(ordered) - 1, count)).astype(int)]
