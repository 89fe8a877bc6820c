"""Pixels stay bytes in memory; a table of 256 values says what the network sees for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from plainnet.columns.photos import decode_column, decode_training_column
from plainnet.columns.schema import Schema
from plainnet.encoders.base import Encoder, Encodings, Feature, PixelEncoding, Sample
from plainnet.io.images.tones import Tones

_PIXELS_SAMPLED = 4_000_000


def fit_pixel_values(images: np.ndarray, encoding: PixelEncoding) -> np.ndarray:
    """(256,), float32: the network's input for each byte.

    "unit" is byte / 255. "standard_sqrt" takes the square root, which spreads out the dark tones, and then
    a z-score over the pixels of evenly spaced training images.
    """
    values = np.arange(256) / 255
    if encoding == "standard_sqrt":
        sample = images[:: max(1, min(images.size // _PIXELS_SAMPLED, len(images) // 100))]
        counts = np.bincount(sample.ravel(), minlength=256)
        values = np.sqrt(values)
        values -= np.average(values, weights=counts)
        # The floor keeps other tones within bounds after training on images that are all but blank.
        values /= max(np.sqrt(np.average(values**2, weights=counts)), 0.05)
    return values.astype(np.float32)


@dataclass(frozen=True)
class PixelEncoder(Encoder):
    """Flattens each image: those of an array, or one column's photos once they are shrunk. A gap is black."""

    kind, reads, part, position = "pixels", ("image",), "pixels", 60
    shape: tuple[int, int, int]
    encoding: PixelEncoding
    values: np.ndarray
    columns: tuple[str] = ("image",)
    white: int | None = None  # in a column's 16-bit photos; None for an array
    tones: Tones | None = None  # of a column's photos; an older model has only `white`

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        table, taken, values = sample.table, dict(encodings.pretrained), None
        if (images := table.images) is not None and not taken:
            encoder = cls(images.shape[1:], encodings.pixels, fit_pixel_values(images, encodings.pixels))
            yield encoder, encoder.encode(table)
        for name in (name for name in table.schema.names("image") if name not in taken):
            images, tones = decode_training_column(table.column(name))
            if values is None:  # a network has one such table
                values = fit_pixel_values(images, encodings.pixels)
            yield (
                cls(images.shape[1:], encodings.pixels, values, (name,), tones.deep_white, tones),
                images.reshape(len(images), -1),
            )

    def encode(self, source: Any) -> np.ndarray:
        if self.white is None:
            return source.images.reshape(source.length, self.width)
        tones = self.tones or Tones(deep_white=self.white)
        images = decode_column(source.column(self.columns[0]), self.shape, tones)
        return images.reshape(source.length, self.width)

    @property
    def width(self) -> int:
        return prod(self.shape)

    @property
    def layout(self) -> dict[str, Any]:
        return {"pixel_values": self.values}

    def features(self) -> list[Feature]:
        """An image's columns are its pixels, each with all its channels."""
        if self.white is not None:
            return [Feature(self.columns[0], f"{self.columns[0]}: pixel{at}") for at in range(self.width)]
        places = enumerate(np.ndindex(self.shape))
        return [Feature(f"pixel_{row}_{column}", f"pixel{index}") for index, (row, column, _) in places]

    def suits(self, schema: Schema) -> bool:
        fits = schema.image_shape == self.shape if self.white is None else super().suits(schema)
        return fits and self.values.shape == (256,) and min(self.shape) > 0 and self.shape[2] in (1, 3)

    def describe(self, column: str) -> str:
        scaling = "divided by 255" if self.encoding == "unit" else "square-rooted and standardised"
        return f"{self.shape[1]} × {self.shape[0]} pixels, {scaling}"
