"""Pixels stay bytes in memory; a table of 256 values says what the network sees for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.encoders.base import Encoder, Encodings, Feature, PixelEncoding, Sample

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
    """Flattens each image."""

    kind, part, position, columns = "pixels", "pixels", 60, ("image",)
    shape: tuple[int, int, int]
    encoding: PixelEncoding
    values: np.ndarray

    @classmethod
    def fit(cls, sample: Sample, encodings: Encodings) -> Iterator[tuple[Encoder, Any]]:
        if (images := sample.table.images) is not None:
            encoder = cls(images.shape[1:], encodings.pixels, fit_pixel_values(images, encodings.pixels))
            yield encoder, encoder.encode(sample.table)

    def encode(self, source: Any) -> np.ndarray:
        return source.images.reshape(source.length, self.width)

    @property
    def width(self) -> int:
        return prod(self.shape)

    @property
    def layout(self) -> dict[str, Any]:
        return {"pixel_values": self.values}

    def features(self) -> list[Feature]:
        """An image's columns are its pixels, each with all its channels."""
        places = enumerate(np.ndindex(self.shape))
        return [Feature(f"pixel_{row}_{column}", f"pixel{index}") for index, (row, column, _) in places]

    def suits(self, schema: Schema) -> bool:
        return schema.image_shape == self.shape and self.values.shape == (256,)

    def describe(self, column: str) -> str:
        scaling = "divided by 255" if self.encoding == "unit" else "square-rooted and standardised"
        return f"{self.shape[1]} × {self.shape[0]} pixels, {scaling}"
