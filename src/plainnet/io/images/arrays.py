"""Arrays of pixels, in any usual type and range, as bytes of one shape."""

import math
from typing import Any

import numpy as np

from plainnet.io.images.tones import NO_TONES, Tones, as_bytes, fit_tones, is_uint16, sampled_rows
from plainnet.support.errors import InputError, require, warn

ImageShape = tuple[int, int, int]  # height, width, channels (1 or 3)

MAX_IMAGE_VALUES = 1_000_000  # height × width × channels of what a network is given
MAX_TOTAL_BYTES = 4 << 30


def as_images(X: Any, shape: ImageShape | None = None, tones: Tones = NO_TONES) -> np.ndarray:
    """(n, height, width, channels), uint8, from (n, h, w) or (n, h, w, 1, 3 or 4).

    Images of another size, or grey for colour and the reverse, are converted to `shape` with a warning.
    """
    array = as_stack(X, shape)
    count, height, width, channels = array.shape
    own_shape = (height, width, min(channels, 3))
    target = shape or own_shape
    check_size(count, target)
    array = as_bytes(array, tones, name_of_row)
    if array.shape[1:] == target:
        return np.ascontiguousarray(array)
    from plainnet.io.images.resizing import as_pil, to_shape  # so that a job on a table loads no Pillow

    if own_shape != target and count:
        warn(f"The images are shaped {own_shape}, and were converted to the model's {target}.")
    images = np.empty((count, *target), np.uint8)
    for row, pixels in enumerate(array):
        images[row] = to_shape(as_pil(pixels), target, tones)
    return images


def as_stack(X: Any, shape: ImageShape | None = None) -> np.ndarray:
    """X as (n, height, width, channels), in its own type. `shape` is the model's, if there is one."""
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
    height, width = array.shape[1:3]
    require(
        len(given) == 4 or shape is None or width not in (3, 4) or (height, width) == shape[:2],
        f"An array shaped {given} looks like one colour image. Pass X[None], a stack of one.",
    )
    require(array.dtype.kind in "buif", f"Pixels must be numbers; got an array of {array.dtype}.")
    return array


def tones_of_stack(stack: np.ndarray) -> Tones:
    """The tones of training images, (n, height, width, channels)."""
    sample = [stack[row] for row in sampled_rows(len(stack))]
    tones = fit_tones(sample, stack.max(initial=0), is_uint16(stack))
    if tones.deep_white and not is_uint16(stack):  # such numbers may well be no pixels
        raise InputError(
            f"Pixels run from {stack.min():g} to {stack.max():g}. Give them unscaled: 0 to 255, floats from "
            "0 to 1, or uint16. If these are not images, pass X.reshape(len(X), -1)."
        )
    return tones


def name_of_row(row: int) -> str:
    return f"The image in row {row}"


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
