"""The encoders that give a row its series' baseline, the usual error of that, and features of its past.

The network learns only how many such errors a row lies from its baseline. One that had to pass the level on
itself would blur it, and a small series would drown in the errors of the large ones.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from plainnet.encoders.base import Encoder, Encodings, Feature, Sample
from plainnet.encoders.outcomes import TrainingFeatures
from plainnet.encoders.series.past import FEATURES, FLAGS, Past
from plainnet.encoders.series.table import SeriesIndex, SeriesTable


class _PastTable(SeriesTable):
    """One part of a `Past`."""

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if encodings.series is not None:
            index = SeriesIndex.of(sample, encodings.series)
            past = _past(sample, index)
            if cls.part in past.parts:
                yield cls(**vars(index), values=past.at_the_end(cls.part)), None

    def for_training(self, sample: Sample, by_member: bool) -> TrainingFeatures:
        past = _past(sample, self)
        return lambda rows: past.at_training(self.part, rows)[None]

    def features(self) -> list[Feature]:
        return [Feature(self.columns[-1], f"series ({self.part} {at + 1})") for at in range(self.width)]


def _past(sample: Sample, index: SeriesIndex) -> Past:
    return sample.once("series' past", lambda: Past(sample, index))


class SeriesEncoder(_PastTable):
    """A series' baseline, and how far some simple forecasts lie from it."""

    kind, part, position = "series' past", "numbers", 93
    summary = "with each series' level and seasons"

    def features(self) -> list[Feature]:
        targets = range(1, 1 + self.width // len(FEATURES))
        names = [f"{name} {target}" for target in targets for name in FEATURES]
        return [Feature(self.columns[-1], f"series ({name})") for name in (*names, *FLAGS)]


class BaselineEncoder(_PastTable):
    kind, part, position = "series' baseline", "offset", 94
    summary = "those give a first forecast, which the network corrects"


class SpreadEncoder(_PastTable):
    kind, part, position = "series' spread", "spread", 95
    summary = "its corrections are in proportion to that forecast's usual error"

    def scaled(self, factor: float) -> "SpreadEncoder":
        """With every known series' spread times this. A new series has only the network to go by."""
        values = self.values.copy()
        values[:-1] *= factor
        return replace(self, values=values)
