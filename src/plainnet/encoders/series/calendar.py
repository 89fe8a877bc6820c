"""The dates as a network reads them beside a series' baseline, which has the trend and the seasons already.

Given those again, it would learn each past week's surprises by heart, and repeat them a year later.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plainnet.encoders.base import Encoder, Encodings, Sample
from plainnet.encoders.dates import SECONDS_A_DAY, DateEncoder, choose_parts, date_columns
from plainnet.encoders.numbers import fit_scaler
from plainnet.encoders.seasons import SeasonEncoder


class CycleEncoder(DateEncoder):
    """As `DateEncoder`, but the column of time gives only its cycles, and only if a week has several dates.

    Its days stay among the features, since they say what a typical date is, but are scaled to nothing.
    """

    kind, position = "cycles", 21

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.series is None:
            return
        table, names = sample.table, sample.table.schema.names("date")
        time = names.index(sample.time_column)
        is_daily = np.median(np.diff(np.unique(table.dates[time]))) < 6 * SECONDS_A_DAY
        parts = tuple(choose_parts(seconds, is_daily or at != time) for at, seconds in enumerate(table.dates))
        columns, days = date_columns(table.dates, parts), sum(map(len, parts[:time]))
        columns[days] = np.full(table.length, np.median(columns[days]))
        encoder = cls(tuple(names), fit_scaler(columns, sample, encodings), parts)
        yield encoder, encoder.encode(table)

    def describe(self, column: str) -> str:
        at = self.columns.index(column)
        factors = self.scaler.factor[self.firsts[at] :]
        return (
            ", ".join(part for part, factor in zip(self.parts[at], factors, strict=False) if factor)
            or "no trend"
        )


class SeriesSeasonEncoder(SeasonEncoder):
    """The season in which a series' past is looked up. No network reads it."""

    kind, part, position = "series' season", "season", 47

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.series is not None and (encoder := cls.of(sample)):
            yield encoder, encoder.encode(sample.table)

    def describe(self, column: str) -> str:
        return f"its {self.unit} of the year, for each series' seasons"
