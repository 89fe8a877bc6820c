"""Arrays of pixels, in any usual type and range, as bytes of one shape."""

import math
from typing import Any

import numpy as np
from PIL import Image

from plainnet.support.errors import InputError, require, warn

ImageShape = tuple[int, int, int]  # height, width, channels (1 or 3)

MAX_IMAGE_VALUES = 1_000_000  # height × width × channels of what a network is given
MAX_TOTAL_BYTES = 4 << 30

_VALUES_PER_BLOCK = 1 << 20
_OVERSHOOT = 0.25  # cubic resizing rings past both ends of the range; so much of the range is clipped


def as_images(X: Any, shape: ImageShape | None = None, white: int = 0) -> np.ndarray:
    """(n, height, width, channels), uint8, from (n, h, w) or (n, h, w, 1, 3 or 4).

    Images of another size, or grey for colour and the reverse, are converted to `shape` with a warning.
    `white` is the value of white in 16-bit pixels, if it is known.
    """
    array = np.asarray(X)
    if shape is not None and array.shape == shape and array.shape[1:] != shape[:2]:
        array = array[np.newaxis]  # one image, not a stack of narrow ones
    given = array.shape
    if array.ndim == 3:
        array = array[..., np.newaxis]
    channels_first = array.ndim == 4 and array.shape[1] in (1, 3)
    require(
        array.ndim == 4 and array.shape[3] in (1, 3, 4) and 0 not in array.shape[1:],
        f"Images must be shaped (n, height, width) or (n, height, width, 3); got {given}."
        + (" If channels come first, pass X.transpose(0, 2, 3, 1)." if channels_first else ""),
    )
    count, height, width, channels = array.shape
    require(
        len(given) == 4 or shape is None or width not in (3, 4) or (height, width) == shape[:2],
        f"An array shaped {given} looks like one colour image. Pass X[None], a stack of one.",
    )
    own_shape = (height, width, min(channels, 3))
    target = shape or own_shape
    check_size(count, target)
    array = _as_bytes(array, white)
    if array.shape[1:] == target:
        return np.ascontiguousarray(array)
    if own_shape != target and count:
        warn(f"The images are shaped {own_shape}, and were converted to the model's {target}.")
    images = np.empty((count, *target), np.uint8)
    for row, pixels in enumerate(array):
        images[row] = to_shape(Image.fromarray(pixels[..., 0] if channels == 1 else pixels), target)
    return images


def white_for(brightest: int) -> int:
    """Scanners and microscopes store 8, 10 or 12 bits in 16, so white is the top of the bits in use."""
    return 2 ** max(8, brightest.bit_length()) - 1


def check_size(count: int, shape: tuple[int, ...]) -> None:
    values = math.prod(shape)
    require(
        values <= MAX_IMAGE_VALUES,
        f"Images shaped {shape} have {values:,} values; the limit is {MAX_IMAGE_VALUES:,}. Shrink them.",
    )
    require(
        count * values <= MAX_TOTAL_BYTES,
        f"{count:,} images shaped {shape} take more than {MAX_TOTAL_BYTES >> 30} GiB, which is the limit.",
    )


def to_shape(
    image: Image.Image,
    shape: ImageShape,
    white: int = 0,
    resample: Image.Resampling = Image.Resampling.BILINEAR,
) -> np.ndarray:
    """Stretch to `shape`, with 8 bits a channel and white behind anything transparent."""
    height, width, channels = shape
    mode = "L" if channels == 1 else "RGB"
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip at 255 rather than scale
        deep = np.asarray(image)
        image = Image.fromarray(_as_bytes(deep, white) if white else (deep >> 8).astype(np.uint8))
    working_mode = "RGBA" if image.has_transparency_data else mode
    if image.mode != working_mode:
        image = image.convert(working_mode)
    image = image.resize((width, height), resample)
    if working_mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert(mode)
    return np.asarray(image).reshape(shape)


def _as_bytes(array: np.ndarray, white: int) -> np.ndarray:
    require(array.dtype.kind in "buif", f"Pixels must be numbers; got an array of {array.dtype}.")
    if array.dtype == np.uint8 or array.size == 0:
        return array.astype(np.uint8, copy=False)
    if not white or array.dtype != np.uint16:
        white = _white(array)
    elif array.max() > white:
        warn(f"Pixels above {white:,}, which was white in training, are read as white.")
    scale = 255 / white
    result = np.empty(array.shape, np.uint8)
    step = max(1, _VALUES_PER_BLOCK // array[0].size)
    for start in range(0, len(array), step):
        block = array[start : start + step] * np.float32(scale)
        result[start : start + step] = np.rint(block).clip(0, 255)
    return result


def _white(array: np.ndarray) -> int:
    """The value that stands for white: 1, 255 or 65535."""
    low, high = float(array.min()), float(array.max())
    require(math.isfinite(low) and math.isfinite(high), "The images contain NaN or infinity.")
    if array.dtype.kind == "f":
        for white in (1, 255):
            if low >= -_OVERSHOOT * min(white, high) and high <= (1 + _OVERSHOOT) * white:
                return white
    elif array.dtype.kind == "b":
        return 1
    elif low >= 0 and high <= 255:
        return 255
    elif array.dtype == np.uint16:
        return 65535
    raise InputError(
        f"Pixels run from {low:g} to {high:g}. Give them unscaled: 0 to 255, floats from 0 to 1, or uint16. "
        "If these are not images, pass X.reshape(len(X), -1)."
    )
