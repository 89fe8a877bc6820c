"""Pixels stay bytes in memory; a table of 256 values says what the network sees for each."""

from typing import Literal

import numpy as np

PixelEncoding = Literal["unit", "standard_sqrt"]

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
