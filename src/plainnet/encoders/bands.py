"""Numbers and dates as the bands of a scorecard. A network then learns one value for each band."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME, Encoder, Encodings, Feature, Sample
from plainnet.encoders.dates import choose_parts, date_part
from plainnet.encoders.numbers import in_proportion, knot_values
from plainnet.support.errors import ensure

# What is cut: a number, a date as Unix seconds, or its month (1 to 12), weekday (0 is Monday) or hour.
Measure = Literal["number", "date", "month", "weekday", "hour"]

LATEST_SECOND = 1e13  # a date further from 1970 than this has the month of that limit

_MEASURE_OF_PART: dict[str, Measure] = {
    "days": "date",
    "time of year": "month",
    "weekday": "weekday",
    "hour": "hour",
}
_SAMPLE_ROWS = 100_000
_FLOAT32_DIGITS, _FLOAT64_DIGITS = 7, 17


def measured(values: np.ndarray, measure: Measure) -> np.ndarray:
    """A column's values, which have no gaps, as the measure."""
    if measure == "month":
        seconds = np.floor(values.clip(-LATEST_SECOND, LATEST_SECOND)).astype(np.int64)
        return seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1.0
    if measure == "weekday" or measure == "hour":
        return np.floor(date_part(values, measure))
    return values


@dataclass(frozen=True, eq=False)
class Bands:
    """Band 0 is below the first cut, and band i runs from cut i − 1 up to, but not including, cut i."""

    column: str
    measure: Measure
    cuts: np.ndarray  # float64, increasing
    fill: float  # the column's median, which a gap is read as

    def __post_init__(self) -> None:
        ensure(
            self.cuts.dtype == np.float64
            and self.cuts.ndim == 1
            and np.isfinite([*self.cuts, self.fill]).all()
            and (np.diff(self.cuts) > 0).all(),
            "A column's bands are inconsistent.",
        )

    @property
    def name(self) -> str:
        return self.column if self.measure in ("number", "date") else f"{self.column} ({self.measure})"

    def band_of(self, values: np.ndarray) -> np.ndarray:
        """The band of each of the column's values."""
        filled = np.where(np.isnan(values), self.fill, np.asarray(values, np.float64))
        return np.searchsorted(self.cuts, measured(filled, self.measure), side="right")

    @cached_property
    def central_band(self) -> int:
        return int(self.band_of(np.array([self.fill]))[0])

    @cached_property
    def positions(self) -> np.ndarray:
        """float32: what the network reads for each band, and at least two. The central band is 0.

        They are a power of two apart, so that a band fills the bins before it exactly.
        """
        bands = max(2, len(self.cuts) + 1)
        spacing = 2.0 ** min(0, 2 - math.ceil(math.log2(bands)))
        return ((np.arange(bands) - self.central_band) * spacing).astype(np.float32)


@dataclass(frozen=True, eq=False)
class BandEncoder(Encoder):
    """Gives each number, and each measure of a date, its band's position. Each position is a knot."""

    kind, reads, part, position = "bands", ("number", "date"), "numbers", 5
    bands: tuple[Bands, ...]

    @cached_property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys(bands.column for bands in self.bands))

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.numeric != "banded":
            return
        table, all_bands = sample.table, list[Bands]()
        for column in table.schema.used:
            if column.type in cls.reads and column.name != sample.exposure:
                all_bands += _fit_bands(column.name, sample, encodings.bins)
        if all_bands:
            yield (encoder := cls(tuple(all_bands))), encoder.encode(table)

    def encode(self, source: Table) -> np.ndarray:
        encoded = np.empty((source.length, len(self.bands)), np.float32)
        for at, bands in enumerate(self.bands):
            encoded[:, at] = bands.positions[bands.band_of(source.column(bands.column))]
        return encoded

    def features(self) -> list[Feature]:
        return [Feature(bands.column, bands.name) for bands in self.bands]

    @property
    def bins(self) -> dict[int, np.ndarray]:
        return {at: bands.positions for at, bands in enumerate(self.bands)}

    def typical(self) -> dict[str, float]:
        return {bands.column: bands.fill for bands in self.bands}

    def describe(self, column: str) -> str:
        _, *cycles = [bands.measure for bands in self.bands if bands.column == column]
        return f"cut into bands, and so is its {', '.join(cycles)}" if cycles else "cut into bands"


def _fit_bands(name: str, sample: Sample, most_bands: int) -> list[Bands]:
    """One for a number. A date has one for its trend, and one for each cycle that comes round in the rows."""
    values = np.asarray(sample.table.column(name), np.float64)
    is_known = ~np.isnan(values)
    values = values[is_known]
    measures: list[Measure] = ["number"]
    if sample.table.schema.places[name][0] == "date":
        measures = [_MEASURE_OF_PART[part] for part in choose_parts(values, cycles=True)]
    if not len(values):
        return [Bands(name, measures[0], np.empty(0), 0.0)]
    if sample.weights is not None and np.ptp(weights := sample.weights[is_known]):
        values = values[in_proportion(weights, min(_SAMPLE_ROWS, 20 * len(values)))]
    median = float(np.quantile(values, 0.5, method="nearest"))
    return [Bands(name, kind, _cuts(measured(values, kind), kind, most_bands), median) for kind in measures]


def _cuts(values: np.ndarray, measure: Measure, most_bands: int) -> np.ndarray:
    """A round cut between each two neighbouring quantiles. Every band holds a few rows."""
    ordered = np.sort(values)
    is_cycle = measure not in ("number", "date")
    quantiles = np.unique(ordered) if is_cycle else knot_values(ordered, most_bands)
    roundest: Callable[[float, float], float] = _roundest_date if measure == "date" else _roundest_number
    cuts, rows_below = list[float](), 0
    for low, high in pairwise(quantiles.tolist()):
        cut = high if is_cycle else roundest(low, high)
        rows = int(np.searchsorted(ordered, cut))
        if min(rows - rows_below, len(ordered) - rows) >= FEWEST_ROWS_TO_NAME:
            cuts.append(cut)
            rows_below = rows
    return np.array(cuts, np.float64)


def _roundest_number(low: float, high: float) -> float:
    """Of the numbers with the fewest digits that are above `low` and at most `high`, a central one."""
    if low < 0 <= high:
        return 0.0
    first_digit = math.floor(math.log10(max(abs(low), abs(high))))
    middle = Decimal(low / 2 + high / 2)
    for digits in range(_FLOAT64_DIGITS):
        exponent = first_digit - digits
        nearest = round(middle.scaleb(-exponent))
        for offset in sorted(range(-5, 6), key=abs):
            cut = float(f"{nearest + offset}e{exponent}")
            if low < cut <= high and (digits >= _FLOAT32_DIGITS or _holds_in_float32(cut)):
                return cut
    return high


def _holds_in_float32(cut: float) -> bool:
    """Not so 0.7: a float32 that reads as 0.7 is a little less, and would fall in the band below the cut."""
    with np.errstate(over="ignore"):
        return float(np.float32(cut)) >= cut


def _roundest_date(low: float, high: float) -> float:
    """The start of a year, or else of a month, a day and so on, that is after `low` and not after `high`."""
    last_second = np.datetime64(math.floor(high), "s")
    for unit in ("Y", "M", "D", "h", "m", "s"):
        start = float(last_second.astype(f"datetime64[{unit}]").astype("datetime64[s]").astype(np.int64))
        if start > low:
            return start
    return float(math.ceil(high))
