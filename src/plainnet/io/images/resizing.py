"""An image at the size and with the channels that a model takes."""

import numpy as np
from PIL import Image

from plainnet.io.images.tones import Tones, ground_for


def as_pil(pixels: np.ndarray) -> Image.Image:
    """From (height, width, channels), uint8."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_shape(
    image: Image.Image,
    shape: tuple[int, int, int],
    tones: Tones,
    resample: Image.Resampling = Image.Resampling.BILINEAR,
) -> np.ndarray:
    """An image of 8 bits a channel, stretched to `shape`, with a ground behind anything transparent."""
    height, width, channels = shape
    mode = "L" if channels == 1 else "RGB"
    working_mode = "RGBA" if image.has_transparency_data else mode
    if image.mode != working_mode:
        image = image.convert(working_mode)
    image = image.resize((width, height), resample)
    if working_mode == "RGBA":
        level = ground_for(np.asarray(image), tones)
        ground = Image.new("RGBA", image.size, (level, level, level))
        image = Image.alpha_composite(ground, image).convert(mode)
    return np.asarray(image).reshape(shape)
