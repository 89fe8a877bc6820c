"""Parts of the scored rows: those that share a column's level, or a band of its numbers or dates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import numpy as np
import polars as pl

from plainnet.columns.table import Table

MISSING = "(missing)"

_MOST_VALUES = 30  # of a column of numbers or dates, for each to be a segment of its own
_BANDS = 5
_MOST_LEVELS = 1000  # the rarer ones make one segment
_DAY = 86_400


@dataclass(frozen=True)
class Segment:
    column: str
    name: str
    rows: np.ndarray  # their numbers among the scored rows


@dataclass(frozen=True)
class Divider:
    """A column by which to divide the scored rows."""

    name: str
    values: np.ndarray | pl.Series  # (rows,): numbers or Unix seconds with NaN for a gap, or else strings
    are_dates: bool = False

    @classmethod
    def in_table(cls, table: Table, name: str) -> "Divider":
        kind, values = table.schema.places[name][0], table.column(name)
        if kind in ("number", "date"):
            return cls(name, values, kind == "date")
        return cls(name, pl.Series(values, dtype=pl.String))

    def segments(self, cuts: Sequence[float] | None = None) -> list[Segment]:
        """Every row is in one, and none is empty. A band includes its lower cut, and not its upper."""
        codes, names = self.coded(cuts)
        order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
        parts = np.split(order, np.bincount(codes, minlength=len(names)).cumsum()[:-1])
        return [Segment(self.name, name, rows) for name, rows in zip(names, parts, strict=True) if len(rows)]

    def coded(self, cuts: Sequence[float] | None = None) -> tuple[np.ndarray, list[str]]:
        """Each row's segment as a number, and the segments' names. The last is that of the gaps."""
        if isinstance(self.values, pl.Series):
            return _coded_levels(self.values)
        if cuts is None and len(distinct := self._distinct()) <= _MOST_VALUES:
            return self.bands(distinct[1:]), [*map(self.written, distinct), MISSING]
        ends = self.even_cuts(_BANDS) if cuts is None else np.unique(np.array(cuts, self.values.dtype))
        names = [self.band_name(low, high) for low, high in pairwise([None, *ends, None])]
        return self.bands(ends), [*names, MISSING]

    def _distinct(self) -> np.ndarray:
        values = np.unique(self.values)
        return values[~np.isnan(values)]

    def bands(self, cuts: np.ndarray) -> np.ndarray:
        """(rows,): the number of cuts that are no higher than the value. A gap comes after the last band."""
        values = np.asarray(self.values)
        if (gaps := np.isnan(values)).all():
            return np.zeros(len(values), np.int64)
        return np.where(gaps, len(cuts) + 1, np.searchsorted(cuts, values, "right"))

    def even_cuts(self, bands: int) -> np.ndarray:
        """Round values that cut the rows into about this many bands of about one size."""
        values = np.asarray(self.values)
        if not len(known := np.sort(values[~np.isnan(values)])):
            return known
        exact = known[len(known) * np.arange(1, bands) // bands]
        # A value that fills several bands gets a band of its own.
        is_common = (
            np.searchsorted(known, exact, "right") - np.searchsorted(known, exact) > len(known) / bands
        )
        following = known[np.searchsorted(known, exact[is_common], "right").clip(max=len(known) - 1)]
        exact = np.unique(np.concatenate([exact, following]))
        exact = exact[exact > known[0]].astype(np.float64)
        gaps = np.diff(exact, prepend=float(known[0]), append=np.inf)
        rooms = np.minimum(gaps[:-1], gaps[1:]) / 5
        return np.unique(np.array(list(map(self._rounded, exact.tolist(), rooms.tolist())), values.dtype))

    def _rounded(self, cut: float, room: float) -> float:
        """Moved down, by less than `room`, to a whole day or to few digits. A whole number stays."""
        if self.are_dates:
            return cut // _DAY * _DAY if room >= _DAY else cut
        if cut.is_integer() or not 0 < room < np.inf:
            return cut
        written = Decimal(str(np.asarray(self.values).dtype.type(cut)))  # so that a float32 0.7 is not 0.69…
        step = Decimal(10) ** math.floor(math.log10(room))
        return float(math.floor(written / step) * step)

    def band_name(self, low: float | None, high: float | None) -> str:
        below, upwards = ("before", "and later") if self.are_dates else ("under", "and over")
        if low is None:
            return "any" if high is None else f"{below} {self.written(high)}"
        if high is None:
            return f"{self.written(low)} {upwards}"
        return f"{self.written(low)} to {below} {self.written(high)}"

    def written(self, value: float) -> str:
        if self.are_dates:
            return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00").replace("T", " ")
        if value and not 1e-6 <= abs(value) < 1e15:
            return np.format_float_scientific(value, trim="-")
        return np.format_float_positional(value, trim="-")


def _coded_levels(cells: pl.Series) -> tuple[np.ndarray, list[str]]:
    """The commonest level comes first."""
    counts = cells.alias("level").drop_nulls().value_counts()
    levels = counts.sort("count", "level", descending=[True, False])["level"]
    names = levels.head(_MOST_LEVELS).to_list()
    codes = cells.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64).fill_null(len(names))
    rarer = f"(the {len(levels) - len(names):,} rarest)"
    return codes.to_numpy() + cells.is_null().to_numpy(), [*names, rarer, MISSING]
