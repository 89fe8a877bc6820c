"""Small copies of a column's photos, for reports and drift, which look as they did to the model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plainnet.columns.photos import decode_column
from plainnet.encoders.pixels import PixelEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.pretrained import PretrainedEncoder
from plainnet.io.images.tones import NO_TONES


def thumbnails(
    photos: Sequence[Any], shape: tuple[int, int, int], plans: Iterable[Plan], column: str
) -> np.ndarray:
    """(photos, *shape), uint8, in the tones that these plans read `column` in."""
    readers = (
        encoder
        for plan in plans
        for encoder in plan.encoders
        if isinstance(encoder, PixelEncoder | PretrainedEncoder) and column in encoder.columns
    )
    return decode_column(photos, shape, next((each.tones for each in readers if each.tones), NO_TONES))
